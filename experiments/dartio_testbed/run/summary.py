"""What `dartio run` says when its program has ended, and the result directory that it leaves."""

import io
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from dartio_analysis.bottleneck import diagnose
from dartio_analysis.breakdown import breakdown
from dartio_analysis.headlines import headlines
from dartio_analysis.results import Result
from dartio_analysis.units import rounded_percent, rounded_seconds

from ..output import OutputDirectory
from ..replay.importing import as_recorded
from ..replay.inferred_scenario import Choice, in_words, infer_scenario, printable
from ..replay.periodicity import infer
from ..replay.traces import Client, clients_of, read_traces, recording_of
from ..scenario.loading import dump
from ..terminal import column_of_sums, plain_console, two_columns
from .client_times import client_rows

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
        if any(trace.is_intercepted for trace in recorded):
            nothing = "no offloaded write was timed, so there is no overhead figure"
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
    table = pd.DataFrame(client_rows(clients, recorded))
    text = replay.with_comments(dump(replay.scenario))
    result = Result.from_tables(text, table, _read_timeline(timeline, table), provider)
    _print_summary(result, clients, notes)
    if result_directory:
        _publish(result, traces, result_directory)
        console.print(f"Replay: {in_words(replay.scenario)}", soft_wrap=True)
        console.print(f"Result: {printable(str(result_directory))}", soft_wrap=True)


def _read_timeline(path: Path, clients: pd.DataFrame) -> pd.DataFrame:
    """A killed server's last row may be torn, or older than every client."""
    text = path.read_text(encoding="ascii")
    timeline = pd.read_csv(io.StringIO(text[: text.rindex("\n")])).assign(server=0)
    last_s = max(timeline["time_s"].max(), clients["finish_s"].max())
    timeline.loc[timeline.index[-1], "time_s"] = last_s
    return timeline


def _print_summary(result: Result, clients: list[Client], notes: list[str]) -> None:
    traces = [trace for client in clients for trace in client.traces]
    joining_s = sum(trace.start_up_s for trace in traces) / len(clients)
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
    console.print(column_of_sums(breakdown(result).rows()))
    for sentence in (_verdict(result, clients), *notes):
        console.print(printable(sentence), width=min(console.width, 80))


def _verdict(result: Result, clients: list[Client]) -> str:
    traces = [trace for client in clients for trace in client.traces]
    if any(trace.failures for trace in traces):
        return "Files were lost. These figures say nothing of a run that works."
    return diagnose(result).sentence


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
