"""Tells a signal for this process alone from one for its whole group, or its whole job.

A terminal, `timeout` or a batch system has reached the command too. Passing such a signal on would
deliver it twice, and many programs take the second as the order to give up their last checkpoint.
"""

import re
import signal
import subprocess
import time
from pathlib import Path

_POLL_S = 0.01
_SPREAD_S = 0.2  # a batch system signals the processes of a job one by one


class SignalSentinel:
    """An idle child that blocks every signal, so that those it is sent stay pending."""

    def __init__(self) -> None:
        self._start()

    @property
    def pid(self) -> int:
        return self._child.pid

    def take_signals(self, expected: set[int]) -> set[int]:
        """Which signals it has been sent since the last call."""
        deadline = time.monotonic() + _SPREAD_S
        while not expected <= (seen := self._pending()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        self.stop()
        self._start()
        return seen

    def stop(self) -> None:
        self._child.kill()
        self._child.communicate()

    def _start(self) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _pending(self) -> set[int]:
        return signals_of(self.pid, "ShdPnd")


def signals_of(pid: int, field: str) -> set[int]:
    """One of the sets in proc_pid_status(5), which is empty for a process that has gone."""
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return set()
    found = re.search(rf"^{field}:\s*(\w+)".encode(), status, re.MULTILINE)
    mask = int(found[1], 16) if found else 0
    return {number for number in range(1, signal.NSIG) if mask >> (number - 1) & 1}
