"""The arguments of `dartio query`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from .destination import DirectoryArgument

app = typer.Typer()


def _bound_option(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="X", help=f"Only values {meaning}.")


@app.command()
def query(
    directory: DirectoryArgument,
    series: Annotated[str, typer.Argument(metavar="SERIES")],
    step: Annotated[int, typer.Argument(metavar="STEP", min=0, max=2**64 - 1)],
    variable: Annotated[str, typer.Argument(metavar="VARIABLE")],
    least: Annotated[str | None, _bound_option("--min", "of X or more")] = None,
    most: Annotated[str | None, _bound_option("--max", "of X or less")] = None,
    above: Annotated[str | None, _bound_option("--above", "of more than X")] = None,
    below: Annotated[str | None, _bound_option("--below", "of less than X")] = None,
    label: Annotated[
        str | None, typer.Option("--as", metavar="LABEL", help="Use that of index:as=LABEL.")
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .csv or .npy file. By default, print CSV."
        ),
    ] = None,
) -> None:
    """Find an array's values within bounds, and their coordinates.

    It reads only the blocks that can match, by the output of the operator `index`.
    """
    from ..destination.export import save, write_csv
    from ..destination.query import open_index, parse_bound

    given = {"--min": least, "--max": most, "--above": above, "--below": below}
    bounds = [parse_bound(flag, text) for flag, text in given.items() if text is not None]
    if not bounds:
        raise InputError("give a bound: --min, --max, --above or --below")
    if path and (path.suffix.lower() not in (".csv", ".npy") or path.is_dir()):
        raise InputError(f"-o {path}: give a file name that ends in .csv or .npy")
    if path and not path.parent.is_dir():
        raise InputError(f"-o {path}: there is no directory {path.parent}")
    with open_index(directory, series, step, variable, label) as index:
        blocks = index.candidates(bounds)
        matches = index.search(blocks, bounds)
        count = save(matches, index, path) if path else write_csv(matches, index, sys.stdout)
    total = len(index.blocks)
    print(
        f"Matches: {count:,}. Blocks: {len(blocks):,} read, {total - len(blocks):,} skipped.",
        file=sys.stderr,
    )
