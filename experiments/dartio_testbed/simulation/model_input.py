"""A scenario as the JSON that dartio-model reads."""

import math
from typing import Any

from dartio_analysis.operators import SELECT, Per
from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario

Json = dict[str, Any]

NEVER_S = 1e9

_SAMPLES_PER_SERVER = 1000
_MAX_SAMPLED_SERVERS = 200

# Calls on the file system for each file, but for its writes, and with its removal two steps later.
# The store's are a line through the rows calls-parts-* of docs/results/performance.md.
_DIRECT_CALLS = 4  # open, fsync, close, unlink
_STORE_CALLS, _STORE_CALLS_PER_STEP = 5.4, 41


def model_input(scenario: Scenario, fidelity: str, *, compared: bool = True) -> Json:
    """If `compared`, the model also runs the direct writes that a staged run replaces."""
    values = _one_run(scenario, fidelity)
    if compared and not scenario.staging.is_direct:
        values["direct"] = _one_run(scenario.direct(), fidelity) | {"timeline_interval_s": NEVER_S}
    return values


def metadata_s(scenario: Scenario) -> float:
    """What a file's calls take, at one uplink's equal share of the metadata rate."""
    calls = _STORE_CALLS + _STORE_CALLS_PER_STEP / scenario.clients_per_server
    calls = _DIRECT_CALLS if scenario.staging.is_direct else calls
    rate = scenario.platform.destination.metadata_rate
    return calls * scenario.staging.servers / rate if rate else 0


