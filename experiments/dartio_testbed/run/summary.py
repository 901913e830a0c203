"""What `dartio run` says when its program has ended, and the result directory that it leaves."""

import io
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from dartio_analysis.bottleneck import diagnose
from dartio_analysis.headlines import headlines
from dartio_analysis.results import Result
from dartio_analysis.units import rounded_percent, rounded_seconds

from ..output import OutputDirectory
from ..replay.importing import as_recorded
from ..replay.inferred_scenario import Choice, in_words, infer_scenario, printable
from ..replay.periodicity import infer
from ..replay.traces import Client, clients_of, read_traces, recording_of
from ..scenario.loading import dump
from ..terminal import plain_console, two_columns

# The server has no uplink, and a scenario must have one.
_THIS_MACHINE = {
    "platform": "laptop",
    "platform.uplink": "1 TB/s",
    "platform.sources.uplink": "assumed; the server wrote to its own disk, so nothing limits it",
}


def summarize(
    traces: Path,
    timeline: Path,
    name: str,
    result_directory: Path | None,
    *,
    provider: str = "local",
) -> None:
    """Prints the overhead summary on stderr, and fills `result_directory` if there is one.

    The caller has claimed that directory.
    """
    console = plain_console(stderr=True)
    recorded, notes = read_traces(traces)
    clients = clients_of(recorded)
    if not clients:
        nothing = "no file went through dartio, so there is no summary"
        notes.append(nothing + (" and no result" if result_directory else ""))
        for note in notes:
            console.print(f"dartio: {note}", soft_wrap=True)
        return

    choices = {key: Choice(key, value) for key, value in _THIS_MACHINE.items()}
    choices |= as_recorded(clients)
    assumed = "The platform's figures are assumed: dartio calibrate measures this machine's."
    replay = infer_scenario(
        name, "a trace of dartio run", infer(recording_of(clients)), choices, [*notes, assumed]
    )
    table = pd.DataFrame(_client_row(rank, client) for rank, client in enumerate(clients))
    text = replay.with_comments(dump(replay.scenario))
    result = Result.from_tables(text, table, _read_timeline(timeline, table), provider)
    _print_summary(result, clients, notes)
    if result_directory:
        _publish(result, traces, result_directory)
        console.print(f"Replay: {in_words(replay.scenario)}", soft_wrap=True)
        console.print(f"Result: {printable(str(result_directory))}", soft_wrap=True)


def _client_row(rank: int, client: Client) -> dict[str, float]:
    """To wait for a commit is the drain after the last stream, and a wait before it."""
    last = client.traces[-1]
    drain_s = last.last.seconds("awaited") - last.streams[-1].seconds("awaited")
    for_room_s = sum(stream.seconds("wait") for stream in client.streams)
    return {
        "rank": rank,
        "server": 0,
        "compute_s": max(client.compute_s, 1e-9),
        "communicate_s": client.total_s("communicate"),
        "wait_s": for_room_s + client.total_s("awaited") - drain_s,
        "send_s": sum(stream.seconds("calls") for stream in client.streams) - for_room_s,
        "drain_s": drain_s,
        "bytes_written": sum(stream.numbers["bytes"] for stream in client.streams),
        "commit_lag_max_s": max(trace.last.seconds("commit_lag_max") for trace in client.traces),
        "start_s": client.traces[0].head.seconds("epoch"),
        "finish_s": last.finish_s,
    }


def _read_timeline(path: Path, clients: pd.DataFrame) -> pd.DataFrame:
    """A killed server's last row may be torn, or older than every client."""
    text = path.read_text(encoding="ascii")
    timeline = pd.read_csv(io.StringIO(text[: text.rindex("\n")])).assign(server=0)
    last_s = max(timeline["time_s"].max(), clients["finish_s"].max())
    timeline.loc[timeline.index[-1], "time_s"] = last_s
    return timeline


def _print_summary(result: Result, clients: list[Client], notes: list[str]) -> None:
    heads = [trace.head for client in clients for trace in client.traces]
    joining_s = sum(head.seconds("time") - head.seconds("init") for head in heads) / len(clients)
    figures = headlines(result.summary) | {"Node-hours": None, "Uplink utilization": None}
    figures["Start-up, per client"] = rounded_seconds(joining_s)

    streams = [stream.numbers for client in clients for stream in client.streams]
    untimed_bytes = sum(stream["bytes"] - stream["timed_bytes"] for stream in streams)
    if untimed_bytes > result.summary.bytes_written / 10:
        share = rounded_percent(100 * untimed_bytes / result.summary.bytes_written)
        notes = [*notes, f"{share} of the bytes came in writes too short to time: their copies "
                 "count as compute."]  # fmt: skip

    console = plain_console(stderr=True)
    console.print(f"{result.conditions.name}, {result.provenance}", style="bold")
    console.print(two_columns(figures))
    lost = sum(trace.last.numbers.get("failed", 0) for one in clients for trace in one.traces)
    verdict = f"Files lost: {lost:,}. These figures say nothing of a run that works."
    for sentence in (verdict if lost else diagnose(result).sentence, *notes):
        console.print(printable(sentence), width=min(console.width, 80))


def _publish(result: Result, traces: Path, directory: Path) -> None:
    kept = directory / "traces"
    if kept.resolve() != traces.resolve():
        kept.mkdir(parents=True, exist_ok=True)
        for earlier in kept.glob("*.trace"):
            earlier.unlink()
        for trace in traces.glob("*.trace"):
            shutil.copy(trace, kept)
    with tempfile.TemporaryDirectory(prefix=".dartio-", dir=directory) as scratch:
        OutputDirectory(directory, Path(scratch)).publish(result)
