"""How far the model's predictions are from measurements: a verdict, its tables and a figure."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pandas as pd
from pydantic import BaseModel

from .summary import Summary, read_summary

MEDIAN_MAKESPAN_BOUND_PCT = 3
WORST_MAKESPAN_BOUND_PCT = 10
MEDIAN_WAIT_BOUND_PCT = 10
NOTABLE_WAIT_PCT = 5  # of the compute time
WITH_SPARE_CORES = "with-spare-cores"  # a directory among the predictions


@dataclass(frozen=True)
class Comparison:
    name: str
    measured: Summary
    predicted: Summary
    with_spare_cores: Summary | None = None  # the prediction without interference, if it has any

    @staticmethod
    def read(directory: Path, name: str) -> "Comparison":
        measured, predicted = (
            read_summary(directory / side / name) for side in ("measured", "predicted")
        )
        spared = directory / "predicted" / WITH_SPARE_CORES / name
        with_spare_cores = read_summary(spared) if spared.exists() else None
        return Comparison(name, measured, predicted, with_spare_cores)

    @property
    def makespan_error_pct(self) -> float:
        return _error_pct(self.predicted.makespan_s, self.measured.makespan_s)

    @property
    def wait_error_pct(self) -> float | None:
        """None if neither side waits much, so that a wait which is only predicted counts too."""
        sides = self.measured, self.predicted
        if all(100 * side.wait_s <= NOTABLE_WAIT_PCT * side.compute_s for side in sides):
            return None
        return _error_pct(self.predicted.wait_s, self.measured.wait_s)

    @property
    def slowdowns_pct(self) -> tuple[float, float]:
        """Measured and predicted, both against the model's run without output."""
        assert self.predicted.slowdown_pct is not None
        return _error_pct(
            self.measured.steps_s, self.predicted.baseline_s
        ), self.predicted.slowdown_pct


class Life(BaseModel):
    """From a restart to a kill."""

    lived_s: float
    saved_s: float  # of computation, up to its last complete checkpoint


class Kills(BaseModel):
    lives: list[Life]
    predicted_goodput_pct: float

    @property
    def goodput_pct(self) -> float:
        saved_s = sum(life.saved_s for life in self.lives)
        return 100 * saved_s / sum(life.lived_s for life in self.lives)

    @property
    def makespan_error_pct(self) -> float:
        """Of a long campaign, whose time is its work over its goodput."""
        return _error_pct(self.goodput_pct, self.predicted_goodput_pct)


@dataclass(frozen=True)
class Error:
    label: str
    pct: float
    bound_pct: float | None

    @property
    def is_too_large(self) -> bool:
        return self.bound_pct is not None and self.pct > self.bound_pct


