"""Turns a periodicity into a checked scenario, and writes it with its assumptions as comments."""

import re
import tempfile
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from dartio_analysis import units
from dartio_analysis.units import counted

from ..errors import InputError
from ..output import check_yaml_output, scratch_beside, writing
from ..scenario import PLATFORMS, shipped
from ..scenario.loading import load
from ..scenario.schema import Scenario
from ..terminal import plain_console
from .periodicity import LONGEST_STEP_S, Periodicity

_HEADING = "# Inferred by dartio"


@dataclass(frozen=True)
class Choice:
    """A value for a scenario's key, and the flag that an error about it should name."""

    flag: str
    value: str


@dataclass(frozen=True)
class InferredScenario:
    scenario: Scenario
    notes: list[str]

    def with_comments(self, text: str) -> str:
        heading = f"{_HEADING}. What the recording did not say, or a scenario cannot:"
        return "\n".join([heading, *(f"# {line}" for line in self._bullets(98)), text])

    def save(self, path: Path, platform: str) -> None:
        """Names the platform rather than copying it, so that the file stays short."""
        values = self.scenario.model_dump(exclude_unset=True, exclude_none=True)
        is_shipped = platform.lower() in shipped(PLATFORMS) and not Path(platform).is_file()
        values["platform"] = platform if is_shipped else str(Path(platform).expanduser().absolute())
        text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=100)
        with writing(path), scratch_beside(path) as scratch:
            (scratch / path.name).write_text(self.with_comments(text), encoding="utf-8")
            (scratch / path.name).replace(path)
        console = plain_console()
        console.print(f"{self.scenario.name}: {in_words(self.scenario)}", style="bold")
        for line in [*self._bullets(80), f"Scenario: {path}"]:
            console.print(line, soft_wrap=True)

    def _bullets(self, width: int) -> list[str]:
        wrapper = textwrap.TextWrapper(width, "- ", "  ", break_on_hyphens=False)
        return [line for note in self.notes for line in wrapper.wrap(printable(note))]


def check_output(path: Path) -> None:
    check_yaml_output(path, "import", lambda content: content.startswith(_HEADING.encode()))


def infer_scenario(
    name: str,
    source: str,
    periodicity: Periodicity,
    choices: Mapping[str, Choice],
    notes: list[str],
) -> InferredScenario:
    """`choices` are by dotted key, and name the platform."""
    values = {
        "name": printable(name)[:100].strip() or "replay",
        "source": printable(source)[:500],
        "clients": periodicity.clients,
        "workload": _workload(periodicity),
    }
    scenario, notes = _load(values, choices), [*periodicity.notes, *notes]
    size_bytes = min(round(periodicity.communicate_s * scenario.platform.node_bandwidth), 2**46)
    if size_bytes:
        communication = {"communication": {"size": units.rounded_size(size_bytes)}}
        scenario = _load(values | {"workload": _workload(periodicity) | communication}, choices)
        notes.append(
            "Communication is a ring of messages that take the recorded "
            f"{units.rounded_seconds(periodicity.communicate_s)} a step on this platform."
        )
    return InferredScenario(scenario, notes)


def in_words(scenario: Scenario) -> str:
    workload = scenario.workload
    outputs = ", ".join(
        f"{output.name} {units.rounded_size(output.size)} every {output.every:,}"
        for output in workload.outputs
    )
    step = units.rounded_seconds(workload.compute / units.NS_PER_S)
    clients, steps = counted(scenario.clients, "client"), counted(workload.steps, "step")
    return f"{clients}, {steps} of {step}; {outputs}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _workload(periodicity: Periodicity) -> dict[str, Any]:
    compute_s = min(max(float(f"{periodicity.compute_s:.4g}"), 1e-6), LONGEST_STEP_S)
    return {
        "steps": periodicity.steps,
        "compute": units.exact_duration(round(compute_s * units.NS_PER_S)),
        "jitter": f"{periodicity.jitter_pct}%",
        "outputs": [
            {"name": output.name, "size": f"{output.size_bytes} B", "every": output.every}
            for output in periodicity.outputs
        ],
    }


def _load(values: dict[str, Any], choices: Mapping[str, Choice]) -> Scenario:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(values, file)
        try:
            return load(file.name, [f"{key}={choice.value}" for key, choice in choices.items()])
        except InputError as error:
            message = re.sub(rf"{re.escape(file.name)}(:\d+)?", "the recording", str(error))
    for key, choice in choices.items():
        message = message.replace(f"--set {key}=", f"{choice.flag} ")
    raise InputError(message)
