"""A section of a Snakemake config file that names a scenario, and changes to it.

Snakemake has read the file too, but by YAML's rules, which make two numbers of 1,024, a number of
0:01:00, and let a repeated key win in silence. So it is read again here, as a scenario is.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from .document import Key, as_typed, dotted, read_file
from .fields import nearest


class ConfigSection:
    def __init__(self, file: Path, name: str, keys: Sequence[str]) -> None:
        self._file, self._name = file, name
        self._document = read_file(file)
        self._values = self._mapping((), self._document.values[name])
        self._places: dict[str, Key] = {}  # by the option that would say the same
        for key in self._values:
            if key not in keys:
                raise self.error((key,), f"is not a key; {nearest(key, keys)}")

    def scenario(self) -> str:
        """A path is taken from the config file's directory."""
        reference = self._values.get("scenario")
        if not isinstance(reference, str):
            raise self.error(("scenario",), "needs the name of a shipped scenario, or a path")
        beside = self._file.parent / reference
        return str(beside) if os.path.isfile(beside) else reference  # noqa: PTH113

    def settings(self) -> list[str]:
        return [f"{key}={as_typed(value)}" for key, value in self.entries("set")]

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        return None if value is None else as_typed(value)

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        word = (self.text(key) or choices[0]).lower()
        if word not in choices:
            raise self.error((key,), f"is not known; {nearest(word, choices)}")
        return word

    def entries(self, name: str) -> list[tuple[str, object]]:
        leaves = list(_leaves((), self._mapping((name,), self._values.get(name) or {})))
        self._places |= {f"--{name} {dotted(key)}": (name, *key) for key, _ in leaves}
        return [(dotted(key), value) for key, value in leaves]

    def error(self, key: Key, message: str) -> InputError:
        return self._document.error((self._name, *key), message)

    def reworded(self, error: InputError) -> InputError:
        """Speaks of the file's lines and sections, rather than of options."""
        key = self._places.get(re.split("[=:]", str(error))[0], ())
        message = re.sub(r"--(set|vary|fidelity)\b", rf"{self._name}.\1", str(error))
        return InputError(f"{self._document.origin((self._name, *key))}: {message}")

    def _mapping(self, key: Key, value: object) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise self.error(key, "must hold indented 'key: value' lines")
        return value


def _leaves(path: Key, mapping: dict[str, Any]) -> Iterator[tuple[Key, object]]:
    """Nested keys mean what dotted ones do. A platform with a base is one value."""
    for key, value in mapping.items():
        if value and isinstance(value, dict) and "base" not in value:
            yield from _leaves((*path, key), value)
        else:
            yield (*path, key), value
