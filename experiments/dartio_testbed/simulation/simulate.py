"""Runs a scenario in dartio-model."""

import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dartio_analysis.metrics import ModelRun
from dartio_analysis.results import Result, read_activity

from ..errors import InputError, warn
from ..output import claim
from ..processes import Process, Supervisor
from ..scenario.loading import dump
from ..scenario.schema import Scenario
from ..terminal import ProgressBar
from .cost import Estimate, refuse_if_too_costly, warning
from .failures import with_goodput
from .model_input import Json, model_input, rough_makespan_s

MAX_BYTES = 10**18
MAX_SIMULATED_DAYS = 365

_PLATFORM_HEAD_BYTES = 2**20


def check_limits(scenario: Scenario, fidelity: str = "auto") -> Estimate:
    """Refuses a scenario that is too large for the model or for this machine."""
    _check_counters(scenario)
    _check_platform_file(scenario)
    cost = estimate(scenario, fidelity)
    refuse_if_too_costly(scenario, fidelity, cost)
    return cost


def start_model(programs: Supervisor, values: Json, scratch: Path, *flags: object) -> Process:
    input_file = scratch / "input.json"
    input_file.write_text(json.dumps(values))
    return programs.start("dartio-model", [input_file, *flags])


def estimate(scenario: Scenario, fidelity: str = "auto") -> Estimate:
    with tempfile.TemporaryDirectory() as scratch, Supervisor(Path(scratch)) as programs:
        model = start_model(programs, model_input(scenario, fidelity), Path(scratch), "--estimate")
        programs.wait_for([model])
        return Estimate.model_validate_json(model.last_line)


def _check_platform_file(scenario: Scenario) -> None:
    """Not at loading, since a result must still open when its platform file is gone."""
    if path := scenario.platform.simgrid:
        try:
            with Path(path).open("rb") as file:
                is_xml = b"<platform" in file.read(_PLATFORM_HEAD_BYTES)
        except OSError as error:
            raise InputError(f"platform.simgrid: {path}: {error.strerror}") from None
        # SimGrid would run a file named *.so as a program.
        if not is_xml or not path.endswith(".xml"):
            raise InputError(f"platform.simgrid: {path}: is not a SimGrid platform in a .xml file")


def _check_counters(scenario: Scenario) -> None:
    makespan_s = scenario.least_restart_s(scenario.staging.servers) + rough_makespan_s(scenario)
    limits = [
        (scenario.total_bytes, MAX_BYTES, "bytes", "lower clients or workload.steps"),
        (math.ceil(makespan_s / 86400), MAX_SIMULATED_DAYS, "simulated days",
         "check the units of the platform's rates, or lower workload.steps"),
    ]  # fmt: skip
    for amount, limit, what, remedy in limits:
        if amount > limit:
            raise InputError(
                f"{scenario.name}: comes to {amount:,} {what}, and the model's limit is "
                f"{limit:,}; with --set, {remedy}"
            )


def run(scenario: Scenario, directory: Path, fidelity: str = "auto") -> Result:
    """Simulates, and leaves the result in `directory`."""
    check_limits(scenario, fidelity)
    with claim(directory) as output:
        result = simulate(scenario, output.scratch, fidelity)
        output.publish(result)
    return result


def simulate(scenario: Scenario, scratch: Path, fidelity: str = "auto") -> Result:
    if slow := warning(scenario, fidelity, check_limits(scenario, fidelity)):
        warn(slow)
    with (
        ProgressBar(scenario.name, scenario.workload.steps) as bar,
        Supervisor(scratch) as programs,
    ):
        model = start_model(
            programs, model_input(scenario, fidelity), scratch, scratch, "--progress"
        )
        programs.wait_for([model], on_poll=lambda: bar.show("simulating", model.steps_done))
    return read_result(scenario, scratch)


def direct_slowdown_pct(scenario: Scenario) -> float:
    """Of the same run without dartio."""
    with tempfile.TemporaryDirectory() as scratch:
        slowdown_pct = simulate(scenario.direct(), Path(scratch)).summary.slowdown_pct
    assert slowdown_pct is not None
    return slowdown_pct


def read_result(scenario: Scenario, scratch: Path) -> Result:
    clients, timeline = (pd.read_csv(scratch / name) for name in ("clients.csv", "timeline.csv"))
    run = ModelRun.model_validate_json((scratch / "run.json").read_bytes())
    result = Result.from_tables(dump(scenario), clients, timeline, run)
    summary = with_goodput(result.summary, scenario)
    return replace(result, summary=summary, activity=read_activity(scratch))
