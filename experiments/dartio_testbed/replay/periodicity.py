"""Finds the steps, compute time, jitter and outputs of the workload nearest to a recording."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean, median, median_low, pstdev

from dartio_analysis.units import rounded_seconds, rounded_size

from ..scenario.workload import MAX_OUTPUTS, MAX_STEPS
from .bursts import Burst, OutputBursts, find_outputs
from .recording import TOLERANCE, Recording

# The model pays for every step of every client, so steps beyond this many are taken together.
_FEW_STEPS = 200
_MOST_STEPS_A_PERIOD = 16
_PERIOD_TOLERANCE = 0.015
_UNEVEN = 1.25
LONGEST_STEP_S = 86400  # that a scenario allows


@dataclass(frozen=True)
class Output:
    name: str
    size_bytes: int
    every: int

    def run_bytes(self, steps: int) -> int:
        return steps // self.every * self.size_bytes


@dataclass(frozen=True)
class Periodicity:
    clients: int
    steps: int
    compute_s: float  # in each step, like the next
    communicate_s: float
    jitter_pct: int
    outputs: list[Output]
    notes: list[str]


def infer(recording: Recording) -> Periodicity:
    """The recording must hold a write."""
    clients = recording.clients
    notes = []
    if recording.ranks > clients:
        notes.append(
            f"Only {clients:,} of {recording.ranks:,} ranks wrote, and only they are clients."
        )
    series = find_outputs(recording.writes, recording.compute_s)
    series = _without_set_up(series, notes)
    periodic = [one for one in series if one.count > 1]
    if periodic:
        periods = _periods(periodic, notes)
        pace = max(periodic, key=lambda one: one.count)
        pace_steps = periods[periodic.index(pace)]
        step_s = pace.period_s / pace_steps
        steps = _steps(periodic, periods, step_s, recording.compute_s)
        # Each step draws evenly from within the jitter, and a period is the sum of its steps.
        spread = pstdev(pace.regular_gaps_s) * math.sqrt(3 / pace_steps) / max(step_s, 1e-9)
        compute_s = _step_that_keeps_the_length(pace, step_s, steps, recording.compute_s, notes)
    else:
        periods, compute_s, steps, spread = [], recording.compute_s, 1, 0
        notes.append("No output is repeated, so the run is one step that ends with all of them.")
    if (parts := math.ceil(compute_s / LONGEST_STEP_S)) > 1:
        steps, compute_s, periods = steps * parts, compute_s / parts, [p * parts for p in periods]

    every = {one.pattern: period for one, period in zip(periodic, periods, strict=True)}
    outputs = _outputs(series, every, steps, clients, notes)
    communicate_s = recording.communicate_s / steps
    jitter_pct = min(100, round(100 * spread))
    return Periodicity(clients, steps, compute_s, communicate_s, jitter_pct, outputs, notes)


def _step_that_keeps_the_length(
    pace: OutputBursts, step_s: float, steps: int, compute_s: float, notes: list[str]
) -> float:
    """Only a regular period shows that the time beyond it belongs to no step."""
    rest_s = compute_s - steps * step_s
    if abs(rest_s) <= 0.98 * TOLERANCE * compute_s:  # with room for rounding the step
        return step_s
    if rest_s > 0 and pace.is_regular:
        notes.append(
            f"Left out {rounded_seconds(rest_s)} of set-up and other time that belongs to no step."
        )
        return step_s
    notes.append(
        f"The bursts do not fill the run evenly. To keep its length, a step takes "
        f"{rounded_seconds(compute_s / steps)}, not the {rounded_seconds(step_s)} that they show."
    )
    return compute_s / steps


def _without_set_up(series: list[OutputBursts], notes: list[str]) -> list[OutputBursts]:
    """Drops what is written before the first step: a mesh, say, or the initial state."""
    if all(one.count == 1 for one in series):
        return series
    kept = [_without_initial_state(one) for one in series]
    if all(one.count == 1 for one in kept):
        return series
    first_step_s = min(one.longest[0].end_s - one.period_s / 2 for one in kept if one.count > 1)
    periodic_bytes = sum(one.total_bytes for one in kept if one.count > 1)
    # A small log beside one large file does not make that file a preliminary.
    kept = [
        one
        for one in kept
        if one.count > 1
        or one.longest[0].end_s > first_step_s
        or one.total_bytes > 10 * periodic_bytes
    ]
    before, after = (sum(one.total_bytes for one in each) for each in (series, kept))
    if before > after:
        notes.append(f"Left out {rounded_size(before - after)} written before the first step.")
    return kept


def _without_initial_state(series: OutputBursts) -> OutputBursts:
    if series.count == 1:
        return series
    first, second = series.longest[:2]
    early = first.end_s < series.period_s / 2
    if first.number is not None and second.number is not None:
        # Files that are counted 0, 1, 2 may as well begin after the first period.
        early = first.number == 0 and (early or second.number > 1)
    if not early:
        return series
    return replace(series, bursts=[bursts[1:] for bursts in series.bursts if bursts[1:]])


def _periods(periodic: list[OutputBursts], notes: list[str]) -> list[int]:
    """In steps, by the best clock that the recording has."""
    clocks: dict[str, Callable[[Burst], int | None]] = {
        "the numbers in the files' names": lambda burst: burst.number,
        "the phases of communication": lambda burst: burst.phases,
    }
    for evidence, clock in clocks.items():
        periods = _periods_by(clock, periodic)
        if not periods:
            continue
        steps = max(one.count * period for one, period in zip(periodic, periods, strict=True))
        merged = math.gcd(*periods) if steps > _FEW_STEPS else 1
        if steps // merged <= _MOST_STEPS_A_PERIOD * max(_FEW_STEPS, *(s.count for s in periodic)):
            together = f", {merged:,} to a step" if merged > 1 else ""
            notes.append(f"Steps are counted by {evidence}{together}.")
            return [period // merged for period in periods]
    notes.append("A step is the longest time that divides every output's period.")
    return _periods_by_time([one.period_s for one in periodic])


def _periods_by(
    clock: Callable[[Burst], int | None], periodic: list[OutputBursts]
) -> list[int] | None:
    """None unless all outputs read the same clock: each may have a counter of its own."""
    bursts = [burst for one in periodic for own in one.bursts for burst in own]
    if None in map(clock, bursts):
        return None
    bursts.sort(key=lambda burst: (burst.client, burst.end_s, clock(burst)))
    readings = [(burst.client, clock(burst)) for burst in bursts]
    periods = [
        median_low((clock(later) or 0) - (clock(earlier) or 0) for earlier, later in one.pairs)
        for one in periodic
    ]
    if min(periods) <= 0:
        return None
    steps_s = [one.period_s / period for one, period in zip(periodic, periods, strict=True)]
    in_order = readings == sorted(readings)
    return periods if in_order or max(steps_s) <= 1.1 * min(steps_s) else None


def _periods_by_time(periods_s: list[float]) -> list[int]:
    shortest_s = max(min(periods_s), max(periods_s) / MAX_STEPS, 1e-9)

    def misfit(parts: int) -> float:
        exact = [max(1, period_s / shortest_s * parts) for period_s in periods_s]
        return max(_PERIOD_TOLERANCE, *(abs(round(steps) / steps - 1) for steps in exact))

    parts = min(range(1, _MOST_STEPS_A_PERIOD + 1), key=misfit)
    return [max(1, round(period_s / shortest_s * parts)) for period_s in periods_s]


def _steps(
    periodic: list[OutputBursts], periods: list[int], step_s: float, compute_s: float
) -> int:
    """To the last output, and as many more as the run went on for without writing again."""
    counted = list(zip(periodic, periods, strict=True))
    least = max(one.count * period for one, period in counted)
    most = min((one.count + 1) * period - 1 for one, period in counted)
    last_s = max(fmean(bursts[-1].end_s for bursts in one.bursts) for one in periodic)
    more = round((compute_s - last_s) / max(step_s, 1e-9))
    return min(MAX_STEPS, max(least, min(most, least + more)))


def _outputs(
    series: list[OutputBursts], every: dict[str, int], steps: int, clients: int, notes: list[str]
) -> list[Output]:
    remarks: list[str] = []
    outputs = [_output(s, every.get(s.pattern, steps), steps, clients, remarks) for s in series]
    notes += remarks[:MAX_OUTPUTS]
    recorded_bytes = sum(one.total_bytes for one in series)
    replayed_bytes = clients * sum(output.run_bytes(steps) for output in outputs)
    if replayed_bytes > (1 + TOLERANCE) * recorded_bytes:
        notes.append("Sizes are rounded up to whole bytes for each client.")
    return _under_distinct_names(_at_most_the_limit(outputs, steps, notes))


def _output(series: OutputBursts, every: int, steps: int, clients: int, notes: list[str]) -> Output:
    name = _name(series.pattern)
    if every > steps or steps // every > series.count + 1:
        every = max(1, steps // series.count)
        notes.append(f"{name} is written in only part of the run, and is spread over all of it.")
    sizes = series.sizes_bytes
    if series.writers < clients:
        notes.append(
            f"{name} is written by {series.writers:,} of {clients:,} clients, "
            "and is shared out among all."
        )
    elif max(sizes) > _UNEVEN * median(sizes) or median(sizes) > _UNEVEN * min(sizes):
        notes.append(
            f"{name} takes from {rounded_size(min(sizes))} to {rounded_size(max(sizes))}, "
            "and is given the mean."
        )
    elif len(sizes) != len(series.bursts) * (steps // every):
        notes.append(f"{name} is written irregularly, and is given the size that keeps its bytes.")
    size_bytes = series.total_bytes / clients / (steps // every)
    return Output(name, math.ceil(round(size_bytes, 3)), every)


def _name(pattern: str) -> str:
    """The last part of the path that says something, in the letters that a scenario allows."""
    for part in reversed(pattern.split("/")):
        words = re.findall(r"[^\W_]+", part.replace("#", " "))
        if words:
            return "-".join(words).encode()[:56].decode(errors="ignore")
    return "output"


def _at_most_the_limit(outputs: list[Output], steps: int, notes: list[str]) -> list[Output]:
    outputs = sorted(outputs, key=lambda output: output.run_bytes(steps), reverse=True)
    if len(outputs) <= MAX_OUTPUTS:
        return outputs
    rest = outputs[MAX_OUTPUTS - 1 :]
    every = median_low(output.every for output in rest)
    notes.append(f"The {len(rest):,} smallest outputs are taken together as others.")
    rest_bytes = sum(output.run_bytes(steps) for output in rest)
    others = Output("others", rest_bytes // (steps // every), every)
    return [*outputs[: MAX_OUTPUTS - 1], others]


def _under_distinct_names(outputs: list[Output]) -> list[Output]:
    names = [output.name for output in outputs]
    return [
        replace(output, name=f"{output.name}_{names[:index].count(output.name) + 1}")
        if output.name in names[:index]
        else output
        for index, output in enumerate(outputs)
    ]
