"""What users stored with each release opens, whole. released/write.sh made the archives."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from dartio import Client
from dartio_analysis.results import Result
from dartio_testbed.processes import find_program
from dartio_testbed.scenario import loading as scenario

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))
IN_MNT = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -B . /mnt && exec "$@"', "-"]
STEPS_KEPT = {"ordinary": [1, 2, 3], "pruned": [2, 3], "spread": [1, 2, 3]}


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.name)
def _unpacked(request, _in_tmp_path):
    subprocess.run(["tar", "--extract", "--no-same-owner", "--file", request.param], check=True)


def printed(*arguments):
    command = [*IN_MNT, sys.executable, "-m", "dartio_testbed", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def serving(destination, *flags):
    server = [find_program("dartio-server"), "--contact=server.contact", "--buffers=4"]
    with subprocess.Popen([*IN_MNT, *server, "--dir", destination, *flags]) as daemon:
        try:
            with Client(contact="server.contact", buffer="1MiB") as client:
                yield client
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


def complete_steps(destination, series):
    steps = json.loads(printed("ls", destination, "--json"))["steps"]
    return [step["step"] for step in steps if step["series"] == series and step["complete"]]


@pytest.mark.parametrize(
    ("destination", "verdict"),
    [
        ("ordinary", "Outputs: 9 done, 3 pending. Files: 16 intact."),
        ("pruned", "Files: 12 intact."),
        ("spread", "Files: 16 intact."),
        ("intercepted", "Files: 3 intact."),
    ],
)
def test_every_file_is_vouched_for(destination, verdict):
    assert verdict in " ".join(printed("verify", destination).split())


@pytest.mark.parametrize("destination", STEPS_KEPT)
def test_a_run_restarts_from_every_step(destination):
    with serving(destination) as client:
        for step in STEPS_KEPT[destination]:
            for series in ("bytes", "arrays"):
                assert client.latest_step(series, at_most=step) == (step, 2)
            for rank in range(2):
                assert client.read(f"bytes/{step}/{rank}") == bytes([step, rank]) * 5000
            field = client.get("arrays", step, "T")
            assert np.array_equal(field, np.arange(24.0).reshape(4, 6) * step)
            assert client.get_attribute("arrays", step, "unit", "T") == "K"
        assert client.latest_step("bytes") == (3, 2)
        assert client.read("plain/1") == b"notes 1"


@pytest.mark.parametrize("destination", STEPS_KEPT)
def test_a_series_goes_on_and_its_old_steps_are_pruned(destination):
    with serving(destination, "--keep=2") as client, client.open_step("bytes", 5) as stream:
        stream.write(b"new")
    assert complete_steps(destination, "bytes") == [3, 5]
    assert not Path(destination, "bytes/2/0").is_symlink()
    assert not Path(destination, "bytes/2/0").exists()
    printed("verify", destination)


def test_an_index_answers_a_query():
    rows = printed("query", "ordinary", "arrays", "2", "T", "--min=44").splitlines()
    assert [[float(cell) for cell in row.split(",")] for row in rows[1:]] == [
        [3, 4, 44],
        [3, 5, 46],
    ]


@pytest.mark.parametrize("name", ["emulated", "simulated", "wrapped"])
def test_a_result_is_read_and_its_scenario_runs_again(name, run):
    stored = json.loads(Path(name, "summary.json").read_text())
    summary = Result.read(Path(name)).summary
    assert all(getattr(summary, key) == stored[key] for key in stored.keys() - {"format"})
    assert (
        run("simulate", f"{name}/scenario.yaml").summary.bytes_delivered == stored["bytes_written"]
    )


def test_results_are_reported(dartio):
    dartio("report", "emulated", "simulated", "wrapped", "-o", "report.html")
    assert all(name in Path("report.html").read_text() for name in ("emulated", "wrapped"))


def test_a_trace_gives_the_workload_that_it_gave_then(dartio):
    dartio("import-trace", "wrapped/traces", "-o", "again.yaml")
    assert scenario.load("again.yaml").workload == scenario.load("wrapped/scenario.yaml").workload
