"""One contender's turn: start what it needs, run the job, check the delivery, read the gauges."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import harness
import networks
from harness import CannotRunError, Command
from slow_fs import SlowFileSystem

from dartio_testbed.errors import RunError

KIB, MIB = 2**10, 2**20
_WARM_UP_STEPS = 2  # in which a follower connects, and SST learns what to preload

_ADIOS2_ENVIRONMENT = {
    "ATOM_SERVER_HOST": "127.0.0.1",
    "FORMAT_SERVER_HOST": "127.0.0.1",
    # It allocates a buffer for each step. So have malloc use huge pages, and keep what is freed.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{setting}"
        for setting in ("hugetlb=1", "mmap_max=0", f"trim_threshold={2**34}", "arena_max=1")
    ),
}

# The samples of each quantity. A quantity's last word is its unit.
Readings = dict[str, list[float]]


@dataclass(frozen=True)
class Job:
    """What the application does, whoever takes its files. See contenders/main.c."""

    store: Literal["disk", "tmpfs"] | None = None
    field: Literal["noise", "waves", "blast"] = "noise"
    file_bytes: int = 64 * MIB
    write_bytes: int = 64 * MIB
    steps: int = 1
    passes: int = 1
    clients: int = 1
    processes: int = 1
    buffer_bytes: int = 256 * MIB  # dartio's, in each client
    beside_memcpy: bool = False
    costed: bool = False
    followed: bool = False
    sweeps: int = 0
    idle_ms: int = 0
    servers: int = 1
    delay_ms: float = 0  # added to each file-system call, by the trials that use slow_file_system
    stall_ms: int = 0

    @property
    def pass_files(self) -> int:
        return self.clients * self.steps

    @property
    def pass_bytes(self) -> int:
        return self.pass_files * self.file_bytes

    def at_toy_size(self) -> Self:
        return replace(
            self,
            file_bytes=min(self.file_bytes, 2 * MIB + 4 * KIB),
            steps=min(self.steps, 3),
            clients=min(self.clients, 4),
            processes=min(self.processes, 2),
            buffer_bytes=min(self.buffer_bytes, 8 * MIB),
            sweeps=min(self.sweeps, 2),
            idle_ms=min(self.idle_ms, 40),
            servers=min(self.servers, 2),
            delay_ms=min(self.delay_ms, 0.1),
            stall_ms=min(self.stall_ms, 100),
        )


@dataclass(frozen=True)
class Trial:
    job: Job
    scratch: Path  # empty, and on the file system that the job stores in

    @property
    def files(self) -> Path:
        return self.scratch / "files"


class ScratchDirectories:
    """Where a case's trials keep their files. Large ones are emptied after each trial, but none
    is removed until the end: ext4 without a journal is slow to create files after deleting many."""

    def __init__(self, disk: Path, stack: ExitStack) -> None:
        self._disk, self._tmpfs = (
            stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-", dir=parent))
            for parent in (disk, "/dev/shm")
        )

    @contextmanager
    def prepared(self, job: Job) -> Iterator[Trial]:
        parent = self._disk if job.store == "disk" else self._tmpfs
        trial = Trial(job, Path(tempfile.mkdtemp(dir=parent)))
        trial.files.mkdir()
        harness.run(["sync", "--file-system", parent])  # the last trial's dirty pages
        yield trial
        for path in trial.files.rglob("*"):
            if path.is_file() and path.stat().st_size > MIB:
                os.truncate(path, 0)


def built(name: str) -> Path:
    return harness.programs("benchmarks") / name


def slow_file_system(trial: Trial) -> SlowFileSystem:
    library, control = built("benchmark-slow-fs.so"), trial.scratch / f"{uuid.uuid4()}.control"
    if not library.exists():  # the loader would only warn
        raise RunError(f"{library.name} is not built")
    return SlowFileSystem(library, trial.files, control, trial.job.delay_ms)


def _cores(job: Job) -> tuple[Command, Command]:
    """An option for the application, and a prefix for every program.

    An application that computes has one core, for itself and any thread that its library starts.
    Servers and readers have the others, as they would have another node.
    """
    own, *others = sorted(os.sched_getaffinity(0))
    if not job.sweeps:
        return [], []
    if not others:
        raise CannotRunError("needs two cores")
    return [f"--cpu={own}"], ["taskset", "--cpu-list", ",".join(map(str, others))]


def application(
    trial: Trial,
    *,
    program: str,
    via: str,
    prefix: Command = (),
    options: Command = (),
    environment: Mapping[str, str] | None = None,
) -> Readings:
    """`program` and `via` are a file of contenders/, and a contender in it."""
    job = trial.job
    confined, elsewhere = _cores(job)
    command = [
        *(*prefix, *elsewhere, built(f"benchmark-{program}"), f"--via={via}"),
        *(f"--size={job.file_bytes}B", f"--write-size={job.write_bytes}B", f"--field={job.field}"),
        *(f"--steps={job.steps}", f"--passes={job.passes}"),
        *(f"--clients={job.clients}", f"--processes={job.processes}"),
        *(f"--sweeps={job.sweeps}", f"--idle={job.idle_ms}ms", *confined, *options),
        *(["--beside-memcpy"] if job.beside_memcpy else []),
        *(["--costed"] if job.costed else []),
        *(["--followed"] if job.followed else []),
        *([f"--dir={trial.files}"] if job.store else []),
    ]
    return _in_units(job, parse_gauges(harness.run(command, environment)))


def parse_gauges(output: str) -> Readings:
    gauges: Readings = defaultdict(list)
    for line in output.splitlines():
        name, value = line.split()
        gauges[name].append(float(value))
    return gauges


def _in_units(job: Job, gauges: Readings) -> Readings:
    passes_s, blocked_s, memcpy_s = gauges["pass_s"], gauges["blocked_s"], gauges["memcpy_s"]
    # What a library does in the background as it starts would slow the first step without one.
    with_s, without_s = gauges["with_s"][1:], gauges["without_s"][1:]
    return {
        "pass s": passes_s,
        "cold GB/s": [job.pass_bytes / s / 1e9 for s in passes_s[:1]],
        "warm GB/s": [job.pass_bytes / s / 1e9 for s in passes_s[1:]],
        "stored files/s": [job.pass_files / s for s in passes_s],
        "first ms": [s * 1e3 for s in blocked_s[:1]],
        "later ms": [s * 1e3 for s in blocked_s[1:]],
        "first memcpy ms": [s * 1e3 for s in memcpy_s[:1]],
        "later memcpy ms": [s * 1e3 for s in memcpy_s[1:]],
        "accepted GB/s": [job.file_bytes / s / 1e9 for s in blocked_s],
        "since the open ms": [s * 1e3 for s in gauges["since_open_s"][_WARM_UP_STEPS:]],
        "since the close ms": [s * 1e3 for s in gauges["since_close_s"][_WARM_UP_STEPS:]],
        "join ms": [s * 1e3 for s in gauges["join_s"]],
        "first processor ms": [s * 1e3 for s in gauges["processor_s"][:1]],
        "later processor ms": [s * 1e3 for s in gauges["processor_s"][1:]],
        "with a checkpoint ms": [s * 1e3 for s in with_s],
        "without ms": [s * 1e3 for s in without_s],
        "felt x": [a / b for a, b in zip(with_s, without_s, strict=True)],
        "client %": [100 * load for load in gauges["client_load"]],
        "server %": [100 * load for load in gauges["server_load"]],
        "private MB": [(size - job.buffer_bytes) / 1e6 for size in gauges["private_bytes"]],
        "resident MB": [(size - job.buffer_bytes) / 1e6 for size in gauges["peak_bytes"]],
    }


@contextmanager
def daemon(
    name: str, contact: Path, options: Command, prefix: Command
) -> Iterator["subprocess.Popen[str]"]:
    with harness.started([*prefix, built(name), f"--contact={contact}", *options]) as process:
        harness.await_ready(process, contact.exists)
        try:
            yield process
        finally:
            process.terminate()
        harness.finish(process)


def _check_count(job: Job, contact: Path, prefix: Command) -> None:
    """Even under --discard, the server counts only bytes whose checksum was right."""
    query = [*prefix, built("dartio-server"), f"--contact={contact}", "--status", "--json"]
    (status,) = json.loads(harness.run(query))["servers"]
    counted = "{streams_committed} files of {bytes_delivered} bytes".format_map(status)
    written = f"{job.passes * job.pass_files} files of {job.passes * job.pass_bytes} bytes"
    if counted != written:
        raise RunError(f"{written} in all were to be written, but the server counted {counted}")


def _serve(trial: Trial, via: str, options: Command, near: Command, far: Command) -> Readings:
    """The application, after the prefix `near`, and a server of its own, after `far`."""
    contact = trial.scratch / "server.contact"
    with daemon("dartio-server", contact, options, far) as server:
        readings = application(
            trial,
            program="dartio",
            via=via,
            prefix=near,
            options=[f"--server-pid={server.pid}"],
            environment={
                "DARTIO_CONTACT": str(contact),
                "DARTIO_BUFFER": f"{trial.job.buffer_bytes}B",
            },
        )
        if via not in ("put", "followed"):  # whose files have an index too, and are all read back
            _check_count(trial.job, contact, far)
    return readings


def dartio(
    trial: Trial,
    *,
    via: str = "copy",
    provider: str = "tcp",
    receiver: bool = False,
    link_rate: str | None = None,
    shares_core: bool = False,
    keep: int | None = None,
) -> Readings:
    """Each trial has new daemons, with their default options."""
    onward = trial.scratch / "receiver.contact"
    options = [f"--dir={trial.files}" if trial.job.store else "--discard"]
    options += [f"--keep={keep}"] if keep else []
    near: Command = []
    _, far = _cores(trial.job)
    if shares_core:
        far = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    with ExitStack() as stack:
        if receiver:
            stack.enter_context(daemon("dartio-receiver", onward, options, far))
            options = [f"--to={onward}"]
        if link_rate:
            clients_side, server_side = stack.enter_context(networks.shaped_link(link_rate))
            near, far = clients_side.enter, [*server_side.enter, *far]
            options.append(f"--listen={networks.SERVER_ADDRESS}")
        return _serve(trial, via, [*options, f"--provider={provider}"], near, far)


def dartio_over_uplink(trial: Trial, *, link_rate: str, operators: Command = ()) -> Readings:
    """The shaped link is between the server and a receiver."""
    onward = trial.scratch / "receiver.contact"
    receiving = [f"--dir={trial.files}", f"--listen={networks.SERVER_ADDRESS}"]
    sending = [f"--to={onward}", "--provider=tcp", *(f"--operator={name}" for name in operators)]
    with (
        networks.shaped_link(link_rate) as (near, far),
        daemon("dartio-receiver", onward, receiving, far.enter),
    ):
        readings = _serve(trial, "copy", sending, near.enter, near.enter)
        share = far.received_bytes() / (trial.job.passes * trial.job.pass_bytes)
    return readings | {"on the link GB/s": [share * rate for rate in readings["cold GB/s"]]}


def hdf5(trial: Trial) -> Readings:
    if not built("benchmark-hdf5").exists():
        raise CannotRunError("HDF5 is not installed")
    return application(trial, program="hdf5", via="hdf5")


def adios2(trial: Trial, *, via: str) -> Readings:
    if not built("benchmark-adios2").exists():
        raise CannotRunError("ADIOS2 is not installed")
    with networks.loopback_only() as namespace:
        return application(
            trial,
            program="adios2",
            via=via,
            prefix=namespace.enter,
            options=[f"--dir={trial.files}"],  # SST too leaves a file, for its reader to find
            environment=_ADIOS2_ENVIRONMENT,
        )


def iperf3_across(sides: networks.Sides, size_bytes: int, options: Command = ()) -> float:
    """The rate that its receiver saw, in GB/s."""
    if not shutil.which("iperf3"):
        raise CannotRunError("iperf3 is not installed")
    near, far = sides
    serve = ["iperf3", "--server", "--one-off", f"--bind={networks.SERVER_ADDRESS}"]
    send = ["iperf3", f"--client={networks.SERVER_ADDRESS}", "--json", f"--bytes={size_bytes}"]
    with harness.started([*far.enter, *serve]) as server:
        # The namespace has no other socket, so a line after the heading is the listener.
        sockets = Path(f"/proc/{far.pid}/net/tcp")
        harness.await_ready(server, lambda: sockets.read_text().count("\n") > 1)
        account = json.loads(harness.run([*near.enter, *send, *options]))
    if "error" in account:
        raise RunError(f"iperf3: {account['error']}")
    return float(account["end"]["sum_received"]["bits_per_second"]) / 8e9


def iperf3(trial: Trial, *, link_rate: str) -> Readings:
    """As many bytes as the job has, in one stream."""
    with networks.shaped_link(link_rate) as sides:
        return {"cold GB/s": [iperf3_across(sides, trial.job.pass_bytes, [f"--length={MIB}"])]}
