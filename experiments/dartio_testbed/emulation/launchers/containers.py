"""The running containers of compose.yaml as a launcher, whoever started them. See node.py."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Interface
from pathlib import Path
from socket import socket

from ...errors import InputError
from ...processes import Process, Supervisor
from .. import node
from .base import ANY_SERVER, RankRange, Role, Task, split
from .local import Local
from .namespaces import token_bucket


@dataclass(frozen=True)
class Container:
    path: Path  # of its socket
    role: Role
    provider: str
    interfaces: dict[str, IPv4Interface]

    @property
    def runner(self) -> list[object]:
        return [sys.executable, "-I", node.__file__, "run", self.path]

    def interface_to(self, other: "Container") -> str:
        networks = {address.network for address in other.interfaces.values()}
        return next(name for name, own in self.interfaces.items() if own.network in networks)


Nodes = dict[Role, list[Container]]


@contextmanager
def attach(shared: Path) -> Iterator[Nodes]:
    """Gives the containers that wait in this directory. They exit when the block ends."""
    nodes: Nodes = {Role.RECEIVER: [], Role.SERVER: [], Role.CLIENT: []}
    with ExitStack() as last, ExitStack() as first:
        for path in sorted((shared / node.SOCKETS).iterdir()):
            try:
                connection = node.ask(path, {"to": "attach"})
            except ConnectionRefusedError:  # a container of an earlier run
                path.unlink()
                continue
            told = node.receive(connection)
            interfaces = {name: IPv4Interface(text) for name, text in told["interfaces"].items()}
            role = Role(told["role"])
            nodes[role].append(Container(path, role, told["provider"], interfaces))
            # On shm the others live in the receiver's process namespace, and would die with it.
            (last if role == Role.RECEIVER else first).callback(_detach, connection)
        yield nodes


def _detach(connection: socket) -> None:
    with connection, suppress(OSError):
        connection.settimeout(5)  # it may be paused
        connection.send(b"null")
        node.receive(connection)


class Containers(Local):
    """They are all on one machine, and so have its limits."""

    shapes_uplink = True
    forms_group = True

    nodes: Nodes

    def check_limits(self) -> None:
        if self.scenario.staging.is_local:
            raise InputError(
                f"{self.scenario.name}: staging.placement is local, and in containers each server "
                "is a node of its own; use dartio emulate --on namespaces or --on local"
            )
        super().check_limits()

    def start(self, task: Task, programs: Supervisor) -> Process:
        if task.role == Role.SERVER:
            self._shape_uplink(self.nodes[Role.SERVER][task.index], programs)
        return super().start(task, programs)

    def prefix(self, task: Task) -> list[object]:
        role = Role.RECEIVER if task.role == Role.VERIFIER else task.role
        return self.nodes[role][task.index].runner

    def listen_address(self, role: Role, index: int) -> str:
        container = self.nodes[role][index]
        caller = self.nodes[Role.CLIENT if role == Role.SERVER else Role.SERVER][0]
        return str(container.interfaces[container.interface_to(caller)].ip)

    @cached_property
    def rank_ranges(self) -> list[RankRange]:
        server = ANY_SERVER if self.scenario.staging.servers > 1 else 0
        everyone = split(self.scenario.clients, len(self.nodes[Role.CLIENT]))
        return [RankRange(server, ranks) for ranks in everyone]

    def _shape_uplink(self, server: Container, programs: Supervisor) -> None:
        device = server.interface_to(self.nodes[Role.RECEIVER][0])
        bucket = token_bucket(self.scenario.platform.uplink).split()
        arguments = ["tc", "qdisc", "replace", "dev", device, "root", *bucket]
        # By way of env, because this machine need not have tc for the container to.
        shaper = programs.start("env", arguments, through=server.runner)
        programs.wait_for([shaper])
