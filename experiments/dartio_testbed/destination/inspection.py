"""Runs dartio-inspect, which reads a destination and prints a line of JSON for each finding."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..processes import failure_of, find_program

Finding = dict[str, Any]


class FaultsFoundError(Exception):
    """dartio-inspect ran to its end, and not every file is intact."""


def inspect(directory: Path, *arguments: str) -> Iterator[Finding]:
    command = [find_program("dartio-inspect"), f"--dir={directory}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        try:
            for line in process.stdout:
                yield json.loads(os.fsdecode(line))
            stderr, status = process.stderr.read(), process.wait()
        finally:
            process.kill()
    if status == 1 and not stderr.strip():
        raise FaultsFoundError
    if status:
        raise failure_of("dartio-inspect", status, stderr)


def printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
