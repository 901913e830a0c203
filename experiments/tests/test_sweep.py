import csv
import json
import signal
import time
from pathlib import Path

import psutil
import pytest

from dartio_analysis.summary import Summary
from dartio_testbed.errors import InputError
from dartio_testbed.scenario import vary
from dartio_testbed.simulation.batch import Batch


def rows(path="out/sweep.csv"):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def sweep(dartio):
    def sweep(*variations, options=()):
        varied = (f"--vary={variation}" for variation in variations)
        dartio("sweep", "gtc-laptop", "-o", "out", *varied, *options)

    return sweep


def test_each_row_is_what_simulate_gives_for_its_point(sweep, run):
    options = ["--set=clients=6", "--fidelity=full"]
    sweep("staging.servers=1, 3", "workload.compute=1 ms,0.1 s,", options=options)
    table = rows()
    assert list(table[0]) == [
        "staging.servers",
        "workload.compute",
        *Summary.model_fields,
        "bottleneck",
    ]
    points = [(row["staging.servers"], row["workload.compute"]) for row in table]
    assert points == [("1", "1 ms"), ("1", "0.1 s"), ("3", "1 ms"), ("3", "0.1 s")]
    for row, (servers, compute) in zip(table, points, strict=True):
        point = {"staging__servers": servers, "workload__compute": compute}
        summary = run("simulate", "gtc-laptop", *options, output="one", **point).summary
        assert row["fidelity"] == "full"
        assert float(row["wait_s"]) == pytest.approx(summary.wait_s, abs=1e-9)
        assert float(row["slowdown_pct"]) == pytest.approx(summary.slowdown_pct, abs=1e-9)
        assert row["backlog_grows"] == json.dumps(summary.backlog_grows)
    assert Path("out/report-figures/curves-1.png").is_file()


def test_users_text_stays_text_and_an_earlier_sweep_is_replaced(sweep, capsys):
    Path("out/report-figures").mkdir(parents=True)
    for name in ("sweep.csv", "report.html", "notes.txt", "report-figures/curves-2.svg"):
        Path("out", name).write_text("earlier")
    sweep('name=<script>$a_$</script>,=HYPERLINK("x"),[bold]x')
    assert [row["name"] for row in rows()] == [
        "<script>$a_$</script>",
        '\'=HYPERLINK("x")',
        "[bold]x",
    ]
    assert "<script>" not in Path("out/report.html").read_text()
    assert "[bold]x" in capsys.readouterr().out
    assert Path("out/notes.txt").read_text() == "earlier"
    assert not Path("out/report-figures/curves-2.svg").exists()


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("platform.shape=[4,4,4], [8,8]", ("[4,4,4]", "[8,8]")),
        ("platform.destination=null,{sync: 0, direct: no}", ("null", "{sync: 0, direct: no}")),
        ("workload.compute=0.5 .. 60 s", ("0.5 s", "60 s")),
        ("workload.compute=500ms..1.5s", ("500ms", "1.5s")),
        ("clients=1..1e5", ("1", "1e5")),
        (" clients = 8 ,16,8", ("8", "16")),
        ("platform=../a.yaml,../b.yaml", ("../a.yaml", "../b.yaml")),
    ],
)  # fmt: skip
def test_values_are_split_as_typed(option, values):
    assert vary.parse([option], [])[0].values == values


@pytest.mark.parametrize(
    ("variations", "message"),
    [
        (["staging.servers"], "give a key and values"),
        (["staging.server=1,2"], r"--vary staging.server=1: .* did you mean servers\?"),
        (["workload.compute=1 s,2"], "--vary workload.compute=2: .* needs a unit"),
        (["staging.servers=1,4", "clients=8,2"], "leaves a server with no client"),
        (["platform.uplink=1 GB/s,1 B/s"], r"simulated days.*\(with platform.uplink=1 B/s\)"),
        (["clients=512,1,024"], "a comma starts the next value"),
        (["clients=1..8"], "takes a list"),
        (["clients=1,2", "clients=3"], "is given twice"),
        ([f"{key}=1,2,3,4,5,6,7,8,9,10,11" for key in "abc"], "1,331 points"),
    ],
)
def test_a_bad_point_is_refused_before_any_runs(sweep, monkeypatch, variations, message):
    monkeypatch.delattr(Batch, "run")
    with pytest.raises(InputError, match=message):
        sweep(*variations)
    assert not Path("out").exists()


def test_a_key_is_either_set_or_varied(sweep):
    with pytest.raises(InputError, match="--set gives it too"):
        sweep("staging.servers=1,2", options=["--set=staging={servers: 2}"])


def test_another_commands_directory_is_left_alone(sweep, run):
    run("simulate", "gtc-laptop")
    with pytest.raises(InputError, match="is not an earlier result of this command"):
        sweep("clients=1,2")


def test_ctrl_c_leaves_no_process_and_no_directory(spawn):
    command = spawn(
        *("sweep", "gtc-1024", "-o", "out", "--fidelity=full", "--set=workload.steps=20000"),
        "--vary=staging.servers=2,3,4",
    )

    def simulating():
        assert command.poll() is None, command.communicate()
        if list(Path("out").glob(".dartio-partial/scratch/*/input.json")):
            return psutil.Process(command.pid).children()
        return []

    while not (models := simulating()):
        time.sleep(0.02)
    command.send_signal(signal.SIGINT)
    assert command.communicate()[1].endswith("dartio: interrupted\n")
    assert command.returncode == -signal.SIGINT
    assert not any(model.is_running() for model in models)
    assert not Path("out").exists()
