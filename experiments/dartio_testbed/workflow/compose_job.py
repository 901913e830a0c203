"""The `conductor` service of compose.yaml: emulates on the containers that Compose has started.

It starts as root only so that it can be two other users: the owner of the project's directory for
the scenario and the result, and the user of the other containers for the run.
"""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ..__main__ import main
from ..cli.app import OutputOption, ScenarioArgument, SetOption, app
from ..emulation.emulate import emulate
from ..emulation.launchers.base import Role
from ..emulation.launchers.containers import Containers, Crew, hire
from ..errors import InputError
from ..output import claim
from ..scenario.loading import load, shrink
from ..scenario.schema import Scenario
from ..terminal import print_summary

_SHARED = Path("/shared")


def coordinate(
    context: typer.Context,
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    factor: Annotated[float, typer.Option("--shrink", metavar="F")] = 1,
) -> None:
    """Run a scenario on the containers of `docker compose up`."""
    crew: Crew = context.obj
    project = Path.cwd()
    with _as_owner_of(project):
        if not directory.resolve().is_relative_to(project):
            raise InputError(f"DARTIO_OUTPUT={directory}: give a path within the project directory")
        servers = f"staging.servers={len(crew[Role.SERVER])}"
        scenario = shrink(load(reference, [*(settings or []), servers]), factor)
        _check_crew(crew, scenario)
        with claim(directory) as output:
            with _as_owner_of(_SHARED), _scratch() as scratch:
                site = Containers(
                    scenario, crew[Role.SERVER][0].provider, scratch, scratch / "files"
                )
                site.crew = crew
                result = emulate(site)
            output.publish(result)
    print_summary(result, directory)


def _check_crew(crew: Crew, scenario: Scenario) -> None:
    if len({each.provider for each in crew[Role.SERVER] + crew[Role.CLIENT]}) > 1:
        raise InputError("containers of both profiles are up; choose one of tcp and shm")
    if len(crew[Role.RECEIVER]) != 1:
        raise InputError("--scale receiver: there must be exactly one")
    if not 1 <= len(crew[Role.CLIENT]) <= scenario.clients:
        raise InputError(
            f"--scale client={len(crew[Role.CLIENT])}: give 1 to {scenario.clients}, "
            f"the clients of {scenario.name}"
        )


@contextmanager
def _scratch() -> Iterator[Path]:
    scratch = _SHARED / "run"
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed run left in the volume
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _as_owner_of(path: Path) -> Iterator[None]:
    before, owner = (os.geteuid(), os.getegid()), path.stat()
    _become(owner.st_uid, owner.st_gid)
    try:
        yield
    finally:
        _become(*before)


def _become(user: int, group: int) -> None:
    os.seteuid(0)
    os.setegid(group)
    os.seteuid(user)


if __name__ == "__main__":
    # Hired before the arguments are read, so that the containers exit after a wrong one too.
    with hire(_SHARED) as hired:
        app.command(context_settings={"obj": hired})(coordinate)
        try:
            main()
        finally:  # `up --exit-code-from` sends it as soon as the first container exits
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # main() returns only when interrupted: process 1 cannot die of its own signal.
    sys.exit(128 + signal.SIGTERM)
