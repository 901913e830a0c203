"""A sweep as a list of checked scenarios, and what is kept of each one's run."""

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from dartio_analysis.bottleneck import Bottleneck, diagnose
from dartio_analysis.results import Result
from dartio_analysis.summary import Summary

from ..errors import InputError
from ..scenario import vary
from ..scenario.loading import dump
from ..scenario.schema import Scenario
from . import simulate
from .cost import Estimate

FIDELITIES = ("auto", "full")
MAX_POINTS = 1000
# Where the workflow keeps each point's digest.
KEPT = Path("results/points")


class Digest(BaseModel):
    """A result without its tables, which have a row for every client."""

    summary: Summary
    bottleneck: Bottleneck

    @staticmethod
    def of(result: Result) -> "Digest":
        return Digest(summary=result.summary, bottleneck=diagnose(result).bottleneck)

    def figures(self) -> dict[str, object]:
        return {**self.summary.model_dump(), "bottleneck": self.bottleneck}


@dataclass(frozen=True)
class Point:
    values: Mapping[str, str]  # of the varied keys, as typed
    scenario: Scenario
    fidelity: str

    @cached_property
    def file(self) -> Path:
        """Named after all that decides the run, so that any sweep can use it again."""
        question = f"{self.fidelity}\n{dump(self.scenario)}".encode()
        return KEPT / f"{hashlib.sha256(question).hexdigest()[:16]}.json"

    def check_limits(self) -> Estimate:
        try:
            return simulate.check_limits(self.scenario, self.fidelity)
        except InputError as error:
            raise InputError(f"{error} (with {in_words(self.values)})") from None


@dataclass(frozen=True)
class Run:
    point: Point
    summary: Summary
    bottleneck: Bottleneck

    @staticmethod
    def of(point: Point, digest: Digest) -> "Run":
        return Run(point, digest.summary, digest.bottleneck)


@dataclass(frozen=True)
class Sweep:
    """Every combination of the variations. Without any, the scenario itself is the one point."""

    reference: str
    settings: Sequence[str] = ()
    variations: Sequence[vary.Variation] = ()
    fidelity: str = "auto"

    @cached_property
    def points(self) -> list[Point]:
        return [
            Point(values, vary.load_point(self.reference, self.settings, values), self.fidelity)
            for values in _combinations(self.variations)
        ]

    @property
    def files(self) -> list[Path]:
        return [point.file for point in self.points]

    def read(self) -> list[Run]:
        """Once the workflow has made the files."""
        return [Run.of(p, Digest.model_validate_json(p.file.read_bytes())) for p in self.points]


def in_words(values: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def _combinations(variations: Sequence[vary.Variation]) -> list[dict[str, str]]:
    for variation in variations:
        if variation.is_range:
            raise InputError(f"--vary {variation.key}: sweep takes a list such as A,B,C, no range")
    if (count := math.prod(len(variation.values) for variation in variations)) > MAX_POINTS:
        raise InputError(
            f"--vary: comes to {count:,} points, and the limit is {MAX_POINTS:,}; "
            "list fewer values, or let dartio tune search"
        )
    keys = [variation.key for variation in variations]
    combinations = itertools.product(*(variation.values for variation in variations))
    return [dict(zip(keys, values, strict=True)) for values in combinations]
