"""From samples to the table that docs/results/performance.md holds."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from case import Absence, Outcome, Reading, Row

HEADING = (
    "| Row | Measure | Against | Measured | Baseline | Result | Target | |\n"
    "|---|---|---|--:|--:|--:|---|---|"
)


class Spread(NamedTuple):
    lower: float
    median: float
    upper: float


def _spread(samples: Sequence[float]) -> Spread:
    return Spread(*map(float, np.percentile(samples, [25, 50, 75])))


@dataclass(frozen=True)
class Score:
    row: Row
    measured: Spread
    baseline: Spread | None
    result: Spread

    @property
    def verdict(self) -> str:
        if not self.row.target:
            return ""
        return "met" if self.row.target.is_met_by(self.result.median) else "missed"

    @property
    def unit(self) -> str:
        """Of the result, ready to follow a number."""
        return "" if self.row.baseline else f" {self.row.measured.unit}"


def score(outcome: Outcome, row: Row) -> Score | Absence:
    """Each ratio is between samples of one round, for the machine's speed drifts."""
    if absent := row.contenders & outcome.absences.keys():
        return outcome.absences[min(absent)]

    def samples(reading: Reading) -> list[float]:
        return [x for each in outcome.rounds[reading.contender] for x in each[reading.quantity]]

    results = measured = samples(row.measured)
    baseline = None
    if row.baseline:
        baselines = samples(row.baseline)
        results = [ours / theirs for ours, theirs in zip(measured, baselines, strict=True)]
        baseline = _spread(baselines)
    return Score(row, _spread(measured), baseline, _spread(results))


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def _cells(score: Score) -> list[str]:
    row, (lower, median, upper) = score.row, map(number, score.result)
    sides = ["", ""]
    if score.baseline:
        sides = [
            f"{number(x.median)} {row.measured.unit}" for x in (score.measured, score.baseline)
        ]
    target = row.target.in_words(score.unit) if row.target else ""
    verdict = "**missed**" if score.verdict == "missed" else score.verdict
    return [*sides, f"{median}{score.unit} ({lower}-{upper})", target, verdict]


def _as_text(words: str) -> str:
    return re.sub(r"[\\`*_|<\[]", r"\\\g<0>", " ".join(words.split()))


def markdown(outcome: Outcome) -> str:
    """The lines of one case, to follow HEADING."""
    lines = [["", f"**{outcome.case.title}**", *[""] * 6]]
    for row in outcome.case.rows:
        result = score(outcome, row)
        if isinstance(result, Absence):
            cells = [*[""] * 4, f"**{result.kind}**: {_as_text(result.reason)}"]
        else:
            cells = _cells(result)
        lines.append([f"`{row.name}`", row.measure, row.against, *cells])
    return "\n".join(f"| {' | '.join(cells)} |".replace("|  ", "| ") for cells in lines)


def _samples(outcome: Outcome) -> Iterable[Sequence[object]]:
    readings = (each for row in outcome.case.rows for each in (row.measured, row.baseline))
    details = (Reading(name, each) for name in outcome.rounds for each in outcome.case.details)
    for reading in dict.fromkeys(filter(None, (*readings, *details))):
        for index, each in enumerate(outcome.rounds[reading.contender]):
            for value in each[reading.quantity]:
                yield outcome.case.name, *reading, index + 1, f"{value:.6g}"


def write_samples(outcomes: Sequence[Outcome], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["contest", "contender", "quantity", "round", "value"])
        for outcome in outcomes:
            writer.writerows(_samples(outcome))
