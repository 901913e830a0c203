"""The MPI particle code of runtime/examples, killed and restarted, and followed."""

import contextlib
import os
import re
import shlex
import struct
import subprocess
import sys

import psutil
import pytest
from installed import EXAMPLES, Installation
from mishaps import Namespace
from mpi_jobs import OPEN_MPI
from rig import PATIENCE_S, delivered, eventually

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

RANKS, PARTICLES = 3, 64 * 128
KILL_AFTER_STEP, FURTHER_STEPS = 60, 140


def kill_ranks(launcher):
    with contextlib.suppress(psutil.NoSuchProcess):
        for rank in psutil.Process(launcher.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                rank.kill()


@contextlib.contextmanager
def mpirun(rig, *command):
    """Over shared memory and loopback alone, with its files in the rig's directory."""
    parameters = {
        "plm": "isolated",
        "pml": "ob1",
        "btl": "self,vader",
        "osc": "sm",
        "oob_tcp_if_include": "lo",
        "mpi_yield_when_idle": "1",
        "btl_vader_single_copy_mechanism": "none",
        "btl_vader_backing_directory": rig.home,
        "orte_tmpdir_base": rig.home,
        "odls_base_sigkill_timeout": "0",
    }
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", RANKS]
    options += ["-x", f"DARTIO_CONTACT={rig.contact}"]
    options += [word for parameter in parameters.items() for word in ("--mca", *parameter)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    launcher = rig.spawn("mpirun", ["mpirun", *options, *command], **pipes)
    try:
        yield launcher
    finally:
        if launcher.poll() is None:
            kill_ranks(launcher)
            launcher.wait(PATIENCE_S)


def run_to_the_end(rig, *command):
    with mpirun(rig, *command) as launcher:
        output = launcher.stdout.read().decode()
        assert launcher.wait(PATIENCE_S) == 0, launcher.log
    return output.splitlines()


def saved(directory, step):
    return [directory / "particles" / str(step) / str(rank) for rank in range(RANKS)]


def test_a_killed_run_resumes_to_the_very_result_of_an_uninterrupted_one(rig):
    source = EXAMPLES / "fortran" / "particles.f90"
    installation = Installation(rig.home / "prefix")
    particles = installation.compile_fortran(source, rig.home, "mpifort", ["-O2"])
    server = rig.server("--phase-aware")

    with mpirun(rig, particles, 10**9) as launcher:
        files = saved(rig.out, KILL_AFTER_STEP)
        eventually(lambda: launcher.poll() is not None or all(path.exists() for path in files))
        assert launcher.poll() is None, launcher.log
        kill_ranks(launcher)
        assert launcher.wait(PATIENCE_S) == 128 + 9
    server.crash()  # the whole job dies, so the files now stay as they are
    last_step = max(int(path.name) for path in rig.out.glob("particles/[0-9]*")) + FURTHER_STEPS

    # A run that began again would load these slower beams, and end elsewhere.
    server = rig.server("--phase-aware")
    resumption, *resumed_log = run_to_the_end(rig, particles, last_step, 1)
    resumed_step = int(re.fullmatch(r"resumed from step (\d+)", resumption)[1])
    assert KILL_AFTER_STEP <= resumed_step <= last_step - FURTHER_STEPS
    assert server.drain() == 0

    reference = rig.home / "uninterrupted"
    rig.server("--dir", reference)
    log = run_to_the_end(rig, particles, last_step)
    assert resumed_log == log[resumed_step // 20 :]
    assert delivered(rig.out).items() <= delivered(reference).items()
    assert all(path.exists() for path in saved(rig.out, last_step))

    # It is a plasma: the wave grows, energy is kept, and particles move between ranks.
    kinetic, electric = zip(*(map(float, line.split()[3::2]) for line in log), strict=True)
    assert max(electric) > 1000 * electric[0]
    assert kinetic[9] + electric[9] == pytest.approx(kinetic[0] + electric[0], rel=0.02)
    counts = [path.stat().st_size // struct.calcsize("dd") for path in saved(reference, 200)]
    assert sum(counts) == PARTICLES
    assert counts != [21 * 128, 21 * 128, 22 * 128]


@pytest.mark.parametrize("store", ["disk", "tmpfs"])
def test_the_guides_analysis_plots_every_step_of_the_running_code(rig, store):
    source = EXAMPLES / "fortran" / "particles.f90"
    particles = Installation(rig.home / "prefix").compile_fortran(source, rig.home, "mpifort")
    box = Namespace(rig)
    rig.out.mkdir()
    if store == "tmpfs":
        box.run(f"mount -t tmpfs none {rig.out}")
    launcher = ["mpirun", "--oversubscribe", "-n"]
    analysis = shlex.join([*launcher, "2", sys.executable, str(EXAMPLES / "plot_particles.py")])
    command = [sys.executable, "-m", "dartio_testbed", "run", "--dir", rig.out, "--keep", 2]
    command += ["--follower", analysis, "--", *launcher, 4, particles, 120]
    run = rig.spawn(
        "run", [*box.prefix, *command], env=os.environ | OPEN_MPI, stdout=subprocess.PIPE
    )
    plotted = re.findall(rb"plotted step (\d+)", run.stdout.read())
    assert run.wait(PATIENCE_S) == 0, run.log

    steps = range(20, 121, 20)
    assert list(map(int, plotted)) == list(steps)
    plots = {path.name: path.read_bytes() for path in (rig.home / "plots").iterdir()}
    assert set(plots) == {f"{v}-{s:04}.png" for v in ("phase_space", "velocities") for s in steps}
    assert {path.name for path in box.path(rig.out).glob("particles/[0-9]*")} == {"100", "120"}
