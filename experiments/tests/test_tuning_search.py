"""The bounds against the model, and the search against simulating every candidate."""

import itertools
import json
import random
from pathlib import Path

import pytest

from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation.batch import Batch
from dartio_testbed.terminal import ProgressBar
from dartio_testbed.tuning.bounds import Bounds, overloaded
from dartio_testbed.tuning.grid import read_grid, with_staging
from dartio_testbed.tuning.search import search
from dartio_testbed.tuning.trials import Rules, Trial, Trials

NO_TIME_LIMIT_S = 1e9


def seeds(quick, slow):
    return [
        *quick,
        *(pytest.param(n, marks=pytest.mark.slow) for n in range(slow) if n not in quick),
    ]


@pytest.fixture
def batch(tmp_path):
    return Batch(tmp_path, ProgressBar("test", None), "auto", 0)


def write_case(rng, *, most_clients):
    """From an idle uplink to a saturated one, with memory that is often short."""
    outputs = [
        {"name": name, "size": f"{rng.randint(200, 4000)} kB", "every": rng.randint(1, 5)}
        for name in ["restart", "field", "probe"][: rng.choice([1, 1, 2, 3])]
    ]
    per_node = rng.choice([1, 1, 2])
    scenario = {
        "clients": per_node * rng.randint(2, most_clients // per_node),
        "clients_per_node": per_node,
        "platform": {
            "topology": rng.choice(["star", "star", "torus", "fat-tree", "dragonfly"]),
            "node_bandwidth": f"{rng.choice([10, 100, 1000])} MB/s",
            "latency": f"{rng.choice([0, 5, 500])} us",
            "copy_rate": f"{rng.choice([100, 5000])} MB/s",
            "uplink": f"{rng.choice([2, 5, 20, 100])} MB/s",
            "destination": {
                "bandwidth": rng.choice([None, "8 MB/s", "30 MB/s"]),
                "sync": f"{rng.choice([0, 10])} ms",
            },
            "spare_memory": rng.choice([None, None, "2 MB"]),
            "server_memory": rng.choice([None, None, "2 MB"]),
        },
        "workload": {
            "steps": rng.randint(8, 24),
            "compute": f"{rng.choice([300, 1000, 3000])} ms",
            "jitter": rng.choice(["0%", "0%", "10%"]),
            "barrier": rng.random() < 0.4,
            "communication": rng.choice([None, None, None, {"size": "1 MB"}]),
            "outputs": outputs,
        },
        "staging": {"ack": rng.choice(["durable", "durable", "staged"])},
    }
    Path("case.yaml").write_text(json.dumps(scenario))


def every_candidate(grid, scenario):
    axes = grid.axes(scenario)
    for values in itertools.product(*axes.values()):
        candidate = with_staging(scenario, **dict(zip(axes, values, strict=True)))
        if candidate.staging.pool_bytes <= (scenario.platform.server_memory or float("inf")):
            yield candidate


def exhaustive(grid, trials, budget_pct):
    """The rule as docs/reference/tuning.md states it, on the model's own figures."""
    counts_last_drain, lag_s = trials.rules.counts_last_drain, trials.rules.most_commit_lag_s
    slowdown = "slowdown_pct" if counts_last_drain else "steady_slowdown_pct"
    for workload in grid.workloads():
        fitting = [
            trial
            for trial in trials.screen(list(every_candidate(grid, workload)), "")
            if getattr(trial.summary, slowdown) <= budget_pct
            and not trial.summary.backlog_grows
            and trial.summary.commit_lag_max_s <= lag_s
        ]
        if fitting:
            fewest = min(trial.cost for trial in fitting)
            tied = [trial for trial in fitting if trial.cost <= fewest * 1.001]
            return min(tied, key=lambda trial: tie_break(grid.axes(workload), trial)).scenario
    return None


def tie_break(axes, trial):
    staging = trial.scenario.staging
    places = [axis.index(getattr(staging, key)) for key, axis in axes.items() if key != "servers"]
    return staging.client_buffer, staging.pool_bytes, places, trial.cost


def check_against_exhaustive(grid, trials, budgets_pct):
    for budget_pct in budgets_pct:
        outcome = search(grid, trials, budget_pct, NO_TIME_LIMIT_S)
        assert outcome.open_count == 0
        found = outcome.trial.scenario if outcome.fits else None
        assert found == exhaustive(grid, trials, budget_pct)


@pytest.mark.parametrize("seed", seeds([0], 10))
def test_no_run_beats_its_bounds(seed, batch):
    rng, scenarios = random.Random(seed), []
    for _ in range(30):
        write_case(rng, most_clients=12)
        grid = read_grid("case.yaml", [], [])
        values = {key: rng.choice(axis) for key, axis in grid.axes(grid.base).items()}
        scenarios.append(with_staging(grid.base, **values))
    tight = saturated = 0
    summaries = batch.run(scenarios, lambda result: result.summary, "", timeline=False)
    for scenario, summary in zip(scenarios, summaries, strict=True):
        trial, staging = Trial(scenario, summary, last_drain_s=0), scenario.staging
        least_s = Bounds(scenario, trial.summary.baseline_s).least_makespan_s(
            staging.servers, staging.client_buffer, staging.pool_bytes
        )
        assert least_s <= trial.summary.makespan_s, scenario
        steady_s = Bounds(scenario, summary.baseline_s, last_drain=False).least_makespan_s(
            staging.servers, staging.client_buffer, staging.pool_bytes
        )
        assert steady_s <= summary.baseline_s * (1 + summary.steady_slowdown_pct / 100), scenario
        tight += least_s > 0.98 * trial.summary.makespan_s
        if overloaded(scenario, staging.servers, trial.summary.baseline_s):
            assert trial.summary.backlog_grows, scenario
            saturated += 1
    assert tight >= 3 and saturated >= 1


# 12 has three outputs, too little memory and a saturated uplink.
@pytest.mark.parametrize("seed", seeds([12], 10))
def test_the_search_matches_an_exhaustive_one_on_part_of_the_grid(seed, batch):
    write_case(random.Random(seed), most_clients=6)
    pinned = ["staging.buffers=8", "staging.max_pulls=4", "staging.buffer_size=128KiB"]
    grid = read_grid("case.yaml", pinned, ["staging.scheduler=priority,fifo"])
    rules = [Rules(), Rules(counts_last_drain=False), Rules(most_commit_lag_s=1)][seed % 3]
    check_against_exhaustive(grid, Trials(batch, rules=rules), [1, 5, 20, 100])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_search_matches_an_exhaustive_one_over_streams(seed, batch):
    write_case(random.Random(seed), most_clients=4)
    pinned = [
        "staging={buffers: 8, max_pulls: 4, buffer_size: 128KiB, scheduler: fifo}",
        "staging.socket_buffer=16 KiB",
        "platform.route={subnets: [{name: far, rate: 6 MB/s, latency: 10 ms}]}",
    ]
    grid = read_grid("case.yaml", pinned, ["staging.servers=1,2"])
    check_against_exhaustive(grid, Trials(batch), [2, 10, 50])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [103])
