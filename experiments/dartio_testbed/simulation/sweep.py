"""`dartio sweep`: simulates every combination of some keys' values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from dartio_analysis import units
from dartio_analysis.grouping import grouped
from dartio_analysis.headlines import headlines
from dartio_analysis.labels import key_in_words
from dartio_analysis.tradeoffs import MAX_CURVES, Page, Plot, PlotSet, Point

from ..errors import warn
from ..output import OutputDirectory, claim
from ..processes import cores
from ..scenario import vary
from ..scenario.loading import dump
from ..terminal import ProgressBar
from . import study
from .batch import Batch
from .cost import Estimate
from .findings import cautions, print_files, print_table
from .points import Digest, Run, Sweep, in_words

TABLE = "sweep.csv"

_WORTH_A_WARNING_S = 60
_MAX_PLOT_SETS = 8
_MAX_PRINTED_ROWS = 40
_SHOWN = ("Slowdown", "I/O overhead", "Communication, per client", "Node-hours", "Backlog")
_CURVES = {
    "slowdown_pct": "Slowdown (%)",
    "overhead_pct": "I/O overhead (%)",
    "node_hours": "Node-hours",
    "wait_max_s": "Wait, worst client (s)",
}
_COMMUNICATION_CURVES = {
    "communicate_s": "Communication, per client (s)",
    "commit_lag_max_s": "Longest close to commit (s)",
}
_PARSERS: Sequence[Callable[[str], float]] = (
    units.parse_count,
    units.parse_size,
    units.parse_rate,
    units.parse_duration,
    units.parse_percent,
)


def sweep(
    reference: str, settings: Sequence[str], options: Sequence[str], fidelity: str, directory: Path
) -> None:
    variations = vary.parse(options, settings)
    grid = Sweep(reference, settings, variations, fidelity)
    costs = check_costs(grid)
    with claim_directory(directory) as output:
        page = publish(variations, run_points(grid, costs, output.scratch), output)
    show(page, directory)


def check_costs(grid: Sweep) -> list[Estimate]:
    costs = [point.check_limits() for point in grid.points]
    if (total_s := sum(cost.seconds for cost in costs) / cores()) > _WORTH_A_WARNING_S:
        warn(f"this sweep takes about {units.rounded_seconds(total_s)}")
    return costs


def run_points(grid: Sweep, costs: Sequence[Estimate], scratch: Path) -> list[Run]:
    scenarios = [point.scenario for point in grid.points]
    with ProgressBar(scenarios[0].name, len(scenarios), "point") as bar:
        batch = Batch(scratch, bar, grid.fidelity, max(cost.memory_bytes for cost in costs))
        return list(map(Run.of, grid.points, batch.run(scenarios, Digest.of, "simulating")))


def claim_directory(directory: Path) -> AbstractContextManager[OutputDirectory]:
    return claim(directory, earlier=(TABLE, study.REPORT))


def publish(
    variations: Sequence[vary.Variation], runs: Sequence[Run], output: OutputDirectory
) -> Page:
    staged = output.scratch / "study"
    staged.mkdir()
    page = write(variations, runs, staged)
    study.publish(output, staged)
    return page


def write(variations: Sequence[vary.Variation], runs: Sequence[Run], directory: Path) -> Page:
    """The table and the report."""
    study.write_table(directory / TABLE, [{**run.point.values, **figures_of(run)} for run in runs])
    page = describe(variations, runs)
    page.write(directory / study.REPORT)
    return page


def show(page: Page, directory: Path) -> None:
    print_table(f"{page.title}: {page.lead}", page.rows, _MAX_PRINTED_ROWS)
    print_files({"Table": directory / TABLE, "Report": directory / study.REPORT})


def figures_of(run: Run) -> dict[str, object]:
    return Digest(summary=run.summary, bottleneck=run.bottleneck).figures()


def describe(variations: Sequence[vary.Variation], runs: Sequence[Run]) -> Page:
    scenarios = [run.point.scenario for run in runs]
    communicates = any(run.summary.communicate_s for run in runs)
    shown = [label for label in _SHOWN if communicates or not label.startswith("Communication")]
    rows = []
    for run in runs:
        figures = headlines(run.summary)
        cells = {label: figures.get(label) or "" for label in shown}
        bottleneck = run.bottleneck.name.lower().replace("_", " ")
        rows.append({**run.point.values, **cells, "Bottleneck": bottleneck})
    largest = max(scenarios, key=lambda scenario: scenario.nodes)
    return Page(
        title=f"Sweep of {scenarios[0].name}",
        tag="simulated",
        lead=" ".join([f"{len(runs):,} runs, {_provenance(runs)}.", *cautions(largest)]),
        findings=[],
        plot_sets=_plot_sets(
            variations, runs, _CURVES | (_COMMUNICATION_CURVES if communicates else {})
        ),
        table_caption=f"{TABLE} has every figure of each run's summary.",
        rows=rows,
        scenario_caption=f"The scenario with {in_words(runs[0].point.values)}",
        scenario_yaml=dump(scenarios[0]),
    )


def _plot_sets(
    variations: Sequence[vary.Variation], runs: Sequence[Run], figures: Mapping[str, str]
) -> list[PlotSet]:
    """A key with numbers for values goes along x, and each combination of the rest is a curve."""
    across = max(variations, key=lambda v: (len(_numbers(v.values)) > 1, len(v.values)))
    numbers = _numbers(across.values)
    x_of = dict(zip(across.values, numbers or range(len(across.values)), strict=True))
    curves = grouped(
        runs,
        lambda run: ", ".join(
            f"{key_in_words(key)}: {value}"
            for key, value in run.point.values.items()
            if key != across.key
        ),
    )
    x_label = key_in_words(across.key)

    def plot(figure: str, labels: Sequence[str]) -> Plot:
        def point(run: Run) -> Point:
            text, summary = run.point.values[across.key], run.summary
            return Point(x_of[text], text, getattr(summary, figure), bool(summary.backlog_grows))

        points = {label: [point(run) for run in curves[label]] for label in labels}
        direct = {
            label: line
            for label in labels
            if (
                line := [
                    replace(point(run), y=y)
                    for run in curves[label]
                    if (y := _if_direct(run, figure)) is not None
                ]
            )
        }
        from_zero = figure != "node_hours"
        plot = Plot(x_label, figures[figure], points, ordered=bool(numbers), from_zero=from_zero)
        return replace(plot, direct=direct or None)

    caption = (
        "Slowdown compares the whole run with one without output, last drain included. "
        "I/O overhead is the time spent sending and waiting, as a share of compute time."
    )
    if len(curves) > MAX_CURVES * _MAX_PLOT_SETS:
        caption += f" The first {MAX_CURVES * _MAX_PLOT_SETS} of {len(curves)} curves are drawn."
    groups = [list(curves)[n : n + MAX_CURVES] for n in range(0, len(curves), MAX_CURVES)]
    return [
        PlotSet(x_label, caption, [plot(name, labels) for name in figures])
        for labels in groups[:_MAX_PLOT_SETS]
    ]


def _if_direct(run: Run, figure: str) -> float | None:
    """The same figure had the ranks written directly, if the summary tells it."""
    summary, slowdown_pct = run.summary, run.summary.sync_slowdown_pct
    if slowdown_pct is None or (figure == "node_hours" and summary.restart_max_s):
        return None
    makespan_s = summary.baseline_s * (1 + slowdown_pct / 100)
    node_hours = run.point.scenario.compute_nodes * makespan_s / 3600
    return {"slowdown_pct": slowdown_pct, "node_hours": node_hours}.get(figure)


def _numbers(values: Sequence[str]) -> list[float]:
    """Empty unless all are quantities of one kind."""
    for parse in _PARSERS:
        with suppress(ValueError):
            return [parse(value) for value in values]
    return []


def _provenance(runs: Sequence[Run]) -> str:
    return f"simulated at {' or '.join(sorted({run.summary.fidelity for run in runs}))} fidelity"
