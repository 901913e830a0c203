"""Where an emulation's programs run. What they are, and their order, is in emulate.py."""

from enum import StrEnum
from importlib import import_module

from .base import Site


class Launcher(StrEnum):
    """Each names a module here, and its subclass of `Site`: `local` is `local.Local`."""

    LOCAL = "local"
    NAMESPACES = "namespaces"
    COMPOSE = "compose"
    SLURM = "slurm"

    def load(self) -> type[Site]:
        site: type[Site] = getattr(import_module(f".{self}", __name__), self.title())
        return site
