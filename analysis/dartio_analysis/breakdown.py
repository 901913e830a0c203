"""Where a run's slowdown comes from, in parts that add up to it."""

import math
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from .results import Result
from .units import rounded_seconds

_NOISE_S = 5e-7  # of the tables' rounding


class Part(StrEnum):
    COPY = "Copying into the buffer"
    WAIT = "Waiting for buffer space"
    WAIT_OR_COMMIT = "Waiting for buffer space or commits"
    WRITE = "Writing to storage"
    ORDERING = "Waiting for earlier writes, and start-up"
    OTHERS = "Waiting for other ranks' I/O"
    INTERFERENCE = "Interference"
    SLACK = "Absorbed by load imbalance"
    DRAIN = "Last drain"


@dataclass(frozen=True)
class Breakdown:
    baseline_s: float  # what the steps take without output
    parts_s: dict[Part, float]  # of the average rank; the last drain is the whole job's

    @property
    def lost_s(self) -> float:
        return sum(self.parts_s.values())

    @property
    def slowdown_pct(self) -> float:
        return self.percent(self.lost_s)

    def percent(self, seconds: float) -> float:
        return 100 * seconds / self.baseline_s

    def rows(self) -> list[tuple[str, str, str]]:
        """Label, time and share of each part, and last of their sum."""
        digits = 2 - math.floor(math.log10(max(self.slowdown_pct, 0.1)))
        decimals = max(0, digits)
        shares = _round_together([self.percent(s) * 10**decimals for s in self.parts_s.values()])
        times_s = [*self.parts_s.items(), ("Slowdown", self.lost_s)]
        return [
            (
                str(label),
                "-" * (seconds < 0) + rounded_seconds(abs(seconds)),
                f"{share / 10**decimals:,.{decimals}f}%",
            )
            for (label, seconds), share in zip(times_s, [*shares, sum(shares)], strict=True)
        ]


def breakdown(result: Result) -> Breakdown:
    """Until the last step ends, a rank that is late was either blocked itself, or slowed, or is
    waiting for one that was: at a barrier, in an exchange, or at the end of the job."""
    summary, clients = result.summary, result.clients
    baseline_s = _baseline_s(result)
    last_step_s = float((clients["finish_s"] - clients["drain_s"]).max())
    parts_s = {part: float(each_s.mean()) for part, each_s in blocked_s(result, clients).items()}
    interference_s = summary.interference_s + _communication_disturbed_s(result)
    others_s = last_step_s - baseline_s - sum(parts_s.values()) - interference_s
    parts_s |= {Part.OTHERS: max(others_s, 0), Part.INTERFERENCE: interference_s}
    if others_s < -_NOISE_S:  # ranks that were ahead lost time that they would have idled anyway
        parts_s[Part.SLACK] = others_s
    parts_s[Part.DRAIN] = summary.steps_s - last_step_s
    return Breakdown(baseline_s, {p: s if abs(s) > _NOISE_S else 0 for p, s in parts_s.items()})


def _communication_disturbed_s(result: Result) -> float:
    """What the ranks' own messages lose to transfers on the same links.

    It is exact if no rank waits. Otherwise lateness cannot be told from it, and the worst rank's
    wait is taken off, since everyone soon waits for that rank.
    """
    if not result.conditions.communicates:
        return 0
    return max(0, result.summary.communicate_lost_s - result.summary.wait_max_s)


def blocked_s(result: Result, clients: pd.DataFrame) -> dict[Part, "pd.Series[float]"]:
    """The time inside calls that write, for rows like those of the result's client table."""
    send_s, wait_s = clients["send_s"], clients["wait_s"]
    if result.conditions.is_direct:
        return {Part.WRITE: send_s + wait_s}
    if not result.intercepted:
        return {Part.COPY: send_s, Part.WAIT_OR_COMMIT if result.traced else Part.WAIT: wait_s}
    ordering_s = clients["ordering_s"]
    return {Part.COPY: send_s, Part.WAIT: wait_s - ordering_s, Part.ORDERING: ordering_s}


def _baseline_s(result: Result) -> float:
    """A measured run has no twin without output, so its own times are added up without the I/O."""
    if not result.measured:
        return result.summary.baseline_s
    if result.summary.undisturbed_s:
        return result.summary.undisturbed_s
    return max(float((result.clients["finish_s"] - result.own_loss_s).max()), _NOISE_S)


def _round_together(numbers: list[float]) -> list[int]:
    """By largest remainders, so that the rounded numbers add up to the rounded sum."""
    rounded = [math.floor(number) for number in numbers]
    by_remainder = sorted(range(len(numbers)), key=lambda i: rounded[i] - numbers[i])
    for index in by_remainder[: round(sum(numbers)) - sum(rounded)]:
        rounded[index] += 1
    return rounded
