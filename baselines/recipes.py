"""Reading any method's recipe: TOML files, `--set`, dotted keys and typed tables."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from tadbench.datasets.benchmarks import BENCHMARKS
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_text

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Device = Literal["auto", "cpu", "cuda"]
Settings = dict[str, Any]
"""Values by dotted key, as in `{"detector.steps": 800}`."""

T = TypeVar("T")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a recipe."""


def _flatten(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            ((f"{key}.{name}", own) for name, own in value.items()) if isinstance(value, dict) else [(key, value)]
        )


def flat(recipe: Section) -> Settings:
    """Every setting by its dotted key."""
    return dict(_flatten(msgspec.json.decode(msgspec.json.encode(recipe))))


def check_keys(settings: Iterable[str], known: Iterable[str], source: str) -> None:
    """Refuse a key that the recipe does not have."""
    for key in sorted(set(settings) - set(known)):
        nearest = difflib.get_close_matches(key, list(known), 1, 0)[0]
        raise InputError(f"{source}: there is no recipe key {key!r}. The nearest is {nearest!r}.")


def tables(settings: Settings) -> dict[str, Any]:
    """Dotted keys as TOML's tables."""
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, dot, name = key.partition(".")
        (nested.setdefault(section, {}) if dot else nested)[name or section] = value
    return nested


def typed(settings: Settings, kind: type[T], source: str) -> T:
    """The recipe with these settings, or an error that names the wrong one."""
    try:
        return msgspec.convert(tables(settings), kind)
    except msgspec.ValidationError as error:
        problem = re.sub(r" - at `\$\.(.*)`", r" for \1", str(error))
        raise InputError(f"{source}: {problem}. See docs/recipes.md.") from None


def read_settings(path: Path, dataset: str) -> Settings:
    """A TOML file's settings with its `[datasets.<dataset>]` table applied. The name defaults to the file's."""
    text = read_text(path)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: a value is nested too deeply. See docs/recipes.md.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    overrides = table.pop("datasets", {})
    if not isinstance(overrides, dict) or not all(
        k in BENCHMARKS and isinstance(v, dict) for k, v in overrides.items()
    ):
        raise InputError(f"{path}: the tables under `datasets` must be named {', '.join(BENCHMARKS)}.")
    return {"name": path.stem} | dict(_flatten(table)) | dict(_flatten(overrides.get(dataset, {})))


def parse_settings(settings: Iterable[str]) -> Settings:
    """KEY=VALUE texts, whose values are TOML or else plain text."""
    return dict(map(_parse_setting, settings))


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"--set {setting}: write KEY=VALUE, like classifier.steps=100.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except RecursionError:
        raise InputError(f"--set {key}: the value is nested too deeply. See docs/recipes.md.") from None
    except ValueError:  # Python's spellings of these would pass for text, which is true and no number.
        if re.fullmatch(r"[-+]?(\.\d+|\d+\.)(e[-+]?\d+)?", value):
            return key.strip(), float(value)
        return key.strip(), {"True": True, "False": False}.get(value, value)
