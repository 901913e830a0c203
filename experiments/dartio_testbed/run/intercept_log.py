"""What the intercepted processes have noted in DARTIO_LEDGER.

A record is a kind, a subject and a reason, each ended by a NUL:

    matched   the index of a pattern    a file that it matches was opened for writing
    begun     a name                    only the process has the file, or its rename or unlink
    ended     a name                    the process no longer holds it: it was saved, or lost
    bypassed  a name, and why           it went to the file system as usual
    failed    a name, and why           it was lost
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dartio_analysis.grouping import grouped


@dataclass
class InterceptLog:
    matched: set[int] = field(default_factory=set)
    unfinished: Counter[str] = field(default_factory=Counter)
    bypassed: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        log = cls()
        fields = iter(os.fsdecode(path.read_bytes()).split("\0"))
        for kind, subject, reason in zip(fields, fields, fields, strict=False):
            if kind == "matched":
                log.matched.add(int(subject))
            elif kind in ("begun", "ended"):
                log.unfinished[subject] += 1 if kind == "begun" else -1
            else:
                (log.failed if kind == "failed" else log.bypassed).setdefault(subject, reason)
        log.unfinished = +log.unfinished
        return log

    def warnings(self) -> list[str]:
        """One for each reason."""
        names = grouped(self.bypassed, self.bypassed.__getitem__)
        return [f"{_some(names[why])} went to the file system as usual: {why}" for why in names]

    def losses(self) -> list[str]:
        losses = []
        if self.failed:
            losses.append(f"{_some(list(self.failed))}: {next(iter(self.failed.values()))}")
        if self.unfinished:
            losses.append(f"{_some(list(self.unfinished))}: its process died before the drain")
        return losses


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")
