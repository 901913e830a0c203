"""The cases that judge interception: what it saves a program, and what it costs."""

from functools import partial

import interception_trials
from case import Case, Contender, Reading, Row, Target, at_most, versus
from trials import MIB, Job, application

_GLOB = "*.h5"


def checkpoints() -> Case:
    """The FLASH I/O benchmark gives a rank 80 blocks of 16 x 16 x 16 cells, with 24 variables."""
    job = Job("disk", file_bytes=240 * MIB, steps=4, processes=4, sweeps=150, delay_ms=10)
    contenders = {
        f"{variables}{side}": Contender(
            job, partial(interception_trials.mesh, variables=variables, globs=globs)
        )
        for variables in (24, 4, 96)
        for side, globs in (("", _GLOB), ("-plain", None))
    }
    rows = [
        versus(f"intercept-hdf5-{name}", measure, "no dartio", (n, f"{n}-plain"), quantity, target)
        for name, measure, n, quantity, target in (
            (
                "blocked",
                "Blocked by 24 variables",
                "24",
                "blocked ms",
                at_most(0.2),
            ),
            ("exit", "From the last checkpoint to the exit, with the drain", "24", "exit ms", None),
            ("run", "The whole run", "24", "run s", None),
            ("few", "Blocked by 4 variables", "4", "blocked ms", None),
            ("many", "Blocked by 96 variables", "96", "blocked ms", None),
        )
    ]
    title = "Parallel HDF5: 4 ranks, 240 MiB, 10 ms a call"
    details = ["each checkpoint ms", "each checkpoint's calls"]
    return Case("intercept-hdf5", title, 5, contenders, rows, details, has_long_trials=True)


def _calls(name: str, title: str, entries: dict[str, tuple[str, Target | None]]) -> Case:
    job = Job("disk", steps=100)
    contenders, rows = {}, []
    for call, (measure, target) in entries.items():
        options = {"call": "read", "is_loaded": False} if call == "noise" else {"call": call}
        contenders[call] = Contender(job, partial(interception_trials.calls, **options))
        loaded, plain = Reading(call, "loaded µs"), Reading(call, "plain µs")
        rows.append(Row(f"{name}-{call}", measure, loaded, "no library", plain, target))
    return Case(name, title, 21, contenders, rows)


def unmatched() -> Case:
    target = at_most(1.02)
    entries: dict[str, tuple[str, Target | None]] = {
        "open": ("open and close", target),
        "stat": ("stat", target),
        "read": ("pread of 4 KiB", target),
        "write": ("pwrite of 4 KiB", target),
        "stdio": ("fopen, fwrite, fflush, fread, fclose", target),
        "rename": ("link, rename, unlink", target),
        "noise": ("pread, with no library on either side", None),
    }
    return _calls("intercept-other", "Files that do not match, while nothing is pending", entries)


def costs() -> Case:
    entries: dict[str, tuple[str, Target | None]] = {
        "offload": ("An offloaded write of 4 KiB", None),
        "start": ("Starting and ending a process", None),
    }
    return _calls("intercept-cost", "Fixed costs, on a local disk", entries)


def large() -> Case:
    job = Job("tmpfs", steps=5, beside_memcpy=True)
    contenders = {
        "cached": Contender(job, interception_trials.large_files),
        "plain": Contender(job, partial(application, program="posix", via="settle")),
    }
    rows = []
    for which, measure in (("first", "A process's first"), ("later", "Later ones")):
        name, quantity = f"intercept-large-{which}", f"{which} ms"
        memcpy = Reading("cached", f"{which} memcpy ms")
        rows += [
            Row(name, measure, Reading("cached", quantity), "memcpy", memcpy),
            versus(f"{name}-plain", measure, "write to tmpfs", ("cached", "plain"), quantity),
        ]
    return Case("intercept-large", "Time blocked by a 64 MiB file", 7, contenders, rows)


MAKERS = (checkpoints, unmatched, costs, large)
