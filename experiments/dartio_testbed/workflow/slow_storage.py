"""An emulation on whose destination every call is slow, by the benchmark's preloaded library."""

from collections.abc import Sequence
from pathlib import Path

from ..emulation.launchers.base import Role, Task
from ..emulation.launchers.local import Local


def slow_launcher(directory: Path) -> type[Local]:
    """`directory` holds the library and its control file, which has the delay."""

    class SlowStorage(Local):
        def prefix(self, task: Task) -> Sequence[object]:
            if task.role == Role.VERIFIER:
                return super().prefix(task)
            return [
                *super().prefix(task),
                *("env", f"LD_PRELOAD={directory.resolve() / 'slow_fs.so'}"),
                f"SLOW_FS_CONTROL={directory.resolve() / 'control'}",
                f"SLOW_FS_ROOT={self.files.resolve()}",
            ]

    return SlowStorage
