"""Whether to stage, where, and how often to checkpoint."""

from datetime import timedelta
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from matplotlib.figure import Figure

from dartio_analysis.figures import styled

from ..errors import InputError
from ..planning import command, page, wording
from ..planning import plan as planner
from ..planning.campaign import confirm_seconds, load_campaign
from ..scenario.loading import dump
from ..scenario.vary import set_keys
from .arguments import PathLike, as_text, without_options
from .scenarios import Scenario, source_of

_CHOSEN_SECTIONS = ("workload", "staging")


class Plan:
    """`table` has a row for each alternative, and `sensitivity` one under each changed figure."""

    def __init__(self, answer: planner.Plan, reference: str, settings: tuple[str, ...]) -> None:
        self._answer = answer
        self.verdict = wording.verdict(answer)
        self.table = pd.DataFrame(answer.rows())
        self.sensitivity = pd.DataFrame(answer.sensitivity_rows())
        chosen = yaml.safe_load(dump(answer.winner.scenario))
        changes = (f"{key}={as_text(chosen[key])}" for key in _CHOSEN_SECTIONS)
        self.winner = Scenario(reference, (*settings, *changes))

    def plot(self) -> Figure:
        """The report's figure: node-hours by cause, and by interval."""
        return styled(partial(page.draw, self._answer))

    def save(self, directory: PathLike) -> None:
        """Writes what `dartio plan -o` does."""
        with without_options(), command.claim_directory(Path(directory)) as output:
            command.publish(self._answer, output)

    def __repr__(self) -> str:
        return f"<Plan: {self.verdict}>"


def plan(scenario: Scenario | PathLike, *, confirm_limit: str | timedelta | None = None) -> Plan:
    """Compares the alternatives, each at its best. A key that was changed is not searched."""
    try:
        confirm_s = confirm_seconds(None if confirm_limit is None else as_text(confirm_limit))
    except ValueError as error:
        raise InputError(f"confirm_limit: {error}") from None
    reference, settings = source_of(scenario)
    with without_options():
        campaign = load_campaign(reference, settings)
        return Plan(planner.make_plan(campaign, set_keys(settings), confirm_s), reference, settings)
