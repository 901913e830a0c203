"""`dartio run --follower`."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PATIENCE_S = 300
DARTIO_RUN = [sys.executable, "-m", "dartio_testbed", "run", "--dir", "out"]
WRITER = """
import os, sys, dartio
with dartio.Client(buffer="1MiB") as client:
    first = latest.number + 1 if (latest := client.latest_step("s")) else 0
    for step in range(first, first + 10):
        with client.open_step("s", step) as stream:
            stream.write(b"%d" % step)
    if "crash" in sys.argv:
        os._exit(3)
open("written", "w")
"""
FOLLOWER = """
import os, sys, time, dartio
while "late" in sys.argv and not os.path.exists("written"):
    time.sleep(0.01)
with dartio.Client(buffer="1MiB") as client:
    for step in client.follow("s", after=9 if "resumed" in sys.argv else None):
        print(client.read(f"s/{step.number}/0").decode(), flush=True)
"""


def follower(*arguments):
    return ["--follower", shlex.join([sys.executable, "-c", FOLLOWER, *arguments])]


def dartio_run(*arguments):
    command = [*DARTIO_RUN, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def run(*options, writer=()):
    command = ["--", sys.executable, "-c", WRITER, *writer]
    return dartio_run(*options, *command)


def steps_in(done):
    return [int(line) for line in done.stdout.split()]


def test_a_follower_gets_every_step_however_late_it_starts_and_waits_for_a_new_run():
    done = run("--keep", "2", *follower("late"))
    assert (done.returncode, steps_in(done)) == (0, [*range(10)]), done.stderr
    assert sorted(path.name for path in Path("out/s").glob("[0-9]*")) == ["8", "9"]

    done = run("--keep", "2", *follower("resumed"))
    assert (done.returncode, steps_in(done)) == (0, [*range(10, 20)]), done.stderr


@pytest.mark.slow
def test_a_follower_hears_that_the_command_died_or_wrote_nothing():
    nothing = dartio_run(*follower(), "--", "true")
    assert nothing.returncode == 1
    assert "its run has died" in nothing.stderr and "ended with status 1" in nothing.stderr

    done = run(*follower(), writer=["crash"])
    assert (done.returncode, steps_in(done)) == (3, [*range(10)])
    assert "its run has died" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("script", ['exec "$@"', '"$@" &'])
def test_the_end_comes_only_after_what_the_command_left_running(script):
    analysis = ["sh", "-c", script, "sh", sys.executable, "-c", FOLLOWER]
    late = 'while kill -0 $$ 2>/dev/null; do sleep 0.01; done; exec "$@"'
    command = ["sh", "-c", f"({late}) &", "sh", sys.executable, "-c", WRITER]
    done = dartio_run("--follower", shlex.join(analysis), "--", *command)
    assert (done.returncode, steps_in(done)) == (0, [*range(10)]), done.stderr


@pytest.mark.slow
def test_a_follower_that_fails_does_not_stop_the_command():
    done = run("--follower", "sh -c 'kill -KILL $$'", *follower())
    assert (done.returncode, steps_in(done)) == (1, [*range(10)])
    assert "the follower sh -c 'kill -KILL $$' ended: Killed" in done.stderr


@pytest.mark.slow
def test_a_signal_ends_a_follower_that_outlasts_the_command():
    script = "while test -e $DARTIO_FOLLOW_WHILE; do sleep 0.01; done; echo; exec sleep 1000"
    command = [*DARTIO_RUN, "--follower", shlex.join(["sh", "-c", script]), "--", "true"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert b"ended: Terminated" in process.communicate(timeout=PATIENCE_S)[1]
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no such program"),
        ("no-such-analysis x", "no such program"),
        ("cat 'a", "No closing quotation"),
        ("cat a > b", "for > use sh -c"),
    ],
)
def test_a_follower_that_cannot_run_is_refused_before_the_command_starts(text, message):
    done = dartio_run("--follower", text, "--", "touch", "ran")
    assert done.returncode == 2 and message in done.stderr
    assert not Path("ran").exists()
