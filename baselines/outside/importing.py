"""Finding the class that MODULE:CLASS names, and the code that it is made of."""

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from tadbench.datasets.errors import InputError
from tadbench.datasets.files import digest, file_hash


def name_of(kind: type) -> str:
    """A class's MODULE:CLASS."""
    return f"{kind.__module__}:{kind.__qualname__}"


def checked(kind: object, name: str) -> type:
    """Only a class that has `detect` is ever built."""
    if not inspect.isclass(kind) or not callable(getattr(kind, "detect", None)):
        raise InputError(f"{name} is not a class with a `detect` method (docs/extending.md).")
    return kind


def import_class(name: str) -> type:
    """Import a method's class, from the current folder too. An error in the module's own code is let through."""
    parts = re.fullmatch(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)", name)
    if not parts or "__main__" in parts[1].split(".")[1:]:
        raise InputError(f"There is no method {name!r}. Give cascade, actionformer, or your own as MODULE:CLASS.")
    module, here = parts[1], str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)  # It stays, as the class may import more of its neighbours later.
    importlib.invalidate_caches()
    try:
        with users_code(f"the import of {module}"):
            found: object = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"Cannot find the module of {name}. Run from its folder, or put that on PYTHONPATH.") from None
    for part in parts[2].split("."):
        if (found := getattr(found, part, None)) is None:
            raise InputError(f"The module {module} has no class {parts[2]}. Name the class with --method MODULE:CLASS.")
    return checked(found, name)


@contextmanager
def users_code(place: str) -> Iterator[None]:
    """Mark an error as the user's own, with a note. The command line shows the traceback of such a one."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        error.add_note(f"This happened in {place}.")
        raise


class _Fence(MetaPathFinder):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        spec = PathFinder.find_spec(fullname, path)
        if spec and spec.origin:
            origin = Path(spec.origin).absolute()
            if any(place.resolve() == self._folder for place in (*origin.parents, *origin.resolve().parents)):
                raise InputError(
                    f"{origin} lies in the run folder, from which tadbench takes no code. If you trust it, move it out."
                )


@contextmanager
def no_code_from(folder: Path) -> Iterator[None]:
    """Refuse every import from a folder, before any of its code runs."""
    sys.meta_path.insert(0, fence := _Fence(folder.resolve()))
    try:
        yield
    finally:
        sys.meta_path.remove(fence)


def source_hash(kind: type) -> str | None:
    """A hash of the class's module and of all that it imports from the same folder, inside functions too.

    None for a class with no file, as in a notebook.
    """
    module = sys.modules.get(kind.__module__)
    own = Path(getattr(module, "__file__", None) or "")
    if not own.is_file():
        return None
    package = getattr(module, "__package__", None) or ""
    root = own.parents[len(package.split(".")) if package else 0]
    within = package.partition(".")[0] if "site-packages" in root.parts else ""  # Not every library beside it.
    found, waiting = {own}, [own]
    while waiting:
        new = {path for path in _imported(waiting.pop(), root) if path.is_relative_to(root / within)} - found
        found |= new
        waiting += new
    return digest(sorted(map(file_hash, found)))


def _imported(path: Path, root: Path) -> Iterator[Path]:
    """The files under `root` that a module's import statements name."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):  # A compiled module, or one that is not meant for this Python.
        return
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, prefix = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = path.parents[level - 1] if 0 < level <= len(path.parents) else root
                for part in filter(None, f"{prefix}.{alias.name}".split(".")):
                    place /= part
                    yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
