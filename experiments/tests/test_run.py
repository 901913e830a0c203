"""`dartio run`, with the installed library, around real programs."""

import json
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.run.interception import preload_list
from dartio_testbed.scenario.loading import load

PYTHON = f"{sys.executable} -I -S"
PATIENCE_S = 300
SLOWLY = "--server-option=--uplink=1MB/s"  # so that writes are pending when the next call comes

# One process, or ranks on shared memory, which talk to mpirun over loopback.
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


def python(program):
    return ["--", *PYTHON.split(), "-c", program]


def bytes_delivered(result):
    return json.loads(Path(result, "summary.json").read_text())["bytes_delivered"]


def test_it_passes_the_streams_and_the_status_on_and_says_what_became_of_each_glob():
    Path("my run:1/out").mkdir(parents=True)
    script = """cat; cd "my run:1"; (dd if=/dev/zero of=out/late bs=1k count=9 status=none) &
        for name in a b; do echo 1 >$name.log; echo 2 >>$name.log; done
        dd if=/dev/zero of=sync.log bs=3076 count=1 oflag=sync status=none; exit 7"""
    Path("my run:1/a.log").touch()
    globs = ["--intercept=./my run:1/out", "--intercept=*.log", "--intercept=*.none"]
    flags = "--server-option=--buffers 8 --summary=totals"
    options = ["--dir=my run:1", "-o", "result", "--keep=2", flags]
    done = dartio_run(*options, *globs, "--", "sh", "-c", script, input=b"\xff\0 untouched")
    assert (done.returncode, done.stdout) == (7, b"\xff\0 untouched"), done.stderr
    assert Path("my run:1/out/late").read_bytes() == bytes(9216)
    assert Path("my run:1/b.log").read_text() == "1\n2\n"
    assert bytes_delivered("result") == 9216 + 8
    assert json.loads(Path("totals").read_text())["bytes_offloaded"] == 9216 + 8
    said = done.stderr.decode()
    assert "I/O overhead" in said
    assert "Offloaded 75% of the 12.3 kB" in said
    assert "Not offloaded: 3.08 kB in write on sync.log: the file was opened with O_SYNC" in said
    assert re.findall("warning: (.*) that", said) == ["--intercept '*.none' matched no file"]


@pytest.mark.slow
def test_it_says_so_when_nothing_was_offloaded():
    command = "dd if=/dev/zero of=a.ck bs=1000 count=2 oflag=dsync status=none"
    done = dartio_run("--dir=.", "--intercept=*.ck", "--", *command.split(), text=True)
    assert done.returncode == 0, done.stderr
    assert "Offloaded 0% of the 2 kB" in done.stderr and "write on a.ck" in done.stderr
    assert "I/O overhead" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("echo 1 >a.ck", None),
        ("echo 1 >a.other", "--strict: --intercept '*.ck' matched no file"),
        (
            "echo 1 >a.ck; echo 2 | dd of=b.ck oflag=sync; true",
            "Not offloaded: 2 B in write on b.ck",
        ),
    ],
)
def test_strict_fails_the_run_though_a_script_ignores_the_error(script, fault):
    done = dartio_run("--dir=.", "--strict", "--intercept=*.ck", "sh", "-c", script, text=True)
    assert done.returncode == bool(fault), done.stderr
    assert (fault or "Offloaded 100%") in done.stderr
    assert not any(path.stat().st_size for path in Path().glob("b.ck"))


@pytest.mark.slow
def test_the_glob_that_it_suggests_for_a_marker_ends_the_wait():
    Path("ck").mkdir()
    program = python(
        """open("ck/1.ck", "wb").write(bytes(1_000_000)); open("ck/it's [ok].7", "w")"""
    )
    options = ["--dir=.", SLOWLY, "--intercept=*.ck"]
    said = dartio_run(*options, *program, text=True).stderr
    advice = re.search(r"Waited .* in open on ck/it's \[ok\].7: add (.*)", said)
    assert advice, said
    Path("ck/it's [ok].7").unlink()
    done = dartio_run(*options, *shlex.split(advice[1]), "--strict", *program, text=True)
    assert done.returncode == 0 and "Waited" not in done.stderr, done.stderr


