"""`dartio ls` and `dartio verify`: dartio-inspect reads the destination, and this presents it."""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from dartio_analysis.units import rounded_size

from ..processes import failure_of, find_program
from ..terminal import ProgressBar

Finding = dict[str, Any]
_MB = 10**6
_KEYS = {  # of `dartio ls --json`, for each kind of finding
    "series": "series",
    "step": "steps",
    "lone_step": "lone_steps",
    "output": "outputs",
    "file": "files",
}


class _FaultsFoundError(Exception):
    """dartio-inspect ran to its end, and not every file is intact."""


def _inspect(directory: Path, *arguments: str) -> Iterator[Finding]:
    command = [find_program("dartio-inspect"), f"--dir={directory}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        try:
            for line in process.stdout:
                yield json.loads(os.fsdecode(line))
            stderr, status = process.stderr.read(), process.wait()
        finally:
            process.kill()
    if status == 1 and not stderr.strip():
        raise _FaultsFoundError
    if status:
        raise failure_of("dartio-inspect", status, stderr)


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def print_listing(directory: Path, *, as_json: bool) -> None:
    found: dict[str, list[Finding]] = {key: [] for key in _KEYS.values()}
    for finding in _inspect(directory):
        found[_KEYS[finding.pop("kind")]].append(finding)
    if as_json:
        print(json.dumps(found, indent=1))
        return
    steps = {name: list(own) for name, own in groupby(found["steps"], lambda step: step["series"])}
    sections = [_series_section(one, steps.get(one["series"], [])) for one in found["series"]]
    if found["lone_steps"]:
        sections.append(_steps_section("Steps outside a series", "name", found["lone_steps"]))
    if found["outputs"]:
        sections.append(_outputs_section(found["outputs"]))
    if found["files"]:
        sections.append(_files_section("Other files" if sections else "Files", found["files"]))
    print("\n\n".join(sections) or "Nothing has been committed here.")


def _series_section(series: Finding, steps: list[Finding]) -> str:
    if "latest_step" in series:
        latest = f"latest complete step {series['latest_step']}"
    elif series["reason"]:
        latest = f"a restart would fail: {_printable(series['reason'])}"
    else:
        latest = "no complete step"
    title = f"Series {_printable(series['series'])}: {latest}"
    return _steps_section(title, "step", steps) if steps else title


def _steps_section(title: str, key: str, steps: list[Finding]) -> str:
    rows = [
        [
            _printable(str(step[key])),
            f"{step['parts']}/{step['writers']}",
            *_size_time(step),
            _verdict(step),
        ]
        for step in steps
    ]
    return _section(title, [[key, "writers", "size", "committed", "state"], *rows])


def _verdict(step: Finding) -> str:
    others = f", and {step['other_parts']} of another run" if step["other_parts"] else ""
    abandoned = ", but abandoned: a later run went back" if step.get("abandoned") else ""
    return ("complete" if step["complete"] else "incomplete") + others + abandoned


def _files_section(title: str, files: list[Finding]) -> str:
    rows = [[*_size_time(file), file["state"], _printable(file["name"])] for file in files]
    return _section(title, [["size", "committed", "state", "name"], *rows])


def _outputs_section(outputs: list[Finding]) -> str:
    rows = [
        [
            rounded_size(output["size_bytes"]) if output["state"] == "done" else "-",
            output["state"],
            ": ".join(_printable(text) for text in (output["name"], output["reason"]) if text),
        ]
        for output in outputs
    ]
    return _section("Outputs", [["size", "state", "name"], *rows])


def _size_time(finding: Finding) -> list[str]:
    time_s = finding["unix_time_s"]
    when = datetime.fromtimestamp(time_s).astimezone().strftime("%F %T") if time_s else "-"
    return [rounded_size(finding["size_bytes"]), when]


def _section(title: str, rows: list[list[str]]) -> str:
    """Plain columns: a table may have 100,000 rows, and a name must never be wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[-1] = 0
    return "\n".join([title, *("  " + "  ".join(map(str.rjust, row, widths)) for row in rows)])


def verify(directory: Path, names: list[str]) -> bool:
    """Returns whether all is intact."""
    chosen = [_relative(name, directory) for name in names]
    selection = [] if "." in chosen else [f"--name={name}" for name in chosen]
    found: dict[str, list[Finding]] = {"file": [], "output": []}
    progress: Finding = {}
    intact = True
    with ExitStack() as stack:
        try:
            for finding in _inspect(directory, "--verify", *selection):
                if finding["kind"] in found:
                    found[finding["kind"]].append(finding)
                    continue
                if not progress:
                    total = finding["total_bytes"] // _MB
                    bar = stack.enter_context(ProgressBar("verify", total, unit="MB"))
                progress = finding
                bar.show(f"{finding['intact_files']:,} files intact", finding["done_bytes"] // _MB)
        except _FaultsFoundError:
            intact = False
    faults, outputs = found["file"], found["output"]
    for fault in faults + [output for output in outputs if output["state"] != "done"]:
        reason = fault["reason"].removeprefix("damaged: ")
        print(f"{_printable(fault['name'])}: {fault['state']}: {reason}")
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
