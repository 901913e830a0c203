"""Works out when a job wrote what, from the best evidence that its Darshan log has of each file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from dartio_analysis.grouping import grouped
from dartio_analysis.units import counted, rounded_size

from .bursts import least_pause_s, pattern_of
from .darshan_log import SHARED, Log, Record, Span
from .recording import TOLERANCE, Recording, Write

_ASSUMED_BURSTS = 10
_SHORTEST_PAUSE_S = 0.1
_DENSE = 0.1  # the least share of a burst that is spent in write calls
_LONG = 0.1  # the share of the run beyond which sparse writing is not one burst
_THROUGHOUT = 0.5  # and beyond which no writing with pauses is
_NEGLIGIBLE = 0.01  # of the bytes
_TRICKLE = 0.05  # of a heatmap's fullest bin
_OPEN_MPI_FILES = "*_cid-*.sm"

_EVIDENCE = {
    "dxt": "DXT records give the bursts of {}.",
    "heatmap": "The job's heatmap gives the bursts of {}.",
    "whole": "One burst a file is assumed for {}, of which the log times only the first and last "
    "write (--checkpoints).",
    "spread": "Writing to {} goes on, with pauses, for much of the run, and is taken as up to "
    f"{_ASSUMED_BURSTS} even bursts (--checkpoints).",
    "shared": "Equal parts for as many ranks as possible are assumed in {} that all ranks opened "
    "(--writers).",
}


class NothingWrittenError(Exception):
    """Says why a log gives no scenario."""


@dataclass(frozen=True)
class Given:
    """What the user knows and the log does not."""

    files: tuple[str, ...] = ()
    writers: int | None = None
    checkpoints: int | None = None


class _Piece(NamedTuple):
    name: str
    rank: int
    sharers: int
    span: Span  # of each sharer
    parts: int  # if more than one, they are spread over the run


def recording_of(log: Log, given: Given) -> tuple[Recording, list[str]]:
    notes = ["Darshan ran out of memory, so the log lacks some files."] if log.incomplete else []
    evidence: dict[str, set[str]] = defaultdict(set)
    records = _counted_once(log)
    chosen = _matching(records, given.files) if given.files else _without_negligible(records)
    if ignored_bytes := _bytes_of(records) - _bytes_of(chosen):
        which = "other files" if given.files else f"outputs under {_NEGLIGIBLE:.0%} of the largest"
        notes.append(f"Left out {rounded_size(ignored_bytes)} in {which} (--files).")
    files = grouped(chosen, lambda record: (record.layer, record.name))
    pieces = [piece for file in files.values() for piece in _pieces(log, file, given, evidence)]
    for kind, sentence in _EVIDENCE.items():
        if (count := len(evidence[kind])) and (kind == "shared" or not given.checkpoints):
            notes.append(sentence.format(counted(count, "file")))

    run_s = max(log.run_s, *(piece.span.end_s for piece in pieces))
    clock = _ComputeClock(pieces, run_s)
    notes.append("The job is assumed to compute whenever no rank writes (--compute, for a step).")
    writes = [write for piece in pieces for write in _writes(piece, clock)]
    recording = Recording(
        writes,
        log.ranks,
        clock.total_s,
        writing_s=run_s - clock.total_s,
        ignored_bytes=ignored_bytes,
    )
    return _evenly(recording, given.checkpoints) if given.checkpoints else recording, notes


def _counted_once(log: Log) -> list[Record]:
    """A write is recorded again by each layer that it passes: MPI-IO, then POSIX, then DFS."""
    through_mpi = {record.name for record in log.records if record.layer == "MPI-IO"}
    # DFS knows nothing of the mount point, so only the last part of a path is compared.
    above_dfs = {_file_name(record) for record in log.records if record.layer != "DFS"}
    records = [
        record
        for record in log.records
        if not (record.layer == "POSIX" and record.name in through_mpi)
        and not (record.layer == "DFS" and _file_name(record) in above_dfs)
        and not fnmatchcase(record.name, _OPEN_MPI_FILES)
    ]
    if not records:
        raise NothingWrittenError(
            "records no writes to files through POSIX, MPI-IO, stdio or DFS (standard output and "
            "error do not count), so there is nothing to replay"
        )
    return records


def _file_name(record: Record) -> str:
    return record.name.rpartition("/")[2].rpartition(":")[2]


def _bytes_of(records: list[Record]) -> float:
    return sum(record.span.size_bytes for record in records)


def _without_negligible(records: list[Record]) -> list[Record]:
    """Small outputs stay if there are so many that they matter."""
    sizes: Counter[str] = Counter()
    for record in records:
        sizes[pattern_of(record.name)] += int(record.span.size_bytes)
    least_bytes = _NEGLIGIBLE * max(sizes.values())
    large = [record for record in records if sizes[pattern_of(record.name)] >= least_bytes]
    return large if _bytes_of(large) >= (1 - TOLERANCE / 2) * _bytes_of(records) else records


def _matching(records: list[Record], globs: tuple[str, ...]) -> list[Record]:
    matching = [
        record
        for record in records
        if any(fnmatchcase(record.name, g) or fnmatchcase(record.name, f"*/{g}") for g in globs)
    ]
    if not matching:
        largest = max(records, key=lambda record: record.span.size_bytes).name
        raise NothingWrittenError(f"no written file matches --files; the largest is {largest}")
    return matching


def _pieces(
    log: Log, file: list[Record], given: Given, evidence: dict[str, set[str]]
) -> list[_Piece]:
    layer, name = file[0].layer, file[0].name
    segments = log.segments.get((layer, name), {})
    traced_bytes = sum(span.size_bytes for spans in segments.values() for span in spans)
    # DXT stops recording when its memory is used up.
    if traced_bytes >= (1 - _NEGLIGIBLE) * _bytes_of(file):
        evidence["dxt"].add(name)
        found = [(rank, 1, _join(spans), len(spans)) for rank, spans in segments.items()]
    else:
        found = [_without_dxt(log, record, given, evidence) for record in file]

    pieces = []
    for rank, sharers, spans, writes in found:
        parts = 1
        if len(spans) == 1 and _is_spread(spans[0], log.run_s):
            parts = min(_ASSUMED_BURSTS, writes)
            evidence["spread"].add(name)
            evidence["whole"].discard(name)
        pieces += [_Piece(name, rank, sharers, span, parts) for span in spans]
    return pieces


def _without_dxt(
    log: Log, record: Record, given: Given, evidence: dict[str, set[str]]
) -> tuple[int, int, list[Span], int]:
    """The rank, how many it stands for, and the bursts and number of writes of each."""
    sharers = 1
    if record.rank == SHARED and log.ranks > 1:
        sharers = given.writers or min(log.ranks, record.writes)
        if not given.writers:
            evidence["shared"].add(record.name)
    start_s, end_s, size_bytes, busy_s = record.span
    span = Span(start_s, end_s, size_bytes / sharers, max(busy_s / sharers, record.slowest_s))
    spans = _by_heatmap(log, record.layer, span)
    evidence["heatmap" if spans else "whole"].add(record.name)
    # Some logs give a time in write calls that their last timestamp leaves no room for.
    whole = span._replace(end_s=max(end_s, min(start_s + span.busy_s, log.run_s)))
    return record.rank, sharers, spans or [whole], max(1, record.writes // sharers)


def _by_heatmap(log: Log, layer: str, span: Span) -> list[Span]:
    """Shares a file out among the busy stretches from its first write to its last, if many."""
    if layer not in log.heatmaps:
        return []
    width_s, bins = log.heatmaps[layer]
    first = int(span.start_s / width_s)
    window = bins[first : int(span.end_s / width_s) + 1]
    busy = window > _TRICKLE * window.max(initial=0)
    stretches = [list(run) for full, run in groupby(range(len(busy)), busy.__getitem__) if full]
    spans = []
    for stretch in stretches if len(stretches) > 1 else []:
        share = window[stretch].sum() / window[busy].sum()
        middle_s = (first + np.average(stretch, weights=window[stretch]) + 0.5) * width_s
        busy_s = min(share * span.busy_s, len(stretch) * width_s)
        spans.append(
            Span(middle_s - busy_s / 2, middle_s + busy_s / 2, share * span.size_bytes, busy_s)
        )
    return spans


def _join(segments: list[Span]) -> list[Span]:
    segments = sorted(segments)
    pauses_s = [max(0, later.start_s - earlier.end_s) for earlier, later in pairwise(segments)]
    least_s = max(_SHORTEST_PAUSE_S, least_pause_s(pauses_s))
    bursts = segments[:1]
    for segment, pause_s in zip(segments[1:], pauses_s, strict=True):
        if pause_s > least_s:
            bursts.append(segment)
        else:
            start_s, end_s, size_bytes, busy_s = bursts[-1]
            end_s = max(end_s, segment.end_s)
            bursts[-1] = Span(
                start_s, end_s, size_bytes + segment.size_bytes, busy_s + segment.busy_s
            )
    return bursts


def _seconds(span: Span) -> float:
    return span.end_s - span.start_s


def _is_thin(span: Span) -> bool:
    return span.busy_s < _DENSE * _seconds(span)


def _has_pauses(span: Span, run_s: float) -> bool:
    """Ranks that spend most of a burst in calls are taken to wait for each other in the rest."""
    idle_s = _seconds(span) - span.busy_s
    return _is_thin(span) or idle_s > max(span.busy_s, TOLERANCE * run_s)


def _is_spread(span: Span, run_s: float) -> bool:
    least_share = _LONG if _is_thin(span) else _THROUGHOUT
    return _has_pauses(span, run_s) and _seconds(span) > least_share * run_s


def _blocking(span: Span, run_s: float) -> Span:
    """The time between the calls of a dense burst is I/O as well."""
    return span._replace(start_s=span.end_s - span.busy_s) if _has_pauses(span, run_s) else span


def _slowest_rank_s(pieces: list[_Piece]) -> float:
    """Its time in write calls, if it also was the slowest in every shared file."""
    busy_s: dict[int, float] = defaultdict(float)
    for piece in pieces:
        busy_s[piece.rank] += piece.span.busy_s
    return busy_s.pop(SHARED, 0) + max(busy_s.values(), default=0)


def _covered(spans: list[Span]) -> tuple[list[float], list[float]]:
    """Moments, and how much of the time before each lies within any of the spans."""
    wall_s, covered_s = [0.0], [0.0]
    for span in sorted(spans):
        if span.end_s > wall_s[-1]:
            start_s = max(span.start_s, wall_s[-1])
            wall_s += [start_s, span.end_s]
            covered_s += [covered_s[-1], covered_s[-1] + span.end_s - start_s]
    return wall_s, covered_s


class _ComputeClock:
    """Stands still while any rank writes, for the others will soon wait for it."""

    def __init__(self, pieces: list[_Piece], run_s: float) -> None:
        wall_s, writing_s = _covered([_blocking(piece.span, run_s) for piece in pieces])
        # Files that a rank writes by turns overlap in the log, but their times add up.
        most_s = _covered([piece.span for piece in pieces])[1][-1]
        self.total_s = round(run_s - max(writing_s[-1], min(_slowest_rank_s(pieces), most_s)), 9)
        self._rate = self.total_s / max(run_s - writing_s[-1], 1e-9)
        self._wall_s, self._writing_s = np.array(wall_s), np.array(writing_s)
        self._run_s = run_s

    def during(self, span: Span) -> tuple[float, float]:
        return self._at(_blocking(span, self._run_s).start_s), self._at(span.end_s)

    def _at(self, wall_s: float) -> float:
        writing_s = float(np.interp(wall_s, self._wall_s, self._writing_s))
        return round((wall_s - writing_s) * self._rate, 9)


def _writes(piece: _Piece, clock: _ComputeClock) -> list[Write]:
    name, rank, sharers, span, parts = piece
    times_s = [clock.during(span)]
    if parts > 1:
        times_s = [(end_s, end_s) for end_s in _even_times_s(clock.total_s, parts)]
    return [Write(rank, name, span.size_bytes / parts, *when, sharers=sharers) for when in times_s]


def _even_times_s(compute_s: float, count: int) -> list[float]:
    return [max(compute_s, count * 1e-6) * part / count for part in range(1, count + 1)]


def _evenly(recording: Recording, checkpoints: int) -> Recording:
    """The same bytes, with a part of every output at the end of each of so many steps."""
    sizes: dict[str, float] = defaultdict(float)
    for write in recording.writes:
        sizes[pattern_of(write.name)] += write.size_bytes * write.sharers
    clients = recording.clients
    writes = [
        Write(SHARED, name, size_bytes / clients / checkpoints, end_s, end_s, 0, clients)
        for end_s in _even_times_s(recording.compute_s, checkpoints)
        for name, size_bytes in sizes.items()
    ]
    return replace(recording, writes=writes)
