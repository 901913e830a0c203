"""Where an emulation's programs run. What they are, and their order, is in emulate.py."""

from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line needs only the names
    from .base import Launcher


class LauncherName(StrEnum):
    """Each names a module here, and its subclass of `Launcher`: `local` is `local.Local`."""

    LOCAL = "local"
    NAMESPACES = "namespaces"
    COMPOSE = "compose"
    SLURM = "slurm"

    def load(self) -> "type[Launcher]":
        launcher: type[Launcher] = getattr(import_module(f".{self}", __name__), self.title())
        return launcher
