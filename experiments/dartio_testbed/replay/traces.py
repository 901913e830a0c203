"""Reads the files that clients record with the option `trace`: see docs/reference/replay.md."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dartio_analysis.units import NS_PER_S

from .recording import Recording, Write

_MAGIC = "dartio-trace"
_TOTALS = ("time", "compute", "communicate", "phases", "awaited")
_STREAM = ("bytes", "timed_bytes", "opened", "compute_at_open", "calls", "wait", *_TOTALS)
_REMARKS = {"matched": ("glob",), "direct": ("bytes",), "waited": ("time",), "drained": ("time",)}
_NUMBERS = {
    "client": ("rank", "ranks", "buffer", "epoch", "init", "time"),
    "closed": _STREAM,
    "aborted": _STREAM,
    "end": ("failed", "commit_lag_max", *_TOTALS),
    **_REMARKS,
}
_TEXTS = {
    "client": ("run", "host", "ack"),
    "closed": ("name",),
    "direct": ("name", "call", "reason"),
    "waited": ("name", "call", "file"),
}


@dataclass(frozen=True)
class Line:
    kind: str
    numbers: dict[str, int]
    texts: dict[str, str]

    def seconds(self, key: str) -> float:
        return self.numbers.get(key, 0) / NS_PER_S


@dataclass(frozen=True)
class Trace:
    """From one dart_init to its dart_finalize, or an intercepted process's life.

    The file may end early. An intercepted process's streams are its bursts of offloaded writes.
    """

    head: Line
    streams: list[Line]
    last: Line
    remarks: list[Line]

    @property
    def is_intercepted(self) -> bool:
        return self.head.texts["ack"] == "cached"

    @property
    def failures(self) -> int:
        return self.last.numbers.get("failed", 0)

    @property
    def start_up_s(self) -> float:
        return self.head.seconds("time") - self.head.seconds("init")

    @property
    def finished(self) -> bool:
        return self.last.kind == "end"

    @property
    def init_s(self) -> float:
        return self.head.seconds("epoch") + self.head.seconds("init")

    @property
    def finish_s(self) -> float:
        return self.head.seconds("epoch") + self.last.seconds("time")


@dataclass
class Client:
    """A rank's traces, one after the other: a script may start its program many times."""

    traces: list[Trace] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    compute_s: float = 0
    phases: int = 0

    def extend(self, trace: Trace, number: int) -> None:
        idle_since_s = self.traces[-1].finish_s if self.traces else trace.head.seconds("epoch")
        self.compute_s += trace.init_s - idle_since_s
        self.writes += [
            Write(
                number,
                stream.texts["name"],
                stream.numbers["bytes"],
                self.compute_s + stream.seconds("compute_at_open"),
                self.compute_s + stream.seconds("compute"),
                self.phases + stream.numbers["phases"],
            )
            for stream in trace.streams
            if stream.kind == "closed"
        ]
        self.compute_s += trace.last.seconds("compute")
        self.phases += trace.last.numbers.get("phases", 0)
        self.traces.append(trace)

    @property
    def streams(self) -> list[Line]:
        return [stream for trace in self.traces for stream in trace.streams]

    def total_s(self, key: str) -> float:
        return sum(trace.last.seconds(key) for trace in self.traces)


def read_traces(directory: Path) -> tuple[list[Trace], list[str]]:
    """The traces, oldest first, and why any file was left out."""
    traces, refusals = [], []
    for path in sorted(directory.glob("*.trace")):
        try:
            traces.append(_read_trace(path))
        except OSError as error:
            refusals.append(f"{path.name} ({error.strerror})")
        except ValueError as error:
            refusals.append(f"{path.name} ({error})")
    notes = [f"Left out {len(refusals):,} of the traces, such as {r}." for r in refusals[:1]]
    for is_intercepted, end in ((False, "dart_finalize"), (True, "their process's exit")):
        if cut := sum(not t.finished and t.is_intercepted == is_intercepted for t in traces):
            notes.append(
                f"{cut:,} of {len(traces):,} traces end before {end}, and count as far as they go."
            )
    return sorted(traces, key=lambda trace: trace.init_s), notes


def remarks_of(traces: Sequence[Trace], kind: str) -> list[Line]:
    return [line for trace in traces for line in trace.remarks if line.kind == kind]


def clients_of(traces: list[Trace]) -> list[Client]:
    """Those that closed a stream. Without a launcher, all processes say that they are rank 0."""
    by_rank: dict[int, list[list[Trace]]] = defaultdict(list)
    for trace in traces:
        if any(stream.kind == "closed" for stream in trace.streams):
            sequences = by_rank[trace.head.numbers["rank"]]
            ended = next((s for s in sequences if s[-1].finish_s <= trace.init_s), None)
            if ended:
                ended.append(trace)
            else:
                sequences.append([trace])
    clients: list[Client] = []
    for sequence in (sequence for rank in sorted(by_rank) for sequence in by_rank[rank]):
        clients.append(Client())
        for trace in sequence:
            clients[-1].extend(trace, len(clients) - 1)
    return clients


def recording_of(clients: list[Client]) -> Recording:
    return Recording(
        writes=[write for client in clients for write in client.writes],
        ranks=max(client.traces[0].head.numbers["ranks"] for client in clients),
        compute_s=sum(client.compute_s for client in clients) / len(clients),
        communicate_s=sum(client.total_s("communicate") for client in clients) / len(clients),
    )


def _read_trace(path: Path) -> Trace:
    # What follows the last newline was cut off.
    rows = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")[:-1]
    magic = rows[0].split() if rows else []
    if magic[:1] != [_MAGIC]:
        raise ValueError("it is empty, or not a trace")
    if magic[1:] != ["1"]:
        raise ValueError("it is not of version 1")
    lines = []
    for row in rows[1:]:
        kind, _, pairs = row.partition(" ")
        try:
            if kind in _NUMBERS:
                lines.append(_parse(kind, pairs))
        except (KeyError, ValueError):
            break
    if not lines or lines[0].kind != "client":
        raise ValueError("its client line is damaged")
    return _trace_of(lines[0], lines[1:])


def _trace_of(head: Line, lines: list[Line]) -> Trace:
    """A burst is written down only once it is known to be over, so later ones may come first."""
    streams = [line for line in lines if line.kind in ("closed", "aborted")]
    streams.sort(key=lambda line: line.numbers["time"])
    ends = [line for line in lines if line.kind == "end"]
    remarks = [line for line in lines if line.kind in _REMARKS]
    return Trace(head, streams, [head, *streams, *ends][-1], remarks)


def _parse(kind: str, pairs: str) -> Line:
    values = dict(pair.split("=", 1) for pair in pairs.split())
    numbers = {key: int(values[key]) for key in _NUMBERS[kind]}
    if not all(0 <= number < 2**64 for number in numbers.values()):
        raise ValueError(pairs)
    return Line(kind, numbers, {key: unquote(values[key]) for key in _TEXTS.get(kind, ())})
