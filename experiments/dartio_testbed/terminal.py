"""What the user sees while a run goes on, and when it ends."""

import time
from collections.abc import Mapping, Sequence
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.table import Table

from dartio_analysis.units import rounded_number, rounded_seconds

_REFRESH_S = 0.1
_LINE_EVERY_S = 30
_WORTH_TELLING_S = 10


def plain_console(*, stderr: bool = False) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def rough_duration(seconds: float) -> str:
    for unit, unit_s in (("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{rounded_number(round(seconds / unit_s))} {unit}"
    return rounded_seconds(seconds)


class ProgressBar:
    """Drawn on stderr when that is a terminal. A pipe gets a line now and then, in a long run.

    It has no thread, because the launchers fork.
    """

    def __init__(self, name: str, total: int | None, unit: str = "step") -> None:
        console = plain_console(stderr=True)
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TextColumn(unit + " {task.completed}" + ("/{task.total}" if total else "")),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[left]}"),
            progress.TextColumn("{task.fields[activity]}", style="dim"),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._display.add_task(name, total=total, activity="", left="")
        self._unit = unit
        self._drawn_s = 0.0
        self._started_s = self._printed_s = time.monotonic()

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def show(self, activity: str, steps_done: int | None = None) -> None:
        self._display.update(self._task, completed=steps_done, activity=activity)
        self._display.tasks[0].finished_time = None  # the clock runs on through the last drain
        now_s = time.monotonic()
        if now_s - self._drawn_s < _REFRESH_S:
            return
        self._drawn_s = now_s
        left = self._time_left(now_s)
        self._display.update(self._task, left=left, refresh=True)
        if left and self._display.disable and now_s - self._printed_s >= _LINE_EVERY_S:
            self._printed_s = now_s
            task = self._display.tasks[0]
            line = f"{task.description}: {self._unit} {task.completed}/{task.total}, {left}"
            self._display.console.print(line, soft_wrap=True)

    def _time_left(self, now_s: float) -> str:
        """At the mean pace so far. The recent pace swings between steps with and without output."""
        task = self._display.tasks[0]
        if not task.total or not task.completed:
            return ""
        left_s = (now_s - self._started_s) * (task.total / task.completed - 1)
        return f"about {rough_duration(round(left_s))} left" if left_s >= _WORTH_TELLING_S else ""


def column_of_sums(rows: Sequence[tuple[str, str, str]]) -> Table:
    """The last row is the sum of the others."""
    table = Table(box=None, show_header=False, padding=(0, 1, 0, 2))
    table.add_column()
    for _ in range(2):
        table.add_column(justify="right")
    for row in rows[:-1]:
        table.add_row(*row)
    label, *sums = rows[-1]
    table.add_row(f"= {label}", *sums, style="bold")
    return table


def two_columns(figures: Mapping[str, str | None]) -> Table:
    cells = [(label, value) for label, value in figures.items() if value]
    half = -(-len(cells) // 2)
    table = Table(box=box.HORIZONTALS, show_header=False, border_style="dim")
    for _ in range(2):
        table.add_column()
        table.add_column(justify="right", style="bold")
    for row in range(half):
        table.add_row(*(text for cell in cells[row::half] for text in cell))
    return table
