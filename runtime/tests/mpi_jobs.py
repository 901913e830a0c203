"""Real MPI programs on four ranks, run plainly or on emulated nodes."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from intercepting import PROGRAMS
from rig import PATIENCE_S, ROOT, eventually

RANKS = 4
ADIOS2 = ROOT / "build" / "adios2-mpi"
# The ranks talk through shared memory. Debian has Open MPI 4, and conda-forge's ADIOS2 brings 5.
OPEN_MPI = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_coll": "basic,libnbc,self,tuned",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@dataclass(frozen=True)
class Program:
    command: tuple
    mpirun: Path | str = "mpirun"

    def given(self, *arguments):
        return Program((*self.command, *arguments), self.mpirun)


def require(is_there, what):
    if not is_there:
        give_up = pytest.fail if os.environ.get("DARTIO_REQUIRE_MPI") == "1" else pytest.skip
        give_up(f"needs {what}, which .ci/run installs")


def build_fortran(source, directory):
    require(shutil.which("mpif90") and shutil.which("mpirun"), "Open MPI")
    subprocess.run(["mpif90", "-O1", source, "-o", directory / source.stem], check=True)
    return Program((directory / source.stem,))


def build_bp5_steps(directory):
    require((ADIOS2 / "lib" / "libadios2_c_mpi.so").exists(), f"ADIOS2 with MPI in {ADIOS2}")
    command = ["cc", "-O1", "-DADIOS2_USE_MPI", f"-I{ADIOS2}/include", PROGRAMS / "bp5_steps.c"]
    command += [f"-L{ADIOS2}/lib", f"-Wl,-rpath,{ADIOS2}/lib", "-ladios2_c_mpi", "-ladios2_c"]
    subprocess.run([*command, "-lmpi", "-o", directory / "bp5-steps"], check=True)
    return Program((directory / "bp5-steps",), ADIOS2 / "bin" / "mpirun")


def on_nodes(nodes, globs, **options):
    """Each node's variables, for `Job`."""
    return [nodes.variables(node, globs, **options) for node in range(len(nodes.servers))]


class Job:
    """The ranks are dealt out in blocks, one for each set of `variables`; with none it is plain.

    mpirun listens on every address whatever it is told, so it runs in `namespace`, which has only
    loopback. The servers must run there too.
    """

    def __init__(self, rig, namespace, program, directory, variables=()):
        command = [*namespace.prefix, program.mpirun, "--oversubscribe", "--bind-to", "none"]
        for of_node in variables or [{}]:
            settings = [f"{name}={value}" for name, value in of_node.items()]
            command += ["-n", RANKS // max(len(variables), 1), "-wdir", directory]
            command += ["env", *settings, *program.command, ":"]
        # What a killed mpirun leaves behind goes with the test's directory.
        scratch = rig.home / "mpi"
        scratch.mkdir(exist_ok=True)
        places = ["TMPDIR", "OMPI_MCA_btl_vader_backing_directory"]
        places += ["OMPI_MCA_btl_sm_backing_directory", "OMPI_MCA_osc_sm_backing_directory"]
        environment = os.environ | OPEN_MPI | dict.fromkeys(places, str(scratch))
        self.output = rig.home / "mpirun.out"
        with self.output.open("w") as output:
            self.mpirun = rig.spawn(
                "mpirun", command[:-1], env=environment, stdin=subprocess.DEVNULL, stdout=output
            )

    def finish(self):
        """Returns what the ranks printed."""
        assert self.mpirun.wait(PATIENCE_S) == 0, self.mpirun.log
        return self.output.read_text()

    def ranks(self):
        return psutil.Process(self.mpirun.pid).children() if self.mpirun.poll() is None else []

    def kill(self, servers, order):
        """Kills the ranks and `servers` in the order that `order` shuffles them into."""
        ranks = self.ranks()
        victims = [*ranks, *servers]
        order(victims)
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        for process in (self.mpirun, *servers):
            process.crash()
        eventually(lambda: all(map(has_ended, ranks)), "the ranks to end")
        # A rank that outlives its server reports a "runtime error", as a sanitizer would.
        self.mpirun.log_path.write_text("")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True
