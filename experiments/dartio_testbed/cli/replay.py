"""The commands that make a scenario from a recording of an application."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..replay import importing
from ..replay.darshan_bursts import Given
from ..replay.inferred_scenario import Choice

app = typer.Typer()

_KEYS = {
    "platform": "platform",
    "servers": "staging.servers",
    "clients_per_node": "clients_per_node",
    "client_buffer": "staging.client_buffer",
    "compute": "workload.compute",
    "jitter": "workload.jitter",
}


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
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="What DARTIO_TRACE named.")],
    path: ScenarioFile,
    platform: Platform = None,
    servers: Servers = None,
    clients_per_node: ClientsPerNode = None,
    client_buffer: ClientBuffer = None,
) -> None:
    """Make a scenario from the traces that clients recorded."""
    choices = _choices(
        platform=platform,
        servers=servers,
        clients_per_node=clients_per_node,
        client_buffer=client_buffer,
    )
    importing.import_traces(directory, path, choices)


@app.command()
def import_darshan(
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
    choices = _choices(
        platform=platform,
        servers=servers,
        clients_per_node=clients_per_node,
        client_buffer=client_buffer,
        compute=compute,
        jitter=jitter,
    )
    importing.import_darshan(log, path, Given(tuple(files or ()), writers, checkpoints), choices)


def _choices(**options: str | None) -> dict[str, Choice]:
    """An empty value, as from an unset shell variable, is no choice."""
    return {
        _KEYS[option]: Choice(f"--{option.replace('_', '-')}", value.strip())
        for option, value in options.items()
        if value and value.strip()
    }
