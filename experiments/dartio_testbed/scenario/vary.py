"""The `--vary` options of `sweep` and `tune`, and the scenarios that they stand for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import InputError
from .document import read_value
from .loading import load
from .schema import Scenario

_RANGE = re.compile(r"(?P<low>\.?\d[^/]*?) *(\.\.\.?|…) *(?P<high>\d[\d_.e+-]*(?P<unit>[^/]*))")


@dataclass(frozen=True)
class Variation:
    key: str
    values: tuple[str, ...]  # as typed; of a range, its two ends
    is_range: bool


def parse(options: Sequence[str], settings: Sequence[str]) -> list[Variation]:
    variations = [parse_one(option) for option in options]
    refuse_repeats(variations, settings)
    return variations


def refuse_repeats(variations: Sequence[Variation], settings: Sequence[str]) -> None:
    keys, pinned = [variation.key for variation in variations], set_keys(settings)
    for key in keys:
        if keys.count(key) > 1:
            raise InputError(f"--vary {key}: is given twice; put all its values in one")
        if key in pinned:
            raise InputError(f"--vary {key}: --set gives it too; keep one of them")


def set_keys(settings: Sequence[str]) -> set[str]:
    """The keys that --set leaves set, those inside a value such as `staging={servers: 2}` too."""
    keys: set[str] = set()
    for setting in settings:
        key, _, text = (part.strip() for part in setting.partition("="))
        value = read_value(text, f"--set {setting}").values
        keys = {earlier for earlier in keys if not earlier.startswith(f"{key}.")}
        keys |= {f"{key}.{inner}" for inner in value} if isinstance(value, dict) else {key}
    return keys


def load_point(reference: str, settings: Sequence[str], point: Mapping[str, str]) -> Scenario:
    """The scenario with each varied key at one of its values."""
    changes = [f"{key}={value}" for key, value in point.items()]
    try:
        return load(reference, [*settings, *changes])
    except InputError as error:
        if any(str(error).startswith(f"--set {change}:") for change in changes):
            raise InputError(str(error).replace("--set", "--vary", 1)) from None
        raise InputError(f"{error} (with {', '.join(changes)})") from None


def parse_one(option: str) -> Variation:
    key, equals, text = (part.strip() for part in option.partition("="))
    if ends := _RANGE.fullmatch(text):
        low, unit = ends["low"], ends["unit"]
        # In 1..60s the unit holds for both ends.
        return Variation(
            key, (low + unit if low[-1].isdigit() else low, ends["high"]), is_range=True
        )
    values = [value.strip() for value in _split_outside_brackets(text) if value.strip()]
    if not equals or not key or not values:
        raise InputError(f"--vary {option}: give a key and values, as in staging.servers=1,2,4")
    return listed(key, values)


def listed(key: str, values: Sequence[str]) -> Variation:
    if any(re.match(r"0\d\d(?![\d.])", value) for value in values[1:]):
        raise InputError(
            f"--vary {key}={','.join(values)}: a comma starts the next value, "
            "so write 1024 or 1_024, not 1,024"
        )
    return Variation(key, tuple(dict.fromkeys(values)), is_range=False)


def _split_outside_brackets(text: str) -> list[str]:
    values, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "[{") - (character in "]}")
        if character == "," and depth <= 0:
            values.append(text[start:index])
            start = index + 1
    return [*values, text[start:]]
