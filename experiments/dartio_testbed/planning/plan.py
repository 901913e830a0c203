"""A plan: each alternative at its best, the winner, and how that depends on what is assumed."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..scenario.schema import Scenario
from ..simulation.batch import Batch
from ..terminal import ProgressBar
from .alternatives import alternatives
from .assumptions import FACTORS, Assumption, assumptions
from .campaign import CONFIRM_S
from .options import Option, Simulator
from .search import best_option, by_interval

_RUN_MEMORY_BYTES = 2 * 10**9  # ample for a run that is that short


@dataclass(frozen=True)
class WhatIf:
    """The plan made anew, with one figure changed."""

    assumption: Assumption
    factor: float
    options: Sequence[Option]


@dataclass(frozen=True)
class Plan:
    scenario: Scenario  # as it was given
    options: Sequence[Option]  # the best of each alternative, direct writes first
    curves: Mapping[str, Sequence[Option]]  # for each placement, by interval
    what_ifs: Sequence[WhatIf]
    runs: int

    @property
    def winner(self) -> Option:
        return ranked(self.options)[0]

    def rows(self) -> list[dict[str, object]]:
        return [_row(option, self.winner) for option in self.options]

    def sensitivity_rows(self) -> list[dict[str, object]]:
        return [
            {
                "figure": what_if.assumption.key,
                "factor": what_if.factor,
                **_choice(option),
                "node_hours": option.node_hours,
                "chosen": option is ranked(what_if.options)[0],
            }
            for what_if in self.what_ifs
            for option in what_if.options
        ]


def ranked(options: Sequence[Option]) -> list[Option]:
    """The winner first. A tie goes to the simpler alternative."""
    return sorted(options, key=lambda option: option.node_hours)


def make_plan(
    scenario: Scenario, pinned: Collection[str] = (), confirm_s: float = CONFIRM_S
) -> Plan:
    """`pinned` are the dotted keys to leave as they are. A confirming run may take `confirm_s`."""
    with simulating(scenario.name) as simulator:
        screen = partial(simulator.screen, activity="searching")
        curves = {
            each.placement: by_interval(each, best_option(each, screen), screen)
            for each in alternatives(scenario, pinned)
        }
        screened = {key: min(curve, key=lambda o: o.rank) for key, curve in curves.items()}
        confirmed = simulator.confirm([option.scenario for option in screened.values()], confirm_s)
        scales = {o.placement: o.node_hours / screened[o.placement].node_hours for o in confirmed}

        def in_line(options: Sequence[Option]) -> list[Option]:
            """With the confirmed runs, so that a figure that does not matter changes nothing."""
            return [option.scaled(scales[option.placement]) for option in options]

        what_ifs = [
            WhatIf(each, factor, in_line(screened_options(changed, pinned, simulator)))
            for each in assumptions(scenario)
            for factor in FACTORS
            for changed in [each.scaled(scenario, factor)]
        ]
        curves = {placement: in_line(curve) for placement, curve in curves.items()}
        return Plan(scenario, confirmed, curves, what_ifs, simulator.runs)


def screened_options(
    scenario: Scenario, pinned: Collection[str], simulator: Simulator
) -> list[Option]:
    screen = partial(simulator.screen, activity="changing the assumptions")
    return [best_option(each, screen) for each in alternatives(scenario, pinned)]


@contextmanager
def simulating(name: str) -> Iterator[Simulator]:
    with (
        tempfile.TemporaryDirectory(prefix="dartio-plan-") as scratch,
        ProgressBar(name, None, "run") as bar,
    ):
        yield Simulator(Batch(Path(scratch), bar, "auto", _RUN_MEMORY_BYTES))


def _choice(option: Option) -> dict[str, object]:
    return {
        "placement": option.placement,
        "servers": option.servers,
        "interval_s": option.interval_s,
    }


def _row(option: Option, winner: Option) -> dict[str, object]:
    summary, staging = option.summary, option.scenario.staging
    buffers = {
        "client_buffer_bytes": staging.client_buffer,
        "buffers": staging.buffers,
        "buffer_size_bytes": staging.buffer_size,
    }
    return {
        **_choice(option),
        "slowdown_pct": summary.slowdown_pct,
        "commit_lag_max_s": summary.commit_lag_max_s,
        "goodput_pct": 100 * option.goodput,
        "node_hours": option.node_hours,
        "chosen": option is winner,
        "every": option.scenario.checkpoint.every,
        **(dict.fromkeys(buffers, 0) if staging.is_direct else buffers),
        "steady_slowdown_pct": summary.steady_slowdown_pct,
        "restart_s": option.cycle.restart_s,
        **{f"{cause}_node_hours": hours for cause, hours in option.extra_node_hours.items()},
        "over_winner_pct": 100 * (option.node_hours / winner.node_hours - 1),
        "headroom": option.headroom,
        "backlog_grows": option.backlog_grows,
        "fidelity": "replica" if option.is_replica else summary.fidelity,
    }
