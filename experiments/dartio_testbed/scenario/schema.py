"""A whole scenario: its `staging`, the checks across sections, and what follows from them."""

import math
import re
from typing import Annotated, Self

from pydantic import ValidationInfo, field_validator, model_validator

from dartio_analysis import units
from dartio_analysis.operators import Codec, Per, in_series, name_of
from dartio_analysis.uplink import MAX_STREAMS, Uplink

from . import shapes, shorthands
from .failures import Failures
from .fields import (
    AS_SIZE,
    Chain,
    Citation,
    ConflictError,
    Nanoseconds,
    Section,
    Switch,
    between,
    count_from,
    line_of,
    nearest,
    one_of,
)
from .platform import OperatorCost, Platform
from .workload import MAX_STEPS, Output, Workload

MAX_CLIENTS = 1_000_000

_CHECKPOINT_NAME = re.compile(r"restart|checkpoint|ckpt|chk", re.IGNORECASE)

SocketBuffer = Annotated[int, between(units.parse_size, "4 KiB", "512 MiB"), AS_SIZE]


class Staging(Section):
    """The defaults and ranges are those of dartio-server and the client."""

    servers: Annotated[int, count_from(1, MAX_CLIENTS)] = 1
    placement: Annotated[str, one_of("spread", "packed", "local", "none")] = "spread"
    spare_cores: Annotated[int, count_from(0, 1024)] | None = None
    buffers: Annotated[int, count_from(1, 2**20)] = 64
    buffer_size: Annotated[int, between(units.parse_size, "4 KiB", "1 GiB"), AS_SIZE] = 2**20
    client_buffer: Annotated[int, between(units.parse_size, "4 KiB", "1 TiB"), AS_SIZE] = 2**28
    scheduler: Annotated[str, one_of("fifo", "round-robin", "priority")] = "priority"
    max_pulls: Annotated[int, count_from(1, 2**20)] = 16
    phase_aware: Switch = False
    max_defer: Nanoseconds = 10 * units.NS_PER_S
    ack: Annotated[str, one_of("durable", "staged")] = "durable"
    streams: Annotated[int, count_from(1, MAX_STREAMS)] = 1
    socket_buffer: SocketBuffer | None = None
    operators: Chain | None = None

    @model_validator(mode="after")
    def _only_a_local_server_has_spare_cores(self) -> Self:
        if self.spare_cores is not None and not self.is_local:
            raise ConflictError(
                ("spare_cores",),
                "is for a server on a compute node; leave it out, or set staging.placement to "
                "local. A staging node's cores are platform.server_cores",
            )
        return self

    @property
    def is_local(self) -> bool:
        return self.placement == "local"

    @property
    def is_direct(self) -> bool:
        """Whether the ranks write for themselves. `servers` then counts their uplinks."""
        return self.placement == "none"

    @property
    def shares_cores(self) -> bool:
        """Whether the servers work on the cores of the ranks."""
        return self.is_local and not self.spare_cores

    @property
    def pool_bytes(self) -> int:
        return self.buffers * self.buffer_size


