"""Steers slow_fs/, the library that delays, counts and stalls the calls on one directory."""

import ctypes
import mmap
import time
from pathlib import Path
from typing import NamedTuple

from harness import Command

# In the order of slow_fs.h, which ends with hints.
KINDS = (
    *("open", "close", "stat", "read", "write", "sync", "sync_directory", "list", "rename"),
    *("link", "readlink", "unlink", "mkdir", "truncate", "set_attribute", "statfs", "seek", "lock"),
)


class _Control(ctypes.Structure):
    _fields_ = (
        ("delay_ns", ctypes.c_int64),
        ("counts", ctypes.c_int64 * len(KINDS)),
        ("hints", ctypes.c_int64),
        ("read_bytes", ctypes.c_int64),
        ("written_bytes", ctypes.c_int64),
        ("stall_kind", ctypes.c_int64),
        ("stall_least_bytes", ctypes.c_int64),
        ("stall_glob", ctypes.c_char * 128),
        ("stall_ns", ctypes.c_int64),
        ("stall_countdown", ctypes.c_int64),
        ("stalls_ended", ctypes.c_int64),
    )


class Stall(NamedTuple):
    """The `nth` call from now of those that fit."""

    kind: str | None = None
    glob: str = "*"  # for the path below the directory; `*` matches `/` too
    least_bytes: int = 0  # of a write
    nth: int = 1


class SlowFileSystem:
    """Every program that is started after `prefix` shares its delay and its counts."""

    def __init__(self, library: Path, root: Path, control: Path, delay_ms: float) -> None:
        with control.open("x+b") as file:
            file.truncate(ctypes.sizeof(_Control))
            self._control = _Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self._control.delay_ns = round(delay_ms * 1e6)
        self._library = library
        self._settings = f"SLOW_FS_ROOT={root.resolve()}", f"SLOW_FS_CONTROL={control}"
        self.prefix = self.behind()

    def behind(self, *libraries: Path) -> Command:
        """The prefix for a program whose calls go to these libraries first."""
        preload = ":".join(map(str, (*libraries, self._library)))
        return ["env", f"LD_PRELOAD={preload}", *self._settings]

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(KINDS, self._control.counts, strict=True))

    @property
    def calls(self) -> int:
        return sum(self._control.counts)

    @property
    def hints(self) -> int:
        return int(self._control.hints)

    @property
    def read_bytes(self) -> int:
        return int(self._control.read_bytes)

    @property
    def written_bytes(self) -> int:
        return int(self._control.written_bytes)

    def await_lull(self) -> None:
        """Returns when no call has begun for twenty times the delay."""
        calls = -1
        while calls != (calls := self.calls):
            time.sleep(max(20 * self._control.delay_ns / 1e9, 0.05))

    def stall(self, stall: Stall, time_ms: float) -> None:
        control = self._control
        control.stall_kind = KINDS.index(stall.kind) if stall.kind else -1
        control.stall_glob = stall.glob.encode()
        control.stall_least_bytes = stall.least_bytes
        control.stall_ns = round(time_ms * 1e6)
        control.stall_countdown = stall.nth  # last, for it sets the stall off

    @property
    def has_stalled(self) -> bool:
        return bool(self._control.stall_countdown <= 0 < self._control.stall_ns)

    @property
    def has_resumed(self) -> bool:
        return bool(self._control.stalls_ended)
