"""The steps of a series, and following them as they are written."""

import ctypes
import errno
import math
from typing import NamedTuple, Self

from dartio._library import BEFORE_FIRST, Name, c_string, check, last_error, unsigned
from dartio._session import Session


class Step(NamedTuple):
    number: int
    writers: int  # the ranks of the run that wrote it


class MissedSteps(OSError):  # noqa: N818
    """Steps were removed before the follower came to them. It can go on with the next one."""

    after: int | None  # the step before the gap, or None if there was none
    last: int  # the last one that was missed


class Follower:
    """From Client.follow. Unlike a generator, it can go on after it has raised an exception."""

    def __init__(
        self, session: Session, series: Name, after: int | None, timeout: float | None
    ) -> None:
        if timeout is not None and math.isnan(timeout):
            raise ValueError("the timeout is not a number")
        self._session = session
        self._series = c_string(series)
        self._after = None if after is None else unsigned(after, "after", BEFORE_FIRST - 1)
        self._seconds = -1.0 if timeout is None else max(float(timeout), 0.0)
        self._has_ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Step:
        if self._has_ended:
            raise StopIteration
        after = BEFORE_FIRST if self._after is None else self._after
        number, writers = ctypes.c_uint64(), ctypes.c_uint32()
        result = self._session.next_step(self._series, after, self._seconds, number, writers)
        if result == -errno.ENOENT:
            self._has_ended = True
            raise StopIteration
        if result == -errno.EAGAIN:
            raise TimeoutError(errno.ETIMEDOUT, last_error())
        if result == -errno.EOVERFLOW:
            missed = MissedSteps(errno.EOVERFLOW, last_error())
            missed.after, missed.last, self._after = self._after, number.value, number.value
            raise missed
        check(result)
        step = Step(number.value, writers.value)
        self._after = step.number
        return step
