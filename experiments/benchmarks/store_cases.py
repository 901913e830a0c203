"""The cases that judge the store, on a file system where each call takes 10 ms."""

from dataclasses import replace
from functools import partial

import store_trials
from case import Case, Contender, Reading, Row, at_most, versus
from slow_fs import KINDS, Stall
from trials import KIB, MIB, Job

_RANKS = Job("disk", file_bytes=4 * KIB, clients=16, buffer_bytes=64 * KIB, delay_ms=10)
_RECORDS = "@(.dartio/commits/*|*.manifest)"
_FLAT = at_most(1.25)

_case = partial(Case, has_long_trials=True)


def slow() -> Case:
    small = replace(_RANKS, processes=16, steps=128, buffer_bytes=32 * MIB)
    large = replace(small, file_bytes=16 * MIB, steps=8)
    read = store_trials.read_back
    contenders: dict[str, Contender] = {}
    rows = []
    for verb, against, ours, theirs in (
        ("write", "plain writers", store_trials.write_through_server, store_trials.write_plainly),
        ("read", "plain readers", partial(read, plainly=False), partial(read, plainly=True)),
    ):
        for size, files, job in (
            ("large", "128 x 16 MiB", large),
            ("small", "2,048 x 4 KiB", small),
        ):
            pair = f"{verb}-{size}", f"{verb}-{size}-plain"
            contenders |= {pair[0]: Contender(job, ours), pair[1]: Contender(job, theirs)}
            measure = f"{verb.title()} {files}"
            rows.append(versus(f"slow-{pair[0]}", measure, against, pair, "pass s", at_most(1.25)))
    return _case("slow", "One server for 16 processes, at 10 ms a call", 3, contenders, rows)


def stall() -> Case:
    job = replace(_RANKS, stall_ms=12_000)
    files = partial(store_trials.stall_one_call, action="write-files")
    parts = partial(store_trials.stall_one_call, action="write-parts")
    entries = {
        "open": ("An open", files, Stall("open")),
        "write": ("A file's write", files, Stall("write", least_bytes=job.file_bytes)),
        "block": (
            "A write of a file twice the pool's size",
            partial(files, with_large_files=True),
            Stall("write", least_bytes=64 * KIB),
        ),
        "sync": ("A file's sync", files, Stall("sync")),
        "close": ("A close", files, Stall("close")),
        "rename": ("A rename", files, Stall("rename")),
        "stat": ("A stat that commits share", files, Stall("stat", "*fences*")),
        "directory": ("A directory's sync", files, Stall("sync_directory")),
        "log": ("An append of a plain file's record", files, Stall("write", _RECORDS)),
        "record": ("An append of a part's record", parts, Stall("write", _RECORDS)),
        "mkdir": ("Making a step's directory", parts, Stall("mkdir")),
        "unlink": ("An unlink, under --keep 2", parts, Stall("unlink")),
    }
    jobs = {
        "block": replace(job, buffer_bytes=64 * MIB),
        "sync": replace(job, file_bytes=256 * KIB),  # a smaller file is synced by its write
    }
    contenders, rows = {}, []
    for name, (measure, run, call) in entries.items():
        contenders[name] = Contender(jobs.get(name, job), partial(run, stall=call))
        rows.append(Row(f"stall-{name}", measure, Reading(name, "delay s"), target=at_most(1)))
    return _case("stall", "Other files' delay while one call stalls for 12 s", 1, contenders, rows)


def calls() -> Case:
    contenders, rows = {}, []
    for kind, ranks in (("parts", 16), ("parts", 64), ("files", 16)):
        count = partial(store_trials.count_commit_calls, action=f"write-{kind}")
        for servers in (1, 4, 16):
            name = f"{kind}-{servers}x{ranks}"
            job = replace(_RANKS, servers=servers, clients=servers * ranks, steps=40)
            contenders[name] = Contender(job, count)
            measure = f"{'Parts' if kind == 'parts' else 'Plain files'}, {servers} x {ranks} ranks"
            reading = Reading(name, "all calls")
            rows.append(Row(f"calls-{name}", measure, reading, target=at_most(10)))
    title = "File-system calls for each commit, with --keep 2"
    details = [f"{kind} calls" for kind in (*KINDS, "hint")]
    return _case("calls", title, 1, contenders, rows, details)


def flat() -> Case:
    job = replace(_RANKS, store="tmpfs", clients=100, steps=10_000)
    rows = [
        Row(
            f"flat-{quantity.split()[0]}",
            measure,
            Reading("server", f"late {quantity}"),
            "after 100,000",
            Reading("server", f"early {quantity}"),
            _FLAT,
        )
        for quantity, measure in (
            ("records KiB", "The records"),
            ("memory MiB", "The server's memory beyond its pool"),
            ("ls s", "dartio ls"),
            ("start s", "A new server's start"),
            ("latest s", "Its first dart_latest_step"),
        )
    ]
    contenders = {"server": Contender(job, store_trials.grow_history)}
    return _case("flat", "After 1,000,000 commits with --keep 2", 1, contenders, rows)


def latest() -> Case:
    job = replace(_RANKS, store="tmpfs", steps=2)
    contenders = {
        str(ranks): Contender(replace(job, clients=ranks), store_trials.restart)
        for ranks in (64, 1000, 10_000)
    }
    rows = [
        versus(f"latest-{n}", f"{n:,} ranks", "64 ranks", (str(n), "64"), "all calls", _FLAT)
        for n in (1000, 10_000)
    ]
    title = "Calls of a new server's first dart_latest_step"
    return _case("latest", title, 1, contenders, rows, ["read KiB", "latest s"])


def verify() -> Case:
    few = replace(_RANKS, store="tmpfs", clients=64, steps=2)
    contenders = {
        "many": Contender(replace(few, steps=2000), store_trials.verify_one_step),
        "few": Contender(few, store_trials.verify_one_step),
    }
    rows = [
        versus(f"verify-{name}", measure, "one of 2", ("many", "few"), quantity, _FLAT)
        for name, measure, quantity in (
            ("calls", "Its calls", "all calls"),
            ("bytes", "What it reads", "read KiB"),
        )
    ]
    return _case("verify", "Verifying one step of 2,000, without --keep", 1, contenders, rows)


def boxes() -> Case:
    job = replace(_RANKS, store="tmpfs", file_bytes=32 * KIB, clients=1000)
    contenders = {
        action: Contender(job, partial(store_trials.fetch_boxes, action=action))
        for action in ("get-boxes", "read-parts")
    }
    pair = "get-boxes", "read-parts"
    row = versus("boxes", "dart_get of its box", "reading its file", pair, "all calls", at_most(3))
    title = "Calls when each of 1,000 ranks reads its own"
    return _case("boxes", title, 1, contenders, [row], ["read KiB"])


MAKERS = slow, stall, calls, flat, latest, verify, boxes
