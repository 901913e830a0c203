"""Sorts writes into outputs by their names, and each output's writes into bursts."""

import re
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from statistics import fmean, median

import numpy as np

from dartio_analysis.grouping import grouped

from .recording import Write

# A pause shorter than this share of an output's usual long pause does not end a burst.
_PAUSE_SHARE = 0.1
# Gaps within this share of the median are regular.
_REGULAR = 0.25
# Files whose sizes are this many times apart, with none between, are not of one output.
_UNLIKE = 8
_NUMBER = re.compile(r"(?<!\.h)(?<!\.hdf)(?<!\.bp)(?<!\.nc)[0-9]+")


@dataclass(frozen=True)
class Burst:
    client: int
    size_bytes: float
    end_s: float
    phases: int
    sharers: int
    number: int | None  # in the files' names, if it may be the step


@dataclass(frozen=True)
class OutputBursts:
    """One output: the bursts of each client that writes it."""

    pattern: str  # a name, with # for each number
    bursts: list[list[Burst]]

    @property
    def longest(self) -> list[Burst]:
        return max(self.bursts, key=len)

    @property
    def count(self) -> int:
        return len(self.longest)

    @property
    def pairs(self) -> list[tuple[Burst, Burst]]:
        return [pair for bursts in self.bursts for pair in pairwise(bursts)]

    @property
    def gaps_s(self) -> list[float]:
        return [later.end_s - earlier.end_s for earlier, later in self.pairs]

    @property
    def regular_gaps_s(self) -> list[float]:
        """Without the odd one, such as before a last checkpoint; or all, if there is no rule."""
        return self._usual_gaps_s if self.is_regular else self.gaps_s

    @property
    def is_regular(self) -> bool:
        return len(self._usual_gaps_s) >= 2 / 3 * len(self.gaps_s)

    @property
    def _usual_gaps_s(self) -> list[float]:
        gaps_s = self.gaps_s
        usual_s = median(gaps_s)
        return [gap_s for gap_s in gaps_s if abs(gap_s - usual_s) <= _REGULAR * usual_s]

    @property
    def period_s(self) -> float:
        return fmean(self.regular_gaps_s)

    @property
    def sizes_bytes(self) -> list[float]:
        return [burst.size_bytes for bursts in self.bursts for burst in bursts]

    @property
    def total_bytes(self) -> float:
        return sum(burst.size_bytes * burst.sharers for bursts in self.bursts for burst in bursts)

    @property
    def writers(self) -> int:
        return sum(bursts[0].sharers for bursts in self.bursts)


def pattern_of(name: str) -> str:
    return _NUMBER.sub("#", name)


def find_outputs(writes: list[Write], compute_s: float) -> list[OutputBursts]:
    by_pattern = _by_pattern(sorted(writes, key=lambda write: write.end_s))
    # In one directory, with names that begin with the same three letters.
    similar = grouped(by_pattern, lambda pattern: pattern[: pattern.rfind("/") + 4])
    found = []
    for patterns in similar.values():
        apart = [_series(pattern, by_pattern[pattern], compute_s) for pattern in patterns]
        if len(apart) > 1:
            all_writes = sorted((w for p in patterns for w in by_pattern[p]), key=lambda w: w.end_s)
            stem = commonprefix(patterns)  # noqa: RUF071 - letters are meant, not directories
            together = _series(stem, all_writes, compute_s, numbered=False)
            apart = [together] if _alternate(apart, together) else apart
        found += apart
    return found


def _by_pattern(writes: list[Write]) -> dict[str, list[Write]]:
    """A number may also tell two outputs apart, as in the history files h0.nc and h1.nc."""
    found: dict[str, list[Write]] = {}
    for pattern, alike in grouped(writes, lambda write: pattern_of(write.name)).items():
        by_client = grouped(alike, lambda write: write.client)
        small = {client: _small_files(own) for client, own in by_client.items()}
        for write in alike:
            kind = f"{pattern} small" if write.name in small[write.client] else pattern
            found.setdefault(kind, []).append(write)
    return found


