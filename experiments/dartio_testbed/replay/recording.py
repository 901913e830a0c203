"""What traces and Darshan logs have in common."""

from dataclasses import dataclass
from typing import NamedTuple

# How far a scenario may be from the recorded bytes and length without a word on why.
TOLERANCE = 0.05


class Write(NamedTuple):
    """A file, or a part of one. Its times are on a clock that runs only while `client` computes."""

    client: int
    name: str
    size_bytes: float
    start_s: float
    end_s: float
    phases: int = 0  # of communication, so far
    sharers: int = 1  # that each write this much, if the recording does not tell them apart


@dataclass(frozen=True)
class Recording:
    writes: list[Write]
    ranks: int  # with those that wrote nothing
    compute_s: float  # of the average client, in all
    communicate_s: float = 0
    writing_s: float | None = None  # the rest of the run, if the job wrote directly
    ignored_bytes: float = 0  # recorded, but not among the writes

    @property
    def total_bytes(self) -> float:
        return self.ignored_bytes + sum(write.size_bytes * write.sharers for write in self.writes)

    @property
    def clients(self) -> int:
        """The ranks that wrote."""
        known = {write.client for write in self.writes if write.client >= 0}
        return max(len(known), *(write.sharers for write in self.writes))
