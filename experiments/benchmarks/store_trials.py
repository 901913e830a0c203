"""The trials that load a destination on a slow file system. They know only what the manual says."""

import os
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import harness
from harness import CannotRunError, Command
from slow_fs import SlowFileSystem, Stall
from trials import (
    KIB,
    MIB,
    Readings,
    Trial,
    application,
    built,
    daemon,
    parse_gauges,
    slow_file_system,
)

from dartio_testbed.errors import RunError

_KEPT_STEPS = 2
_KEEP = [f"--keep={_KEPT_STEPS}"]
_SERIES = "steps"  # as in contenders/ranks.c
_POOL_BYTES = 64 * MIB  # a server's default
_PATIENCE_S = 900


@contextmanager
def _watched(trial: Trial) -> Iterator[Command]:
    """The prefix for a program that moves the job's files, and must be seen to."""
    slow = slow_file_system(trial)
    yield slow.prefix
    _check_seen(slow, trial)


def _check_seen(slow: SlowFileSystem, trial: Trial) -> None:
    if (calls := slow.counts["read"] + slow.counts["write"]) < trial.job.pass_files:
        raise RunError(f"only {calls} reads and writes were seen, for {trial.job.pass_files} files")


class _Group(NamedTuple):
    contact: Path
    pids: list[int]


@contextmanager
def _servers(trial: Trial, prefix: Command = (), options: Command = ()) -> Iterator[_Group]:
    """New ones, whose contact file is not on the slow file system."""
    contact, count = trial.scratch / f"{uuid.uuid4()}.contact", trial.job.servers
    options = [f"--dir={trial.files}", *options, *(["--join"] if count > 1 else [])]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(daemon("dartio-server", contact, options, prefix))
            for _ in range(count)
        ]
        harness.run([built("dartio-server"), f"--contact={contact}", f"--wait-ready={count}"])
        yield _Group(contact, [server.pid for server in servers])


def _start_ranks(
    trial: Trial, group: _Group, action: str, *options: str, run: str = "first"
) -> AbstractContextManager["subprocess.Popen[str]"]:
    job = trial.job
    command = [
        *(built("benchmark-ranks"), f"--do={action}", f"--ranks={job.clients}"),
        *(f"--size={job.file_bytes}B", f"--last-step={job.steps}", *options),
    ]
    environment = {
        "DARTIO_CONTACT": str(group.contact),
        "DARTIO_BUFFER": f"{job.buffer_bytes}B",
        "DARTIO_RUN": run,
    }
    return harness.started(command, environment)


def _run_ranks(
    trial: Trial, group: _Group, action: str, *options: str, run: str = "first"
) -> list[float]:
    """Returns the time of each of rank 0's steps, in seconds."""
    with _start_ranks(trial, group, action, *options, run=run) as ranks:
        return parse_gauges(harness.finish(ranks, _PATIENCE_S))["step_s"]


def _comes_true(condition: Callable[[], bool], patience_s: float) -> bool:
    deadline_s = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(0.005)
    return True


def _await_pruning(trial: Trial, last_step: int) -> None:
    """A store that left its removals for later would seem cheaper than it is."""
    kept = set(range(1, last_step + 1)[-_KEPT_STEPS:])

    def steps() -> set[int]:
        return {int(path.name) for path in (trial.files / _SERIES).glob("[0-9]*")}

    if not _comes_true(lambda: steps() == kept, 120):
        raise RunError(f"--keep left {len(steps())} steps, not the last {len(kept)}")


def _inspect(trial: Trial, *options: str, prefix: Command = ()) -> None:
    """The program behind `dartio ls` and `dartio verify`."""
    harness.run([*prefix, built("dartio-inspect"), f"--dir={trial.files}", *options])


def _through_server(trial: Trial, via: str, prefix: Command = ()) -> Readings:
    with _servers(trial, prefix) as group:
        environment = {
            "DARTIO_CONTACT": str(group.contact),
            "DARTIO_BUFFER": f"{trial.job.buffer_bytes}B",
        }
        return application(trial, program="dartio", via=via, environment=environment)


def write_through_server(trial: Trial) -> Readings:
    with _watched(trial) as prefix:
        return _through_server(trial, "copy", prefix)


def write_plainly(trial: Trial) -> Readings:
    with _watched(trial) as prefix:
        readings = application(
            trial, program="posix", via="rename", prefix=prefix, options=["--unverified"]
        )
    application(trial, program="posix", via="verify")
    return readings


def read_back(trial: Trial, *, plainly: bool) -> Readings:
    """Either way an earlier server stored the files, and the page cache has none of them."""
    _through_server(trial, "copy")
    for path in filter(Path.is_file, trial.files.rglob("*")):
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with _watched(trial) as prefix:
        if plainly:
            return application(trial, program="posix", via="read", prefix=prefix)
        return _through_server(trial, "read", prefix)


