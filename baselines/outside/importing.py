"""Finding the class that MODULE:CLASS names, and the code that it is made of."""

import importlib
import inspect
import re
import site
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
        raise InputError(f"There is no method {name!r}. Give cascade, or MODULE:CLASS, like my_models:MyDetector.")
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
            raise InputError(f"The module {module} has no class {parts[2]}.")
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
    """A hash of the class's module and of the imported modules near it. None for one with no file, as in a notebook."""
    own = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if not own or not Path(own).is_file():
        return None
    top = getattr(sys.modules.get(kind.__module__.partition(".")[0]), "__path__", None)
    home = Path(next(iter(top))) if top else Path(own).parent
    files = {
        Path(file)
        for module in list(sys.modules.values())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }
    libraries = [
        Path(own) for own in (sys.prefix, sys.base_prefix, site.getusersitepackages()) if not home.is_relative_to(own)
    ]
    near = {path for path in files if path.is_relative_to(home) and not any(map(path.is_relative_to, libraries))}
    return digest(sorted(file_hash(path) for path in near | {Path(own)} if path.is_file()))
