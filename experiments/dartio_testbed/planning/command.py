"""`dartio plan`: reads the scenario, plans, and writes the answer down."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from ..output import claim
from ..scenario import vary
from ..scenario.loading import dump
from ..simulation import study
from ..simulation.findings import print_files, print_findings
from ..terminal import plain_console
from ..tuning.grid import load_for_search
from . import wording
from .page import write_page
from .plan import CONFIRM_S, Plan, make_plan

TABLE, SENSITIVITY, PLANNED = "plan.csv", "sensitivity.csv", "planned.yaml"

_TEXT_WIDTH = 80


def plan(
    reference: str, settings: Sequence[str], directory: Path, confirm_s: float = CONFIRM_S
) -> None:
    scenario = load_for_search(reference, settings, ("client_buffer", "buffers", "buffer_size"))
    with claim(directory, earlier=(TABLE, study.REPORT)) as output:
        answer = make_plan(scenario, vary.set_keys(settings), confirm_s)
        staged = output.scratch / "study"
        staged.mkdir()
        study.write_table(staged / TABLE, answer.rows())
        if answer.what_ifs:
            study.write_table(staged / SENSITIVITY, answer.sensitivity_rows())
        (staged / PLANNED).write_text(dump(answer.winner.scenario), encoding="utf-8")
        write_page(answer, staged / study.REPORT)
        study.publish(output, staged, outdated=[output.directory / SENSITIVITY])
    _print(answer)
    files = {"Planned scenario": PLANNED, "Alternatives": TABLE, "Report": study.REPORT}
    print_files({label: directory / name for label, name in files.items()})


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
