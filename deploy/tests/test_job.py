"""dartio-job, the batch script for a user's own application, with staging nodes under Slurm."""

import json
import re

import pytest
from jobs import APPLICATION, CONTENTS, FILES, HASTY, HEEDFUL, SCRIPT, WRITE, Job, python, shell


def test_the_time_limit_gives_the_application_a_last_checkpoint(cluster):
    script = f"trap 'kill $!' USR2; sleep 600 & echo computing; wait; exec {WRITE}"
    flags = ["--forward-signal=SIGUSR2", "--dir", FILES]
    job = Job(cluster, "--nodes=2 --time=10", *flags, *shell(script))
    job.await_log("computing")
    cluster.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=2")  # Slurm looks every 30 s
    assert job.status() == 0, job.log
    assert "the job is about to end" in job.log
    cluster.run("dartio-workload", "--verify", FILES, *CONTENTS)


@pytest.mark.parametrize(
    ("allocation", "flags"),
    [
        ("--nodes=4 --ntasks-per-node=2", ["--servers", 2]),
        ("--nodes=2 --ntasks-per-node=2 : --nodes=2", []),
    ],
    ids=["one allocation", "heterogeneous"],
)
def test_an_application_runs_beside_its_servers(cluster, allocation, flags):
    job = Job(cluster, allocation, *flags, "--dir", FILES, *shell(APPLICATION))
    assert job.status() == 0, job.log
    assert "the servers have drained" in job.log
    cluster.run("dartio-workload", "--verify", FILES, "--clients=4", *CONTENTS)

    computing = [path.read_text().split()[0] for path in cluster.home.glob("rank-*")]
    servers = json.loads((cluster.home / "servers-0").read_text())["servers"]
    staging = {server["address"].split(":")[0] for server in servers if server["answering"]}
    assert len(computing) == 4
    assert len(set(computing)) == len(staging) == 2
    assert staging.isdisjoint(computing)
    assert not list(cluster.home.glob("*.contact*"))


@pytest.mark.parametrize("allocation", ["--nodes=2", "--nodes=1 : --nodes=1"])
def test_the_warning_drains_what_is_still_in_the_application(cluster, allocation):
    contents = ["--steps=1", "--output=last:8MB:1"]
    slowly = ["--buffers=1", "--uplink=3MB/s", "--dir", FILES]
    job = Job(cluster, allocation, *slowly, *shell(f"{WRITE}; sleep 600", contents))
    job.await_log("step 1")
    cluster.run(
        "scancel", "--batch", "--signal=USR1", f"{job.id}+0" if ":" in allocation else job.id
    )
    assert job.status() == 124, job.log
    assert "the servers have drained" in job.log
    cluster.run("dartio-workload", "--verify", FILES, *contents)


@pytest.mark.parametrize(
    ("scancel", "heeded", "status"),
    [
        ("", "TERM", None),
        ("--signal=TERM", "TERM", 0),
        ("--signal=XCPU", "XCPU", 0),
        ("--signal=USR1 --full", "USR1", 0),
        ("--signal=USR2 --full", "USR2", 0),
        ("--signal=USR1 --batch", "TERM", 124),
    ],
)
def test_the_servers_stay_for_a_last_checkpoint(cluster, scancel, heeded, status):
    job = Job(cluster, "--nodes=2", "--dir=out", *python(HEEDFUL, heeded))
    job.await_log("computing")
    cluster.run("scancel", "--ctld", *scancel.split(), job.id)
    cluster.until(lambda: not cluster.jobs())
    assert (cluster.home / "out/last").exists(), job.log
    assert (cluster.home / "out/last").read_text() == "state"
    assert job.log.endswith("the servers have drained\n"), job.log
    assert status is None or job.status() == status, job.log


def test_the_servers_end_when_the_script_is_killed(cluster):
    then = f"{SCRIPT} --dir=out -- sh -c 'touch started; sleep 600' & echo $! >pid; sleep 600"
    cluster.run("sbatch", "--nodes=2", "--wrap", then)
    cluster.until((cluster.home / "started").exists)
    cluster.run("sh", "-c", 'kill -KILL "$(cat pid)"')
    cluster.until(lambda: "dartio-servers" not in cluster.jobs("--steps", fields="%j"))
    assert cluster.jobs(fields="%T") == ["RUNNING"]


