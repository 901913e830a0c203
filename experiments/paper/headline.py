"""The README's figure: what checkpoints cost GTC on 100,000 nodes, staged and synchronous."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from dartio_analysis.figures import BLUE, GREY, RED, save_figure, titled_figure
from dartio_analysis.units import rounded_percent, rounded_rate, rounded_size
from dartio_testbed.simulation.points import Run

from .quantities import compute_s, slowdown_pct, sync_slowdown_pct

_CURVES = [
    ("synchronous writes through\nthe same servers (estimate)", sync_slowdown_pct, RED, "s-"),
    ("dartio", slowdown_pct, BLUE, "o-"),
]


def save(runs: Sequence[Run], image: Path) -> None:
    """`runs` go from the fewest servers to the most."""
    save_figure(partial(_draw, runs), [image])


def _draw(runs: Sequence[Run]) -> Figure:
    figure = titled_figure("What checkpoints cost the GTC fusion code on 100,000 nodes", (8, 3.9))
    axes = figure.subplots()
    axes.set_title(
        f"Simulated: {_load(runs[0])}, on an extrapolated Jaguar with a fitted copy rate",
        color=GREY,
        loc="left",
        size=10,
    )
    servers = [run.summary.servers for run in runs]
    # The fewest servers that leave only the copy.
    hidden = next(run for run in runs if not run.summary.wait_max_s and not run.summary.drain_s)
    for label, slowdown, color, style in _CURVES:
        values = [slowdown(run) for run in runs]
        axes.loglog(servers, values, style, color=color, markersize=5)
        end, marked = (servers[-1], values[-1]), (hidden.summary.servers, slowdown(hidden))
        text = partial(axes.annotate, textcoords="offset points", color=color)
        text(label, end, (9, 0), va="center")
        text(rounded_percent(marked[1]), marked, (2, 8), weight="bold")
    axes.minorticks_off()
    axes.set_xticks(servers, map(str, servers))
    axes.yaxis.set_major_formatter("{x:g}%")
    uplink = rounded_rate(hidden.point.scenario.platform.uplink)
    axes.set(xlabel=f"Staging servers, of {uplink} each", ylabel="Slowdown of the whole run")
    return figure


def _load(run: Run) -> str:
    (output,) = run.point.scenario.workload.outputs
    burst = rounded_size(output.size * run.summary.clients)
    return f"{burst} every {output.every * compute_s(run):g} s"
