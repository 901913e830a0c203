"""What a plan starts from, whether the command, a notebook or Snakemake asks for it."""

from collections.abc import Sequence

from dartio_analysis import units

from ..scenario.schema import Scenario
from ..tuning.grid import load_for_search

CONFIRM_S = 20.0


def load_campaign(reference: str, settings: Sequence[str]) -> Scenario:
    """Its own buffers need not fit, for the plan chooses them."""
    return load_for_search(reference, settings, ("client_buffer", "buffers", "buffer_size"))


def confirm_seconds(limit: str | None) -> float:
    """How long a run at full size may take. Raises ValueError."""
    seconds = CONFIRM_S if limit is None else units.parse_duration(limit) / units.NS_PER_S
    if not 0 < seconds < 1e9:
        raise ValueError("must be more than 0, and finite")
    return seconds
