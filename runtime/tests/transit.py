"""Ranks that write typed arrays, and what NumPy says the operators should make of them."""

import json
import os
import pickle
import re
import statistics
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
from rig import BUILD, ROOT, eventually, program
from typer.testing import CliRunner

from dartio_testbed.cli import query as query_command
from dartio_testbed.errors import InputError, RunError


class Ranks:
    """Calls the methods of transit_ranks.py, in a process that keeps libfabric out of pytest."""

    def __init__(self, rig):
        variables = {
            "PYTHONPATH": str(ROOT / "runtime" / "python"),
            "DARTIO_LIBRARY": str(BUILD / "lib" / "libdartio.so"),
        }
        if "-fsanitize" in (BUILD / "CMakeCache.txt").read_text():
            variables = {}  # Python cannot load that library, and takes the installed one
        command = [sys.executable, Path(__file__).with_name("transit_ranks.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = rig.spawn("ranks", command, env=os.environ | variables, **pipes)

    def __getattr__(self, verb):
        def call(*arguments):
            pickle.dump((verb, arguments), self.process.stdin)
            self.process.stdin.flush()
            assert self.process.stdout.peek(1), self.process.log
            return pickle.load(self.process.stdout)

        return call


def box_of(name, array, slices):
    """What Ranks.put takes."""
    return name, array[slices], array.shape, [part.start for part in slices]


def query(rig, step, *arguments):
    """`dartio query` in this process, for starting the command costs more than all the rest.
    Returns what it prints, and what it says besides."""
    words = [str(word) for word in (rig.out, "run", step, *arguments)]
    with mock.patch("dartio_testbed.destination.query.find_program", program):
        result = CliRunner().invoke(query_command.app, words)
    if result.exception:
        raise result.exception
    return result.stdout, result.stderr


def search(rig, step, *arguments):
    """Once the index is ready: the rows, and how many blocks were read and skipped."""

    def attempt():
        try:
            return query(rig, step, *arguments, "-o", rig.home / "rows.npy")
        except (InputError, RunError) as error:
            if not re.search("not ready|has been made", str(error)):
                raise

    _, summary = eventually(attempt, "the index")
    matches, read, skipped = map(int, re.findall(r"\d+", summary.replace(",", "")))
    rows = np.load(rig.home / "rows.npy")
    assert len(rows) == matches
    return rows, read, skipped


def awaited(path):
    eventually(path.exists, path.name)
    return path


def variables_of(path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(awaited(path).read_text(), parse_constant=refuse)["variables"]


def components(found, array):
    if np.iscomplexobj(array):
        return [(found["real"], array.real), (found["imag"], array.imag)]
    return [(found, array)]


def spelled(number):
    special = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    return special.get(str(number), number)


def nearest(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return "Infinity" if fraction > 0 else "-Infinity"


def exact_summary(finite):
    """In rational arithmetic, rounded once."""
    values = [Fraction(value) for value in finite.tolist()]
    total = sum(values)
    summary = {"sum": nearest(total) if finite.dtype.kind == "f" else total}
    if not values:
        return summary | dict.fromkeys(["min", "max", "mean", "variance"], "NaN")
    return summary | {
        "min": finite.min().item(),
        "max": finite.max().item(),
        "mean": nearest(total / len(values)),
        "variance": nearest(statistics.pvariance(values)),
    }


def check_stats(found, array):
    assert (found["type"], found["count"]) == (array.dtype.name, array.size)
    for summary, a in components(found, array):
        finite = a[np.isfinite(a)]
        expected = exact_summary(finite)
        assert summary["finite"] == expected | {"count": finite.size}
        if np.isinf(a).any():
            by_numpy = {"min": np.nanmin, "max": np.nanmax, "sum": np.nansum, "mean": np.nanmean}
            with np.errstate(invalid="ignore"):
                expected = {key: spelled(f(a).item()) for key, f in by_numpy.items()}
                expected["variance"] = spelled(np.nanvar(a).item())
        expected["nan"] = np.isnan(a).sum()
        expected["posinf"], expected["neginf"] = np.isposinf(a).sum(), np.isneginf(a).sum()
        assert {key: summary[key] for key in expected} == expected


def check_histogram(found, array, bins, bounds=None):
    for histogram, a in components(found, array):
        counts, edges = np.histogram(a[np.isfinite(a)], bins, bounds)
        assert histogram["edges"] == edges.tolist()
        assert histogram["counts"] == counts.tolist()
        apart = [np.isnan(a).sum(), (a < edges[0]).sum(), (a > edges[-1]).sum()]
        assert [histogram[key] for key in ("nan", "below", "above")] == apart
