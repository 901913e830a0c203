"""Divides the time in the traces into the columns of a result's clients.csv."""

from collections.abc import Sequence

from ..replay.traces import Client, Trace


def client_rows(clients: Sequence[Client], traces: Sequence[Trace]) -> list[dict[str, float]]:
    """An intercepted process that offloaded nothing is no client, yet it held the job up. Its time
    counts as a wait of a client: one of its own rank, if there is one."""
    last_start_s = max(client.traces[-1].init_s for client in clients)
    rows = [_row(number, client, last_start_s) for number, client in enumerate(clients)]
    ranks = [client.traces[0].head.numbers["rank"] for client in clients]
    by_rank = dict(zip(ranks, rows, strict=True))
    for trace in traces:
        if trace.is_intercepted and not trace.streams:
            rank = trace.head.numbers["rank"]
            row = by_rank.get(rank, rows[rank % len(rows)])
            row["wait_s"] += _blocked_s(trace) - _final_drain_s(trace, last_start_s)
    if any(trace.is_intercepted for trace in traces):
        for row, client in zip(rows, clients, strict=True):
            row["ordering_s"] = row["wait_s"] - _waited_for_room_s(client)
    return rows


def _waited_for_room_s(client: Client) -> float:
    return sum(stream.seconds("wait") for stream in client.streams)


def _row(number: int, client: Client, last_start_s: float) -> dict[str, float]:
    drain_s = _final_drain_s(client.traces[-1], last_start_s)
    for_room_s = _waited_for_room_s(client)
    return {
        "rank": number,
        "server": 0,
        "compute_s": max(client.compute_s, 1e-9),
        "communicate_s": client.total_s("communicate"),
        "wait_s": for_room_s + sum(map(_blocked_s, client.traces)) - drain_s,
        "send_s": sum(stream.seconds("calls") for stream in client.streams) - for_room_s,
        "drain_s": drain_s,
        "bytes_written": sum(stream.numbers["bytes"] for stream in client.streams),
        "commit_lag_max_s": max(trace.last.seconds("commit_lag_max") for trace in client.traces),
        "start_s": client.traces[0].head.seconds("epoch"),
        "finish_s": client.traces[-1].finish_s,
    }


def _blocked_s(trace: Trace) -> float:
    """Apart from writes. A killed process may have told of waits since its last totals."""
    awaited_s = trace.last.seconds("awaited")
    if not trace.is_intercepted:
        return awaited_s
    told_s = _total_s(trace, "waited") + _total_s(trace, "drained")
    return trace.start_up_s + max(awaited_s, told_s)


def _final_drain_s(trace: Trace, last_start_s: float) -> float:
    """A drain is a wait like any other if a writer started after it."""
    if not trace.is_intercepted:
        return trace.last.seconds("awaited") - trace.streams[-1].seconds("awaited")
    return _total_s(trace, "drained") if trace.finish_s >= last_start_s else 0


def _total_s(trace: Trace, kind: str) -> float:
    return sum(line.seconds("time") for line in trace.remarks if line.kind == kind)
