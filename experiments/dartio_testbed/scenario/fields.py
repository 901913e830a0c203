"""The kinds of value that a scenario holds, and how each is read and written."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, model_validator

from dartio_analysis import units
from dartio_analysis.operators import parse_chain

from . import shapes


class ConflictError(ValueError):
    """A value that is impossible beside another. `key` is the one to change."""

    def __init__(self, key: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.key = key


def nearest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a word that is not among the choices."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(choices)}"


def letters(word: str) -> str:
    """What `Fat Tree`, `fat_tree` and `fat-tree` have in common."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word).lower())


def from_text(parse: Callable[[str], Any]) -> PlainValidator:
    """Documents hold only text, so that YAML's own ideas of numbers and truth play no part."""

    def validate(value: object) -> Any:
        if not isinstance(value, str):
            raise ValueError("takes one value, not a list or further keys")
        # Arguments and file names may hold bytes that are not text.
        return parse(value.encode(errors="replace").decode().strip())

    return PlainValidator(validate)


def between(parse: Callable[[str], float], least: str, most: str) -> PlainValidator:
    def parse_in_range(text: str) -> float:
        value = parse(text)
        if not parse(least) <= value <= parse(most):
            raise ValueError(f"must be from {least} to {most}, not {text}")
        return value

    return from_text(parse_in_range)


def count_from(least: int, most: int) -> PlainValidator:
    return between(units.parse_count, f"{least:,}", f"{most:,}")


def one_of(*choices: str) -> PlainValidator:
    def parse(text: str) -> str:
        for choice in choices:
            if letters(text) == letters(choice):
                return choice
        raise ValueError(f"'{text[:60]}' is not known; {nearest(text, choices)}")

    return from_text(parse)


def _parse_switch(text: str) -> bool:
    if text.lower() in ("true", "yes", "on", "y", "1"):
        return True
    if text.lower() in ("false", "no", "off", "n", "0"):
        return False
    raise ValueError(f"'{text[:60]}' is neither true nor false")


def line_of(most_characters: int) -> PlainValidator:
    def parse(text: str) -> str:
        line = " ".join(text.split())
        if not 1 <= len(line) <= most_characters or re.search(r"[\x00-\x1f\x7f-\x9f]", line):
            raise ValueError(f"must be 1 to {most_characters} printable characters")
        return line

    return from_text(parse)


def parse_output_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]*", text) or len(text.encode()) > 63:
        raise ValueError(
            f"'{text[:70]}' cannot name a directory; use up to 63 bytes of letters, digits, "
            "spaces and _ . + -, and start with a letter or digit"
        )
    return text


AS_SIZE = PlainSerializer(units.exact_size)
AS_DURATION = PlainSerializer(units.exact_duration)
AS_PERCENT = PlainSerializer(units.exact_percent)

Bytes = Annotated[int, between(units.parse_size, "0 B", "1 PB"), AS_SIZE]
BytesPerSecond = Annotated[
    int, between(units.parse_rate, "1 B/s", "1 PB/s"), PlainSerializer(units.exact_rate)
]
Nanoseconds = Annotated[int, between(units.parse_duration, "0 s", "1 h"), AS_DURATION]
Citation = Annotated[str, line_of(500)]
Switch = Annotated[bool, from_text(_parse_switch)]
Chain = Annotated[tuple[str, ...], PlainValidator(parse_chain), PlainSerializer(list)]
Shape = Annotated[shapes.Shape, PlainValidator(shapes.parse), PlainSerializer(shapes.spell)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _a_key_without_a_value_is_left_out(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        return {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
