"""The figures of a resolved scenario that the metrics and the report need."""

import math
from dataclasses import dataclass
from typing import Any

import yaml

from . import units
from .operators import Codec, Per, in_series, name_of
from .uplink import Uplink


@dataclass(frozen=True)
class Conditions:
    text: str
    scenario: dict[str, Any]
    compute_nodes: int
    staging_nodes: int
    clients_per_node: int
    buffers: int
    client_buffer_bytes: int
    phase_aware: bool
    steps: int
    barrier: bool
    communicates: bool
    outputs: list[tuple[int, int]]  # size in bytes, and period in steps
    node_bytes_per_s: int
    uplink: Uplink
    destination_bytes_per_s: float
    read_bytes_per_s: float  # of the destination
    is_direct: bool  # whether the ranks write for themselves
    extrapolation: str | None
    codec: Codec | None
    local_cores: int | None  # on which a local server works; None with staging nodes

    @staticmethod
    def parse(text: str) -> "Conditions":
        """Reads the scenario.yaml of a result directory."""
        scenario = yaml.safe_load(text)
        platform, workload = scenario["platform"], scenario["workload"]
        destination, outputs = platform["destination"], workload["outputs"]
        staging = scenario["staging"]
        compute_nodes = math.ceil(scenario["clients"] / scenario["clients_per_node"])
        clients_per_node = min(scenario["clients_per_node"], scenario["clients"])
        uplink = _uplink(platform, staging)
        is_local = staging.get("placement") == "local"
        is_direct = staging.get("placement") == "none"
        staging_nodes = 0 if is_local or is_direct else staging["servers"]
        local_cores = (staging.get("spare_cores") or clients_per_node) if is_local else None
        return Conditions(
            text=text,
            scenario=scenario,
            compute_nodes=compute_nodes,
            staging_nodes=staging_nodes,
            clients_per_node=clients_per_node,
            buffers=staging["buffers"],
            client_buffer_bytes=units.parse_size(staging["client_buffer"]),
            phase_aware=staging["phase_aware"],
            steps=workload["steps"],
            barrier=workload["barrier"],
            communicates="communication" in workload,
            outputs=[(units.parse_size(output["size"]), output["every"]) for output in outputs],
            node_bytes_per_s=units.parse_rate(platform["node_bandwidth"]),
            uplink=uplink,
            destination_bytes_per_s=_rate(destination.get("bandwidth")),
            read_bytes_per_s=_rate(destination.get("read_bandwidth", destination.get("bandwidth"))),
            is_direct=is_direct,
            extrapolation=_extrapolation(platform, compute_nodes + staging_nodes),
            codec=_codec(platform, staging, local_cores or platform.get("server_cores")),
            local_cores=local_cores,
        )

    @property
    def name(self) -> str:
        return str(self.scenario["name"])

    @property
    def is_local(self) -> bool:
        return self.local_cores is not None

    @property
    def payload_bytes_per_s(self) -> float:
        """What a full uplink delivers, once it is decoded."""
        return self.uplink.line_bytes_per_s / (self.codec.share if self.codec else 1)

    @property
    def burst_bytes(self) -> int:
        """One of each output."""
        return sum(size_bytes for size_bytes, _ in self.outputs)


def _uplink(platform: dict[str, Any], staging: dict[str, Any]) -> Uplink:
    subnets = platform.get("route", {}).get("subnets", [])
    return Uplink(
        units.parse_rate(platform["uplink"]),
        units.parse_duration(platform.get("uplink_latency", "0")),
        staging.get("streams", 1),
        units.parse_size(staging["socket_buffer"]) if "socket_buffer" in staging else None,
        min((_rate(subnet["rate"]) for subnet in subnets), default=math.inf),
    )


def _codec(platform: dict[str, Any], staging: dict[str, Any], cores: int | None) -> Codec | None:
    names = map(name_of, staging.get("operators", []))
    return in_series(
        [
            Codec(name, _rate(cost["rate"]), units.parse_percent(cost["ratio"]) / 100, cores)
            for name in names
            if (cost := platform["operators"][name])["per"] == Per.BLOCK
        ]
    )


def _rate(rate: str | None) -> float:
    return units.parse_rate(rate) if rate else math.inf


def _extrapolation(platform: dict[str, Any], nodes_used: int) -> str | None:
    """A warning, if the platform stands for a real machine and has outgrown it."""
    nodes = max(nodes_used, math.prod(map(int, platform.get("shape", "1").split("x"))))
    if nodes <= platform.get("real_nodes", math.inf):
        return None
    return (
        f"This is an extrapolation: the platform has {nodes:,} nodes, "
        f"and the real machine {platform['real_nodes']:,}."
    )
