"""What the benchmarks share: their programs, and processes that end when they should."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from dartio_testbed.errors import RunError
from dartio_testbed.processes import environment_without_options

ROOT = Path(__file__).resolve().parents[2]
_PATIENCE_S = 120

Command = Sequence[object]


class CannotRunError(Exception):
    """This machine lacks something. That is no fault of a contender's."""


@cache
def programs(target: str) -> Path:
    """Those of $DARTIO_BUILD_DIR as they are, or else a fresh build of this CMake target."""
    if "DARTIO_BUILD_DIR" in os.environ:
        return Path(os.environ["DARTIO_BUILD_DIR"]).resolve() / "bin"
    build = ROOT / "build/test"
    for arguments in (
        ["-S", str(ROOT), "-B", str(build), "-G", "Ninja", "-DDARTIO_TESTS=ON"],
        ["--build", str(build), "--target", target],
    ):
        cmake = subprocess.run(["cmake", *arguments], stdout=subprocess.PIPE, text=True)
        if cmake.returncode != 0:
            raise SystemExit(cmake.stdout)
    return build / "bin"


@contextmanager
def started(
    command: Command, environment: Mapping[str, str] | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """The process is killed when the block ends or this one dies. Ctrl-C does not reach it."""
    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *map(str, command)],
        env=environment_without_options() | dict(environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: "subprocess.Popen[str]", patience_s: float = _PATIENCE_S) -> str:
    """Returns its output, or raises its last words."""
    try:
        output, complaints = process.communicate(timeout=patience_s)
    except subprocess.TimeoutExpired:
        raise RunError(f"a program did not end within {patience_s} s") from None
    if process.returncode != 0:
        raise RunError(
            " ".join(complaints.splitlines()[-3:]) or f"exit status {process.returncode}"
        )
    return output


def run(command: Command, environment: Mapping[str, str] | None = None) -> str:
    with started(command, environment) as process:
        return finish(process)


def await_ready(process: "subprocess.Popen[str]", ready: Callable[[], bool]) -> None:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline_s:
            process.kill()
            finish(process)
            raise RunError("a program ended before it was ready")
        time.sleep(0.005)
