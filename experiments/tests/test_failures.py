"""A campaign in a planner's terms, and what its failures cost."""

import math
from pathlib import Path

import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.scenario.loading import dump, load

CAMPAIGN = """
clients: 8
clients_per_node: 4
platform: {node_bandwidth: 100 GB/s, latency: 1 us, copy_rate: 1 GB/s, uplink: 100 MB/s}
workload:
  duration: 2 h
  compute: 1 min
  outputs:
    - {name: log, size: 1 kB, every: 10}
    - {name: restart, size_per_node: 4 GB, every: 10 min}
staging: {client_buffer: 2 GB, buffer_size: 64 MiB}
failures: {mtbf: 1 h, recovery: 5 min}
"""


@pytest.fixture(autouse=True)
def _campaign(_in_tmp_path):
    Path("campaign.yaml").write_text(CAMPAIGN)


def test_times_and_node_sizes_become_steps_and_rank_sizes():
    scenario = load("campaign.yaml")
    checkpoint = scenario.checkpoint
    assert (scenario.workload.steps, checkpoint.every, checkpoint.size) == (120, 10, 10**9)
    Path("again.yaml").write_text(dump(scenario))
    assert load("again.yaml") == scenario

    changed = load("campaign.yaml", ["workload.compute=30s", "clients_per_node=8"])
    assert (changed.workload.steps, changed.checkpoint.size) == (240, 5 * 10**8)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("ckpt", [], "ckpt"),
        ("melt-Restart", [], "melt-Restart"),
        ("state", [], "plot"),
        ("state", ["workload.restart=state"], "state"),
        ("ckpt", ["failures.checkpoint=plot"], "plot"),
    ],
)
def test_a_larger_output_is_not_taken_for_the_checkpoint(name, settings, expected):
    outputs = f"[{{name: plot, size: 2 GB, every: 1}}, {{name: {name}, size: 1 GB, every: 1}}]"
    scenario = load("campaign.yaml", [f"workload.outputs={outputs}", *settings])
    assert scenario.checkpoint.name == expected


def test_setting_one_spelling_drops_the_other():
    settings = ["workload.steps=50", "workload.outputs.restart.size=1MB", "failures.node_mtbf=3y"]
    scenario = load("campaign.yaml", settings)
    assert (scenario.workload.steps, scenario.checkpoint.size) == (50, 10**6)
    assert scenario.mtbf_s == 365.25 * 86400  # of two compute nodes and a staging node


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("workload.duration=1s", "workload.duration: must come to 1 to 1,000,000 steps of 60 s"),
        ("workload.duration=12", "workload.duration: needs a unit"),
        ("workload.duraton=1h", "did you mean duration?"),
        ("workload.compute=soon", "workload.compute: cannot read"),
        ("workload.outputs.restart.every=2 GB", "restart.every: 'GB' is not a unit of duration"),
        ("workload.outputs.log={name: a, size: 1 B, size_per_node: 1 B}", "conflicts with size"),
        ("failures.mtbf=", "failures.mtbf: is missing"),
        ("failures.mtbf=0", "failures.mtbf: must be from"),
        ("failures={mtbf: 1 h, node_mtbf: 1 year}", "conflicts with failures.mtbf"),
        ("failures.checkpoint=restrat", "did you mean restart?"),
    ],
)
def test_a_mistake_is_named(setting, message):
    with pytest.raises(InputError) as error:
        load("campaign.yaml", [setting])
    assert message in str(error.value)


def test_goodput_counts_lag_recovery_and_the_read_and_the_bill_the_last_drain_too(run):
    # Each checkpoint is copied in 1 s, durable 80 s later, and read back in 80 s.
    by_hand = 600 / (3600 * math.exp((300 + 80 + 80) / 3600) * math.expm1(601 / 3600))
    ends_on_a_checkpoint = run("simulate", "campaign.yaml").summary
    ends_later = run("simulate", "campaign.yaml", workload__steps=129).summary
    for summary in (ends_on_a_checkpoint, ends_later):
        assert summary.goodput_pct == pytest.approx(100 * by_hand, abs=0.02)
    hours = 2 / by_hand + 80 / 3600
    assert ends_on_a_checkpoint.expected_node_hours == pytest.approx(3 * hours, rel=1e-3)
    assert ends_on_a_checkpoint.steady_slowdown_pct == pytest.approx(100 / 600, rel=1e-3)
    assert ends_on_a_checkpoint.slowdown_pct > 1
    assert run("simulate", "campaign.yaml", failures="").summary.goodput_pct is None
