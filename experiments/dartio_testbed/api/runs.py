"""One run: simulated now, or read from a result directory."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from dartio_analysis.figures import CHARTS, styled
from dartio_analysis.results import Result
from dartio_analysis.summary import NotAResultError

from ..errors import InputError
from ..output import claim
from ..scenario.fields import nearest
from ..simulation import simulate as model
from ..simulation.points import Digest
from .arguments import PathLike, checked_fidelity, scratch_directory, without_options
from .scenarios import Scenario, as_scenario


class Run:
    """The tables of a result directory, under their files' names."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.summary: pd.Series[Any] = pd.Series(
            Digest.of(result).figures(), name=result.conditions.name, dtype=object
        )
        self.clients: pd.DataFrame = result.clients.copy()
        self.servers: pd.DataFrame = result.servers.copy()
        self.timeline: pd.DataFrame = result.timeline.copy()

    @property
    def charts(self) -> list[str]:
        """What `plot` can draw of this run."""
        return [chart.name for chart in CHARTS if chart.applies(self._result)]

    def plot(self, chart: str | None = None) -> Figure:
        """One of the report's figures; by default its first."""
        name = chart or self.charts[0]
        if name not in self.charts:
            raise InputError(f"this run has no chart {name}; {nearest(name, self.charts)}")
        draw = next(chart.draw for chart in CHARTS if chart.name == name)
        runs = {self._result.provenance.capitalize(): self._result}
        return styled(partial(draw, self._result.conditions.name, runs))

    def save(self, directory: PathLike) -> None:
        """Writes what `dartio simulate -o` does."""
        with without_options(), claim(Path(directory)) as output:
            output.publish(self._result)

    def __repr__(self) -> str:
        return f"<Run of {self._result.conditions.name}, {self._result.provenance}>"


def simulate(scenario: Scenario | PathLike, *, fidelity: str = "auto") -> Run:
    """Runs a scenario in the model."""
    resolved = as_scenario(scenario).resolved
    with without_options(), scratch_directory() as scratch:
        return Run(model.simulate(resolved, scratch, checked_fidelity(fidelity)))


def read(directory: PathLike) -> Run:
    """The result of `dartio simulate`, `emulate` or `run`."""
    try:
        return Run(Result.read(Path(directory)))
    except NotAResultError as error:
        raise InputError(str(error)) from None