def test_the_tasks_of_an_array_leave_each_other_alone(cluster):
    """Slurm gives the array's own id to the task that starts last."""
    script = f"""
        if [ "$SLURM_JOB_ID" = "$SLURM_ARRAY_JOB_ID" ]; then
            trap 'exit 0' USR2
            echo "$SLURM_ARRAY_JOB_ID"_"$SLURM_ARRAY_TASK_ID" >namesake
            while :; do sleep 0.1; done
        fi
        touch sibling
        until [ -e go ]; do sleep 0.1; done
        DARTIO_TIMEOUT=20s {WRITE}"""
    flags = ["--forward-signal=USR2", "--dir=out"]
    job = Job(cluster, "--nodes=2 --array=0-1 --open-mode=append", *flags, *shell(script))
    namesake = cluster.home / "namesake"
    cluster.until(lambda: (cluster.home / "sibling").exists())
    task = cluster.until(lambda: namesake.exists() and namesake.read_text().strip())
    cluster.run("scancel", "--batch", "--signal=USR1", task)
    cluster.until(lambda: task not in cluster.jobs())
    (cluster.home / "go").touch()
    cluster.until(lambda: not cluster.jobs())
    records = cluster.run("scontrol", "show", "job", job.id).stdout
    assert re.findall(r"\bExitCode=(\S+)", records) == ["0:0", "0:0"], job.log
    cluster.run("dartio-workload", "--verify", "out", *CONTENTS)


@pytest.mark.parametrize(
    ("size_bytes", "then", "status"),
    [(4_000_000, "", 1), (4_000_000, "os.kill(os.getpid(), 9)", 1), (1, "file.ticket.wait()", 0)],
    ids=["it exits", "it is killed", "its file was saved"],
)
def test_a_rank_that_leaves_a_closed_file_unsaved_fails_the_job(cluster, size_bytes, then, status):
    slowly = ["--buffers=1", "--uplink=100kB/s", "--buffer-size=64kB", "--dir=out"]
    in_a_script = shell('"$@"; true', python(HASTY, size_bytes, then)[1:])
    job = Job(cluster, "--nodes=2 --export=ALL,DARTIO_TRACE=traces", *slowly, *in_a_script)
    assert job.status() == status, job.log
    assert (cluster.home / "out/state").exists() == (status == 0)
    assert ("1 of the 1 closed files" in job.log) == (status == 1), job.log
    assert len(list(cluster.home.glob("traces/*.trace"))) == 1


@pytest.mark.parametrize(("flags", "bound"), [([], "127.0.0.12"), (["--listen=lo"], "127.0.0.1")])
def test_a_server_listens_only_where_the_contact_file_says(cluster, flags, bound):
    script = 'cp "$DARTIO_CONTACT" copy; ss --no-header -ltnp >sockets'
    job = Job(cluster, "--nodes=2 --nodelist=n1,n2", "--discard", *flags, *shell(script))
    assert job.status() == 0, job.log
    sockets = (cluster.home / "sockets").read_text().splitlines()
    addresses = [line.split()[3] for line in sockets if "dartio-server" in line]
    assert {address.rpartition(":")[0] for address in addresses} == {bound}
    assert (cluster.home / "copy").read_text().split()[-1] in addresses


def test_a_failing_rank_fails_the_job_and_what_it_saved_stays(cluster):
    script = f'[ "$SLURM_PROCID" = 0 ] || exec sleep 600; {WRITE}; exit 7'
    job = Job(cluster, "--nodes=3", "--dir", FILES, *shell(script))
    assert job.status() != 0
    assert "exit code 7" in job.log
    assert "the servers have drained" in job.log
    cluster.run("dartio-workload", "--verify", FILES, *CONTENTS)


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("exit 7", 7, "the application ended with status 7"),
        (f"touch out/a; {WRITE} || true", 1, "data was lost"),
        ('scancel --signal=KILL "$SLURM_JOB_ID.0"', 1, "data may be lost"),
    ],
    ids=["the application fails", "it ignores a file's failure", "a server is killed"],
)
def test_the_job_fails_when(cluster, script, status, message):
    job = Job(cluster, "--nodes=2", "--dir=out", *shell(script, ["--steps=1", "--output=a:1MB:1"]))
    assert job.status() == status, job.log
    assert message in job.log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--discard", "--buffers=many"], "--buffers"),
        (["--discard", "--servers=2"], "raise --nodes"),
        (["--servers=a[$(touch started)]"], "is not 1 or more"),
        (["--servers=per-node", "--discard", "--buffers=many"], "--buffers"),
        (["--servers=per-node", "--discard", "--server-cpus=4000"], "the job has only"),
        (["--servers=per-node", "--discard", "--node-dir=/dev/null"], "cannot make a directory"),
    ],
)
def test_bad_options_start_no_application(cluster, flags, message):
    job = Job(cluster, "--nodes=2", *flags, "--", "touch", "started")
    assert job.status() == 2, job.log
    assert message in job.log
    assert not (cluster.home / "started").exists()
