"""staging.placement: local, from the scenario to the report."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from dartio_analysis.bottleneck import Bottleneck, diagnose
from dartio_testbed.emulation.launchers import local
from dartio_testbed.emulation.launchers.base import Role, Task
from dartio_testbed.errors import InputError
from dartio_testbed.scenario import PLATFORMS, shipped
from dartio_testbed.scenario.loading import dump, load

LOCAL = "staging.placement=local"
# Ten ranks on nodes of four, which write 10 MB each after the second of three steps of a second.
SMALL = {
    "staging__placement": "local",
    "clients": 10,
    "clients_per_node": 4,
    "platform__uplink": "1 GB/s",
    "workload": "{steps: 3, compute: 1 s, outputs: [{name: a, size: 10 MB, every: 2}]}",
    "staging__client_buffer": "10 MB",
}
BRIEF = {"workload": "{steps: 3, compute: 20 ms, outputs: [{name: a, size: 1 MiB, every: 1}]}"}


def test_every_shipped_scenario_and_platform_takes_local_servers():
    for name in shipped():
        scenario = load(name, [LOCAL])
        assert scenario.staging.servers == scenario.compute_nodes == scenario.nodes
    for name in shipped(PLATFORMS):
        source = load("gtc-laptop", [f"platform={name}", LOCAL]).platform.sources["local_server"]
        assert source.startswith(("assumed", "measured"))


def test_the_servers_follow_the_nodes_of_a_resolved_scenario():
    Path("resolved.yaml").write_text(dump(load("gtc-laptop", [LOCAL, "staging.spare_cores=2"])))
    assert load("resolved.yaml", ["clients=9", "clients_per_node=4"]).staging.servers == 3
    assert load("resolved.yaml", ["staging.servers=16"]).staging.spare_cores == 2
    assert load("resolved.yaml", ["staging.placement=packed"]).nodes == 16 + 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([LOCAL, "staging.servers=4"], "^--set staging.servers=4: .* each compute node, so 16;"),
        (["staging={placement: local, servers: 1}"], "conflicts with staging.placement local"),
        (["staging.spare_cores=1"], "spare_cores: is for a server on a compute node"),
        ([LOCAL, "staging.spare_cores=-1"], "spare_cores"),
        ([LOCAL, "clients=0"], "clients: must be from 1"),
        ([LOCAL, "platform.local_server="], "no figures for a local server; .* dartio calibrate"),
        (["platform.local_server={cpu_per_file: 1 ms}"], "cpu_rate: is missing"),
    ],
)
def test_a_conflict_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load("gtc-laptop", settings)


def test_interference_is_in_the_slowdown_and_no_staging_node_in_the_bill(run, dartio, capsys):
    result = run("simulate", "gtc-laptop", **SMALL, platform__local_server="{cpu_rate: 100 MB/s}")
    summary = result.summary
    assert result.servers["clients"].tolist() == [4, 4, 2]
    assert (summary.interference_s, summary.server_cpu_s) == approx((0.1, 0.4))
    assert summary.slowdown_pct == approx(100 * (0.1 + summary.send_s) / 3)
    assert summary.node_hours == approx(3 * summary.makespan_s / 3600)
    assert diagnose(result).bottleneck == Bottleneck.SHARED_CORES
    assert re.search(r"Interference +100 ms", capsys.readouterr().out)

    dartio("report", "out", "-o", "report.html")
    page = Path("report.html").read_text()
    for words in ("3, local", "cpu_rate 100 MB/s", "with no spare cores", "runs on a compute node"):
        assert words in page


@pytest.mark.parametrize(
    ("changes", "bottleneck"),
    [
        ({"staging__spare_cores": 1, "platform__local_server__cpu_rate": "10 MB/s"}, "PROCESSOR"),
        ({"staging__spare_cores": 8, "platform__local_server__cpu_rate": "10 MB/s"}, "COPY"),
        ({"platform__uplink": "10 MB/s"}, "UPLINK"),
        ({"platform__destination__bandwidth": "25 MB/s"}, "DESTINATION"),
        ({"staging__client_buffer": "2 MB"}, "CLIENT_BUFFER"),
        ({"workload__barrier": True, "platform__local_server__cpu_rate": "1 GB/s"}, "SHARED_CORES"),
    ],
)
def test_the_bottleneck_is_named(run, changes, bottleneck):
    costs = {"platform__local_server": "{cpu_rate: 50 GB/s}"}
    result = run("simulate", "gtc-laptop", **SMALL | costs | changes)
    assert diagnose(result).bottleneck == Bottleneck[bottleneck]


def test_a_sweep_compares_the_placements_and_tune_says_that_it_does_not(dartio):
    dartio("sweep", "gtc-laptop", "--vary=staging.placement=spread,local", "-o", "sweep")
    table = pd.read_csv("sweep/sweep.csv")
    assert table["servers"].tolist() == [1, 16]
    assert (table["interference_s"] > 0).tolist() == [False, True]
    for placement in ("local", "none"):
        with pytest.raises(InputError, match="tune chooses only among staging nodes"):
            dartio("tune", "gtc-laptop", f"--set=staging.placement={placement}", "-o", "tuned")


@pytest.mark.slow
def test_a_hundred_thousand_nodes_fold_and_keep_a_timeline(run):
    result = run("simulate", "gtc-100k", staging__placement="local", workload__compute="100 ms")
    assert (result.summary.fidelity, result.summary.servers) == ("folded", 100_000)
    assert result.samples.groupby("server").size().min() > 100
    assert len(result.timeline) < 500_000


@pytest.mark.parametrize("on", ["local", "namespaces"])
def test_each_emulated_node_has_its_own_server(run, on):
    nodes = {"clients": 5, "clients_per_node": 4, "staging__spare_cores": 1}
    settings = BRIEF | nodes | {"workload__restart": "a"}
    result = run("emulate", "gtc-laptop", "--provider=local", f"--on={on}", **settings)
    assert (result.summary.provider, result.summary.interference_s) == ("local", 0)
    assert result.servers["bytes_delivered"].tolist() == [4 * 3 * 2**20, 3 * 2**20]
    assert result.summary.bytes_read == 5 * 2**20
    assert result.summary.node_hours == approx(2 * result.summary.makespan_s / 3600)


def test_an_emulated_rank_computes_on_its_servers_core(run):
    result = run("emulate", "gtc-laptop", "--provider=local", **BRIEF, clients=1)
    assert "spare_cores" not in result.conditions.scenario["staging"]
    # No load can make a computation shorter, or a server's work free.
    assert result.summary.compute_s >= 3 * 0.02 and result.summary.interference_s > 0


def test_a_node_is_the_cores_of_its_ranks(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6})
    scenario = load("gtc-laptop", [LOCAL, "clients=3", "clients_per_node=2", "staging.streams=2"])
    launcher = local.Local(scenario, "local", Path(), Path())
    assert launcher.has_receiver and not launcher.why_ranks_cannot_compute()

    def cores(role, index):
        return launcher.prefix(Task(role, index, "program", []))[-1]

    assert [cores(Role.SERVER, 0), cores(Role.SERVER, 1)] == ["6,4", "2"]
    assert [cores(Role.CLIENT, index) for index in range(3)] == ["6", "4", "2"]
    assert cores(Role.RECEIVER, 0) == "0"


def test_ranks_without_a_core_each_sleep_and_the_result_says_so(run, monkeypatch, capsys):
    monkeypatch.setattr(local, "cores", lambda: 1)
    result = run("emulate", "gtc-laptop", "--provider=local", **BRIEF, clients=2)
    assert "takes 2 cores, and this machine has 1" in capsys.readouterr().err
    assert (load("out/scenario.yaml").staging.spare_cores, result.summary.interference_s) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([f"--set={LOCAL}", "--provider=tcp"], "--provider tcp: conflicts with .* local"),
        (["--provider=local", "--set=staging.placement=packed"], "conflicts with .* packed"),
        (["--provider=local", "--on=compose"], "use dartio emulate --on namespaces"),
        (["--provider=local", "--set=clients=65"], "65 servers, .* raise clients_per_node"),
    ],
)
def test_an_emulation_that_cannot_have_local_servers_is_refused(run, options, message):
    with pytest.raises(InputError, match=message):
        run("emulate", "gtc-laptop", *options)
    assert not Path("out").exists()
