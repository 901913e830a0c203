import csv
import math
import re
import shlex
import subprocess
from functools import partial
from pathlib import Path

import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.planning import command
from dartio_testbed.planning import plan as planner
from dartio_testbed.planning.alternatives import alternatives
from dartio_testbed.planning.options import MARGIN
from dartio_testbed.planning.search import best_option
from dartio_testbed.processes import find_program
from dartio_testbed.scenario.loading import load

# A checkpoint of 64 GB takes 64 s to write, and 2 s to copy.
CAMPAIGN = """
name: <b>small
clients: 64
clients_per_node: 2
platform:
  node_bandwidth: 10 GB/s
  latency: 2 us
  copy_rate: 500 MB/s
  uplink: 500 MB/s
  destination: {bandwidth: 1 GB/s}
  local_server: {cpu_rate: 2 GB/s}
workload:
  duration: 4 h
  compute: 1 min
  outputs: [{name: restart, size: 1 GB, every: 30 min}]
failures: {mtbf: 2 h, recovery: 2 min}
"""


def table(name):
    with Path("out", name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def _campaign(_in_tmp_path):
    Path("campaign.yaml").write_text(CAMPAIGN)


@pytest.fixture
def plan(dartio, capsys):
    """Returns what was printed, and plan.csv by placement."""

    def plan(*settings):
        dartio("plan", "campaign.yaml", "-o", "out", *(f"--set={s}" for s in settings))
        return capsys.readouterr().out, {row["placement"]: row for row in table("plan.csv")}

    return plan


@pytest.fixture
def briefly(monkeypatch):
    """The changed assumptions and the page take most of a plan's time."""
    monkeypatch.setattr(planner, "assumptions", lambda _: [])
    monkeypatch.setattr(command, "write_page", lambda _, path: path.touch())


def test_the_winner_holds_when_simulated_and_direct_writes_follow_daly(plan, run, briefly):
    printed, rows = plan()
    assert printed.startswith("Local servers win")
    assert {key: row["chosen"] for key, row in rows.items()} == {
        "none": "false",
        "local": "true",
        "spread": "false",
    }
    summary = run("simulate", "out/planned.yaml", output="check").summary
    for key in ("slowdown_pct", "commit_lag_max_s", "goodput_pct"):
        assert float(rows["local"][key]) == pytest.approx(getattr(summary, key))
    assert float(rows["local"]["node_hours"]) == pytest.approx(summary.expected_node_hours)

    def daly_hours(interval_s):
        wall_s = 7200 * math.exp((120 + 64) / 7200) * math.expm1((interval_s + 64) / 7200)
        return 32 * 4 * wall_s / interval_s

    best_s = min(range(60, 7200, 60), key=daly_hours)
    assert float(rows["none"]["interval_s"]) == best_s
    assert float(rows["none"]["node_hours"]) == pytest.approx(daly_hours(best_s), rel=1e-3)

    flags = re.search(r"--buffers .*(?= \\)", printed)[0]
    server = [find_program("dartio-server"), *shlex.split(flags), "--help"]
    assert subprocess.run(server, capture_output=True).returncode == 0


def test_when_direct_writes_win_the_first_line_says_so(plan, briefly):
    printed, rows = plan("platform.destination.bandwidth=1TB/s", "platform.uplink=10GB/s")
    assert printed.startswith("Direct writes win: do not stage")
    assert rows["none"]["chosen"] == "true" and rows["none"]["servers"] == "0"
    assert load("out/planned.yaml").staging.placement == "none"


def test_buffers_keep_within_memory_and_what_is_set_stays(plan, briefly):
    printed, rows = plan(
        "platform.spare_memory=1GB",
        "platform.server_memory=100MB",
        "staging.servers=3",
        "workload.outputs.restart.every=7",
    )
    assert "holds only part of a checkpoint" in " ".join(printed.split())
    assert [row["interval_s"] for row in rows.values()] == ["420.0"] * 3
    spread = rows["spread"]
    assert (spread["servers"], spread["client_buffer_bytes"]) == ("3", "500000000")
    assert int(spread["buffers"]) * int(spread["buffer_size_bytes"]) <= 10**8


def test_without_failures_or_a_way_to_storage_it_says_what_it_left_out(plan, briefly):
    printed, rows = plan("failures=", "platform.destination.direct=false")
    printed = " ".join(printed.split())
    assert "its own interval is kept" in printed and "Local servers are left out" in printed
    assert {key: row["interval_s"] for key, row in rows.items()} == dict.fromkeys(
        ["none", "spread"], "1800.0"
    )


def test_the_last_drain_is_paid_for(plan, run, briefly):
    # One staging node would hide the only checkpoint, and then hold the job for 128 s.
    printed, rows = plan("failures=", "workload.duration=30min", "platform.local_server=")
    assert printed.startswith("Direct writes win")
    staging = f"{{servers: {rows['spread']['servers']}, client_buffer: 1 GB, buffer_size: 32 MiB}}"
    changes = {"failures": "", "workload__duration": "30min", "staging": staging}
    staged = run("simulate", "campaign.yaml", output="staged", **changes)
    assert float(rows["spread"]["node_hours"]) == pytest.approx(staged.summary.node_hours, rel=1e-3)
    parts = [float(rows["spread"][f"{part}_node_hours"]) for part in ("output", "staging")]
    assert 16 + sum(parts) == pytest.approx(float(rows["spread"]["node_hours"]))


@pytest.mark.slow
def test_servers_that_cannot_keep_up_still_win_if_they_cost_less(plan, briefly):
    # A step takes the 64 s of its write, and with direct writes its 60 s of computing as well.
    printed, rows = plan("failures=", "workload.duration=20min", "workload.outputs.restart.every=1")
    assert printed.startswith("Local servers win") and "faster than it can be stored" in printed
    assert float(rows["none"]["node_hours"]) == pytest.approx(32 * 20 * 124 / 3600, rel=0.001)
    assert float(rows["local"]["node_hours"]) == pytest.approx(32 * (60 + 20 * 64) / 3600, rel=0.01)
    assert rows["spread"]["servers"] == "2"  # which fill the destination


TWO_OUTPUTS = "workload.outputs=[{name: a, size: 1 GB, every: 9}, {name: b, size: 1 B, every: 9}]"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "prunes"), [([], True), (["failures="], False), ([TWO_OUTPUTS], False)]
)
def test_the_command_removes_no_output_but_old_checkpoints(plan, briefly, settings, prunes):
    printed, _ = plan("workload.duration=1h", *settings)
    assert ('--dir "$DIR" --keep 2' in printed) == prunes and '--dir "$DIR"' in printed
    assert ("It takes a for the checkpoint" in printed) == (TWO_OUTPUTS in settings)


