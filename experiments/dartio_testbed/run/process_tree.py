"""The user's command and all that it starts: passes signals on, and sees every process end."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

import psutil

from ..errors import InputError, warn
from ..interrupts import recording
from ..processes import Process, dies_with_parent
from .followers import Followers
from .signal_sentinel import SignalSentinel, signals_of

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
# These mean what the command makes of them. Unhandled, they would end this process, and so the run.
_PRIVATE = (
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU, signal.SIGPWR, signal.SIGIO),
    *(signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
)
_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.02
_QUIET_S = 2.0
_GRACE_S = 5.0


class ProcessTree:
    """The command keeps this process's terminal, descriptors and process group."""

    def __init__(self, server: Process, followers: Followers) -> None:
        self._server, self._followers = server, followers
        self._arrived: list[int] = []
        self._signalled_twice = False
        self.ending_signal: int | None = None

    def catching_signals(self) -> AbstractContextManager[None]:
        heeded = [n for n in (*_ENDING, *_PRIVATE) if signal.getsignal(n) != signal.SIG_IGN]
        return recording(heeded, self._arrived)

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Returns the command's status, or minus its signal, once its descendants have ended."""
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # to inherit orphans
        try:
            self._command = subprocess.Popen(
                command, env=environment, close_fds=False, preexec_fn=dies_with_parent()
            )
        except OSError as error:
            raise InputError(f"{command[0]}: cannot run it: {error.strerror}") from None
        self._sentinel = SignalSentinel()
        try:
            while self._command.poll() is None:
                self._poll()
            self._await_orphans(spared=self._followers.include)
            self._followers.tell_of_the_end()
            while self._followers.running() and not self.ending_signal:
                self._poll()
            self._await_orphans(spared=lambda _: False)
            self._end_orphans()
        finally:
            self._sentinel.stop()
        self._arrived.clear()
        return self._command.returncode

    def kill_server_if_asked(self) -> None:
        """A server that is draining is ended at once from the keyboard, or by a second signal."""
        for number in self._take_arrived():
            if self._signalled_twice or number in _FROM_KEYBOARD:
                self._server.kill()

    def _take_arrived(self) -> list[int]:
        numbers = [self._arrived.pop(0) for _ in range(len(self._arrived))]
        for number in numbers:
            if number in _ENDING:
                self._signalled_twice = self.ending_signal is not None
                self.ending_signal = number
        return numbers

    def _await_orphans(self, spared: Callable[[psutil.Process], bool]) -> None:
        """They may still be writing."""
        speak_at = time.monotonic() + _QUIET_S
        self._poll()
        while orphans := [member for member in self._members(spared) if self._is_awaited(member)]:
            if time.monotonic() > speak_at:
                speak_at = float("inf")
                ids = ", ".join(str(orphan.pid) for orphan in orphans[:5])
                warn(
                    f"waiting for processes that the command left running ({ids}); Ctrl-C ends them"
                )
            self._poll()

    def _is_awaited(self, orphan: psutil.Process) -> bool:
        """A signal may end a script while its program goes on to write a last checkpoint."""
        if not self.ending_signal:
            return True
        heeds_it = self.ending_signal not in signals_of(orphan.pid, "SigIgn")
        return heeds_it and _is_in_our_group(orphan) and not self._signalled_twice

    def _end_orphans(self) -> None:
        _send(signal.SIGTERM, self._members())
        deadline = time.monotonic() + _GRACE_S
        while orphans := self._members():
            if time.monotonic() > deadline:
                _send(signal.SIGKILL, orphans)
            self._reap()
            time.sleep(_POLL_S)

    def _poll(self) -> None:
        if numbers := self._take_arrived():
            sent_to_group = self._sentinel.take_signals(expected=set(numbers))
            for number in numbers:
                self._pass_on(number, has_reached_group=number in sent_to_group)
        self._reap()
        time.sleep(_POLL_S)

    def _pass_on(self, number: int, *, has_reached_group: bool) -> None:
        """As from a terminal: mpirun's ranks, in groups of their own, hear of it from mpirun."""
        for member in self._members():
            is_command, in_group = member.pid == self._command.pid, _is_in_our_group(member)
            is_meant = is_command or (in_group and number in _ENDING)
            if is_meant and not (in_group and has_reached_group):
                _send(number, [member])

    def _members(
        self, spared: Callable[[psutil.Process], bool] = lambda _: False
    ) -> list[psutil.Process]:
        """Leaves out the children that are `spared`, with their descendants."""
        members = []
        for child in psutil.Process().children():
            if child.pid not in (self._server.pid, self._sentinel.pid) and not spared(child):
                with suppress(psutil.NoSuchProcess):
                    members += [child, *child.children(recursive=True)]
        return members

    def _reap(self) -> None:
        """Orphans only: the status of a program that was started here belongs to its Popen."""
        _ = self._server.status, self._command.poll()
        own = (self._server.pid, self._command.pid, *self._followers.running())
        with suppress(ChildProcessError):
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if dead.si_pid in own:
                    return
                os.waitpid(dead.si_pid, 0)


def _send(number: int, processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.send_signal(number)


def _is_in_our_group(process: psutil.Process) -> bool:
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid) == os.getpgrp()
    return False
