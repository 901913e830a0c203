"""The arguments of `dartio ls` and `dartio verify`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

DirectoryArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DIR",
        help="A daemon's --dir, or a copy of a series or step. No daemon need be running.",
    ),
]


@app.command()
def ls(
    directory: DirectoryArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """List a destination's series, their steps, operators' outputs, and its other files."""
    from ..destination.inspection import print_listing

    print_listing(directory, as_json=as_json)


@app.command()
def verify(
    directory: DirectoryArgument,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Only these files, steps or series."),
    ] = None,
) -> None:
    """Read a destination's files against the checksums stored at commit.

    Exits with 1 if one is damaged, truncated or missing, or a complete step's output is not done.
    """
    from ..destination.inspection import verify

    if not verify(directory, names or []):
        raise typer.Exit(1)
