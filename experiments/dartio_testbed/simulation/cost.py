"""What a simulation will cost this machine, and whether that is too much."""

import psutil
from pydantic import BaseModel

from dartio_analysis.units import rounded_size

from ..errors import InputError
from ..scenario.schema import Scenario
from ..terminal import rough_duration

MAX_HOURS = 24
WARN_AFTER_S = 60

_USABLE_SHARE = 0.8
_RESULT_BYTES_PER_CLIENT = 500  # the tables in this process, once the model has exited


class Estimate(BaseModel):
    """What `dartio-model --estimate` prints."""

    fidelity: str
    seconds: float
    memory_bytes: int


def refuse_if_too_costly(scenario: Scenario, fidelity: str, cost: Estimate) -> None:
    free_bytes = psutil.virtual_memory().available
    if _peak_bytes(scenario, cost) > _USABLE_SHARE * free_bytes:
        limit = f"it may use {_USABLE_SHARE:.0%} of the {rounded_size(free_bytes)} free here"
        remedies = ["lower clients or staging.buffers", "raise staging.buffer_size"]
    elif cost.seconds > MAX_HOURS * 3600:
        limit, remedies = f"the limit is {MAX_HOURS} h", _time_savers(scenario)
    else:
        return
    remedy = _either(remedies + _ways_to_fold(scenario, fidelity, cost))
    raise InputError(f"{_in_words(scenario, cost)}, and {limit}; {remedy}")


def warning(scenario: Scenario, fidelity: str, cost: Estimate) -> str | None:
    if cost.seconds <= WARN_AFTER_S:
        return None
    remedy = _either(_time_savers(scenario) + _ways_to_fold(scenario, fidelity, cost))
    return f"{_in_words(scenario, cost)}; to shorten it, {remedy}"


def _peak_bytes(scenario: Scenario, cost: Estimate) -> int:
    return max(cost.memory_bytes, scenario.clients * _RESULT_BYTES_PER_CLIENT)


def _in_words(scenario: Scenario, cost: Estimate) -> str:
    time = rough_duration(cost.seconds)
    return (
        f"{scenario.name}: needs about {time} and {rounded_size(_peak_bytes(scenario, cost))} "
        f"of memory at {cost.fidelity} fidelity"
    )


def _time_savers(scenario: Scenario) -> list[str]:
    remedies = ["lower clients or workload.steps"]
    staging = scenario.staging
    if scenario.blocks_per_client > scenario.workload.files_per_client:
        limit = "buffer_size" if staging.buffer_size <= staging.client_buffer else "client_buffer"
        blocks = scenario.clients * scenario.blocks_per_client
        remedies.append(f"raise staging.{limit} (there are {blocks:,} blocks)")
    return remedies


def _ways_to_fold(scenario: Scenario, fidelity: str, cost: Estimate) -> list[str]:
    """A few groups can stand for all, unless they exchange messages or compete for links."""
    if cost.fidelity not in ("full", "coarse") or scenario.staging.servers == 1:
        return []
    platform, workload = scenario.platform, scenario.workload
    obstacles = {
        "--fidelity auto": fidelity == "full",
        "platform.topology=star": platform.topology != "star" and scenario.staging_nodes,
        "platform.simgrid=": platform.simgrid and scenario.staging_nodes,
        "workload.communication=": workload.communication,
    }
    changes = [c if c[0] == "-" else f"--set {c}" for c, present in obstacles.items() if present]
    return [f"let a few servers stand for all with {' '.join(changes)}"] if changes else []


def _either(remedies: list[str]) -> str:
    return ", or ".join(remedies)