def test_the_search_matches_an_exhaustive_one_on_the_whole_grid(seed, batch):
    write_case(random.Random(seed), most_clients=4)
    check_against_exhaustive(read_grid("case.yaml", [], []), Trials(batch), [1, 5, 20, 100])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_search_matches_an_exhaustive_one_over_intervals(seed, batch):
    write_case(random.Random(seed), most_clients=4)
    pinned = ["staging={buffers: 8, max_pulls: 4, buffer_size: 128KiB, scheduler: fifo}"]
    varied = ["workload.outputs.restart.every=1..4", "staging.servers=1,2"]
    check_against_exhaustive(read_grid("case.yaml", pinned, varied), Trials(batch), [2, 10, 50])


@pytest.mark.parametrize(
    "setting",
    [
        "staging.client_buffer=10 MB",
        "staging.client_buffer=40 MB",
        "platform.block_cost=50 ms",
        "platform.destination.write_rate=50 MB/s",
        "platform=frontier;clients_per_node=8;workload.barrier=true",
        "platform=frontier;clients_per_node=8;workload.restart=restart",
        "platform.destination={bandwidth: 200 MB/s};workload.restart=restart",
    ],
)
def test_a_replica_gives_the_figures_of_the_whole(batch, setting):
    settings = ["clients=240", "staging.servers=3", "workload.steps=26", "workload.jitter=1%"]
    scenario = load("gtc-1024", [*settings, *setting.split(";")])
    whole, small = (Trials(batch, n).examine(scenario, full_size=False) for n in (None, 40))
    assert small.is_replica and not whole.is_replica
    assert small.sync_slowdown_pct == pytest.approx(whole.summary.sync_slowdown_pct, rel=0.01)
    assert small.slowdown_pct == pytest.approx(whole.slowdown_pct, rel=0.1, abs=0.01)
    assert small.node_hours == pytest.approx(whole.node_hours, rel=0.01)
    assert small.last_drain_s == pytest.approx(whole.last_drain_s, rel=0.1, abs=0.01)
    for figure in ("overhead_pct", "makespan_s", "restart_max_s"):
        expected = getattr(whole.summary, figure)
        assert getattr(small.summary, figure) == pytest.approx(expected, rel=0.1), figure
    if whole.slowdown_pct > 0.01:  # below that, the last file's latency decides the verdict
        assert small.verdict.bottleneck == whole.verdict.bottleneck