def stall_one_call(
    trial: Trial, *, stall: Stall, action: str, with_large_files: bool = False
) -> Readings:
    """The slowest file may be the stalled call's own, so the next slowest is what counts."""
    slow, job = slow_file_system(trial), trial.job
    large_bytes = 2 * job.buffer_bytes if with_large_files else 0
    options = ["--until-signal", f"--first-rank-size={large_bytes}B"]
    with (
        _servers(trial, slow.prefix, _KEEP) as group,
        _start_ranks(trial, group, action, *options) as ranks,
    ):
        harness.await_ready(ranks, lambda: slow.counts["rename"] >= 3 * job.clients)
        slow.stall(stall, job.stall_ms)
        if _comes_true(lambda: slow.has_stalled, 10):
            harness.await_ready(ranks, lambda: slow.has_resumed)
        ranks.terminate()
        times_s = sorted(parse_gauges(harness.finish(ranks))["step_s"])
    if not slow.has_resumed:
        raise CannotRunError("the server made no such call")
    _inspect(trial, "--verify")
    return {"delay s": [times_s[-2] - statistics.median(times_s)]}


def count_commit_calls(trial: Trial, *, action: str) -> Readings:
    """Every call of every server, from its start to its exit."""
    slow, commits = slow_file_system(trial), trial.job.pass_files
    with _servers(trial, slow.prefix, _KEEP) as group:
        _run_ranks(trial, group, action)
        if action == "write-parts":
            _await_pruning(trial, trial.job.steps)
    _inspect(trial, "--verify")
    _check_seen(slow, trial)
    counts = slow.counts | {"all": slow.calls, "hint": slow.hints}
    return {f"{kind} calls": [count / commits] for kind, count in counts.items()}


def _cost(slow: SlowFileSystem, work: Callable[[], object]) -> Readings:
    """What a daemon does at its start is over first, so that it is not taken for the work's."""
    slow.await_lull()
    calls, read_bytes = slow.calls, slow.read_bytes
    work()
    return {"all calls": [slow.calls - calls], "read KiB": [(slow.read_bytes - read_bytes) / KIB]}


def _find_latest(trial: Trial, step: int) -> Readings:
    """The first question of a new run to a new server."""
    slow, start_s = slow_file_system(trial), time.monotonic()
    steps = f"--first-step={step}", f"--last-step={step}"
    with _servers(trial, slow.prefix, _KEEP) as group:
        times_s = {"start s": [time.monotonic() - start_s]}

        def ask() -> None:
            run = str(uuid.uuid4())
            times_s["latest s"] = _run_ranks(trial, group, "find-latest", *steps, run=run)

        return _cost(slow, ask) | times_s


def _record_bytes(trial: Trial) -> int:
    """Of everything in the destination but the parts."""
    stored_bytes = 0
    for path in trial.files.rglob("*"):
        with suppress(FileNotFoundError):  # the server is still running
            stored_bytes += 0 if path.is_dir() else path.lstat().st_size
    parts = (trial.files / _SERIES).glob("[0-9]*/[0-9]*")
    return stored_bytes - sum(part.stat().st_size for part in parts)


def _private_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * KIB


def _take_stock(trial: Trial, group: _Group, step: int) -> Readings:
    _await_pruning(trial, step)
    readings = {
        "records KiB": [_record_bytes(trial) / KIB],
        "memory MiB": [(_private_bytes(group.pids[0]) - _POOL_BYTES) / MIB],
    }
    prefix, start_s = slow_file_system(trial).prefix, time.monotonic()
    _inspect(trial, prefix=prefix)
    return readings | {"ls s": [time.monotonic() - start_s]} | _find_latest(trial, step)


def grow_history(trial: Trial) -> Readings:
    """One server commits every step, without delay. Stock is taken after a tenth, and after all."""
    readings: Readings = {}
    done = 0
    with _servers(trial, options=_KEEP) as group:
        for when, step in (("early", max(trial.job.steps // 10, 1)), ("late", trial.job.steps)):
            _run_ranks(
                trial, group, "write-parts", f"--first-step={done + 1}", f"--last-step={step}"
            )
            stock = _take_stock(trial, group, step)
            readings |= {f"{when} {quantity}": samples for quantity, samples in stock.items()}
            done = step
    return readings


def _store_steps(trial: Trial, action: str) -> None:
    """Without delay. Ranks take turns, since thousands at once would run out of descriptors."""
    with _servers(trial) as group:
        _run_ranks(trial, group, action, "--at-once=100")


def restart(trial: Trial) -> Readings:
    _store_steps(trial, "write-parts")
    return _find_latest(trial, trial.job.steps)


def verify_one_step(trial: Trial) -> Readings:
    _store_steps(trial, "write-parts")
    slow, name = slow_file_system(trial), f"--name={_SERIES}/{(trial.job.steps + 1) // 2}"
    cost = _cost(slow, lambda: _inspect(trial, "--verify", name, prefix=slow.prefix))
    if slow.read_bytes < trial.job.clients * trial.job.file_bytes:
        raise RunError(f"verify read only {slow.read_bytes} bytes, which is less than the step")
    return cost


def fetch_boxes(trial: Trial, *, action: str) -> Readings:
    """All ranks of a new run at once, from a new server."""
    _store_steps(trial, "put-boxes")
    slow = slow_file_system(trial)
    with _servers(trial, slow.prefix) as group:
        return _cost(slow, lambda: _run_ranks(trial, group, action, run="second"))
