"""The figures of a scenario that nobody has measured, and the scenario with one of them changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dartio_analysis.units import NS_PER_S, rounded_rate, rounded_seconds, rounded_size

from ..scenario.schema import Scenario
from ..tuning.grid import burst_bytes

FACTORS = (0.5, 2.0)

_DOUBTFUL = re.compile(r"assum|fitted|peak|second-hand|extrapolat", re.I)


def _time(duration_ns: float) -> str:
    return long_time(duration_ns / NS_PER_S)


# A replica has no links inside the network, so their rates are not here.
_FIGURES = {
    "failures.mtbf": ("Time between failures", _time),
    "failures.node_mtbf": ("A node's time between failures", _time),
    "failures.recovery": ("Recovery", _time),
    "platform.destination.bandwidth": ("The file system's rate", rounded_rate),
    "platform.destination.read_bandwidth": ("The file system's rate of reading", rounded_rate),
    "platform.destination.write_rate": ("The rate of a server's disk", rounded_rate),
    "platform.destination.metadata_rate": ("Metadata calls", lambda n: f"{n:,} a second"),
    "platform.destination.sync": ("A sync", _time),
    "platform.uplink": ("A node's rate to storage", rounded_rate),
    "platform.node_bandwidth": ("A node's network rate", rounded_rate),
    "platform.latency": ("The network's latency", _time),
    "platform.copy_rate": ("A rank's copy rate", rounded_rate),
    "platform.local_server.cpu_rate": ("What a local server drains on one core", rounded_rate),
    "platform.spare_memory": ("A node's memory for buffers", rounded_size),
}


@dataclass(frozen=True)
class Assumption:
    key: str
    value: int

    @property
    def label(self) -> str:
        return _FIGURES[self.key][0]

    @property
    def value_text(self) -> str:
        return str(_FIGURES[self.key][1](self.value))

    def scaled(self, scenario: Scenario, factor: float) -> Scenario:
        changed: Scenario = _with(scenario, self.key.split("."), max(1, round(self.value * factor)))
        return changed


def assumptions(scenario: Scenario) -> Iterator[Assumption]:
    """Each figure that has no source, or whose source does not vouch for it."""
    platform = scenario.platform
    for key in _FIGURES:
        section, figure, *_ = path = key.split(".")
        source = platform.sources.get(figure) if section == "platform" else None
        follows_from_the_route = figure == "uplink" and platform.route
        # A file system's measured rate is the whole machine's, and a job gets what others leave.
        is_assumed = not source or _DOUBTFUL.search(source) or figure in ("destination", "uplink")
        value: Any = scenario
        for name in path:
            value = value and getattr(value, name)
        if figure == "spare_memory":  # halving what no buffer uses would show nothing
            wanted = burst_bytes(scenario) * scenario.clients_on_a_node
            value = min(value or wanted, wanted)
        if value and is_assumed and not follows_from_the_route:
            yield Assumption(key, value)


def long_time(seconds: float) -> str:
    for unit, unit_s in (("years", 8766 * 3600), ("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:,.3g} {unit}"
    return rounded_seconds(seconds)


def _with(section: Any, path: list[str], value: int) -> Any:
    name, *rest = path
    inner = _with(getattr(section, name), rest, value) if rest else value
    return section.model_copy(update={name: inner})
