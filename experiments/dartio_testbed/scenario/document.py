"""Reads YAML into mappings, lists and text, and remembers where each key was typed."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError

MAX_FILE_BYTES = 100_000
_MAX_DEPTH = 8
_NULLS = ("", "~", "null", "Null", "NULL")
_FRAMING = (
    yaml.StreamStartEvent,
    yaml.DocumentStartEvent,
    yaml.DocumentEndEvent,
    yaml.StreamEndEvent,
)
_COMMON_SLIPS = {
    r"^ *\t": "is indented with a tab; use spaces",
    r"^```": "is a Markdown fence; remove it",
    r"(^ *|:)\xa0": "has a no-break space, as pasted text often does; type a plain space",
    r"^ *\w+(:\S| *=)": "needs a colon and a space after the key",
}

Key = tuple[str | int, ...]


@dataclass
class Document:
    """Values as typed, and for each key the `file:line` or option that it came from."""

    values: Any
    origins: dict[Key, str] = field(default_factory=dict)

    def origin(self, key: Key) -> str:
        """Where the key was typed or, if it never was, its closest parent."""
        while key not in self.origins:
            key = key[:-1]
        return self.origins[key]

    def error(self, key: Key, message: object) -> InputError:
        return InputError(f"{self.origin(key)}: {dotted(key)}: {message}")

    def adopt_origins(self, other: "Document", key: Key) -> None:
        for inner, origin in other.origins.items():
            self.origins[key + inner] = origin


def dotted(key: Key) -> str:
    return ".".join(str(part + 1 if isinstance(part, int) else part) for part in key)


def read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: is over the limit of {MAX_FILE_BYTES:,} bytes; is it a scenario?"
        )
    document = _Reader(content, str(path), numbered=True).read()
    if not isinstance(document.values, dict):
        raise InputError(f"{path}: holds no 'key: value' lines")
    return document


def read_value(text: str, origin: str) -> Document:
    """A value from the command line: YAML if it is a list or mapping, else the text itself."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        return _Reader(text.encode(errors="surrogateescape"), origin, numbered=False).read()
    return Document(None if text in _NULLS else text, {(): origin})


class _Reader:
    """Builds values from parser events: YAML loaders let a repeated key win in silence."""

    def __init__(self, content: bytes, name: str, *, numbered: bool) -> None:
        self._content = content
        self._name = name
        self._numbered = numbered
        self._events: Iterator[Any] = yaml.parse(content, Loader=yaml.CBaseLoader)
        self._anchors: dict[str, Any] = {}
        self._document = Document(None, {(): name})

    def read(self) -> Document:
        try:
            for event in self._events:
                if isinstance(event, _FRAMING):
                    continue
                if self._document.values is None:
                    self._document.values = self._value(event, ())
                elif getattr(event, "value", None) != "":  # a last `---` opens an empty one
                    where = self._at(event.start_mark)
                    raise InputError(f"{where}: a second document starts here; keep one to a file")
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._content.count(b"\n", 0, error.position) + 1
            raise InputError(f"{self._name}:{line}: {error.reason}; save it as UTF-8") from None
        return self._document

    def _value(self, event: Any, key: Key) -> Any:
        if len(key) > _MAX_DEPTH:
            raise InputError(f"{self._at(event.start_mark)}: is nested too deeply")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(f"{self._at(event.start_mark)}: no &{event.anchor} comes before")
            return self._anchors[event.anchor]

        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(key)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(key)
        else:
            value = None if not event.style and event.value in _NULLS else event.value
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _list(self, key: Key) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self._document.origins[(*key, len(items))] = self._at(event.start_mark)
            items.append(self._value(event, (*key, len(items))))
        return items

    def _mapping(self, key: Key) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            where = self._at(event.start_mark)
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError(f"{where}: a key must be a plain word")
            name = event.value.strip()
            inner = (*key, name)
            if name in entries:
                first = self._document.origins[inner]
                raise InputError(f"{where}: {dotted(inner)}: repeats the key at {first}; keep one")
            self._document.origins[inner] = where
            entries[name] = self._value(next(self._events), inner)
        if isinstance(entries.get("<<"), dict):
            entries = entries.pop("<<") | entries
        return entries

    def _at(self, mark: Any) -> str:
        return self._at_line(mark.line)

    def _at_line(self, index: int) -> str:
        return f"{self._name}:{index + 1}" if self._numbered else self._name

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        mark = error.problem_mark
        lines = self._content.decode(errors="replace").split("\n")
        # The parser often notices a mistake one line late.
        nearby = range(max(0, mark.line - 1), min(mark.line + 1, len(lines))) if mark else ()
        for number in nearby:
            for pattern, cause in _COMMON_SLIPS.items():
                if re.search(pattern, lines[number]):
                    return InputError(f"{self._at_line(number)}: {cause}")
        return InputError(
            f"{self._at(mark)}: is not valid YAML ({error.problem}); check the indentation and "
            "brackets, and put quotes around text that holds a colon"
        )


def as_typed(value: object) -> str:
    """As it would stand after the = of a command-line option."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
