"""Runs many scenarios in dartio-model, one on each core."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import psutil

from dartio_analysis.results import Result

from ..errors import RunError
from ..processes import Supervisor, cores
from ..scenario.schema import Scenario
from ..terminal import ProgressBar
from .model_input import NEVER_S, Json, model_input
from .simulate import read_result, start_model

_POLL_S = 0.005

Digest = TypeVar("Digest")


class Batch:
    def __init__(
        self, scratch: Path, bar: ProgressBar, fidelity: str, run_memory_bytes: int
    ) -> None:
        """Fewer cores are used if the memory would not hold a run on each."""
        self._scratch, self._bar, self._fidelity = scratch, bar, fidelity
        room = psutil.virtual_memory().available // max(1, run_memory_bytes)
        self._width = max(1, min(cores(), room))
        self._finished = 0

    def run(
        self,
        scenarios: Sequence[Scenario],
        digest: Callable[[Result], Digest],
        activity: str,
        *,
        timeline: bool = True,
    ) -> list[Digest]:
        """Only each result's digest is kept, because a result has a row for every client."""
        waiting = deque(enumerate(scenarios))
        running: dict[int, _Run] = {}
        digests: dict[int, Digest] = {}
        with ExitStack() as cleanup:
            while waiting or running:
                ended = {index: run for index, run in running.items() if run.has_ended()}
                running = {index: run for index, run in running.items() if index not in ended}
                while waiting and len(running) < self._width:
                    index, scenario = waiting.popleft()
                    values = model_input(scenario, self._fidelity, compared=timeline)
                    values |= {} if timeline else {"timeline_interval_s": NEVER_S}
                    running[index] = _Run(scenario, values, self._scratch, cleanup)
                for index, run in ended.items():
                    digests[index] = digest(run.collect())
                    self._finished += 1
                self._bar.show(activity, self._finished)
                time.sleep(0 if ended else _POLL_S)
        return [digests[index] for index in range(len(scenarios))]


class _Run:
    def __init__(self, scenario: Scenario, values: Json, scratch: Path, stack: ExitStack) -> None:
        self._scenario = scenario
        self._cleanup = stack.enter_context(ExitStack())
        self._directory = Path(tempfile.mkdtemp(dir=scratch))
        self._cleanup.callback(shutil.rmtree, self._directory, ignore_errors=True)
        programs = self._cleanup.enter_context(Supervisor(self._directory))
        self._model = start_model(programs, values, self._directory, self._directory)

    def has_ended(self) -> bool:
        return not self._model.running

    def collect(self) -> Result:
        with self._cleanup:
            if failure := self._model.failure():
                raise RunError(failure)
            return read_result(self._scenario, self._directory)