def _one_run(scenario: Scenario, fidelity: str) -> Json:
    platform, workload, staging = scenario.platform, scenario.workload, scenario.staging
    destination = platform.destination
    return {
        "fidelity": fidelity,
        "clients": scenario.clients,
        "clients_per_node": scenario.clients_per_node,
        "seed": scenario.seed,
        "platform": {
            "topology": platform.topology,
            "shape": scenario.shape,
            "simgrid_file": platform.simgrid,
            "node_bandwidth_bytes_per_s": platform.node_bandwidth,
            "link_bytes_per_s": platform.link_bandwidth,
            "global_bytes_per_s": platform.global_bandwidth,
            "latency_s": platform.latency / NS_PER_S,
            "copy_bytes_per_s": platform.copy_rate,
            **_uplink_and_destination(scenario),
            "block_s": _seconds(platform.block_cost),
            "send_s": _seconds(platform.send_cost),
            "send_bytes_per_s": platform.send_rate,
            "write_bytes_per_s": destination.write_rate,
            "sync_s": destination.sync / NS_PER_S,
            "sync_per_file_s": _seconds(destination.sync_per_file),
            "commit_s": _seconds(destination.commit),
            "commit_per_file_s": _seconds(destination.commit_per_file),
            "metadata_s": metadata_s(scenario),
            "local_server": _local_server(scenario),
        },
        "workload": {
            "restart_bytes": workload.restart_bytes if workload.restart else None,
            "steps": workload.steps,
            "compute_s": workload.compute / NS_PER_S,
            "jitter_fraction": workload.jitter / 100,
            "barrier": workload.barrier,
            "communication": _communication(scenario),
            "outputs": [
                {"name": output.name, "size_bytes": output.size, "every": output.every}
                for output in workload.outputs
            ],
        },
        "staging": {
            "servers": staging.servers,
            "placement": staging.placement,
            "spare_cores": staging.spare_cores or 0,
            "buffers": staging.buffers,
            "buffer_size_bytes": staging.buffer_size,
            "client_buffer_bytes": staging.client_buffer,
            "scheduler": staging.scheduler,
            "max_pulls": staging.max_pulls,
            "phase_aware": staging.phase_aware,
            "max_defer_s": staging.max_defer / NS_PER_S,
            "ack": staging.ack,
            "streams": staging.streams,
        },
        **({"operators": _operators(scenario)} if scenario.operators else {}),
        # A ragged interval keeps the samples from falling in step with the workload's period.
        "timeline_interval_s": rough_makespan_s(scenario) / (_SAMPLES_PER_SERVER + 1 / math.pi),
        "timeline_stride": -(-staging.servers // _MAX_SAMPLED_SERVERS),
    }


def _communication(scenario: Scenario) -> Json | None:
    if not (messages := scenario.workload.communication):
        return None
    grid = {"grid": messages.grid(scenario.clients)} if messages.pattern == "halo" else {}
    return {"pattern": messages.pattern, "size_bytes": messages.size, **grid}


def _local_server(scenario: Scenario) -> Json | None:
    costs = scenario.platform.local_server
    if not costs or not scenario.staging.is_local:
        return None
    return {
        "direct_bytes_per_s": costs.cpu_rate,
        "cached_bytes_per_s": costs.cpu_rate_cached or costs.cpu_rate,
        "block_s": _seconds(costs.cpu_per_block),
        "sync_s": _seconds(costs.cpu_per_sync),
        "file_s": _seconds(costs.cpu_per_file),
    }


def _uplink_and_destination(scenario: Scenario) -> dict[str, float | None]:
    """The model has a rate for each server and one for them all, whatever it is that sets them."""
    uplink, destination = scenario.uplink, scenario.platform.destination

    def for_all(own_bytes_per_s: int | None, share: float) -> float | None:
        bytes_per_s = min(own_bytes_per_s or math.inf, uplink.shared_bytes_per_s / share)
        return bytes_per_s if math.isfinite(bytes_per_s) else None

    share = scenario.codec.share if scenario.codec else 1
    return {
        "uplink_bytes_per_s": max(1, uplink.bytes_per_s),
        "uplink_read_bytes_per_s": max(1, uplink.read_bytes_per_s),
        "uplink_latency_s": uplink.latency_ns / NS_PER_S,
        "destination_bytes_per_s": for_all(destination.bandwidth, share),
        "destination_read_bytes_per_s": for_all(destination.read_bytes_per_s, 1),
    }


def _operators(scenario: Scenario) -> Json:
    """Each operator that derives has a process of its own, so the slowest sets the pace."""
    byte_s, seen = dict.fromkeys(Per, 0.0), 1.0
    for name, cost in scenario.operators:
        unit = Per(cost.per)
        byte_s[unit] = max(byte_s[unit], seen / cost.rate)
        seen *= cost.ratio / 100 if name == SELECT else 1
    codec = scenario.codec
    return {
        "codec": codec
        and {"bytes_per_s": codec.bytes_per_s, "share": codec.share, "workers": codec.workers},
        "file_s_per_byte": byte_s[Per.FILE],
        "step_s_per_byte": byte_s[Per.STEP],
    }


def _seconds(cost_ns: int | None) -> float:
    return (cost_ns or 0) / NS_PER_S


def _rough_processor_s(scenario: Scenario) -> float:
    """For how long each of a local server's cores works."""
    costs, staging, workload = scenario.platform.local_server, scenario.staging, scenario.workload
    if not costs or not staging.is_local:
        return 0
    client_s = (
        workload.bytes_per_client / costs.cpu_rate
        + scenario.blocks_per_client * _seconds(costs.cpu_per_block + costs.cpu_per_sync)
        + workload.files_per_client * _seconds(costs.cpu_per_file)
    )
    return client_s * (
        scenario.clients_on_a_node / staging.spare_cores if staging.spare_cores else 1
    )


def rough_makespan_s(scenario: Scenario) -> float:
    """Of the steps. Good to a small factor, which is enough to choose how often to sample."""
    platform, workload, staging = scenario.platform, scenario.workload, scenario.staging
    destination = platform.destination
    application_s = (
        workload.steps * (workload.compute + scenario.communicate_ns) / NS_PER_S
        + workload.bytes_per_client / platform.copy_rate
    )
    sharers = max(scenario.clients_per_server, scenario.clients_on_a_node)
    server_bytes = scenario.clients_per_server * workload.bytes_per_client
    codec, uplink = scenario.codec, scenario.uplink
    wire = min(uplink.bytes_per_s, uplink.shared_bytes_per_s / staging.servers)
    rates = [wire / codec.share, codec.server_bytes_per_s] if codec else [wire]
    transfer_s = max(
        server_bytes / min(filter(None, [*rates, platform.send_rate, destination.write_rate])),
        sharers * workload.bytes_per_client / platform.node_bandwidth,
        scenario.total_bytes / (destination.bandwidth or math.inf),
    )
    round_trip_s = 2 * platform.latency / NS_PER_S
    sync_s = (
        _seconds(destination.sync + 2 * uplink.latency_ns)
        + _seconds(destination.commit)
        + _seconds(destination.sync_per_file) * scenario.clients_per_server
    )
    block_s = round_trip_s / min(staging.buffers, staging.max_pulls)
    block_s += _seconds(platform.block_cost) + _seconds(platform.send_cost)
    pulls_s = block_s * scenario.clients_per_server * scenario.blocks_per_client
    file_s = _seconds(destination.sync_per_file) + _seconds(destination.commit_per_file)
    file_s += metadata_s(scenario)
    files_s = file_s * scenario.clients_per_server * workload.files_per_client
    refill_s = 2 * round_trip_s + (sync_s if staging.ack == "durable" or staging.is_local else 0)
    refills_s = refill_s * workload.bytes_per_client / staging.client_buffer
    stages_s = transfer_s, pulls_s, files_s, refills_s, _rough_processor_s(scenario)
    if staging.is_direct:  # where nothing overlaps
        return application_s + transfer_s + files_s + workload.files_per_client * sync_s
    return max(application_s, *stages_s) + round_trip_s + sync_s
