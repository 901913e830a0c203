"""A stream as a binary file that is either committed whole or not at all."""

import contextlib
import errno
import io
import math
import operator
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from types import TracebackType
from typing import Self, SupportsIndex

from dartio._library import Dims, c, c_string, unsigned
from dartio._memory import Data, address, pin
from dartio._session import Session, Transfer

PIECE_BYTES = 16 * 2**20  # Ctrl-C is noticed between the pieces of a long write


class Ticket:
    """The result of a stream's commit. It stays valid after the client is closed."""

    def __init__(self, session: Session, transfer: Transfer) -> None:
        self._session = session
        self._transfer = transfer

    def wait(self, timeout: float | None = None) -> bool:
        """True once the file is committed, and False if `timeout` seconds pass first.

        Raises OSError if the stream has failed.
        """
        seconds = math.inf if timeout is None else timeout
        if math.isnan(seconds):
            raise ValueError("the timeout is not a number")
        settled = self._session.wait(self._transfer, seconds)
        if settled and self._transfer.failure:
            raise OSError(*self._transfer.failure)
        return settled


class Stream(io.BufferedIOBase):
    """From Client.open. A `with` block commits it by ending well, and aborts it by raising."""

    mode = "wb"
    _ended = True  # for __del__, when Ctrl-C has cut __init__ short

    def __init__(self, session: Session, transfer: Transfer, name: str) -> None:
        self.name = name
        self._session = session
        self._transfer = transfer
        self._lock = threading.RLock()
        self._position = self._size = 0
        self._append_position = 0  # where dart_write and dart_lend go
        self._unfinished_writes = 0
        self._open_blocks = 0
        self._closed = False  # to writing
        self._ended = False  # by a commit or an abort, or abandoned
        self._ticket: Ticket | None = None
        self._wrapper_was_dropped = False
        self._exception_at_open = sys.exception()

    def __repr__(self) -> str:
        return f"<dartio.Stream {self.name!r}>"

    # Writing

    def write(self, data: Data, /) -> int:
        """Copies all of `data` to the current position. Waits only while the buffer is full."""
        with self._turn(), pin(data) as view:
            self._require_open()
            start = address(view)
            self._unfinished_writes += 1
            for done in range(0, view.nbytes, PIECE_BYTES):
                self._copy(start + done, min(view.nbytes - done, PIECE_BYTES))
            self._unfinished_writes -= 1
            return view.nbytes

    def lend(self, data: Data, /) -> int:
        """Like write, but the server reads `data` where it lies. Leave it unchanged until the
        ticket has a result. It is kept alive until then."""
        with self._turn():
            self._require_open()
            if self._position != self._append_position:
                return self.write(data)
            view = pin(data)
            self._transfer.loans.append(view)
            self._unfinished_writes += 1
            self._session.call(c.dart_lend, self._transfer.pointer, address(view), view.nbytes)
            self._append_position += view.nbytes
            self._advance(view.nbytes)
            self._unfinished_writes -= 1
            return view.nbytes

    def put(
        self, name: str, array: object, shape: Dims | None = None, start: Dims | None = None
    ) -> None:
        """Copies this rank's box, which begins at `start`, of a global array of `shape`.

        Without those, the box is the whole array. A stream takes either arrays or bytes.
        """
        from dartio import _arrays

        with self._putting():
            box = _arrays.packed(array)
            self._session.call(
                c.dart_put,
                self._transfer.pointer,
                c_string(name),
                _arrays.code_of(box),
                box.ndim,
                _arrays.c_sizes(box.shape if shape is None else shape, "shape", box.ndim),
                _arrays.c_sizes(start, "start", box.ndim),
                _arrays.c_sizes(box.shape, "count", box.ndim),
                box.ctypes.data,
            )

    def put_attribute(self, name: str, value: object, variable: str | None = None) -> None:
        """Attaches text, a number or a vector to a variable, or else to the step."""
        from dartio import _arrays

        with self._putting():
            code, values = _arrays.encode_attribute(value)
            names = c_string(variable or ""), c_string(name)
            stream = self._transfer.pointer
            self._session.call(
                c.dart_put_attribute, stream, *names, code, values.size, values.ctypes.data
            )

    def seek(self, offset: SupportsIndex, whence: int = os.SEEK_SET, /) -> int:
        with self._turn():
            self._require_open()
            origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
            if whence not in origins:
                raise ValueError(f"whence must be 0, 1 or 2, not {whence!r}")
            position = origins[whence] + operator.index(offset)
            self._position = unsigned(position, "the position", sys.maxsize)
            return self._position

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def truncate(self, size: SupportsIndex | None = None, /) -> int:
        with self._turn():
            self._require_open()
            size = self._position if size is None else unsigned(size, "the size")
            self._unfinished_writes += 1
            self._session.call(c.dart_truncate, self._transfer.pointer, size)
            self._size = size
            self._unfinished_writes -= 1
            return size

    def flush(self) -> None:
        """Raises if the stream has failed. It makes nothing durable: only the commit does."""
        with self._turn():
            self._require_open()
            self._raise_failure()

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    @contextlib.contextmanager
    def _putting(self) -> Iterator[None]:
        """As in C, a step that lacks a box must not be committed, whatever was wrong with it."""
        with self._turn():
            self._require_open()
            self._unfinished_writes += 1
            yield
            self._unfinished_writes -= 1

    def _copy(self, start: int, size: int) -> None:
        stream = self._transfer.pointer
        if self._position == self._append_position:
            self._session.call(c.dart_write, stream, start, size)
            self._append_position += size
        else:
            self._session.call(c.dart_pwrite, stream, start, size, self._position)
        self._advance(size)

    def _advance(self, size: int) -> None:
        if size > 0:
            self._position += size
            self._size = max(self._size, self._position)

    def _raise_failure(self) -> None:
        self._session.call(c.dart_write, self._transfer.pointer, None, 0)

    def _turn(self) -> threading.RLock:
        self._session.require_owner()
        return self._lock

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError(f"{self.name}: the stream or its client is closed")

    # Ending

    @property
    def closed(self) -> bool:
        return self._closed or self._session.closed

    @property
    def ticket(self) -> Ticket:
        if not self._ticket:
            raise ValueError(f"{self.name} has no ticket: it is still open, or was not committed")
        return self._ticket

    def commit(self) -> Ticket:
        """Asks for the commit now, and does not wait for it."""
        with self._turn():
            if not self._ended:
                if self._unfinished_writes:
                    self._refuse_commit()
                self._closed = self._ended = True
                self._session.commit(self._transfer)
                self._ticket = Ticket(self._session, self._transfer)
            return self.ticket

    def abort(self) -> None:
        """Ends the stream and commits nothing. After a commit it has no effect."""
        self._closed = True
        if not self._session.inherited:
            with self._lock:
                self._ended = True
                self._session.abort(self._transfer)

    def close(self) -> None:
        """Commits, unless there is reason to think that the file is not whole.

        Wrappers such as io.TextIOWrapper call this however their own life ends. So within the
        stream's `with` block it only ends the writing, and the end of the block decides.
        """
        exception = sys.exception()
        if self._ended or self._open_blocks:
            self._closed = True
        elif self._wrapper_was_dropped:
            self._abandon("its wrapper was never closed")
        elif exception not in (None, self._exception_at_open):
            self._abandon(f"it was closed during {type(exception).__name__}")
        else:
            self.commit()

    def __enter__(self) -> Self:
        self._require_open()
        self._open_blocks += 1
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open_blocks -= 1
        if kind:
            self.abort()
        elif not self._ended and not self._open_blocks:
            self.commit()

    def __del__(self) -> None:
        """Replaces io.IOBase's, which calls close."""
        if not self._ended and not self._session.closed:
            self._abandon("it was never closed")

    def _dealloc_warn(self, wrapper: object) -> None:
        """The wrappers of io call this before they close a file on being garbage-collected."""
        self._wrapper_was_dropped = True

    def _abandon(self, reason: str) -> None:
        """The stream stays open in C, so that closing the client aborts it and fails."""
        self._closed = self._ended = True
        if not self._session.inherited:
            remedy = "end it with a `with` block, commit() or abort()"
            message = f"{self.name} is not committed, because {reason}: {remedy}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _refuse_commit(self) -> None:
        try:
            self._raise_failure()
            reason = "a write was interrupted, or a put raised an exception"
            raise OSError(errno.EINTR, f"{self.name}: not committed, as {reason}")
        finally:
            self.abort()
