"""`dartio run` when a job ends: on a batch system's signals, or without dart_finalize."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

PATIENCE_S = 300

# Writes a checkpoint for each line of its input, once it has had the signal that the line names.
# SIGRTMAX comes after every other, so by then a second delivery of any would have been seen.
HEEDFUL = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
open("first.ck", "w").close()
print(os.getpid(), flush=True)
for name in sys.stdin:
    number = signal.sigwait(signal.valid_signals() - {signal.SIGCHLD})
    with open(name.strip(), "w") as file:
        file.write(signal.Signals(number).name)
    open(name.strip()).read()  # the test has no library to wait for it
    print(flush=True)
"""
PROGRAM = [sys.executable, "-I", "-S", "-c", HEEDFUL]
DARTIO_RUN = [sys.executable, "-m", "dartio_testbed", "run", "--dir=."]


def heed_all_signals():
    """Under nohup, or in a script's background, some are inherited as ignored."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)


class Job:
    def __init__(self, *command, options=()):
        self.run = subprocess.Popen(
            [*DARTIO_RUN, *options, "--intercept=*.ck", "--", *command],
            env=os.environ | {"DARTIO_BUFFER": "1MiB", "DARTIO_TIMEOUT": "30s"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=heed_all_signals,
        )
        self.program = psutil.Process(int(self.run.stdout.readline()))
        self.everyone = self.processes()
        (self.server,) = [each for each in self.everyone if each.name() == "dartio-server"]

    def processes(self):
        leader = psutil.Process(self.run.pid)
        return [leader, *leader.children(recursive=True)]

    def checkpoint(self, name):
        """Returns the signal that the program says it had."""
        print(name, file=self.run.stdin, flush=True)
        assert self.run.stdout.readline() == "\n", self.run.stderr.read()
        return Path(name).read_text()

    def signal_everyone(self, number):
        """The group at once, so that the test does not depend on how fast it can signal."""
        os.killpg(self.run.pid, number)
        self.server.send_signal(number)

    def finish(self):
        log = self.run.communicate(timeout=PATIENCE_S)[1]
        assert not any(process.is_running() for process in self.everyone)
        return self.run.returncode, log


@pytest.fixture
def start():
    jobs = []
    yield lambda *command, **keywords: jobs.append(Job(*command, **keywords)) or jobs[-1]
    for job in jobs:
        for process in filter(psutil.Process.is_running, job.everyone):
            process.kill()
        job.run.wait()


def test_a_signal_to_every_process_comes_once_and_leaves_the_server_running(start):
    job = start(*PROGRAM)
    for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "XCPU", "ALRM", "RTMIN"):
        job.signal_everyone(signal.Signals[f"SIG{name}"])
        assert job.checkpoint(f"{name}.ck") == f"SIG{name}"
        job.run.send_signal(signal.SIGRTMAX)
        assert job.checkpoint("next.ck") == "SIGRTMAX"
    status, log = job.finish()
    assert status == 0 and "warning" not in log, log


@pytest.mark.slow
def test_a_program_outlives_the_script_that_the_signal_ends(start):
    job = start("sh", "-c", '"$@"; true', "sh", *PROGRAM)
    job.signal_everyone(signal.SIGHUP)
    assert "waiting for processes" in job.run.stderr.readline()
    assert job.checkpoint("last.ck") == "SIGHUP"
    assert job.finish()[0] == -signal.SIGHUP


@pytest.mark.slow
def test_a_second_signal_ends_what_outlives_the_command(start):
    job = start("sh", "-c", '"$@"; true', "sh", *PROGRAM)
    job.run.terminate()
    assert "waiting for processes" in job.run.stderr.readline()
    job.run.terminate()
    job.run.wait(PATIENCE_S)
    assert job.finish()[0] == -signal.SIGTERM


@pytest.mark.slow
def test_nothing_is_left_running_when_dartio_run_is_killed(start, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    job = start(*PROGRAM)
    watches = [os.pidfd_open(process.pid) for process in job.everyone]
    job.run.kill()
    for watch in watches:
        assert select.select([watch], [], [], PATIENCE_S)[0]
        os.close(watch)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "size_bytes", "then", "status"),
    [
        pytest.param("tcp", 4_000_000, "", 1, id="it exits"),
        pytest.param("tcp", 4_000_000, "os.kill(os.getpid(), 9)", 1, id="it is killed"),
        pytest.param("tcp", 1, "client.size('state')", 0, id="its file was saved"),
        pytest.param("local", 200_000, "os.kill(os.getpid(), 9)", 0, id="the server saves it"),
    ],
)
def test_a_client_that_leaves_a_closed_file_unsaved_fails_the_run(
    provider, size_bytes, then, status
):
    program = f"""if True:
        import os, dartio
        client = dartio.Client(buffer="8MiB")
        file = client.open("state", "wb")
        file.write(bytes({size_bytes}))
        file.close()
        {then}
        os._exit(0)"""
    slowly = "--server-option=--buffers=1 --buffer-size=64kB --uplink=100kB/s"
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", program]
    done = subprocess.run(
        [*DARTIO_RUN, f"--provider={provider}", slowly, "--", *command],
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert Path("state").exists() == (status == 0)
    assert ("without dart_finalize" in done.stderr) == (status == 1)


@pytest.mark.slow
def test_what_a_killed_program_wrote_is_saved_in_its_turn():
    dies = """if True:
        import os
        for name in ("a.ck", "b.ck"):
            os.write(os.open(name, os.O_CREAT | os.O_WRONLY), bytes(300_000))
        os.kill(os.getpid(), 9)"""
    script = ["sh", "-c", '"$@"; echo newer >backup; mv backup a.ck', "sh", *PROGRAM[:-1], dies]
    command = [*DARTIO_RUN, "--server-option=--uplink=1MB/s", "--intercept=*.ck", "--", *script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0 and "Offloaded 100% of the 600 kB" in done.stderr, done.stderr
    assert (Path("a.ck").read_text(), Path("b.ck").read_bytes()) == ("newer\n", bytes(300_000))


@pytest.mark.slow
def test_a_killed_server_fails_the_run_and_no_marker_follows(start):
    program = """if True:
        import os
        open("data.ck", "wb").write(bytes(900_000))
        print(os.getpid(), flush=True)
        input()"""
    script = ["sh", "-c", '"$@"; touch done; true', "sh", *PROGRAM[:-1], program]
    job = start(*script, options=["--server-option=--uplink=1kB/s"])
    job.server.kill()
    print(file=job.run.stdin, flush=True)
    status, log = job.finish()
    assert status == 1 and "not saved: whatever was on its way, up to data.ck" in log, log
    assert not Path("done").exists()
