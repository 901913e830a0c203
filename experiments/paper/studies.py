"""GTC and XGC-1 on 100,000 nodes. Nothing is published to compare these with."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dartio_analysis.grouping import grouped
from dartio_analysis.tradeoffs import Plot, PlotSet, Point
from dartio_testbed.simulation.points import Run

from .experiment import Experiment, Simulated, sweep
from .quantities import compute_s, overhead_pct, slowdown_pct, sync_slowdown_pct

_SCHEDULERS = ("fifo", "round-robin", "priority")
_FIGURES = {"I/O overhead (%)": overhead_pct, "Slowdown (%)": slowdown_pct}
_AXES: dict[str, tuple[str, Callable[[Run], float | str]]] = {
    "workload.compute": ("Compute phase (s)", compute_s),
    "staging.servers": ("Clients per server", lambda r: r.point.scenario.clients_per_server),
    "staging.buffers": ("Buffers of 4 MB per server", lambda r: r.point.scenario.staging.buffers),
    "staging.scheduler": ("Scheduler", lambda r: r.point.scenario.staging.scheduler),
}
_NOTES = [
    "This is an extrapolation: Jaguar's nodes and links, on a star, with a destination that keeps "
    "up with every server. The model plays one server's clients and copies them.",
    "Each row of plots changes one key. Buffers and schedulers matter only when the uplink is "
    "busy, so they are tried at about 90% of its rate, and past it.",
]


@dataclass(frozen=True)
class Study:
    scenario: str
    title: str
    output: str
    computes: str
    servers: str
    heavy_computes: str

    @property
    def experiment(self) -> Experiment[list[Run]]:
        heavy = f"workload.compute={self.heavy_computes}"
        evidence = Simulated(
            sweep(self.scenario, over=[f"workload.compute={self.computes}"]),
            sweep(self.scenario, over=[f"staging.servers={self.servers}"]),
            sweep(self.scenario, over=[heavy, "staging.buffers=1,2,8,64,512"]),
            sweep(self.scenario, over=[heavy, f"staging.scheduler={','.join(_SCHEDULERS)}"]),
        )
        setup = f"{self.output}, through 196 servers with 512 buffers each, scheduled by priority."
        return Experiment(self.scenario, self.title, "", setup, evidence, (), _NOTES, self._draw)

    def _draw(self, runs: list[Run]) -> PlotSet:
        by_key = grouped(runs, lambda run: list(run.point.values)[-1])
        return PlotSet(
            f"{self.title}, simulated",
            "I/O overhead is the time spent sending and waiting, as a share of compute time. "
            "Slowdown compares the whole run with one without output, so it follows the slowest "
            "client and includes the last drain. Where the backlog grows, a longer run is worse.",
            [_plot(key, these, figure) for key, these in by_key.items() for figure in _FIGURES],
        )


def _plot(key: str, runs: list[Run], figure: str) -> Plot:
    x_label, x_of = _AXES[key]

    def point(run: Run) -> Point:
        x, y, grows = x_of(run), _FIGURES[figure](run), bool(run.summary.backlog_grows)
        if isinstance(x, str):
            return Point(_SCHEDULERS.index(x), x, y, grows)
        return Point(x, f"{x:,g}", y, grows)

    curves = {load: list(map(point, these)) for load, these in grouped(runs, _load).items()}
    direct = {
        load: [replace(point(run), y=sync_slowdown_pct(run)) for run in these]
        for load, these in grouped(runs, _load).items()
        if figure.startswith("Slowdown")
    }
    return Plot(x_label, figure, curves, ordered=key != "staging.scheduler", direct=direct or None)


def _load(run: Run) -> str:
    heavy = len(run.point.values) > 1
    return f"with a compute phase of {compute_s(run):g} s" if heavy else "the set-up above"


GTC = Study(
    "gtc-100k",
    "GTC on 100,000 nodes",
    "40 MB from each node every 13 of 200 steps of 8 s",
    computes="1s,2s,2.4s,2.75s,4s,8s,16s",
    servers="25,40,50,80,100,200,400",
    heavy_computes="2.75s,2s",
)

XGC = Study(
    "xgc1-100k",
    "XGC-1 on 100,000 nodes",
    "73 MB from each node every 20 of 100 steps of 30 s",
    computes="1s,2s,2.8s,3.25s,8s,30s",
    servers="10,16,20,40,100,200",
    heavy_computes="3.25s,2s",
)
