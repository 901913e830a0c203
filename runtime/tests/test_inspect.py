"""dartio-inspect: what it makes of copies, what it costs, and how it bears daemons at work."""

import itertools
import json
import os
import re
import shutil
import subprocess

import pytest
from mishaps import strace
from rig import KIB, MIB, PATIENCE_S, eventually, payload
from test_series import faults, inspect

RECORDED_RANKS = 9  # the fewest that get a completion record
FILE_CALLS = "%file,%fstat,getdents64,pread64"


def write_steps(rig, series, steps, ranks, compute="0s"):
    plan = [
        f"--steps={steps}",
        f"--clients={ranks}",
        f"--output={series}:1kB:1",
        f"--compute={compute}",
    ]
    return rig.start("dartio-workload", *plan, "--options", rig.options(buffer="1MiB"))


def fill(rig, **series):
    """Each is given its steps and ranks. There is a plain file too."""
    server = rig.server("--buffers", 16, "--buffer-size", "64KiB")
    for name, (steps, ranks) in series.items():
        assert write_steps(rig, name, steps, ranks).wait(PATIENCE_S) == 0
    rig.client().put("plain/notes", b"notes").wait()
    assert server.drain() == 0


def traced(rig, *arguments, calls=FILE_CALLS):
    """The calls on the destination, each on one line."""
    prefix = [word for word in strace(rig, calls, "-z") if word != "-D"]
    done = rig.run("dartio-inspect", "--dir", rig.out, *arguments, prefix=prefix)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line for line in (rig.home / "trace").read_text().splitlines() if str(rig.out) in line]


def intact_files(rig, *names):
    status, found = inspect(rig, "--verify", *(f"--name={name}" for name in names))
    assert status == 0, found
    return found[-1]["intact_files"]


@pytest.mark.parametrize(
    ("source", "place", "part", "files"),
    [
        ("s", "s", "s/2/1", 4),
        ("s", ".", "2/1", 4),
        ("s/2", "2", "2/1", 2),
        ("s/2", "best/so far", "best/so far/1", 2),
        ("s/2", ".", "1", 2),
    ],
)
def test_a_copy_of_a_series_or_a_step_is_a_destination(rig, source, place, part, files):
    fill(rig, s=(2, 2))
    original = rig.out.rename(rig.home / "original")
    shutil.copytree(original / source, rig.out / place, copy_function=shutil.copyfile)
    status, found = inspect(rig)
    steps = [line for line in found if line["kind"] != "series"]
    assert (status, [step["complete"] for step in steps]) == (0, [True] * (files // 2))
    assert all(line["latest_step"] == 2 for line in found if line["kind"] == "series")
    assert (intact_files(rig), intact_files(rig, part)) == (files, 1)

    for harm, state in [
        (lambda path: path.write_bytes(bytes(1000)), "damaged"),
        (lambda path: os.truncate(path, 10), "truncated"),
        (lambda path: path.unlink(), "missing"),
    ]:
        harm(rig.out / part)
        assert faults(rig) == faults(rig, part) == (1, {part: state})

    for manifest in rig.out.rglob(".dartio-*.manifest"):
        manifest.unlink()
    assert inspect(rig) == inspect(rig, "--verify") == (2, [])


def test_a_listing_opens_no_file_and_takes_a_recorded_step_on_trust(rig):
    fill(rig, large=(2, RECORDED_RANKS), small=(2, 2))
    (rig.out / "large/2/by hand").write_text("mine")
    calls = traced(rig)
    opened = [line for line in calls if "openat(" in line and "O_DIRECTORY" not in line]
    assert opened and all(".dartio" in line for line in opened)
    assert not [line for line in calls if re.search(r'large/1>, "\d|large/1/.*manifest', line)]

    _, found = inspect(rig)
    assert [line["size_bytes"] for line in found if line.get("complete")] == [
        9000,
        9000,
        2000,
        2000,
    ]
    files = {line["name"]: line["state"] for line in found if line["kind"] == "file"}
    assert files == {"large/2/by hand": "unchecked", "plain/notes": "committed"}

    # Neither of these changes the directory, so the completion record still stands.
    os.truncate(rig.out / "large/1/3", 10)
    manifest = min((rig.out / "large/1").glob(".dartio-*.manifest"))
    with manifest.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        last = file.read(1)
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last[0] ^ 1]))
    damage = {"large/1/3": "truncated", f"large/1/{manifest.name}": "damaged"}
    assert faults(rig, "large/1") == (1, damage)


