"""A workload in a planner's terms: times for counts of steps, and sizes for a whole node.

They are turned into `steps`, `every` and `size` before the workload is checked, so nothing else
knows of them. A value that cannot be read is left for its own field to report.
"""

import re
from collections.abc import Callable
from typing import Any

from dartio_analysis import units

from .document import Key
from .fields import ConflictError

KEYS = [("workload", "duration"), ("workload", "outputs", "size_per_node")]

_ENDS_IN_A_UNIT_OR_IS_A_CLOCK = re.compile(r".*([^\W\d_]|:\d+(\.\d+)?)\s*")


def expand(workload: object, clients_per_node: int, most_steps: int) -> object:
    if not isinstance(workload, dict):
        return workload
    expanded = dict(workload)

    def steps(text: str) -> str:
        return _in_steps(text, workload.get("compute"), most_steps)

    def share(text: str) -> str:
        if (size_bytes := units.parse_size(text)) < 0:
            raise ValueError(f"must be 0 B or more, not {text}")
        return f"{-(-size_bytes // clients_per_node)} B"

    _replace(expanded, ("duration",), "steps", steps)
    if isinstance(outputs := workload.get("outputs"), list):
        expanded["outputs"] = [dict(o) if isinstance(o, dict) else o for o in outputs]
        for index, output in enumerate(expanded["outputs"]):
            if isinstance(output, dict):
                _replace(output, ("outputs", index, "size_per_node"), "size", share)
                if _ENDS_IN_A_UNIT_OR_IS_A_CLOCK.fullmatch(_text(output.get("every"))):
                    _replace(output, ("outputs", index, "every"), "every", steps)
    return expanded


def _replace(section: dict[Any, Any], key: Key, plain: str, convert: Callable[[str], str]) -> None:
    if (value := section.pop(key[-1], None)) is None:
        return
    if section.get(plain) is not None:
        raise ConflictError(key, f"conflicts with {plain}; keep one of them")
    if not isinstance(value, str):
        raise ConflictError(key, "takes one value, not a list or further keys")
    try:
        section[plain] = convert(_text(value))
    except ValueError as error:
        raise ConflictError(key, str(error)) from None


def _in_steps(text: str, compute: object, most_steps: int) -> str:
    """To the nearest whole step."""
    duration_ns = units.parse_duration(text)
    try:
        compute_ns = units.parse_duration(_text(compute))
    except ValueError:
        return "1"
    if compute_ns <= 0:
        return "1"
    steps = (duration_ns + compute_ns // 2) // compute_ns
    if not 1 <= steps <= most_steps:
        raise ValueError(
            f"must come to 1 to {most_steps:,} steps of {units.exact_duration(compute_ns)} "
            f"(workload.compute), and {text} is {steps:,}"
        )
    return str(steps)


def _text(value: object) -> str:
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""
