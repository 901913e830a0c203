"""The table as one picture: a panel for each case, in its own unit."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import table
from case import Absence, Outcome
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from table import Score, Spread

from dartio_analysis.figures import clipped, save_figure

_COLOURS = {"met": "#0072b2", "missed": "#d55e00", "": "#56b4e9"}
_BASELINE_COLOUR = "#b4bec8"
_PANEL_MARGIN_ROWS = 2.2  # a title and an axis
_ROW_INCHES = 0.32


def _bar(axes: Axes, y: float, spread: Spread, height: float, colour: str) -> None:
    axes.barh(y, spread.median, height, color=colour)
    axes.plot([spread.lower, spread.upper], [y, y], color="#24292f", linewidth=0.8)


def _draw_score(axes: Axes, y: int, score: Score) -> str:
    """Returns the words that go beside it."""
    _bar(axes, y - 0.14, score.measured, 0.44, _COLOURS[score.verdict])
    words = table.number(score.result.median) + score.unit
    if score.baseline:
        _bar(axes, y + 0.24, score.baseline, 0.26, _BASELINE_COLOUR)
        words += f" \N{MULTIPLICATION SIGN} {score.row.against}"
    if score.row.target:
        scale = score.baseline.median if score.baseline else 1
        bounds = [bound * scale for bound in score.row.target.bounds]
        axes.vlines(bounds, y - 0.45, y + 0.45, color="black")
    return words


def _draw_case(axes: Axes, outcome: Outcome) -> None:
    rows = outcome.case.rows
    unit = rows[0].measured.unit
    for y, row in enumerate(rows):
        score = table.score(outcome, row)
        if isinstance(score, Absence):
            words = clipped(f"{score.kind}: {score.reason}", 36)
        elif row.measured.unit != unit:  # it has no place on this axis
            words = table.number(score.result.median) + score.unit
        else:
            words = _draw_score(axes, y, score)
        axes.text(1.02, y, words, transform=axes.get_yaxis_transform(), va="center")
    axes.set_yticks(range(len(rows)), [row.measure for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(f"{{x:,g}} {unit}")
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    axes.set_title(outcome.case.title, weight="bold")


def _draw(outcomes: Sequence[Outcome], note: str) -> Figure:
    heights = [len(outcome.case.rows) + _PANEL_MARGIN_ROWS for outcome in outcomes]
    ends = list(accumulate(heights))
    cut = 1 + min(range(len(ends)), key=lambda i: abs(ends[i] - ends[-1] / 2))
    columns = [column for column in (outcomes[:cut], outcomes[cut:]) if column]
    tallest = max(ends[cut - 1], ends[-1] - ends[cut - 1])
    figure = Figure(figsize=(8 * len(columns), 1.2 + _ROW_INCHES * tallest), layout="constrained")
    figure.suptitle(note.replace("`", ""), fontsize=9)
    halves = figure.subfigures(1, len(columns), squeeze=False)[0]
    for half, column in zip(halves, columns, strict=True):
        ratios = [len(outcome.case.rows) for outcome in column]
        panels = half.subplots(len(column), squeeze=False, height_ratios=ratios)[:, 0]
        for axes, outcome in zip(panels, column, strict=True):
            _draw_case(axes, outcome)
    keys = [
        *(Patch(color=c, label=verdict or "no target") for verdict, c in _COLOURS.items()),
        Patch(color=_BASELINE_COLOUR, label="baseline"),
        Line2D([], [], color="black", marker="|", markersize=12, linestyle="", label="target"),
        Line2D([], [], color="#24292f", linewidth=0.8, label="quartiles"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


def save(outcomes: Sequence[Outcome], note: str, path: Path) -> None:
    save_figure(lambda: _draw(outcomes, note), [path])
