"""The host of derive and combine: what operators see, and that none can pass for success."""

import json
import math
import shutil
import subprocess

import pytest
from installed import EXAMPLES, Installation, run
from mishaps import Namespace
from rig import LIVE_STATE, MIB, eventually

NORM = "norm:variable=field"


class Writer:
    def __init__(self, rig, prefix=()):
        self.rig = rig
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = rig.start("step-writer", prefix=prefix, **pipes)

    def write(self, step, ranks=(0, 1, 2), bias=0, columns=10, job=1):
        for rank in ranks:
            options = self.rig.options(rank=rank, ranks=3, run=job)
            self.process.stdin.write(f"{step} {bias} {columns} {options}\n".encode())
            self.process.stdin.flush()
            assert self.process.stdout.readline() == b"committed\n"


def norm(bias=0, rows=range(12), columns=range(10)):
    return math.sqrt(sum((10 * i + j + bias) ** 2 for i in rows for j in columns))


def result(rig, name):
    return float((rig.out / "s" / f"{name}.norm.txt").read_text())


def flags(*operators):
    return [f"--operator={operator}" for operator in operators]


def verify(rig, *names):
    """The exit status, and each output's state and reason."""
    answer = rig.run("dartio-inspect", "--dir", rig.out, "--verify", *names)
    assert not answer.stderr
    found = [json.loads(line) for line in answer.stdout.splitlines()]
    assert not [line for line in found if line["kind"] == "file"]
    outputs = [line for line in found if line["kind"] == "output"]
    return answer.returncode, {line["name"]: (line["state"], line["reason"]) for line in outputs}


def working_files(rig):
    return list(rig.out.glob(".dartio/services-1/work/*/*/*"))


def is_paid(rig):
    return not list(rig.out.glob(".dartio/services-1/owed/*"))


def test_each_operator_stands_or_falls_alone(rig):
    writer = Writer(rig)
    mishaps = [f"mishap:how={how},as={how}" for how in ("fail", "crash", "exit")]
    others = ["mishap:how=wait,as=hang,time_limit=100ms", "norm:variable=time,as=time"]
    server = rig.server(*flags(*mishaps, *others, NORM, "mishap:how=thin", f"{NORM},as=thin"))
    writer.write(1, ranks=[1, 2], bias=3)
    eventually(lambda: is_paid(rig))
    assert working_files(rig)
    status, outputs = verify(rig)
    assert (status, outputs["s/1.norm.txt"]) == (0, ("pending", "its step is incomplete"))
    writer.write(1, ranks=[0], bias=3)
    writer.write(2, ranks=[0, 1])
    writer.write(2, ranks=[2], columns=9)
    assert server.drain() == 0

    assert result(rig, "1") == norm(3)
    assert result(rig, "1.time") == 3
    assert result(rig, "1.thin") == norm(3, range(1, 12, 2), range(1, 10, 2))
    status, outputs = verify(rig)
    assert status == 1
    for name, words in {
        "1.fail.mishap": "as it was told",
        "1.crash.mishap": "crashed",
        "1.exit.mishap": "instead of returning",
        "1.hang.mishap": "time_limit",
        "2.norm.txt": "ranks disagree on the shape of field",
    }.items():
        state, reason = outputs[f"s/{name}"]
        assert state == "failed" and words in reason and reason in server.log
        assert not (rig.out / "s" / name).exists()
    assert not working_files(rig)

    by_hand = ["dartio-operate", "--dir", rig.out]
    (rig.out / "s" / "1.norm.txt").unlink()
    assert verify(rig, "--name=s/1")[1]["s/1.norm.txt"][0] == "missing"
    assert rig.run(*by_hand, *flags(NORM), "s", 1).returncode == 0
    assert result(rig, "1") == norm(3)
    assert rig.run(*by_hand, *flags(NORM)).returncode == 1
    twice = rig.run(*by_hand, *flags(NORM, NORM))
    assert twice.returncode == 2 and "as=LABEL" in twice.stderr

    # The copy's outputs have other inodes.
    copy = shutil.copytree(rig.out, rig.home / "copy", ignore=LIVE_STATE)
    assert (
        rig.run("dartio-operate", "--dir", copy, *flags("norm:variable=x"), "s", 1).returncode == 1
    )
    assert not (copy / "s" / "1.norm.txt").exists()


def test_nothing_that_is_derived_has_more_readers_than_the_step(rig):
    writer = Writer(rig)
    server = rig.server(*flags(NORM))
    writer.write(1, ranks=[1, 2])
    eventually(lambda: is_paid(rig))
    assert {path.stat().st_mode & 0o077 for path in working_files(rig)} == {0}
    writer.write(1, ranks=[0])
    assert server.drain() == 0
    step, output = rig.out / "s" / "1", rig.out / "s" / "1.norm.txt"
    assert output.stat().st_mode == (step / "0").stat().st_mode

    for part_mode, step_mode, expected in [(0o600, 0o755, 0o600), (0o644, 0o750, 0o640)]:
        for rank in "012":
            (step / rank).chmod(part_mode if rank == "1" else 0o644)
        step.chmod(step_mode)
        assert rig.run("dartio-operate", "--dir", rig.out, "--redo", *flags(NORM)).returncode == 0
        assert output.stat().st_mode & 0o777 == expected


