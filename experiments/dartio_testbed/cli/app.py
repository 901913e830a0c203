"""The `dartio` command, with those of its commands that run scenarios.

Every command imports what it runs only when it is called. pandas and matplotlib take a second to
load, and `dartio run`, `ls` and `verify` must not wait for them.
"""

import math
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dartio_analysis import units

from ..emulation.launchers import LauncherName
from ..errors import InputError
from ..scenario import shipped
from . import destination, query, replay, route, run

app = typer.Typer(
    help="Find out what checkpoints cost: on the real runtime, or in a model of any size.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Fidelity(StrEnum):
    AUTO = "auto"
    FULL = "full"


ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help=f"A YAML file, or one of {', '.join(shipped())}.")
]
OutputOption = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="DIR", help="A new or empty directory, or an earlier result."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a key, as in staging.buffers=128. Repeatable."
    ),
]
ProviderOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The libfabric provider of staging nodes, such as tcp (the default) or shm. "
        "local is short for --set staging.placement=local.",
    ),
]
FidelityOption = Annotated[
    Fidelity,
    typer.Option(
        help="full runs every client and every block; auto takes the shortcuts that are safe.",
        case_sensitive=False,
    ),
]


@app.command()
def simulate(
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    fidelity: FidelityOption = Fidelity.AUTO,
) -> None:
    """Run a scenario in the SimGrid model."""
    from ..scenario.loading import load
    from ..simulation.simulate import run
    from .summary import print_summary

    print_summary(run(load(reference, settings or []), directory, fidelity), directory)


@app.command()
def emulate(
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    on: Annotated[
        LauncherName, typer.Option(help="Where the processes run.", case_sensitive=False)
    ] = LauncherName.LOCAL,
    provider: ProviderOption = None,
    factor: Annotated[
        float, typer.Option("--shrink", metavar="F", help="Divide sizes and compute time by F.")
    ] = 1,
    keep_files: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Deliver to this new or empty directory, and keep it."),
    ] = None,
) -> None:
    """Run a scenario on the real runtime, and verify every file."""
    from ..emulation.emulate import LOCAL_PROVIDER, run
    from ..scenario.loading import load, shrink
    from .summary import print_summary

    implied = ["staging.placement=local"] if (provider or "").lower() == LOCAL_PROVIDER else []
    scenario = shrink(load(reference, [*implied, *(settings or [])]), factor)
    print_summary(run(scenario, directory, on, provider, keep_files), directory)


@app.command()
def sweep(
    reference: ScenarioArgument,
    directory: OutputOption,
    variations: Annotated[
        list[str],
        typer.Option(
            "--vary",
            metavar="KEY=A,B,C",
            help="A key's values, as in staging.servers=1,2,4. Repeatable.",
        ),
    ],
    settings: SetOption = None,
    fidelity: FidelityOption = Fidelity.AUTO,
) -> None:
    """Simulate every combination of some keys' values."""
    from ..simulation.sweep import sweep

    sweep(reference, settings or [], variations, fidelity, directory)


@app.command()
def plan(
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    confirm_limit: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="An alternative is confirmed at full size if that is estimated to take no longer.",
        ),
    ] = "20s",
) -> None:
    """Decide whether to stage, where, and how often to checkpoint.

    It compares direct writes, a server on each compute node, and staging nodes, each at its best
    under the scenario's failures. What --set gives is not searched.
    """
    from ..planning.command import plan

    confirm_s = _positive(units.parse_duration, "--confirm-limit", confirm_limit) / units.NS_PER_S
    plan(reference, settings or [], directory, confirm_s)


@app.command()
def tune(
    reference: ScenarioArgument,
    directory: OutputOption,
    max_slowdown: Annotated[
        str,
        typer.Option(
            metavar="PERCENT", help="How much longer than without output the steps may take."
        ),
    ] = "1%",
    max_commit_lag: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long after its close a file must be durable."),
    ] = None,
    steady: Annotated[
        bool,
        typer.Option("--steady", help="Leave the last drain out of the budget and the node-hours."),
    ] = False,
    settings: SetOption = None,
    variations: Annotated[
        list[str] | None,
        typer.Option(
            "--vary",
            metavar="KEY=LO..HI",
            help="Also find the least workload.compute or workload.outputs.NAME.every that fits, "
            "or give a staging key's values. Repeatable.",
        ),
    ] = None,
    time_limit: Annotated[
        str, typer.Option(metavar="DURATION", help="When to settle for the best found so far.")
    ] = "40s",
) -> None:
    """Find the cheapest staging within a slowdown budget.

    It searches servers, buffers, buffer_size, client_buffer, scheduler, max_pulls and phase_aware,
    except those that --set gives.
    """
    from ..tuning.trials import Rules
    from ..tuning.tune import tune

    lag_ns = math.inf
    if max_commit_lag is not None:
        lag_ns = _positive(units.parse_duration, "--max-commit-lag", max_commit_lag)
    rules = Rules(not steady, lag_ns / units.NS_PER_S)
    budget_pct = _positive(units.parse_percent, "--max-slowdown", max_slowdown)
    time_limit_s = _positive(units.parse_duration, "--time-limit", time_limit) / units.NS_PER_S
    tune(reference, settings or [], variations or [], budget_pct, time_limit_s, directory, rules)


def _positive(parse: Callable[[str], float], option: str, text: str) -> float:
    try:
        value = parse(text)
    except ValueError as error:
        raise InputError(f"{option} {text}: {error}") from None
    if not 0 < value < 1e18:
        raise InputError(f"{option} {text}: must be more than 0, and finite")
    return value


@app.command()
def report(
    directories: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results to show.")],
    page: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page.")],
) -> None:
    """Write an HTML report, and its figures as PNG and SVG."""
    from dartio_analysis.report import write_report
    from dartio_analysis.summary import NotAResultError

    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"-o {page}: give a file name that ends in .html")
    try:
        write_report(directories, page)
    except NotAResultError as error:
        raise InputError(str(error)) from None
    print(f"Report: {page.absolute()}")


@app.command()
def calibrate(
    path: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PLATFORM.yaml", help="A new file, or an earlier calibration."
        ),
    ],
    provider: Annotated[
        str, typer.Option(metavar="NAME", help="The libfabric provider to measure.")
    ] = "tcp",
    rounds: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="Take the median of N runs of a probe.")
    ] = 3,
    sample: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="One of your outputs, on which to measure compression."),
    ] = None,
) -> None:
    """Measure this machine with the real runtime, and write a platform file.

    The disk that is measured is the one that holds the file.
    """
    from ..emulation.calibrate import calibrate

    calibrate(path, provider, rounds, sample)


for commands in (route, run, replay, destination, query):
    app.add_typer(commands.app)
