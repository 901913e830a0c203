import json
import os
import signal
import subprocess
import time
from pathlib import Path

from dartio_analysis.results import Result
from dartio_analysis.summary import ACTIVITY, FILES
from dartio_testbed.processes import find_program

BRIEF = "--shrink 4 --set clients=6 --set workload.steps=13 --set 'workload.compute=100 ms'"
BRIEF_BYTES = 6 * (1_000_000 + 3 * 5000)
PATIENCE_S = 1200  # the first test to run builds the image


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True)


def compose(*arguments, **settings):
    return subprocess.run(
        ["docker", "compose", *arguments],
        env=os.environ | {f"DARTIO_{key.upper()}": value for key, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_S,
    )


def wait_until(condition, command=None):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert command is None or command.poll() is None, command.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def find_server(output):
    """A server's container in the emulation that writes to `output`, and its Compose project."""
    scratch = Path(output, ".dartio-partial/scratch").absolute()
    columns = "{{.Names}} {{.Label `com.docker.compose.project`}}"
    rows = docker("ps", "--filter", f"volume={scratch}", "--format", columns).splitlines()
    return next(row.split() for row in rows if "-server-" in row)


def leftovers(project):
    belongs = ["--quiet", "--filter", f"label=com.docker.compose.project={project}"]
    listings = [["ps", "--all"], ["network", "ls"], ["volume", "ls"]]
    return "".join(docker(*listing, *belongs) for listing in listings)


def test_up_runs_a_scenario_at_any_scale_for_the_owner_of_the_directory(project):
    run = compose("up", "--scale", "server=3", "--scale", "client=4", options=BRIEF)
    assert run.returncode == 0, run.stdout
    output = Path("results/compose")
    result = Result.read(output)
    assert (result.summary.provider, result.summary.bytes_delivered) == ("tcp", BRIEF_BYTES)
    assert len(result.servers) == 3
    assert (result.servers["clients"] > 0).all()
    assert run.stdout.count("| dartio-workload --steps") == 4

    assert sorted(path.name for path in output.iterdir()) == sorted([*FILES, ACTIVITY])
    owners = {path.stat().st_uid for path in [output.parent, output, *output.iterdir()]}
    assert owners == {project.stat().st_uid}
    assert not docker("compose", "ps", "--quiet")


def test_up_fails_with_the_run_and_can_then_run_a_users_file_over_shm(project):
    run = compose("--profile", "shm", "up", options="--no-such-option")
    assert run.returncode != 0
    assert "exit 2" in run.stdout
    wait_until(lambda: not docker("compose", "--profile", "shm", "ps", "--quiet"))
    assert not Path("results").exists()

    Path("my run.yaml").write_text(Path("scenarios/gtc-laptop.yaml").read_text())
    run = compose("--profile", "shm", "up", scenario="my run.yaml", output="my out", options=BRIEF)
    assert run.returncode == 0, run.stdout
    summary = Result.read(Path("my out")).summary
    assert (summary.provider, summary.servers, summary.bytes_delivered) == ("shm", 2, BRIEF_BYTES)


def test_every_file_survives_a_killed_server_container(emulate):
    # Clients write far faster than the uplinks drain, so the server dies with data in its hands.
    kept = Path("kept, with $pace")
    command = emulate(
        *("gtc-laptop", "-o", "out", "--keep-files", kept, "--set=clients=4"),
        "--set=workload={steps: 12, compute: 1 ms, outputs: [{name: a, size: 500 kB, every: 1}]}",
        *("--set=staging.servers=2", "--set=staging.buffers=4", "--set=platform.uplink=2 MB/s"),
    )
    wait_until(lambda: len(list(kept.glob("a/*/[0-9]"))) >= 2, command)
    server, project = find_server("out")
    docker("kill", server)
    errors = command.communicate()[1]
    assert command.returncode == 0, errors
    assert "ended early" in errors

    verify = ["--verify", kept, "--steps=12", "--clients=4", "--output=a:500kB:1"]
    subprocess.run([find_program("dartio-workload"), *verify], check=True)
    assert len(list(kept.glob("a/*/[0-9]"))) == 12 * 4
    result = Result.read(Path("out"))
    assert result.servers["clients"].max() == 4
    # No server has --uplink, so only tc can have held the survivor to this.
    assert result.servers["uplink_utilization"].max() <= 1.01
    assert not leftovers(project)


def test_a_stuck_server_is_unhealthy_and_an_interrupted_run_leaves_nothing(emulate):
    endless = ["gtc-laptop", "--shrink=20", "--set=workload.steps=50000", "--set=clients=2"]
    command = emulate(*endless, "--provider=shm", "-o", "out")
    wait_until(Path("out/.dartio-partial/scratch/files/diagnostics/4/0").exists, command)
    server, project = find_server("out")
    _, *check = json.loads(docker("inspect", server))[0]["Config"]["Healthcheck"]["Test"]
    docker("exec", server, *check)

    daemon = "next(p for p in psutil.process_iter(['cmdline']) if '--join' in p.info['cmdline'])"
    docker("exec", server, "python3", "-c", f"import psutil; {daemon}.suspend()")
    assert subprocess.run(["docker", "exec", server, *check]).returncode == 1

    command.send_signal(signal.SIGINT)
    assert command.communicate()[1].endswith("dartio: interrupted\n")
    assert not Path("out").exists()
    assert not leftovers(project)
