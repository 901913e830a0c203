"""The `plan` section of a Snakemake config file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..scenario.config_section import ConfigSection
from ..scenario.document import read_file
from ..scenario.loading import dump
from .campaign import confirm_seconds, load_campaign

SECTION = "plan"
NEEDED = (
    "give --configfile a file such as\n"
    "    plan:\n"
    "      scenario: campaign.yaml\n"
    "      set:\n"
    "        failures.mtbf: 4 h"
)

_KEYS = ("scenario", "set", "confirm_limit")


@dataclass(frozen=True)
class PlanConfig:
    arguments: list[str]  # of `dartio plan`, but for -o
    scenario_yaml: str  # resolved, and so changed by a change to any file that it draws on


def read(files: Sequence[Path]) -> PlanConfig | None:
    """Of the last file that holds a plan. Raises InputError unless its scenario is valid."""
    file = next((file for file in reversed(files) if SECTION in read_file(file).values), None)
    if file is None:
        return None
    section = ConfigSection(file, SECTION, _KEYS)
    reference, settings = section.scenario(), section.settings()
    try:
        confirm_s = confirm_seconds(section.text("confirm_limit"))
    except ValueError as error:
        raise section.error(("confirm_limit",), str(error)) from None
    try:
        scenario = load_campaign(reference, settings)
    except InputError as error:
        raise section.reworded(error) from None
    options = [f"--confirm-limit={confirm_s}s", *(f"--set={setting}" for setting in settings)]
    return PlanConfig([*options, "--", reference], dump(scenario))
