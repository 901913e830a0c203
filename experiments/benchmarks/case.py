"""A benchmark case is a few contenders that take turns, and the rows that compare them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from harness import CannotRunError
from trials import Job, Readings, ScratchDirectories, Trial

from dartio_testbed.errors import RunError
from dartio_testbed.interrupts import uninterrupted


class Reading(NamedTuple):
    contender: str
    quantity: str  # a key of its Readings

    @property
    def unit(self) -> str:
        return self.quantity.split()[-1]


class Target(NamedTuple):
    side: Literal["at least", "at most", "within"]  # the last is a distance from a ratio of 1
    limit: float

    @property
    def bounds(self) -> list[float]:
        return [1 - self.limit, 1 + self.limit] if self.side == "within" else [self.limit]

    def in_words(self, unit: str) -> str:
        limit = f"{self.limit:.0%}" if self.side == "within" else f"{self.limit:g}{unit}"
        return f"{self.side} {limit}"

    def is_met_by(self, value: float) -> bool:
        if self.side == "within":
            return abs(value - 1) <= self.limit
        return value >= self.limit if self.side == "at least" else value <= self.limit


at_least, at_most = partial(Target, "at least"), partial(Target, "at most")


@dataclass(frozen=True)
class Row:
    """Its result is `measured` over `baseline`, or `measured` itself if there is no baseline."""

    name: str
    measure: str
    measured: Reading
    against: str = ""
    baseline: Reading | None = None
    target: Target | None = None

    @property
    def contenders(self) -> set[str]:
        return {reading.contender for reading in (self.measured, self.baseline) if reading}


def versus(
    name: str,
    measure: str,
    against: str,
    pair: tuple[str, str],
    quantity: str,
    target: Target | None = None,
) -> Row:
    """One quantity of two contenders."""
    ours, theirs = (Reading(contender, quantity) for contender in pair)
    return Row(name, measure, ours, against, theirs, target)


class Contender(NamedTuple):
    job: Job
    run: Callable[[Trial], Readings]


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    rounds: int
    contenders: Mapping[str, Contender]  # those compared most closely are neighbours
    rows: Sequence[Row]
    details: Sequence[str] = ()  # quantities that no row shows, to be saved with the samples
    has_long_trials: bool = False


class Absence(NamedTuple):
    """Why a contender has no samples."""

    kind: Literal["not run", "failed"]
    reason: str


@dataclass(frozen=True)
class Outcome:
    case: Case
    rounds: Mapping[str, list[Readings]]  # by contender
    absences: Mapping[str, Absence]


def turns(contenders: Sequence[str], rounds: int) -> Iterator[str]:
    """Back and forth, so that a drift in the machine's speed favours nobody."""
    for number in range(rounds):
        yield from reversed(contenders) if number % 2 else contenders


def run_case(case: Case, disk: Path, *, toy: bool) -> Outcome:
    """Runs the contenders that its rows need."""
    needed = [name for name in case.contenders if any(name in r.contenders for r in case.rows)]
    rounds: dict[str, list[Readings]] = {name: [] for name in needed}
    absences: dict[str, Absence] = {}
    with ExitStack() as stack:
        directories = ScratchDirectories(disk, stack)
        for name in turns(needed, case.rounds):
            rows = [row for row in case.rows if name in row.contenders]
            if all(row.contenders & absences.keys() for row in rows):
                continue
            job, run = case.contenders[name]
            try:
                # Ctrl-C waits a few seconds for a short trial, whose programs then clean up.
                with (
                    nullcontext() if case.has_long_trials else uninterrupted(),
                    directories.prepared(job.at_toy_size() if toy else job) as trial,
                ):
                    rounds[name].append(run(trial))
            except CannotRunError as error:
                absences[name] = Absence("not run", str(error))
            except RunError as error:
                absences[name] = Absence("failed", f"{name}: {error}")
    return Outcome(case, rounds, absences)