class Scenario(Section):
    name: Annotated[str, line_of(100)]
    source: Citation | None = None
    clients: Annotated[int, count_from(1, MAX_CLIENTS)]
    clients_per_node: Annotated[int, count_from(1, MAX_CLIENTS)] = 1
    seed: Annotated[int, count_from(0, 2**63 - 1)] = 1
    platform: Platform
    workload: Workload
    staging: Staging = Staging()
    failures: Failures | None = None

    @field_validator("workload", mode="before")
    @classmethod
    def _shorthands_are_expanded(cls, workload: object, info: ValidationInfo) -> object:
        sharers = min(info.data.get("clients", 1), info.data.get("clients_per_node", 1))
        return shorthands.expand(workload, sharers, MAX_STEPS)

    @field_validator("staging")
    @classmethod
    def _each_node_has_one_local_server(cls, staging: Staging, info: ValidationInfo) -> Staging:
        if not staging.is_local or not {"clients", "clients_per_node"} <= info.data.keys():
            return staging
        nodes = -(-info.data["clients"] // info.data["clients_per_node"])
        if "servers" in staging.model_fields_set and staging.servers != nodes:
            raise ConflictError(
                ("servers",),
                "conflicts with staging.placement local, which starts one on each compute node, "
                f"so {nodes:,}; leave it out, or change clients_per_node",
            )
        return staging.model_copy(update={"servers": nodes})

    @field_validator("staging")
    @classmethod
    def _direct_writes_use_what_uplinks_there_are(
        cls, staging: Staging, info: ValidationInfo
    ) -> Staging:
        if not staging.is_direct or not {"clients", "clients_per_node", "platform"} <= {*info.data}:
            return staging
        nodes = -(-info.data["clients"] // info.data["clients_per_node"])
        uplinks = nodes if info.data["platform"].destination.is_reachable else staging.servers
        return staging.model_copy(update={"servers": uplinks, "operators": None})

    @model_validator(mode="after")
    def _local_servers_have_figures(self) -> Self:
        if self.staging.is_local and not self.platform.local_server:
            raise ConflictError(
                ("staging", "placement"),
                "the platform has no figures for a local server; measure them with dartio "
                "calibrate, or add platform.local_server: {cpu_rate: 5 GB/s}",
            )
        return self

    @model_validator(mode="after")
    def _staging_fits(self) -> Self:
        staging, platform = self.staging, self.platform
        if staging.servers > self.clients:
            raise ConflictError(
                ("staging", "servers"), f"leaves a server with no client; at most {self.clients}"
            )
        if staging.is_direct:
            return self
        sharers, spare = self.clients_on_a_node, platform.spare_memory
        if spare is not None and sharers * staging.client_buffer > spare:
            raise ConflictError(
                ("staging", "client_buffer"),
                f"{sharers} x {units.exact_size(staging.client_buffer)} a node is more than "
                f"platform.spare_memory ({units.exact_size(spare)}); "
                f"at most {units.exact_size(spare // sharers)} fits",
            )
        pool_bytes = 0 if staging.is_local else staging.pool_bytes
        if platform.server_memory is not None and pool_bytes > platform.server_memory:
            raise ConflictError(
                ("staging", "buffers"),
                f"{staging.buffers} x {units.exact_size(staging.buffer_size)} is more than "
                f"platform.server_memory ({units.exact_size(platform.server_memory)}); "
                f"at most {platform.server_memory // staging.buffer_size} fit",
            )
        return self

    @model_validator(mode="after")
    def _the_network_holds_the_nodes(self) -> Self:
        shape = self.platform.shape
        if shape and math.prod(shape) < self.nodes:
            raise ConflictError(
                ("platform", "shape"),
                f"{shapes.spell(shape)} has room for {math.prod(shape):,} nodes, and the run needs "
                f"{self.nodes:,} ({self.compute_nodes:,} for clients, {self.staging_nodes:,} for "
                "servers); enlarge it, or have one derived with --set platform.shape=",
            )
        return self

    @model_validator(mode="after")
    def _the_operators_have_figures(self) -> Self:
        key, known = ("staging", "operators"), self.platform.operators
        for name in map(name_of, self.staging.operators or ()):
            if name not in known:
                raise ConflictError(
                    key,
                    f"the platform has no figures for {name}; measure them with dartio calibrate, "
                    f"or add platform.operators.{name}: {{rate: 300 MB/s, ratio: 40%}}",
                )
        return self

    @model_validator(mode="after")
    def _the_checkpoint_is_an_output(self) -> Self:
        names = [output.name for output in self.workload.outputs]
        if self.failures and (name := self.failures.checkpoint) and name not in names:
            raise ConflictError(
                ("failures", "checkpoint"), f"no output is named {name}; {nearest(name, names)}"
            )
        return self

    @property
    def checkpoint(self) -> Output:
        """The output that is read back after a failure."""
        name = (self.failures and self.failures.checkpoint) or self.workload.restart
        return max(
            self.workload.outputs,
            key=lambda out: (out.name == name, bool(_CHECKPOINT_NAME.search(out.name)), out.size),
        )

    @property
    def mtbf_s(self) -> float:
        return self.failures.job_mtbf_s(self.nodes) if self.failures else math.inf

    @property
    def recovery_s(self) -> float:
        return self.failures.recovery / units.NS_PER_S if self.failures else 0

    def direct(self) -> "Scenario":
        """The same run on the same storage, without dartio."""
        platform, uplinks = self.platform, self.staging.servers
        if self.staging.is_local and not platform.destination.is_reachable:
            destination = platform.destination.model_copy(update={"direct": True})
            platform = platform.model_copy(update={"destination": destination})
        if platform.destination.is_reachable:
            uplinks = self.compute_nodes
        changes = {"placement": "none", "servers": uplinks, "spare_cores": None, "operators": None}
        staging = self.staging.model_copy(update=changes)
        return self.model_copy(update={"platform": platform, "staging": staging})

    @property
    def operators(self) -> list[tuple[str, OperatorCost]]:
        """Those that the staging runs, in order."""
        names = map(name_of, self.staging.operators or ())
        return [(name, self.platform.operators[name]) for name in names]

    @property
    def codec(self) -> Codec | None:
        cores = self.platform.server_cores
        if self.staging.is_local:
            cores = self.staging.spare_cores or self.clients_on_a_node
        costs = [(name, cost) for name, cost in self.operators if cost.per == Per.BLOCK]
        return in_series([Codec(name, cost.rate, cost.ratio / 100, cores) for name, cost in costs])

    @property
    def uplink(self) -> Uplink:
        platform, staging = self.platform, self.staging
        return Uplink(
            platform.uplink,
            platform.uplink_latency,
            staging.streams,
            staging.socket_buffer,
            platform.route.slowest.rate if platform.route else math.inf,
        )

    @property
    def clients_on_a_node(self) -> int:
        return min(self.clients_per_node, self.clients)

    @property
    def compute_nodes(self) -> int:
        return -(-self.clients // self.clients_per_node)

    @property
    def staging_nodes(self) -> int:
        return 0 if self.staging.is_local or self.staging.is_direct else self.staging.servers

    @property
    def groups_are_nodes(self) -> bool:
        """Whether each compute node has a server, or an uplink, to itself."""
        return not self.staging_nodes and self.staging.servers == self.compute_nodes

    @property
    def nodes(self) -> int:
        return self.compute_nodes + self.staging_nodes

    @property
    def shape(self) -> shapes.Shape:
        """The platform's own, or else one that follows the number of nodes."""
        return self.platform.shape or shapes.derive(self.platform.topology, self.nodes)

    @property
    def communicate_ns(self) -> int:
        """One step's communication, on a link that carries nothing else."""
        communication = self.workload.communication
        size_bytes = communication.bytes_per_step(self.clients) if communication else 0
        return -(-size_bytes * units.NS_PER_S // self.platform.node_bandwidth)

    @property
    def total_bytes(self) -> int:
        return self.clients * self.workload.bytes_per_client

    @property
    def total_restart_bytes(self) -> int:
        return self.clients * self.workload.restart_bytes

    def least_restart_s(self, servers: int) -> float:
        """What the narrowest link or the copy allows."""
        platform, uplink = self.platform, self.uplink
        clients_and_rates = [
            (1, platform.copy_rate),
            (self.clients_on_a_node, platform.node_bandwidth),
            (-(-self.clients // servers), min(uplink.read_bytes_per_s, platform.node_bandwidth)),
            (self.clients, uplink.shared_bytes_per_s),
            (self.clients, platform.destination.read_bytes_per_s or math.inf),
        ]
        return self.workload.restart_bytes * max(count / rate for count, rate in clients_and_rates)

    @property
    def blocks_per_client(self) -> int:
        """At least this many; an empty file counts as one."""
        block_bytes = min(self.staging.buffer_size, self.staging.client_buffer)
        return sum(
            self.workload.writes(output) * max(1, -(-output.size // block_bytes))
            for output in self.workload.outputs
        )

    @property
    def clients_per_server(self) -> int:
        """Of the busiest server."""
        if self.groups_are_nodes:
            return self.clients_on_a_node
        return -(-self.clients // self.staging.servers)
