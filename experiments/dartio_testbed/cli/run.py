"""The arguments of `dartio run`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ..errors import InputError

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    directory: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where the server stores files.")
    ],
    result: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="RESULT_DIR", help="Keep the run as a result."),
    ] = None,
    globs: Annotated[
        list[str] | None,
        typer.Option(
            "--intercept",
            metavar="GLOB",
            help="Offload these files under DIR from a program that does not use dartio. "
            "Quote it. Repeatable.",
        ),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Fail if a matching file is not offloaded, or a glob matches nothing."
        ),
    ] = False,
    followers: Annotated[
        list[str] | None,
        typer.Option(
            "--follower",
            metavar="COMMAND",
            help="Also run this program, which follows the steps, like 'python plot.py'. "
            "Quote it. Repeatable.",
        ),
    ] = None,
    keep: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Of each series, keep the last N complete steps."),
    ] = None,
    provider: Annotated[
        str, typer.Option(metavar="NAME", help="local, or a libfabric provider such as tcp or shm.")
    ] = "local",
    server_options: Annotated[
        list[str] | None,
        typer.Option(
            "--server-option",
            metavar="FLAGS",
            help="More flags for dartio-server, like '--buffers 128'. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run a program with a server beside it, and say what its output cost.

    The exit status is the program's, or 1 if that was 0 and a file was not saved, a follower
    failed, or --strict was not met.
    """
    from ..run.session import Request, run_around

    flags = ["--keep", str(keep)] if keep else []
    for text in server_options or []:
        flags += _words("--server-option", text)
    beside = [_words("--follower", text) for text in followers or []]
    request = Request(command, directory, result, globs or [], strict, provider, flags, beside)
    raise typer.Exit(run_around(request))


def _words(option: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{option} {text}: {error}") from None
