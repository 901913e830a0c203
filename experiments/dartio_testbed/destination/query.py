"""Searches an array by its min/max index. dartio-blocks reads and checks the blocks."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, RunError
from ..processes import failure_of, find_program

Boxes = NDArray[np.int64]  # box, corner (the first, and the one past the last), dimension
Matches = NDArray[np.void]  # of Index.row_type
_BAND_ELEMENTS = 2**18
_MAX_DIMS = 16
_PAST_INTEGERS = Decimal(2**65)


@dataclass(frozen=True)
class Bound:
    value: Decimal
    is_lower: bool
    is_strict: bool

    def admits(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Integers are compared exactly. For reals, the bound is first rounded to their type."""
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                limit = values.dtype.type(float(self.value))
        else:
            values = values.view(np.uint8) if values.dtype.kind == "b" else values
            near = max(-_PAST_INTEGERS, min(self.value, _PAST_INTEGERS))
            limit = math.floor(near) if self.is_lower == self.is_strict else math.ceil(near)
            held = np.iinfo(values.dtype)
            if not held.min <= limit <= held.max:
                return np.full(values.shape, self.is_lower == (limit < held.min))
            limit = values.dtype.type(limit)
        if self.is_lower:
            return np.asarray(values > limit if self.is_strict else values >= limit)
        return np.asarray(values < limit if self.is_strict else values <= limit)

    def rounded_to_bfloat16(self) -> "Bound":
        """To 8 bits, or fewer below 2^-126. Ties go to the even one."""
        value = float(self.value)
        if abs(value) >= 2.0**128:
            return self
        unit = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
        return replace(self, value=Decimal(round(value / unit) * unit))


def parse_bound(flag: str, text: str) -> Bound:
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise InputError(f"{flag} {text}: give a number, such as 2.5, -1e9 or inf") from None
    if value.is_nan():
        raise InputError(f"{flag} {text}: no value is more or less than NaN")
    return Bound(
        value, is_lower=flag in ("--min", "--above"), is_strict=flag in ("--above", "--below")
    )


