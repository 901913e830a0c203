"""Looks through the workloads, from the most output down, for the first that fits."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario
from .bounds import Bounds, overloaded
from .candidates import Candidates
from .grid import Grid, with_staging
from .trials import Trial, Trials


@dataclass(frozen=True)
class Outcome:
    trial: Trial  # the best or, if none fits, the closest
    fits: bool
    candidates: int
    open_count: int  # neither simulated nor ruled out
    least_node_hours: float  # of any candidate with the chosen workload


def joined(chosen: Outcome, outcomes: Sequence[Outcome]) -> Outcome:
    """The chosen one of several searches, with the counts of them all."""
    workload = chosen.trial.scenario.workload
    return replace(
        chosen,
        candidates=sum(outcome.candidates for outcome in outcomes),
        open_count=sum(outcome.open_count for outcome in outcomes),
        least_node_hours=min(
            o.least_node_hours for o in outcomes if o.trial.scenario.workload == workload
        ),
    )


def search(grid: Grid, trials: Trials, budget_pct: float, time_limit_s: float) -> Outcome:
    """Finds the first workload that fits, and its cheapest configuration."""
    deadline_s = time.monotonic() + time_limit_s

    def explore(scenario: Scenario) -> Candidates:
        candidates = Candidates(scenario, grid.axes(scenario), trials, budget_pct)
        candidates.descend(deadline_s)
        candidates.exhaust(deadline_s)
        return candidates

    doubtful = _up_to_an_easy_fit(grid, trials, budget_pct, deadline_s)
    chosen = explore(doubtful.pop())
    open_count = chosen.open_count()
    while doubtful and time.monotonic() < deadline_s:
        harder = explore(doubtful.pop())
        if harder.best():
            chosen, open_count = harder, 0
        open_count += harder.open_count()
    return Outcome(
        trial=chosen.best() or chosen.closest(),
        fits=chosen.best() is not None,
        candidates=len(chosen) * math.prod(map(len, grid.varied.values())),
        open_count=open_count + len(chosen) * len(doubtful),
        least_node_hours=chosen.least_node_hours(),
    )


def typical_candidates(grid: Grid) -> list[Scenario]:
    """Some that the search is likely to run, by which to judge how long a run takes."""
    scenario = grid.workloads()[0]
    axes, workload = grid.axes(scenario), scenario.workload
    baseline_s = workload.steps * (workload.compute + scenario.communicate_ns) / NS_PER_S
    generous = {key: axis[0] for key, axis in axes.items()}
    generous |= {key: axes[key][-1] for key in ("client_buffer", "streams")}
    bounds = Bounds(with_staging(scenario, streams=generous["streams"]), baseline_s)

    def node_seconds(servers: int) -> float:
        makespan_s = bounds.likely_makespan_s(servers, generous["client_buffer"], 0)
        return (scenario.compute_nodes + servers) * (bounds.least_restart_s(servers) + makespan_s)

    # Whether the model can fold may depend on how evenly the servers divide the clients.
    cheapest = axes["servers"].index(min(axes["servers"], key=node_seconds))
    counts = axes["servers"][cheapest : cheapest + 3]
    return [with_staging(scenario, **generous | {"servers": servers}) for servers in counts]


def _up_to_an_easy_fit(
    grid: Grid, trials: Trials, budget_pct: float, deadline_s: float
) -> list[Scenario]:
    """The workloads that no bound rules out, up to one that fits or else the lightest.

    One run shows that a workload is easy to fit. Proving that it cannot may take thousands.
    """
    *heavier, lightest = grid.workloads()
    doubtful, next_try, stride = [], 0, 0
    for index, scenario in enumerate(heavier):
        axes = grid.axes(scenario)
        may_fit, likely_fits = _prospects(scenario, axes, trials, budget_pct)
        if may_fit:
            doubtful.append(scenario)
        if may_fit and likely_fits and index >= next_try:
            candidates = Candidates(scenario, axes, trials, budget_pct)
            candidates.try_strongest()
            if candidates.best():
                return doubtful
            stride = 2 * stride + 1 if time.monotonic() > deadline_s else 0
            next_try = index + stride
    return [*doubtful, lightest]


def _prospects(
    scenario: Scenario, axes: Mapping[str, Sequence[Any]], trials: Trials, budget_pct: float
) -> tuple[bool, bool]:
    """Whether any candidate may fit, and is likely to. The largest of each value decides."""
    baseline_s, servers = trials.baseline_s(scenario), max(axes["servers"])
    scenario = with_staging(scenario, streams=max(axes["streams"]))
    bounds = Bounds(scenario, baseline_s, last_drain=trials.rules.counts_last_drain)
    most_s = baseline_s * (1 + budget_pct / 100)
    most = servers, max(axes["client_buffer"]), max(axes["buffers"]) * max(axes["buffer_size"])
    may_fit = bounds.least_makespan_s(*most) <= most_s and not overloaded(
        scenario, servers, baseline_s
    )
    return may_fit, bounds.likely_makespan_s(*most) <= most_s
