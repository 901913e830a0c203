"""Judges the results, and writes the page, its tables and its figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from dartio_analysis.report import figure_directory, templates
from dartio_analysis.tradeoffs import PlotSet
from dartio_testbed.simulation import study, sweep
from dartio_testbed.simulation.points import Run, Sweep, in_words

from . import catalog
from .experiment import Experiment, Simulated, Verdict
from .thesis import CONTRADICTIONS

_TEMPLATE = Path(__file__).with_name("report.html.jinja")


@dataclass(frozen=True)
class Line:
    """Of the table of verdicts."""

    quantity: str
    published: str
    reproduced: str
    criterion: str
    verdict: Verdict


@dataclass(frozen=True)
class Section:
    row: Experiment[Any]
    kind: str  # of its evidence; empty if not run
    lines: Sequence[Line]
    images: Sequence[tuple[PlotSet, str]] = ()


def judge(experiment: Experiment[Any], data: object) -> list[Line]:
    values = [claim.reproduce(data) for claim in experiment.claims]
    return [
        Line(c.quantity, c.published, c.spell(value), c.criterion, c.judge(value))
        for c, value in zip(experiment.claims, values, strict=True)
    ]


def write(chosen: Sequence[Experiment[Any]], own: Sweep | None, directory: Path) -> str:
    """Returns the count of each verdict, in words."""
    page = directory / study.REPORT
    figures = figure_directory(page)
    figures.mkdir(parents=True, exist_ok=True)
    published = [
        _section(row, figures) if row in chosen else _not_run(row) for row in catalog.PUBLISHED
    ]
    own_page = own and sweep.describe(own.variations, own.read())
    own_sets = enumerate(own_page.plot_sets if own_page else [], start=1)
    tally = _tally(published)
    template = templates().from_string(_TEMPLATE.read_text(encoding="utf-8"))
    html = template.render(
        tally=tally,
        published=published,
        studies=[_section(row, figures) for row in catalog.STUDIES if row in chosen],
        own=own_page,
        own_images=[(plot_set, plot_set.save(figures / f"sweep-{n}")) for n, plot_set in own_sets],
        contradictions=CONTRADICTIONS,
        references=catalog.REFERENCES,
    )
    page.write_text(html, encoding="utf-8", errors="replace")
    (directory / "verdicts.md").write_text(_markdown(published), encoding="utf-8")
    _write_runs(chosen, directory / "runs.csv")
    return tally


def _section(experiment: Experiment[Any], figures: Path) -> Section:
    data = experiment.evidence.read()
    plot_sets = [experiment.draw(data)] if experiment.draw else []
    images = [(plot_set, plot_set.save(figures / experiment.name)) for plot_set in plot_sets]
    return Section(experiment, experiment.evidence.kind, judge(experiment, data), images)


def _not_run(row: Experiment[Any]) -> Section:
    lines = [Line(c.quantity, c.published, "", c.criterion, Verdict.NOT_RUN) for c in row.claims]
    return Section(row, "", lines)


def _tally(sections: Sequence[Section]) -> str:
    counts = Counter(line.verdict for section in sections for line in section.lines)
    return ", ".join(f"{verdict}: {counts[verdict]}" for verdict in Verdict).capitalize() + "."


def _markdown(sections: Sequence[Section]) -> str:
    headings = ["Experiment", *(field.name.capitalize() for field in fields(Line))]
    table = [headings, ["---"] * len(headings)]
    for section in sections:
        title = f"{section.row.title} ({section.row.source}), {section.kind}".removesuffix(", ")
        for number, line in enumerate(section.lines):
            *cells, verdict = astuple(line)
            stress = "**" if verdict == Verdict.DISAGREES else ""
            table.append(["" if number else title, *cells, f"{stress}{verdict}{stress}"])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table)


def _write_runs(chosen: Sequence[Experiment[Any]], path: Path) -> None:
    def row(experiment: str, changes: Sequence[str], run: Run) -> dict[str, object]:
        return {
            "experiment": experiment,
            "scenario": run.point.scenario.name,
            "changes": ", ".join(filter(None, [*changes, in_words(run.point.values)])),
            **sweep.figures_of(run),
        }

    rows = [
        row(experiment.name, each.settings, run)
        for experiment in chosen
        if isinstance(experiment.evidence, Simulated)
        for each in experiment.evidence.sweeps
        for run in each.read()
    ]
    study.write_table(path, rows or [{"experiment": ""}])
