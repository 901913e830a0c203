"""Starts the dartio programs, watches them, and sees to it that none outlives this process."""

import ctypes
import os
import shutil
import signal
import subprocess
import sysconfig
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from .errors import InputError, RunError
from .interrupts import uninterrupted

START_TIMEOUT_S = 120
_POLL_S = 0.02
_GRACE_S = 1.0
_STDERR_LINES = 20
_PR_SET_PDEATHSIG = 1


def cores() -> int:
    return len(os.sched_getaffinity(0))


def find_program(name: str) -> str:
    """Prefers the programs installed with this package, whose environment may not be active."""
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if not path:
        raise RunError(f"{name} is not installed; run ./run setup, or install dartio again")
    return path


def environment_without_options() -> dict[str, str]:
    """An experiment alone decides its run, whatever options the user's shell exports."""
    return {key: value for key, value in os.environ.items() if not key.startswith("DARTIO_")}


def run_to_end(program: str, *arguments: object) -> str:
    """Returns its output. It has no supervisor, whose polling is too coarse for a short run."""
    ended = subprocess.run(
        [find_program(program), *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=environment_without_options(),
        preexec_fn=dies_with_parent(),
        check=False,
    )
    if ended.returncode:
        raise RunError(ended.stderr.strip() or f"{program} ended with status {ended.returncode}")
    return ended.stdout


def failure_of(program: str, status: int, stderr: bytes) -> InputError | RunError:
    """The program's own message as this command's, with the same exit status."""
    message = os.fsdecode(stderr).removeprefix(f"{program}: ").strip()
    kind = InputError if status == 2 else RunError
    return kind(message or f"{program} ended with status {status}")


class Process:
    """One program. Its output goes to files, so that it never blocks on a full pipe.

    A server with `--lifeline` heeds no signal. It drains when its input ends, as that does with
    this process too.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        environment: Mapping[str, str],
        *,
        daemon: bool,
    ) -> None:
        self.name = name
        self.may_exit = not daemon
        self.may_be_killed = False
        self._has_lifeline = daemon and "--lifeline" in command
        self._stdout, self._stderr = log.with_suffix(".out"), log.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                env=environment_without_options() | dict(environment),
                process_group=0,  # Ctrl-C reaches this process only, which ends the others
                preexec_fn=None if self._has_lifeline else dies_with_parent(),
            )

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    @property
    def status(self) -> int | None:
        return self._popen.poll()

    @property
    def last_line(self) -> str:
        """The last whole line on its standard output."""
        with self._stdout.open("rb") as stdout:
            stdout.seek(max(0, self._stdout.stat().st_size - 256))
            return ["", *stdout.read().decode(errors="replace").split("\n")][-2]

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def steps_done(self) -> int:
        word, _, step = self.last_line.partition(" ")
        return int(step) if word == "step" else 0

    def start_steps(self) -> None:
        assert self._popen.stdin
        with suppress(BrokenPipeError):  # check() says why it has gone
            self._popen.stdin.write(b"start\n")

    def terminate(self) -> None:
        self.may_exit = True
        if self._has_lifeline:
            assert self._popen.stdin
            self._popen.stdin.close()
        else:
            self._popen.terminate()

    def crash(self) -> None:
        """A SIGKILL that is no failure of the run. It does not wait, so many can die at once."""
        self.may_be_killed = True
        self._popen.kill()

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()
        assert self._popen.stdin
        self._popen.stdin.close()
        if not psutil.pid_exists(self._popen.pid):  # or its id has passed to a stranger
            for leftover in _shm_files(self._popen.pid):
                leftover.unlink(missing_ok=True)

    def failure(self) -> str | None:
        status = self._popen.poll()
        if status is None or (status == 0 and self.may_exit):
            return None
        if status == -signal.SIGKILL and self.may_be_killed:
            return None
        how = f"exited with status {status}"
        if status < 0:
            how = f"ended on signal {-status} ({signal.strsignal(-status)})"
        return self.with_stderr(how)

    def with_stderr(self, what: str) -> str:
        lines = self.stderr.splitlines()[-_STDERR_LINES:]
        return "\n    ".join([f"{self.name} {what}", *lines])


def has_exited(process: Process) -> bool:
    return not process.running


class Supervisor:
    """Owns the processes of one run. If one fails, so does the run, and the others are ended."""

    def __init__(self, log_directory: Path) -> None:
        self._log_directory = log_directory
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A daemon drains on the first SIGTERM and exits on the second.
        with uninterrupted():
            deadline = time.monotonic() + _GRACE_S
            while any(p.running for p in self._processes) and time.monotonic() < deadline:
                for process in self._processes:
                    process.terminate()
                time.sleep(_POLL_S)
            for process in self._processes:
                process.kill()

    def start(
        self,
        program: str,
        arguments: Sequence[object],
        *,
        environment: Mapping[str, str] | None = None,
        daemon: bool = False,
        through: Sequence[object] = (),
    ) -> Process:
        """`through` is a command that runs the rest of its arguments, as `srun` does."""
        command = [*map(str, through), find_program(program), *map(str, arguments)]
        name = Path(program).name
        log = self._log_directory / f"{name}-{len(self._processes)}"
        with uninterrupted():
            self._processes.append(Process(name, command, log, environment or {}, daemon=daemon))
        return self._processes[-1]

    def wait_for(
        self,
        processes: Sequence[Process],
        done: Callable[[Process], bool] = has_exited,
        *,
        on_poll: Callable[[], None] = lambda: None,
        timeout_s: float = float("inf"),
    ) -> None:
        deadline = time.monotonic() + timeout_s
        while True:
            late = [process for process in processes if not done(process)]
            if failures := [text for process in self._processes if (text := process.failure())]:
                raise RunError("\n".join(failures[:3]))
            on_poll()
            if not late:
                return
            if time.monotonic() > deadline:
                raise RunError(late[0].with_stderr(f"did not respond within {timeout_s:g} s"))
            time.sleep(_POLL_S)

    def wait_for_contacts(
        self, contacts: Mapping[Process, Path], on_poll: Callable[[], None] = lambda: None
    ) -> None:
        """A daemon writes its contact file once it is ready."""
        self.wait_for(
            list(contacts),
            lambda p: contacts[p].exists(),
            on_poll=on_poll,
            timeout_s=START_TIMEOUT_S,
        )


def _shm_files(pid: int) -> list[Path]:
    """The shm provider's endpoints, which outlive a killed process. See fabric/shm.c."""
    pid_namespace = Path("/proc/self/ns/pid").stat().st_ino
    return list(Path("/dev/shm").glob(f"dartio-{pid_namespace:x}-{pid}-*"))


def dies_with_parent() -> Callable[[], None]:
    """Has the kernel kill the child if this process dies with no chance to clean up."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return in_child
