"""The scenarios of `snakemake validate`: a fixed list, and the tuner's choice with its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..emulation.calibrate import to_calibrated
from ..errors import RunError
from ..scenario import SCENARIOS
from ..scenario.document import as_typed, read_file
from ..scenario.loading import load
from ..scenario.schema import Scenario
from ..tuning.grid import client_buffers, server_counts, with_staging

BASE, CASES, KILLS, TUNING = (
    SCENARIOS / f"validation/{name}.yaml" for name in ("base", "cases", "kills", "tuning")
)
SLOW_STORAGE = "slow-storage"


@dataclass(frozen=True)
class Case:
    on: str  # a launcher's name, or SLOW_STORAGE
    settings: Sequence[str]


def read_cases() -> dict[str, Case]:
    return {
        name: Case(on, [f"name={name}", *(f"{k}={as_typed(v)}" for k, v in changes.items())])
        for on, cases in read_file(CASES).values.items()
        for name, changes in cases.items()
    }


def on_platform(platform: Path, scenario: Path, settings: Sequence[str] = ()) -> Scenario:
    return load(str(scenario), [*settings, *to_calibrated(platform, load(str(scenario), settings))])


def with_spare_cores(scenario: Scenario) -> Scenario:
    """As many as its servers shared, so that all that changes is the interference."""
    return with_staging(scenario, spare_cores=scenario.clients_on_a_node)


def one_server_fewer(tuned: Scenario) -> Scenario:
    return _next_below(tuned, "servers", server_counts(tuned))


def smaller_client_buffer(tuned: Scenario) -> Scenario:
    return _next_below(tuned, "client_buffer", client_buffers(tuned))


def _next_below(tuned: Scenario, key: str, grid: Sequence[int]) -> Scenario:
    cheaper = [value for value in grid if value < getattr(tuned.staging, key)]
    if not cheaper:
        raise RunError(f"the tuner chose the least staging.{key} of its grid: nothing is cheaper")
    return with_staging(tuned, **{key: max(cheaper)})
