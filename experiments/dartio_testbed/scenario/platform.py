"""A scenario's `platform`: the machine's network, rates and costs."""

from typing import Annotated, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from dartio_analysis import units
from dartio_analysis.operators import Per, parse_ratio_pct, usual_unit

from . import shapes
from .fields import (
    AS_PERCENT,
    Bytes,
    BytesPerSecond,
    Citation,
    ConflictError,
    Nanoseconds,
    Section,
    Shape,
    Switch,
    between,
    count_from,
    line_of,
    nearest,
    one_of,
)

# The platform's figures that only some topologies have.
NETWORK_FIGURES = {
    "shape": ("torus", "dragonfly", "fat-tree"),
    "link_bandwidth": ("torus", "dragonfly", "fat-tree"),
    "global_bandwidth": ("dragonfly", "fat-tree"),
}


# In a calibration's `sources`. A report that finds it there warns its reader.
SYNTHETIC = "a synthetic field, whose ratio says nothing of your data"


class Destination(Section):
    bandwidth: BytesPerSecond | None = None
    read_bandwidth: BytesPerSecond | None = None
    write_rate: BytesPerSecond | None = None
    sync: Nanoseconds = 0
    sync_per_file: Nanoseconds | None = None
    commit: Nanoseconds | None = None
    commit_per_file: Nanoseconds | None = None
    metadata_rate: Annotated[int, count_from(1, 10**12)] | None = None  # calls a second
    direct: Switch | None = None

    @property
    def is_reachable(self) -> bool:
        """Whether each compute node has an uplink of its own to it."""
        return self.bandwidth is not None if self.direct is None else self.direct

    @property
    def read_bytes_per_s(self) -> int | None:
        return self.read_bandwidth or self.bandwidth


class LocalServer(Section):
    """The processor time that draining takes on a compute node."""

    cpu_rate: BytesPerSecond
    cpu_rate_cached: BytesPerSecond | None = None
    cpu_per_block: Nanoseconds = 0
    cpu_per_sync: Nanoseconds = 0
    cpu_per_file: Nanoseconds = 0


class OperatorCost(Section):
    rate: BytesPerSecond
    ratio: Annotated[float, between(parse_ratio_pct, "0%", "1000%"), AS_PERCENT]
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
    simgrid: Annotated[str, line_of(4096)] | None = None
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
    local_server: LocalServer | None = None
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
        if self.simgrid and topology != "star":
            raise ConflictError(
                ("simgrid",), f"and the topology {topology} both give the network; leave one out"
            )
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
