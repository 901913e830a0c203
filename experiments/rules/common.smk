"""What the rules share."""

import sys
from pathlib import Path

import dartio_analysis
import dartio_testbed
from dartio_testbed.errors import warn
from dartio_testbed.processes import find_program

# Inputs of the rules, so that a change to the code or a platform makes their results again.
ANALYSIS = [
    *Path(dartio_analysis.__file__).parent.glob("*.py"),
    *Path(dartio_analysis.__file__).parent.glob("templates/*"),
]
TESTBED = [
    *Path(dartio_testbed.__file__).parent.rglob("*.py"),
    *Path("scenarios/platforms").glob("*.yaml"),
    *Path("scenarios/routes").glob("*.routes"),
    *ANALYSIS,
]
MODEL = [find_program("dartio-model"), *TESTBED]
RUNTIME = [*(find_program(f"dartio-{name}") for name in ("receiver", "server", "workload")), *TESTBED]


def refuse(message, status=2):
    """As the dartio command would. An exception would come with Snakemake's traceback."""
    warn(message)
    sys.exit(status)
