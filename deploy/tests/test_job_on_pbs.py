"""dartio-job under mocks of PBS and PALS. Of the private Slurm it uses only the namespaces."""

import json
import time
from pathlib import Path

import pytest
from jobs import CONTENTS, FILES, HEEDFUL, SCRIPT, WRITE, python, shell

MOCKS = Path(__file__).with_name("mock_pbs")
JOB_ID = "7[3].head"

# A step is complete only if the client has learned its rank, their number and the run.
STEP = """
import os, socket, subprocess, dartio
with dartio.Client(buffer="1MiB") as client:
    with client.open_step("series", 1) as file:
        file.write(os.environ["PALS_RANKID"].encode())
ask = ["dartio-server", "--contact", os.environ["DARTIO_CONTACT"], "--json"]
with open(f"status-{socket.gethostname()}-{os.environ['PALS_RANKID']}", "w") as status:
    subprocess.run(ask, stdout=status)
"""


class PbsJob:
    """Has three nodes. Without `left_s`, qstat says nothing until `limit` is called."""

    def __init__(self, cluster, *arguments, left_s=600):
        self._cluster = cluster
        (cluster.home / "nodes").write_text("n1\nn1\nn2\nn2\nn3\nn3\n")
        if left_s:
            self.limit(left_s)
        variables = [f"PBS_JOBID={JOB_ID}", f"PBS_NODEFILE={cluster.home}/nodes", "TZ=UTC"]
        script = 'echo $$ >session; PATH=$0:$PATH exec "$@" >log 2>&1'
        command = ["setsid", "--wait", "sh", "-c", script, MOCKS, SCRIPT, *arguments]
        self._process = cluster.start("env", *variables, *command)

    def limit(self, left_s, walltime="01:09:08"):
        started = time.asctime(time.gmtime(time.time() + left_s - (69 * 60 + 8)))
        draft = self._cluster.home / "draft"
        draft.write_text(f"    Resource_List.walltime = {walltime}\n    stime = {started}\n")
        draft.rename(draft.with_name("record"))

    @property
    def log(self):
        path = self._cluster.home / "log"
        return path.read_text() if path.exists() else ""

    def signal(self, name, whole_job):
        self._cluster.run("sh", "-c", f'kill -{name} {"-" * whole_job}"$(cat session)"')

    def status(self):
        self._cluster.until(lambda: self._process.poll() is not None)
        self._process.communicate()
        return self._process.returncode


def launch(options, application):
    return ["--", *options.split(), *application[1:]]


@pytest.mark.parametrize(
    ("servers", "ranks", "computing", "listening"),
    [("per-node", 6, {"n1", "n2", "n3"}, {"127.0.0.1"}), ("1", 4, {"n1", "n2"}, {"127.0.0.13"})],
)
def test_the_ranks_write_a_complete_step(cluster, servers, ranks, computing, listening):
    application = launch(f"--ppn 2 --cpu-bind depth -n {ranks}", python(STEP))
    flags = ["--servers", servers, "--launch-option=--no-vni", "--dir", FILES]
    job = PbsJob(cluster, *flags, *application)
    assert job.status() == 0, job.log
    assert job.log.endswith("the servers have drained\n")
    assert "qstat" not in job.log

    statuses = list(cluster.home.glob("status-*"))
    assert {path.name.split("-")[1] for path in statuses} == computing
    addresses = {json.loads(path.read_text())["servers"][0]["address"] for path in statuses}
    assert {address.split(":")[0] for address in addresses} == listening
    assert len(addresses) == (3 if servers == "per-node" else 1)
    assert not list(cluster.home.glob("dartio-*"))

    latest = 'import dartio; print(dartio.Client(buffer="1MiB").latest_step("series"))'
    job = PbsJob(cluster, "--servers=per-node", "--dir", FILES, *python(latest))
    assert job.status() == 0, job.log
    assert f"writers={ranks}" in job.log


@pytest.mark.parametrize(
    ("words", "ranks"),
    [
        ("-np 4 ./program -n 9", "4"),
        ("--env A=b --label --np=4 ./program", "4"),
        ("--ppn 2 ./program -n 9", ""),
        ("--unknown ./program -n 9", ""),
        ("-n 4 ./ocean : -n 8 ./air", ""),
    ],
)
def test_the_number_of_ranks_is_taken_only_from_mpiexecs_own_options(cluster, words, ranks):
    script = 'source dartio-job-pbs && count_ranks "$@"'
    assert cluster.run("bash", "-c", script, "bash", *words.split()).stdout.strip() == ranks


def test_the_job_warns_itself_of_the_time_limit(cluster):
    script = f"trap 'kill $!' TERM; sleep 600 & touch started; wait; exec {WRITE}"
    flags = ["--servers=per-node", "--warning=599", "--dir=out"]
    job = PbsJob(cluster, *flags, *shell(script), left_s=None)
    cluster.until((cluster.home / "started").exists)
    job.limit(600)
    assert job.status() == 124, job.log
    assert job.log.endswith("the servers have drained\n"), job.log
    cluster.run("dartio-workload", "--verify", "out", *CONTENTS)


def test_a_job_without_a_known_time_limit_says_so_and_goes_on(cluster):
    script = "until grep -q 'qstat gave no time limit' log; do sleep 0.05; done"
    job = PbsJob(cluster, "--servers=per-node", "--discard", *shell(script), left_s=None)
    job.limit(0, walltime="")
    assert job.status() == 0, job.log


@pytest.mark.parametrize("name", ["TERM", "USR2"])
def test_the_servers_outlive_a_signal_to_the_whole_job(cluster, name):
    job = PbsJob(cluster, "--servers=per-node", "--dir=out", *python(HEEDFUL, name))
    cluster.until(lambda: "computing" in job.log)
    job.signal(name, whole_job=True)
    assert job.status() == 0, job.log
    assert (cluster.home / "out/last").read_text() == "state"


def test_the_servers_drain_when_the_script_is_killed(cluster):
    application = shell("touch started; until [ -e go ]; do sleep 0.1; done")
    job = PbsJob(cluster, "--servers=per-node", "--node-dir=.", "--discard", *application)
    cluster.until((cluster.home / "started").exists)
    assert len(list(cluster.home.glob("*.nodes/*/contact"))) == 3
    job.signal("KILL", whole_job=False)
    cluster.until(lambda: not list(cluster.home.glob("*.nodes")))
    (cluster.home / "go").touch()
    assert job.status() != 0


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--servers=3"], 2, "raise select"),
        (["--forward-signal=XCPU"], 2, "passes on only"),
        (["--servers=per-node", "--buffers=many"], 2, "--buffers"),
        (["--servers=per-node", "--launch-option=--unknown"], 1, "the servers did not start"),
    ],
)
def test_a_job_that_cannot_work_starts_no_application(cluster, flags, status, message):
    job = PbsJob(cluster, *flags, "--discard", "--", "touch", "started")
    assert job.status() == status, job.log
    assert message in job.log
    assert not (cluster.home / "started").exists()


def test_the_ranks_of_an_unmodified_program_are_intercepted_and_mpiexec_is_not(cluster):
    script = """printf "$PALS_RANKID" >>out/shared.ck
        ! grep -q dartio-preload "/proc/$PPID/maps" """
    flags = ["--servers=per-node", "--intercept=out/*.{ck,h5}", "--strict", "--dir=out"]
    job = PbsJob(cluster, *flags, *launch("-n 6 --ppn 2", shell(script)))
    assert job.status() == 0, job.log
    assert "offloaded 100% of the 6 B" in job.log
    assert sorted((cluster.home / "out/shared.ck").read_text()) == list("012345")
