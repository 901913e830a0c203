"""Goodput on the real runtime: the job is killed again and again, and what it saved is counted."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dartio_analysis.units import NS_PER_S
from dartio_analysis.validation import Life

from ..errors import RunError
from ..processes import Supervisor
from ..scenario.schema import Scenario
from ..terminal import ProgressBar
from .emulate import Emulation
from .launchers.local import Local


def lifetimes_s(mtbf_s: float, count: int) -> list[float]:
    """The means of equally likely slices of the exponential distribution. So few random draws
    would differ from it by more than the model does."""

    def beyond(chance: float) -> float:
        return chance * (1 - math.log(chance)) if chance else 0

    return [mtbf_s * count * (beyond((k + 1) / count) - beyond(k / count)) for k in range(count)]


def lives(scenario: Scenario, count: int, scratch: Path) -> Iterator[Life]:
    for lifetime_s in lifetimes_s(scenario.mtbf_s, count):
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            yield _live(
                Local(scenario, "tcp", Path(directory), Path(directory, "files")), lifetime_s
            )


def _live(launcher: Local, lifetime_s: float) -> Life:
    """A life begins with the restart's read. Starting the programs is recovery, and not counted."""
    scenario = launcher.scenario
    launcher.files.mkdir()
    with ProgressBar(scenario.name, 1) as bar, Supervisor(launcher.scratch) as programs:
        run = Emulation(launcher, programs, bar)
        run.prepare_restart()
        lived_s = run.run_until_killed([*run.start_receiver(), *run.start_servers()], lifetime_s)
        if steps := saved_steps(scenario, launcher.files):
            run.verify(steps)
    if steps + scenario.checkpoint.every > scenario.workload.steps:
        raise RunError(f"{scenario.name}: ended before it was killed; raise workload.steps")
    return Life(lived_s=lived_s, saved_s=steps * scenario.workload.compute / NS_PER_S)


def saved_steps(scenario: Scenario, files: Path) -> int:
    """Up to the first checkpoint of which some rank's file is not committed."""
    checkpoint, steps = scenario.checkpoint, 0
    while all(
        (files / checkpoint.name / str(steps + checkpoint.every) / str(rank)).exists()
        for rank in range(scenario.clients)
    ):
        steps += checkpoint.every
    return steps
