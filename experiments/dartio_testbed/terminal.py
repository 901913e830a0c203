"""What the user sees while a run goes on, and when it ends."""

import time
from collections.abc import Mapping
from typing import Self

from rich import box, progress
from rich.console import Console
from rich.table import Table

_REFRESH_S = 0.1


def plain_console(*, stderr: bool = False) -> Console:
    # Names and paths are the user's text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class ProgressBar:
    """Drawn on stderr when that is a terminal. It has no thread, because the launchers fork."""

    def __init__(self, name: str, total: int | None, unit: str = "step") -> None:
        console = plain_console(stderr=True)
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", style="bold", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TextColumn(unit + " {task.completed}" + ("/{task.total}" if total else "")),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[activity]}", style="dim"),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._display.add_task(name, total=total, activity="")
        self._drawn_s = 0.0

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def show(self, activity: str, steps_done: int | None = None) -> None:
        self._display.update(self._task, completed=steps_done, activity=activity)
        self._display.tasks[0].finished_time = None  # the clock runs on through the last drain
        if time.monotonic() - self._drawn_s >= _REFRESH_S:
            self._drawn_s = time.monotonic()
            self._display.refresh()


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
