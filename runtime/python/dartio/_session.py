"""The life of a dart_client and its streams: nothing is used after C has freed it, and no lent
memory is let go while C may read it.

A signal's handler can raise, or call in here, between almost any two lines. So C pointers live in
c_void_p objects that are emptied before C frees them, and C refuses NULL. And the only thing that
marks a call as running is a lock in a `with`, which unlike a counter cannot be left half done.

A handler also runs within a call that waits, which runtime/client/python.h describes. What that
suspended call uses must not be freed.
"""

import atexit
import errno
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from ctypes import c_uint64, c_void_p
from dataclasses import dataclass, field

from dartio._library import PYTHON_CALLS, c, check, last_error, raise_interruption
from dartio._memory import keep_forever

WAIT_SLICE_S = 0.1  # how long Ctrl-C may go unnoticed


@dataclass(eq=False)
class Transfer:
    """One stream, from dart_open to its final result."""

    pointer: c_void_p = field(default_factory=c_void_p)
    ticket: c_uint64 = field(default_factory=c_uint64)
    loans: list[memoryview] = field(default_factory=list)
    settled: bool = False
    failure: tuple[object, ...] = ()  # the arguments of an OSError


class Session:
    pointer = c_void_p()  # for __del__, when Ctrl-C has cut __init__ short

    def __init__(self) -> None:
        self.pointer = c_void_p()
        self.closed = False
        self._pid = os.getpid()
        self._gates: dict[int, threading.RLock] = {}
        self._finalizing = threading.RLock()
        self._unsettled: dict[Transfer, None] = {}  # in the order of opening

    def __del__(self) -> None:
        if self.pointer:
            self.finalize_unattended()

    @property
    def inherited(self) -> bool:
        """In a forked child, where any lock may be held by a thread that is not there."""
        return self._pid != os.getpid()

    def require_owner(self) -> None:
        if self.inherited:
            raise OSError(errno.EPERM, "this client belongs to the parent of this process")

    def join(self, options: bytes) -> None:
        """dart_init can wait a minute for a server, so it runs where Ctrl-C need not wait too."""
        errors: list[OSError] = []
        joining = threading.Lock()
        main_thread = threading.main_thread().ident

        def initialize() -> None:
            pointer = c_void_p()
            try:
                check(c.dart_init(options, pointer))
                c.dart_python_adopt(pointer, PYTHON_CALLS, main_thread)
                self.pointer.value = pointer.value
                _sessions.add(self)
            except OSError as error:
                errors.append(error)
            finally:
                joining.release()

        joining.acquire()
        threading.Thread(target=initialize, name="dart_init", daemon=True).start()
        while not joining.acquire(timeout=WAIT_SLICE_S):
            pass
        if errors:
            raise errors.pop()

    def call(self, function: Callable[..., int], *arguments: object) -> int:
        with self._gate():
            self._require_open()
            return check(function(*arguments))

    def next_step(self, *arguments: object) -> int:
        """The result is for the caller to judge. Closing the client does not wait for a step."""
        with self._gate():
            self._require_open()
            result: int = c.dart_python_next_step(self.pointer, *arguments)
            raise_interruption()
            if result == -errno.EINTR:
                self._require_open()
            return result

    def open(self, function: Callable[..., int], *arguments: object) -> Transfer:
        transfer = Transfer()
        with self._gate():
            self._require_open()
            self._collect_results()
            self._unsettled[transfer] = None
            if result := function(self.pointer, *arguments, transfer.pointer):
                self._settle(transfer, result)
                check(result)
        return transfer

    def commit(self, transfer: Transfer) -> None:
        with self._gate():
            self._require_open()
            stream, transfer.pointer.value = transfer.pointer.value, None
            if result := c.dart_close(stream, transfer.ticket):
                if result != -errno.EINTR:  # or else C may still read its loans
                    self._settle(transfer, result)
                check(result)

    def abort(self, transfer: Transfer) -> None:
        with self._gate():
            if not self.closed and transfer.pointer:
                stream, transfer.pointer.value = transfer.pointer.value, None
                result = c.dart_abort(stream)
                if result == -errno.EDEADLK:  # from a handler, within a call on this stream
                    transfer.pointer.value = stream
                elif result == -errno.EINTR:  # C may still read its loans
                    check(result)
                else:
                    self._settle(transfer, result)

    def wait(self, transfer: Transfer, seconds: float) -> bool:
        """Whether a committed transfer has its final result within that time."""
        deadline = time.monotonic() + seconds
        while not transfer.settled:
            left_s = max(deadline - time.monotonic(), 0)
            self._poll(transfer, min(left_s, WAIT_SLICE_S))
            if left_s == 0:
                break
        return transfer.settled

    def finalize(self, has_failed: bool = False) -> None:
        """If Ctrl-C ends the wait, the streams go on, and another call waits for them again."""
        self.closed = True
        if self.inherited:
            return
        if c.dart_python_is_suspended(self.pointer):
            # A later close frees the client, or else the exit does.
            self._announce_end(has_failed)
            self._await_commits()
            check(c.dart_python_conclude(self.pointer))
            return
        with self._finalizing:
            self._announce_end(has_failed)
            self._await_calls()
            self._await_commits()
            self._await_calls()  # other threads' dart_wait
            c.dart_python_drain(self.pointer)
            raise_interruption()
            client, self.pointer.value = self.pointer.value, None
            if client:
                result = c.dart_finalize(client)
                for transfer in list(self._unsettled):
                    self._settle(transfer, 0)
                raise_interruption()
                check(result)

    def finalize_unattended(self, has_failed: bool = False) -> None:
        """For a client that nobody closed, and so with nobody to raise to."""
        try:
            self.finalize(has_failed)
        except OSError as error:
            print(f"dartio: {error.strerror}", file=sys.stderr)
        finally:
            if self.pointer:  # interrupted: a server may read lent memory until the process ends
                keep_forever(self)

    def _gate(self) -> threading.RLock:
        """The lock that this thread holds around a call. Threads do not wait for each other."""
        self.require_owner()
        thread = threading.get_ident()
        return self._gates.get(thread) or self._gates.setdefault(thread, threading.RLock())

    def _await_calls(self) -> None:
        for gate in list(self._gates.values()):
            with gate:
                pass

    def _announce_end(self, has_failed: bool) -> None:
        if has_failed:
            c.dart_mark_failed(self.pointer)
        c.dart_python_dismiss_followers(self.pointer)

    def _await_commits(self) -> None:
        for transfer in list(self._unsettled):
            transfer.pointer.value = None
            if transfer.ticket:
                self.wait(transfer, float("inf"))

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError("the client is closed")

    def _poll(self, transfer: Transfer, seconds: float) -> None:
        with self._gate():
            if not transfer.settled:  # or else the client may be on its way out
                result = c.dart_wait(self.pointer, transfer.ticket, seconds)
                if result != -errno.EAGAIN:
                    self._settle(transfer, result)

    def _collect_results(self) -> None:
        """Returns the loans of streams that nobody waits for."""
        for transfer in list(self._unsettled):
            if transfer.ticket and not self.wait(transfer, 0):
                break

    def _settle(self, transfer: Transfer, result: int) -> None:
        if transfer.settled:
            return
        if result < 0:
            transfer.failure = -result, last_error()
        transfer.settled = True
        transfer.loans.clear()
        self._unsettled.pop(transfer, None)


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


@atexit.register
def _finalize_all() -> None:
    """An uncaught exception has left itself in sys.last_value."""
    sessions = list(_sessions)
    keep_forever(sessions)  # Ctrl-C may end this loop before it has come to all of them
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")  # a prompt outlives one
    for session in sessions:
        session.finalize_unattended(has_failed)
