"""Runs the probes on the real runtime, and writes what they found as a platform file."""

import platform
import shutil
import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from dartio_analysis import units
from dartio_analysis.operators import Per
from dartio_analysis.results import Result

from ..errors import InputError
from ..output import check_yaml_output, scratch_beside
from ..processes import cores
from ..scenario.schema import Scenario
from ..terminal import plain_console, two_columns
from .emulate import LOCAL_PROVIDER, emulate
from .launchers.local import Local
from .local_probes import LOCAL_PROBES, LOCAL_SOURCES, LocalProbe, LocalReadings
from .operator_probes import Measurement, check_sample, measure_operators
from .probes import PROBES, SOURCES, Figures, Probe, Readings

_HEADING = "# Measured by dartio calibrate"
_SOURCES = SOURCES | LOCAL_SOURCES


def calibrate(
    path: Path, provider: str, rounds: int, sample: Path | None = None, on: type[Local] = Local
) -> None:
    if provider.lower() == LOCAL_PROVIDER:
        raise InputError(
            f"--provider {provider}: a local server is always measured; leave this out, or name "
            "the provider of staging nodes, such as tcp or shm"
        )
    if not shutil.which("taskset"):
        raise InputError("needs taskset, to put a rank on its server's core; install util-linux")
    if sample:
        check_sample(sample)
    check_yaml_output(path, "calibration", lambda content: _HEADING.encode() in content)
    with scratch_beside(path) as scratch:
        figures = _measure(provider, rounds, scratch, on)
        operators = [*measure_operators(sample, scratch, rounds)]
        staged = scratch / "platform.yaml"
        staged.write_text(_platform_file(figures, operators, provider, rounds), encoding="utf-8")
        staged.replace(path)

    console = plain_console()
    console.print(f"This machine, measured over {provider}", style="bold")
    console.print(two_columns(figures))
    for operator in operators:
        cost = _operator_in_words(operator)
        console.print(f"{operator.name}: {cost['rate']}, ratio {cost['ratio']}; {operator.source}")
    console.print(f"Platform: {path}\n", soft_wrap=True)


def to_calibrated(path: Path, scenario: Scenario) -> list[str]:
    """The settings that predict an emulation, which imposes only the uplink and the ratio."""
    codecs = [(name, cost) for name, cost in scenario.operators if cost.per == Per.BLOCK]
    reachable = scenario.platform.destination.is_reachable
    return [
        f"platform={path}",
        *(f"platform.operators.{name}.ratio={cost.ratio:g}%" for name, cost in codecs),
        f"platform.uplink={units.exact_rate(scenario.platform.uplink)}",
        "platform.sources.uplink=imposed by the emulation",
        *(["platform.destination.direct=true"] if reachable else []),
    ]


def _measure(provider: str, rounds: int, scratch: Path, on: type[Local]) -> dict[str, str]:
    readings = Readings({probe: [] for probe in PROBES})
    local_readings = LocalReadings({probe: [] for probe in LOCAL_PROBES})
    # In turns, so that a passing disturbance spoils at most one run of each probe.
    for _ in range(rounds):
        for probe, runs in readings.runs.items():
            runs.append(_run(probe, provider, scratch, on))
        for local_probe, runs in local_readings.runs.items():
            runs.append(_run(local_probe, LOCAL_PROVIDER, scratch, on))
    words = _in_words(readings.figures()) | _in_words(local_readings.figures())
    return {key: words[key] for key in _SOURCES}


def _run(probe: Probe | LocalProbe, provider: str, scratch: Path, on: type[Local]) -> Result:
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        return emulate(on(probe.scenario(), provider, Path(directory), Path(directory, "files")))


def _in_words(figures: Figures) -> dict[str, str]:
    words = {key: units.rounded_rate(rate) for key, rate in figures.bytes_per_s.items()}
    return words | {key: units.rounded_seconds(cost_s) for key, cost_s in figures.seconds.items()}


def _operator_in_words(operator: Measurement) -> dict[str, str]:
    ratio = units.rounded_percent(operator.ratio_pct)
    return {"rate": units.rounded_rate(operator.bytes_per_s), "ratio": ratio}


def _platform_file(
    figures: dict[str, str], operators: list[Measurement], provider: str, rounds: int
) -> str:
    values: dict[str, Any] = {"topology": "star"}
    sources = {"topology": "assumed; every process is on one machine"}
    for key, figure in figures.items():
        section, _, name = key.rpartition(".")
        if section:  # which has one source for all its figures
            values.setdefault(section, {})[name] = figure
            sources[section] = f"{sources.get(section, 'measured')}; {name} is {_SOURCES[key]}"
        else:
            values[name], sources[name] = figure, f"measured; {_SOURCES[key]}"
    values["destination"]["direct"] = False  # one machine has no uplink for each of its ranks
    values["server_cores"] = cores()
    sources["server_cores"] = "counted; here the clients and the receiver use them too"
    if operators:
        values["operators"] = {each.name: _operator_in_words(each) for each in operators}
        alike = groupby(operators, lambda operator: operator.source)
        told = (f"{', '.join(each.name for each in these)}: {how}" for how, these in alike)
        sources["operators"] = f"measured; {'; '.join(told)}"
    machine = f"{cores()} cores ({platform.machine()})"
    heading = f"{_HEADING} over {provider}, on {machine}, with --rounds {rounds}.\n"
    return heading + yaml.safe_dump(values | {"sources": sources}, sort_keys=False, width=100)
