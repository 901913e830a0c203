"""Hand a checkpoint to a staging server and keep computing. See docs/reference/python.md."""

from dartio._client import Client, Stats
from dartio._options import Options
from dartio._reader import Summary, Variable
from dartio._steps import MissedSteps, Step
from dartio._stream import Stream, Ticket

__all__ = [
    "Client",
    "MissedSteps",
    "Options",
    "Stats",
    "Step",
    "Stream",
    "Summary",
    "Ticket",
    "Variable",
]
