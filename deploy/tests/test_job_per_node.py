"""dartio-job --servers per-node under Slurm."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from jobs import CONTENTS, FILES, FIND_SERVER, HASTY, HEEDFUL, SCRIPT, WRITE, Job, python, shell

PER_NODE = ("--servers", "per-node")

# Notes what its server says, which only this node's clients have used, and then its own GPU.
RANK = """
dartio-workload --first-rank "$SLURM_PROCID" --ranks "$SLURM_NTASKS" --compute 1ms \
    --options buffer=4MB "$@"
dartio-server --contact "$DARTIO_CONTACT" --json >"status-$SLURMD_NODENAME-$SLURM_PROCID"
echo "$CUDA_VISIBLE_DEVICES" >"gpu-$SLURM_PROCID"
"""

# Stops the server whose id it is given, until its file has timed out, and ignores that failure.
IMPATIENT = """
import contextlib, os, signal, sys, dartio
with contextlib.suppress(OSError), dartio.Client(buffer="1MiB", timeout="2s") as client:
    os.kill(int(sys.argv[1]), signal.SIGSTOP)
    client.open("file", "wb").close()
os.kill(int(sys.argv[1]), signal.SIGCONT)
"""


def node_files(job):
    return Path(re.search(r"ready, at (.*)/%h/contact", job.log)[1])


def test_each_rank_uses_its_own_nodes_server_and_keeps_all_that_the_job_was_given(cluster):
    everything = "--nodes=3 --ntasks-per-node=2 --cpus-per-task=2 --gpus-per-task=1 --mem=16000"
    allocation = f"{everything} --export=ALL,DARTIO_TRACE=traces,SLURM_LABELIO=1"
    job = Job(cluster, allocation, *PER_NODE, "--dir", FILES, "--", "-c2", *shell(RANK)[1:])
    assert job.status() == 0, job.log
    assert job.log.endswith("the servers have drained\n")
    cluster.run("dartio-workload", "--verify", FILES, "--clients=6", *CONTENTS)

    servers = {}
    for path in cluster.home.glob("status-*"):
        (server,) = json.loads(path.read_text())["servers"]
        servers.setdefault(server["address"], set()).add(path.name.split("-")[1])
        assert 2 <= server["streams_committed"] <= 4
    assert [len(nodes) for nodes in servers.values()] == [1, 1, 1]
    assert sorted(path.read_text().strip() for path in cluster.home.glob("gpu-*")) == [*"000111"]
    assert len(list(cluster.home.glob("traces/*.trace"))) == 6
    assert not node_files(job).exists()
    assert not list(cluster.home.glob("dartio-*"))


def test_ranks_that_are_killed_after_closing_lose_nothing(cluster):
    """The link is so slow that most of each file is saved after its rank's step has gone."""
    program = HASTY.replace('"state"', 'os.environ["SLURM_PROCID"]')
    then = """
import time
open("closed-" + os.environ["SLURM_PROCID"], "w").close()
while not (os.path.exists("closed-0") and os.path.exists("closed-1")): time.sleep(0.01)
os.kill(os.getpid(), 9)"""
    slowly = ["--uplink=2MB/s", "--dir=out"]
    job = Job(cluster, "--nodes=2", *PER_NODE, *slowly, *python(program, 4_000_000, then))
    assert job.status() in (137, 143), job.log  # Slurm may end the second rank first
    assert job.log.endswith("the servers have drained\n"), job.log
    assert [(cluster.home / "out" / rank).stat().st_size for rank in "01"] == [4_000_000] * 2


def test_a_killed_server_is_replaced_and_the_job_says_so(cluster):
    kill = f"""{FIND_SERVER}
        if [ "$SLURM_PROCID" = 1 ]; then
            until [ -e closed-1 ]; do sleep 0.05; done
            kill -KILL "$server"
        fi &
        exec "$@" """
    program = HASTY.replace('"state"', 'os.environ["SLURM_PROCID"]')
    then = 'open("closed-" + os.environ["SLURM_PROCID"], "w").close(); file.ticket.wait()'
    application = shell(kill, python(program, 4_000_000, then)[1:])
    job = Job(cluster, "--nodes=2 -w n1,n2", *PER_NODE, "--uplink=2MB/s", "--dir=out", *application)
    assert job.status() == 1, job.log
    assert "n2: the server ended with status 137" in job.log
    assert job.log.endswith("data may be lost: 1 of the servers died or failed\n")
    assert [(cluster.home / "out" / rank).stat().st_size for rank in "01"] == [4_000_000] * 2


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"touch out/a; {WRITE} || true", "data was lost: the servers could not store"),
        (
            f'{FIND_SERVER} kill -KILL $(ps -o ppid= -p "$server")',
            "data may be lost: 1 of the 2 servers' nodes did not report",
        ),
        (
            f'{FIND_SERVER} {shlex.join([sys.executable, "-c", IMPATIENT])} "$server"',
            "data was lost: 1 of the files failed in their ranks",
        ),
    ],
    ids=["a file fails", "a node is lost", "a rank gives up on its server"],
)
def test_trouble_on_one_node_fails_the_job(cluster, script, message):
    on_one = shell(
        f'[ "$SLURM_PROCID" = 1 ] || exit 0; {script}', ["--steps=1", "--output=a:1kB:1"]
    )
    job = Job(cluster, "--nodes=2", *PER_NODE, "--node-dir=.", "--dir=out", *on_one)
    assert job.status() == 1, job.log
    assert message in job.log


