"""What `simulate` and `emulate` print when they end."""

from pathlib import Path

from dartio_analysis.bottleneck import diagnose
from dartio_analysis.breakdown import breakdown
from dartio_analysis.headlines import headlines
from dartio_analysis.results import Result

from ..terminal import column_of_sums, plain_console, two_columns


def print_summary(result: Result, directory: Path) -> None:
    console = plain_console()
    console.print(f"{result.conditions.name}, {result.provenance}", style="bold")
    console.print(two_columns(headlines(result.summary)))
    console.print(column_of_sums(breakdown(result).rows()))
    console.print(diagnose(result).sentence, width=min(console.width, 80))
    if result.extrapolation:
        console.print(result.extrapolation, style="bold", width=min(console.width, 80))
    console.print(f"Result: {directory}\n", soft_wrap=True)
