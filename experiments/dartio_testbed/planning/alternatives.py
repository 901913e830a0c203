"""The ways to checkpoint a campaign, and the buffers that each gets."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..scenario.schema import Scenario
from ..tuning.grid import (
    burst_bytes,
    every_key,
    most_client_buffer,
    round_up,
    server_counts,
    stream_counts,
    with_staging,
    with_workload,
)

NAMES = {"none": "direct writes", "local": "local servers", "spread": "staging nodes"}

_LEAST_BYTES, _LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2**12, 2**20, 2**28
_BUFFERS = 32


@dataclass(frozen=True)
class Alternative:
    """A placement. What is left to choose is the interval and, for staging nodes, their number."""

    base: Scenario
    pinned: Collection[str]

    @property
    def placement(self) -> str:
        return self.base.staging.placement

    def server_counts(self) -> list[int]:
        if not self.base.staging_nodes or "staging.servers" in self.pinned:
            return [self.base.staging.servers]
        return server_counts(self.base)

    def intervals(self) -> range:
        """In steps. Without failures nothing speaks for one over another."""
        checkpoint = self.base.checkpoint
        if not self.base.failures or every_key(checkpoint.name) in self.pinned:
            return range(checkpoint.every, checkpoint.every + 1)
        return range(1, self.base.workload.steps + 1)

    def configured(self, servers: int, every: int) -> Scenario:
        scenario = with_workload(self.base, {every_key(self.base.checkpoint.name): every})
        scenario = with_staging(scenario, servers=servers)
        for key, choose in (_PATH_RULES if scenario.staging.is_direct else _RULES).items():
            if f"staging.{key}" not in self.pinned:
                scenario = with_staging(scenario, **{key: choose(scenario)})
        return scenario


def alternatives(scenario: Scenario, pinned: Collection[str]) -> list[Alternative]:
    """Those that the platform allows, the simplest first."""
    bases = []
    if not why_not_local(scenario):
        bases.append(with_staging(scenario, placement="local", servers=scenario.compute_nodes))
    # Whatever way to the storage a local server has, its ranks have too.
    direct = (bases[0] if bases else scenario).direct()
    if not why_not_spread(scenario):
        servers = 1 if scenario.groups_are_nodes else scenario.staging.servers
        bases.append(with_staging(scenario, placement="spread", servers=servers, spare_cores=None))
    return [Alternative(base, pinned) for base in (direct, *bases)]


def why_not_local(scenario: Scenario) -> str | None:
    if scenario.platform.destination.direct is False and not scenario.staging.is_local:
        return "the compute nodes cannot reach the destination"
    if not scenario.platform.local_server:
        return "the platform has no local_server figures, which dartio calibrate measures"
    return None


def why_not_spread(scenario: Scenario) -> str | None:
    shape = scenario.platform.shape
    return (
        "the job fills the machine"
        if shape and math.prod(shape) <= scenario.compute_nodes
        else None
    )


def _client_buffer(scenario: Scenario) -> int:
    """Room for all output of one interval, so that nothing waits behind a checkpoint."""
    every = scenario.checkpoint.every
    interval_bytes = sum(o.size * -(-every // o.every) for o in scenario.workload.outputs)
    wanted = round_up(min(interval_bytes, 2 * burst_bytes(scenario)))
    return max(_LEAST_BYTES, min(wanted, most_client_buffer(scenario)))


def _buffer_size(scenario: Scenario) -> int:
    """A power of two, which direct I/O can write, and a sixteenth of the client buffer or less."""
    staging = scenario.staging
    most = min(max(staging.client_buffer // 16, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
    if memory := scenario.platform.server_memory:
        most = min(most, memory // max(_BUFFERS, staging.buffers))
    return 1 << (max(min(most, staging.client_buffer), _LEAST_BYTES).bit_length() - 1)


def _buffers(scenario: Scenario) -> int:
    """Enough to keep the links busy. A larger pool makes nothing durable sooner."""
    staging, memory = scenario.staging, scenario.platform.server_memory
    wanted = max(_BUFFERS, 4 * staging.streams)
    return max(1, min(wanted, memory // staging.buffer_size)) if memory else wanted


def _streams(scenario: Scenario) -> int:
    return stream_counts(scenario)[-1]


# Each rule may use what those before it chose.
_PATH_RULES: dict[str, Callable[[Scenario], int]] = {"streams": _streams}
_RULES = {
    **_PATH_RULES,
    "client_buffer": _client_buffer,
    "buffer_size": _buffer_size,
    "buffers": _buffers,
}
