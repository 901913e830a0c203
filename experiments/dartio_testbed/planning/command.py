"""`dartio plan`: reads the scenario, plans, and writes the answer down."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rich import box
from rich.table import Table

from ..output import OutputDirectory, claim
from ..scenario import vary
from ..scenario.loading import dump
from ..simulation import study
from ..simulation.findings import print_files, print_findings
from ..terminal import plain_console
from . import wording
from .campaign import CONFIRM_S, load_campaign
from .page import write_page
from .plan import Plan, make_plan

TABLE, SENSITIVITY, PLANNED = "plan.csv", "sensitivity.csv", "planned.yaml"

_TEXT_WIDTH = 80


def plan(
    reference: str, settings: Sequence[str], directory: Path, confirm_s: float = CONFIRM_S
) -> None:
    scenario = load_campaign(reference, settings)
    with claim_directory(directory) as output:
        answer = make_plan(scenario, vary.set_keys(settings), confirm_s)
        publish(answer, output)
    _print(answer)
    files = {"Planned scenario": PLANNED, "Alternatives": TABLE, "Report": study.REPORT}
    print_files({label: directory / name for label, name in files.items()})


def claim_directory(directory: Path) -> AbstractContextManager[OutputDirectory]:
    return claim(directory, earlier=(TABLE, study.REPORT))


def publish(answer: Plan, output: OutputDirectory) -> None:
    staged = output.scratch / "study"
    staged.mkdir()
    study.write_table(staged / TABLE, answer.rows())
    if answer.what_ifs:
        study.write_table(staged / SENSITIVITY, answer.sensitivity_rows())
    (staged / PLANNED).write_text(dump(answer.winner.scenario), encoding="utf-8")
    write_page(answer, staged / study.REPORT)
    study.publish(output, staged, outdated=[output.directory / SENSITIVITY])


def _print(answer: Plan) -> None:
    console = plain_console()
    console.print(wording.verdict(answer), style="bold", soft_wrap=True)
    for sentence in wording.lead(answer):
        console.print(sentence, width=min(console.width, _TEXT_WIDTH))
    headings, *rows = wording.alternatives_table(answer)
    table = Table(box=box.HORIZONTALS, border_style="dim")
    for heading in headings:
        table.add_column(heading, justify="right" if heading else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)
    print_findings(None, wording.findings(answer))
