"""The commands that make a scenario from a recording of an application."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError, warn

app = typer.Typer()


def _option(metavar: str, meaning: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=meaning, **limits)


ScenarioFile = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="SCENARIO.yaml", help="A new file, or an earlier import."
    ),
]
Platform = Annotated[str | None, _option("NAME", "A shipped platform or a file. Else frontier.")]
Servers = Annotated[str | None, _option("N", "Staging servers. Else one for 128 clients.")]
ClientsPerNode = Annotated[str | None, _option("N", "How many clients share a node.")]
ClientBuffer = Annotated[str | None, _option("SIZE", "Each client's buffer.")]


@app.command()
def import_trace(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="What DARTIO_TRACE named.")],
    path: ScenarioFile,
    platform: Platform = None,
    servers: Servers = None,
    clients_per_node: ClientsPerNode = None,
    client_buffer: ClientBuffer = None,
) -> None:
    """Make a scenario from the traces that clients recorded."""
    from ..replay.importing import choices_of, import_traces

    import_traces(directory, path, choices_of(context.params))


@app.command()
def import_darshan(
    context: typer.Context,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A Darshan log of one job.")],
    path: ScenarioFile,
    files: Annotated[
        list[str] | None, _option("GLOB", "Replay these files and no others. Repeatable.")
    ] = None,
    checkpoints: Annotated[
        int | None,
        _option("N", "The bytes were written in N equal, even bursts.", min=1, max=100_000),
    ] = None,
    writers: Annotated[
        int | None, _option("N", "How many ranks wrote a file that all opened.", min=1)
    ] = None,
    compute: Annotated[str | None, _option("DURATION", "The compute time of a step.")] = None,
    jitter: Annotated[str | None, _option("PERCENT", "How much that time varies.")] = None,
    platform: Platform = None,
    servers: Servers = None,
    clients_per_node: ClientsPerNode = None,
    client_buffer: ClientBuffer = None,
) -> None:
    """Make a scenario from a Darshan log.

    It says what it had to assume, and which option gives the true value.
    """
    from ..replay.darshan_bursts import Given
    from ..replay.importing import choices_of, import_darshan
    from ..replay.totals import beside_prediction
    from ..simulation.simulate import direct_slowdown_pct

    given = Given(tuple(files or ()), writers, checkpoints)
    recording, scenario = import_darshan(log, path, given, choices_of(context.params))
    try:
        print(beside_prediction(recording, scenario, direct_slowdown_pct(scenario)))
    except InputError as error:
        warn(f"the scenario is saved, but its I/O time is not predicted: {error}")
