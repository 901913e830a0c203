"""What a row of the report is made of: evidence, claims about it, and figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, Generic, Protocol, TypeVar

import pandas as pd

from dartio_analysis.tradeoffs import PlotSet, Point
from dartio_analysis.units import rounded_number
from dartio_testbed.processes import find_program
from dartio_testbed.scenario import vary
from dartio_testbed.scenario.route_map import ChosenRoute, find_routes
from dartio_testbed.simulation.points import Run, Sweep

MEASUREMENTS = Path("results/paper/measured")

Data = TypeVar("Data")
Data_co = TypeVar("Data_co", covariant=True)


class Evidence(Protocol[Data_co]):
    kind: ClassVar[str]

    @property
    def files(self) -> list[Path]:
        """What the workflow must make first."""

    def read(self) -> Data_co: ...


class Simulated:
    """The runs of some sweeps, in one list."""

    kind: ClassVar[str] = "simulated"

    def __init__(self, *sweeps: Sweep) -> None:
        self.sweeps = sweeps

    @property
    def files(self) -> list[Path]:
        return [file for sweep in self.sweeps for file in sweep.files]

    def read(self) -> list[Run]:
        return [run for sweep in self.sweeps for run in sweep.read()]


@dataclass(frozen=True)
class Measured:
    """A table of measure.py's: the median rate of each series at each size."""

    kind: ClassVar[str] = "measured"
    name: str

    @property
    def files(self) -> list[Path]:
        return [MEASUREMENTS / f"{self.name}.csv"]

    def read(self) -> pd.DataFrame:
        samples = pd.read_csv(self.files[0])
        return samples.pivot_table("bytes_per_s", "size_bytes", "series", aggfunc="median")


@dataclass(frozen=True)
class Routed:
    """The route that a sender on a subnet takes, and the next best."""

    kind: ClassVar[str] = "computed"
    route_map: Path
    subnet: str

    @property
    def files(self) -> list[Path]:
        return [self.route_map, Path(find_program("dartio-relay"))]

    def read(self) -> list[ChosenRoute]:
        return find_routes(self.route_map, self.subnet)


class Verdict(StrEnum):
    AGREES = "agrees"
    DISAGREES = "disagrees"
    FITTED = "fitted"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Claim(Generic[Data]):
    """A published figure, and the range in which ours must lie. The range is never adjusted."""

    quantity: str
    published: str
    reproduce: Callable[[Data], float]
    unit: str
    least: float | None = None
    most: float | None = None
    fitted: bool = False  # a parameter was chosen to meet it, so meeting it shows nothing

    @property
    def criterion(self) -> str:
        if self.least == self.most:
            return f"exactly {self.most:g}{self.unit}"
        if self.least is None:
            return f"at most {self.most:g}{self.unit}"
        if self.most is None:
            return f"at least {self.least:g}{self.unit}"
        return f"{self.least:g} to {self.most:g}{self.unit}"

    def spell(self, value: float) -> str:
        return rounded_number(round(value, 3)) + self.unit

    def judge(self, value: float) -> Verdict:
        high_enough = self.least is None or value >= self.least
        low_enough = self.most is None or value <= self.most
        if not (high_enough and low_enough):
            return Verdict.DISAGREES
        return Verdict.FITTED if self.fitted else Verdict.AGREES


@dataclass(frozen=True)
class Experiment(Generic[Data]):
    name: str
    title: str
    source: str
    setup: str
    evidence: Evidence[Data]
    claims: Sequence[Claim[Data]] = ()
    notes: Sequence[str] = ()  # what had to be assumed, and what differs from the original
    draw: Callable[[Data], PlotSet] | None = None


def sweep(reference: str | Path, *settings: str, over: Sequence[str] = ()) -> Sweep:
    """The arguments are those of `dartio sweep`: the scenario, each --set and each --vary."""
    return Sweep(str(reference), settings, vary.parse(over, settings))


def curve(
    runs: Sequence[Run], x: Callable[[Run], float], y: Callable[[Run], float], unit: str = ""
) -> list[Point]:
    return [
        Point(x(run), f"{x(run):,g}{unit}", y(run), bool(run.summary.backlog_grows)) for run in runs
    ]
