"""`dartio route`. dartio-relay reads the map and chooses, as a sender would."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def route(
    route_map: Annotated[Path, typer.Argument(metavar="MAP", help="A route map.")],
    subnet: Annotated[
        str | None,
        typer.Option("--from", metavar="SUBNET", help="Where the sender is, if not on this host."),
    ] = None,
    receiver: Annotated[
        str | None, typer.Option("--to", metavar="RECEIVER", help="Needed if there are several.")
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="bandwidth, latency or hops.")
    ] = "bandwidth",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Print the route that a sender takes to a receiver, its cost, and the next best."""
    from ..processes import find_program

    options = {"routes": route_map, "from": subnet, "to": receiver, "metric": metric}
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    os.execv(find_program("dartio-relay"), ["dartio", "--route", *words, *["--json"] * as_json])
