"""Processes on this machine, talking over loopback."""

import math
import shutil
from dataclasses import dataclass

import psutil

from dartio_analysis import units

from ...errors import InputError
from .base import Launcher, check_count

MAX_CLIENTS = 4096
MAX_SERVERS = 64

_USABLE_SHARE = 0.8
_BYTES_PER_CLIENT = 4 * 10**6  # beyond its buffer: threads and the provider's queues
_BYTES_PER_FILE = 4096


class Local(Launcher):
    def check_limits(self) -> None:
        scenario, staging = self.scenario, self.scenario.staging
        check_count(scenario, scenario.clients, MAX_CLIENTS, "clients", "lower clients")
        check_count(scenario, staging.servers, MAX_SERVERS, "servers", "lower staging.servers")

        buffers = scenario.clients * staging.client_buffer + staging.servers * staging.pool_bytes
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
