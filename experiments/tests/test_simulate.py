from pathlib import Path

import psutil
import pytest

from dartio_analysis.summary import ACTIVITY, FILES
from dartio_testbed.errors import InputError
from dartio_testbed.scenario import shipped
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation import cost, simulate


def contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


LIGHT = {"gtc-1024", "gtc-laptop", "overlap"}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n not in LIGHT)) for n in shipped()]
)
def test_bytes_are_conserved_in_every_shipped_scenario(run, name):
    scenario = load(name)
    result = run("simulate", name)
    assert result.summary.bytes_written == result.summary.bytes_delivered == scenario.total_bytes
    totals = result.servers.sum()
    assert totals["bytes_pulled"] == totals["bytes_sent"] == scenario.total_bytes
    assert totals["streams_committed"] == scenario.clients * scenario.workload.files_per_client
    assert totals["streams_failed"] == 0
    queues = result.timeline[["empty", "pending", "full"]]
    assert (queues.sum(axis=1) == scenario.staging.buffers).all()


def test_the_scenarios_figures_reach_the_model(run):
    result = run("simulate", "gtc-1024", clients=10, staging__servers=3, workload__steps=13)
    assert result.servers["clients"].tolist() == [4, 3, 3]
    assert result.summary.compute_s == pytest.approx(13 * 8)
    assert result.summary.send_s == pytest.approx(40 / 77, rel=0.01)
    assert result.summary.makespan_s == pytest.approx(104 + 40 / 77 + 4 * 40 / 626.25, abs=0.1)


def test_phase_aware_pulls_disturb_less_and_block_more(run):
    aware = run("simulate", "phase-aware").summary
    eager = run("simulate", "phase-aware", staging__phase_aware=False).summary
    assert 0 < aware.communicate_slowdown_pct < 0.7 * eager.communicate_slowdown_pct
    assert aware.wait_s > eager.wait_s + 0.1


def test_slowdown_leaves_out_what_the_run_would_take_anyway(run):
    nothing = "[{name: empty, size: 0, every: 1}]"
    changes = {"workload__outputs": nothing, "workload__jitter": "20%", "workload__steps": 10}
    summary = run("simulate", "phase-aware", **changes).summary
    assert summary.makespan_s > 1.4 * summary.compute_s
    assert summary.slowdown_pct == pytest.approx(0, abs=0.01)
    assert summary.communicate_slowdown_pct == pytest.approx(0, abs=0.01)


@pytest.mark.slow
def test_a_large_run_is_folded_and_labelled_an_extrapolation(run, dartio, capsys):
    result = run("simulate", "gtc-100k", clients=20_000, staging__servers=40, workload__steps=13)
    assert (result.summary.fidelity, len(result.clients)) == ("folded", 20_000)
    label = "This is an extrapolation: the platform has 20,040 nodes"
    assert label in capsys.readouterr().out
    dartio("report", "out", "-o", "r.html")
    page = Path("r.html").read_text()
    assert label in page and "Simulated at folded fidelity" in page
    assert len(page) < 1_000_000


def test_a_run_too_large_for_the_memory_is_refused_with_a_way_out(run, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=150 * 10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    message = r"needs about .* of memory at full .* 150 MB free .* with --fidelity auto"
    with pytest.raises(InputError, match=message):
        run("simulate", "gtc-100k", "--fidelity=full", workload__barrier=True)
    assert not Path("out").exists()


def test_only_a_long_run_starts_with_a_warning(run, monkeypatch, capsys):
    run("simulate", "gtc-laptop")
    assert not capsys.readouterr().err
    monkeypatch.setattr(cost, "WARN_AFTER_S", 0)
    run("simulate", "gtc-laptop", "--fidelity=full", staging__servers=2)
    warning = capsys.readouterr().err
    assert warning.startswith("dartio: gtc-laptop: needs about ")
    assert "stand for all with --fidelity auto" in warning


def test_a_results_scenario_gives_the_same_result_again(run):
    run("simulate", "gtc-laptop", "--fidelity", "auto", output="first", seed=7)
    run("simulate", "first/scenario.yaml", "--fidelity", "full", output="second")
    assert set(contents("first")) == {*FILES, ACTIVITY}
    assert contents("first") == contents("second")


def test_the_summary_is_printed_with_the_name_as_typed(run, capsys):
    run("simulate", "gtc-laptop", name="[bold]a[/x] :smile:")
    printed = capsys.readouterr().out
    assert "[bold]a[/x] :smile:, simulated at full fidelity" in printed
    assert "I/O overhead" in printed and "The bottleneck is" in printed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"workload__steps": "1e5", "staging__client_buffer": "4 KiB"},
            r"needs about .* h and .* the limit is 24 h; .* raise staging.client_buffer",
        ),
        ({"platform__uplink": "5 B/s"}, "simulated days"),
    ],
)
def test_a_scenario_past_the_models_limits_is_refused(run, settings, message):
    with pytest.raises(InputError, match=message):
        run("simulate", "gtc-1024", **settings)
    assert not Path("out").exists()


def test_an_earlier_result_is_replaced_and_what_is_beside_it_stays(run):
    run("simulate", "gtc-laptop")
    Path("out/notes.txt").write_text("mine")
    assert run("simulate", "gtc-laptop", clients=2).summary.clients == 2
    assert contents("out")["notes.txt"] == b"mine"


@pytest.mark.parametrize("name", ["thesis.tex", "scenario.yaml", "summary.json"])
def test_a_directory_that_is_not_a_result_is_left_alone(run, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    with pytest.raises(InputError, match=f"out: holds {name} and is not an earlier result"):
        run("simulate", "gtc-laptop")
    assert contents("out") == {name: b"{}"}


def test_a_file_is_not_taken_for_a_directory(run):
    Path("out").write_text("mine")
    with pytest.raises(InputError, match="out: cannot write here: Not a directory"):
        run("simulate", "gtc-laptop")
    assert Path("out").read_text() == "mine"


def test_bad_input_exits_2_with_one_line(spawn):
    process = spawn("simulate", "gtc-1024", "-o", "out", "--set", "workload.compute=8")
    assert process.communicate() == (
        "",
        "dartio: --set workload.compute=8: workload.compute: needs a unit; write '8 s' or '8 ms'\n",
    )
    assert process.returncode == 2


@pytest.mark.parametrize(
    ("clients", "grid"), [(1, [1]), (7, [7]), (27, [3, 3, 3]), (32, [2, 4, 4])]
)
def test_a_halo_fills_a_grid_and_takes_as_long_as_an_emulation_pauses(clients, grid):
    halo = "workload.communication={pattern: halo, size: 20 MB}"
    settings = [f"clients={clients}", halo, "workload.jitter=0%", "workload.steps=13"]
    scenario = load("gtc-laptop", [*settings, "platform.latency=0 s", "staging.placement=none"])
    assert scenario.workload.communication.grid(clients) == grid
    summary = simulate.run(scenario, Path("out")).summary
    pause_s = 13 * scenario.communicate_ns / 1e9 if clients > 1 else 0
    assert summary.communicate_s == pytest.approx(pause_s, rel=1e-3, abs=1e-6)
