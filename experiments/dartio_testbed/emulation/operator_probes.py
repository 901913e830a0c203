"""Measures the shipped operators, for `dartio calibrate`."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from ..errors import InputError, RunError, warn
from ..processes import (
    Supervisor,
    run_to_end,
)
from ..scenario.platform import SYNTHETIC

CODECS = ("zstd",)
DERIVERS = ("stats", "histogram", "index", "hdf5")  # what select costs depends on its parameters

_FIELD_SHAPE = (128, 256, 256)
_SERIES = "probe"


@dataclass(frozen=True)
class Measurement:
    name: str
    bytes_per_s: float
    ratio_pct: float
    source: str


def check_sample(sample: Path) -> None:
    if not os.path.isfile(sample) or not os.access(sample, os.R_OK):  # noqa: PTH113
        raise InputError(f"--sample {sample}: is not a file that you can read; give one output")
    if not sample.stat().st_size:
        raise InputError(f"--sample {sample}: is empty; give one of the application's outputs")


def measure_operators(sample: Path | None, scratch: Path, rounds: int) -> Iterator[Measurement]:
    """Operators are optional parts of a build, so one that does not run is only left out."""
    field, destination = _synthetic_field(), scratch / "typed"
    data = f"the sample {sample.name[:60]!a}" if sample else SYNTHETIC
    if not sample:
        field.tofile(sample := scratch / "field")
    yield from _medians(CODECS, partial(_encode, sample, data), rounds)
    try:
        _store_as_a_step(field, destination, scratch)
    except ImportError as error:  # the Python client is optional too
        warn(f"{', '.join(DERIVERS)} are left out: {error}")
    else:
        yield from _medians(DERIVERS, partial(_derive, destination, field.nbytes), rounds)


def _medians(
    names: Sequence[str], probe: Callable[[str], Measurement], rounds: int
) -> Iterator[Measurement]:
    for name in names:
        try:
            runs = [probe(name) for _ in range(rounds)]
        except RunError as error:
            warn(f"{name} is left out: {error}")
        else:
            rate = median(run.bytes_per_s for run in runs)
            yield Measurement(name, rate, runs[0].ratio_pct, runs[0].source)


def _synthetic_field() -> np.ndarray:
    """Smooth waves in single precision, with a little noise."""
    z, y, x = np.indices(_FIELD_SHAPE, np.float32, sparse=True)
    noise = np.random.default_rng(1).random(_FIELD_SHAPE, np.float32) / 1000
    return np.asarray(300 + np.sin(x / 40) * np.cos(y / 30) + z / 50 + noise)


def _store_as_a_step(field: np.ndarray, destination: Path, scratch: Path) -> None:
    import dartio  # it loads libfabric, which no other command needs

    contact = scratch / "typed.contact"
    destination.mkdir()
    with Supervisor(scratch) as programs:
        flags = ["--contact", contact, "--listen=127.0.0.1", "--provider=tcp", "--dir", destination]
        programs.wait_for_contacts({programs.start("dartio-server", flags, daemon=True): contact})
        with (
            dartio.Client(contact=contact, rank=0, ranks=1, buffer=2 * field.nbytes) as client,
            client.open_step(_SERIES, 1) as stream,
        ):
            stream.put("field", field)


def _encode(sample: Path, data: str, name: str) -> Measurement:
    printed = run_to_end("dartio-workload", "--codec", name, "--sample", sample.absolute())
    input_bytes, output_bytes, elapsed_ns = map(int, printed.split())
    ratio_pct = max(0.1, 100 * output_bytes / input_bytes)
    return Measurement(name, 1e9 * input_bytes / elapsed_ns, ratio_pct, f"one worker, on {data}")


def _derive(destination: Path, input_bytes: int, name: str) -> Measurement:
    started_s = time.monotonic()
    run_to_end("dartio-operate", "--dir", destination, "--operator", name)
    elapsed_s = time.monotonic() - started_s
    output_bytes = 0
    for output in (destination / _SERIES).glob("1.*"):
        output_bytes += output.stat().st_size
        output.unlink()  # so that the next run has it to do
    source = "dartio-operate, on a synthetic field in the page cache"
    return Measurement(name, input_bytes / elapsed_s, 100 * output_bytes / input_bytes, source)
