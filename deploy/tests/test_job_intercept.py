"""dartio-job --intercept under Slurm."""

import re
import shlex
import sys

import pytest
from jobs import FILES, FIND_SERVER, SCRIPT, Job, python, shell

INTERCEPT = ("--servers=per-node", "--intercept=*.ck")
TWO_NODES = "--nodes=2 -w n1,n2"

# A FIFO is no file, so the ranks order their calls by it as they would by MPI.
DATA_THEN_MARKER = """
cd "$1"
if [ "$SLURM_PROCID" = 0 ]; then
    {python} -c '{write}'
else
    read -r _ <../written
    {then}
fi
"""
# It does not exit, for that would wait until its data has landed.
WRITE_AND_DIE = """
import os
open("data.ck", "wb").write(bytes(2_000_000))
open("../written", "w").write("\\n")
os.kill(os.getpid(), 9)"""


def data_then(cluster, then):
    """Rank 0 writes data.ck, and when that has returned, rank 1 does something on another node."""
    cluster.run("mkfifo", "written")
    script = DATA_THEN_MARKER.format(python=sys.executable, write=WRITE_AND_DIE, then=then)
    return shell(script + "true", [FILES])


def test_a_marker_waits_for_another_nodes_data_and_the_job_names_the_glob_to_add(cluster):
    # Without the library, stat shows what is on the file system.
    then = """: >"it's done.7"; env -u LD_PRELOAD stat -c %s data.ck >../landed"""
    flags = [*INTERCEPT, "--node-dir=.", "--uplink=1MB/s", "--dir", FILES]
    job = Job(cluster, TWO_NODES, *flags, *data_then(cluster, then))
    assert job.status() == 0, job.log
    assert (cluster.home / "landed").read_text() == "2000000\n"
    share, wait, verdict = job.log.splitlines()[-3:]
    assert share.endswith("offloaded 100% of the 2 MB written to matching files")
    advice = re.search("waited .* in open on it's done.7: add (.*)", wait)
    assert shlex.split(advice[1]) == ["--intercept", "it's done.*"]
    assert verdict.endswith("the servers have drained")
    assert not list(cluster.home.glob("dartio-*"))


def kill_server(cluster, job, node):
    contact = re.search("ready, at (.*)", job.log)[1]
    kill = ["sh", "-c", f'{FIND_SERVER} kill -KILL "$server"']
    cluster.run("env", f"DARTIO_CONTACT={contact}", f"SLURMD_NODENAME={node}", *kill)
    job.await_log(f"{node}: the server ended with status 137")


@pytest.mark.parametrize("victim", ["n1", "n2"], ids=["the data's", "the marker's"])
def test_a_killed_server_has_no_successor_and_the_marker_never_appears(cluster, victim):
    """The marker matches, and is pending behind data that would take minutes to land."""
    then = """: >done.ck; echo marked; read -r _ <../noticed
        touch later.ck; echo "touch gave $?"; read -r _ <../noticed"""
    cluster.run("mkfifo", "noticed")
    flags = [*INTERCEPT, "--node-dir=.", "--uplink=10kB/s", "--dir", FILES]
    job = Job(cluster, TWO_NODES, *flags, *data_then(cluster, then))
    job.await_log("marked")
    kill_server(cluster, job, victim)
    (cluster.home / "noticed").write_text("\n")
    job.await_log("touch gave 1")
    if victim == "n2":  # the job would wait for the data
        kill_server(cluster, job, "n1")
    (cluster.home / "noticed").write_text("\n")
    assert job.status() == 1, job.log
    assert "starting another" not in job.log
    assert [path.name for path in cluster.home.glob(f"*.nodes/{victim}/*")] == ["contact.cache"]
    assert re.search("data (was|may be) lost.*\n$", job.log)
    assert not {"done.ck", "later.ck"} & {path.name for path in (cluster.home / FILES).iterdir()}


def test_only_the_ranks_are_preloaded_and_in_front_of_the_users_own(cluster):
    script = f"""{FIND_SERVER}
        echo "$LD_PRELOAD" >rank.ck
        for pid in $$ "$server" $(pgrep --full "job-name=dartio-application-$SLURM_JOB_ID-"); do
            echo "$(cat /proc/$pid/comm) $(grep -q dartio-preload /proc/$pid/maps && echo yes)"
        done >loaded"""
    allocation = "--nodes=1 --export=ALL,LD_PRELOAD=libm.so.6"
    job = Job(cluster, allocation, *INTERCEPT, "--strict", "--dir=.", *shell(script))
    assert job.status() == 0, job.log
    assert (cluster.home / "rank.ck").read_text().endswith("/libdartio-preload.so:libm.so.6\n")
    loaded = set((cluster.home / "loaded").read_text().splitlines())
    assert loaded == {"sh yes", "dartio-server ", "srun "}


@pytest.mark.parametrize(
    ("flags", "status", "label"), [([], 0, "warning"), (["--strict"], 1, "--strict")]
)
def test_the_job_tells_what_was_not_offloaded(cluster, flags, status, label):
    script = """dd if=/dev/zero of=a$SLURM_PROCID.ck bs=1000 count=1 status=none
        dd if=/dev/zero of=b.ck bs=3000 count=1 oflag=sync status=none; true"""
    job = Job(cluster, TWO_NODES, *INTERCEPT, "--intercept=none", *flags, "--dir=.", *shell(script))
    assert job.status() == status, job.log
    assert "offloaded 25% of the 8 kB" in job.log
    assert "not offloaded: 6 kB in write on b.ck: the file was opened with O_SYNC" in job.log
    assert re.findall("dartio-job: (.*) matched no", job.log) == [f"{label}: --intercept 'none'"]
    assert ("--strict: not all writes" in job.log) == bool(flags)


def test_the_warning_leaves_the_servers_to_take_a_last_checkpoint(cluster):
    program = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("computing", flush=True)
signal.sigwait([signal.SIGTERM])
open(os.environ["SLURM_PROCID"] + ".ck", "w").write("state")"""
    job = Job(cluster, TWO_NODES, *INTERCEPT, "--strict", "--dir=.", *python(program))
    cluster.until(lambda: job.log.count("computing") == 2)
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    assert job.status() == 124, job.log
    assert "offloaded 100% of the 10 B" in job.log
    assert job.log.endswith("the servers have drained\n"), job.log
    assert [path.read_text() for path in cluster.home.glob("*.ck")] == ["state"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--intercept=a", "--dir=.", "--"], "needs --servers per-node"),
        (["--intercept=a", "--servers=2", "--dir=.", "--"], "needs --servers per-node"),
        (["--servers=per-node", "--strict", "--dir=.", "--"], "--strict needs --intercept"),
        ([*INTERCEPT, "--"], "needs --dir"),
        ([*INTERCEPT, "--dir=.", "--provider", "tcp", "--"], "needs the local provider"),
        ([*INTERCEPT, "--dir=.", "--operator=zstd", "--"], "--operator does not go with"),
        ([*INTERCEPT, "--dir=.", "--intercept=/elsewhere/*", "--"], "matches nothing under"),
        ([*INTERCEPT, "--dir=.", "--intercept=", "--"], "give a glob"),
        ([*INTERCEPT, "--dir=.", "--", "-n", "2", "--export=NONE"], "srun's --export"),
    ],
)
def test_what_would_defeat_interception_is_refused(cluster, arguments, message):
    refusal = cluster.run("env", "SLURM_JOB_ID=1", SCRIPT, *arguments, "true", status=2)
    assert message in refusal.stderr
    assert not list(cluster.home.iterdir())
