"""A scenario's `failures`: how often the job dies, and what it restarts from."""

from typing import Annotated, Self

from pydantic import model_validator

from dartio_analysis import units

from .fields import AS_DURATION, ConflictError, Section, between, line_of

_MeanTime = Annotated[int, between(units.parse_duration, "1 ms", "10000 years"), AS_DURATION]


class Failures(Section):
    mtbf: _MeanTime | None = None
    node_mtbf: _MeanTime | None = None
    recovery: Annotated[int, between(units.parse_duration, "0 s", "30 days"), AS_DURATION] = 0
    checkpoint: Annotated[str, line_of(100)] | None = None

    @model_validator(mode="after")
    def _there_is_one_rate(self) -> Self:
        if self.mtbf and self.node_mtbf:
            raise ConflictError(("node_mtbf",), "conflicts with failures.mtbf; keep one of them")
        if not self.mtbf and not self.node_mtbf:
            raise ConflictError(
                ("mtbf",),
                "is missing; give the job's mean time between failures, such as 4 h, "
                "or one node's as failures.node_mtbf",
            )
        return self

    def job_mtbf_s(self, nodes: int) -> float:
        return (self.mtbf or (self.node_mtbf or 0) / nodes) / units.NS_PER_S
