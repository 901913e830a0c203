"""What `sweep` and `tune` print when they end."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from dartio_analysis.conditions import Conditions
from dartio_analysis.tradeoffs import Finding

from ..scenario.loading import dump
from ..scenario.platform import SYNTHETIC
from ..scenario.schema import Scenario
from ..terminal import plain_console, two_columns

_TEXT_WIDTH, _NO_FOLDING = 80, 10_000


def cautions(scenario: Scenario) -> list[str]:
    """What a reader must know of the platform before trusting a figure."""
    sources = scenario.platform.sources
    fitted = [key for key, source in sources.items() if source.lower().startswith("fitted")]
    extrapolation = Conditions.parse(dump(scenario)).extrapolation
    notes = [f"The platform's {key} is fitted." for key in fitted]
    if SYNTHETIC in sources.get("operators", ""):
        notes.append(
            "Compression was measured on synthetic data. "
            "For your own, run dartio calibrate with --sample."
        )
    return [extrapolation, *notes] if extrapolation else notes


def print_findings(title: str | None, findings: Sequence[Finding]) -> None:
    console = plain_console()
    if title:
        console.print(title, style="bold")
    for finding in findings:
        console.print(f"\n{finding.heading}", style="bold")
        if finding.figures:
            console.print(two_columns(finding.figures))
        for sentence in finding.sentences:
            console.print(sentence, width=min(console.width, _TEXT_WIDTH))
        for label, text in finding.verbatim.items():
            console.print(f"{label}\n    {text}", soft_wrap=True)
    console.print()


def print_table(title: str, rows: Sequence[Mapping[str, str]], most_rows: int) -> None:
    table = Table(box=box.HORIZONTALS, border_style="dim", padding=(0, 1, 0, 0))
    for heading in rows[0]:
        table.add_column(re.sub(r"(?<=[.-])| ", "\n", heading), justify="right")
    for row in rows[:most_rows]:
        table.add_row(*row.values())
    console = plain_console()
    console.print(title, style="bold", width=min(console.width, _TEXT_WIDTH))
    console.width = _NO_FOLDING  # a wide table is still better than broken values
    console.print(table)
    if len(rows) > most_rows:
        console.print(f"These are the first {most_rows} of {len(rows):,} runs.")


def print_files(paths: Mapping[str, Path]) -> None:
    for label, path in paths.items():
        plain_console().print(f"{label}: {path}", soft_wrap=True)
