"""Runs the search, confirms its answer, and writes it down."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dartio_analysis.tradeoffs import Page, PlotSet
from dartio_analysis.units import exact_duration, rounded_number, rounded_percent, rounded_size

from ..errors import RunError
from ..output import OutputDirectory, claim
from ..scenario.loading import dump
from ..scenario.schema import Scenario
from ..simulation import study
from ..simulation.batch import Batch
from ..simulation.findings import cautions, print_files, print_findings
from ..simulation.simulate import check_limits, estimate
from ..terminal import ProgressBar
from .advice import Advice, staging_of
from .compression import Compression, grids_to_search
from .curves import Curves
from .grid import COMPUTE, Grid, most_client_buffer, read_grid, workload_value
from .overlap import find_overlap
from .replica import affordable_clients, replica
from .search import Outcome, joined, search, typical_candidates
from .shortage import find_shortages
from .trials import DEFAULT_RULES, Rules, Trial, Trials

TABLE, TUNED = "tune.csv", "tuned.yaml"

# A search takes some dozens of runs, so one that is slower than this is screened on a replica.
_SLOWEST_RUN_PER_TIME_LIMIT = 1 / 12
_CONFIRMATIONS = 3
_ROWS_IN_REPORT = 20


class _Answer(NamedTuple):
    outcome: Outcome
    trial: Trial  # the outcome's, confirmed
    full_size_s: float


def tune(
    reference: str,
    settings: Sequence[str],
    options: Sequence[str],
    budget_pct: float,
    time_limit_s: float,
    directory: Path,
    rules: Rules = DEFAULT_RULES,
) -> None:
    grid = read_grid(reference, settings, options)
    with claim(directory, earlier=(TABLE, study.REPORT)) as output:
        with ProgressBar(grid.base.name, None, "run") as bar:
            trials = _trials_for(typical_candidates(grid), output.scratch, bar, time_limit_s, rules)
            advice = _advise(grid, trials, budget_pct, time_limit_s)
            plot_sets = Curves(advice.outcome.trial, trials, budget_pct).plot_sets(
                grid, advice.overlap
            )
        page = _page(advice, plot_sets, trials.all())
        _publish(output, advice, page, trials.all(), reference)

    print_findings(page.title, page.findings)
    files = {"Tuned scenario": directory / TUNED} if advice.fits else {}
    print_files(files | {"Runs": directory / TABLE, "Report": directory / study.REPORT})
    if not advice.fits:
        short = " and ".join(shortage.resource for shortage in advice.shortages)
        raise RunError(f"{advice.failure}; what is short is {short}")


def _trials_for(
    typical: Sequence[Scenario], scratch: Path, bar: ProgressBar, time_limit_s: float, rules: Rules
) -> Trials:
    slowest_s = max(estimate(scenario).seconds for scenario in typical)
    too_slow = slowest_s > max(1, time_limit_s * _SLOWEST_RUN_PER_TIME_LIMIT)
    scenario, clients = typical[0], affordable_clients(typical[0])
    replica_clients = clients if too_slow and clients < scenario.clients else None
    cost = check_limits(replica(scenario, clients) if replica_clients else scenario)
    return Trials(Batch(scratch, bar, "auto", cost.memory_bytes), replica_clients, rules)


def _advise(grid: Grid, trials: Trials, budget_pct: float, time_limit_s: float) -> Advice:
    grids = grids_to_search(grid)
    answers = [_answer(g, trials, budget_pct, time_limit_s / len(grids)) for g in grids]
    compression = None
    if len(answers) > 1:
        compression = Compression(answers[0].trial, answers[1].trial, budget_pct)
    outcome, trial, full_size_s = answers[1 if compression and compression.pays else 0]
    outcome = joined(outcome, [answer.outcome for answer in answers])
    overlap = find_overlap(outcome.trial, trials)
    shortages = [] if trial.fits(budget_pct) else find_shortages(trial, overlap, budget_pct)
    return Advice(
        grid,
        budget_pct,
        outcome,
        trial,
        overlap,
        shortages,
        trials.replica_clients,
        full_size_s,
        compression,
    )


def _answer(grid: Grid, trials: Trials, budget_pct: float, time_limit_s: float) -> _Answer:
    """If a replica understated the slowdown, searches again with a budget that much tighter."""

    def confirm(outcome: Outcome) -> tuple[Trial, float]:
        scenario = outcome.trial.scenario
        seconds = estimate(scenario).seconds
        full_size = not trials.replica_clients or seconds <= time_limit_s
        return trials.examine(scenario, full_size=full_size), seconds

    outcome = search(grid, trials, budget_pct, time_limit_s)
    trial, full_size_s = confirm(outcome)
    for _ in range(_CONFIRMATIONS - 1):
        optimism_pct = trial.slowdown_pct - outcome.trial.slowdown_pct
        if not outcome.fits or trial.fits(budget_pct) or optimism_pct <= 0:
            break
        outcome = search(grid, trials, budget_pct - optimism_pct, time_limit_s / _CONFIRMATIONS)
        trial, full_size_s = confirm(outcome)
    return _Answer(outcome, trial, full_size_s)


def _page(advice: Advice, plot_sets: Sequence[PlotSet], trials: Sequence[Trial]) -> Page:
    scenario = advice.trial.scenario
    rivals = [t for t in trials if t.scenario.workload == scenario.workload and _is_possible(t)]
    rivals.sort(key=lambda t: (not t.fits(advice.budget_pct), t.cost, t.memory_bytes))
    rivals.sort(key=lambda t: t.scenario != scenario)
    return Page(
        title=f"Tuning of {scenario.name}",
        tag="estimated" if advice.trial.is_replica else "simulated",
        lead=f"For {scenario.clients:,} clients on {scenario.compute_nodes:,} nodes.",
        findings=advice.findings(len(trials), cautions(scenario)),
        plot_sets=plot_sets,
        table_caption=f"The configuration above, and its cheapest rivals. {TABLE} has every run.",
        rows=[_shown_row(trial, advice) for trial in rivals[:_ROWS_IN_REPORT]],
        scenario_caption=TUNED if advice.fits else "The closest configuration",
        scenario_yaml=dump(scenario),
    )


def _is_possible(trial: Trial) -> bool:
    """The curves go on past the memory that the nodes have."""
    return trial.scenario.staging.client_buffer <= most_client_buffer(trial.scenario)


def _shown_row(trial: Trial, advice: Advice) -> dict[str, str]:
    verdict = "yes" if trial.fits(advice.budget_pct) else "no"
    return {
        **{key.replace("_", " ").capitalize(): text for key, text in staging_of(trial).items()},
        "Steady slowdown": rounded_percent(trial.summary.steady_slowdown_pct or 0),
        "Slowdown": rounded_percent(trial.summary.slowdown_pct or 0),
        "Node-hours": rounded_number(trial.node_hours),
        "Memory": rounded_size(trial.memory_bytes),
        "Fits": "backlog grows" if trial.backlog_grows else verdict,
        "Fidelity": trial.fidelity,
    }


def _table_row(trial: Trial, advice: Advice) -> dict[str, object]:
    workload = trial.scenario.workload
    intervals = [key for key in advice.grid.varied if key != COMPUTE]
    return {
        COMPUTE: exact_duration(workload.compute),
        **{key: workload_value(trial.scenario, key) for key in intervals},
        **{f"staging.{key}": text for key, text in staging_of(trial).items()},
        "fidelity": trial.fidelity,
        "slowdown_pct": trial.summary.slowdown_pct,
        "overhead_pct": trial.summary.overhead_pct,
        "wait_max_s": trial.summary.wait_max_s,
        "last_drain_s": trial.last_drain_s,
        "restart_max_s": trial.summary.restart_max_s,
        "makespan_s": trial.summary.makespan_s,
        "node_hours": trial.node_hours,
        "memory_bytes": trial.memory_bytes,
        "backlog_grows": trial.backlog_grows,
        "fits": trial.fits(advice.budget_pct) and _is_possible(trial),
        "chosen": advice.fits and trial is advice.trial,
        "steady_slowdown_pct": trial.summary.steady_slowdown_pct,
        "commit_lag_max_s": trial.summary.commit_lag_max_s,
    }


def _publish(
    output: OutputDirectory, advice: Advice, page: Page, trials: Sequence[Trial], reference: str
) -> None:
    staged, earlier = output.scratch / "study", output.directory / TUNED
    staged.mkdir()
    study.write_table(staged / TABLE, [_table_row(trial, advice) for trial in trials])
    page.write(staged / study.REPORT)
    if advice.fits:
        (staged / TUNED).write_text(page.scenario_yaml, encoding="utf-8")
    # An earlier answer must not pass for this one's, unless it is the scenario that was tuned.
    is_input = Path(reference).resolve() == earlier.resolve()
    study.publish(output, staged, outdated=[] if is_input else [earlier])