def _small_files(writes: list[Write]) -> set[str]:
    """Those below the widest gap in size, if it is wide."""
    files = grouped(writes, lambda write: write.name)
    sizes = {name: max(1, sum(w.size_bytes for w in parts)) for name, parts in files.items()}
    gaps = [(larger / smaller, smaller) for smaller, larger in pairwise(sorted(sizes.values()))]
    ratio, most_bytes = max(gaps, default=(1, 0))
    return {name for name in sizes if sizes[name] <= most_bytes} if ratio >= _UNLIKE else set()


def _alternate(apart: list[OutputBursts], together: OutputBursts) -> bool:
    """Whether they are one output: restart.a and restart.b, or files with random names."""
    bursts_apart = sum(len(series.sizes_bytes) for series in apart)
    if together.count < 3 or len(together.sizes_bytes) != bursts_apart:
        return False
    return all(
        max(values) <= (1 + 2 * _REGULAR) * min(values)
        for values in (together.gaps_s, [fmean(series.sizes_bytes) for series in apart])
    )


def _series(
    pattern: str, writes: list[Write], compute_s: float, numbered: bool = True
) -> OutputBursts:
    by_client = grouped(writes, lambda write: write.client)
    busiest = max(by_client.values(), key=len)
    if _is_one_burst(busiest, compute_s):
        return OutputBursts(pattern, [[_burst(own, None)] for own in by_client.values()])
    place = _place_of_step(busiest) if numbered else None
    if place is not None:
        return OutputBursts(pattern, [_split_by_number(own, place) for own in by_client.values()])
    pause_s = least_pause_s(_pauses_s(busiest))
    return OutputBursts(pattern, [_split_at_pauses(own, pause_s) for own in by_client.values()])


def _pauses_s(writes: list[Write]) -> list[float]:
    return [max(0, later.start_s - earlier.end_s) for earlier, later in pairwise(writes)]


def least_pause_s(pauses_s: list[float]) -> float:
    """That ends a burst. A long pause is one of those that take half of the time in pauses."""
    ordered = np.sort(pauses_s or [0.0])
    return _PAUSE_SHARE * float(ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)])


def _is_one_burst(writes: list[Write], compute_s: float) -> bool:
    """Files that follow each other at once, in a moment of the run."""
    if len(writes) == 1 or writes[-1].end_s == writes[0].end_s:
        return True
    brief = writes[-1].end_s - writes[0].end_s < compute_s / 20
    return brief and median(_pauses_s(writes)) < max(0.01, compute_s / 1000)


def _numbers(write: Write) -> list[int]:
    return [int(digits[-18:]) for digits in _NUMBER.findall(write.name)]


def _place_of_step(writes: list[Write]) -> int | None:
    """Which number in the names grows with time, as neither a rank nor a piece's number does."""
    for place, numbers in enumerate(zip(*map(_numbers, writes), strict=True)):
        if numbers[0] == numbers[-1] or list(numbers) != sorted(numbers):
            continue
        bursts = _split_by_number(writes, place)
        gaps_s = [later.end_s - earlier.end_s for earlier, later in pairwise(bursts)]
        # A counter of files grows too, but also within a burst.
        if np.quantile(gaps_s, 0.25, method="lower") > fmean(gaps_s) / 50:
            return place
    return None


def _split_by_number(writes: list[Write], place: int) -> list[Burst]:
    groups = grouped(writes, lambda write: _numbers(write)[place])
    return [_burst(group, number) for number, group in groups.items()]


def _split_at_pauses(writes: list[Write], least_s: float) -> list[Burst]:
    groups = [writes[:1]]
    for write, pause_s in zip(writes[1:], _pauses_s(writes), strict=True):
        # A name that comes again is the next checkpoint, however soon.
        if pause_s > least_s or write.name == groups[-1][0].name:
            groups.append([])
        groups[-1].append(write)
    return [_burst(group, None) for group in groups]


def _burst(writes: list[Write], number: int | None) -> Burst:
    last = writes[-1]
    return Burst(
        last.client,
        sum(write.size_bytes for write in writes),
        last.end_s,
        last.phases,
        last.sharers,
        number,
    )
