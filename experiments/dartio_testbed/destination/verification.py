"""What `dartio verify` checks and prints."""

import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from dartio_analysis.units import rounded_size

from ..terminal import ProgressBar
from .inspection import FaultsFoundError, Finding, inspect, printable

_MB = 10**6


def verify(directory: Path, names: list[str]) -> bool:
    """Returns whether all is intact."""
    chosen = [_relative(name, directory) for name in names]
    selection = [] if "." in chosen else [f"--name={name}" for name in chosen]
    found: dict[str, list[Finding]] = {"file": [], "output": []}
    progress: Finding = {}
    intact = True
    with ExitStack() as stack:
        try:
            for finding in inspect(directory, "--verify", *selection):
                if finding["kind"] in found:
                    found[finding["kind"]].append(finding)
                    continue
                if not progress:
                    total = finding["total_bytes"] // _MB
                    bar = stack.enter_context(ProgressBar("verify", total, unit="MB"))
                progress = finding
                bar.show(f"{finding['intact_files']:,} files intact", finding["done_bytes"] // _MB)
        except FaultsFoundError:
            intact = False
    faults, outputs = found["file"], found["output"]
    for fault in faults + [output for output in outputs if output["state"] != "done"]:
        reason = fault["reason"].removeprefix("damaged: ")
        print(f"{printable(fault['name'])}: {fault['state']}: {reason}")
    counts = {"intact": progress["intact_files"]} | Counter(fault["state"] for fault in faults)
    if outputs:
        print(f"Outputs: {_tally(Counter(output['state'] for output in outputs))}.")
    print(f"Files: {_tally(counts)}. Checked {rounded_size(progress['done_bytes'])}.")
    return intact


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())


def _relative(name: str, directory: Path) -> str:
    """A shell completes a name with the directory in front of it."""
    path, root = Path(name).resolve(), directory.resolve()
    meant_as_typed = not Path(name).is_absolute() and os.path.lexists(directory / name)
    return name if meant_as_typed or not path.is_relative_to(root) else str(path.relative_to(root))