def test_a_file_that_has_an_outputs_name_is_kept(rig):
    writer = Writer(rig)
    (rig.out / "s").mkdir(parents=True)
    (rig.out / "s" / "1.norm.txt").write_text("mine")
    (rig.out / "s" / "1.norm.txt.~1~").write_text("older")
    server = rig.server(*flags(NORM))
    writer.write(1)
    assert server.drain() == 0
    assert rig.run("dartio-operate", "--dir", rig.out, "--redo", *flags(NORM)).returncode == 0
    assert result(rig, "1") == norm()
    kept = {path.name: path.read_text() for path in rig.out.glob("s/*~")}
    assert kept == {"1.norm.txt.~1~": "older", "1.norm.txt.~2~": "mine"}
    assert "1.norm.txt.~2~" in server.log


@pytest.mark.unsanitized
def test_a_survivor_pays_for_the_dead_and_old_outputs_go(rig):
    writer = Writer(rig)
    doomed = rig.server(*flags(NORM, "mishap:how=wait"))
    writer.write(0, ranks=[1])
    writer.write(1)
    eventually(lambda: any(path.suffix == ".mishap" for path in working_files(rig)))
    doomed.crash()
    status, outputs = verify(rig)
    assert (status, outputs["s/1.mishap"][0]) == (1, "pending")
    (rig.home / "gate").touch()
    survivor = rig.server("--keep", 1)
    eventually(lambda: is_paid(rig))
    assert (verify(rig)[0], result(rig, "1")) == (0, norm())

    writer.write(1, ranks=[0], bias=1, job=2)
    assert not (rig.out / "s" / "1.norm.txt").exists()
    writer.write(1, ranks=[1, 2], bias=1, job=2)
    assert survivor.drain() == 0
    assert not (rig.out / "s" / "0").exists()
    assert rig.run("dartio-operate", "--dir", rig.out, *flags(NORM)).returncode == 0
    assert result(rig, "1") == norm(1)
    assert not working_files(rig)


def steps_in(out):
    return sorted(int(path.name) for path in (out / "s").iterdir() if path.name.isdigit())


def write_zeros(client, step, size_mib):
    client.open_step("s", step).truncate(size_mib * MIB).close().wait()


def test_keep_waits_for_operators_also_when_a_step_changes_chain(rig):
    writer = Writer(rig)
    server = rig.server(*flags(NORM))
    writer.write(1, ranks=[0, 1])
    assert server.drain() == 0
    rig.server("--keep", 1, *flags("mishap:how=wait"))
    writer.write(1, ranks=[2])
    for step in range(2, 8):
        writer.write(step)
    (rig.home / "gate").touch()
    eventually(lambda: is_paid(rig) and steps_in(rig.out) == [7])
    status, outputs = verify(rig)
    assert [outputs[f"s/{step}.mishap"][0] for step in range(1, 8)] == ["done"] * 7
    assert (status, result(rig, "1")) == (0, norm())
    assert rig.run("dartio-inspect", "--dir", rig.out, "--verify", "--name=s/1").returncode == 2


@pytest.mark.unsanitized
def test_operators_that_hang_hold_back_only_a_few_large_steps(rig):
    writer = Writer(rig)
    server = rig.server("--keep", 1, *flags("mishap:how=wait"))
    client = rig.client(rank=0, ranks=1)
    writer.write(1)
    eventually(lambda: any(path.suffix == ".mishap" for path in working_files(rig)))
    writer.write(2)
    writer.write(3)
    for step, size_mib in {4: 1, 5: 256, 6: 1, 7: 1}.items():
        write_zeros(client, step, size_mib)
    eventually(lambda: steps_in(rig.out) == [3, 4, 5, 6, 7])
    (rig.home / "gate").touch()
    assert server.drain() == 0
    status, outputs = verify(rig)
    assert (steps_in(rig.out), outputs["s/3.mishap"][0]) == ([7], "done")
    assert outputs["s/2.mishap"] == ("failed", "--keep removed the step before its turn")
    assert (status, verify(rig, "--name=s/2.mishap")[0]) == (0, 1)


@pytest.mark.unsanitized
def test_operators_that_hang_do_not_fill_the_disk(rig):
    host = Namespace(rig)
    rig.out.mkdir()
    host.run(f"mount -t tmpfs -o size=4m tmpfs {rig.out}")
    writer = Writer(rig, host.prefix)
    server = rig.server("--keep", 1, *flags("mishap:how=wait"), prefix=host.prefix)
    writer.write(1)
    write_zeros(rig.client(host.prefix, rank=0, ranks=1), 2, size_mib=2)
    eventually(lambda: steps_in(host.path(rig.out)) == [2])
    assert "no room to wait for the operators of s/1" in server.log


@pytest.mark.unsanitized
def test_the_example_builds_outside_the_tree(rig, tmp_path):
    package = Installation(tmp_path / "prefix").library.parent / "cmake" / "dartio"
    build = tmp_path / "build"
    run("cmake", "-S", EXAMPLES / "operator", "-B", build, f"-Ddartio_DIR={package}")
    run("cmake", "--build", build)
    writer = Writer(rig)
    server = rig.server(*flags(f"{build}/libdartio-norm.so:variable=field"))
    writer.write(7)
    assert server.drain() == 0
    assert result(rig, "7") == norm()
    assert verify(rig) == (0, {"s/7.norm.txt": ("done", "")})
