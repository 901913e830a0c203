"""What a scenario holds, and which values are possible together."""

import math
from typing import Annotated, Self

from pydantic import Field, PlainSerializer, ValidationError, field_validator, model_validator

from dartio_analysis import units
from dartio_analysis.operators import Codec, Per, in_series, name_of, parse_ratio_pct, usual_unit
from dartio_analysis.uplink import MAX_STREAMS, Uplink

from . import shapes
from .fields import (
    AS_DURATION,
    AS_SIZE,
    Bytes,
    BytesPerSecond,
    Chain,
    Citation,
    ConflictError,
    Nanoseconds,
    Section,
    Shape,
    Switch,
    between,
    count_from,
    from_text,
    line_of,
    nearest,
    one_of,
    parse_output_name,
)

MAX_CLIENTS = 1_000_000
MAX_STEPS = 1_000_000
MAX_OUTPUTS = 16
# The platform's figures that only some topologies have.
NETWORK_FIGURES = {
    "shape": ("torus", "dragonfly", "fat-tree"),
    "link_bandwidth": ("torus", "dragonfly", "fat-tree"),
    "global_bandwidth": ("dragonfly", "fat-tree"),
}

SocketBuffer = Annotated[int, between(units.parse_size, "4 KiB", "512 MiB"), AS_SIZE]


class Destination(Section):
    bandwidth: BytesPerSecond | None = None
    read_bandwidth: BytesPerSecond | None = None
    write_rate: BytesPerSecond | None = None
    sync: Nanoseconds = 0
    sync_per_file: Nanoseconds | None = None
    commit: Nanoseconds | None = None
    commit_per_file: Nanoseconds | None = None
    direct: Switch | None = None

    @property
    def read_bytes_per_s(self) -> int | None:
        return self.read_bandwidth or self.bandwidth


class OperatorCost(Section):
    rate: BytesPerSecond
    ratio: Annotated[
        float, between(parse_ratio_pct, "0%", "1000%"), PlainSerializer(units.exact_percent)
    ]
    per: Annotated[str, one_of(*map(str, Per))]

    @model_validator(mode="after")
    def _a_codec_shrinks(self) -> Self:
        if self.per == Per.BLOCK and not 0.1 <= self.ratio <= 100:
            raise ConflictError(("ratio",), "is the size that a codec leaves: from 0.1% to 100%")
        return self


class Subnet(Section):
    name: Annotated[str, line_of(100)]
    rate: BytesPerSecond
    latency: Nanoseconds = 0


class Route(Section):
    """What a route map has answered. All servers share each of its subnets."""

    subnets: list[Subnet]

    @model_validator(mode="after")
    def _it_crosses_something(self) -> Self:
        if not self.subnets:
            raise ConflictError(("subnets",), "must list at least one subnet")
        return self

    @property
    def slowest(self) -> Subnet:
        return min(self.subnets, key=lambda subnet: subnet.rate)

    @property
    def latency_ns(self) -> int:
        return sum(subnet.latency for subnet in self.subnets)


class Platform(Section):
    topology: Annotated[str, one_of("star", "torus", "dragonfly", "fat-tree")] = "star"
    shape: Shape | None = None
    real_nodes: Annotated[int, count_from(1, shapes.MAX_NODES)] | None = None
    node_bandwidth: BytesPerSecond
    link_bandwidth: BytesPerSecond | None = None
    global_bandwidth: BytesPerSecond | None = None
    latency: Nanoseconds
    copy_rate: BytesPerSecond
    block_cost: Nanoseconds | None = None
    send_cost: Nanoseconds | None = None
    send_rate: BytesPerSecond | None = None
    route: Route | None = None
    uplink: BytesPerSecond
    uplink_latency: Nanoseconds = 0
    destination: Destination = Destination()
    spare_memory: Bytes | None = None
    server_memory: Bytes | None = None
    server_cores: Annotated[int, count_from(1, 100_000)] | None = None
    operators: dict[str, OperatorCost] = Field(default_factory=dict)
    sources: dict[str, Citation] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _a_route_gives_the_uplink(cls, values: object) -> object:
        if not isinstance(values, dict) or values.get("route") is None:
            return values
        try:
            route = Route.model_validate(values["route"])
        except ValidationError:
            return values  # the field reports it, under its own key
        figures = {
            "uplink": units.exact_rate(route.slowest.rate),
            "uplink_latency": units.exact_duration(route.latency_ns),
        }
        return values | {key: text for key, text in figures.items() if values.get(key) is None}

    @model_validator(mode="after")
    def _the_uplink_agrees_with_the_route(self) -> Self:
        """A resolved scenario has both."""
        if route := self.route:
            for key, value, spell in (
                ("uplink", route.slowest.rate, units.exact_rate),
                ("uplink_latency", route.latency_ns, units.exact_duration),
            ):
                if getattr(self, key) != value:
                    raise ConflictError(
                        (key,),
                        f"conflicts with platform.route, which makes it {spell(value)}; "
                        "leave one of them out",
                    )
        return self

    @field_validator("operators", mode="before")
    @classmethod
    def _an_operator_has_a_usual_unit(cls, costs: object) -> object:
        if not isinstance(costs, dict):
            return costs
        return {
            name: cost | {"per": cost.get("per") or usual_unit(name)}
            if type(cost) is dict
            else cost
            for name, cost in costs.items()
            if cost is not None
        }

    @model_validator(mode="after")
    def _sources_name_figures(self) -> Self:
        figures = [name for name in Platform.model_fields if name != "sources"]
        for figure in self.sources:
            if figure not in figures:
                remedy = nearest(figure, figures)
                raise ConflictError(("sources", figure), f"is not a platform figure; {remedy}")
        return self

    @model_validator(mode="after")
    def _the_figures_suit_the_topology(self) -> Self:
        topology, dimensions = self.topology, len(self.shape or ())
        for figure, topologies in NETWORK_FIGURES.items():
            if getattr(self, figure) is not None and topology not in topologies:
                raise ConflictError(
                    (figure,),
                    f"means nothing on a {topology}; leave it out, or set platform.topology to "
                    + " or ".join(topologies),
                )
        if topology in shapes.LEVELS and dimensions not in (0, 3):
            raise ConflictError(
                ("shape",), f"a {topology} takes three numbers: {shapes.LEVELS[topology]}"
            )
        if dimensions > shapes.MAX_TORUS_DIMENSIONS:
            raise ConflictError(
                ("shape",),
                f"has {dimensions} dimensions; a torus takes 1 to {shapes.MAX_TORUS_DIMENSIONS}",
            )
        return self


