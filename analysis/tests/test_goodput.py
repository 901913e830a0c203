import math
import random
from collections import deque

import pytest

from dartio_analysis.goodput import Cycle

HOUR = 3600


def lived_goodput(cycle, mtbf_s, failures, seed):
    """Plays the job: it works, blocks, queues a checkpoint, and falls back to the last commit."""
    chance = random.Random(seed)
    wall_s = saved_s = 0
    for _ in range(failures):
        dies_s = wall_s + chance.expovariate(1 / mtbf_s)
        now_s, done_s, draining = wall_s + cycle.restart_s, saved_s, deque()
        while (now_s := now_s + cycle.work_s + cycle.lost_s) < dies_s:
            done_s += cycle.work_s
            draining.append((now_s + cycle.commit_lag_s, done_s))
        while draining and draining[0][0] < dies_s:
            saved_s = draining.popleft()[1]
        wall_s = dies_s
    return saved_s / wall_s


@pytest.mark.parametrize(
    "cycle",
    [
        Cycle(work_s=900, lost_s=120, commit_lag_s=0, restart_s=400),
        Cycle(work_s=900, lost_s=1, commit_lag_s=700, restart_s=400),
        Cycle(work_s=600, lost_s=60, commit_lag_s=1500, restart_s=0),
        Cycle(work_s=3000, lost_s=300, commit_lag_s=200, restart_s=600),
    ],
)
def test_the_formula_agrees_with_a_job_that_fails_at_random(cycle):
    lived = lived_goodput(cycle, HOUR, failures=100_000, seed=1)
    assert cycle.goodput(HOUR) == pytest.approx(lived, rel=0.01)


@pytest.mark.parametrize(("write_s", "mtbf_s"), [(22, 4 * HOUR), (300, 24 * HOUR), (300, HOUR)])
def test_direct_writes_follow_daly(write_s, mtbf_s):
    def direct(work_s):
        return Cycle(work_s, write_s, commit_lag_s=0, restart_s=600)

    daly_s = mtbf_s * math.exp(600 / mtbf_s) * (math.exp((1800 + write_s) / mtbf_s) - 1)
    assert direct(1800).expected_s(mtbf_s) == pytest.approx(daly_s)

    # His higher-order estimate of the best interval, which is derived apart from this code.
    x = write_s / (2 * mtbf_s)
    optimum_s = math.sqrt(2 * write_s * mtbf_s) * (1 + math.sqrt(x) / 3 + x / 9) - write_s
    best_s = max(range(1, 10_000), key=lambda work_s: direct(work_s).goodput(mtbf_s))
    assert best_s == pytest.approx(optimum_s, rel=0.005)


def test_the_extremes_are_numbers():
    cycle = Cycle(work_s=900, lost_s=100, commit_lag_s=50, restart_s=400)
    assert cycle.goodput(math.inf) == 0.9
    assert cycle.goodput(1e15) == pytest.approx(0.9)
    assert 0 < cycle.goodput(1e-6) < 1e-100
