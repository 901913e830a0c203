"""The programs of --follower, which read the command's steps while it writes them."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import InputError
from ..processes import dies_with_parent

_START_UP = "60s"  # an interpreter and its imports may take longer than a short simulation
_SHELL_WORDS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


def check(commands: Sequence[Sequence[str]]) -> None:
    for command in commands:
        named = f"--follower {shlex.quote(shlex.join(command))}"
        if not command or not shutil.which(command[0]):
            raise InputError(f"{named}: no such program, or it is not executable")
        if operator := next((word for word in command if word in _SHELL_WORDS), None):
            raise InputError(f"{named}: no shell reads it, so for {operator} use sh -c")


class Followers:
    def __init__(self, commands: Sequence[Sequence[str]], scratch: Path) -> None:
        self._commands = commands
        self._writers_running = scratch / "running"
        self._processes: list[subprocess.Popen[bytes]] = []

    def server_flags(self, given: Sequence[str]) -> list[str]:
        """Those of the user come after these, and so win."""
        prunes = any(flag.partition("=")[0] == "--keep" for flag in given)
        return ["--await-followers", _START_UP] if self._commands and prunes else []

    def start(self, contact: Path) -> None:
        """They are neither traced nor intercepted: the summary is about the command."""
        self._writers_running.touch()
        for command in self._commands:
            environment = os.environ | {
                "DARTIO_CONTACT": str(contact),
                "DARTIO_RUN": secrets.token_hex(16),
                "DARTIO_FOLLOW_WHILE": str(self._writers_running),
            }
            try:
                self._processes.append(
                    subprocess.Popen(
                        command,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        preexec_fn=dies_with_parent(),
                    )
                )
            except OSError as error:
                raise InputError(f"{command[0]}: cannot run it: {error.strerror}") from None

    def include(self, process: psutil.Process) -> bool:
        """What a follower leaves running has lost its parent, but keeps its environment."""
        if process.pid in self.running():
            return True
        with suppress(psutil.Error):
            return process.environ().get("DARTIO_FOLLOW_WHILE") == str(self._writers_running)
        return False

    def tell_of_the_end(self) -> None:
        self._writers_running.unlink()

    def running(self) -> list[int]:
        """Their process ids."""
        return [process.pid for process in self._processes if process.poll() is None]

    def faults(self) -> list[str]:
        return [
            f"the follower {shlex.join(command)} {_in_words(process.returncode)}"
            for command, process in zip(self._commands, self._processes, strict=True)
            if process.poll()
        ]


def _in_words(status: int) -> str:
    return f"ended with status {status}" if status > 0 else f"ended: {signal.strsignal(-status)}"
