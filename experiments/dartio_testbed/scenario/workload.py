"""A scenario's `workload`: the application's steps and outputs."""

import math
from typing import Annotated, Self

from pydantic import model_validator

from dartio_analysis import units

from .fields import (
    AS_DURATION,
    AS_PERCENT,
    AS_SIZE,
    ConflictError,
    Section,
    Switch,
    between,
    count_from,
    from_text,
    line_of,
    nearest,
    one_of,
    parse_output_name,
)

MAX_STEPS = 1_000_000
MAX_OUTPUTS = 16


class Communication(Section):
    pattern: Annotated[str, one_of("ring", "halo")] = "ring"
    size: Annotated[int, between(units.parse_size, "1 B", "64 TiB"), AS_SIZE]

    def grid(self, clients: int) -> list[int]:
        """A halo's ranks along each dimension that has several, as near a cube as they divide."""
        extents = []
        for dimensions in (3, 2, 1):
            root = math.floor(clients ** (1 / dimensions) + 1e-6)
            extents.append(next(extent for extent in range(root, 0, -1) if clients % extent == 0))
            clients //= extents[-1]
        return sorted(extent for extent in extents if extent > 1) or [1]

    def bytes_per_step(self, clients: int) -> int:
        """That each rank sends."""
        return self.size * (2 * len(self.grid(clients)) if self.pattern == "halo" else 1)


class Output(Section):
    name: Annotated[str, from_text(parse_output_name)]
    size: Annotated[int, between(units.parse_size, "0 B", "64 TiB"), AS_SIZE]
    every: Annotated[int, count_from(1, MAX_STEPS)]


class Workload(Section):
    restart: Annotated[str, line_of(100)] | None = None
    steps: Annotated[int, count_from(1, MAX_STEPS)]
    compute: Annotated[int, between(units.parse_duration, "1 us", "24 h"), AS_DURATION]
    jitter: Annotated[float, between(units.parse_percent, "0%", "100%"), AS_PERCENT] = 0.0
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