class Communication(Section):
    pattern: Annotated[str, one_of("ring")] = "ring"
    size: Annotated[int, between(units.parse_size, "1 B", "64 TiB"), AS_SIZE]


class Output(Section):
    name: Annotated[str, from_text(parse_output_name)]
    size: Annotated[int, between(units.parse_size, "0 B", "64 TiB"), AS_SIZE]
    every: Annotated[int, count_from(1, MAX_STEPS)]


class Workload(Section):
    restart: Annotated[str, line_of(100)] | None = None
    steps: Annotated[int, count_from(1, MAX_STEPS)]
    compute: Annotated[int, between(units.parse_duration, "1 us", "24 h"), AS_DURATION]
    jitter: Annotated[
        float, between(units.parse_percent, "0%", "100%"), PlainSerializer(units.exact_percent)
    ] = 0.0
    barrier: Switch = False
    communication: Communication | None = None
    outputs: list[Output]

    @model_validator(mode="after")
    def _each_output_is_written_under_its_own_name(self) -> Self:
        if not 1 <= len(self.outputs) <= MAX_OUTPUTS:
            raise ConflictError(("outputs",), f"must list 1 to {MAX_OUTPUTS} outputs")
        for index, output in enumerate(self.outputs):
            if any(output.name == earlier.name for earlier in self.outputs[:index]):
                raise ConflictError(("outputs", index, "name"), "names two outputs; rename one")
            if output.every > self.steps:
                raise ConflictError(
                    ("outputs", index, "every"),
                    f"is {output.every}, so nothing is written in {self.steps} steps; "
                    "lower it or raise workload.steps",
                )
        return self

    @model_validator(mode="after")
    def _the_restart_reads_an_output(self) -> Self:
        names = [output.name for output in self.outputs]
        if self.restart and self.restart not in names:
            raise ConflictError(
                ("restart",),
                f"takes the name of the output to read back, and none is named {self.restart}; "
                + nearest(self.restart, names),
            )
        return self

    @property
    def restart_bytes(self) -> int:
        """What each client reads before its first step."""
        return sum(output.size for output in self.outputs if output.name == self.restart)

    def writes(self, output: Output) -> int:
        return self.steps // output.every

    @property
    def files_per_client(self) -> int:
        return sum(self.writes(output) for output in self.outputs)

    @property
    def bytes_per_client(self) -> int:
        return sum(self.writes(output) * output.size for output in self.outputs)


class Staging(Section):
    """The defaults and ranges are those of dartio-server and the client."""

    servers: Annotated[int, count_from(1, MAX_CLIENTS)] = 1
    placement: Annotated[str, one_of("spread", "packed")] = "spread"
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

    @model_validator(mode="after")
    def _staging_fits(self) -> Self:
        staging, platform = self.staging, self.platform
        if staging.servers > self.clients:
            raise ConflictError(
                ("staging", "servers"), f"leaves a server with no client; at most {self.clients}"
            )
        sharers = min(self.clients_per_node, self.clients)
        spare = platform.spare_memory
        if spare is not None and sharers * staging.client_buffer > spare:
            raise ConflictError(
                ("staging", "client_buffer"),
                f"{sharers} x {units.exact_size(staging.client_buffer)} a node is more than "
                f"platform.spare_memory ({units.exact_size(spare)}); "
                f"at most {units.exact_size(spare // sharers)} fits",
            )
        if platform.server_memory is not None and staging.pool_bytes > platform.server_memory:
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
                f"{self.nodes:,} ({self.compute_nodes:,} for clients, {self.staging.servers:,} for "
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

    @property
    def operators(self) -> list[tuple[str, OperatorCost]]:
        """Those that the staging runs, in order."""
        names = map(name_of, self.staging.operators or ())
        return [(name, self.platform.operators[name]) for name in names]

    @property
    def codec(self) -> Codec | None:
        cores = self.platform.server_cores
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
    def compute_nodes(self) -> int:
        return -(-self.clients // self.clients_per_node)

    @property
    def nodes(self) -> int:
        return self.compute_nodes + self.staging.servers

    @property
    def shape(self) -> shapes.Shape:
        """The platform's own, or else one that follows the number of nodes."""
        return self.platform.shape or shapes.derive(self.platform.topology, self.nodes)

    @property
    def communicate_ns(self) -> int:
        """One step's communication, on a link that carries nothing else."""
        communication = self.workload.communication
        size_bytes = communication.size if communication else 0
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
            (min(self.clients_per_node, self.clients), platform.node_bandwidth),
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
        return -(-self.clients // self.staging.servers)
