import subprocess
import sys

import pytest
from typer.main import get_command

from dartio_analysis.results import Result
from dartio_testbed.cli.app import app


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dartio():
    """Runs a command in this process, which saves each test a second of imports."""

    def dartio(*arguments):
        get_command(app).main(list(map(str, arguments)), standalone_mode=False)

    return dartio


@pytest.fixture
def run(dartio, tmp_path):
    """Runs `simulate` or `emulate`, with settings as keywords, and reads the result."""

    def run(command, scenario, *options, output="out", **settings):
        changes = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        dartio(command, scenario, "-o", output, *options, *changes)
        return Result.read(tmp_path / output)

    return run


@pytest.fixture
def spawn():
    """Starts the command as a user would, and kills it if the test leaves it running."""
    started = []

    def spawn(*arguments):
        command = [sys.executable, "-m", "dartio_testbed", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield spawn
    for process in started:
        process.kill()
        process.communicate()
