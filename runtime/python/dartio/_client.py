"""The calls that concern a whole client."""

import contextlib
import ctypes
import errno
import io
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from types import TracebackType
from typing import BinaryIO, Literal, Self, Unpack, overload

from dartio._library import PHASES, UINT64_MAX, Name, RawStats, c, c_string, unsigned
from dartio._memory import Data, address, blank_bytes, pin
from dartio._options import Options, option_string
from dartio._reader import ArrayReader
from dartio._session import Session
from dartio._steps import Follower, Step
from dartio._stream import Stream

READ_ATTEMPTS = 8


@dataclass(frozen=True)
class Stats:
    """Totals since the client was made."""

    bytes_written: int
    streams_committed: int
    streams_failed: int
    wait_s: float  # blocked for buffer space, summed over threads
    commit_lag_max_s: float  # the longest time from a close to its commit


class Client(ArrayReader):
    """Allocates the buffer and joins a server. Threads may share a client."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._session = Session()
        self._exception_at_init = sys.exception()
        self._session.join(option_string(options))
        rank, ranks = ctypes.c_uint32(), ctypes.c_uint32()
        self._call(c.dart_get_rank, rank, ranks)
        self._rank, self._ranks = rank.value, ranks.value

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._session.finalize(_is_failure(exception))
        except OSError as error:
            if exception is None or not _is_failure(exception):
                raise
            exception.add_note(f"dartio also failed: {error.strerror}")

    def close(self) -> None:
        """Waits for every committed stream. Raises OSError if any failed or was left open.

        During an exception, as in a `finally`, it tells followers that the program died.
        """
        exception = sys.exception()
        self._session.finalize(exception is not self._exception_at_init and _is_failure(exception))

    @property
    def closed(self) -> bool:
        return self._session.closed

    @property
    def rank(self) -> int:
        """From the options, or else from the launcher."""
        return self._rank

    @property
    def ranks(self) -> int:
        return self._ranks

    @overload
    def open(self, name: Name, mode: Literal["wb"] = "wb") -> Stream: ...

    @overload
    def open(self, name: Name, mode: Literal["rb"]) -> BinaryIO: ...

    def open(self, name: Name, mode: str = "wb") -> Stream | BinaryIO:
        """Starts the file `name`, a path relative to the destination.

        With "rb" it fetches the whole of a committed file, so that all reads see one version.
        """
        if mode == "rb":
            return io.BufferedReader(io.BytesIO(self.read(name)))
        if mode != "wb":
            raise ValueError(f"the mode is 'wb' or 'rb', not {mode!r}; for text, io.TextIOWrapper")
        transfer = self._session.open(c.dart_open, c_string(name))
        return Stream(self._session, transfer, os.fsdecode(name))

    def open_step(self, series: Name, step: int) -> Stream:
        """Starts this rank's part of a step: the file SERIES/STEP/RANK."""
        transfer = self._session.open(c.dart_open_step, c_string(series), unsigned(step, "step"))
        return Stream(self._session, transfer, f"{os.fsdecode(series)}/{step}")

    def latest_step(self, series: Name, at_most: int | None = None) -> Step | None:
        """The newest step that every rank of one run has committed, if there is one."""
        limit = UINT64_MAX if at_most is None else unsigned(at_most, "at_most")
        step, writers = ctypes.c_uint64(), ctypes.c_uint32()
        try:
            self._call(c.dart_latest_step, c_string(series), limit, step, writers)
        except FileNotFoundError:
            return None
        return Step(step.value, writers.value)

    def follow(
        self, series: Name, after: int | None = None, timeout: float | None = None
    ) -> Iterator[Step]:
        """Each complete step above `after`, as it comes, until the writers have finalized.

        Raises OSError with EOWNERDEAD if they died, TimeoutError if `timeout` seconds pass without
        a step, and MissedSteps if steps are gone. The same iterator can go on after those.
        """
        return Follower(self._session, series, after, timeout)

    def size(self, name: Name) -> int:
        size = ctypes.c_uint64()
        self._call(c.dart_size, c_string(name), size)
        return size.value

    def readinto(self, name: Name, buffer: Data, *, offset: int = 0) -> int:
        """Fills all of `buffer` from one version of a committed file."""
        offset = unsigned(offset, "offset")
        with pin(buffer) as view:
            if view.readonly:
                raise TypeError("the buffer is read-only")
            self._call(c.dart_read, c_string(name), address(view), view.nbytes, offset)
            return view.nbytes

    def read(self, name: Name, size: int | None = None, *, offset: int = 0) -> bytes:
        """Exactly `size` bytes, or else all from `offset` on, of one version of a file."""
        offset = unsigned(offset, "offset")
        if size is None:
            return self._read_to_end(name, offset)
        data = blank_bytes(unsigned(size, "size", sys.maxsize))
        self._call(c.dart_read, c_string(name), data, len(data), offset)
        return data

    def would_block(self, size: int) -> bool:
        """Whether writing `size` bytes now would wait for buffer space."""
        return bool(self._call(c.dart_would_block, unsigned(size, "size")))

    def phase(self, phase: Literal["compute", "communicate"]) -> None:
        """Tells a phase-aware server what the application is about to do."""
        if phase not in PHASES:
            raise ValueError(f"the phase is 'compute' or 'communicate', not {phase!r}")
        self._call(c.dart_phase, PHASES[phase])

    @contextlib.contextmanager
    def communicating(self) -> Iterator[None]:
        self.phase("communicate")
        try:
            yield
        finally:
            self.phase("compute")

    def stats(self) -> Stats:
        raw = RawStats()
        self._call(c.dart_get_stats, raw, ctypes.sizeof(raw))
        return Stats(*(getattr(raw, field.name) for field in fields(Stats)))

    def _read_to_end(self, name: Name, offset: int) -> bytes:
        """The file may be replaced between asking for its size and reading it."""
        for _ in range(READ_ATTEMPTS):
            size = self.size(name)
            try:
                data = self.read(name, max(size - offset, 0), offset=offset)
                if self.size(name) == size:
                    return data
            except OSError as error:
                if error.errno != errno.ERANGE or offset > size:
                    raise
        raise OSError(errno.ESTALE, f"{os.fsdecode(name)}: replaced again and again while read")


def _is_failure(exception: BaseException | None) -> bool:
    """sys.exit(0) is a good end, and so must not pass off a lost checkpoint as a good run."""
    if isinstance(exception, SystemExit):
        return bool(exception.code)
    return exception is not None
