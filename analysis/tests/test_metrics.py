"""The arithmetic of a result, on tables small enough to check by eye."""

import pandas as pd
import pytest

from dartio_analysis.activity import shares, with_step_times
from dartio_analysis.breakdown import Breakdown, Part, breakdown
from dartio_analysis.metrics import ModelRun
from dartio_analysis.results import Result
from dartio_analysis.summary import FILES, NotAResultError

SCENARIO = """\
name: arithmetic
clients: 3
clients_per_node: 2
platform:
  node_bandwidth: 1 kB/s
  latency: 0 s
  uplink: 100 B/s
  destination: {sync: 500 ms}
workload:
  steps: 6
  compute: 2 s
  jitter: 0%
  barrier: false
  outputs: [{size: 60 B, every: 2}, {size: 10 B, every: 3}]
staging: {servers: 2, phase_aware: false, buffers: 4, client_buffer: 4 KiB}
"""
EPOCH_S = 1_700_000_000
MODEL = ModelRun(
    fidelity="folded", baseline_s=12, baseline_communicate_s=0.4, backlog_grows=True, direct_s=18
)


def result(origin=MODEL, scenario=SCENARIO):
    clients = pd.DataFrame(
        {
            "rank": [2, 0, 1],
            "server": [1, 0, 0],
            "compute_s": [10.0, 8.0, 12.0],
            "communicate_s": 0.5,
            "wait_s": [0.0, 0.5, 1.0],
            "send_s": 0.25,
            "drain_s": [0.0, 1.0, 2.0],
            "bytes_written": 200,
            "commit_lag_max_s": [1.0, 3.0, 2.0],
            "start_s": [EPOCH_S + 1, EPOCH_S, EPOCH_S],
            "finish_s": [EPOCH_S + 12, EPOCH_S + 10, EPOCH_S + 15],
        }
    )
    moved = [0, 100, 400, 200]
    timeline = pd.DataFrame(
        {
            "time_s": [EPOCH_S - 1, EPOCH_S + 5, EPOCH_S + 15, EPOCH_S + 15],
            "server": [0, 0, 0, 1],
            **dict.fromkeys(["bytes_pulled", "bytes_sent", "bytes_delivered"], moved),
            **dict.fromkeys(["clients", "requests", "empty", "pending", "full"], 0),
            **dict.fromkeys(["streams_committed", "streams_failed"], 0),
            **dict.fromkeys(["pull_busy_s", "uplink_busy_s"], 0.5),
        }
    )
    return Result.from_tables(scenario, clients, timeline, origin)


def test_the_summary_follows_its_definitions():
    assert result().summary.model_dump() == pytest.approx(
        {
            "format": 1,
            "kind": "simulated",
            "fidelity": "folded",
            "provider": None,
            "clients": 3,
            "servers": 2,
            "bytes_written": 600,
            "bytes_delivered": 600,
            "compute_s": 10,
            "communicate_s": 0.5,
            "wait_s": 0.5,
            "send_s": 0.25,
            "wait_max_s": 1,
            "commit_lag_max_s": 3,
            "drain_s": 1,
            "makespan_s": 15,
            "overhead_pct": 7.5,
            "slowdown_pct": 25,
            "sync_slowdown_pct": 50,
            "communicate_slowdown_pct": 25,
            "backlog_grows": True,
            "node_hours": (2 + 2) * 15 / 3600,
            "uplink_utilization": 600 / (2 * 100 * 15),
            **dict.fromkeys(["restart_s", "restart_max_s", "bytes_read", "interference_s"], 0),
            **dict.fromkeys(["derive_lag_s", "derive_load", "server_cpu_s", "undisturbed_s"]),
            "steady_slowdown_pct": 100 * (13 / 12 - 1),
            **dict.fromkeys(["goodput_pct", "expected_node_hours"]),
        }
    )


def test_a_measured_run_lacks_only_what_needs_a_run_without_output():
    unknown = ["slowdown_pct", "sync_slowdown_pct", "communicate_slowdown_pct", "backlog_grows"]
    unknown += ["steady_slowdown_pct"]
    own = {"kind": "emulated", "fidelity": "full", "provider": "tcp"} | dict.fromkeys(unknown)
    assert result("tcp").summary.model_dump() == result().summary.model_dump() | own


@pytest.mark.parametrize(
    ("figures", "nodes"),
    [("", None), ("real_nodes: 4", None), ("real_nodes: 3", 4), ("real_nodes: 4\n  shape: 3x2", 6)],
)
def test_a_platform_larger_than_its_machine_is_an_extrapolation(figures, nodes):
    scenario = SCENARIO.replace("platform:", f"platform:\n  {figures}")
    label = result(scenario=scenario).extrapolation
    assert f"has {nodes} nodes" in label if nodes else label is None
    assert result("tcp", scenario).extrapolation is None


def test_the_parts_of_the_slowdown():
    """The last step ends at 13 s, one later than without output, and the job at 15 s."""
    parts = breakdown(result())
    assert parts.slowdown_pct == 25
    assert parts.parts_s == {
        Part.COPY: 0.25,
        Part.WAIT: 0.5,
        Part.OTHERS: 0.25,
        Part.INTERFERENCE: 0,
        Part.DRAIN: 2,
    }


def test_time_that_ranks_would_have_idled_anyway_is_taken_off():
    parts = breakdown(result(MODEL.model_copy(update={"baseline_s": 12.5})))
    assert (parts.parts_s[Part.OTHERS], parts.parts_s[Part.SLACK]) == pytest.approx((0, -0.25))
    assert parts.slowdown_pct == pytest.approx(20)


def test_the_shares_add_up_as_they_are_printed():
    thirds = Breakdown(3, dict.fromkeys([Part.COPY, Part.WAIT, Part.DRAIN], 0.5))
    assert [share for *_, share in thirds.rows()] == ["16.7%", "16.7%", "16.6%", "50.0%"]


@pytest.mark.parametrize(("barrier", "undisturbed_s"), [("false", 5), ("true", 3 + 4)])
def test_a_measured_run_without_its_output(barrier, undisturbed_s):
    steps = pd.DataFrame(
        {"rank": [0, 0, 1, 1], "step": [1, 2, 1, 2], "compute_s": [1, 4, 3, 1]}
        | {"start_s": [0, 5, 0, 5], "end_s": [4, 12, 6, 9], "output_s": 3}
        | {"communicate_s": 0, "barrier_s": 0}
    )
    run = with_step_times(result("tcp", SCENARIO.replace("r: false", f"r: {barrier}")), steps)
    assert breakdown(run).baseline_s == undisturbed_s
    edges_s, phases = shares(run)
    blocked = phases["output"].iloc[edges_s.searchsorted([0.5, 2, 3.5, 13])]
    assert blocked.tolist() == pytest.approx([0, 1 / 3, 2 / 3, 0])


def test_time_starts_with_the_first_step():
    assert result().clients["start_s"].tolist() == [0, 0, 1]
    assert result().timeline["time_s"].tolist() == [5, 15, 15]


def test_a_result_reads_back_after_a_spreadsheet_has_saved_it(tmp_path):
    result().write(tmp_path)
    for name in FILES:
        path = tmp_path / name
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    again = Result.read(tmp_path)
    assert (again.summary, again.conditions) == (result().summary, result().conditions)
    for table in ("clients", "servers", "timeline"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(result(), table))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [0, 0.1, 0.85])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    result().write(tmp_path)
    text = (tmp_path / name).read_text()
    (tmp_path / name).write_text(text[: int(len(text) * kept)])
    with pytest.raises(NotAResultError, match=name):
        Result.read(tmp_path)
