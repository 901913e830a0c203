"""How `dartio ls` and `dartio verify` speak. The runtime's tests check what they find."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.processes import find_program


def write_run(steps):
    """Of two ranks, from step 1."""
    server = [find_program("dartio-server"), "--contact", "dartio.contact"]
    plan = [f"--steps={steps}", "--clients=2", "--compute=0s", "--output=ckpt:100kB:1"]
    with subprocess.Popen([*server, "--dir", "out", "--buffers", "4"]) as daemon:
        try:
            subprocess.run([*server, "--wait-ready", "1"], check=True)
            workload = [find_program("dartio-workload"), *plan, "--options=buffer=1MiB"]
            subprocess.run(workload, check=True)
        finally:
            daemon.terminate()


@pytest.fixture
def out():
    write_run(steps=3)
    return Path("out")


@pytest.fixture
def printed(dartio, capsys):
    def printed(*arguments):
        capsys.readouterr()
        dartio(*arguments)
        return capsys.readouterr().out

    return printed


def test_a_destination_is_listed_and_verified_and_left_untouched(out, dartio, spawn, printed):
    assert printed("verify", out) == "Files: 6 intact. Checked 600 kB.\n"
    (out / "ckpt/3/1").unlink()
    (out / "ckpt/1/0").write_bytes(bytes(100_000))
    (out / "two\nlines\udcff").write_text("mine")
    before = {path: path.stat().st_ctime_ns for path in out.rglob("*")}

    lines = printed("ls", out).splitlines()
    assert lines[0] == "Series ckpt: latest complete step 2"
    rows = [(*line.split()[:3], line.split()[-1]) for line in lines[3:5]]
    assert rows == [("2", "2/2", "200", "complete"), ("3", "1/2", "100", "incomplete")]
    assert lines[-1].endswith(r"unchecked  'two\nlines\udcff'")
    listing = json.loads(printed("ls", out, "--json"))
    assert [step["complete"] for step in listing["steps"]] == [True, True, False]

    assert printed("verify", out, "out/ckpt/2/") == "Files: 2 intact. Checked 200 kB.\n"
    command = spawn("verify", "out", "ckpt")
    report, complaints = command.communicate()
    assert (command.returncode, complaints) == (1, "")
    assert "ckpt/1/0: damaged: bytes 0 to 99999" in report and "ckpt/3/1: missing" in report
    assert before == {path: path.stat().st_ctime_ns for path in out.rglob("*")}

    Path("foreign/ckpt/1").mkdir(parents=True)
    Path("foreign/ckpt/1/0").touch()
    for arguments, cause in [
        (("ls", "nowhere"), "No such file"),
        (("ls", "foreign"), "that a daemon had as --dir"),
        (("verify", "out", "ckpt/4"), "no file called ckpt/4"),
    ]:
        with pytest.raises(InputError, match=cause):
            dartio(*arguments)


def test_the_listing_says_what_a_restart_gets(out, printed):
    write_run(steps=1)
    lines = printed("ls", out).splitlines()
    assert lines[0] == "Series ckpt: latest complete step 1"
    states = [line.split(maxsplit=6)[-1] for line in lines[2:]]
    assert states == ["complete", *["complete, but abandoned: a later run went back"] * 2]

    shutil.copytree(out / "ckpt/2", "saved")
    lines = printed("ls", "saved").splitlines()
    assert (lines[0], lines[2].split()[:3]) == ("Steps outside a series", [".", "2/2", "200"])

    shutil.copytree(out / "ckpt/1", out / "bare/1", ignore=shutil.ignore_patterns(".*"))
    assert "Series bare: a restart would fail: step 1 may be complete" in printed("ls", out)
