"""`dartio import-trace` and `dartio import-darshan`: a scenario file, and what it assumes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dartio_analysis.units import exact_size

from ..errors import InputError
from ..scenario.schema import Scenario
from . import darshan_bursts, totals
from .darshan_log import read_log
from .inferred_scenario import Choice, check_output, infer_scenario, printable
from .periodicity import Periodicity, infer
from .recording import Recording
from .traces import Client, clients_of, read_traces, recording_of

_PLATFORM = "frontier"
_MOST_NODES = 8192  # which leaves that platform room for the servers
_CLIENTS_PER_SERVER = 128
_MIB = 2**20
# The options that set a scenario's key.
_KEYS = {
    "platform": "platform",
    "servers": "staging.servers",
    "clients_per_node": "clients_per_node",
    "client_buffer": "staging.client_buffer",
    "compute": "workload.compute",
    "jitter": "workload.jitter",
}


def choices_of(options: Mapping[str, Any]) -> dict[str, Choice]:
    """An empty value, as from an unset shell variable, is no choice."""
    return {
        key: Choice(f"--{option.replace('_', '-')}", value)
        for option, key in _KEYS.items()
        if (value := (options.get(option) or "").strip())
    }


def import_traces(directory: Path, path: Path, choices: dict[str, Choice]) -> None:
    check_output(path)
    if not directory.is_dir():
        raise InputError(f"{directory}: is not a directory; give the one that DARTIO_TRACE named")
    kept = directory / "traces"  # in a result of dartio run
    traces, notes = read_traces(kept if kept.is_dir() else directory)
    runs = {trace.head.texts["run"] for trace in traces}
    if len(runs) > 1:
        notes.append(f"The directory holds {len(runs):,} runs, and this is the one begun last.")
        newest = list(dict.fromkeys(trace.head.texts["run"] for trace in traces))[-1]
        traces = [trace for trace in traces if trace.head.texts["run"] == newest]
    clients = clients_of(traces)
    if not clients:
        why = "no client closed a stream" if traces else "holds no trace"
        if any(trace.is_intercepted for trace in traces):
            why = "no offloaded write was recorded"
        raise InputError(
            printable(
                f"{directory}: {why}, so there is nothing to replay. {' '.join(notes)}"
            ).strip()
        )
    recording = recording_of(clients)
    _save(path, "traces of the application", recording, as_recorded(clients) | choices, notes)


def as_recorded(clients: list[Client]) -> dict[str, Choice]:
    heads = [client.traces[0].head for client in clients]
    values = {"staging.client_buffer": f"{max(head.numbers['buffer'] for head in heads)} B"}
    if not clients[0].traces[0].is_intercepted:  # the model has no cache, so its default stands
        values["staging.ack"] = heads[0].texts["ack"]
    hosts = Counter(head.texts["host"] for head in heads)
    if len(hosts) > 1:  # a trial on one machine says nothing of how a job would be laid out
        values["clients_per_node"] = str(max(hosts.values()))
    return {key: Choice("the recorded", value) for key, value in values.items()}


def import_darshan(
    log_path: Path, path: Path, given: darshan_bursts.Given, choices: dict[str, Choice]
) -> tuple[Recording, Scenario]:
    check_output(path)
    log = read_log(log_path)
    if given.writers and given.writers > log.ranks:
        raise InputError(f"--writers {given.writers}: the job had only {log.ranks:,} ranks")
    try:
        recording, notes = darshan_bursts.recording_of(log, given)
    except darshan_bursts.NothingWrittenError as error:
        raise InputError(printable(f"{log_path}: {error}")) from None
    writers = {write.client for write in recording.writes}
    if hosts := Counter(host for rank, host in log.hosts.items() if rank in writers):
        choices = {"clients_per_node": Choice("the recorded", str(max(hosts.values())))} | choices
    program = f" of {Path(log.program).name}" if log.program else ""
    if "workload.compute" in choices:
        notes.append("--compute takes the place of the recorded time.")
    source = f"Darshan log {log_path.name}{program}"
    return recording, _save(path, source, recording, choices, notes)


def _save(
    path: Path, source: str, recording: Recording, choices: dict[str, Choice], notes: list[str]
) -> Scenario:
    periodicity = infer(recording)
    assumed = {key: choice for key, choice in _defaults(periodicity).items() if key not in choices}
    if assumed:
        flags = ", ".join(f"{c.flag}={c.value.replace(' ', '')}" for c in assumed.values())
        notes = [*notes, f"Not recorded, and so assumed: {flags}."]
    choices = assumed | choices
    inferred = infer_scenario(path.stem, source, periodicity, choices, notes)
    notes = [*totals.compared(recording, inferred.scenario), *inferred.notes]
    replace(inferred, notes=notes).save(path, choices["platform"].value)
    return inferred.scenario


def _defaults(periodicity: Periodicity) -> dict[str, Choice]:
    burst_mib = sum(-(-output.size_bytes // _MIB) for output in periodicity.outputs)
    buffer_bytes = min(max(burst_mib, 256), 2**20) * _MIB
    return {
        "platform": Choice("--platform", _PLATFORM),
        "clients_per_node": Choice(
            "--clients-per-node", str(-(-periodicity.clients // _MOST_NODES))
        ),
        "staging.servers": Choice(
            "--servers", str(min(-(-periodicity.clients // _CLIENTS_PER_SERVER), _MOST_NODES // 8))
        ),
        "staging.client_buffer": Choice("--client-buffer", exact_size(buffer_bytes)),
    }
