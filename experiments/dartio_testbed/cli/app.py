"""The commands of `dartio`, and their arguments."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dartio_analysis import units
from dartio_analysis.results import NotAResultError

from ..emulation import emulate as emulator
from ..errors import InputError
from ..output import claim
from ..scenario.loading import load, shipped, shrink
from ..simulation import simulate as simulator
from ..terminal import print_summary
from . import calibrate as calibrate_command
from . import destination as destination_commands
from . import query as query_command
from . import replay as darshan_command
from . import route as route_command
from . import run as run_command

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
    str, typer.Option(metavar="NAME", help="The libfabric provider, such as tcp or shm.")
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
    scenario = load(reference, settings or [])
    simulator.check_limits(scenario, fidelity)
    with claim(directory) as output:
        result = simulator.simulate(scenario, output.scratch, fidelity)
        output.publish(result)
    print_summary(result, directory)


@app.command()
def emulate(
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    on: Annotated[
        emulator.LauncherName, typer.Option(help="Where the processes run.", case_sensitive=False)
    ] = emulator.LauncherName.LOCAL,
    provider: ProviderOption = "tcp",
    factor: Annotated[
        float, typer.Option("--shrink", metavar="F", help="Divide sizes and compute time by F.")
    ] = 1,
    keep_files: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Deliver to this new or empty directory, and keep it."),
    ] = None,
) -> None:
    """Run a scenario on the real runtime, and verify every file."""
    scenario = shrink(load(reference, settings or []), factor)
    print_summary(emulator.run(scenario, directory, on, provider, keep_files), directory)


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
    from ..simulation import sweep as sweeper  # matplotlib is slow to import

    sweeper.sweep(reference, settings or [], variations, fidelity, directory)


@app.command()
def tune(
    reference: ScenarioArgument,
    directory: OutputOption,
    max_slowdown: Annotated[
        str,
        typer.Option(
            metavar="PERCENT", help="How much longer than without output the run may take."
        ),
    ] = "1%",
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
    from ..tuning import tune as tuner  # matplotlib is slow to import

    budget_pct = _positive(units.parse_percent, "--max-slowdown", max_slowdown)
    time_limit_s = _positive(units.parse_duration, "--time-limit", time_limit) / units.NS_PER_S
    tuner.tune(reference, settings or [], variations or [], budget_pct, time_limit_s, directory)


def _positive(parse: Callable[[str], float], option: str, text: str) -> float:
    try:
        value = parse(text)
    except ValueError as error:
        raise InputError(f"{option} {text}: {error}") from None
    if not 0 < value < 1e18:
        raise InputError(f"{option} {text}: must be more than 0, and finite")
    return value


app.add_typer(calibrate_command.app)


@app.command()
def report(
    directories: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results to show.")],
    page: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page.")],
) -> None:
    """Write an HTML report, and its figures as PNG and SVG."""
    from dartio_analysis.report import write_report  # matplotlib is slow to import

    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise InputError(f"-o {page}: give a file name that ends in .html")
    try:
        write_report(directories, page)
    except NotAResultError as error:
        raise InputError(str(error)) from None
    print(f"Report: {page.absolute()}")


for commands in (route_command, run_command, darshan_command, destination_commands, query_command):
    app.add_typer(commands.app)
