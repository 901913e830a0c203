"""Checks a document against the schema, and words a mistake with its place and remedy."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError
from . import shorthands
from .document import Document, Key, dotted
from .fields import ConflictError, Section, nearest
from .route_map import QUERY_KEYS
from .schema import Scenario
from .settings import output_names


def validate(document: Document) -> Scenario:
    try:
        return Scenario.model_validate(document.values)
    except ValidationError as failure:
        # A misspelt key also leaves one missing, and the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key, message = _explain(error)
    shown = key
    if key[:2] == ("workload", "outputs") and len(key) > 2 and isinstance(key[2], int):
        shown = (*key[:2], output_names(document)[key[2]], *key[3:])
    raise InputError(f"{document.origin(key)}: {dotted(shown)}: {message}")


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    key = error["loc"]
    match error["type"]:
        case "value_error":
            cause = error["ctx"]["error"]
            return key + (cause.key if isinstance(cause, ConflictError) else ()), str(cause)
        case "extra_forbidden":
            return key, f"is not a key; {_nearest_key(key)}"
        case "missing":
            return key, "is missing; add it"
        case "list_type":
            return key, "must be a list; start each entry with '- '"
        case "model_type" | "dict_type":
            return key, "must hold indented 'key: value' lines, with a space after each colon"
        case _:
            return key, error["msg"]


def _nearest_key(key: Key) -> str:
    *section, word = (part for part in key if isinstance(part, str))
    if word[:1].isdigit():
        return "inside { } a comma ends the value, so write numbers without one"
    if section[:2] == ["platform", "operators"]:
        del section[2:]  # the operator's name
    known = [*_keys(Scenario), ("platform", "base"), *shorthands.KEYS]
    known += [("platform", "route", key) for key in QUERY_KEYS]
    siblings = [k[-1] for k in known if list(k[:-1]) == section]
    elsewhere = [k for k in known if word in (k[-1], dotted(k))]
    if elsewhere and not get_close_matches(word, siblings, cutoff=0.9):
        home = dotted(elsewhere[0][:-1])
        return f"{elsewhere[0][-1]} belongs " + (f"under {home}" if home else "at the top level")
    return nearest(word, siblings)


def _keys(section: type[Section]) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        yield (name,)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from ((name, *inner) for inner in _keys(kind))
