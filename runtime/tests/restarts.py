"""What a restart would find after a kill of checkpoints.f90 or bp5_steps.c.

Each check raises BadRestartError unless a killed plain run could have left the directory so.
"""

import struct
import subprocess

from mpi_jobs import RANKS
from rig import PATIENCE_S

VALUES = 40_000  # of each rank and step: enough for bulk writes, which may land side by side


class BadRestartError(AssertionError):
    pass


def insist(holds, complaint):
    if not holds:
        raise BadRestartError(complaint)


def contents(path):
    return path.read_bytes() if path.exists() else None


def marked_step(directory):
    """None for an empty marker, which a kill between its truncation and its write leaves."""
    text = contents(directory / "latest")
    insist(text is not None, "the marker has gone")
    return int(text) if text else None


def turn(step):
    return "odd" if step % 2 else "even"


def record(data):
    """As gfortran writes an unformatted one."""
    return struct.pack("i", len(data)) + data + struct.pack("i", len(data))


class Checkpoints:
    """The files of checkpoints.f90."""

    folders = ("even", "odd", "steps")

    def __init__(self, directory, mode):
        self.directory, self.mode = directory, mode

    def globs(self, marker_matches):
        return "part.*:latest*" if marker_matches else "part.*"

    def has_marker(self):
        return any(self.directory.glob("latest.[0-9]*")) or (self.directory / "latest").exists()

    def path(self, step, rank):
        name = f"steps/part.{step}" if self.mode == "numbered" else f"{turn(step)}/part"
        return self.directory / f"{name}.{rank}"

    def holds(self, step, rank):
        particles = struct.pack("d", 100 * step + rank) * VALUES
        whole = record(struct.pack("ii", step, rank)) + record(particles)
        return contents(self.path(step, rank)) == whole

    def first_step_in(self, name):
        head = contents(self.directory / name / "part.0") or b""
        return int.from_bytes(head[4:8], "little")

    def check_step(self, step):
        wrong = [rank for rank in range(RANKS) if not self.holds(step, rank)]
        insist(not wrong, f"the marker stands for step {step}, which ranks {wrong} lack")

    def check(self):
        """Returns the newest step that is marked."""
        if self.mode == "numbered":
            steps = sorted(int(path.suffix[1:]) for path in self.directory.glob("latest.*"))
            insist(steps, "every marker has gone")
        elif step := marked_step(self.directory):
            steps = [step]
        else:
            insist(self.mode != "rename", "an empty marker was renamed")
            newest = max(self.first_step_in("even"), self.first_step_in("odd"))
            steps = [newest - 1, newest] if newest > 1 else [1]
        for step in steps:
            self.check_step(step)
        return steps[-1]

    def lacks(self, step, rank):
        return not self.holds(step, rank)


def bp5_line(step):
    return " ".join(f"{VALUES}*{100 * step + rank}" for rank in range(RANKS))


def read_bp5(program, path):
    """What ADIOS2 reads there, a line for each step, or None if it reports an error."""
    command = program.given("read", path).command
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    return done.stdout.splitlines() if done.returncode == 0 else None


class Bp5Steps:
    """The files of bp5_steps.c. ADIOS2's own marker is its index."""

    folders = ()

    def __init__(self, directory, mode, program):
        self.directory, self.mode, self.program = directory, mode, program
        self.readable = set()

    def globs(self, marker_matches):
        return "*.bp:latest" if marker_matches else "data.*"

    def has_marker(self):
        return (self.directory / "latest").exists()

    def check_series(self):
        lines = read_bp5(self.program, self.directory / "series.bp")
        insist(lines, "the series cannot be read")
        for step, line in enumerate(lines, 1):
            insist(line == bp5_line(step), f"step {step} reads as {line[:200]}")
            self.readable.add(step)

    def check_reused(self, name):
        """A file that is being rewritten may be unreadable, but not wrong."""
        for line in read_bp5(self.program, self.directory / name) or []:
            step = int(float(line.split()[0].split("*")[1])) // 100
            insist(line == bp5_line(step), f"{name} reads as {line[:200]}")
            self.readable.add(step)

    def check(self):
        """Returns the newest step that is marked."""
        if self.mode == "series":
            self.check_series()
        else:
            self.check_reused("even.bp")
            self.check_reused("odd.bp")
        step = marked_step(self.directory) or max(self.readable, default=1)
        insist(step in self.readable, f"the marker stands for step {step}, which cannot be read")
        return step

    def lacks(self, step, _rank):
        return step not in self.readable
