"""Private networks. They need no root, and vanish with the processes that hold them."""

import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import CannotRunError, Command, finish, programs, run, started

from dartio_testbed.emulation.launchers.namespaces import entering, tools_path
from dartio_testbed.errors import RunError

SERVER_ADDRESS, _CLIENT_ADDRESS = "10.0.0.1", "10.0.0.2"
_UNTRANSLATED = {"LC_ALL": "C"}


@dataclass(frozen=True)
class Namespace:
    pid: int

    @property
    def enter(self) -> Command:
        """Goes before a command."""
        return entering(self.pid)

    def received_bytes(self) -> int:
        """Over a shaped link, with the packets' headers."""
        return int(Path(f"/proc/{self.pid}/net/dev").read_text().split("wire:")[1].split()[0])


Sides = tuple[Namespace, Namespace]  # the clients', and the server's


def _await_word(process: "subprocess.Popen[str]", failure: str) -> None:
    """It prints a line when it is ready."""
    assert process.stdout
    try:
        if not process.stdout.readline():
            finish(process)
    except RunError as error:
        raise CannotRunError(f"{failure}: {error}") from None


def _tool(name: str) -> str:
    if path := shutil.which(name, path=tools_path()):
        return path
    raise CannotRunError(f"{name} is not installed")


@contextmanager
def _namespace(unshare: Command) -> Iterator[Namespace]:
    hold = ["sh", "-c", '"$0" link set lo up && echo ready && exec sleep infinity', _tool("ip")]
    with started([*unshare, "--net", *hold]) as holder:
        _await_word(holder, "cannot make a network namespace")
        yield Namespace(holder.pid)


@contextmanager
def loopback_only() -> Iterator[Namespace]:
    with _namespace(["unshare", "--map-root-user"]) as namespace:
        yield namespace


@contextmanager
def _two_sides() -> Iterator[Sides]:
    with loopback_only() as clients, _namespace([*clients.enter, "unshare"]) as server:
        yield clients, server


def _configure(side: Namespace, *commands: str) -> None:
    for tool, *words in map(str.split, commands):
        try:
            run([*side.enter, _tool(tool), *words])
        except RunError as error:
            raise CannotRunError(f"cannot make a shaped link: {error}") from None


def _shape(clients: Namespace, server: Namespace, rate: str) -> None:
    for side, address in ((clients, _CLIENT_ADDRESS), (server, SERVER_ADDRESS)):
        _configure(side, f"ip address add {address}/24 dev wire", "ip link set wire up")
    _configure(clients, f"tc qdisc add dev wire root tbf rate {rate} burst 1mb latency 50ms")


@contextmanager
def shaped_link(rate: str) -> Iterator[Sides]:
    """`rate`, in tc's words, limits what the clients send."""
    with _two_sides() as (clients, server):
        _configure(clients, f"ip link add wire type veth peer name wire netns {server.pid}")
        _shape(clients, server, rate)
        yield clients, server


@contextmanager
def long_link(rate: str, round_trip_ms: int, secret: str) -> Iterator[Sides]:
    """A shaped link that delays every packet. The block fails if one held `secret`."""
    program = programs("benchmarks") / "benchmark-delay-line"
    options = [f"--delay={round_trip_ms * 500}us", f"--secret={secret}"]
    with _two_sides() as (clients, server), started([*clients.enter, program, *options]) as line:
        _await_word(line, "cannot make a delay line")
        # The delay line's own queues must lose nothing while it waits for a core.
        _configure(
            clients,
            "ip link set near name wire txqueuelen 10000",
            f"ip link set far netns {server.pid} name wire txqueuelen 10000",
        )
        _shape(clients, server, rate)
        yield clients, server
        line.terminate()
        finish(line)


def _ping(side: Namespace, *options: str) -> Command:
    return [*side.enter, _tool("ping"), "-n", *options, SERVER_ADDRESS]


def _times_ms(pings: str) -> list[float]:
    if not (times := re.findall(r"time=([0-9.]+) ms", pings)):
        raise RunError("no ping came back")
    return [float(time) for time in times]


def idle_round_trip_ms(clients: Namespace) -> float:
    return median(_times_ms(run(_ping(clients, "-c3", "-A"), _UNTRANSLATED)))


@contextmanager
def pinging(clients: Namespace) -> Iterator[list[float]]:
    """When the block has ended, the list holds the median round trip during it, in ms."""
    round_trip_ms: list[float] = []
    with started(_ping(clients, "-i0.05"), _UNTRANSLATED) as ping:
        yield round_trip_ms
        ping.send_signal(signal.SIGINT)
        round_trip_ms.append(median(_times_ms(finish(ping))))
