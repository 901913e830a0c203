"""Staged against direct writes: the same job, on the same storage, found out in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass

from .breakdown import breakdown
from .results import Result
from .units import counted, rounded_number, rounded_percent, rounded_rate, rounded_seconds


@dataclass(frozen=True)
class Comparison:
    staged: Result
    direct: Result

    @property
    def runs(self) -> dict[str, Result]:
        return {"Through dartio": self.staged, "Direct writes": self.direct}

    @property
    def sentence(self) -> str:
        staged, direct = self.staged.summary, self.direct.summary
        how = "Simulated on the same storage"
        if self.staged.measured:
            rate = rounded_rate(self.staged.conditions.uplink.line_bytes_per_s)
            how = f"Measured on the same storage, with each link to it held to {rate}"
        return (
            f"{how}, output slows {self.staged.conditions.name} by "
            f"{rounded_percent(breakdown(self.staged).slowdown_pct)} through dartio and by "
            f"{rounded_percent(breakdown(self.direct).slowdown_pct)} with direct writes: "
            f"the run takes {rounded_seconds(staged.makespan_s)} against "
            f"{rounded_seconds(direct.makespan_s)}, {self._cost}."
        )

    @property
    def _cost(self) -> str:
        change_pct = 100 * (self.staged.summary.node_hours / self.direct.summary.node_hours - 1)
        nodes = self.staged.conditions.staging_nodes
        return (
            f"and dartio needs {rounded_number(round(abs(change_pct), 3))}% "
            f"{'more' if change_pct > 0 else 'fewer'} node-hours"
            + (f", counting its {counted(nodes, 'staging node')}" if nodes else "")
        )


def find_comparison(results: Sequence[Result]) -> Comparison | None:
    """The first pair that differs in nothing but its staging, and a measured one if there is."""
    recorded = [result for result in results if result.activity is not None]
    pairs = [
        Comparison(staged, direct)
        for direct in recorded
        if direct.conditions.is_direct
        for staged in recorded
        if not staged.conditions.is_direct and _setting(staged) == _setting(direct)
    ]
    return max(pairs, key=lambda pair: pair.staged.measured, default=None)


def _setting(result: Result) -> object:
    """Storage that only servers reach has as many uplinks as the staging says, for either run."""
    scenario = result.conditions.scenario
    destination = scenario["platform"]["destination"]
    is_reachable = destination.get("direct", "bandwidth" in destination)
    uplinks = None if is_reachable else len(result.servers)
    return result.measured, uplinks, {key: scenario[key] for key in scenario if key != "staging"}
