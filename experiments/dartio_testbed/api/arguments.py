"""Between Python's values and the text that the commands take."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..scenario.document import as_typed
from ..scenario.fields import nearest
from ..simulation.points import FIDELITIES

PathLike = str | os.PathLike[str]


def as_text(value: object) -> str:
    return as_typed(_plain(value))


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(inner) for inner in value]
    return value if isinstance(value, int | float | None) else str(value)


def entries(mapping: Mapping[str, object], example: str) -> Iterable[tuple[str, object]]:
    if not isinstance(mapping, Mapping):
        raise InputError(f"give a dictionary such as {example}, not a {type(mapping).__name__}")
    return mapping.items()


def checked_fidelity(fidelity: str) -> str:
    if fidelity not in FIDELITIES:
        raise InputError(f"fidelity {fidelity}: is not known; {nearest(str(fidelity), FIDELITIES)}")
    return fidelity


@contextmanager
def without_options() -> Iterator[None]:
    """The commands' messages name their options, which a caller has not used."""
    try:
        yield
    except InputError as error:
        message = re.sub(
            r"with --set, |(?:--set|--vary) (?=[\w.]+[=:])|(?<=give )-o ", "", str(error)
        )
        message = message.replace("--fidelity ", "fidelity=").replace("--vary", "vary")
        raise InputError(message.replace("--set", "change()")) from None


@contextmanager
def scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dartio-") as scratch:
        yield Path(scratch)