@pytest.mark.slow
def test_on_a_long_path_every_alternative_has_enough_streams(plan, briefly):
    printed, rows = plan("failures=", "platform.uplink_latency=50ms")
    assert float(rows["none"]["steady_slowdown_pct"]) == pytest.approx(100 * 64 / 1800, rel=0.01)
    assert "--streams 24" in printed and "--to " in printed


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("failures.mtfb=1h", "did you mean mtbf"),
        ("platform.uplink=1 B/s", "simulated days"),
        ("platform.spare_memory=0", "has no room for the least staging.client_buffer"),
    ],
)
def test_bad_input_leaves_no_directory(plan, setting, message):
    with pytest.raises(InputError, match=message):
        plan(setting)
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_page_shows_how_the_answer_moves(plan):
    printed, rows = plan("platform.sources={latency: measured, node_bandwidth: the manual}")
    hours = {
        (row["figure"], float(row["factor"])): float(row["node_hours"])
        for row in table("sensitivity.csv")
        if row["placement"] == "none"
    }
    own = float(rows["none"]["node_hours"])
    for figure in ("failures.mtbf", "platform.destination.bandwidth"):
        assert hours[figure, 0.5] > own > hours[figure, 2]
    assert hours["platform.copy_rate", 2] == pytest.approx(own)
    local = {
        r["factor"]: r
        for r in table("sensitivity.csv")
        if r["figure"].endswith("memory") and r["placement"] == "local"
    }
    assert float(local["0.5"]["node_hours"]) > float(rows["local"]["node_hours"]) * 1.01
    assert ("platform.latency", 2) not in hours
    page = Path("out/report.html").read_text()
    assert printed.splitlines()[0] in page and "Time between failures, 2 h" in page
    assert "&lt;b&gt;small" in page and "<b>" not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    ["platform.spare_memory=1GB", "platform.destination.write_rate=60MB/s"],
    ids=["little memory", "a limit that the formulas do not know"],
)
def test_no_other_interval_or_number_of_servers_is_much_better(setting):
    scenario = load("campaign.yaml", [setting])
    with planner.simulating("test") as simulator:
        screen = partial(simulator.screen, activity="")
        for each in alternatives(scenario, ()):
            best = best_option(each, screen)
            counts = (1, 2, 3, 4, 6) if each.placement == "spread" else each.server_counts()
            rivals = [screen(each.configured(n, e)) for n in counts for e in (2, 4, 7, 11, 16, 24)]
            roomy = [r.node_hours for r in rivals if (r.headroom or MARGIN) >= MARGIN]
            assert (best.headroom or MARGIN) >= MARGIN
            assert best.node_hours <= 1.002 * min(roomy), each.placement
