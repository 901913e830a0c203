import csv
import json
import re
import subprocess
from pathlib import Path

import pytest

from dartio_analysis.units import rounded_number, rounded_percent
from dartio_testbed.errors import InputError, RunError
from dartio_testbed.processes import Supervisor, find_program
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation.batch import Batch
from dartio_testbed.simulation.cost import Estimate
from dartio_testbed.tuning import tune as tuner
from dartio_testbed.tuning.grid import read_grid, stream_counts

SLOW = pytest.mark.slow

# Eight clients write 32 MB every 10 s, which one uplink carries in 4 s.
SMALL = """
name: small
clients: 8
clients_per_node: 2
platform: {node_bandwidth: 1 GB/s, latency: 5 us, copy_rate: 1 GB/s, uplink: 8 MB/s}
workload:
  steps: 49
  compute: 1 s
  outputs: [{name: restart, size: 4 MB, every: 10}]
"""
# The search's own tests cover these keys, and leaving them out makes every run here short.
PINNED = "staging={scheduler: priority, max_pulls: 16, buffers: 8, buffer_size: 1 MB}"


@pytest.fixture
def tune(dartio, capsys):
    """Returns what was printed, as one line. Settings are keywords."""
    Path("small.yaml").write_text(SMALL)

    def tune(*options, scenario="small.yaml", fails=None, **settings):
        changes = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        pinned = [f"--set={PINNED}"] if scenario == "small.yaml" else []
        arguments = ["tune", scenario, "-o", "out", "--time-limit=1h", *pinned, *changes, *options]
        if fails:
            with pytest.raises(RunError, match=f"what is short is {fails}$"):
                dartio(*arguments)
            assert not Path("out/tuned.yaml").exists()
        else:
            dartio(*arguments)
        return " ".join(capsys.readouterr().out.split())

    return tune


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than a small search."""
    monkeypatch.setattr(tuner.Curves, "plot_sets", lambda *_: [])


def runs():
    with Path("out/tune.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.usefixtures("no_report")
def test_the_fewest_streams_that_do_are_chosen(tune):
    # A stream carries 1 MB/s, so three fall behind the clients' 3.2 MB/s, and eight fill the link.
    printed = tune(platform__uplink_latency="50 ms", staging__socket_buffer="100 kB")
    assert "--streams 4 --socket-buffer 100kB" in printed
    assert "Bounds rule out every candidate" in printed
    assert load("out/tuned.yaml").staging.servers == 1


def test_without_a_socket_buffer_the_streams_suit_the_kernels_own_windows():
    # 10 Gb/s for 24 ms are 30 MB, or 14.3 windows of 2 MiB.
    grid = read_grid("far-archive", ["staging.socket_buffer=", "staging.streams="], [])
    assert stream_counts(grid.base) == [1, 2, 3, 4, 6, 8, 12, 15]
    assert stream_counts(load("gtc-1024")) == [1]


def test_simulate_gives_the_printed_figures_and_the_report_shows_them(tune, run):
    printed = tune(name="<b>[i]x", platform__uplink="3 MB/s")
    tuned = load("out/tuned.yaml").staging
    assert (tuned.servers, tuned.client_buffer, tuned.buffer_size) == (2, 4 * 10**6, 10**6)
    summary = run("simulate", "out/tuned.yaml", output="check").summary
    assert f"Slowdown {rounded_percent(summary.slowdown_pct)}" in printed
    assert f"Node-hours {rounded_number(summary.node_hours)}" in printed
    (chosen,) = (row for row in runs() if row["chosen"] == "true")
    assert float(chosen["makespan_s"]) == pytest.approx(summary.makespan_s, abs=1e-9)

    page = Path("out/report.html").read_text()
    assert "<b>[i]x" in printed and "<b>" not in page
    assert page.count("<figure>") == 3 and "buffer=4MB,ack=durable" in page


def test_the_shortest_compute_phase_is_the_shortest(tune, run, no_report):
    milliseconds = float(re.search(r"hides the I/O is (\S+) ms", tune())[1])
    for factor, hidden in [(1, True), (0.97, False)]:
        compute = f"{factor * milliseconds} ms"
        summary = run(
            "simulate", "out/tuned.yaml", output="check", workload__compute=compute
        ).summary
        waits = summary.wait_max_s > 0.001 * summary.compute_s
        assert (not waits and not summary.backlog_grows) == hidden


@pytest.mark.parametrize(
    ("variation", "found"),
    [
        # 4 s to carry an output; and every 4, 6, 7 or 8 steps, the last comes too near the end.
        ("workload.outputs.restart.every=1..20", "restart every 5 steps (5 s)"),
        pytest.param("workload.compute=0.2s,0.42s,0.45s,2s", "phase of 450 ms", marks=SLOW),
    ],
)
def test_varying_the_workload_finds_the_most_frequent_output(tune, no_report, variation, found):
    assert found in tune("--vary", variation, staging__servers=1)


@pytest.mark.parametrize(
    ("settings", "resource", "amount"),
    [
        ({"platform__spare_memory": "2 MB"}, "memory", "short by 6 MB a node"),
        pytest.param({"staging__client_buffer": "1 MB"}, "memory", "3 MB a client", marks=SLOW),
        ({"platform__destination": "{bandwidth: 2 MB/s}"}, "the destination", "by 1.2 MB/s"),
        ({"platform__uplink": "1 MB/s", "staging__servers": 1}, "the uplink", "at least 4 servers"),
        ({"platform__copy_rate": "10 MB/s"}, "the copy rate", "more than 32.7 MB/s"),
        ({"workload__steps": 50}, "time for the last drain", "about 105 steps"),
        pytest.param(
            {
                "workload__steps": 50,
                "platform__spare_memory": "2 MB",
                "platform__destination": "{bandwidth: 16 MB/s}",
            },
            "memory and time for the last drain",
            "in which the last output crosses the destination",
            marks=SLOW,
        ),
    ],
)
def test_what_is_short_is_named_with_its_amount(tune, no_report, settings, resource, amount):
    assert amount in tune(fails=resource, **settings)


def test_a_steady_answer_ignores_the_last_drain_and_direct_writes_are_shown(tune, no_report):
    for steps in (49, 50):
        printed = tune("--steady", workload__steps=steps)
        assert load("out/tuned.yaml").staging.servers == 1
    # Five copies of 4 ms, and then 4 s to drain. Direct writes wait 4 s five times, on four nodes.
    assert "Steady slowdown 0.04%" in printed and re.search(r"Slowdown 8\.0\d%", printed)
    assert "Direct writes cost more They slow the run by 40% and take 0.0778 node-hours" in printed
    printed = tune(platform__uplink="1 GB/s", platform__destination="{bandwidth: 1 GB/s}")
    assert "Direct writes cost less" in printed


def test_the_direct_line_follows_the_compute_phase(tune, monkeypatch):
    pages = []
    monkeypatch.setattr(tuner.Page, "write", lambda page, path: pages.append(page))
    tune()
    plots = [plot_set.plots[0] for plot_set in pages[0].plot_sets]
    assert all(plot.direct for plot in plots)
    (points,) = next(plot for plot in plots if plot.x_label == "Compute phase").direct.values()
    # Four writes of 4 s in 49 steps.
    expected = [100 * 4 * 4e9 / (49 * point.x) for point in points]
    assert len(points) > 2 and [point.y for point in points] == pytest.approx(expected, rel=0.02)


def test_a_limit_on_commit_lag_buys_servers(tune, no_report):
    tune("--steady", "--max-commit-lag=2.5s")  # one server takes 4 s
    assert load("out/tuned.yaml").staging.servers == 2
    printed = tune("--max-commit-lag=0.1s", fails="time to commit", staging__client_buffer="4 MB")
    assert "commits a file 1 s after its close" in printed


def test_a_growing_backlog_does_not_fit_any_budget(tune, no_report):
    Path("out").mkdir()
    for earlier in ("tuned.yaml", "tune.csv", "report.html"):
        Path("out", earlier).touch()
    tune("--max-slowdown=1000%", fails="the destination", platform__destination__bandwidth="3 MB/s")


@SLOW
def test_phase_aware_pulls_are_chosen_when_they_pay(tune, no_report):
    printed = tune(
        "--max-slowdown=5%",
        platform__node_bandwidth="10 MB/s",
        workload__communication="{size: 2 MB}",
        staging__servers=1,
        staging__scheduler="round-robin",  # which keeps every node's link busy
    )
    assert load("out/tuned.yaml").staging.phase_aware
    assert "--phase-aware --max-defer 10s" in printed


@pytest.mark.parametrize("full_size_s", [400, 4000])
def test_a_replicas_figures_are_never_called_simulated(tune, no_report, monkeypatch, full_size_s):
    cost = Estimate(fidelity="full", seconds=full_size_s, memory_bytes=0)
    monkeypatch.setattr(tuner, "estimate", lambda *_: cost)
    monkeypatch.setattr(tuner, "affordable_clients", lambda _: 4)
    printed = tune(staging__servers=1)
    confirmed = full_size_s < 3600
    assert "screened on a replica of 4 clients" in printed
    assert ("slowdown, simulated at" in printed) == confirmed
    assert ("slowdown, estimated from a replica" in printed) != confirmed
    assert sum(row["fidelity"] != "replica" for row in runs()) == confirmed


def test_a_replica_prints_the_synchronous_slowdown_of_the_whole(
    tune, no_report, dartio, monkeypatch
):
    cost = Estimate(fidelity="full", seconds=1e6, memory_bytes=0)
    monkeypatch.setattr(tuner, "estimate", lambda *_: cost)
    monkeypatch.setattr(tuner, "affordable_clients", lambda _: 4)
    printed = tune(staging__servers=1, platform__destination="{bandwidth: 1 GB/s}")
    assert "estimated from a replica" in printed
    dartio("simulate", "out/tuned.yaml", "-o", "whole")
    whole_pct = json.loads(Path("whole/summary.json").read_text())["sync_slowdown_pct"]
    assert f"if synchronous {rounded_percent(whole_pct)}" in printed


def test_the_real_server_and_client_take_the_printed_options(tune, no_report, tmp_path):
    printed = tune(platform__uplink="3 MB/s", staging__phase_aware=True)
    flags, options = re.search(r"dartio-server (.*) Client options, .*?: (\S+)", printed).groups()
    contact, workload = (
        tmp_path / "contact",
        [find_program("dartio-workload"), "--steps=2", "--output=a:5MB:1"],
    )
    with Supervisor(tmp_path) as programs:
        arguments = ["--contact", contact, "--dir", tmp_path / "files", *flags.split()]
        (tmp_path / "files").mkdir()
        server = programs.start("dartio-server", arguments, daemon=True)
        programs.wait_for([server], lambda _: contact.exists(), on_poll=lambda: None)
        subprocess.run(
            [*workload, "--compute=1ms", f"--options=contact=contact,{options}"], check=True
        )
    subprocess.run([*workload, "--verify=files"], check=True)
    assert "--join" in flags and "--phase-aware" in flags


def test_the_grid_keeps_within_memory_and_shape_whatever_the_scenarios_staging():
    settings = ["platform.spare_memory=3 MB", "platform.server_memory=2 MB", "platform.shape=11x94"]
    grid = read_grid("gtc-1024", [*settings, "platform.topology=torus"], [])
    axes = grid.axes(grid.base)
    assert max(axes["client_buffer"]) == 3 * 10**6
    assert max(axes["buffers"]) * min(axes["buffer_size"]) <= 2 * 10**6
    assert axes["servers"] == list(range(1, 11))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--max-slowdown=0.01", "needs a unit; write a percentage"),
        ("--max-slowdown=-1%", "must be more than 0"),
        ("--vary=clients=1..8", "tune varies only"),
        ("--vary=workload.compute=1..8", "--vary workload.compute=1: .* needs a unit"),
        ("--set=platform.spare_memory=0", "small.yaml: has no room for the least staging.client_b"),
        ("--vary=workload.outputs.restart.every=1..99", "nothing is written in 49 steps"),
        ("--vary=staging.buffers=1..8", "--set gives it too"),
        ("--set=platform.uplink=1 B/s", "simulated days"),
    ],
)
def test_bad_input_is_refused_before_any_run(tune, monkeypatch, option, message):
    monkeypatch.delattr(Batch, "run")
    with pytest.raises(InputError, match=message):
        tune(option)
    assert not Path("out").exists()


@SLOW
def test_large_checkpoints_need_a_buffer_of_their_size(dartio, capsys):
    dartio("tune", "large-checkpoints", "-o", "out")
    assert "A client buffer of 2 GB hides the I/O" in capsys.readouterr().out
    with pytest.raises(RunError, match="what is short is memory"):
        dartio("tune", "large-checkpoints", "-o", "out", "--set=platform.spare_memory=1 GB")
    assert "Memory is short by 15 GB a node" in capsys.readouterr().out
