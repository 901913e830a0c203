"""`dartio query`: its arguments, and the forms of its answer."""

import csv
import sys
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, BinaryIO, TextIO

import numpy as np
import typer

from ..destination.query import Bound, Index, Matches, open_index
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
    given = {"--min": least, "--max": most, "--above": above, "--below": below}
    bounds = [_parse_bound(flag, text) for flag, text in given.items() if text is not None]
    if not bounds:
        raise InputError("give a bound: --min, --max, --above or --below")
    if path and (path.suffix.lower() not in (".csv", ".npy") or path.is_dir()):
        raise InputError(f"-o {path}: give a file name that ends in .csv or .npy")
    if path and not path.parent.is_dir():
        raise InputError(f"-o {path}: there is no directory {path.parent}")
    with open_index(directory, series, step, variable, label) as index:
        blocks = index.candidates(bounds)
        matches = index.search(blocks, bounds)
        count = _save(matches, index, path) if path else _write_csv(matches, index, sys.stdout)
    total = len(index.blocks)
    print(
        f"Matches: {count:,}. Blocks: {len(blocks):,} read, {total - len(blocks):,} skipped.",
        file=sys.stderr,
    )


def _parse_bound(flag: str, text: str) -> Bound:
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise InputError(f"{flag} {text}: give a number, such as 2.5, -1e9 or inf") from None
    if value.is_nan():
        raise InputError(f"{flag} {text}: no value is more or less than NaN")
    return Bound(
        value, is_lower=flag in ("--min", "--above"), is_strict=flag in ("--above", "--below")
    )


def _save(matches: Iterable[Matches], index: Index, path: Path) -> int:
    """The file appears whole or not at all."""
    try:
        drafts = TemporaryDirectory(dir=path.parent, prefix=".dartio-query-")
    except OSError as error:
        raise InputError(f"-o {path}: cannot write in {path.parent}: {error.strerror}") from None
    with drafts as scratch:
        draft = Path(scratch, "draft")
        if path.suffix.lower() == ".npy":
            with draft.open("wb") as binary:
                count = _write_npy(matches, index, binary)
        else:
            with draft.open("w", newline="") as text:
                count = _write_csv(matches, index, text)
        draft.replace(path)
    return count


def _write_csv(matches: Iterable[Matches], index: Index, file: TextIO) -> int:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*(f"i{d}" for d in range(index.ndim)), "value"])
    count = 0
    for rows in matches:
        writer.writerows(zip(*rows["index"].T.tolist(), rows["value"].tolist(), strict=True))
        count += len(rows)
    return count


def _write_npy(matches: Iterable[Matches], index: Index, file: BinaryIO) -> int:
    """NumPy pads a header so that it can be written again with a greater length."""

    def write_header(count: int) -> None:
        file.seek(0)
        header = {"descr": index.row_type.descr, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)

    write_header(0)
    count = sum(file.write(rows.tobytes()) for rows in matches) // index.row_type.itemsize
    write_header(count)
    return count