def test_a_named_step_or_part_costs_that_alone(rig):
    fill(rig, s=(40, 2))
    for name, parts in [("s/20", 2), ("s/20/1", 1)]:
        calls = traced(rig, "--verify", f"--name={name}")
        reached = {path for line in calls for path in re.findall(f'{rig.out}/([^>"]*)', line)}
        assert all(path == "s" or path.startswith(("s/20", ".dartio")) for path in reached)
        assert not [line for line in calls if "commits" in line]
        assert all("s/20>" in line for line in calls if "getdents" in line)
        assert len(calls) < 60
        assert intact_files(rig, name) == parts
    assert not [line for line in traced(rig, "--verify", "--name=plain/notes") if "/s>" in line]
    assert intact_files(rig, "s/20/1", "s/20", "s", "plain/notes", "plain") == 81


def test_a_file_is_not_missed_from_a_selection_that_it_has_left(rig):
    fill(rig)
    (rig.out / "plain/other").touch()
    (rig.out / "plain/notes").rename(rig.out / "kept")
    assert faults(rig, "plain") == (0, {"plain/other": "unchecked"})
    (rig.out / "kept").unlink()
    assert faults(rig, "plain/notes") == (1, {"plain/notes": "missing"})


def test_holes_are_not_read_unless_data_was_committed_there(rig):
    size, middle = 16 * 1024 * MIB, 8 * 1024 * MIB
    server = rig.server()
    stream = rig.client().open_step("s", 1)
    stream.pwrite(payload(64 * KIB), middle).truncate(size).close().wait()
    assert server.drain() == 0
    reads = [line for line in traced(rig, "--verify", calls="pread64") if "s/1/0>" in line]
    assert 0 < sum(int(line.rsplit("=", 1)[1]) for line in reads) <= 16 * MIB
    assert inspect(rig, "--verify")[1][-1]["done_bytes"] == size

    os.truncate(rig.out / "s/1/0", 0)
    os.truncate(rig.out / "s/1/0", size)
    status, found = inspect(rig, "--verify")
    (fault,) = [line for line in found if line["kind"] == "file"]
    assert (status, fault["state"]) == (1, "damaged")
    assert f"bytes {middle} to" in fault["reason"]


@pytest.mark.parametrize("ranks", [2, RECORDED_RANKS])
def test_no_moment_of_a_removal_shows_a_fault(rig, ranks):
    """The daemon stops whenever it has changed a name in the step."""
    fill(rig, s=(1, ranks))
    step, stops = rig.out / "s/1", []
    stopper = strace(rig, "/^renameat,unlinkat", "-P", step, inject="signal=SIGSTOP")
    server = rig.server("--keep", 1, prefix=stopper)
    rig.client(run="second").open_step("s", 2).close()

    def is_removed():
        if os.waitid(os.P_PID, server.pid, os.WSTOPPED | os.WNOHANG):
            stops.append(faults(rig))
            server.thaw()
        return not step.exists()

    eventually(is_removed)
    assert len(stops) > 3 and stops == [(0, {})] * len(stops)


@pytest.mark.parametrize("ranks", [2, RECORDED_RANKS])
def test_daemons_at_work_cause_no_fault(rig, ranks):
    rig.server("--keep", 1, "--buffers", 16, "--buffer-size", "64KiB")
    client = rig.client()
    client.put("plain", b"").wait()
    workload = write_steps(rig, "s", 40, ranks, compute="15ms")
    eventually((rig.out / "s").exists)
    versions = (payload(serial % 3, serial) for serial in itertools.count())
    while workload.poll() is None:
        verify = rig.start("dartio-inspect", "--dir", rig.out, "--verify", stdout=subprocess.PIPE)
        while verify.poll() is None:
            client.put("plain", next(versions)).wait()
            client.open_step("again", 1).write(next(versions)).close().wait()
        found = map(json.loads, verify.stdout)
        assert ([line for line in found if line["kind"] == "file"], verify.returncode) == ([], 0)
    assert workload.returncode == 0
