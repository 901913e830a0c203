"""Writes a query's matches as CSV, or as a NumPy file."""

import csv
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TextIO

import numpy as np

from ..errors import InputError
from .query import Index, Matches


def save(matches: Iterable[Matches], index: Index, path: Path) -> int:
    """The file appears whole or not at all."""
    try:
        temporary = TemporaryDirectory(dir=path.parent, prefix=".dartio-query-")
    except OSError as error:
        raise InputError(f"-o {path}: cannot write in {path.parent}: {error.strerror}") from None
    with temporary as scratch:
        staged = Path(scratch, "staged")
        if path.suffix.lower() == ".npy":
            with staged.open("wb") as binary:
                count = _write_npy(matches, index, binary)
        else:
            with staged.open("w", newline="") as text:
                count = write_csv(matches, index, text)
        staged.replace(path)
    return count


def write_csv(matches: Iterable[Matches], index: Index, file: TextIO) -> int:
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
