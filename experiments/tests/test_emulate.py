import signal
import time
from pathlib import Path

import psutil
import pytest

from dartio_analysis.summary import ACTIVITY, FILES
from dartio_testbed.errors import InputError, RunError

BRIEF = {"clients": 5, "workload__steps": 13, "workload__compute": "10 ms"}
ENDLESS = ["gtc-laptop", "--shrink=20", "--set=workload.steps=50000", "--set=clients=2"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def under_way(spawn):
    """Starts a long emulation, and gives it and its programs once a file has been delivered."""

    def under_way(output, *options):
        command = spawn("emulate", *ENDLESS, *options, "-o", output)
        files = Path(output, ".dartio-partial/scratch/files")
        wait_until(lambda: command.poll() is not None or (files / "diagnostics/4/0").exists())
        assert command.poll() is None, command.communicate()
        programs = {child.name(): child for child in psutil.Process(command.pid).children()}
        assert set(programs) == {"dartio-receiver", "dartio-server", "dartio-workload"}
        return command, programs

    return under_way


@pytest.mark.parametrize(("provider", "ack"), [("tcp", "durable"), ("shm", "staged")])
def test_an_emulation_delivers_everything_in_the_models_format(run, provider, ack):
    settings = BRIEF | {"staging__servers": 2, "staging__ack": ack}
    measured = run("emulate", "gtc-laptop", "--shrink=4", f"--provider={provider}", **settings)
    assert sorted(path.name for path in Path("out").iterdir()) == sorted([*FILES, ACTIVITY])
    assert (measured.summary.kind, measured.summary.provider) == ("emulated", provider)
    assert measured.summary.bytes_written == 5 * (1_000_000 + 3 * 5000)
    assert measured.clients["server"].tolist() == [0, 0, 0, 1, 1]

    simulated = run("simulate", "out/scenario.yaml", output="model")
    totals = ["clients", "bytes_delivered", "streams_committed", "streams_failed"]
    assert measured.servers[totals].equals(simulated.servers[totals])
    for name in ("clients.csv", "servers.csv", "timeline.csv"):
        headers = {Path(d, name).read_text().splitlines()[0] for d in ("out", "model")}
        assert len(headers) == 1


def test_phase_aware_servers_hold_data_back_while_the_clients_communicate(run):
    # One pull at a time through a narrow uplink cannot finish before the long phase of step 3.
    settings = {
        "clients": 4,
        "platform__uplink": "1 MB/s",
        "workload": "{steps: 3, compute: 1 ms, barrier: true, communication: {size: 1 GB},"
        " outputs: [{name: a, size: 100 kB, every: 2}]}",
        "staging": "{servers: 2, buffers: 1, buffer_size: 10 kB, phase_aware: true}",
    }
    result = run("emulate", "gtc-laptop", **settings, staging__client_buffer="1 MB")
    assert (result.clients["communicate_s"] >= 3 * 0.5).all()
    assert result.summary.commit_lag_max_s >= 0.5


def test_the_uplink_is_imposed_and_files_can_be_kept(run, monkeypatch):
    monkeypatch.setenv("DARTIO_TIMEOUT", "left over from another job")
    kept = Path("kept, with $pace")
    settings = BRIEF | {"platform__uplink": "2 MB/s"}
    result = run("emulate", "gtc-laptop", "--shrink=10", "--keep-files", kept, **settings)
    assert result.summary.makespan_s > 0.9 * result.summary.bytes_written / 2e6
    assert [path.stat().st_size for path in kept.glob("restart/13/[0-9]*")] == [400_000] * 5

    with pytest.raises(InputError, match="is in use"):
        run("emulate", "gtc-laptop", "--keep-files", kept, **BRIEF)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set=staging.client_buffer=1 TiB"], r"needs 1.13 PB of memory.* with --shrink"),
        (["--shrink=900", "--set=workload.outputs.restart.size=60 TB"], "of disk"),
        (["--set=clients=5000"], "limit is 4,096"),
        (["--provider=shm"], "1,024 clients a server on shm"),
    ],
)
def test_an_emulation_too_large_for_the_machine_is_refused(run, options, message):
    with pytest.raises(InputError, match=message):
        run("emulate", "gtc-1024", *options, output="a/b")
    assert not Path("a").exists()


def test_compose_says_what_it_lacks(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs Docker with its compose plug-in"):
        run("emulate", "gtc-laptop", "--on=compose")
    with pytest.raises(InputError, match="has only tcp and shm"):
        run("emulate", "gtc-laptop", "--on=compose", "--provider=verbs")
    assert not Path("out").exists()


def test_a_program_that_cannot_start_is_quoted(run):
    with pytest.raises(RunError, match=r"dartio-server exited with status \d\n.*no-such-fabric"):
        run("emulate", "gtc-laptop", "--provider=no-such-fabric", **BRIEF)
    assert not Path("out").exists()
    assert not psutil.Process().children()


@pytest.mark.slow
def test_a_crash_fails_the_run_and_keeps_the_earlier_result(run, under_way):
    run("simulate", "gtc-laptop")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    command, programs = under_way("out")
    programs["dartio-receiver"].kill()
    assert "dartio-receiver ended on signal 9" in command.communicate()[1]
    assert command.returncode == 1
    assert all(map(has_ended, programs.values()))
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def shm_files(programs):
    return [
        path for p in programs.values() for path in Path("/dev/shm").glob(f"dartio-*-{p.pid}-*")
    ]


@pytest.mark.parametrize(
    ("number", "provider"),
    [(signal.SIGINT, "shm"), pytest.param(signal.SIGTERM, "tcp", marks=pytest.mark.slow)],
)
def test_an_interrupted_run_leaves_nothing(under_way, number, provider):
    command, programs = under_way("out", f"--provider={provider}")
    assert bool(shm_files(programs)) == (provider == "shm")
    command.send_signal(number)
    assert command.communicate() == ("", "dartio: interrupted\n")
    assert command.returncode == -number
    assert all(map(has_ended, programs.values()))
    assert not Path("out").exists()
    assert not shm_files(programs)


@pytest.mark.slow
def test_a_killed_run_leaves_no_process_and_frees_its_directory(run, under_way):
    command, programs = under_way("out")
    with pytest.raises(InputError, match="another run is writing here"):
        run("simulate", "gtc-laptop")
    command.kill()
    wait_until(lambda: all(map(has_ended, programs.values())))
    assert not Path("out/summary.json").exists()

    run("simulate", "gtc-laptop")
    assert sorted(path.name for path in Path("out").iterdir()) == sorted([*FILES, ACTIVITY])
