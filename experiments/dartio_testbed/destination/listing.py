"""What `dartio ls` prints."""

import json
from datetime import datetime
from itertools import groupby
from pathlib import Path

from dartio_analysis.units import rounded_size

from .inspection import Finding, inspect, printable


def print_listing(directory: Path, *, as_json: bool) -> None:
    found: dict[str, list[Finding]] = {"step": [], "output": [], "file": []}
    for finding in inspect(directory):
        found[finding.pop("kind")].append(finding)
    if as_json:
        print(json.dumps({f"{kind}s": findings for kind, findings in found.items()}, indent=1))
        return
    sections = [
        _series_section(series, list(steps))
        for series, steps in groupby(found["step"], key=lambda step: step["series"])
    ]
    if found["output"]:
        sections.append(_outputs_section(found["output"]))
    if found["file"]:
        sections.append(_files_section("Other files" if sections else "Files", found["file"]))
    print("\n\n".join(sections) or "Nothing has been committed here.")


def _series_section(series: str, steps: list[Finding]) -> str:
    complete = [step["step"] for step in steps if step["complete"]]
    latest = f"latest complete step {complete[-1]}" if complete else "no complete step"
    rows = [
        [str(step["step"]), f"{step['parts']}/{step['writers']}", *_size_time(step), _verdict(step)]
        for step in steps
    ]
    header = ["step", "writers", "size", "committed", "state"]
    return _section(f"Series {printable(series)}: {latest}", [header, *rows])


def _verdict(step: Finding) -> str:
    others = f", and {step['other_parts']} of another run" if step["other_parts"] else ""
    return ("complete" if step["complete"] else "incomplete") + others


def _files_section(title: str, files: list[Finding]) -> str:
    rows = [[*_size_time(file), file["state"], printable(file["name"])] for file in files]
    return _section(title, [["size", "committed", "state", "name"], *rows])


def _outputs_section(outputs: list[Finding]) -> str:
    rows = [
        [
            rounded_size(output["size_bytes"]) if output["state"] == "done" else "-",
            output["state"],
            ": ".join(printable(text) for text in (output["name"], output["reason"]) if text),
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