def test_the_warning_drains_lent_memory_which_would_die_with_the_application(cluster):
    program = """
import time, dartio
client = dartio.Client(buffer="1MiB")
file = client.open("lent", "wb")
file.lend(bytes(40_000_000))
file.close()
print("closed", flush=True)
time.sleep(600)"""
    job = Job(cluster, "--nodes=1", *PER_NODE, "--uplink=15MB/s", "--dir=out", *python(program))
    job.await_log("closed")
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    assert job.status() == 124, job.log
    assert job.log.endswith("the servers have drained\n"), job.log
    assert (cluster.home / "out/lent").stat().st_size == 40_000_000


def test_the_warning_loses_nothing_that_is_closed_while_the_servers_change(cluster):
    """The large file keeps the old server so long that the other rank seldom looks for a new one.
    That rank closes a file on SIGTERM, and dies in the same instant."""
    program = """
import os, signal, dartio
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
client = dartio.Client(buffer="8MiB")
if os.environ["SLURM_PROCID"] == "0":
    with client.open("large", "wb") as file:
        file.write(bytes(4_000_000))
print("computing", flush=True)
signal.sigwait([signal.SIGTERM])
client.open("last-" + os.environ["SLURM_PROCID"], "wb").close()
os._exit(0)"""
    flags = [*PER_NODE, "--uplink=2MB/s", "--dir=out"]
    job = Job(cluster, "--nodes=1 --ntasks=2", *flags, *python(program))
    cluster.until(lambda: job.log.count("computing") == 2)
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    assert job.status() == 124, job.log
    assert job.log.endswith("the servers have drained\n"), job.log
    assert {path.name for path in cluster.home.glob("out/l*")} == {"large", "last-0", "last-1"}


def test_a_file_that_is_closed_too_late_for_the_last_drain_is_reported(cluster):
    """The large file keeps the server in its drain, which refuses the question."""
    program = """
import os, signal, subprocess, time, dartio
signal.signal(signal.SIGUSR2, signal.SIG_IGN)
client = dartio.Client(buffer="16MiB")
with client.open("large", "wb") as file:
    file.write(bytes(12_000_000))
print("computing", flush=True)
ask = ["dartio-server", "--contact", os.environ["DARTIO_CONTACT"], "--status"]
while subprocess.run(ask, capture_output=True).returncode == 0: time.sleep(0.05)
client.open("late", "wb").close()
time.sleep(600)"""
    flags = [*PER_NODE, "--uplink=2MB/s", "--dir=out", "--forward-signal=USR2", "--grace=1"]
    job = Job(cluster, "--nodes=1", *flags, *python(program))
    job.await_log("computing")
    cluster.run("scancel", "--batch", "--signal=USR1", job.id)
    assert job.status() == 124, job.log
    assert [path.name for path in cluster.home.glob("out/l*")] == ["large"]
    assert "before 1 of the 2 closed files had been saved" in job.log


@pytest.mark.parametrize("scancel", ["", "--signal=USR1 --batch"])
def test_the_servers_stay_for_a_last_checkpoint(cluster, scancel):
    job = Job(cluster, "--nodes=2", *PER_NODE, "--dir=out", *python(HEEDFUL, "TERM"))
    cluster.until(lambda: job.log.count("computing") == 2)
    cluster.run("scancel", "--ctld", *scancel.split(), job.id)
    cluster.until(lambda: not cluster.jobs())
    assert job.log.endswith("the servers have drained\n"), job.log
    assert (cluster.home / "out/last").read_text() == "state"
    assert not node_files(job).exists()


def test_every_thread_of_a_server_is_pinned_and_the_ranks_are_not(cluster):
    cpus = os.sched_getaffinity(0)
    script = f"""{FIND_SERVER}
        grep -h Cpus_allowed_list /proc/"$server"/task/*/status | sort -u >server; nproc >rank"""
    flags = ["--discard", "--server-cpus", max(cpus)]
    job = Job(cluster, "--nodes=1", *PER_NODE, *flags, *shell(script))
    assert job.status() == 0, job.log
    assert (cluster.home / "server").read_text().split()[1:] == [str(max(cpus))]
    assert int((cluster.home / "rank").read_text()) == len(cpus)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*PER_NODE, "--contact=file"], "leave out --contact"),
        ([*PER_NODE, "--server-cpus=all"], "no list of CPUs"),
        ([*PER_NODE, "--summary=file"], "leave out --summary"),
        ([*PER_NODE, "--warning=60"], "--warning is for PBS"),
        ([*PER_NODE, "--launch-option"], "needs a value"),
        (["--node-dir=/tmp"], "goes with --servers per-node"),
    ],
)
def test_options_that_make_no_sense_are_refused(cluster, flags, message):
    refusal = cluster.run("env", "SLURM_JOB_ID=1", SCRIPT, *flags, "--", "true", status=2)
    assert message in refusal.stderr
