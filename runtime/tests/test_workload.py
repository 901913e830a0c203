"""dartio-workload against a real server."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from rig import PATIENCE_S, Rig, delivered, eventually, program

BLOCK_BYTES = 1 << 20
BIG_BYTES = 5 * BLOCK_BYTES + 3  # longer than the period of the contents
FILES = [
    *("--steps=4", "--clients=3", "--first-rank=5", "--seed=7"),
    *(f"--output=big:{BIG_BYTES}B:2", "--output=a:1kB:1", "--output=b:1kB:1", "--output=none:0B:3"),
]


def workload(*arguments, stdin=""):
    command = [program("dartio-workload"), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)


def play(site, *arguments, buffer="2MiB", stdin=""):
    options = site.options(buffer=buffer)
    return workload("--options", options, "--compute=1ms", *arguments, stdin=stdin)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for all these tests."""
    rig = Rig(tmp_path_factory.mktemp("workload"))
    rig.server()
    yield rig
    rig.close()
    shutil.rmtree(rig.out)


@pytest.fixture(scope="module")
def played(site):
    csv = site.home / "clients.csv"
    run = play(site, *FILES, "--progress", "--csv", csv)
    assert run.returncode == 0, run.stderr
    return run, pd.read_csv(csv)


@pytest.fixture
def files(site, played, tmp_path):
    """A copy of what was played, to damage."""
    for output in ("big", "a", "b", "none"):
        shutil.copytree(site.out / output, tmp_path / output)
    return tmp_path


def test_each_output_is_written_at_its_steps_by_every_rank(files):
    schedule = [("big", (2, 4), BIG_BYTES), ("none", (3,), 0)]
    schedule += [(name, (1, 2, 3, 4), 1000) for name in "ab"]
    parts = files.glob("*/[0-9]*/[0-9]*")
    assert {str(path.relative_to(files)): path.stat().st_size for path in parts} == {
        f"{name}/{step}/{rank}": size_bytes
        for name, steps, size_bytes in schedule
        for step in steps
        for rank in (5, 6, 7)
    }
    assert workload("--verify", files, *FILES).returncode == 0


def test_progress_and_the_table_account_for_the_run(played):
    run, clients = played
    assert run.stdout == "step 1\nstep 2\nstep 3\nstep 4\n"
    assert ",".join(clients.columns) == (
        "rank,compute_s,communicate_s,wait_s,send_s,drain_s,bytes_written,commit_lag_max_s,"
        "start_s,finish_s,restart_s,bytes_read,interference_s"
    )
    assert list(clients["rank"]) == [5, 6, 7]
    assert (clients.bytes_written == 2 * BIG_BYTES + 8000).all()
    assert (clients.compute_s >= 0.004).all()
    # The big output does not fit in the buffer, so each client must have waited.
    assert (clients[["wait_s", "send_s", "drain_s", "commit_lag_max_s"]] > 0).all(axis=None)
    phases_s = clients.compute_s + clients.wait_s + clients.send_s + clients.drain_s
    assert (phases_s <= clients.finish_s - clients.start_s + 1e-5).all()


def flip_last_byte(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def swap_first_blocks(data):
    return data[BLOCK_BYTES : 2 * BLOCK_BYTES] + data[:BLOCK_BYTES] + data[2 * BLOCK_BYTES :]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (flip_last_byte, f"differs at byte {BIG_BYTES - 1}"),
        (swap_first_blocks, "differs at byte 0"),
        (lambda data: data[:-1], f"has {BIG_BYTES - 1} bytes, not {BIG_BYTES}"),
        (lambda data: data + b"\0", f"has {BIG_BYTES + 1} bytes, not {BIG_BYTES}"),
    ],
)
def test_verify_names_a_damaged_file(files, damage, words):
    path = files / "big/4/6"
    path.write_bytes(damage(path.read_bytes()))
    run = workload("--verify", files, *FILES)
    assert run.returncode == 1
    assert f"big/4/6 {words}\n" in run.stderr
    assert "1 of 33 files" in run.stderr


@pytest.mark.parametrize("name", ["a/1/5", "none/3/7"])
def test_verify_names_a_missing_file(files, name):
    (files / name).unlink()
    run = workload("--verify", files, *FILES)
    assert run.returncode == 1
    assert f"{name} is missing" in run.stderr


