"""The interface between an emulation and the place where it runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from ...errors import InputError
from ...processes import Process, Supervisor
from ...scenario.schema import Scenario

ANY_SERVER = -1  # the server of clients that a group places


class Role(StrEnum):
    RECEIVER = "receiver"
    SERVER = "server"
    CLIENT = "client"
    VERIFIER = "verifier"


@dataclass(frozen=True)
class Task:
    """One program to run. `index` counts within the role; a client's is that of its `RankRange`."""

    role: Role
    index: int
    program: str
    arguments: Sequence[object]
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_daemon(self) -> bool:
        return self.role in (Role.RECEIVER, Role.SERVER)


@dataclass(frozen=True)
class RankRange:
    """The clients of one workload process."""

    server: int
    ranks: range


class Launcher(ABC):
    """Runs the tasks of one emulation somewhere.

    The emulation calls `check_limits`, enters `prepared`, and within it `start`s the receiver, the
    servers, and a client task for each of `rank_ranges`. When the clients have ended it `stop`s the
    servers, then the receiver, and starts the verifier. There may be no receiver: see
    `has_receiver`. However the run ends, the supervisor has
    ended every process before `prepared` is left.

    Tasks meet through files, so each must see `scratch` under that same path, and whichever
    stores or verifies must see `files` too.
    """

    shapes_uplink = False
    """Whether it holds each server's link to the scenario's rate, in place of `--uplink`."""

    forms_group = False
    """Whether the servers `--join` one group, which places the clients and can lose a server."""

    def __init__(self, scenario: Scenario, provider: str, scratch: Path, files: Path) -> None:
        self.scenario = scenario
        self.provider = provider
        self.scratch = scratch
        self.files = files

    @abstractmethod
    def check_limits(self) -> None:
        """Raises InputError if the scenario cannot run here. `files` may not exist yet."""

    @property
    def clients_per_process(self) -> int:
        return 64

    @property
    def has_receiver(self) -> bool:
        """Local servers write to the directory themselves, unless the run is about their links."""
        staging = self.scenario.staging
        has_links = self.shapes_uplink or staging.streams > 1 or staging.socket_buffer is not None
        return not staging.is_direct and (has_links or not staging.is_local)

    @abstractmethod
    def why_ranks_cannot_compute(self) -> str | None:
        """None if each rank can have a core, which it shares only with its node's server."""

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Sets up what the tasks need, and takes it down again."""
        yield

    def start(self, task: Task, programs: Supervisor) -> Process:
        return programs.start(
            task.program,
            task.arguments,
            environment=task.environment,
            daemon=task.is_daemon,
            through=self.prefix(task),
        )

    def prefix(self, task: Task) -> Sequence[object]:
        """A command that runs the task in its place, and passes on its streams and status."""
        return ()

    def listen_address(self, role: Role, index: int) -> str:
        """A daemon's `--listen`: an address, a host name or an interface."""
        return "127.0.0.1"

    def stop(self, daemon: Process) -> None:
        """Has exactly one SIGTERM reach the daemon, which then drains and exits with 0."""
        daemon.terminate()

    @cached_property
    def rank_ranges(self) -> list[RankRange]:
        if self.scenario.staging.is_direct:  # an uplink is shared within a process
            return [RankRange(*numbered) for numbered in enumerate(self.ranks_of_servers)]
        return [
            RankRange(server, ranks[offset : offset + self.clients_per_process])
            for server, ranks in enumerate(self.ranks_of_servers)
            for offset in range(0, len(ranks), self.clients_per_process)
        ]

    @property
    def ranks_of_servers(self) -> list[range]:
        """As in the model: those of its node, or else an equal share."""
        scenario, everyone = self.scenario, range(self.scenario.clients)
        if not scenario.groups_are_nodes:
            return split(scenario.clients, scenario.staging.servers)
        per_node = scenario.clients_per_node
        return [everyone[first : first + per_node] for first in everyone[::per_node]]


def split(count: int, parts: int) -> list[range]:
    firsts = [-(-part * count // parts) for part in range(parts + 1)]
    return [range(firsts[part], firsts[part + 1]) for part in range(parts)]


def check_count(scenario: Scenario, count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(
            f"{scenario.name}: has {count:,} {what}, and an emulation's limit is {limit:,}; "
            f"{remedy} with --set, or use dartio simulate"
        )
