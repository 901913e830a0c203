"""The report's figures. Each has a column for each run, on shared axes so that they compare."""

import base64
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator

from .activity import shares
from .breakdown import Part, blocked_s, breakdown
from .comparison import Comparison
from .results import Result
from .units import rounded_percent, rounded_seconds

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, _SKY, _ORANGE, RED, GREY = "#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#59636e"
_PALE, _SILVER, _GREEN, _PINK = "#dfe6ec", "#8c98a4", "#009e73", "#cc79a7"
PART_COLORS = {
    Part.COPY: BLUE,
    Part.WAIT: RED,
    Part.WAIT_OR_COMMIT: RED,
    Part.WRITE: RED,
    Part.ORDERING: _GREEN,
    Part.OTHERS: _PINK,
    Part.INTERFERENCE: _ORANGE,
    Part.SLACK: _PALE,
    Part.DRAIN: _SILVER,
}
_PHASES = {
    "output": (RED, "blocked in output"),
    "drain": (_SILVER, "waiting for the last drain"),
    "communicate": (_PINK, "communicating, or at the barrier"),
    "compute": (_PALE, "computing"),
}
_MAX_BARS = 256
_MAX_SEPARATE_BARS = 64
_MAX_SERVERS_IN_DETAIL = 16
_MAX_RATE_POINTS = 200
_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.hashsalt": "dartio",
    "text.parse_math": False,  # a $ in a name is a dollar sign
}

Panel = Callable[[Axes, Result], None]


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    x_label: str
    panels: Sequence[Panel]
    applies: Callable[[Result], bool] = lambda _: True

    def draw(self, subject: str, runs: Mapping[str, Result]) -> Figure:
        """`runs` maps each column's heading to its result."""
        title = f"{clipped(subject)}: {self.title}"
        figure = titled_figure(title, (10, 1.4 + 1.7 * len(self.panels)))
        grid = figure.subplots(
            len(self.panels), len(runs), sharex=True, sharey="row", squeeze=False
        )
        for column, (heading, result) in zip(grid.T, runs.items(), strict=True):
            for axes, panel in zip(column, self.panels, strict=True):
                panel(axes, result)
                axes.margins(x=0)
                axes.label_outer()
            column[0].set_title(clipped(heading))
            column[-1].set_xlabel(self.x_label)
        for axes in grid.flat:
            axes.set_ylim(bottom=0)
        _add_legend(figure)
        figure.align_ylabels()
        return figure


def draw_comparison(comparison: Comparison) -> Figure:
    """One run above the other, on one clock."""
    name, runs = clipped(comparison.staged.conditions.name), comparison.runs
    figure = titled_figure(f"{name}: through dartio, and with direct writes", (10, 3.9))
    rows = figure.subplots(len(runs), sharex=True)
    for axes, (heading, result) in zip(rows, runs.items(), strict=True):
        _phases(axes, result)
        slowdown = rounded_percent(breakdown(result).slowdown_pct)
        took = rounded_seconds(result.summary.makespan_s)
        axes.set_title(f"{heading}: {took}, a slowdown of {slowdown}", loc="left")
    rows[-1].set_xlabel("Time (s)")
    rows[-1].set_xlim(0, max(result.summary.steps_s for result in runs.values()))
    _add_legend(figure)
    return figure


def _add_legend(figure: Figure) -> None:
    legend: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(),
        legend,
        loc="outside lower center",
        ncols=len(legend) if len(legend) <= 4 else 3,
    )


