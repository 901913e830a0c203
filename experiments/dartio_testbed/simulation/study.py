"""The directory that `sweep` or `tune` writes: a table of runs, and a report on them."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..interrupts import uninterrupted
from ..output import OutputDirectory

REPORT = "report.html"

_FIGURES = "report-figures"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(rows[0])
        table.writerows(map(_cell, row.values()) for row in rows)


def publish(output: OutputDirectory, staged: Path, outdated: Iterable[Path] = ()) -> None:
    """Moves the files of `staged` in, and leaves anything the user put beside them."""
    figures = output.directory / _FIGURES
    with uninterrupted():
        figures.mkdir(exist_ok=True)
        for path in [*outdated, *figures.glob("curves-*.png"), *figures.glob("curves-*.svg")]:
            path.unlink(missing_ok=True)
        for path in [path for path in staged.rglob("*") if path.is_file()]:
            path.replace(output.directory / path.relative_to(staged))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return round(value, 9)
    # An apostrophe keeps a spreadsheet from running the user's text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