@pytest.mark.slow
def test_a_loss_fails_the_run_names_the_file_and_spares_the_old_checkpoint():
    def limit_the_server():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))

    Path("old.ck").write_text("old")
    script = "ulimit -f unlimited; dd if=/dev/zero of=new.ck bs=1M count=1; rm old.ck; true"
    options = ["--dir=.", "-o", "result", "--intercept=*.ck"]
    done = dartio_run(*options, "sh", "-c", script, text=True, preexec_fn=limit_the_server)
    assert done.returncode == 1
    assert f"not saved: {Path('new.ck').resolve()}: File too large" in done.stderr
    assert Path("old.ck").read_text() == "old"
    assert not Path("result/summary.json").exists()


@pytest.mark.slow
def test_files_get_their_times_in_the_order_of_writing():
    program = """if True:
        open("1.ck", "wb").write(bytes(500_000))
        open("2.ck", "wb").write(b"small")
        open("done", "w")"""
    assert dartio_run("--dir=.", SLOWLY, "--intercept=*.ck", *python(program)).returncode == 0
    times = [Path(name).stat().st_mtime_ns for name in ("1.ck", "2.ck", "done")]
    assert times == sorted(times)


@pytest.mark.slow
@pytest.mark.parametrize("clear", ["mv out archive", "cp -r out archive; rm -r out"])
def test_a_program_may_replace_the_directory(clear):
    Path("out").mkdir()
    Path("out/a.ck").write_text("old")
    script = f"{clear}; mkdir out; printf new >out/a.ck"
    done = dartio_run("--dir=out", "--strict", "--intercept=*.ck", "sh", "-c", script)
    assert done.returncode == 0, done.stderr
    assert (Path("archive/a.ck").read_text(), Path("out/a.ck").read_text()) == ("old", "new")


@pytest.mark.slow
def test_a_recording_gives_a_scenario_and_can_be_imported(dartio):
    program = """if True:
        for step in range(1, 5):
            sum(range(3_000_000))
            open(f"state.{step}", "wb").write(bytes(100_000))"""
    done = dartio_run("--dir=out", "-o", "result", "--intercept=state.*", "env", "-C", "out",
                      *python(program)[1:])  # fmt: skip
    assert done.returncode == 0, done.stderr
    dartio("import-trace", "result", "-o", "imported.yaml")
    for scenario in map(load, ("result/scenario.yaml", "imported.yaml")):
        assert [(each.name, each.size) for each in scenario.workload.outputs] == [
            ("state", 100_000)
        ]


def test_the_library_goes_after_sanitizers_and_before_all_else():
    preloaded = "/lib/slow.so /usr/lib/libasan.so.8:libsanta.so"
    expected = "/usr/lib/libasan.so.8:/ours.so:/lib/slow.so:libsanta.so"
    assert preload_list(Path("/ours.so"), preloaded) == expected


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
        (["--strict", "--", "touch", "ran"], "--strict needs --intercept"),
        (["--intercept=a", "--provider=tcp", "--", "touch", "ran"], "needs the local provider"),
        (["--intercept=a", "--server-option=--join", "--", "touch", "ran"], "--join does not go"),
        (["--intercept=a", "--server-option=--operator=zstd", "--", "touch", "ran"], "as the prog"),
    ],
)
def test_bad_input_is_refused_before_the_command_starts(dartio, arguments, message):
    Path("mine").touch()
    with pytest.raises(InputError, match=message):
        dartio("run", "--dir=out", *arguments)
    assert not Path("ran").exists()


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
    assert b"Offloaded 100%" in done.stderr
    expected = Path("plain/restart.dat").read_bytes()
    assert Path("offloaded/restart.dat").read_bytes() == expected
    assert bytes_delivered("result") >= 2 * len(expected) > 12 * 2**20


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
    assert done.returncode == 0 and b"Offloaded 100%" in done.stderr, done.stderr

    plain, offloaded = (
        {path.name: path.read_bytes() for path in Path(name).glob("*.restart")}
        for name in ("plain", "offloaded")
    )
    assert len(plain) == 7 and "resumed.restart" in plain
    assert offloaded == plain
    assert bytes_delivered("result") == sum(map(len, plain.values()))


@pytest.mark.slow
@pytest.mark.parametrize("fsync", ["wait", "order"])
def test_fio_passes_its_own_verification(fsync, monkeypatch):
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
    assert bytes_delivered("result") == 16 * 2**20
    assert b"Not offloaded: 8.39 MB in io_submit on kernel.0.0" in done.stderr
    subprocess.run([*common, "--verify_only", *jobs], check=True, stdout=subprocess.DEVNULL)