class _Reader:
    """Talks to dartio-blocks, whose source says how."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._requests, self._answers, self._errors = process.stdin, process.stdout, process.stderr

    def send(self, *dimensions: Sequence[int]) -> None:
        message = np.zeros((len(dimensions), _MAX_DIMS), np.uint64)
        message[:, : len(dimensions[0])] = dimensions
        with suppress(BrokenPipeError):  # the next answer says why
            os.write(self._requests.fileno(), message.tobytes())

    def receive_number(self) -> int:
        return int.from_bytes(self.receive(8), sys.byteorder)

    def receive(self, size_bytes: int) -> bytes:
        data = self._answers.read(size_bytes)
        if len(data) == size_bytes:
            return data
        stderr = self._errors.read()
        raise failure_of("dartio-blocks", self._process.wait(), stderr)


class Index:
    """Of one variable. After a `select`, it covers the selection alone."""

    def __init__(self, entry: dict[str, Any], reader: _Reader) -> None:
        self._reader = reader
        self._is_bfloat16 = entry["type"] == "bfloat16"  # which NumPy lacks, and float32 holds
        self._dtype = np.dtype(np.float32 if self._is_bfloat16 else entry["type"])
        self._origin = np.array(entry["origin"], np.int64)
        self._stride = np.array(entry["stride"], np.int64)
        reader.send(entry["origin"], entry["shape"], entry["stride"])
        self.ndim = len(entry["shape"])
        self.row_type = np.dtype([("index", np.int64, (self.ndim,)), ("value", self._dtype)])
        blocks = entry["blocks"]
        starts_and_counts = np.array([(b["start"], b["count"]) for b in blocks], np.int64)
        self.blocks: Boxes = starts_and_counts.reshape(len(blocks), 2, self.ndim).cumsum(axis=1)
        self._minima = np.array([block["min"] for block in blocks], object).astype(self._dtype)
        self._maxima = np.array([block["max"] for block in blocks], object).astype(self._dtype)

    def candidates(self, bounds: Sequence[Bound]) -> Boxes:
        bounds = self._rounded(bounds)
        possible = [b.admits(self._maxima if b.is_lower else self._minima) for b in bounds]
        chosen: Boxes = self.blocks[np.all(possible, axis=0)]
        return chosen

    def search(self, blocks: Boxes, bounds: Sequence[Bound]) -> Iterator[Matches]:
        """In the array's C order, as numpy.argwhere has them."""
        bounds = self._rounded(bounds)
        for band in _bands(blocks):
            rows = np.concatenate([self._search_box(start, end, bounds) for start, end in band])
            yield rows[np.lexsort(rows["index"].T[::-1])] if self.ndim else rows

    def _rounded(self, bounds: Sequence[Bound]) -> Sequence[Bound]:
        return [bound.rounded_to_bfloat16() for bound in bounds] if self._is_bfloat16 else bounds

    def _receive_values(self, count: int) -> NDArray[Any]:
        if not self._is_bfloat16:
            return np.frombuffer(self._reader.receive(count * self._dtype.itemsize), self._dtype)
        halves = np.frombuffer(self._reader.receive(count * 2), np.uint16)
        return (halves.astype(np.uint32) << 16).view(np.float32)

    def _search_box(self, start: Boxes, end: Boxes, bounds: Sequence[Bound]) -> Matches:
        first, count = self._origin + start * self._stride, (end - start).tolist()
        self._reader.send(start.tolist(), count)
        values = self._receive_values(math.prod(count))
        matching = np.all([bound.admits(values) for bound in bounds], axis=0)
        rows = np.empty(np.count_nonzero(matching), self.row_type)
        rows["index"] = first + np.argwhere(matching.reshape(count)) * self._stride
        rows["value"] = values[matching]
        return rows


def _bands(boxes: Boxes) -> Iterator[Boxes]:
    """Cuts boxes into groups that fit in memory, each before the next in the array's C order."""
    if not len(boxes):
        return
    starts, ends = boxes[:, 0], boxes[:, 1]
    if (ends - starts).prod(axis=1).sum() <= _BAND_ELEMENTS:
        yield boxes
        return
    low, high = starts.min(axis=0), ends.max(axis=0)
    slowest = np.flatnonzero(high - low > 1)[0]
    cut = low[slowest] + (high[slowest] - low[slowest]) // 2
    front, back = boxes[starts[:, slowest] < cut], boxes[ends[:, slowest] > cut]
    front[:, 1, slowest] = front[:, 1, slowest].clip(max=cut)
    back[:, 0, slowest] = back[:, 0, slowest].clip(min=cut)
    yield from _bands(front)
    yield from _bands(back)


@contextmanager
def open_index(
    directory: Path, series: str, step: int, variable: str, label: str | None
) -> Iterator[Index]:
    suffix = f"{label}.index.json" if label else "index.json"
    command = [find_program("dartio-blocks"), f"--dir={directory}", f"--suffix={suffix}"]
    command += [f"--series={series.rstrip('/')}", f"--step={step}", f"--variable={variable}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            yield _load(directory / series / f"{step}.{suffix}", variable, _Reader(process))
        finally:
            process.kill()


def _load(path: Path, variable: str, reader: _Reader) -> Index:
    step_version = reader.receive_number()
    text = reader.receive(reader.receive_number())
    try:
        document = json.loads(text)
        if document["version"] != step_version:
            raise RunError(f"{path} is out of date: it was made of another version of the step")
        variables = document["variables"]
        if variable not in variables:
            covered = ", ".join(map(repr, variables)) or "nothing"
            raise InputError(f"{path} does not cover {variable!r}; it covers {covered}")
        return Index(variables[variable], reader)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise RunError(f"{path} is damaged") from None