@pytest.mark.parametrize("other", ["a/1/6", "a/2/5", "b/1/5"])
def test_verify_tells_ranks_steps_and_outputs_apart(files, other):
    first, second = files / "a/1/5", files / other
    first_bytes = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(first_bytes)
    run = workload("--verify", files, *FILES)
    assert run.returncode == 1
    assert "a/1/5 differs" in run.stderr
    assert f"{other} differs" in run.stderr


def test_verify_tells_seeds_apart(files):
    run = workload("--verify", files, *FILES, "--seed=8")
    assert run.returncode == 1
    assert "30 of 33 files" in run.stderr  # all but the empty ones


@pytest.mark.parametrize("flag", ["--lend", "--spin"])
def test_a_file_of_several_writes_is_whole(site, flag):
    arguments = ["--steps=1", f"--output=long{flag}:70MB:1"]
    assert play(site, *arguments, flag, buffer="16MiB").returncode == 0
    assert workload("--verify", site.out, *arguments).returncode == 0


def test_one_process_hosts_many_clients(site):
    arguments = ["--steps=2", "--clients=128", "--output=many:4kB:1"]
    run = play(site, *arguments, buffer="4KiB")
    assert (run.returncode, run.stderr) == (0, "")
    assert workload("--verify", site.out, *arguments).returncode == 0


@pytest.mark.skipif(not Path(program("dartio-model")).exists(), reason="only the runtime is built")
def test_the_model_draws_the_same_compute_phases(site, tmp_path):
    arguments = ["--steps=1", "--clients=16", "--seed=3", "--output=jitter:0B:1", "--jitter=100%"]
    play(site, *arguments, "--compute=100ms", "--csv", tmp_path / "real.csv")
    rates = ("node_bandwidth", "copy", "uplink", "destination")
    model_input = {
        **{"clients": 16, "clients_per_node": 1, "seed": 3, "timeline_interval_s": 1},
        "fidelity": "full",
        "platform": {"topology": "star", "shape": [], "link_bytes_per_s": None}
        | {"global_bytes_per_s": None, "latency_s": 0, "uplink_latency_s": 0, "sync_s": 0}
        | {f"{rate}_bytes_per_s": 1 for rate in rates},
        "workload": {"steps": 1, "compute_s": 0.1, "jitter_fraction": 1, "outputs": []}
        | {"barrier": False, "communication": None},
        "staging": {"servers": 1, "buffers": 1, "max_pulls": 1, "scheduler": "fifo"}
        | {"buffer_size_bytes": 4096, "client_buffer_bytes": 4096, "ack": "durable"}
        | {"placement": "spread", "phase_aware": False, "max_defer_s": 10},
    }
    (tmp_path / "input.json").write_text(json.dumps(model_input))
    subprocess.run([program("dartio-model"), tmp_path / "input.json", tmp_path], check=True)
    real_s, model_s = (pd.read_csv(tmp_path / f).compute_s for f in ("real.csv", "clients.csv"))
    # A sleep may overrun but is never short, and other draws would fall short half the time.
    assert model_s.max() > 0.15
    assert (real_s >= model_s).all()


def test_steps_start_only_on_cue(site):
    arguments = ["--steps=1", "--clients=2", "--output=cued:1B:1", "--wait-for-start", "--progress"]
    run = play(site, *arguments, stdin="")
    assert (run.returncode, run.stdout) == (1, "ready\n")
    assert not list(site.out.glob("cued/*/0"))
    run = play(site, *arguments, stdin="\n")
    assert (run.returncode, run.stdout) == (0, "ready\nstep 1\n")


def test_the_communication_phase_is_timed_apart(site, tmp_path):
    arguments = ["--steps=3", "--output=talk:1B:1", "--communicate=20ms", "--csv", tmp_path / "c"]
    assert play(site, *arguments).returncode == 0
    client = pd.read_csv(tmp_path / "c").iloc[0]
    assert client.communicate_s >= 0.06
    assert client.compute_s + client.communicate_s <= client.finish_s - client.start_s + 1e-5


