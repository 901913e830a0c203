"""Processes on this machine, with the kernel rather than `--uplink` shaping each server's link.

The receiver has a network namespace, and so has each server with its clients. A veth pair joins
each server to the receiver. The namespaces have no names: each is held by a shell, so that none
outlives the run however it ends. They belong to one user namespace, so that root is not needed.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...errors import InputError
from ...processes import Process, Supervisor
from .base import Role, Task
from .local import Local

# The servers' addresses follow. The range is reserved for documentation, and leads nowhere.
_RECEIVER_ADDRESS = "192.0.2.1"
_UNSHARE = ("unshare", "--user", "--map-root-user", "--net")
_TOOLS = {"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2", "tc": "iproute2"}
_START_TIMEOUT_S = 60

# tbf counts whole frames, and a scenario's uplink only payload.
_MTU_BYTES = 1500
_FRAME_BYTES = _MTU_BYTES + 14  # Ethernet's header
_PAYLOAD_BYTES = _MTU_BYTES - 20 - 20 - 12  # the headers of IPv4 and TCP, and TCP's timestamps

_BURST_S = 0.002  # what a late timer may make up for, and so what an idle link lets through at once
_BURST_MAX_BYTES = 2**30
_QUEUE_BYTES = 2**26  # more than TCP ever queues, so that nothing is dropped


class Namespaces(Local):
    shapes_uplink = True

    def check_limits(self) -> None:
        super().check_limits()
        for tool, package in _TOOLS.items():
            if not shutil.which(tool, path=tools_path()):
                raise InputError(f"--on namespaces: needs {tool}; install {package}")
        trial = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True, check=False)
        if trial.returncode:
            raise InputError(
                f"--on namespaces: cannot make a user namespace here ({trial.stderr.strip()}); "
                "have an administrator allow them, or use --on local"
            )

    @contextmanager
    def prepared(self) -> Iterator[None]:
        with Supervisor(self.scratch) as holders:
            self._receiver = _hold(holders, _UNSHARE, [])
            beside_receiver = [*entering(self._receiver.pid), "unshare", "--net"]
            self._servers = [
                _hold(holders, beside_receiver, self._link_commands(server))
                for server in range(self.scenario.staging.servers)
            ]
            yield

    def prefix(self, task: Task) -> list[object]:
        return [*entering(self._holder_for(task).pid), *super().prefix(task)]

    def listen_address(self, role: Role, index: int) -> str:
        return _RECEIVER_ADDRESS if role == Role.RECEIVER else super().listen_address(role, index)

    def _holder_for(self, task: Task) -> Process:
        if task.role == Role.SERVER:
            return self._servers[task.index]
        if task.role == Role.CLIENT:
            return self._servers[self.rank_ranges[task.index].server]
        return self._receiver

    def _link_commands(self, server: int) -> list[str]:
        address, far_end, receiver = f"192.0.2.{server + 2}", f"server{server}", self._receiver.pid
        at_receiver = f"nsenter --target {receiver} --net"
        return [
            f"ip link add uplink mtu {_MTU_BYTES} type veth peer name {far_end} netns {receiver}",
            f"ip address add {address} peer {_RECEIVER_ADDRESS} dev uplink",
            f"{at_receiver} ip address add {_RECEIVER_ADDRESS} peer {address} dev {far_end}",
            f"tc qdisc add dev uplink root {token_bucket(self.scenario.platform.uplink)}",
            f"{at_receiver} ip link set {far_end} up",
            "ip link set uplink up",
        ]


def token_bucket(payload_bytes_per_s: int) -> str:
    """tc's words for a link over which TCP carries that rate."""
    bytes_per_s = payload_bytes_per_s * _FRAME_BYTES / _PAYLOAD_BYTES
    burst_bytes = min(max(bytes_per_s * _BURST_S, 2 * _FRAME_BYTES), _BURST_MAX_BYTES)
    return f"tbf rate {8 * bytes_per_s:.0f}bit burst {burst_bytes:.0f} limit {_QUEUE_BYTES}"


def _hold(holders: Supervisor, unshare: Sequence[str], commands: Sequence[str]) -> Process:
    """Makes a network namespace, and runs the commands in it."""
    script = "; ".join(["ip link set lo up", *commands, "echo ready", "read -r never"])
    holder = holders.start(
        "sh", ["-ec", script], environment={"PATH": tools_path()}, daemon=True, through=unshare
    )
    holders.wait_for([holder], lambda shell: shell.last_line == "ready", timeout_s=_START_TIMEOUT_S)
    return holder


def entering(pid: int) -> list[str]:
    """Goes before a command, to run it in that process's network."""
    return ["nsenter", "--target", str(pid), "--user", "--net", "--preserve-credentials"]


def tools_path() -> str:
    """Debian leaves tc off the path of users other than root."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
