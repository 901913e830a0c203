"""What users stored with each release opens, whole. released/write.sh made the archives."""

import json
import shutil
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
READ_ONLY = ["sh", "-c", 'mount -o remount,bind,ro /mnt && exec "$@"', "-"]
STEPS_KEPT = {"ordinary": [1, 2, 3], "pruned": [2, 3], "spread": [1, 2, 3]}


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.name)
def _unpacked(request, _in_tmp_path):
    subprocess.run(["tar", "--extract", "--no-same-owner", "--file", request.param], check=True)


def printed(*arguments, prefix=()):
    command = [*IN_MNT, *prefix, sys.executable, "-m", "dartio_testbed", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def join(**identity):
    return Client(contact="server.contact", buffer="1MiB", **identity)


@contextmanager
def serving(destination, *flags, prefix=()):
    server = [find_program("dartio-server"), "--contact=server.contact", "--buffers=4"]
    with subprocess.Popen([*IN_MNT, *prefix, *server, "--dir", destination, *flags]) as daemon:
        try:
            with join() as client:
                yield client
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


def inspected(destination, *flags):
    """Without the command around it, which takes longer to start than this to run."""
    command = [*IN_MNT, find_program("dartio-inspect"), "--dir", destination, *flags]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.splitlines()
    assert lines
    return list(map(json.loads, lines))


def complete_steps(destination, series):
    found = inspected(destination)
    return [line["step"] for line in found if line.get("series") == series and line.get("complete")]


def faults(destination):
    found = inspected(destination, "--verify")
    return {line["name"]: line["state"] for line in found if line["kind"] == "file"}


def write_steps(run, steps, ranks=2):
    for rank in range(ranks):
        with join(run=run, rank=rank, ranks=ranks) as client:
            for step in steps:
                with client.open_step("bytes", step) as stream:
                    stream.write(run.encode().ljust(10000))  # the size of the stored parts


@pytest.mark.parametrize(
    ("destination", "verdict"),
    [
        ("ordinary", "Outputs: 9 done, 3 pending. Files: 16 intact."),
        ("pruned", "Files: 12 intact."),
        ("spread", "Files: 16 intact."),
    ],
)
def test_every_file_is_vouched_for(destination, verdict):
    assert verdict in " ".join(printed("verify", destination).split())


@pytest.mark.parametrize("_unpacked", ARCHIVES[:1], ids=lambda path: path.name, indirect=True)
def test_the_first_releases_intercepted_files_are_vouched_for():
    """Later ones keep no checksums of such files."""
    assert "Files: 3 intact." in printed("verify", "intercepted")


@pytest.mark.parametrize("prefix", [(), READ_ONLY], ids=["writable", "read-only"])
@pytest.mark.parametrize("destination", STEPS_KEPT)
def test_a_run_restarts_from_every_step(destination, prefix):
    with serving(f"/mnt/{destination}", prefix=prefix) as client:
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


def test_a_read_only_destination_is_inspected_and_refuses_steps():
    with serving("/mnt/spread", prefix=READ_ONLY), pytest.raises(OSError, match="Read-only"):
        write_steps("second", [4])
    assert "bytes: latest complete step 3" in printed("ls", "/mnt/spread", prefix=READ_ONLY)
    assert "Files: 16 intact." in printed("verify", "/mnt/spread", prefix=READ_ONLY)


@pytest.mark.parametrize("destination", STEPS_KEPT)
def test_a_series_goes_on_and_its_old_steps_go_in_their_turn(destination):
    for step, kept in [(4, [3, 4]), (5, [4, 5]), (6, [5, 6])]:
        with serving(destination, "--keep=2") as client:
            assert client.latest_step("bytes") == (step - 1, 2)
            write_steps(f"run {step}", [step])
        assert complete_steps(destination, "bytes") == kept
        assert sorted(int(path.name) for path in Path(destination).glob("bytes/?")) == kept
        assert faults(destination) == {}
    assert complete_steps(destination, "arrays") == STEPS_KEPT[destination]


@pytest.mark.parametrize(("destination", "ranks"), [("ordinary", 2), ("pruned", 1), ("spread", 2)])
def test_an_old_step_is_written_anew_and_pruned(destination, ranks):
    with serving(destination) as client:
        write_steps("second", [2], ranks)
        assert client.latest_step("bytes") == (2, ranks)
        assert client.read("bytes/2/0").strip() == b"second"
        assert client.read("bytes/3/1") == bytes([3, 1]) * 5000
    assert [line["step"] for line in inspected(destination) if line.get("abandoned")] == [3]
    assert faults(destination) == {}

    with serving(destination, "--keep=2"):
        write_steps("third", [5, 6])
    assert complete_steps(destination, "bytes") == [5, 6]
    assert not Path(destination, "bytes/2").exists()
    assert faults(destination) == {}


def test_an_old_part_is_missed_before_and_after_its_series_goes_on():
    shutil.rmtree("ordinary/bytes/1")
    Path("ordinary/bytes/2").rename("ordinary/saved")
    assert faults("ordinary") == {"bytes/1/0": "missing", "bytes/1/1": "missing"}
    with serving("pruned"):
        write_steps("second", [4])
    Path("pruned/bytes/3/1").unlink()
    assert faults("pruned") == {"bytes/3/1": "missing"}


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
