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
from ..cli.summary import print_summary
from ..emulation.emulate import emulate
from ..emulation.launchers.base import Role
from ..emulation.launchers.containers import Containers, Nodes, attach
from ..errors import InputError
from ..output import claim
from ..scenario.loading import load, shrink
from ..scenario.schema import Scenario

_SHARED = Path("/shared")


def coordinate(
    context: typer.Context,
    reference: ScenarioArgument,
    directory: OutputOption,
    settings: SetOption = None,
    factor: Annotated[float, typer.Option("--shrink", metavar="F")] = 1,
) -> None:
    """Run a scenario on the containers of `docker compose up`."""
    nodes: Nodes = context.obj
    project = Path.cwd()
    with _as_owner_of(project):
        if not directory.resolve().is_relative_to(project):
            raise InputError(f"DARTIO_OUTPUT={directory}: give a path within the project directory")
        servers = f"staging.servers={len(nodes[Role.SERVER])}"
        scenario = shrink(load(reference, [*(settings or []), servers]), factor)
        _check_nodes(nodes, scenario)
        with claim(directory) as output:
            with _as_owner_of(_SHARED), _scratch() as scratch:
                launcher = Containers(
                    scenario, nodes[Role.SERVER][0].provider, scratch, scratch / "files"
                )
                launcher.nodes = nodes
                result = emulate(launcher)
            output.publish(result)
    print_summary(result, directory)


def _check_nodes(nodes: Nodes, scenario: Scenario) -> None:
    if len({each.provider for each in nodes[Role.SERVER] + nodes[Role.CLIENT]}) > 1:
        raise InputError("containers of both profiles are up; choose one of tcp and shm")
    if len(nodes[Role.RECEIVER]) != 1:
        raise InputError("--scale receiver: there must be exactly one")
    if not 1 <= len(nodes[Role.CLIENT]) <= scenario.clients:
        raise InputError(
            f"--scale client={len(nodes[Role.CLIENT])}: give 1 to {scenario.clients}, "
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
    # Attached before the arguments are read, so that the containers exit after a wrong one too.
    with attach(_SHARED) as attached:
        app.command(context_settings={"obj": attached})(coordinate)
        try:
            main()
        finally:  # `up --exit-code-from` sends it as soon as the first container exits
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # main() returns only when interrupted: process 1 cannot die of its own signal.
    sys.exit(128 + signal.SIGTERM)
