"""Finds what a drained server and the traces show of files that were not saved."""

import re
from collections.abc import Mapping, Sequence

from dartio_analysis.grouping import grouped

from ..processes import Process
from ..replay.inferred_scenario import printable
from ..replay.traces import Trace

_LOSS_IN_LOG = re.compile(r"^[^/\n]*(/.*) was not saved: (.*)$", re.MULTILINE)


def find_losses(server: Process, totals: Mapping[str, int], traces: Sequence[Trace]) -> list[str]:
    if named := _named_by(server):
        return named
    if failure := server.failure():
        return [f"whatever was on its way{_last_written(traces)}: {failure}"]
    if failed := totals.get("streams_failed"):
        return [server.with_stderr(f"could not store {failed} of the files")]
    if any(trace.is_intercepted and trace.failures for trace in traces):
        return [f"whatever was on its way{_last_written(traces)}: a process gave up on the server"]
    linked = [trace for trace in traces if not trace.is_intercepted]
    return _losses_in_clients(linked, totals.get("streams_committed", 0))


def _named_by(server: Process) -> list[str]:
    """One for each reason."""
    reasons = dict(_LOSS_IN_LOG.findall(server.stderr))
    return [
        printable(f"{first}{f' (and {len(others):,} more)' if others else ''}: {reason}")
        for reason, (first, *others) in grouped(reasons, reasons.__getitem__).items()
    ]


def _last_written(traces: Sequence[Trace]) -> str:
    """A dead server cannot say what it held, but that was what it had been given last."""
    bursts = [
        (trace.head.numbers["epoch"] + burst.numbers["time"], burst.texts["name"])
        for trace in traces
        if trace.is_intercepted
        for burst in trace.streams
    ]
    return f", up to {printable(max(bursts)[1])}" if bursts else ""


def _losses_in_clients(traces: Sequence[Trace], committed: int) -> list[str]:
    if failed := sum(trace.failures for trace in traces):
        return [f"{failed} of the files failed in their clients"]
    closed = sum(stream.kind == "closed" for trace in traces for stream in trace.streams)
    if closed > committed and not all(trace.finished for trace in traces):
        return [f"{closed - committed} of the files: a client ended without dart_finalize"]
    return []
