"""Every combination of some keys' values."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from dartio_analysis.figures import styled

from ..errors import InputError
from ..scenario import vary as variation
from ..simulation import points
from ..simulation import sweep as command
from .arguments import (
    PathLike,
    as_text,
    checked_fidelity,
    entries,
    scratch_directory,
    without_options,
)
from .scenarios import Scenario, as_scenario

_EXAMPLE = '{"staging.servers": [1, 2, 4]}'


class Sweep:
    """`table` has a row for each run: the varied keys' values as given, then its summary."""

    def __init__(
        self,
        variations: Sequence[variation.Variation],
        runs: Sequence[points.Run],
        given: Mapping[str, Mapping[str, object]],
    ) -> None:
        self._variations, self._runs = variations, runs
        self.table = pd.DataFrame(
            {key: given[key][text] for key, text in run.point.values.items()}
            | command.figures_of(run)
            for run in runs
        )

    def plot(self, number: int = 0) -> Figure:
        """The report's figure. A sweep with many curves has several."""
        return styled(command.describe(self._variations, self._runs).plot_sets[number].draw)

    def save(self, directory: PathLike) -> None:
        """Writes what `dartio sweep -o` does."""
        with without_options(), command.claim_directory(Path(directory)) as output:
            command.publish(self._variations, self._runs, output)

    def __repr__(self) -> str:
        return f"<Sweep of {', '.join(v.key for v in self._variations)}, {len(self._runs)} runs>"


def sweep(
    scenario: Scenario | PathLike, vary: Mapping[str, Iterable[object]], *, fidelity: str = "auto"
) -> Sweep:
    """Simulates each combination, one on each core. All are checked before one runs."""
    base = as_scenario(scenario)
    given = {key: _by_text(key, values) for key, values in entries(vary, _EXAMPLE)}
    if not given:
        raise InputError(f"a sweep needs a key and its values, such as {_EXAMPLE}")
    variations = [variation.Variation(key, tuple(given[key]), is_range=False) for key in given]
    grid = points.Sweep(base.reference, base.settings, variations, checked_fidelity(fidelity))
    with without_options(), scratch_directory() as scratch:
        runs = command.run_points(grid, command.check_costs(grid), scratch)
    return Sweep(variations, runs, given)


def _by_text(key: str, values: object) -> dict[str, object]:
    listed = list(values) if isinstance(values, Iterable) else []
    if not listed or isinstance(values, str | Mapping):
        raise InputError(f"{key}: needs a list of values, as in {_EXAMPLE}")
    return {as_text(value): value for value in listed}
