"""From a name or path and the command line's changes to a checked scenario, and back to YAML."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from dartio_analysis import units

from ..errors import InputError
from . import SCENARIOS
from .checking import validate
from .document import Document, read_file, read_value
from .fields import ConflictError, letters
from .includes import include_platform, locate, reset_for_new_base
from .route_map import follow_map
from .schema import Scenario
from .settings import Setting


def load(name_or_path: str, settings: Sequence[str] = ()) -> Scenario:
    """Reads a scenario and applies each KEY=VALUE in turn."""
    return validate(_read(name_or_path, settings))


def placement_of(name_or_path: str, settings: Sequence[str]) -> str:
    """What it asks for, whatever else may be wrong with it."""
    staging = _read(name_or_path, settings).values.get("staging")
    return letters(str(staging.get("placement") or "")) if isinstance(staging, dict) else ""


def _read(name_or_path: str, settings: Sequence[str]) -> Document:
    path = locate(name_or_path, Path(), SCENARIOS)
    document = read_file(path)
    document.values["name"] = document.values.get("name") or path.stem
    # The file's platform is read only once a figure of it is needed, so --set can mend its name.
    platform_home = path.parent
    for change in [Setting.parse(setting) for setting in settings]:
        if change.key in ("platform", "platform.base"):
            reset_for_new_base(document, platform_home)
            platform_home = Path()
        elif change.key.startswith("platform."):
            include_platform(document, platform_home)
            platform_home = Path()
        change.apply(document)
    include_platform(document, platform_home)
    _follow_route(document)
    return document


def shrink(scenario: Scenario, factor: float) -> Scenario:
    """Divides sizes and the application's times by `factor`, which keeps the load on each link."""
    if not 1 <= factor <= 1e9:
        raise InputError(f"--shrink {factor:g}: must be from 1 to 1e9")
    workload, staging = scenario.workload, scenario.staging

    def smaller(size_bytes: int) -> str:
        return units.exact_size(int(-(-size_bytes // factor)))

    values = _as_values(scenario)
    values["workload"]["compute"] = units.exact_duration(round(workload.compute / factor))
    for entry, output in zip(values["workload"]["outputs"], workload.outputs, strict=True):
        entry["size"] = smaller(output.size)
    if workload.communication:
        values["workload"]["communication"]["size"] = smaller(workload.communication.size)
    values["staging"]["max_defer"] = units.exact_duration(round(staging.max_defer / factor))
    values["staging"]["buffer_size"] = smaller(staging.buffer_size)
    values["staging"]["client_buffer"] = smaller(staging.client_buffer)
    return validate(read_value(json.dumps(values, ensure_ascii=False), f"--shrink {factor:g}"))


def dump(scenario: Scenario) -> str:
    """YAML with every default and the shape filled in, which loads again to the same run."""
    platform = scenario.platform
    if scenario.shape and not platform.shape:
        sources = platform.sources | {"shape": "derived from the number of nodes"}
        platform = platform.model_copy(update={"shape": scenario.shape, "sources": sources})
    values = _as_values(scenario.model_copy(update={"platform": platform}))
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=100)


def _as_values(scenario: Scenario) -> dict[str, Any]:
    values = scenario.model_dump(exclude_none=True)
    for section in (values["platform"], values["staging"]):
        if not section.get("operators"):
            section.pop("operators", None)
    reaches = scenario.staging.is_direct and scenario.platform.destination.is_reachable
    if scenario.staging.is_local or reaches:  # so that the servers follow a change of clients
        del values["staging"]["servers"]
    return values


def _follow_route(document: Document) -> None:
    try:
        if isinstance(platform := document.values.get("platform"), dict):
            follow_map(platform)
    except ConflictError as error:
        raise document.error(("platform", "route", *error.key), error) from None
