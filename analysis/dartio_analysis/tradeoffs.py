"""The page of a sweep or a tuning: findings, curves of one figure against another, and a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from .figures import GREY, RED, clipped, save_for_page, titled_figure
from .report import figure_directory, templates

MAX_CURVES = 7

# Okabe and Ito's palette, and a marker for each so that the curves differ in grey too.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#1f2328")
_MARKERS = "osD^vph"
_BLACK = "#1f2328"
_GROWS, _CHOSEN = "backlog grows", "this configuration"
_DIRECT = "direct writes"
_LOGARITHMIC_FROM = 12  # times the least value
_TICK_CHARACTERS = 54  # what an axis has room for


@dataclass(frozen=True)
class Point:
    x: float
    x_text: str
    y: float
    backlog_grows: bool = False
    chosen: bool = False


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    curves: Mapping[str, Sequence[Point]]  # by label; a lone curve may have an empty one
    budget: float | None = None
    x_limit: tuple[float, str] | None = None  # past which the platform has no room, and why
    ordered: bool = True  # whether there is anything between two values of x
    from_zero: bool = True
    # What direct writes give: one value for the whole plot, or points for each curve's label.
    direct: float | Mapping[str, Sequence[Point]] | None = None


@dataclass(frozen=True)
class PlotSet:
    """One image: plots that share a legend."""

    title: str
    caption: str
    plots: Sequence[Plot]

    def draw(self) -> Figure:
        return _draw(self)

    def save(self, stem: Path) -> str:
        return save_for_page(self.draw, stem)


@dataclass(frozen=True)
class Finding:
    heading: str
    sentences: Sequence[str] = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    verbatim: Mapping[str, str] = field(default_factory=dict)  # text to copy, under its label


@dataclass(frozen=True)
class Page:
    title: str
    tag: str  # how the figures were come by
    lead: str
    findings: Sequence[Finding]
    plot_sets: Sequence[PlotSet]
    table_caption: str
    rows: Sequence[Mapping[str, str]]
    scenario_caption: str
    scenario_yaml: str

    def write(self, path: Path) -> None:
        """The page holds its figures, which also go beside it as PNG and SVG."""
        directory = figure_directory(path)
        directory.mkdir()
        images = [
            (plot_set, plot_set.save(directory / f"curves-{number}"))
            for number, plot_set in enumerate(self.plot_sets, start=1)
        ]
        html = templates().get_template("tradeoffs.html.jinja").render(page=self, images=images)
        path.write_text(html, encoding="utf-8", errors="replace")


def _draw(plot_set: PlotSet) -> Figure:
    rows = -(-len(plot_set.plots) // 2)
    figure = titled_figure(clipped(plot_set.title, 100), (10, 0.9 + 2.7 * rows))
    legend: dict[str, Artist] = {}
    labels = list(dict.fromkeys(label for plot in plot_set.plots for label in plot.curves))
    for index, plot in enumerate(plot_set.plots, start=1):
        axes = figure.add_subplot(rows, 2, index)
        for number, (label, points) in enumerate(plot.curves.items()):
            aside = 0 if plot.ordered else 0.08 * (number - (len(plot.curves) - 1) / 2)
            shifted = [replace(point, x=point.x + aside) for point in points]
            legend |= _draw_curve(axes, labels.index(label), label, shifted, joined=plot.ordered)
        legend |= _draw_direct(axes, plot, labels)
        _scale(axes, plot)
        legend |= _draw_limits(axes, plot)
    if legend:
        curves_first = sorted(legend, key=lambda label: label in (_GROWS, _CHOSEN))
        legend = {label: legend[label] for label in curves_first}
        columns = max(1, min(len(legend), 110 // (max(map(len, legend)) + 6)))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=columns)
    return figure


def _draw_curve(
    axes: Axes, number: int, label: str, points: Sequence[Point], *, joined: bool
) -> dict[str, Artist]:
    def mark(these: Sequence[Point], marker: str, **style: Any) -> Line2D:
        ordered = sorted(these, key=lambda point: point.x)
        xs, ys = [point.x for point in ordered], [point.y for point in ordered]
        return axes.plot(xs, ys, marker, clip_on=False, **style)[0]

    line = mark(points, _MARKERS[number] + "-" * joined, color=_COLORS[number], markersize=5)
    legend: dict[str, Artist] = {clipped(label, 90): line} if label else {}
    if growing := [point for point in points if point.backlog_grows]:
        legend[_GROWS] = mark(growing, "x", color=RED, markersize=11, zorder=1.9)
    if chosen := [point for point in points if point.chosen]:
        legend[_CHOSEN] = mark(chosen, "o", color=_BLACK, fillstyle="none", ms=13)
    return legend


def _draw_direct(axes: Axes, plot: Plot, labels: Sequence[str]) -> dict[str, Artist]:
    """Curves that share their direct writes share a black line. Others have one in their colour."""
    if plot.direct is None:
        return {}
    style: Any = {"linestyle": ":", "linewidth": 2}
    lines = _direct_lines(plot)
    for label, line in lines.items():
        color = _COLORS[labels.index(label)] if len(set(lines.values())) > 1 else _BLACK
        xs, ys = zip(*line, strict=True)
        if len(set(ys)) == 1:
            axes.axhline(ys[0], color=color, **style)
        else:
            axes.plot(xs, ys, color=color, **style)
    return {_DIRECT: Line2D([], [], color=_BLACK, **style)}


def _direct_lines(plot: Plot) -> dict[str, tuple[tuple[float, float], ...]]:
    if isinstance(plot.direct, Mapping):
        return {label: tuple(sorted((p.x, p.y) for p in ps)) for label, ps in plot.direct.items()}
    return {} if plot.direct is None else {"": ((0, plot.direct),)}


def _draw_limits(axes: Axes, plot: Plot) -> dict[str, Artist]:
    legend: dict[str, Artist] = {}
    if plot.budget is not None:
        legend["budget"] = axes.axhline(plot.budget, color=GREY, linestyle="--", linewidth=1)
    left, right = axes.get_xlim()
    if plot.x_limit and plot.x_limit[0] < right:
        limit, label = plot.x_limit
        legend[label] = axes.axvspan(max(limit, left), right, color="#fde3cf", zorder=0)
        axes.set_xlim(left, right)
    return legend


def _scale(axes: Axes, plot: Plot) -> None:
    points = [point for curve in plot.curves.values() for point in curve]
    ys = [point.y for point in points] + ([] if plot.budget is None else [plot.budget])
    ys += [y for line in _direct_lines(plot).values() for _, y in line]
    logarithmic = plot.ordered and _is_wide([point.x for point in points], _LOGARITHMIC_FROM)
    if logarithmic:
        axes.set_xscale("log")
    if _is_wide(ys, 3 * _LOGARITHMIC_FROM):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=[1] if _is_wide(ys, 1000) else [1, 3]))
    elif plot.from_zero:
        axes.set_ylim(min(0, *ys), 1.08 * max(ys) or 1)
    elif not _is_wide(ys, 1.01):  # or rounding noise would fill the plot
        axes.set_ylim(0.995 * min(ys), 1.005 * max(ys))
    if not plot.ordered:
        axes.set_xmargin(0.2)
    axes.yaxis.set_major_formatter(lambda y, _: f"{y:,.10g}")
    axes.minorticks_off()
    ticks = _ticks({point.x: clipped(point.x_text, 20) for point in points}, logarithmic)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel=clipped(plot.x_label), ylabel=plot.y_label)


def _is_wide(values: Sequence[float], ratio: float) -> bool:
    return min(values) > 0 and max(values) >= ratio * min(values)


def _ticks(texts: Mapping[float, str], logarithmic: bool) -> dict[float, str]:
    """The values that were run, leaving out those whose labels would touch, but not the ends."""
    place = {x: math.log(x) if logarithmic else x for x in sorted(texts)}
    per_character = (max(place.values()) - min(place.values())) / _TICK_CHARACTERS
    ticks: dict[float, str] = {}
    free_from = -math.inf
    for x, middle in place.items():
        half_width = (len(texts[x]) + 2) / 2 * per_character
        if middle - half_width >= free_from:
            ticks[x], free_from = texts[x], middle + half_width
        elif x == max(place):
            ticks.popitem()
            ticks[x] = texts[x]
    return ticks