@pytest.fixture
def pair(rig):
    """Two processes of two clients at one barrier. Only the first has been told to start."""
    rig.server()
    plan = ["--steps=3", "--clients=2", "--ranks=4", "--output=a:1B:1", "--barrier=barrier"]
    eager, late = (rig.workload(*plan, f"--first-rank={rank}") for rank in (0, 2))
    assert eager.stdout.readline() == late.stdout.readline() == b"ready\n"
    eager.cue()
    # The kernel lists a request that it has had to queue with an arrow.
    queued = re.compile(rf"-> OFDLCK .*:{(rig.home / 'barrier').stat().st_ino} 1 1$", re.M)
    eventually(lambda: queued.search(Path("/proc/locks").read_text()), "a wait at the barrier")
    return eager, late


def test_a_barrier_holds_one_process_until_the_other_arrives(rig, pair):
    eager, late = pair
    eventually(lambda: set(delivered(rig.out)) == {"a/1/0", "a/1/1"})
    late.cue()
    assert eager.wait(PATIENCE_S) == late.wait(PATIENCE_S) == 0
    assert len(delivered(rig.out)) == 12


def test_a_dead_process_holds_nobody_at_the_barrier(pair):
    eager, late = pair
    late.crash()
    assert eager.wait(PATIENCE_S) == 0


def test_a_failed_client_holds_nobody_at_the_barrier(site, tmp_path):
    (site.out / "lopsided/1/0/in-the-way").mkdir(parents=True)
    arguments = ["--steps=3", "--clients=2", "--output=lopsided:3MB:1"]
    assert play(site, *arguments, "--barrier", tmp_path / "barrier").returncode == 1
    assert (site.out / "lopsided/3/1").exists()


def test_a_failed_stream_is_told_and_fails_the_run(site):
    (site.out / "blocked").touch()
    run = play(site, "--steps=1", "--first-rank=4", "--output=blocked:1kB:1")
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert "rank 4: " in line
    assert "blocked/1/4" in line


def test_a_restart_checks_what_it_reads_before_any_step(site):
    files = ["--steps=1", "--clients=2", "--output=state:300kB:1", "--restart=state"]
    assert play(site, *files, "--prepare").returncode == 0
    run = play(site, *files, "--seed=2", "--progress")
    assert (run.returncode, run.stdout) == (1, "")
    # The first rank to find out stops the other.
    assert any(f"state/0/{r} is not what a run with this seed writes" in run.stderr for r in (0, 1))
    run = play(site, *files, "--progress", "--wait-for-start", stdin="\n\n")
    assert (run.returncode, run.stdout) == (0, "ready\nrestarted\nstep 1\n")


def test_clients_that_cannot_join_give_one_line_and_are_never_ready(tmp_path):
    options = f"--options=contact={tmp_path}/absent,timeout=100ms,buffer=4KiB"
    run = workload(*FILES, "--compute=1ms", options, "--wait-for-start")
    assert (run.returncode, run.stdout) == (1, "")
    (line,) = run.stderr.splitlines()
    assert "absent" in line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--output=x"], "NAME:SIZE:EVERY"),
        (["--output=:1B:1"], "NAME:SIZE:EVERY"),
        (["--output=x:40:1"], "the SIZE of --output"),
        (["--output=x:1B:0"], "the EVERY of --output"),
        (["--output=a:1B:1"], "names two outputs"),
        (["--jitter=101%"], "--jitter"),
        (["--ranks=7"], "--ranks must be at least 8"),
        (["--options=colour=red"], "colour"),
        (["--barrier=/"], "--barrier: cannot open /"),
        (["--csv=/"], "--csv: cannot write"),
        (["--restart=absent"], "--restart must give the NAME of an --output"),
    ],
)
def test_bad_arguments_get_one_line(arguments, words):
    run = workload(*FILES, "--compute=1ms", *arguments)
    assert run.returncode == 2
    (line,) = run.stderr.splitlines()
    assert words in line


@pytest.mark.parametrize("omitted", ["--steps", "--compute", "--output"])
def test_a_missing_argument_is_named(omitted):
    required = {"--steps": "1", "--compute": "1s", "--output": "a:1B:1"}
    run = workload(*(f"{name}={value}" for name, value in required.items() if name != omitted))
    assert run.returncode == 2
    assert f"{omitted} is required" in run.stderr
