"""A plan's report: one HTML page, with its figure also as PNG and SVG."""

from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dartio_analysis.figures import BLUE, GREY, RED, clipped, save_for_page, titled_figure
from dartio_analysis.report import figure_directory, templates
from dartio_analysis.units import rounded_number

from ..scenario.loading import dump
from . import wording
from .alternatives import NAMES
from .assumptions import long_time
from .plan import Plan

STYLES = {"none": (RED, "s"), "local": (BLUE, "o"), "spread": ("#009e73", "D")}

_CAUSE_COLORS = {"output": "#e69f00", "failures": "#b4bec8", "staging": "#cc79a7"}


def write_page(plan: Plan, path: Path) -> None:
    directory = figure_directory(path)
    directory.mkdir()
    html = (
        templates()
        .get_template("plan.html.jinja")
        .render(
            name=plan.scenario.name,
            verdict=wording.verdict(plan),
            lead=list(wording.lead(plan)),
            alternatives=wording.alternatives_table(plan),
            winner=1 + plan.options.index(plan.winner),
            svg_base64=save_for_page(partial(draw, plan), directory / "plan"),
            sensitivity=wording.sensitivity_table(plan),
            findings=wording.findings(plan),
            scenario_yaml=dump(plan.winner.scenario),
        )
    )
    path.write_text(html, encoding="utf-8", errors="replace")


def draw(plan: Plan) -> Figure:
    title = f"{clipped(plan.scenario.name)}: node-hours beyond the computation itself"
    figure = titled_figure(title, (10, 4))
    by_cause, by_interval = figure.subplots(1, 2)
    _draw_causes(by_cause, plan)
    _draw_intervals(by_interval, plan)
    for axes in (by_cause, by_interval):
        axes.yaxis.set_major_formatter(lambda hours, _: f"{hours:,.10g}")
        axes.set_ylabel("Node-hours")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, columnspacing=1)
    return figure


def _draw_causes(axes: Axes, plan: Plan) -> None:
    names = [NAMES[option.placement].capitalize() for option in plan.options]
    totals = [0.0] * len(names)
    for cause, color in _CAUSE_COLORS.items():
        hours = [option.extra_node_hours[cause] for option in plan.options]
        axes.bar(names, hours, 0.6, bottom=totals, color=color, label=wording.CAUSES[cause])
        totals = [total + more for total, more in zip(totals, hours, strict=True)]
    for place, total in enumerate(totals):
        axes.text(place, total, rounded_number(total), ha="center", va="bottom")
    axes.set(title="Each at its best", ylim=(0, 1.12 * max(totals) or 1))
    axes.xaxis.grid(visible=False)


def _draw_intervals(axes: Axes, plan: Plan) -> None:
    for best in plan.options:
        color, marker = STYLES[best.placement]
        curve = [o for o in plan.curves[best.placement] if not o.backlog_grows]
        hours = [option.node_hours - best.ideal_node_hours for option in curve]
        label = NAMES[best.placement].capitalize()
        axes.plot(
            [o.interval_s for o in curve], hours, f"{marker}-", color=color, ms=4, label=label
        )
        best_hours = best.node_hours - best.ideal_node_hours
        axes.plot(best.interval_s, best_hours, "o", color=GREY, fillstyle="none", ms=12)
    axes.set(title="At other intervals", xlabel="Computation between checkpoints", xscale="log")
    axes.set_ylim(bottom=0)
    axes.minorticks_off()
    low_s, high_s = axes.get_xlim()
    round_s = [1, 3, 10, 30, 120, 300, 600, 1800, 3600, 3 * 3600, 12 * 3600, 48 * 3600]
    ticks = [float(s) for s in round_s if low_s <= s <= high_s] or [plan.winner.interval_s]
    axes.set_xticks(ticks, map(long_time, ticks))
