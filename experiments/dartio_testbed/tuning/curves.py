"""The report's trade-off curves: the chosen configuration, with one thing changed at a time."""

from collections.abc import Callable, Sequence

from dartio_analysis.tradeoffs import Plot, PlotSet, Point
from dartio_analysis.units import exact_duration, rounded_size

from .grid import (
    COMPUTE,
    Grid,
    most_client_buffer,
    round_up,
    server_counts,
    with_staging,
    with_workload,
    workload_value,
)
from .overlap import LEAST_COMPUTE_NS, MOST_COMPUTE_NS, Overlap
from .trials import Trial, Trials

_ACTIVITY = "drawing curves"
_STRIDES = (-8, -4, -2, -1, 0, 1, 2, 4, 8, 16)
_COMPUTE_FACTORS = (0.5, 0.75, 1.5)
_SLOWDOWN, _OVERHEAD, _NODE_HOURS = "Slowdown (%)", "I/O overhead (%)", "Node-hours"
_FIGURES: dict[str, Callable[[Trial], float]] = {
    _SLOWDOWN: lambda trial: trial.slowdown_pct,
    _OVERHEAD: lambda trial: trial.summary.overhead_pct,
    _NODE_HOURS: lambda trial: trial.cost,
}
_Abscissa = Callable[[Trial], tuple[float, str]]


class Curves:
    def __init__(self, chosen: Trial, trials: Trials, budget_pct: float) -> None:
        self._chosen, self._trials, self._budget_pct = chosen, trials, budget_pct

    def plot_sets(self, grid: Grid, overlap: Overlap) -> list[PlotSet]:
        plot_sets = [self._by_servers(), self._by_client_buffer(overlap), self._by_compute(overlap)]
        if len(counts := grid.axes(self._chosen.scenario)["streams"]) > 1:
            plot_sets.insert(1, self._by_streams(counts))
        intervals = [(key, values) for key, values in grid.varied.items() if key != COMPUTE]
        return [self._by_interval(*interval) for interval in intervals] + plot_sets

    def _by_servers(self) -> PlotSet:
        return self._plot_set(
            "How many servers",
            "Each server costs a node for the whole run, and each second of slowdown costs all.",
            "Servers",
            self._vary_staging("servers", server_counts(self._chosen.scenario)),
            lambda trial: (servers := trial.scenario.staging.servers, f"{servers:,}"),
            [_SLOWDOWN, _NODE_HOURS],
        )

    def _by_streams(self, counts: Sequence[int]) -> PlotSet:
        return self._plot_set(
            "How many streams",
            "Each stream carries one socket buffer in a round trip, until the path is full.",
            "TCP streams",
            self._vary_staging("streams", counts),
            lambda trial: (streams := trial.scenario.staging.streams, str(streams)),
            [_SLOWDOWN, _OVERHEAD],
        )

    def _by_client_buffer(self, overlap: Overlap) -> PlotSet:
        return self._plot_set(
            "How much client buffer",
            "A client waits for whatever part of an output its buffer does not hold.",
            "Client buffer",
            overlap.by_client_buffer,
            lambda trial: (size := trial.scenario.staging.client_buffer, rounded_size(size)),
            [_SLOWDOWN, _OVERHEAD],
            (most_client_buffer(self._chosen.scenario), "more than the nodes spare"),
        )

    def _by_compute(self, overlap: Overlap) -> PlotSet:
        own_ns = self._chosen.scenario.workload.compute
        knee_ns = (overlap.shortest_compute or self._chosen).scenario.workload.compute
        phases_ns = {own_ns, knee_ns, *(round_up(knee_ns * f) for f in _COMPUTE_FACTORS)}
        possible = [n for n in phases_ns if LEAST_COMPUTE_NS <= n <= MOST_COMPUTE_NS]
        return self._plot_set(
            "How long a compute phase",
            "Transfers are hidden while the time between two outputs is long enough to carry one.",
            "Compute phase",
            self._vary_workload(COMPUTE, possible),
            lambda trial: (n := trial.scenario.workload.compute, exact_duration(n)),
            [_SLOWDOWN, _OVERHEAD],
        )

    def _by_interval(self, key: str, intervals: Sequence[int]) -> PlotSet:
        return self._plot_set(
            "How often to write",
            "The curve is ragged because a run holds a whole number of outputs.",
            key,
            self._vary_workload(
                key, _around(workload_value(self._chosen.scenario, key), intervals)
            ),
            lambda trial: (every := workload_value(trial.scenario, key), f"{every:,}"),
            [_SLOWDOWN, _OVERHEAD],
        )

    def _vary_staging(self, key: str, values: Sequence[int]) -> list[Trial]:
        scenario = self._chosen.scenario
        near = _around(getattr(scenario.staging, key), values)
        return self._trials.screen([with_staging(scenario, **{key: n}) for n in near], _ACTIVITY)

    def _vary_workload(self, key: str, values: Sequence[int]) -> list[Trial]:
        near = [with_workload(self._chosen.scenario, {key: n}) for n in values]
        return self._trials.screen(near, _ACTIVITY)

    def _plot_set(
        self,
        title: str,
        caption: str,
        x_label: str,
        trials: Sequence[Trial],
        x_of: _Abscissa,
        figures: Sequence[str],
        x_limit: tuple[float, str] | None = None,
    ) -> PlotSet:
        direct = self._direct(trials, x_of)
        if direct:
            caption += " Direct writes are those on the chosen configuration's storage."

        def plot(figure: str) -> Plot:
            points = [
                Point(*x_of(t), _FIGURES[figure](t), t.backlog_grows, x_of(t) == x_of(self._chosen))
                for t in trials
            ]
            budget = self._budget_pct if figure == _SLOWDOWN else None
            from_zero = figure != _NODE_HOURS
            return Plot(
                x_label,
                figure,
                {"": points},
                budget,
                x_limit,
                from_zero=from_zero,
                direct=direct.get(figure),
            )

        if self._trials.replica_clients:
            title += " (estimated from a replica)"
        caption += " All else is as in the configuration above."
        return PlotSet(title, caption, [plot(figure) for figure in figures])

    def _direct(
        self, trials: Sequence[Trial], x_of: _Abscissa
    ) -> dict[str, float | dict[str, list[Point]]]:
        """By figure. Each other workload needs a direct run of its own, at full size."""
        chosen = self._chosen
        if all(trial.scenario.workload == chosen.scenario.workload for trial in trials):
            return {_SLOWDOWN: chosen.sync_slowdown_pct, _NODE_HOURS: chosen.direct_node_hours}
        if self._trials.replica_clients and chosen.scenario.workload.communication:
            return {}  # the model has no shortcut for messages, so these would outlast the search
        return {_SLOWDOWN: {"": [Point(*x_of(t), t.sync_slowdown_pct) for t in trials]}}


def _around(own: int, values: Sequence[int]) -> list[int]:
    """Close together near `own`, and ever wider apart."""
    ordered = sorted({own, *values})
    places = (ordered.index(own) + stride for stride in _STRIDES)
    return [ordered[place] for place in places if 0 <= place < len(ordered)]
