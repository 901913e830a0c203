"""These tests need a Docker engine. .ci/compose.sh brings its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dartio_testbed.emulation.launchers.compose import engine_trouble

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _engine(tmp_path, monkeypatch):
    if trouble := engine_trouble():
        (pytest.fail if os.environ.get("DARTIO_REQUIRE_ENGINES") == "1" else pytest.skip)(trouble)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the checkout as the current directory. Its owner is no user of the image."""
    made = shutil.ignore_patterns(".git", ".venv", ".*_cache", "build", "results")
    shutil.copytree(CHECKOUT, tmp_path, symlinks=True, ignore=made, dirs_exist_ok=True)
    if os.getuid() == 0:
        os.chown(tmp_path, 4321, 4321)
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", f"dartio-test-{os.getpid()}")
    yield tmp_path
    down = ["docker", "compose", "--profile", "*", "down", "--volumes", "--timeout", "0"]
    subprocess.run(down, capture_output=True, check=True)


@pytest.fixture
def emulate():
    """Starts `dartio emulate --on compose`, and interrupts it if the test leaves it running."""
    started = []

    def emulate(*arguments):
        command = [sys.executable, "-m", "dartio_testbed", "emulate", "--on=compose", *arguments]
        started.append(subprocess.Popen(command, text=True, stderr=subprocess.PIPE))
        return started[-1]

    yield emulate
    for process in started:
        if process.poll() is None:
            process.terminate()
            process.communicate()
