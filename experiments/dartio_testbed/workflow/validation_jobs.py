"""The jobs of `snakemake validate`. Each covers many runs, for Python is slow to start."""

import itertools
import shutil
import sys
from pathlib import Path

from dartio_analysis.summary import read_summary
from dartio_analysis.validation import WITH_SPARE_CORES, Comparison, Validation

from ..__main__ import main
from ..cli.app import app
from ..emulation import emulate
from ..emulation.launchers import LauncherName
from ..errors import RunError
from ..scenario.loading import dump, load
from ..scenario.schema import Scenario
from ..simulation import simulate
from . import validation_cases as validation

TUNING_BUDGET_PCT = 3
_ROUNDS = 3
_TUNING_TIME_LIMIT_S = 40
_CHEAPER = {
    "one-server-fewer": validation.one_server_fewer,
    "smaller-client-buffer": validation.smaller_client_buffer,
}


@app.command()
def measure(directory: Path) -> None:
    """Keeps each case's median run. They go in turns, so a passing disturbance spoils only one."""
    cases, kept = validation.read_cases(), directory / "measured"
    rounds = [kept / "rounds" / str(number) for number in range(_ROUNDS)]
    for place, (name, case) in itertools.product(rounds, cases.items()):
        _measure(load(str(validation.BASE), case.settings), case.on, place / name)
    for name in cases:
        runs = sorted((place / name for place in rounds), key=lambda r: read_summary(r).makespan_s)
        shutil.copytree(runs[_ROUNDS // 2], kept / name, dirs_exist_ok=True)


@app.command()
def predict(platform: Path, directory: Path) -> None:
    for name, case in validation.read_cases().items():
        scenario = validation.on_platform(platform, validation.BASE, case.settings)
        simulate.run(scenario, directory / "predicted" / name)
        if scenario.staging.shares_cores:
            spared = validation.with_spare_cores(scenario)
            simulate.run(spared, directory / "predicted" / WITH_SPARE_CORES / name)


@app.command()
def try_tuned(platform: Path, directory: Path) -> None:
    """Runs the tuner's choice, and the next cheaper ones, on the runtime and in the model."""
    from ..tuning import tune as tuner  # matplotlib is slow to import
    from ..tuning.trials import Rules

    untuned, study = directory / "untuned.yaml", directory / "study"
    directory.mkdir(parents=True, exist_ok=True)
    untuned.write_text(dump(validation.on_platform(platform, validation.TUNING)), encoding="utf-8")
    plain = ["staging.operators=none"]  # the calibration knows no ratio for this workload
    rules = Rules(counts_last_drain=True)  # as the measurement does
    tuner.tune(str(untuned), plain, [], TUNING_BUDGET_PCT, _TUNING_TIME_LIMIT_S, study, rules)
    tuned = load(str(study / tuner.TUNED))
    scenarios = {"tuned": tuned} | {name: cheapen(tuned) for name, cheapen in _CHEAPER.items()}
    for name, scenario in scenarios.items():
        _measure(scenario, LauncherName.LOCAL, directory / "measured" / name)
        simulate.run(scenario, directory / "predicted" / name)


@app.command()
def tabulate(directory: Path) -> None:
    from dartio_analysis import validation_figure  # matplotlib is slow to import

    outcome, stem = _read(directory), directory / "validation"
    stem.with_suffix(".md").write_text(outcome.markdown(), encoding="utf-8")
    outcome.write_csv(stem.with_suffix(".csv"))
    validation_figure.save(outcome.cases, map(stem.with_suffix, (".png", ".svg")))


@app.command()
def judge(directory: Path) -> None:
    outcome = _read(directory)
    print(outcome.markdown(), f"Figure: {directory / 'validation.png'}", sep="\n", flush=True)
    if failures := outcome.failures():
        raise RunError("; ".join(failures))


def _measure(scenario: Scenario, on: LauncherName, result: Path) -> None:
    print(f"Measuring {result.name}", file=sys.stderr)
    emulate.run(scenario, result, on, None, None)


def _read(directory: Path) -> Validation:
    cases = [Comparison.read(directory, name) for name in validation.read_cases()]
    tuned, *cheaper = (Comparison.read(directory / "tuning", n) for n in ["tuned", *_CHEAPER])
    return Validation(cases, tuned, cheaper, TUNING_BUDGET_PCT)


if __name__ == "__main__":
    main()
