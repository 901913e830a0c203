"""The trials of programs that know nothing of dartio, with its preloaded library and without."""

import json
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import harness
from harness import CannotRunError, Command
from trials import Job, Readings, Trial, application, built, daemon, parse_gauges, slow_file_system

from dartio_testbed.errors import RunError

# The ranks talk through shared memory, and to mpirun over loopback.
MPI_ENVIRONMENT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}

_BLOCK_BYTES = 16**3 * 8  # as in contenders/mesh.c
_PAGE_BYTES = 4096  # as in contenders/calls.c


def _library() -> Path:
    # The programs' folder may hold only links to them.
    library = built("benchmark-posix").resolve().parents[1] / "lib/libdartio-preload.so"
    if not library.exists():  # the loader would only warn
        raise RunError(f"{library.name} is not built")
    return library


@contextmanager
def _cache(
    trial: Trial, globs: str, least_bytes: int, prefix: Command = ()
) -> Iterator[Mapping[str, str]]:
    """A new server, which must be given `least_bytes`. Yields the library's settings."""
    contact = trial.scratch / "server.contact"
    with daemon("dartio-server", contact, ["--provider=local", f"--dir={trial.files}"], prefix):
        yield {
            "DARTIO_CONTACT": str(contact),
            "DARTIO_DIR": str(trial.files),
            "DARTIO_INTERCEPT": globs,
            "DARTIO_STRICT": "1",
        }
        query = [built("dartio-server"), f"--contact={contact}", "--status", "--json"]
        (status,) = json.loads(harness.run(query))["servers"]
    if (offloaded := status["bytes_offloaded"]) < least_bytes:
        raise RunError(f"only {offloaded} bytes were offloaded, of {least_bytes}")


def _mesh_command(trial: Trial, variables: int) -> Command:
    if not built("benchmark-mesh").exists() or not shutil.which("mpirun"):
        raise CannotRunError("Open MPI or its HDF5 is not installed")
    job = trial.job
    return [
        *(built("benchmark-mesh"), f"--dir={trial.files}", f"--ranks={job.processes}"),
        *(f"--steps={job.steps}", f"--sweeps={job.sweeps}"),
        *(f"--variables={variables}", f"--size={job.file_bytes}B"),
    ]


def _variable_bytes(job: Job, variables: int) -> int:
    """Of all variables in a file. Each rank has whole blocks, and at least one."""
    layer_bytes = job.processes * variables * _BLOCK_BYTES
    return max(job.file_bytes // layer_bytes, 1) * layer_bytes


def _run_ranks(trial: Trial, command: Command, settings: Mapping[str, str]) -> Readings:
    mpirun = ["mpirun", "-n", trial.job.processes, "setpriv", "--pdeathsig=KILL"]
    marks = parse_gauges(harness.run([*mpirun, *command], {**MPI_ENVIRONMENT, **settings}))
    exited_ns = time.monotonic_ns()
    spans_ns = zip(marks["opening_ns"], marks["closed_ns"], strict=True)
    blocked_ms = [(closed - opening) / 1e6 for opening, closed in spans_ns]
    return {
        "blocked ms": [statistics.mean(blocked_ms)],
        "each checkpoint ms": blocked_ms,
        "exit ms": [(exited_ns - marks["closed_ns"][-1]) / 1e6],
        "run s": [(exited_ns - marks["started_ns"][0]) / 1e9],
    }


def mesh(trial: Trial, *, variables: int, globs: str | None = None) -> Readings:
    """On the slow file system. Without globs, there is no dartio."""
    command, slow = _mesh_command(trial, variables), slow_file_system(trial)
    least_bytes = trial.job.steps * _variable_bytes(trial.job, variables)
    if globs:
        with _cache(trial, globs, least_bytes, slow.prefix) as settings:
            readings = _run_ranks(trial, [*slow.behind(_library()), *command], settings)
    else:
        readings = _run_ranks(trial, [*slow.prefix, *command], {})
    if slow.written_bytes < least_bytes:
        raise RunError(f"only {slow.written_bytes} bytes were seen written, of {least_bytes}")
    harness.run([*command, "--verify"])
    return readings | {"each checkpoint's calls": [slow.calls / trial.job.steps]}


def large_files(trial: Trial) -> Readings:
    """They are verified without the library, once the server has gone."""
    with _cache(trial, "*", trial.job.pass_bytes) as settings:
        readings = application(
            trial,
            program="posix",
            via="settle",
            options=["--unverified"],
            environment={**settings, "LD_PRELOAD": str(_library())},
        )
    application(trial, program="posix", via="verify")
    return readings


def calls(trial: Trial, *, call: str, is_loaded: bool = True) -> Readings:
    """Both sides of a row, as a batch for each step. If not loaded, the two are the same."""
    command = [
        *(built("benchmark-calls"), f"--call={call}", f"--dir={trial.files}"),
        f"--batches={trial.job.steps}",
        *([f"--preload={_library()}"] if is_loaded else []),
    ]
    with _cache(trial, "*.ckpt", _PAGE_BYTES * is_loaded) as settings:
        gauges = parse_gauges(harness.run(command, settings))
    return {
        f"{side} µs": [statistics.median(gauges[f"{side}_s"]) * 1e6] for side in ("loaded", "plain")
    }
