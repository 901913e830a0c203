"""Simulates candidates, each of them once, and keeps what the tuner needs to know of each run."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dartio_analysis.bottleneck import Verdict, diagnose
from dartio_analysis.results import Result
from dartio_analysis.summary import Summary
from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario
from ..simulation.batch import Batch
from ..simulation.simulate import direct_slowdown_pct
from .bounds import overloaded
from .replica import replica

# The I/O is hidden when no client waits for more than this share of its compute time.
HIDDEN_WAIT = 0.001


@dataclass(frozen=True)
class Rules:
    """How a run is judged, beside its slowdown budget."""

    # It depends on how many steps follow the last output, and a long campaign pays it once.
    counts_last_drain: bool = True
    most_commit_lag_s: float = math.inf


DEFAULT_RULES = Rules()


@dataclass(frozen=True)
class Trial:
    scenario: Scenario  # at full size, even if a replica ran in its place
    summary: Summary  # of what ran
    last_drain_s: float  # from the end of the last client's last step
    verdict: Verdict | None = None
    rules: Rules = DEFAULT_RULES

    @property
    def is_replica(self) -> bool:
        return self.summary.clients != self.scenario.clients

    @property
    def fidelity(self) -> str:
        return "replica" if self.is_replica else self.summary.fidelity

    @property
    def slowdown_pct(self) -> float:
        """The one that the budget is for."""
        summary = self.summary
        pct = summary.slowdown_pct if self.rules.counts_last_drain else summary.steady_slowdown_pct
        assert pct is not None
        return pct

    @cached_property
    def sync_slowdown_pct(self) -> float:
        """Of the full size: a replica's narrow uplinks stand for servers, not for direct writes."""
        known_pct = None if self.is_replica else self.summary.sync_slowdown_pct
        return direct_slowdown_pct(self.scenario) if known_pct is None else known_pct

    @property
    def node_hours(self) -> float:
        return self.scenario.nodes * self.summary.makespan_s / 3600

    @property
    def cost(self) -> float:
        """The node-hours that decide between candidates."""
        left_out_s = 0 if self.rules.counts_last_drain else self.last_drain_s
        return self.scenario.nodes * (self.summary.makespan_s - left_out_s) / 3600

    @property
    def direct_node_hours(self) -> float:
        """Of the same run without dartio."""
        direct = self.scenario.direct()
        steps_s = self.summary.baseline_s * (1 + self.sync_slowdown_pct / 100)
        return direct.nodes * (direct.least_restart_s(direct.staging.servers) + steps_s) / 3600

    @property
    def commits_late(self) -> bool:
        return self.summary.commit_lag_max_s > self.rules.most_commit_lag_s

    @property
    def memory_bytes(self) -> int:
        staging = self.scenario.staging
        return self.scenario.clients * staging.client_buffer + staging.servers * staging.pool_bytes

    @property
    def backlog_grows(self) -> bool:
        servers = self.scenario.staging.servers
        return self.summary.backlog_grows or overloaded(
            self.scenario, servers, self.summary.baseline_s
        )

    @property
    def hides_the_io(self) -> bool:
        waits = self.summary.wait_max_s > HIDDEN_WAIT * self.summary.compute_s
        return not waits and not self.backlog_grows

    def fits(self, budget_pct: float) -> bool:
        return self.slowdown_pct <= budget_pct and not self.backlog_grows and not self.commits_late


class Trials:
    def __init__(
        self, batch: Batch, replica_clients: int | None = None, rules: Rules = DEFAULT_RULES
    ) -> None:
        self.replica_clients, self.rules = replica_clients, rules
        self._batch = batch
        self._screened: dict[Hashable, Trial] = {}
        self._examined: dict[Hashable, Trial] = {}
        self._baselines_s: dict[int, float] = {}

    def all(self) -> list[Trial]:
        """A replica's run and the full-size run of the same candidate are two trials."""
        trials = [*self._screened.values(), *self._examined.values()]
        return list({(_key(t.scenario), t.is_replica): t for t in trials}.values())

    def screen(self, scenarios: Sequence[Scenario], activity: str) -> list[Trial]:
        new = {_key(s): s for s in scenarios if _key(s) not in self._screened}
        stand_ins = [self._stand_in(scenario) for scenario in new.values()]
        outcomes = self._batch.run(stand_ins, _outcome, activity, timeline=False)
        for (key, scenario), outcome in zip(new.items(), outcomes, strict=True):
            self._screened[key] = Trial(scenario, *outcome, rules=self.rules)
        return [self._screened[_key(scenario)] for scenario in scenarios]

    def examine(self, scenario: Scenario, *, full_size: bool) -> Trial:
        """Runs it as `dartio simulate` would, whose timeline shows the bottleneck."""

        def trial(result: Result) -> Trial:
            return Trial(scenario, *_outcome(result), diagnose(result), self.rules)

        if _key(scenario) not in self._examined:
            subject = scenario if full_size else self._stand_in(scenario)
            self._examined[_key(scenario)] = self._batch.run([subject], trial, "confirming")[0]
        return self._examined[_key(scenario)]

    def baseline_s(self, scenario: Scenario) -> float:
        """How long the run takes without output."""
        workload = scenario.workload
        if not workload.jitter and not workload.communication:
            return workload.steps * workload.compute / NS_PER_S
        if workload.compute not in self._baselines_s:
            empty = workload.outputs[0].model_copy(update={"size": 0, "every": workload.steps})
            changes = {"outputs": [empty], "restart": None}
            silent = scenario.model_copy(update={"workload": workload.model_copy(update=changes)})
            outcomes = self._batch.run([self._stand_in(silent)], _outcome, "timing", timeline=False)
            self._baselines_s[workload.compute] = outcomes[0][0].baseline_s
        return self._baselines_s[workload.compute]

    def _stand_in(self, scenario: Scenario) -> Scenario:
        return replica(scenario, self.replica_clients) if self.replica_clients else scenario


def _outcome(result: Result) -> tuple[Summary, float]:
    last_step_ends_s = (result.clients["finish_s"] - result.clients["drain_s"]).max()
    return result.summary, float(result.summary.steps_s - last_step_ends_s)


def _key(scenario: Scenario) -> Hashable:
    return scenario.workload.compute, tuple(scenario.workload.outputs), scenario.staging
