"""The recipe of a user's own method: what it reads, and the options of its class."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from tadbench.baselines.recipes import Device, Section, Settings, check_keys, parse_settings, read_settings, typed
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import PathLike
from tadbench.datasets.video.features import Layout
from tadbench.datasets.video.inputs import Kind, Reading


class Recipe(Section, frozen=True):
    """`method` holds the keyword arguments of the class."""

    name: str = ""
    device: Device = "auto"
    input: Kind = "auto"
    features: Layout = msgspec.field(default_factory=Layout)
    method: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def reading(self) -> Reading:
        """What the method is given of each video."""
        return Reading(self.input, self.features)


_KEYS = ("name", "device", "input", *(f"features.{name}" for name in Layout.__struct_fields__), "method.KEY")


def _set(values: Settings, key: str, value: object, source: str) -> None:
    """`method.a.b` is the entry `b` of the option `a`."""
    if value == "None":
        raise InputError(f"{source}: TOML has no None. Leave {key} out, and make None its default.")
    *tables, last = [".".join(key.split(".")[:2]), *key.split(".")[2:]]
    for table in tables:
        if not isinstance(values := values.setdefault(table, {}), dict):
            raise InputError(f"{source}: {table} is no table, so it has no {key}.")
    values[last] = value


def load_recipe(path: PathLike | None, dataset: str, settings: Iterable[str] = ()) -> Recipe:
    """A TOML file, if there is one, with KEY=VALUE settings applied."""
    if path and not Path(path).is_file():
        raise InputError(f"There is no recipe file {path}. The built-in recipes are the cascade's.")
    values: Settings = {}
    for source, own in (
        (str(path), read_settings(Path(path), dataset) if path else {}),
        ("--set", parse_settings(settings)),
    ):
        check_keys((key for key in own if not key.startswith("method.")), _KEYS, source)
        for key, value in own.items():
            _set(values, key, value, source)
        recipe = typed(values, Recipe, source)
        try:
            msgspec.toml.encode(recipe)
        except RecursionError:
            raise InputError(f"{source}: a value is nested too deeply. See docs/recipes.md.") from None
    return recipe
