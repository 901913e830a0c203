"""What a configuration cannot beat, in closed form. The tests hold each bound against the model."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario
from ..scenario.workload import Workload

# The model counts whole nanoseconds, and SimGrid's solver has a precision of its own.
_ROUNDING = 1 - 1e-6
_MAX_WRITES = 256


class LinkKind(StrEnum):
    DESTINATION = "destination"
    UPLINK = "uplink"
    WINDOW = "TCP window"
    ROUTE = "route's slowest subnet"
    CODEC = "compression rate"
    SERVER_NETWORK = "server's network link"
    NODE_NETWORK = "node's network link"


SHARED_BY_ALL = (LinkKind.DESTINATION, LinkKind.ROUTE)
CARRY_ENCODED_DATA = (LinkKind.UPLINK, LinkKind.WINDOW, LinkKind.ROUTE)


@dataclass(frozen=True)
class Link:
    """A link that all data of some clients must cross. Its rate counts the data at full size."""

    kind: LinkKind
    bytes_per_s: float
    clients: int

    @property
    def bytes_per_client_s(self) -> float:
        return self.bytes_per_s / self.clients


def busiest_links(scenario: Scenario, servers: int) -> list[Link]:
    """The busiest link of each kind, the narrowest first."""
    platform, served = scenario.platform, -(-scenario.clients // servers)
    codec, uplink = scenario.codec, scenario.uplink
    kept = codec.share if codec else 1
    own = LinkKind.WINDOW if uplink.bytes_per_s < uplink.line_bytes_per_s else LinkKind.UPLINK
    links = [
        Link(own, uplink.bytes_per_s / kept, served),
        *([Link(LinkKind.CODEC, codec.server_bytes_per_s, served)] if codec else []),
        Link(LinkKind.SERVER_NETWORK, platform.node_bandwidth, served),
        Link(LinkKind.NODE_NETWORK, platform.node_bandwidth, scenario.clients_on_a_node),
    ]
    if math.isfinite(uplink.shared_bytes_per_s):
        links.insert(0, Link(LinkKind.ROUTE, uplink.shared_bytes_per_s / kept, scenario.clients))
    if platform.destination.bandwidth:
        links.insert(
            0, Link(LinkKind.DESTINATION, platform.destination.bandwidth, scenario.clients)
        )
    return sorted(links, key=lambda link: link.bytes_per_client_s)


def bytes_per_step(workload: Workload) -> float:
    """Of one client, over a long run."""
    return sum(output.size / output.every for output in workload.outputs)


def bytes_by_step(workload: Workload) -> np.ndarray:
    """What one client writes after each step."""
    written = np.zeros(workload.steps)
    for output in workload.outputs:
        written[output.every - 1 :: output.every] += output.size
    return written


def offered_bytes_per_s(scenario: Scenario, baseline_s: float) -> float:
    """What one client writes if it never has to wait."""
    size = bytes_per_step(scenario.workload)
    return size / (baseline_s / scenario.workload.steps + size / scenario.platform.copy_rate)


def overloaded(scenario: Scenario, servers: int, baseline_s: float) -> bool:
    narrowest = busiest_links(scenario, servers)[0]
    return offered_bytes_per_s(scenario, baseline_s) * _ROUNDING > narrowest.bytes_per_client_s


class Bounds:
    """For one workload, whose steps without output take `baseline_s`. They leave out a restart."""

    def __init__(self, scenario: Scenario, baseline_s: float, *, last_drain: bool = True) -> None:
        """Without `last_drain`, a makespan ends with the last step."""
        self._scenario, self._baseline_s, self._last_drain = scenario, baseline_s, last_drain
        written = bytes_by_step(scenario.workload)
        # Every write gives a bound, so leaving some out can only loosen the best of them.
        writes = np.flatnonzero(written)
        writes = writes[:: -max(1, len(writes) // _MAX_WRITES)][::-1]
        self._step = writes + 1
        self._size_bytes = written[writes]
        self._bytes_before = (written.cumsum() - written)[writes]

    def least_makespan_s(self, servers: int, client_buffer: int, pool_bytes: int) -> float:
        """No scheduler, block size or pull limit finishes sooner."""
        workload = self._scenario.workload
        shortest_step_s = workload.compute / NS_PER_S * (1 - workload.jitter / 100)
        least_s = self._makespan_s(shortest_step_s, servers, client_buffer, pool_bytes)
        # Clients that fall out of step may communicate faster than they do without output.
        if not workload.communication:
            copy_s = workload.bytes_per_client / self._scenario.platform.copy_rate
            least_s = max(least_s, self._baseline_s + copy_s)
        return least_s * _ROUNDING

    def least_restart_s(self, servers: int) -> float:
        return self._scenario.least_restart_s(servers) * _ROUNDING

    def likely_makespan_s(self, servers: int, client_buffer: int, pool_bytes: int) -> float:
        """Takes every step to be a mean one. It is no bound, and only guides the search."""
        mean_step_s = self._baseline_s / self._scenario.workload.steps
        return self._makespan_s(mean_step_s, servers, client_buffer, pool_bytes)

    def likely_commit_lag_s(self, servers: int, client_buffer: int) -> float:
        """The time in which full buffers drain. It too only guides the search."""
        held_bytes = min(client_buffer, float(self._size_bytes.max(initial=0)))
        return held_bytes / busiest_links(self._scenario, servers)[0].bytes_per_client_s

    def _makespan_s(
        self, step_s: float, servers: int, client_buffer: int, pool_bytes: int
    ) -> float:
        scenario, workload = self._scenario, self._scenario.workload
        copy_rate, total_bytes = scenario.platform.copy_rate, workload.bytes_per_client
        links = busiest_links(scenario, servers)

        def held_bytes(link: Link, clients: int) -> float:
            """What each client may have written that has not crossed the link yet."""
            behind_pool = link.kind not in (LinkKind.SERVER_NETWORK, LinkKind.NODE_NETWORK)
            if scenario.staging.ack == "durable" or not behind_pool:
                return client_buffer
            pools = min(servers, clients) if link.kind in SHARED_BY_ALL else 1
            return client_buffer + pools * pool_bytes / clients

        # A write that outgrows the buffers waits for the links. Without a barrier the clients may
        # drift apart and take turns, so that each has the links to itself.
        write_s = self._size_bytes / copy_rate
        for link in links:
            rivals = link.clients if workload.barrier else 1
            excess_bytes = self._size_bytes - held_bytes(link, rivals)
            write_s = np.maximum(write_s, excess_bytes * rivals / link.bytes_per_s)
        stall_s = write_s - self._size_bytes / copy_rate
        start_s = self._step * step_s + self._bytes_before / copy_rate + stall_s.cumsum() - stall_s
        unshared_s = workload.steps * step_s + total_bytes / copy_rate + stall_s.sum()
        rest_s = unshared_s - start_s - write_s

        # From the start of any write, a link must carry that write and all later ones. A later
        # write ends only when the buffers hold what is left, and the rest of the run follows it.
        least_s = unshared_s
        for link in links:
            rate = link.bytes_per_client_s
            origin_s = np.maximum.accumulate(start_s - self._bytes_before / rate)
            due_bytes = self._bytes_before + self._size_bytes - held_bytes(link, link.clients)
            if self._last_drain:
                least_s = (origin_s + total_bytes / rate).max(initial=least_s)
            least_s = (origin_s + due_bytes / rate + rest_s).max(initial=least_s)
        return float(least_s)
