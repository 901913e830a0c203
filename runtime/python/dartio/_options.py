"""Keyword arguments, as the option string of dart_init."""

import os
from collections.abc import Mapping
from typing import Literal, TypedDict

from dartio._library import Name, c_string

_UNITS = {"buffer": "B", "timeout": "s"}


class Options(TypedDict, total=False):
    """What is left out, or None, comes from DARTIO_<NAME> and then from the default."""

    contact: Name | None
    buffer: int | str | None
    ack: Literal["durable", "staged"] | None
    timeout: float | str | None
    interface: str | None
    domain: str | None
    rank: int | None
    ranks: int | None
    run: str | int | None
    trace: Name | None
    operators: str | None
    follow_while: Name | None


def _pair(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        value = f"{value}{_UNITS.get(name, '')}"
    text = c_string(value)
    if b"," in text or text != text.strip():
        raise ValueError(
            f"{name}: {value!r} has a comma, or a space at one end, which an option cannot hold; "
            f"put it in the environment as DARTIO_{name.upper()}"
        )
    return c_string(name) + b"=" + text


def option_string(options: Mapping[str, object]) -> bytes:
    """The library judges the names and the values."""
    return b",".join(_pair(name, value) for name, value in options.items() if value is not None)
