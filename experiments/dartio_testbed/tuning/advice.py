"""The tuner's answer in words, the same for the terminal and the report."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from dartio_analysis.tradeoffs import Finding
from dartio_analysis.units import (
    NS_PER_S,
    counted,
    exact_duration,
    exact_percent,
    exact_size,
    rounded_number,
    rounded_percent,
    rounded_seconds,
    rounded_size,
)

from ..scenario.schema import Scenario, Staging
from .candidates import TIE
from .compression import Compression
from .grid import KEYS, Grid, most_client_buffer
from .overlap import Overlap
from .search import Outcome
from .shortage import Shortage
from .trials import Trial

# dartio-server's default --max-clients, and the most servers that one contact file names.
_DEFAULT_MAX_CLIENTS, _MAX_GROUP = 16384, 1024


@dataclass(frozen=True)
class Advice:
    grid: Grid
    budget_pct: float
    outcome: Outcome
    trial: Trial  # the outcome's, run again as `dartio simulate` would
    overlap: Overlap
    shortages: list[Shortage]
    replica_clients: int | None
    full_size_estimate_s: float
    compression: Compression | None = None

    @property
    def fits(self) -> bool:
        return self.trial.fits(self.budget_pct)

    @property
    def budget(self) -> str:
        kind = "slowdown" if self.trial.rules.counts_last_drain else "steady slowdown"
        slowdown = f"{exact_percent(self.budget_pct)} {kind}"
        lag_s = self.trial.rules.most_commit_lag_s
        return slowdown if math.isinf(lag_s) else f"{rounded_seconds(lag_s)} of lag and {slowdown}"

    @property
    def failure(self) -> str:
        proven = not self.outcome.open_count and not self.outcome.fits
        return f"{'nothing' if proven else 'nothing that was tried'} fits within {self.budget}"

    def findings(self, runs: int, cautions: list[str]) -> list[Finding]:
        overlap = Finding("What hides the I/O", [*self._overlap()])
        searched = Finding("How it was found", [*self._search(runs), *cautions])
        configuration = _figures(self.trial)
        either_way = self.compression
        compression = [Finding(either_way.heading, [*either_way.sentences()])] if either_way else []
        direct = _without_staging(self.trial)
        if not self.fits:
            sentences = [shortage.sentence for shortage in self.shortages]
            closest = f"The closest configuration, {provenance(self.trial)}"
            return [
                Finding(self.failure.capitalize(), sentences),
                Finding(closest, figures=configuration),
                direct,
                *compression,
                overlap,
                searched,
            ]
        heading = f"The cheapest configuration within {self.budget}, {provenance(self.trial)}"
        return [
            Finding(heading, [*self._chosen_frequency(), self._bottleneck()], configuration),
            direct,
            *compression,
            overlap,
            _how_to_run(self.trial.scenario),
            searched,
        ]

    def _chosen_frequency(self) -> Iterator[str]:
        if self.grid.varied:
            workload = self.trial.scenario.workload
            step_s = self.trial.summary.baseline_s / workload.steps
            outputs = " and ".join(
                f"{output.name} every {counted(output.every, 'step')} "
                f"({rounded_seconds(output.every * step_s)})"
                for output in workload.outputs
            )
            yield (
                f"The most frequent output in the range that fits is {outputs}, "
                f"with a compute phase of {exact_duration(workload.compute)}. "
                "To find the interval that costs least under failures, use dartio plan."
            )

    def _bottleneck(self) -> str:
        verdict = self.trial.verdict
        assert verdict
        if self.trial.is_replica:  # whose sentence would quote scaled-down rates
            return f"The bottleneck is {verdict.bottleneck}."
        return verdict.sentence

    def _overlap(self) -> Iterator[str]:
        scenario, least = self.trial.scenario, self.overlap.least_buffer
        mark = " (replica)" if self.replica_clients else ""
        if least:
            size = least.scenario.staging.client_buffer
            beyond = ", which is more than the nodes spare" * (size > most_client_buffer(scenario))
            yield (
                f"A client buffer of {exact_size(size)} hides the I/O{mark}: with it, clients do "
                f"not wait for buffer space. That is "
                f"{rounded_size(size * scenario.clients_on_a_node)} a node{beyond}."
            )
        else:
            largest = self.overlap.by_client_buffer[-1].scenario.staging.client_buffer
            yield f"No client buffer up to {exact_size(largest)} hides the I/O{mark}."
        if shortest := self.overlap.shortest_compute:
            staging, compute = shortest.scenario.staging, shortest.scenario.workload.compute
            yield (
                f"The shortest compute phase that hides the I/O is "
                f"{rounded_seconds(compute / NS_PER_S)}{mark}, with "
                f"{counted(staging.servers, 'server')} and a client buffer of "
                f"{exact_size(staging.client_buffer)}."
            )
        else:
            yield f"No compute phase up to 24 h hides the I/O{mark}."

    def _search(self, runs: int) -> Iterator[str]:
        outcome = self.outcome
        counts = (
            f"The grid has {counted(outcome.candidates, 'candidate')}, "
            f"and the model ran {counted(runs, 'time')}."
        )
        if outcome.open_count:
            yield (
                f"{counts} The search is not exhaustive: {outcome.open_count:,} were neither run "
                "nor ruled out by a bound. A longer --time-limit tries more."
            )
        else:
            yield f"{counts} Bounds rule out every candidate that it did not run."
        if self.fits:
            saving_pct = 100 * (1 - outcome.least_node_hours / outcome.trial.cost)
            tie = (
                f"Node-hours within {TIE:.1%} of the fewest count as equal, "
                "and then the smallest client buffer and pool and the fewest streams win."
            )
            if outcome.open_count and not self.replica_clients:
                tie += f" No candidate saves more than {rounded_percent(saving_pct)} of them."
            yield tie
        if self.replica_clients:
            yield self._replica(self.replica_clients)

    def _replica(self, clients: int) -> str:
        screened = (
            f"The model cannot make this scenario quick, so candidates were screened on a replica "
            f"of {counted(clients, 'client')}, each with its full-size share of the links."
        )
        if not self.trial.is_replica:
            return f"{screened} Only the configuration above was simulated at full size."
        check = "; dartio simulate on tuned.yaml does it" * self.fits
        return (
            f"{screened} Nothing was simulated at full size, which takes about "
            f"{rounded_seconds(self.full_size_estimate_s)}{check}."
        )


def provenance(trial: Trial) -> str:
    if trial.is_replica:
        return "estimated from a replica"
    return f"simulated at {trial.summary.fidelity} fidelity"


def staging_of(trial: Trial) -> dict[str, str]:
    """The keys that are searched, as a scenario spells them."""
    staging = trial.scenario.staging
    values = staging.model_dump(include=set(KEYS))
    if trial.scenario.platform.operators:
        values["operators"] = ";".join(staging.operators or ()) or "none"
    return {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in values.items()}


def _figures(trial: Trial) -> dict[str, str]:
    summary = trial.summary
    return staging_of(trial) | {
        "Steady slowdown": rounded_percent(summary.steady_slowdown_pct or 0),
        "Slowdown": rounded_percent(summary.slowdown_pct or 0),
        "Slowdown if synchronous": rounded_percent(trial.sync_slowdown_pct),
        "I/O overhead": rounded_percent(summary.overhead_pct),
        "Commit lag": rounded_seconds(summary.commit_lag_max_s),
        "Last drain": rounded_seconds(trial.last_drain_s),
        **({"Restart": rounded_seconds(summary.restart_max_s)} if summary.restart_max_s else {}),
        "Makespan": rounded_seconds(summary.makespan_s),
        "Node-hours": rounded_number(trial.node_hours),
        "Memory, all buffers": rounded_size(trial.memory_bytes),
    }


def _without_staging(trial: Trial) -> Finding:
    direct_hours = trial.direct_node_hours
    sentences = [
        f"They slow the run by {rounded_percent(trial.sync_slowdown_pct)} and take "
        f"{rounded_number(direct_hours)} node-hours, against {rounded_number(trial.node_hours)} "
        "for the configuration above."
    ]
    if trial.cost < direct_hours < trial.node_hours:
        sentences.append(
            f"Its last drain decides that: without it, it takes {rounded_number(trial.cost)}. A "
            "longer run favours staging, and --max-commit-lag shortens the drain."
        )
    sentences.append("dartio plan also weighs local servers and failures.")
    verdict = "cost less" if direct_hours < trial.node_hours else "cost more"
    return Finding(f"Direct writes {verdict}", sentences)


def server_flags(scenario: Scenario) -> str:
    staging = scenario.staging
    flags = [
        f"--buffers {staging.buffers}",
        f"--buffer-size {_word(exact_size(staging.buffer_size))}",
        f"--scheduler {staging.scheduler}",
        f"--max-pulls {staging.max_pulls}",
    ]
    if staging.streams > 1:
        flags.append(f"--streams {staging.streams}")
    if staging.socket_buffer:
        flags.append(f"--socket-buffer {_word(exact_size(staging.socket_buffer))}")
    if staging.phase_aware:
        flags.append(f"--phase-aware --max-defer {_word(exact_duration(staging.max_defer))}")
    flags += [f"--operator {shlex.quote(operator)}" for operator in staging.operators or ()]
    if scenario.clients_per_server > _DEFAULT_MAX_CLIENTS:
        flags.append(f"--max-clients {scenario.clients_per_server}")
    return " ".join(flags)


def client_options(staging: Staging) -> str:
    return f"buffer={_word(exact_size(staging.client_buffer))},ack={staging.ack}"


def deployment_notes(scenario: Scenario) -> list[str]:
    staging, notes = scenario.staging, []
    if scenario.staging_nodes > _MAX_GROUP:
        groups = -(-staging.servers // _MAX_GROUP)
        notes.append(
            f"One contact file names at most {_MAX_GROUP:,} servers, so divide the servers and "
            f"the ranks evenly among {groups} of them."
        )
    if staging.phase_aware:
        notes.append("The application must mark its communication with dart_phase.")
    if staging.socket_buffer:
        others = "the receiver and the relays" if scenario.platform.route else "the receiver"
        notes.append(
            f"Give {others} the same --socket-buffer, and raise net.core.wmem_max and rmem_max to "
            "at least that on each host."
        )
    return notes


def _how_to_run(scenario: Scenario) -> Finding:
    staging = scenario.staging
    nodes = f"each of {staging.servers:,} nodes" if staging.servers > 1 else "a node of its own"
    routes = ", --routes" if scenario.platform.route else ""
    server = f"On {nodes}, with your --contact, --listen{routes} and destination:"
    commands = {
        server: f"dartio-server {server_flags(scenario)}" + " --join" * (staging.servers > 1),
        "Client options, for dart_init:": client_options(staging),
    }
    return Finding("How to run it", deployment_notes(scenario), verbatim=commands)


def _word(quantity: str) -> str:
    return quantity.replace(" ", "")
