"""The `sweep` section of a Snakemake config file.

Snakemake has read the file too, but by YAML's rules, which make two numbers of 1,024 and let a
repeated key win in silence. So it is read again here, as a scenario is.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..scenario import vary
from ..scenario.document import Document, Key, as_typed, dotted, read_file
from ..scenario.fields import nearest
from .points import Sweep

SECTION = "sweep"
NEEDED = (
    "give --configfile a file such as\n"
    "    sweep:\n"
    "      scenario: gtc-1024\n"
    "      vary:\n"
    "        staging.servers: [1, 2, 4]"
)

_KEYS = ("scenario", "set", "vary", "fidelity")
_FIDELITIES = ("auto", "full")


def find(files: Sequence[Path]) -> Path | None:
    """The last of the files that holds a sweep."""
    return next((file for file in reversed(files) if _holds_a_sweep(read_file(file))), None)


def read(file: Path, *, check_limits: bool = False) -> Sweep:
    """Raises InputError unless every point is a valid scenario."""
    section = _Section(file)
    reference, fidelity = section.scenario(), section.fidelity()
    settings = [f"{key}={as_typed(value)}" for key, value in section.entries("set")]
    entries = section.entries("vary")
    if not entries:
        raise section.error(("vary",), "needs a key and its values, as in 'clients: [64, 128]'")
    try:
        variations = [_variation(key, values) for key, values in entries]
        vary.refuse_repeats(variations, settings)
        sweep = Sweep(reference, settings, variations, fidelity)
        for point in sweep.points:
            if check_limits:
                point.check_limits()
    except InputError as error:
        raise section.reworded(error) from None
    return sweep


def _holds_a_sweep(document: Document) -> bool:
    for key in document.values:
        if key in _KEYS or (key != SECTION and key.lower().rstrip("s") == SECTION):
            raise document.error((key,), f"is misplaced; {NEEDED}")
    return SECTION in document.values


def _variation(key: str, values: object) -> vary.Variation:
    if values and isinstance(values, list):
        return vary.listed(key, [as_typed(value) for value in values])
    return vary.parse_one(f"{key}={as_typed(values) if values else ''}")


class _Section:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._document = read_file(file)
        self._values = self._mapping((), self._document.values[SECTION])
        self._places: dict[str, Key] = {}  # by the option that would say the same
        for key in self._values:
            if key not in _KEYS:
                raise self.error((key,), f"is not a key; {nearest(key, _KEYS)}")

    def scenario(self) -> str:
        """A path is taken from the config file's directory."""
        reference = self._values.get("scenario")
        if not isinstance(reference, str):
            raise self.error(("scenario",), "needs the name of a shipped scenario, or a path")
        beside = self._file.parent / reference
        return str(beside) if os.path.isfile(beside) else reference  # noqa: PTH113

    def fidelity(self) -> str:
        fidelity = as_typed(self._values.get("fidelity") or "auto").lower()
        if fidelity not in _FIDELITIES:
            raise self.error(("fidelity",), f"is not known; {nearest(fidelity, _FIDELITIES)}")
        return fidelity

    def entries(self, name: str) -> list[tuple[str, object]]:
        leaves = list(_leaves((), self._mapping((name,), self._values.get(name) or {})))
        self._places |= {f"--{name} {dotted(key)}": (name, *key) for key, _ in leaves}
        return [(dotted(key), value) for key, value in leaves]

    def error(self, key: Key, message: str) -> InputError:
        return self._document.error((SECTION, *key), message)

    def reworded(self, error: InputError) -> InputError:
        """Speaks of the file's lines and sections, rather than of options."""
        key = self._places.get(re.split("[=:]", str(error))[0], ())
        message = re.sub(r"--(set|vary|fidelity)\b", r"sweep.\1", str(error))
        return InputError(f"{self._document.origin((SECTION, *key))}: {message}")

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
