"""Says how much of the matching files was offloaded, why the rest was not, and what was waited for.

deploy/job/dartio-job-offloading says the same for a batch job.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from dartio_analysis.grouping import grouped
from dartio_analysis.units import NS_PER_S, rounded_percent, rounded_seconds, rounded_size

from ..replay.inferred_scenario import printable
from ..replay.traces import Line, Trace, remarks_of
from .globs import glob_for, quoted

_MOST_CAUSES = 3
_NOTABLE_WAIT_NS = NS_PER_S // 100
# Others, such as mkdir and symlink, wait even if their file matches.
_DEFERRABLE_CALLS = ("open", "fopen", "write", "ftruncate", "rename", "unlink")


@dataclass(frozen=True)
class _Cause:
    """Lines of the traces that have one explanation."""

    example: Line
    amounts: Counter[str]  # by name

    @property
    def total(self) -> int:
        return self.amounts.total()

    @property
    def call_on_files(self) -> str:
        (name, _), *others = self.amounts.most_common()
        more = f" (and {len(others):,} more)" if others else ""
        return self.example.texts["call"] + (f" on {printable(name)}{more}" if name else "")


def describe_offloading(traces: Sequence[Trace], offloaded_bytes: int) -> list[str]:
    direct = _causes(
        remarks_of(traces, "direct"),
        "bytes",
        lambda line: (line.texts["call"], line.texts["reason"]),
    )
    waits = _causes(
        remarks_of(traces, "waited"),
        "time",
        lambda line: (line.texts["call"], line.texts["file"], glob_for(line.texts["name"])),
    )
    share = _share(offloaded_bytes, direct)
    return [share, *_describe_direct(direct), *_describe_waits(waits)]


def _causes(lines: list[Line], amount: str, key: Callable[[Line], Hashable]) -> list[_Cause]:
    """The biggest first."""
    causes = []
    for group in grouped(lines, key).values():
        causes.append(_Cause(group[0], Counter()))
        for line in group:
            causes[-1].amounts[line.texts["name"]] += line.numbers[amount]
    return sorted(causes, key=lambda cause: -cause.total)


def _share(offloaded_bytes: int, direct: list[_Cause]) -> str:
    all_bytes = offloaded_bytes + sum(cause.total for cause in direct)
    if not all_bytes:
        return "Offloaded nothing: no write to a matching file was seen."
    # Rounding must not hide that there is a rest.
    percent = min(100 * offloaded_bytes / all_bytes, 99.9 if direct else 100)
    return (
        f"Offloaded {rounded_percent(percent)} of the {rounded_size(all_bytes)} "
        "written to matching files."
    )


def _describe_direct(causes: list[_Cause]) -> list[str]:
    lines = []
    for cause in causes[:_MOST_CAUSES]:
        size = f"{rounded_size(cause.total)} in " if cause.total else ""
        reason = printable(cause.example.texts["reason"])
        lines.append(f"Not offloaded: {size}{cause.call_on_files}: {reason}.")
    if rest := causes[_MOST_CAUSES:]:
        size = rounded_size(sum(cause.total for cause in rest))
        lines.append(f"Not offloaded: {size} more, for other reasons.")
    return lines


def _describe_waits(causes: list[_Cause]) -> list[str]:
    """A wait that a glob would end is told however short, for it grows with the checkpoint."""
    curable = [cause for cause in causes if _lacks_glob(cause.example)][:_MOST_CAUSES]
    longest = [cause for cause in causes[:_MOST_CAUSES] if cause.total >= _NOTABLE_WAIT_NS]
    return [
        f"Waited {rounded_seconds(cause.total / NS_PER_S)} for earlier writes in "
        f"{cause.call_on_files}{_advice(cause.example)}"
        for cause in (*longest, *(cause for cause in curable if cause not in longest))
    ]


def _lacks_glob(wait: Line) -> bool:
    """DIR itself goes by its absolute path."""
    is_below_dir = wait.texts["file"] == "unmatched" and wait.texts["name"][:1] not in ("", "/")
    return is_below_dir and wait.texts["call"] in _DEFERRABLE_CALLS


def _advice(wait: Line) -> str:
    if _lacks_glob(wait):
        return f": add --intercept {quoted(glob_for(wait.texts['name']))}"
    if wait.texts["file"] == "outside":
        return ": move it under --dir and intercept it, or to /tmp if no restart needs it."
    if wait.texts["call"] in ("fsync", "fdatasync"):
        return ": set DARTIO_FSYNC=order if only the order of the writes matters."
    return "."
