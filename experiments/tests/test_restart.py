"""A run that begins with a restart, from the scenario to the report."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from dartio_analysis.results import Result
from dartio_testbed.errors import InputError
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation.batch import Batch
from dartio_testbed.terminal import ProgressBar
from dartio_testbed.tuning.grid import read_grid
from dartio_testbed.tuning.replica import replica
from dartio_testbed.tuning.search import search
from dartio_testbed.tuning.trials import Trials

SMALL = {"clients": 16, "staging__servers": 2, "workload__outputs__checkpoint__size": "100 MB"}


@pytest.fixture
def trials(tmp_path):
    return Trials(Batch(tmp_path, ProgressBar("test", None), "auto", 0))


def test_a_restart_counts_in_makespan_and_node_hours_and_in_no_slowdown(run, capsys):
    storm = run("simulate", "restart-storm", **SMALL).summary
    assert "Restart, worst client" in capsys.readouterr().out
    plain = run("simulate", "restart-storm", **SMALL, workload__restart="").summary
    assert "estart," not in capsys.readouterr().out

    assert storm.bytes_read == 16 * 10**8
    assert storm.restart_s <= storm.restart_max_s == approx(8 * 10**8 / 10**10, rel=0.03)
    assert storm.makespan_s == plain.makespan_s + storm.restart_max_s
    assert storm.node_hours == approx((2 + 2) * storm.makespan_s / 3600, rel=1e-12)
    changed = {key for key, value in storm if value != getattr(plain, key)}
    assert changed == {"restart_s", "restart_max_s", "bytes_read", "makespan_s", "node_hours"}


def test_a_result_without_the_restarts_figures_opens(run):
    result = run("simulate", "restart-storm", **SMALL, workload__restart="")
    summary = {key: value for key, value in result.summary if "restart" not in key}
    del summary["bytes_read"]
    Path("out/summary.json").write_text(json.dumps(summary))
    result.clients.drop(columns=["restart_s", "bytes_read"]).to_csv("out/clients.csv", index=False)
    again = Result.read(Path("out"))
    assert again.summary == result.summary
    pd.testing.assert_frame_equal(again.clients, result.clients)


def test_a_restart_must_name_an_output():
    with pytest.raises(InputError, match=r"workload.restart: .* named true; use one of checkpoint"):
        load("restart-storm", ["workload.restart=true"])


def test_an_emulation_reads_through_the_uplink_and_counts_nothing_of_the_preparation(run):
    result = run(
        "emulate",
        "gtc-laptop",
        clients=3,
        platform__uplink="10 MB/s",
        staging="{buffer_size: 256 KiB, client_buffer: 1 MB}",
        workload="{restart: a b, steps: 1, compute: 1 ms,"
        " outputs: [{name: c, size: 1 kB, every: 1}, {name: a b, size: 700 kB, every: 1}]}",
    )
    summary = result.summary
    assert result.clients["bytes_read"].tolist() == [700_000] * 3
    assert summary.bytes_delivered == summary.bytes_written == 3 * 701_000
    assert summary.restart_max_s >= 700_000 / 10**7
    assert summary.makespan_s == approx(summary.restart_max_s + result.clients["finish_s"].max())


def test_the_tuner_buys_servers_that_only_a_restart_pays_for(trials):
    """The one checkpoint drains behind the second step, however few the servers are."""
    workload = "{restart: a, steps: 3, compute: 20 s, outputs: [{name: a, size: 10 MB, every: 2}]}"
    settings = ["clients=32", "clients_per_node=1", "platform.uplink=20 MB/s"]
    pinned = [
        "buffers=8",
        "buffer_size=4 MB",
        "client_buffer=10 MB",
        "scheduler=fifo",
        "max_pulls=4",
    ]
    settings += [f"workload={workload}", *(f"staging.{setting}" for setting in pinned)]
    grid = read_grid("restart-storm", settings, ["staging.servers=1,2,4,8"])
    outcome = search(grid, trials, 1, 1e9)

    scenarios = [load("restart-storm", [*settings, f"staging.servers={n}"]) for n in (1, 2, 4, 8)]
    everything = trials.screen(scenarios, "")
    assert all(trial.fits(1) and trial.summary.baseline_s == approx(60) for trial in everything)
    assert outcome.trial is min(everything, key=lambda trial: trial.node_hours)
    assert outcome.trial.scenario.staging.servers > 1
    for trial in everything:
        least_s = trial.scenario.least_restart_s(trial.scenario.staging.servers)
        assert least_s <= trial.summary.restart_max_s <= 1.01 * least_s


def test_a_replica_keeps_each_clients_share_of_the_reads():
    storm = load("restart-storm")
    assert replica(storm, 2048).least_restart_s(2) == approx(storm.least_restart_s(64))
