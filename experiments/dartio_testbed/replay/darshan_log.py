"""Reads a Darshan log in a child process, for the library beneath prints, and may crash."""

import faulthandler
import importlib
import multiprocessing
import os
import resource
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

SHARED = -1  # the rank of a record that sums up all ranks

_PREFIXES = {"POSIX": "POSIX", "MPI-IO": "MPIIO", "STDIO": "STDIO", "DFS": "DFS"}
_DXT_MODULES = {"POSIX": "DXT_POSIX", "MPI-IO": "DXT_MPIIO"}
_OTHER_MODULES = ("H5F", "H5D", "PNETCDF_FILE", "PNETCDF_VAR", "BG/Q", "LUSTRE", "DAOS")
_WRITE_COUNTERS = {
    "POSIX": ("WRITES",),
    "MPI-IO": ("INDEP_WRITES", "COLL_WRITES", "SPLIT_WRITES", "NB_WRITES"),
    "STDIO": ("WRITES",),
    "DFS": ("WRITES", "WRITEXS"),  # which include its NB_WRITES
}
# A record's id is a hash of its name, and outlasts the name in an anonymized log.
_STDOUT_AND_STDERR = (15920181672442173319, 7238257241479193519)
_HEATMAPS = {
    16592106915301738621: "POSIX",
    3668870418325792824: "MPI-IO",
    3989511027826779520: "STDIO",
    1597927878319380788: "DFS",
}


class Span(NamedTuple):
    """Some writing, in seconds from the job's start."""

    start_s: float
    end_s: float
    size_bytes: float
    busy_s: float  # in the calls, for one rank


@dataclass(frozen=True)
class Record:
    """What one rank, or all, wrote to one file through one layer. `span.busy_s` is their sum."""

    layer: str
    name: str
    rank: int
    span: Span
    writes: int
    slowest_s: float = 0  # in write calls, if the record is of all ranks


@dataclass
class Log:
    program: str
    ranks: int
    run_s: float
    incomplete: bool
    records: list[Record] = field(default_factory=list)
    # By layer and name, then by rank.
    segments: dict[tuple[str, str], dict[int, list[Span]]] = field(default_factory=dict)
    # By layer: the width of a bin, and the bytes that all ranks wrote in each.
    heatmaps: dict[str, tuple[float, NDArray[np.float64]]] = field(default_factory=dict)
    hosts: dict[int, str] = field(default_factory=dict)


def read_log(path: Path) -> Log:
    try:
        backend = importlib.import_module("darshan.backend.cffi_backend")
    except ImportError:
        raise InputError(
            "import-darshan needs the darshan package; install it with "
            "pip install 'dartio[darshan]'"
        ) from None
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a file; give one Darshan log")
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with file, tempfile.TemporaryFile() as printed:
        log = _read_in_child(backend, file, printed)
        printed.seek(0)
        # The package takes a failed read for the end of the records, so only this tells.
        lines = printed.read(10_000).decode(errors="replace").splitlines()
    errors = [line.removeprefix("Error:").strip(" .") for line in lines if "Error" in line]
    if log is None or errors:
        cause = errors[0] if errors else "the darshan library crashed"
        raise InputError(f"{path}: is not a Darshan log, or is cut short or damaged ({cause})")
    return log


def _read_in_child(backend: Any, file: IO[bytes], printed: IO[bytes]) -> Log | None:
    context = multiprocessing.get_context("fork")
    answers, to_parent = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(backend, file, printed, to_parent))
    with answers:
        with to_parent:
            child.start()
        try:
            log: Log = answers.recv()
        except (EOFError, OSError):
            return None
        finally:
            child.kill()
            child.join()
    return log


def _child(backend: Any, file: IO[bytes], printed: IO[bytes], to_parent: Connection) -> None:
    for descriptor in (1, 2):
        os.dup2(printed.fileno(), descriptor)
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        to_parent.send(_Reader(backend, f"/proc/self/fd/{file.fileno()}").read())
    except Exception as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(0)


def _slowest_writer_s(times: dict[str, float], prefix: str) -> float:
    """The log has the slowest rank's time in all calls. Writing is given its share of that."""
    write_s, read_s, meta_s, slowest_s = (
        max(0.0, float(times[f"{prefix}_F_{what}_TIME"]))
        for what in ("WRITE", "READ", "META", "SLOWEST_RANK")
    )
    return slowest_s * write_s / (write_s + read_s + meta_s) if write_s else 0.0


class _Reader:
    def __init__(self, backend: Any, path: str) -> None:
        self._backend = backend
        self._handle = backend.log_open(path)
        if not self._handle["handle"]:
            raise ValueError("it has no header")
        self._job = backend.log_get_job(self._handle)
        self._modules = backend.log_get_modules(self._handle)
        self._names = backend.log_get_name_records(self._handle)

    def read(self) -> Log:
        log = Log(
            program=self._backend.log_get_exe(self._handle).strip().partition(" ")[0],
            ranks=self._job["nprocs"],
            run_s=self._job["run_time"],
            incomplete=any(self._modules.get(layer, {}).get("partial_flag") for layer in _PREFIXES),
        )
        for layer in _PREFIXES:
            log.records += self._records(layer)
        self._add_segments(log)
        self._add_heatmaps(log)
        for module in _OTHER_MODULES:  # only to find out whether the log is whole
            for _ in self._each(module):
                pass
        return log

    def _each(self, module: str) -> Iterator[Any]:
        while record := self._backend.log_get_record(self._handle, module, "dict"):
            yield record

    def _name(self, record: Any) -> str:
        return str(self._names.get(record["id"], record["id"]))

    def _records(self, layer: str) -> Iterator[Record]:
        prefix = _PREFIXES[layer]
        for record in self._each(layer):
            counters, times = record["counters"], record["fcounters"]
            size_bytes = int(counters[f"{prefix}_BYTES_WRITTEN"])
            if size_bytes <= 0 or record["id"] in _STDOUT_AND_STDERR:
                continue
            start_s, end_s, busy_s = (
                max(0.0, float(times[f"{prefix}_F_WRITE_{what}"]))
                for what in ("START_TIMESTAMP", "END_TIMESTAMP", "TIME")
            )
            writes = max(1, sum(int(counters[f"{prefix}_{n}"]) for n in _WRITE_COUNTERS[layer]))
            span = Span(start_s, max(start_s, end_s), size_bytes, busy_s)
            slowest_s = _slowest_writer_s(times, prefix)
            yield Record(layer, self._name(record), record["rank"], span, writes, slowest_s)

    def _add_segments(self, log: Log) -> None:
        for layer, module in _DXT_MODULES.items():
            for record in self._each(module):
                log.hosts[record["rank"]] = record["hostname"]
                spans = [
                    Span(
                        s["start_time"], s["end_time"], s["length"], s["end_time"] - s["start_time"]
                    )
                    for s in record["write_segments"]
                    if s["length"] > 0
                ]
                if spans:
                    by_rank = log.segments.setdefault((layer, self._name(record)), {})
                    by_rank.setdefault(record["rank"], []).extend(spans)

    def _add_heatmaps(self, log: Log) -> None:
        for record in self._each("HEATMAP"):
            layer, bins = _HEATMAPS.get(record["id"]), record["write_bins"].astype(float)
            if layer is None or record["bin_width_seconds"] <= 0:
                continue
            _, total = log.heatmaps.get(layer, (0, np.zeros(0)))
            length = max(len(total), len(bins))  # one rank may have a bin more than another
            total, bins = (np.pad(some, (0, length - len(some))) for some in (total, bins))
            log.heatmaps[layer] = (record["bin_width_seconds"], total + bins)
