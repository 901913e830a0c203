"""`dartio run`, with the installed library, around real programs."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.run.globs import patterns_of

PYTHON = f"{sys.executable} -I -S"
PATIENCE_S = 300

# One process, or ranks on shared memory: Open MPI listens on loopback only.
MPI = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
MELT = """
units lj
lattice fcc 0.8442
region box block 0 6 0 6 0 6
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
restart 10 melt.*.restart
run 30
write_restart each.%.restart
"""
RESUME = """
read_restart melt.20.restart
fix 1 all nve
run 10
write_restart resumed.restart
"""


@pytest.fixture(autouse=True)
def _small_buffer(monkeypatch):
    monkeypatch.setenv("DARTIO_BUFFER", "4MiB")


def dartio_run(*arguments, **keywords):
    command = [sys.executable, "-m", "dartio_testbed", "run", *arguments]
    return subprocess.run(command, capture_output=True, timeout=PATIENCE_S, **keywords)


def bytes_delivered(result):
    return json.loads(Path(result, "summary.json").read_text())["bytes_delivered"]


def test_it_passes_the_streams_and_the_status_on_and_says_what_became_of_each_glob():
    Path("my run:1/out").mkdir(parents=True)
    script = """cat; cd "my run:1"; (dd if=/dev/zero of=out/late bs=1k count=9 status=none) &
        for name in a b; do echo 1 >$name.log; echo 2 >>$name.log; done; exit 7"""
    Path("my run:1/a.log").touch()
    globs = ["--intercept=./my run:1/out/*", "--intercept=*.log", "--intercept=*.none"]
    options = ["--dir=my run:1", "-o", "result", "--keep=2", "--server-option=--buffers 8"]
    done = dartio_run(*options, *globs, "--", "sh", "-c", script, input=b"\xff\0 untouched")
    assert (done.returncode, done.stdout) == (7, b"\xff\0 untouched"), done.stderr
    assert Path("my run:1/out/late").read_bytes() == bytes(9216)
    assert Path("my run:1/b.log").read_text() == "1\n2\n"
    assert bytes_delivered("result") == 9216 + 4
    warnings = re.findall("warning: (.*)", done.stderr.decode())
    assert len(warnings) == 2
    assert warnings[0].startswith("a.log (and 1 more) went to the file system as usual")
    assert warnings[1].startswith("--intercept '*.none' matched no file")
    assert "overhead" in done.stderr.decode().lower()


@pytest.mark.slow
def test_a_loss_fails_the_run_though_a_script_ignores_it():
    dies = "import os; f = open('x.ckpt', 'w'); os.kill(os.getpid(), 9)"
    script = f'{PYTHON} -c "{dies}"; true'
    done = dartio_run("--dir=.", "--intercept=*.ckpt", "--", "sh", "-c", script)
    assert done.returncode == 1
    assert b"not saved: x.ckpt" in done.stderr


@pytest.mark.slow
def test_a_script_cannot_remove_the_old_checkpoint_after_the_new_ones_writer_lost_it():
    Path("old.ckpt").write_text("old")
    loses = (
        "import os; f = open('new.ckpt', 'w'); os.mknod('new.ckpt')"  # behind the library's back
    )
    script = f'{PYTHON} -c "{loses}"; rm old.ckpt; true'
    done = dartio_run("--dir=.", "--intercept=*.ckpt", "--", "sh", "-c", script)
    assert done.returncode == 1
    assert b"not saved: new.ckpt" in done.stderr
    assert Path("old.ckpt").read_text() == "old"


def test_an_interrupt_drains_what_is_closed_and_leaves_no_process(spawn):
    program = (
        "import signal; open('x.ckpt', 'w').write('kept'); print(flush=True); signal.sigwait([])"
    )
    script = f'setsid sleep 1000 & exec {PYTHON} -c "{program}"'
    run = spawn("run", "--dir=.", "--intercept=*.ckpt", "--", "sh", "-c", script)
    assert run.stdout.readline() == "\n"
    family = psutil.Process(run.pid).children(recursive=True)
    names = {process.name() for process in family}
    run.terminate()
    assert run.wait(PATIENCE_S) == -signal.SIGTERM
    assert Path("x.ckpt").read_text() == "kept"
    assert {"dartio-server", "sleep"} < names
    assert not any(process.is_running() for process in family)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "no-such-program"], "no such program"),
        (["--intercept=/elsewhere/*", "--", "true"], "matches nothing under"),
        (["-o", ".", "--", "touch", "ran"], "give -o a new or empty directory"),
        (["--server-option=--buffers none", "--", "touch", "ran"], "--buffers"),
        (["--server-option=--dir x", "--", "true"], "sets this itself"),
    ],
)
def test_bad_input_is_refused_before_the_command_starts(dartio, arguments, message):
    Path("mine").touch()
    with pytest.raises(InputError, match=message):
        dartio("run", "--dir=out", *arguments)
    assert not Path("ran").exists()


def test_a_glob_starts_from_the_directory_or_from_here(tmp_path):
    root = tmp_path.resolve() / "r[1]"
    root.mkdir()
    Path("link").symlink_to(root)
    inside = f"{tmp_path.resolve()}/r\\[1]"
    assert patterns_of("*.a:b", root) == ["*.a\\:b"]
    assert patterns_of("{a,b}.{h5,nc}", root) == ["a.h5", "a.nc", "b.h5", "b.nc"]
    assert patterns_of("out/", root) == ["./out/*"]
    assert patterns_of("link/x*", root) == ["./link/x*", f"{inside}/x*"]
    assert patterns_of(f"{tmp_path}/link/x*", root) == [f"{inside}/x*"]
    assert "*.h5" in patterns_of("**/*.h5", root)


def test_gfortran_writes_records_larger_than_the_buffer_and_resumes(monkeypatch):
    monkeypatch.setenv("DARTIO_BUFFER", "1MiB")
    subprocess.check_call(["gfortran", Path(__file__).with_name("records.f90"), "-o", "records"])
    twice = ["sh", "-c", "../records && ../records"]
    for name in ("plain", "offloaded"):
        Path(name).mkdir()
    printed = subprocess.check_output(twice, cwd="plain")
    options = ["--dir=.", "-o", "../result", "--intercept=restart.*"]
    done = dartio_run(*options, "--", *twice, cwd="offloaded")
    assert (done.returncode, done.stdout) == (0, printed), done.stderr
    assert b"warning" not in done.stderr
    expected = Path("plain/restart.dat").read_bytes()
    assert Path("offloaded/restart.dat").read_bytes() == expected
    assert bytes_delivered("result") >= 2 * len(expected) > 12 * 2**20
    checked = subprocess.check_output(
        [sys.executable, "-m", "dartio_testbed", "verify", "offloaded"]
    )
    assert b"1 intact" in checked


@pytest.mark.slow
def test_lammps_writes_the_same_restart_files_and_resumes_from_one():
    lmp = "lmp -log none -screen none -in"
    script = ["sh", "-c", f"mpirun -n 2 {lmp} ../melt </dev/null && {lmp} ../resume"]
    Path("melt").write_text(MELT)
    Path("resume").write_text(RESUME)
    for name in ("plain", "offloaded"):
        Path(name).mkdir()
    subprocess.run(script, cwd="plain", env=os.environ | MPI, check=True, timeout=PATIENCE_S)
    options = ["--dir=.", "-o", "../result", "--intercept=*.restart"]
    done = dartio_run(*options, "--", *script, cwd="offloaded", env=os.environ | MPI)
    assert done.returncode == 0 and b"warning" not in done.stderr, done.stderr

    plain, offloaded = (
        {path.name: path.read_bytes() for path in Path(name).glob("*.restart")}
        for name in ("plain", "offloaded")
    )
    assert len(plain) == 7 and "resumed.restart" in plain
    assert offloaded == plain
    assert bytes_delivered("result") == sum(map(len, plain.values()))


@pytest.mark.slow
@pytest.mark.parametrize(("fsync", "offloaded_mib"), [("", 1 + 8), ("order", 8 + 8)])
def test_fio_passes_its_own_verification(fsync, offloaded_mib, monkeypatch):
    monkeypatch.setenv("DARTIO_FSYNC", fsync)
    common = [
        "fio",
        "--size=8M",
        "--bs=64k",
        "--verify=crc32c",
        "--verify_fatal=1",
        "--end_fsync=1",
    ]
    jobs = [
        *("--name=forked", "--rw=write", "--ioengine=psync", "--fsync=16"),
        *("--name=random", "--rw=randwrite", "--ioengine=pvsync"),
        *("--name=kernel", "--rw=write", "--ioengine=libaio"),
    ]
    done = dartio_run("--dir=.", "-o", "result", "--intercept=*.0", "--", *common, *jobs)
    assert done.returncode == 0, done.stdout + done.stderr
    assert bytes_delivered("result") == offloaded_mib * 2**20
    subprocess.run([*common, "--verify_only", *jobs], check=True, stdout=subprocess.DEVNULL)
