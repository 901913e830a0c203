"""Loading a scenario, and changing it."""

import os
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from dartio_analysis.units import counted

from ..scenario import SCENARIOS, loading
from ..scenario.includes import locate
from .arguments import PathLike, as_text, entries, without_options


class Scenario:
    """A checked scenario. It keeps its file and its changes, so what derives from a key follows."""

    def __init__(self, reference: str, settings: tuple[str, ...] = ()) -> None:
        self.reference, self.settings = reference, settings
        with without_options():
            self.resolved = loading.load(reference, settings)

    def change(self, changes: Mapping[str, object]) -> "Scenario":
        """A copy with other values for some dotted keys, as with --set."""
        return Scenario(self.reference, self.settings + _settings(changes))

    def __getitem__(self, key: str) -> Any:
        """A dotted key's value, in bytes, bytes a second, nanoseconds or percent."""
        try:
            return reduce(_child, key.split("."), self.resolved)
        except (AttributeError, KeyError):
            raise KeyError(key) from None

    def yaml(self) -> str:
        """With every default filled in, as a file for the commands."""
        return loading.dump(self.resolved)

    def __repr__(self) -> str:
        return f"<Scenario {self.resolved.name}, {counted(self.resolved.clients, 'client')}>"


def load(name_or_path: PathLike, changes: Mapping[str, object] | None = None) -> Scenario:
    """A shipped scenario or a YAML file. The changes are made before it is checked."""
    reference, settings = source_of(name_or_path)
    return Scenario(reference, settings + _settings(changes or {}))


def source_of(scenario: Scenario | PathLike) -> tuple[str, tuple[str, ...]]:
    """Its file and changes. The path is absolute, for a notebook may change its directory."""
    if isinstance(scenario, Scenario):
        return scenario.reference, scenario.settings
    return str(locate(os.fspath(scenario), Path(), SCENARIOS).absolute()), ()


def as_scenario(scenario: Scenario | PathLike) -> Scenario:
    return scenario if isinstance(scenario, Scenario) else load(scenario)


def _settings(changes: Mapping[str, object]) -> tuple[str, ...]:
    pairs = entries(changes, '{"staging.servers": 4}')
    return tuple(f"{key}={as_text(value)}" for key, value in pairs)


def _child(section: Any, name: str) -> Any:
    if isinstance(section, list):  # of outputs
        return {output.name: output for output in section}[name]
    return section[name] if isinstance(section, dict) else getattr(section, name)
