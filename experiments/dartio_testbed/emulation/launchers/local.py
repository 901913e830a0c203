"""Processes on this machine, talking over loopback."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from dartio_analysis import units

from ...errors import InputError
from ...processes import cores
from .base import Launcher, Role, Task, check_count

MAX_CLIENTS = 4096
MAX_SERVERS = 64

_USABLE_SHARE = 0.8
_BYTES_PER_CLIENT = 4 * 10**6  # beyond its buffer: threads and the provider's queues
_BYTES_PER_FILE = 4096


class Local(Launcher):
    def check_limits(self) -> None:
        scenario, staging = self.scenario, self.scenario.staging
        check_count(scenario, scenario.clients, MAX_CLIENTS, "clients", "lower clients")
        remedy = "raise clients_per_node" if scenario.groups_are_nodes else "lower staging.servers"
        what = "uplinks" if staging.is_direct else "servers"
        check_count(scenario, staging.servers, MAX_SERVERS, what, remedy)

        buffers = scenario.clients * staging.client_buffer + staging.servers * staging.pool_bytes
        buffers = 0 if staging.is_direct else buffers
        files = scenario.clients * scenario.workload.files_per_client
        disk = next(path for path in (self.files, *self.files.parents) if path.exists())
        needs = [
            _Need("memory", buffers + scenario.total_restart_bytes,
                  scenario.clients * _BYTES_PER_CLIENT, psutil.virtual_memory().available),
            _Need("disk", scenario.total_bytes + scenario.total_restart_bytes,
                  files * _BYTES_PER_FILE, shutil.disk_usage(disk).free),
        ]  # fmt: skip
        worst = max(needs, key=lambda need: need.shrink_factor)
        if worst.shrink_factor > 1:
            raise InputError(f"{scenario.name}: {worst.complaint()}")

    @property
    def clients_per_process(self) -> int:
        """Ranks that compute are bound to a core each, as an MPI launcher binds them."""
        return 1 if self.scenario.staging.shares_cores else super().clients_per_process

    def why_ranks_cannot_compute(self) -> str | None:
        if (needed := self.scenario.clients + self.has_receiver) > cores():
            return f"that takes {needed:,} cores, and this machine has {cores()}"
        return None if shutil.which("taskset") else "that takes taskset, of util-linux"

    def prefix(self, task: Task) -> Sequence[object]:
        if not self.scenario.staging.shares_cores or task.role == Role.VERIFIER:
            return ()
        numbers = self._cores_for(task)
        return ["taskset", "--cpu-list", ",".join(map(str, numbers))] if numbers else ()

    def _cores_for(self, task: Task) -> list[int]:
        """A node is the cores of its ranks. They have the last ones, and a receiver the rest."""
        numbers = sorted(os.sched_getaffinity(0), reverse=True)
        if task.role == Role.RECEIVER:
            return numbers[self.scenario.clients :]
        if task.role == Role.SERVER:
            return [numbers[rank] for rank in self.ranks_of_servers[task.index]]
        return [numbers[rank] for rank in self.rank_ranges[task.index].ranks]


@dataclass(frozen=True)
class _Need:
    what: str
    shrinkable_bytes: int
    fixed_bytes: int
    free_bytes: int

    @property
    def shrink_factor(self) -> float:
        room_bytes = _USABLE_SHARE * self.free_bytes - self.fixed_bytes
        return self.shrinkable_bytes / room_bytes if room_bytes > 0 else math.inf

    def complaint(self) -> str:
        remedy = "lower clients or workload.steps with --set"
        if math.isfinite(self.shrink_factor):
            factor = 10 ** math.ceil(math.log10(self.shrink_factor))
            remedy = f"make it {factor} times smaller with --shrink, or {remedy}"
        return (
            f"needs {units.rounded_size(self.shrinkable_bytes + self.fixed_bytes)} of {self.what}, "
            f"and may use {_USABLE_SHARE:.0%} of the {units.rounded_size(self.free_bytes)} "
            f"that is free here; {remedy}"
        )
