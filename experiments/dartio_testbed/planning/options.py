"""Simulates one way to checkpoint, and prices it in node-hours."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dartio_analysis.goodput import Cycle
from dartio_analysis.summary import Summary
from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario
from ..simulation.batch import Batch
from ..simulation.failures import cycle_of, last_drain_s, likely_last_drain_s
from ..simulation.model_input import model_input
from ..simulation.simulate import check_limits, estimate
from ..tuning.bounds import busiest_links, bytes_per_step
from ..tuning.replica import replica

# A plan keeps up even if draining takes this many times as long as in the model.
MARGIN = 1.2

_SCREENED_CLIENTS, _SCREENED_CHECKPOINTS = 16, 3
_LEAST_CALLS_PER_S = 20


@dataclass(frozen=True)
class Option:
    scenario: Scenario  # whole, even if less of it ran
    summary: Summary  # of what ran
    cycle: Cycle
    baseline_s: float  # the whole run without output
    last_drain_s: float

    @property
    def placement(self) -> str:
        return self.scenario.staging.placement

    @property
    def servers(self) -> int:
        return 0 if self.scenario.staging.is_direct else self.scenario.staging.servers

    @property
    def interval_s(self) -> float:
        return self.scenario.checkpoint.every * self.scenario.workload.compute / NS_PER_S

    @property
    def is_replica(self) -> bool:
        return self.summary.clients != self.scenario.clients

    @property
    def backlog_grows(self) -> bool:
        return bool(self.summary.backlog_grows) and not self.scenario.staging.is_direct

    @property
    def goodput(self) -> float:
        return self.cycle.goodput(self.scenario.mtbf_s)

    @property
    def node_hours(self) -> float:
        return self.scenario.nodes * (self.baseline_s / self.goodput + self.last_drain_s) / 3600

    @property
    def ideal_node_hours(self) -> float:
        """Without output, failures or staging nodes."""
        return self.scenario.compute_nodes * self.baseline_s / 3600

    @property
    def extra_node_hours(self) -> dict[str, float]:
        """What it takes beyond the ideal, by cause."""
        ideal = self.ideal_node_hours
        output = ideal * self.cycle.lost_s / self.cycle.work_s
        return {
            "output": output + self.scenario.compute_nodes * self.last_drain_s / 3600,
            "failures": max(0, ideal / self.goodput - ideal - output),
            "staging": self.node_hours * self.scenario.staging_nodes / self.scenario.nodes,
        }

    @property
    def headroom(self) -> float | None:
        """How many times as long draining may take, and still end before the next checkpoint."""
        if self.scenario.staging.is_direct:
            return None
        drain_s = max(self.cycle.commit_lag_s, _interval_drain_s(self.scenario))
        return self.cycle.work_s / max(drain_s, 1e-9)

    def scaled(self, factor: float) -> "Option":
        """With that many times the node-hours."""
        return replace(
            self, baseline_s=self.baseline_s * factor, last_drain_s=self.last_drain_s * factor
        )

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """The better of two options of one placement has the lower."""
        return self.backlog_grows, (self.headroom or MARGIN) < MARGIN, self.node_hours


def drain_bytes_per_s(scenario: Scenario) -> float:
    """Each client's share of the narrowest link."""
    return busiest_links(scenario, scenario.staging.servers)[0].bytes_per_client_s


def _interval_drain_s(scenario: Scenario) -> float:
    interval_bytes = bytes_per_step(scenario.workload) * scenario.checkpoint.every
    return interval_bytes / drain_bytes_per_s(scenario)


class Simulator:
    """Runs each distinct input once. Failures, for one, change the price but not the run."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._summaries: dict[str, Summary] = {}

    @property
    def runs(self) -> int:
        return len(self._summaries)

    def screen(self, scenario: Scenario, activity: str) -> Option:
        """A few checkpoints on a few nodes, which is enough to know what one costs."""
        workload = scenario.workload
        enough = (_SCREENED_CHECKPOINTS + 1) * scenario.checkpoint.every - 1
        steps = min(workload.steps, max(enough, *(output.every for output in workload.outputs)))
        short = scenario.model_copy(
            update={"workload": workload.model_copy(update={"steps": steps})}
        )
        (summary,) = self._run([_scaled_down(short, _SCREENED_CLIENTS)], activity)
        nominal_s = workload.steps * (workload.compute + scenario.communicate_ns) / NS_PER_S
        cycle = cycle_of(summary, short)
        # The buffers hide for a few checkpoints that the links do not keep up.
        cycle = replace(cycle, lost_s=max(cycle.lost_s, _interval_drain_s(scenario) - cycle.work_s))
        drain_s = likely_last_drain_s(scenario, cycle.commit_lag_s)
        return Option(scenario, summary, cycle, nominal_s, drain_s)

    def confirm(self, scenarios: Sequence[Scenario], most_s: float) -> list[Option]:
        """The whole run of each, with as many of its clients as `most_s` is estimated to allow."""
        summaries = self._run([_affordable(s, most_s) for s in scenarios], "confirming")
        options = [
            Option(s, summary, cycle_of(summary, s), summary.baseline_s, last_drain_s(summary, s))
            for s, summary in zip(scenarios, summaries, strict=True)
        ]
        # With jitter a replica has a shorter baseline, which must not count as a saving.
        baseline_s = max(options, key=lambda option: option.summary.clients).baseline_s
        return [replace(option, baseline_s=baseline_s) for option in options]

    def _run(self, scenarios: Sequence[Scenario], activity: str) -> list[Summary]:
        keys = [json.dumps(model_input(scenario, "auto")) for scenario in scenarios]
        new = {key: s for key, s in zip(keys, scenarios, strict=True) if key not in self._summaries}
        for scenario in new.values():
            check_limits(scenario)
        summaries = self._batch.run([*new.values()], lambda r: r.summary, activity, timeline=False)
        self._summaries.update(zip(new, summaries, strict=True))
        return [self._summaries[key] for key in keys]


def _affordable(scenario: Scenario, most_s: float) -> Scenario:
    subject, clients = scenario, scenario.clients
    while estimate(subject).seconds > most_s and clients > _SCREENED_CLIENTS:
        clients //= 4
        subject = _scaled_down(scenario, max(clients, _SCREENED_CLIENTS))
    return subject


def _scaled_down(scenario: Scenario, clients: int) -> Scenario:
    """To whole nodes, and at least two so that there is a network between them."""
    if calls_per_s := scenario.platform.destination.metadata_rate:  # whose share is rounded
        clients = max(clients, _LEAST_CALLS_PER_S * scenario.clients // calls_per_s)
    clients = max(2, clients // scenario.clients_per_node) * scenario.clients_per_node
    return replica(scenario, clients) if clients < scenario.clients else scenario
