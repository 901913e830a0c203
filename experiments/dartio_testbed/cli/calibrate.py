"""`dartio calibrate` and its arguments."""

from pathlib import Path
from typing import Annotated

import typer

from ..emulation import calibrate as calibrator

app = typer.Typer()


@app.command()
def calibrate(
    path: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PLATFORM.yaml", help="A new file, or an earlier calibration."
        ),
    ],
    provider: Annotated[
        str, typer.Option(metavar="NAME", help="The libfabric provider to measure.")
    ] = "tcp",
    rounds: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Take the median of N runs of a probe.")
    ] = 3,
    sample: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One of your outputs, on which to measure compression."),
    ] = None,
) -> None:
    """Measure this machine with the real runtime, and write a platform file.

    The disk that is measured is the one that holds the file.
    """
    calibrator.calibrate(path, provider, rounds, sample)
