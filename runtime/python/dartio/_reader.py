"""The calls that read a complete step's typed arrays."""

import ctypes
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dartio._library import (
    TYPES,
    Dims,
    Name,
    NameVisitor,
    RawInfo,
    RawSummary,
    c,
    c_string,
    unsigned,
)
from dartio._memory import Data
from dartio._session import Session

if TYPE_CHECKING:
    import numpy as np


class Variable(NamedTuple):
    """A global array. A scalar's shape is ()."""

    dtype: "np.dtype[Any]"
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Summary:
    """Of the elements that were written. NaNs are counted, and left out of the rest."""

    count: int
    nans: int
    min: int | float | None  # None if there is no number, or the type is complex
    max: int | float | None
    sum: int | float | complex


class ArrayReader:
    """A part of Client."""

    _session: Session

    def get(
        self,
        series: Name,
        step: int,
        name: str,
        start: Dims | None = None,
        count: Dims | None = None,
        out: "Data | None" = None,
    ) -> Any:
        """Any box of a global array, whichever ranks wrote it.

        `start` defaults to the origin, and `count` to the shape of `out`, or else to all the rest.
        """
        from dartio import _arrays

        if out is None:
            dtype, shape = self.inquire(series, step, name)
            start = (
                (0,) * len(shape) if start is None else _arrays.sizes(start, "start", len(shape))
            )
            if count is None:
                count = [max(size - first, 0) for size, first in zip(shape, start, strict=True)]
            box = _arrays.blank(dtype, _arrays.sizes(count, "count", len(shape)))
            self.get(series, step, name, start, out=box)
            return box if shape else box[()]

        target = _arrays.writable_view(out)
        if count is not None and _arrays.sizes(count, "count", target.ndim) != target.shape:
            raise ValueError(f"count is {count}, but out has the shape {target.shape}")
        landing = _arrays.landing_for(target)
        self._call(
            c.dart_get,
            *_place(series, step, name),
            _arrays.code_of(landing),
            landing.ndim,
            _arrays.c_sizes(start, "start", landing.ndim),
            _arrays.c_sizes(landing.shape, "count", landing.ndim),
            landing.ctypes.data,
        )
        if landing is not target:
            target[...] = landing
        return out

    def inquire(self, series: Name, step: int, name: str) -> Variable:
        from dartio import _arrays

        info = RawInfo()
        self._call(c.dart_inquire, *_place(series, step, name), info)
        return Variable(_arrays.dtype_of(info.type), tuple(info.shape[: info.ndim]))

    def summary(self, series: Name, step: int, name: str) -> Summary:
        """From what writers with `operators="summary"` attached. It reads no elements."""
        raw = RawSummary()
        self._call(c.dart_get_summary, *_place(series, step, name), raw)
        kind = TYPES[raw.type]
        least, greatest, total = raw.min, raw.max, raw.sum
        if "int" in kind or kind == "bool":
            least, greatest = raw.exact_min, raw.exact_max
            total = (raw.exact_sum_high << 64) + raw.exact_sum_low
        if kind == "uint64":
            least, greatest = least % 2**64, greatest % 2**64
        if "complex" in kind:
            total = complex(raw.sum, raw.sum_imaginary)
        if math.isnan(raw.min):
            least = greatest = None
        return Summary(raw.count, raw.nans, least, greatest, total)

    def variables(self, series: Name, step: int) -> list[str]:
        """The names of a step's variables, in order. It asks every rank's file."""
        return self._names(c.dart_list_variables, *_place(series, step))

    def get_attribute(self, series: Name, step: int, name: str, variable: str | None = None) -> Any:
        """Text, a number or a vector: of a variable, or else of the step."""
        from dartio import _arrays

        place = _place(series, step, variable or "", name)
        code, count = ctypes.c_int(), ctypes.c_size_t()
        self._call(c.dart_inquire_attribute, *place, code, count)
        values = _arrays.blank_attribute(code.value, count.value)
        self._call(c.dart_get_attribute, *place, code, count, values.ctypes.data)
        return _arrays.decode_attribute(code.value, values)

    def attributes(self, series: Name, step: int, variable: str | None = None) -> dict[str, Any]:
        """All attributes of a variable, or else of the step. It asks every rank's file."""
        names = self._names(c.dart_list_attributes, *_place(series, step, variable or ""))
        return {name: self.get_attribute(series, step, name, variable) for name in names}

    def _names(self, function: Callable[..., int], *place: object) -> list[str]:
        """ctypes swallows what a callback raises, and Ctrl-C would lose a name. So the callback
        runs no Python code: it is list.insert, and its context is the index."""
        names: list[bytes] = []
        self._call(function, *place, NameVisitor(names.insert), sys.maxsize)
        return [os.fsdecode(name) for name in names]

    def _call(self, function: Callable[..., int], *arguments: object) -> int:
        return self._session.call(function, self._session.pointer, *arguments)


def _place(series: Name, step: int, *names: str) -> tuple[object, ...]:
    return c_string(series), unsigned(step, "step"), *map(c_string, names)
