"""The jobs of `snakemake validate`. Each covers many runs, for Python is slow to start."""

import itertools
import shutil
import sys
from pathlib import Path

from dartio_analysis.summary import read_summary
from dartio_analysis.validation import WITH_SPARE_CORES, Comparison, Kills, Validation, with_tables

from ..__main__ import main
from ..cli.app import app
from ..emulation import emulate, kills
from ..emulation.calibrate import calibrate
from ..emulation.launchers import LauncherName
from ..errors import RunError
from ..output import claim
from ..scenario.loading import dump, load
from ..scenario.schema import Scenario
from ..simulation import simulate
from . import validation_cases as validation
from .slow_storage import slow_launcher

TUNING_BUDGET_PCT = 3
_ROUNDS = 3
_LIVES = 16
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
        scenario = load(str(validation.BASE), case.settings)
        if case.on == validation.SLOW_STORAGE:
            _measure_on_slow_storage(scenario, directory / case.on, place / name)
        else:
            _measure(scenario, LauncherName(case.on), place / name)
    for name in cases:
        runs = sorted((place / name for place in rounds), key=lambda r: read_summary(r).makespan_s)
        shutil.copytree(runs[_ROUNDS // 2], kept / name, dirs_exist_ok=True)


@app.command()
def calibrate_slow_storage(directory: Path, platform: Path) -> None:
    calibrate(platform, "tcp", 1, on=slow_launcher(directory / validation.SLOW_STORAGE))


@app.command()
def kill(platform: Path, directory: Path) -> None:
    """Compares the goodput under real kills with the formula's."""
    scenario = validation.on_platform(platform, validation.KILLS)
    predicted_pct = simulate.run(scenario, directory / "predicted").summary.goodput_pct
    assert predicted_pct is not None
    lives = [*kills.lives(scenario, _LIVES, directory)]
    outcome = Kills(lives=lives, predicted_goodput_pct=predicted_pct)
    (directory / "kills.json").write_text(outcome.model_dump_json(indent=2), encoding="utf-8")


@app.command()
def predict(platform: Path, slow_platform: Path, directory: Path) -> None:
    for name, case in validation.read_cases().items():
        figures = slow_platform if case.on == validation.SLOW_STORAGE else platform
        scenario = validation.on_platform(figures, validation.BASE, case.settings)
        simulate.run(scenario, directory / "predicted" / name)
        if scenario.staging.shares_cores:
            spared = validation.with_spare_cores(scenario)
            simulate.run(spared, directory / "predicted" / WITH_SPARE_CORES / name)


@app.command()
def try_tuned(platform: Path, directory: Path) -> None:
    """Runs the tuner's choice, and the next cheaper ones, on the runtime and in the model."""
    from ..tuning import tune as tuner  # matplotlib is slow to import

    untuned, study = directory / "untuned.yaml", directory / "study"
    directory.mkdir(parents=True, exist_ok=True)
    untuned.write_text(dump(validation.on_platform(platform, validation.TUNING)), encoding="utf-8")
    plain = ["staging.operators=none"]  # the calibration knows no ratio for this workload
    tuner.tune(str(untuned), plain, [], TUNING_BUDGET_PCT, _TUNING_TIME_LIMIT_S, study)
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
def update_page(directory: Path, page: Path) -> None:
    """Replaces the page's tables by this run's. Its sentences are left to whoever reads them."""
    text = with_tables(page.read_text(encoding="utf-8"), _read(directory).markdown())
    page.write_text(text, encoding="utf-8")


@app.command()
def judge(directory: Path) -> None:
    outcome = _read(directory)
    print(outcome.markdown(), f"Figure: {directory / 'validation.png'}", sep="\n", flush=True)
    if failures := outcome.failures():
        raise RunError("; ".join(failures))


def _measure(scenario: Scenario, on: LauncherName, result: Path) -> None:
    print(f"Measuring {result.name}", file=sys.stderr)
    emulate.run(scenario, result, on, None, None)


def _measure_on_slow_storage(scenario: Scenario, library: Path, result: Path) -> None:
    print(f"Measuring {result.name}", file=sys.stderr)
    provider = emulate.provider_for(scenario, None)
    with claim(result) as output:
        files = (output.scratch / "files").absolute()
        launcher = slow_launcher(library)(scenario, provider, output.scratch, files)
        output.publish(emulate.emulate(launcher))


def _read(directory: Path) -> Validation:
    cases = [Comparison.read(directory, name) for name in validation.read_cases()]
    tuned, *cheaper = (Comparison.read(directory / "tuning", n) for n in ["tuned", *_CHEAPER])
    killed = Kills.model_validate_json((directory / "kills/kills.json").read_bytes())
    return Validation(cases, tuned, cheaper, TUNING_BUDGET_PCT, killed)


if __name__ == "__main__":
    main()
