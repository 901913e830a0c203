"""Predicted against measured, and each scenario's error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .figures import BLUE, GREY, save_figure, titled_figure
from .validation import (
    MEDIAN_WAIT_BOUND_PCT,
    NOTABLE_WAIT_PCT,
    WORST_MAKESPAN_BOUND_PCT,
    Comparison,
)

_BAND = "#dcecf7"
_BAND_PCT = min(WORST_MAKESPAN_BOUND_PCT, MEDIAN_WAIT_BOUND_PCT)


@dataclass(frozen=True)
class _Quantity:
    name: str
    measured_s: Sequence[float]
    predicted_s: Sequence[float]
    errors_pct: Sequence[float | None]


def save(cases: Sequence[Comparison], paths: Iterable[Path]) -> None:
    save_figure(lambda: _draw(cases), paths)


def _draw(cases: Sequence[Comparison]) -> Figure:
    def quantity_of(name: str, key: str) -> _Quantity:
        values = attrgetter(f"measured.{key}_s", f"predicted.{key}_s", f"{key}_error_pct")
        return _Quantity(name, *zip(*map(values, cases), strict=True))

    makespan, wait = quantity_of("Makespan", "makespan"), quantity_of("Wait per client", "wait")
    figure = titled_figure(f"The model against the runtime, in {len(cases)} scenarios", (10, 9))
    grid = figure.add_gridspec(2, 3, width_ratios=[1.45, 1, 1])
    for index, quantity in enumerate([makespan, wait]):
        _scatter(figure.add_subplot(grid[index, 0]), quantity)
        errors = figure.add_subplot(grid[:, 1 + index])
        _errors(errors, quantity)
        errors.set_yticks(range(len(cases)), [case.name for case in cases])
        errors.tick_params(labelleft=index == 0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _scatter(axes: Axes, quantity: _Quantity) -> None:
    times_s = [*quantity.measured_s, *quantity.predicted_s]
    ends_s = 0.85 * min(times_s), 1.08 * max(times_s)
    low, high = ([end * (1 + sign * _BAND_PCT / 100) for end in ends_s] for sign in (-1, 1))
    axes.fill_between(ends_s, low, high, color=_BAND, label=f"within {_BAND_PCT}%")
    axes.plot(ends_s, ends_s, color=GREY, linewidth=1, label="exact")
    points = quantity.measured_s, quantity.predicted_s
    axes.plot(*points, "o", color=BLUE, alpha=0.75, clip_on=False, label="a scenario")
    axes.set(xlim=ends_s, ylim=ends_s, title=quantity.name)
    axes.set(xlabel="Measured (s)", ylabel="Predicted (s)")


def _errors(axes: Axes, quantity: _Quantity) -> None:
    axes.axvspan(-_BAND_PCT, _BAND_PCT, color=_BAND, zorder=0)
    axes.axvline(0, color=GREY, linewidth=1)
    for row, error_pct in enumerate(quantity.errors_pct):
        if error_pct is None:
            note = f"under {NOTABLE_WAIT_PCT}% of compute"
            place = axes.get_yaxis_transform()
            axes.text(0.5, row, note, transform=place, ha="center", va="center", fontsize=8,
                      color=GREY, backgroundcolor="white")  # fmt: skip
        else:
            axes.plot(error_pct, row, "o", color=BLUE)
    axes.margins(x=0.08)
    axes.set_ylim(len(quantity.errors_pct) - 0.5, -0.5)
    axes.set(title=quantity.name, xlabel="Error of the prediction (%)")
