"""The testbed for notebooks and scripts. docs/reference/notebooks.md describes it.

Each function runs the code of the command of the same name, and gives DataFrames and figures in
place of files.
"""

from ..errors import InputError, RunError
from .plans import Plan, plan
from .runs import Run, read, simulate
from .scenarios import Scenario, load
from .sweeps import Sweep, sweep

__all__ = [
    "InputError",
    "Plan",
    "Run",
    "RunError",
    "Scenario",
    "Sweep",
    "load",
    "plan",
    "read",
    "simulate",
    "sweep",
]
