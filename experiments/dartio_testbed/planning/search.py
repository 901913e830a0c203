"""Finds an alternative's best interval and number of servers.

Formulas propose them, the model runs the proposal, and the formulas are corrected by what it found
before they propose again. Only what the model has run is ever chosen.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dartio_analysis.goodput import Cycle
from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario
from ..simulation.failures import likely_last_drain_s, read_s
from .alternatives import Alternative
from .options import MARGIN, Option, drain_bytes_per_s

Screen = Callable[[Scenario], Option]

_PROPOSALS = 5
_SERVER_FACTOR = 1.25
_CURVE_FACTORS = (0.25, 0.5, 0.75, 1.5, 2, 4)


def best_option(alternative: Alternative, screen: Screen) -> Option:
    counts = alternative.server_counts()
    best = _settle(alternative, counts, screen)
    # The formulas know only the links. If a server's own costs limit it, another number is better.
    for direction in (1, -1):
        while servers := _next_count(counts, best.scenario.staging.servers, direction):
            rival = _settle(alternative, [servers], screen, best)
            if rival.rank >= best.rank:
                break
            best = rival
    return best


def by_interval(alternative: Alternative, best: Option, screen: Screen) -> list[Option]:
    """The best option, and the same servers at shorter and longer intervals."""
    servers, own = best.scenario.staging.servers, best.scenario.checkpoint.every
    others = {round(own * factor) for factor in _CURVE_FACTORS}
    intervals = sorted(every for every in {own, *others} if every in alternative.intervals())
    return [screen(alternative.configured(servers, every)) for every in intervals]


def _next_count(counts: Sequence[int], servers: int, direction: int) -> int | None:
    beyond = [count for count in counts if (count - servers) * direction > 0]
    wanted = servers * _SERVER_FACTOR**direction
    return min(beyond, key=lambda count: abs(count - wanted), default=None)


def _settle(
    alternative: Alternative, counts: Sequence[int], screen: Screen, last: Option | None = None
) -> Option:
    tried: dict[tuple[int, int], Option] = {}
    every = alternative.base.checkpoint.every
    formulas = {n: _Formulas.of(alternative.configured(n, every)) for n in counts}
    while len(tried) < _PROPOSALS:
        if (proposal := _propose(formulas, alternative.intervals(), last)) in tried:
            break
        last = tried[proposal] = screen(alternative.configured(*proposal))
    return min(tried.values(), key=lambda option: option.rank)


@dataclass(frozen=True)
class _Formulas:
    """What output costs if only the narrowest link and the copy take time."""

    step_s: float
    checkpoint_lost_s: float
    others_lost_s: float  # in each step
    checkpoint_drain_s: float
    others_drain_s: float  # in each step
    commit_lag_s: float
    restart_s: float
    scenario: Scenario

    @staticmethod
    def of(scenario: Scenario) -> "_Formulas":
        staging, workload, size = scenario.staging, scenario.workload, scenario.checkpoint.size
        others = sum(o.size / o.every for o in workload.outputs if o != scenario.checkpoint)
        rate = drain_bytes_per_s(scenario)
        if staging.is_direct:
            lost_s, others_lost_s, drain_s, others_drain_s = size / rate, others / rate, 0.0, 0.0
        else:
            copy_rate = scenario.platform.copy_rate
            lost_s = max(size / copy_rate, (size - staging.client_buffer) / rate)
            others_lost_s, drain_s, others_drain_s = others / copy_rate, size / rate, others / rate
        return _Formulas(
            step_s=(workload.compute + scenario.communicate_ns) / NS_PER_S,
            checkpoint_lost_s=lost_s,
            others_lost_s=others_lost_s,
            checkpoint_drain_s=drain_s,
            others_drain_s=others_drain_s,
            commit_lag_s=max(0, drain_s - lost_s),
            restart_s=scenario.recovery_s + read_s(scenario),
            scenario=scenario,
        )

    def cycle(self, every: int, more_lost_s: float = 0, more_lag_s: float = 0) -> Cycle:
        lost_s = self.checkpoint_lost_s + every * self.others_lost_s + more_lost_s
        behind_s = self.checkpoint_drain_s + every * (self.others_drain_s - self.step_s)
        lag_s = self.commit_lag_s + more_lag_s
        return Cycle(every * self.step_s, max(0, lost_s, behind_s), max(0, lag_s), self.restart_s)

    def node_seconds(self, cycle: Cycle) -> float:
        scenario = self.scenario
        steps_s = scenario.workload.steps * self.step_s / cycle.goodput(scenario.mtbf_s)
        return scenario.nodes * (steps_s + likely_last_drain_s(scenario, cycle.commit_lag_s))

    def shortest_interval(self, more_lag_s: float) -> float:
        """In steps, that leaves the margin."""
        free_s = self.step_s / MARGIN - self.others_drain_s
        for_the_lag = MARGIN * (self.commit_lag_s + more_lag_s) / self.step_s
        return max(for_the_lag, self.checkpoint_drain_s / free_s) if free_s > 0 else math.inf


def _propose(
    formulas: dict[int, _Formulas], intervals: range, last: Option | None
) -> tuple[int, int]:
    """The servers and the interval with the fewest node-hours, among those with the margin."""
    more_lost_s = more_lag_s = 0.0
    if last:
        expected = _Formulas.of(last.scenario).cycle(last.scenario.checkpoint.every)
        more_lost_s = last.cycle.lost_s - expected.lost_s
        more_lag_s = last.cycle.commit_lag_s - expected.commit_lag_s

    def best_with(servers: int) -> tuple[bool, float, int, int]:
        own = formulas[servers]

        def cost(every: int) -> float:
            return own.node_seconds(own.cycle(every, more_lost_s, more_lag_s))

        roomy = intervals[bisect.bisect_left(intervals, own.shortest_interval(more_lag_s)) :]
        every = _least(cost, roomy or intervals)
        return not roomy, cost(every), servers, every

    return min(map(best_with, formulas))[2:]


def _least(cost: Callable[[int], float], values: range) -> int:
    """Of a cost that falls and then rises."""
    return values[bisect.bisect_left(values[:-1], True, key=lambda n: cost(n + 1) >= cost(n))]