@dataclass(frozen=True)
class Validation:
    cases: Sequence[Comparison]
    tuned: Comparison
    cheaper: Sequence[Comparison]  # than what the tuner chose
    budget_pct: float
    kills: Kills | None = None

    def errors(self) -> list[Error]:
        makespans = [abs(case.makespan_error_pct) for case in self.cases]
        waits = [abs(error) for case in self.cases if (error := case.wait_error_pct) is not None]
        killed = [abs(self.kills.makespan_error_pct)] if self.kills else []
        return [
            Error(f"Makespan, median of {len(makespans)}", median(makespans),
                  MEDIAN_MAKESPAN_BOUND_PCT),
            Error("Makespan, worst", max(makespans), WORST_MAKESPAN_BOUND_PCT),
            Error(f"Wait, median of {len(waits)}", median(waits), MEDIAN_WAIT_BOUND_PCT),
            Error("Wait, worst", max(waits), None),
            *(Error("Makespan under kills", pct, WORST_MAKESPAN_BOUND_PCT) for pct in killed),
        ]  # fmt: skip

    def failures(self) -> list[str]:
        failures = [
            f"{error.label} is {error.pct:.1f}%, and its bound {error.bound_pct:g}%"
            for error in self.errors()
            if error.is_too_large
        ]
        if not self._fits(self.tuned):
            failures.append("The tuner's choice is over its budget")
        return failures + [
            f"{rival.name} is cheaper than the tuner's choice, and within its budget"
            for rival in self.cheaper
            if self._fits(rival)
        ]

    def markdown(self) -> str:
        errors = _table(["Error", "Size", "Bound", "Within it"], map(_error_row, self.errors()))
        pair = ["predicted, s", "Error"]
        cases = _table(
            ["Scenario", "Makespan: measured, s", *pair, "Wait: measured, s", *pair],
            map(_case_row, self.cases),
        )
        budget = f"Within {self.budget_pct:g}% on the runtime"
        tuning = _table(
            ["Configuration", "Servers", "Slowdown: measured", "predicted", budget],
            map(self._tuning_row, [self.tuned, *self.cheaper]),
        )
        return "\n".join([errors, cases, *self._interference_table(), *self._kills_table(), tuning])

    def write_csv(self, path: Path) -> None:
        rows = [
            {
                "scenario": run.name,
                "compute_s": run.measured.compute_s,
                "measured_makespan_s": run.measured.makespan_s,
                "predicted_makespan_s": run.predicted.makespan_s,
                "makespan_error_pct": run.makespan_error_pct,
                "measured_wait_s": run.measured.wait_s,
                "predicted_wait_s": run.predicted.wait_s,
                "wait_error_pct": run.wait_error_pct,
                "measured_interference_s": run.measured.interference_s,
                "predicted_interference_s": run.predicted.interference_s,
            }
            for run in [*self.cases, self.tuned, *self.cheaper]
        ]
        pd.DataFrame(rows).round(6).to_csv(path, index=False)

    def _interference_table(self) -> list[str]:
        rows = [_interference_row(c, c.with_spare_cores) for c in self.cases if c.with_spare_cores]
        headings = [
            *("Scenario", "Interference: measured, s", "predicted, s"),
            *("Slowdown: measured", "predicted", "Error", "without interference", "Error"),
        ]
        return [_table(headings, rows)] if rows else []

    def _kills_table(self) -> list[str]:
        if not (kills := self.kills):
            return []
        goodputs = (f"{pct:.1f}%" for pct in (kills.goodput_pct, kills.predicted_goodput_pct))
        row = [str(len(kills.lives)), *goodputs, f"{kills.makespan_error_pct:+.1f}%"]
        return [_table(["Kills", "Goodput: measured", "predicted", "Error of the makespan"], [row])]

    def _fits(self, run: Comparison) -> bool:
        return run.slowdowns_pct[0] <= self.budget_pct

    def _tuning_row(self, run: Comparison) -> list[str]:
        slowdowns = (f"{pct:.1f}%" for pct in run.slowdowns_pct)
        return [f"`{run.name}`", str(run.measured.servers), *slowdowns, _yes_no(self._fits(run))]


def with_tables(page: str, markdown: str) -> str:
    """The page, with each of its tables replaced by the one that has the same headings."""
    tables = re.compile(r"^(\|.*\n)(?:\|.*\n)+", re.MULTILINE)
    new = {table[1]: table[0] for table in tables.finditer(markdown)}
    if missing := new.keys() - set(tables.findall(page)):
        raise ValueError(f"the page has no table with the headings {min(missing).strip()}")
    return tables.sub(lambda table: new.get(table[1], table[0]), page)


def _error_pct(value: float, truth: float) -> float:
    return 100 * (value / truth - 1) if truth else math.inf


def _error_row(error: Error) -> list[str]:
    if error.bound_pct is None:
        return [error.label, f"{error.pct:.1f}%", "none", ""]
    within = _yes_no(not error.is_too_large)
    return [error.label, f"{error.pct:.1f}%", f"{error.bound_pct:g}%", within]


def _case_row(case: Comparison) -> list[str]:
    sides = case.measured, case.predicted
    return [
        f"`{case.name}`",
        *(f"{side.makespan_s:.2f}" for side in sides),
        f"{case.makespan_error_pct:+.1f}%",
        *(f"{side.wait_s:.2f}" for side in sides),
        "" if case.wait_error_pct is None else f"{case.wait_error_pct:+.1f}%",
    ]


def _interference_row(case: Comparison, with_spare_cores: Summary) -> list[str]:
    measured_pct, predicted_pct = case.slowdowns_pct
    assert with_spare_cores.slowdown_pct is not None
    return [
        f"`{case.name}`",
        *(f"{side.interference_s:.2f}" for side in (case.measured, case.predicted)),
        f"{measured_pct:.1f}%",
        *(
            cell
            for pct in (predicted_pct, with_spare_cores.slowdown_pct)
            for cell in (f"{pct:.1f}%", f"{pct - measured_pct:+.1f} pp")
        ),
    ]


def _yes_no(truth: bool) -> str:
    return "yes" if truth else "no"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in [headings, *rows])
    return "".join([head, "|---" * len(headings), "|\n", *body])
