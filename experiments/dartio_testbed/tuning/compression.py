"""Whether compression pays: the two grids to search, the choice between them, and the reason."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dartio_analysis.operators import Codec, Per, name_of
from dartio_analysis.units import counted, rounded_number, rounded_percent, rounded_rate

from .bounds import CARRY_ENCODED_DATA, busiest_links, bytes_per_step
from .candidates import TIE
from .grid import Grid, with_staging
from .trials import Trial


def grids_to_search(grid: Grid) -> list[Grid]:
    """The one without compression, and then the one with it; or else the grid as it is."""
    base = grid.base
    known = {name: c.ratio for name, c in base.platform.operators.items() if c.per == Per.BLOCK}
    if grid.operators_pinned or not known:
        return [grid]
    chain = base.staging.operators or ()
    plain = tuple(operator for operator in chain if name_of(operator) not in known)
    compressed = chain if base.codec else (min(known, key=known.__getitem__), *plain)
    return [
        replace(grid, base=with_staging(base, operators=c)) for c in (plain or None, compressed)
    ]


@dataclass(frozen=True)
class Compression:
    """The best configuration that was found either way."""

    plain: Trial
    compressed: Trial
    budget_pct: float

    @property
    def pays(self) -> bool:
        """Cheapest as docs/reference/tuning.md has it. A tie saves the servers' work."""
        plain, compressed = self.plain, self.compressed
        fits = compressed.fits(self.budget_pct)
        if fits != plain.fits(self.budget_pct):
            return fits
        if not fits:
            return _miss(compressed, 1 + TIE) < _miss(plain, 1)
        if _output_rate(compressed) != _output_rate(plain):
            return _output_rate(compressed) > _output_rate(plain)
        cheaper, dearer = sorted([plain.cost, compressed.cost])
        if dearer > cheaper * (1 + TIE):
            return compressed.cost == cheaper
        return _memory(compressed) < _memory(plain)

    @property
    def heading(self) -> str:
        if not self.pays:
            return "Compression does not pay"
        fits = self.compressed.fits(self.budget_pct)
        return "Compression pays" if fits else "Compression helps, but not enough"

    def sentences(self) -> Iterator[str]:
        codec = self.compressed.scenario.codec
        assert codec
        yield (
            f"With {codec.name}, the best {self._in_words(self.compressed)}. "
            f"Without, it {self._in_words(self.plain)}."
        )
        yield self._reason(codec)

    def _in_words(self, trial: Trial) -> str:
        servers = trial.scenario.staging.servers
        words = (
            f"takes {counted(servers, 'server')} and "
            f"{rounded_number(trial.node_hours)} node-hours, at a slowdown of "
            f"{rounded_percent(trial.slowdown_pct)}"
        )
        if _output_rate(self.plain) != _output_rate(self.compressed):
            words += f", while each client writes {rounded_rate(1e9 * _output_rate(trial))}"
        return words + ("" if trial.fits(self.budget_pct) else ", and does not fit")

    def _reason(self, codec: Codec) -> str:
        plain = self.plain.scenario
        servers = (self.compressed if self.pays else self.plain).scenario.staging.servers
        narrowest = busiest_links(plain, servers)[0]
        if narrowest.kind not in CARRY_ENCODED_DATA:
            return f"The narrowest link is the {narrowest.kind}, which takes the data at full size."
        served = -(-plain.clients // servers)
        uplink = narrowest.bytes_per_client_s * served
        if codec.server_bytes_per_s <= uplink:
            return (
                f"A server's workers compress only {rounded_rate(codec.server_bytes_per_s)}, and "
                f"its uplink carries {rounded_rate(uplink)} without them."
            )
        then = busiest_links(self.compressed.scenario, servers)[0]
        effect = (
            f"The data keeps {rounded_percent(100 * codec.share)} of its size, so a server passes "
            f"on {rounded_rate(then.bytes_per_client_s * served)} in place of "
            f"{rounded_rate(uplink)}; the limit is then the {then.kind}."
        )
        return effect if self.pays else f"{effect} This run has no use for the difference."


def _output_rate(trial: Trial) -> float:
    workload = trial.scenario.workload
    return bytes_per_step(workload) / workload.compute


def _miss(trial: Trial, handicap: float) -> tuple[bool, float]:
    return trial.backlog_grows, (100 + trial.slowdown_pct) * handicap


def _memory(trial: Trial) -> tuple[int, int]:
    return trial.scenario.staging.client_buffer, trial.scenario.staging.pool_bytes
