"""When nothing fits: which resource is short, and by how much."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dartio_analysis.units import rounded_percent, rounded_rate, rounded_seconds, rounded_size

from .bounds import (
    SHARED_BY_ALL,
    Link,
    LinkKind,
    busiest_links,
    offered_bytes_per_s,
)
from .grid import most_client_buffer, round_up
from .overlap import Overlap
from .trials import Trial

# A cause is worth naming when it explains this share of the slowdown that is over the budget.
_NOTABLE = 0.1
_AS_NARROW = 1.05


@dataclass(frozen=True)
class Shortage:
    resource: str
    sentence: str


def find_shortages(closest: Trial, overlap: Overlap, budget_pct: float) -> list[Shortage]:
    """Each one holds even once those before it are met."""
    shortages = [*_overloaded_links(closest)]
    keeps_up = not shortages
    large_buffer = closest
    if overlap.least_buffer and _more_buffer_helps(closest, overlap.least_buffer, budget_pct):
        large_buffer = overlap.least_buffer
        shortages.append(_memory(closest, large_buffer))
    shortages += _copy_rate(large_buffer, budget_pct)
    if keeps_up and closest.rules.counts_last_drain:
        shortages += _last_drain(large_buffer, budget_pct)
    if keeps_up and closest.commits_late:
        shortages.append(_commit_lag(closest))
    return shortages or [_anything_else(closest)]


def _overloaded_links(trial: Trial) -> Iterator[Shortage]:
    scenario, servers = trial.scenario, trial.scenario.staging.servers
    offered = offered_bytes_per_s(scenario, trial.summary.baseline_s)
    narrow = [
        link for link in busiest_links(scenario, servers) if link.bytes_per_client_s < offered
    ]
    if not narrow:
        return
    link = _blame(narrow)
    needed = offered * link.clients
    remedy = "Write less, or less often."
    if link.kind not in (*SHARED_BY_ALL, LinkKind.NODE_NETWORK) and offered <= link.bytes_per_s:
        enough = math.ceil(scenario.clients / (link.bytes_per_s // offered))
        remedy = f"It takes at least {enough:,} servers, not {servers:,}, or less output."
    if link.kind == LinkKind.WINDOW and scenario.uplink.window_limits(servers):
        remedy += f" To widen it, {scenario.uplink.remedy(servers)}."
    yield Shortage(
        f"the {link.kind}",
        f"The {link.kind} is short by {rounded_rate(needed - link.bytes_per_s)}: it carries "
        f"{rounded_rate(link.bytes_per_s)}, and its clients write {rounded_rate(needed)} on "
        f"average, so the backlog grows for ever. {remedy}",
    )


def _more_buffer_helps(closest: Trial, large_buffer: Trial, budget_pct: float) -> bool:
    if large_buffer.scenario.staging.client_buffer <= closest.scenario.staging.client_buffer:
        return False
    gain_pct = closest.slowdown_pct - large_buffer.slowdown_pct
    return closest.backlog_grows or gain_pct > _NOTABLE * (closest.slowdown_pct - budget_pct)


def _memory(closest: Trial, large_buffer: Trial) -> Shortage:
    scenario, needed = closest.scenario, large_buffer.scenario.staging.client_buffer
    sharers, spare = scenario.clients_on_a_node, scenario.platform.spare_memory
    if spare and needed > most_client_buffer(scenario):
        short = f"{rounded_size(sharers * needed - spare)} a node"
        limit = f"platform.spare_memory is {rounded_size(spare)}"
    else:
        short = f"{rounded_size(needed - scenario.staging.client_buffer)} a client"
        limit = f"staging.client_buffer is held to {rounded_size(scenario.staging.client_buffer)}"
    return Shortage(
        "memory",
        f"Memory is short by {short}: {limit}, and hiding the I/O takes a client buffer of "
        f"{rounded_size(needed)} ({rounded_size(sharers * needed)} a node). That would bring the "
        f"slowdown from {rounded_percent(closest.slowdown_pct)}{_replica_mark(closest)} to "
        f"{rounded_percent(large_buffer.slowdown_pct)}{_replica_mark(large_buffer)}.",
    )


def _copy_rate(trial: Trial, budget_pct: float) -> Iterator[Shortage]:
    copy_pct, rate = _percent(trial, trial.summary.send_s), trial.scenario.platform.copy_rate
    if copy_pct > budget_pct:
        yield Shortage(
            "the copy rate",
            f"The copy rate is short: copying into the client buffer at {rounded_rate(rate)} "
            f"alone costs {rounded_percent(copy_pct)}, whatever the staging. The budget takes more "
            f"than {rounded_rate(rate * copy_pct / budget_pct)}, or less output.",
        )


def _last_drain(trial: Trial, budget_pct: float) -> Iterator[Shortage]:
    drain_pct = _percent(trial, trial.last_drain_s)
    rest_pct, steps = trial.slowdown_pct - drain_pct, trial.scenario.workload.steps
    if trial.slowdown_pct <= budget_pct or (rest_pct >= budget_pct and drain_pct <= budget_pct):
        return
    remedy = f"Allow --max-slowdown {rounded_percent(round_up(1e3 * trial.slowdown_pct) / 1e3)}"
    if rest_pct < budget_pct:
        enough = round_up(steps * drain_pct / (budget_pct - rest_pct))
        remedy += f", or tune a run of about {enough:,} steps or more instead of {steps:,}"
    yield Shortage(
        "time for the last drain",
        f"The run is too short for its last drain: no computing is left to hide the "
        f"{rounded_seconds(trial.last_drain_s)} in which the last output {_passes(trial)}. That is "
        f"{rounded_percent(drain_pct)} of this run, and all else costs "
        f"{rounded_percent(rest_pct)}{_replica_mark(trial)}. {remedy}.",
    )


def _commit_lag(trial: Trial) -> Shortage:
    lag_s = trial.summary.commit_lag_max_s
    return Shortage(
        "time to commit",
        f"The closest configuration commits a file {rounded_seconds(lag_s)} "
        f"after its close{_replica_mark(trial)}, because it {_passes(trial)}, and "
        f"--max-commit-lag is {rounded_seconds(trial.rules.most_commit_lag_s)}.",
    )


def _passes(trial: Trial) -> str:
    links = busiest_links(trial.scenario, trial.scenario.staging.servers)
    narrowest = links[0].bytes_per_client_s
    link = _blame([link for link in links if link.bytes_per_client_s <= _AS_NARROW * narrowest])
    if link.kind == LinkKind.CODEC:
        return f"is compressed ({rounded_rate(link.bytes_per_s)}), sent and synced"
    return f"crosses the {link.kind} ({rounded_rate(link.bytes_per_s)}) and is synced"


def _blame(narrow: Sequence[Link]) -> Link:
    """What all servers share comes first, because no number of servers widens it."""
    return next((link for link in narrow if link.kind in SHARED_BY_ALL), narrow[0])


def _replica_mark(trial: Trial) -> str:
    return " (replica)" if trial.is_replica else ""


def _anything_else(trial: Trial) -> Shortage:
    assert trial.verdict
    summary = trial.summary
    communication_pct, lost_s = summary.communicate_slowdown_pct or 0, summary.communicate_lost_s
    if lost_s > summary.wait_s + trial.last_drain_s:
        return Shortage(
            "the network",
            f"The network is short: pulls slow the application's communication by "
            f"{rounded_percent(communication_pct)}, which costs "
            f"{rounded_percent(_percent(trial, lost_s))} of the run.",
        )
    growing = ", and its backlog keeps growing" if trial.backlog_grows else ""
    return Shortage(
        str(trial.verdict.bottleneck),
        f"Every link could carry the load, but the closest configuration is held up by "
        f"{trial.verdict.bottleneck}: its average client waits {rounded_seconds(summary.wait_s)} "
        f"for buffer space{growing}.",
    )


def _percent(trial: Trial, seconds: float) -> float:
    return 100 * seconds / trial.summary.baseline_s
