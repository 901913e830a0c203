"""A scaled-down stand-in for a scenario that the model cannot fold and is too slow to screen."""

from typing import Any

from dartio_analysis.operators import Per

from ..scenario.fields import Section
from ..scenario.platform import Route
from ..scenario.schema import Scenario
from .grid import with_staging

_EVENTS = 40_000  # blocks and messages, which take the model well under a second


def affordable_clients(scenario: Scenario) -> int:
    """Whole nodes, and at least two so that they still have a network between them."""
    workload, staging = scenario.workload, scenario.staging
    events = scenario.blocks_per_client + workload.steps * (1 if workload.communication else 0.1)
    events += workload.restart_bytes / min(staging.buffer_size, staging.client_buffer)
    nodes = max(2, int(_EVENTS / events / scenario.clients_per_node))
    return min(scenario.clients, nodes * scenario.clients_per_node)


def _slowed(section: Section, scale: float) -> dict[str, int]:
    """The figures that all of one server's clients queue for, at `scale` times its speed."""
    rates = dict.fromkeys(("send_rate", "write_rate", "rate"), scale)
    costs = dict.fromkeys(
        ("block_cost", "send_cost", "sync_per_file", "commit_per_file"), 1 / scale
    )
    return {
        key: max(1, round(value * factor))
        for key, factor in (rates | costs).items()
        if (value := getattr(section, key, None))
    }


def _narrowed(route: Route, scale: float) -> Route:
    subnets = [subnet.model_copy(update=_slowed(subnet, scale)) for subnet in route.subnets]
    return route.model_copy(update={"subnets": subnets})


def replica(scenario: Scenario, clients: int) -> Scenario:
    """Each client keeps its share of a server's time, uplink and pool, and of what all share."""
    platform, staging = scenario.platform, scenario.staging
    servers = -(-clients // scenario.clients_per_server)
    server_scale = -(-clients // servers) / scenario.clients_per_server
    bandwidths = {
        key: max(1, round(rate * clients / scenario.clients))
        for key in ("bandwidth", "read_bandwidth", "metadata_rate")
        if (rate := getattr(platform.destination, key))
    }
    inflow = platform.node_bandwidth * (scenario.codec.share if scenario.codec else 1)
    changes: dict[str, Any] = {
        "uplink": max(1, round(min(platform.uplink, inflow) * server_scale)),
        "operators": {
            name: cost.model_copy(
                update=_slowed(
                    cost, clients / scenario.clients if cost.per == Per.STEP else server_scale
                )
            )
            for name, cost in platform.operators.items()
        },
        "destination": platform.destination.model_copy(
            update=bandwidths | _slowed(platform.destination, server_scale)
        ),
        **_slowed(platform, server_scale),
        "route": platform.route and _narrowed(platform.route, clients / scenario.clients),
        "shape": None,
        "simgrid": None,
    }
    if platform.topology != "torus":  # the others' link rates hold for one shape only
        changes |= {"topology": "star", "link_bandwidth": None, "global_bandwidth": None}
    # A pool that merely keeps the links busy needs the same few buffers at any scale.
    buffers = max(min(staging.buffers, 8), round(staging.buffers * server_scale))
    small = scenario.model_copy(
        update={"clients": clients, "platform": platform.model_copy(update=changes)}
    )
    window_bytes = max(1, round(scenario.uplink.window_bytes * server_scale))
    return with_staging(small, servers=servers, buffers=buffers, socket_buffer=window_bytes)
