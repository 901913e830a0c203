import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PATIENCE_S = 90
sys.path.insert(0, str(HERE))


class Cluster:
    """Runs commands in `home`, on the login node of a private Slurm."""

    def __init__(self, pid, home):
        self.home = home
        self._enter = [
            *("nsenter", f"--target={pid}", "--net", "--mount", "--uts"),
            f"--pid=/proc/{pid}/ns/pid_for_children",
        ]
        self._environment = {
            "PATH": os.pathsep.join(
                [str(HERE.parent / "job"), sysconfig.get_path("scripts"), os.defpath]
            ),
            "HOME": str(home.parent),
            "USER": "root",
            "LANG": "C.UTF-8",
        }

    def start(self, *command):
        return subprocess.Popen(
            [*self._enter, "env", f"--chdir={self.home}", *map(str, command)],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def run(self, *command, status=0):
        process = self.start(*command)
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def jobs(self, *selection, fields="%i"):
        return self.run(
            "squeue", "--noheader", f"--format={fields}", *selection
        ).stdout.splitlines()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            assert time.monotonic() < deadline, self.jobs("--states=all", fields="%i %j %T %r")
            time.sleep(0.1)
        return found


@pytest.fixture(scope="session")
def slurm_pid(tmp_path_factory):
    lacking = [name for name in ("munged", "slurmctld", "slurmd", "srun") if not shutil.which(name)]
    lacking += ["root"] * (os.geteuid() != 0)
    if lacking:
        give_up = pytest.fail if os.environ.get("DARTIO_REQUIRE_ENGINES") == "1" else pytest.skip
        give_up(f"a private Slurm needs {', '.join(lacking)}; see .ci/slurm.sh")
    namespaces = ["--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with subprocess.Popen(
        ["unshare", *namespaces, HERE / "private_slurm.sh", tmp_path_factory.mktemp("slurm")],
        env={"PATH": os.environ["PATH"]},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as slurm:
        assert slurm.stdout.readline() == "ready\n"
        yield slurm.pid


@pytest.fixture
def cluster(slurm_pid, tmp_path):
    home = tmp_path / "it's a $(home)"
    home.mkdir()
    cluster = Cluster(slurm_pid, home)
    yield cluster
    cluster.run("scancel", "--user=root")
    cluster.until(lambda: not cluster.jobs())