def save_figure(draw: Callable[[], Figure], paths: Iterable[Path]) -> None:
    """Draws in the style that all reports share."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = draw()
        # Laying out is the slow part, and would be done again for each format.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        for path in paths:
            figure.savefig(path, metadata={"Date": None})


def styled(draw: Callable[[], Figure]) -> Figure:
    """The same, for a caller that shows the figure itself."""
    with matplotlib.rc_context(_STYLE):
        figure = draw()
        figure.draw_without_rendering()  # which makes the ticks, while the style holds
    return figure


def titled_figure(title: str, size_inches: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size_inches, layout="constrained")
    figure.suptitle(title, x=0.005, ha="left", weight="bold")
    return figure


def save_for_page(draw: Callable[[], Figure], stem: Path) -> str:
    """Writes a PNG and an SVG, and returns the SVG in base 64, for a page to hold."""
    png, svg = stem.with_suffix(".png"), stem.with_suffix(".svg")
    save_figure(draw, [png, svg])
    return base64.b64encode(svg.read_bytes()).decode()


def clipped(text: str, most: int = 52) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def _bar_of_each_client(result: Result) -> "pd.Series[int]":
    """Named by its first rank. Bars that cut across many servers' clients would show a moiré."""
    clients, summary = result.clients, result.summary
    unit, count = "rank", summary.clients
    if summary.clients > _MAX_BARS and summary.servers > _MAX_SERVERS_IN_DETAIL:
        unit, count = "server", summary.servers
    return clients["rank"].groupby(clients[unit] // -(-count // _MAX_BARS)).transform("min")


def _by_rank(result: Result) -> pd.DataFrame:
    """The mean client of each bar, indexed by the bar's first rank."""
    return result.clients.groupby(_bar_of_each_client(result).to_numpy()).mean()


def _stack_bars(axes: Axes, result: Result, layers: Mapping[Part, "pd.Series[float]"]) -> None:
    """`layers` goes from the bottom up."""
    tops = pd.DataFrame(layers).cumsum(axis=1)
    edges = np.append(tops.index, result.summary.clients) - 0.5
    for part in reversed([part for part, layer in layers.items() if layer.any()]):
        axes.stairs(tops[part], edges, fill=True, color=PART_COLORS[part], label=part.lower())
    if len(tops) <= _MAX_SEPARATE_BARS:
        axes.vlines(edges[1:-1], 0, 1, transform=axes.get_xaxis_transform(), color="white")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(False, axis="x")
    axes.set_ymargin(0.2)


def _time_lost(axes: Axes, result: Result) -> None:
    bars = _by_rank(result)
    layers = {
        **blocked_s(result, bars),
        Part.INTERFERENCE: bars["interference_s"],
        Part.DRAIN: bars["drain_s"],
    }
    _stack_bars(axes, result, layers)
    if len(bars) < result.summary.clients:
        worst_s = result.own_loss_s.groupby(_bar_of_each_client(result)).max()
        edges = np.append(worst_s.index, result.summary.clients) - 0.5
        axes.stairs(worst_s, edges, baseline=None, color="black", label="worst rank of a bar")
    axes.set_ylabel("Time lost")
    small = EngFormatter(unit="s")
    axes.yaxis.set_major_formatter(lambda s, _: f"{s:,g} s" if s >= 1 else small(s))


def _phases(axes: Axes, result: Result) -> None:
    edges_s, phases = shares(result)
    tops = 100 * phases[list(_PHASES)].cumsum(axis=1)
    for phase, (color, label) in reversed(_PHASES.items()):
        if phases[phase].max() > 1e-6:
            axes.stairs(tops[phase], edges_s, fill=True, color=color, label=label)
    if _has_samples(result):
        _mark_draining(axes, result)
    axes.set(ylabel="Ranks (%)", ylim=(0, 100))
    axes.grid(False)


def _mark_draining(axes: Axes, result: Result) -> None:
    samples = result.samples
    is_busy = samples[["requests", "pending", "full"]].any(axis=1)
    is_busy |= samples["bytes_pulled"] > samples["bytes_delivered"]
    busy = _mean_server(replace(result, timeline=samples.assign(busy=is_busy)), ["busy"])["busy"]
    label = "data on its way to storage"
    axes.fill_between(busy.index, 92, 100, (busy >= 0.5).tolist(), color=BLUE, lw=0, label=label)


def _mean_server(result: Result, columns: list[str], points: int | None = None) -> pd.DataFrame:
    """Servers sample at moments of their own, so each is interpolated to the first one's."""
    timeline = result.samples.sort_values(["server", "time_s"])
    firsts = np.flatnonzero(np.diff(timeline["server"])) + 1

    def by_server(column: str) -> list[Any]:
        return np.split(timeline[column].to_numpy(dtype=float), firsts)

    samples_s = by_server("time_s")
    times_s = np.unique(np.append(samples_s[0], [0, timeline["time_s"].max()]))
    if points:
        times_s = np.append(times_s[: -1 : -(-len(times_s) // points)], times_s[-1])
    mean = {
        column: sum(map(partial(np.interp, times_s), samples_s, by_server(column))) / len(samples_s)
        for column in columns
    }
    return pd.DataFrame(mean, index=times_s)


def _pool(axes: Axes, result: Result) -> None:
    queues = _mean_server(result, ["full", "pending", "empty"])
    labels = ["full (pulled, not yet stored)", "pending (being pulled)", "empty"]
    colors = [BLUE, _ORANGE, _PALE]
    axes.stackplot(queues.index, queues.to_numpy().T, labels=labels, colors=colors, linewidth=0)
    axes.set_ylabel("Pool\n(buffers)")


def _requests(axes: Axes, result: Result) -> None:
    requests = _mean_server(result, ["requests"])["requests"]
    label = "requests to send, without a buffer"
    axes.fill_between(requests.index, requests, color=RED, linewidth=0, label=label)
    axes.set_ylabel("Waiting\n(requests)")
    if not requests.any():
        note = "No sample found a request waiting for a buffer"
        axes.text(0.5, 0.5, note, transform=axes.transAxes, ha="center", color=GREY)


def _has_samples(result: Result) -> bool:
    return not result.conditions.is_direct and not result.intercepted


def _has_queues(result: Result) -> bool:
    """Transfers that are shorter than the interval between samples leave nothing to draw."""
    in_use = result.samples[["requests", "pending", "full"]]
    return _has_samples(result) and bool(in_use.any(axis=None))


def _throughput(counter: str, color: str, label: str, y_label: str) -> Panel:
    def panel(axes: Axes, result: Result) -> None:
        moved = _mean_server(result, [counter], _MAX_RATE_POINTS)[counter]
        times_s = moved.index.to_numpy()
        rates = np.diff(moved) / np.diff(times_s)
        axes.stairs(rates, times_s, fill=True, color=color, label=label)
        uplink = result.conditions.uplink.line_bytes_per_s
        if uplink <= 100 * rates.max(initial=0):  # or the line would flatten all else
            axes.axhline(uplink, color=GREY, linestyle="--", linewidth=1, label="uplink capacity")
        axes.yaxis.set_major_formatter(EngFormatter(unit="B/s"))
        axes.set_ylabel(y_label)

    return panel


CHARTS = (
    Chart(
        "timeline",
        "what the ranks do",
        "The share of the ranks in each phase. Blocked means inside a call that writes: copying, "
        "waiting or writing directly. The strip on top shows when most servers hold data. "
        "Where the colours end, ranks have finished. A phase that is "
        "shorter than an interval of the plot, about a thousandth of the run, looks lower.",
        "Time (s)",
        [_phases],
        lambda result: result.activity is not None,
    ),
    Chart(
        "clients",
        "time that each rank loses",
        "Totals over the run, without the time spent waiting for other ranks. "
        f"Past {_MAX_BARS} ranks, a bar is the mean of neighbouring ranks, and past "
        f"{_MAX_SERVERS_IN_DETAIL} servers, of whole servers' ranks.",
        "Rank",
        [_time_lost],
        lambda result: result.summary.clients > 1,
    ),
    Chart(
        "queues",
        "queue occupancy at the server",
        "A buffer goes from the empty queue to pending while it is pulled, to full until it is "
        "stored, and back. With several servers, this is their mean. These are samples, which "
        "can miss a short burst.",
        "Time (s)",
        [_pool, _requests],
        _has_queues,
    ),
    Chart(
        "throughput",
        "throughput at the server",
        "Pulls can outrun the uplink until the pool is full. Delivered bytes are verified and "
        "synced at the destination. With several servers, this is their mean.",
        "Time (s)",
        [
            _throughput("bytes_pulled", _SKY, "pulled from clients", "Pulled"),
            _throughput("bytes_delivered", BLUE, "delivered to the destination", "Delivered"),
        ],
        _has_samples,
    ),
)
