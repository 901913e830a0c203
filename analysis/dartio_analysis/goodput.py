"""What failures cost a long campaign. docs/reference/planning.md derives the formula."""

import math
from dataclasses import dataclass

_LARGEST_EXPONENT = 200  # such a job never ends, and its figures must still be numbers


@dataclass(frozen=True)
class Cycle:
    """One checkpoint interval, as it goes when nothing fails."""

    work_s: float
    lost_s: float  # to output: copying, waiting and interference
    commit_lag_s: float  # from the interval's end until its checkpoint is durable
    restart_s: float  # from a failure until the work resumes: the recovery and the read

    def expected_s(self, mtbf_s: float) -> float:
        """Wall time for each interval that is kept. Without commit lag it is Daly's formula.

        Failures come at random, during restarts too. The k-th checkpoint after one is kept if no
        other comes for restart + k periods + lag, and the sum of those chances is how many
        intervals a mean time between failures yields.
        """
        period_s = self.work_s + self.lost_s
        if math.isinf(mtbf_s):
            return period_s
        exposed = min((self.restart_s + self.commit_lag_s) / mtbf_s, _LARGEST_EXPONENT)
        return mtbf_s * math.exp(exposed) * math.expm1(min(period_s / mtbf_s, _LARGEST_EXPONENT))

    def goodput(self, mtbf_s: float) -> float:
        return self.work_s / self.expected_s(mtbf_s)
