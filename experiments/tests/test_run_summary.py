"""What is made of the traces of intercepted processes, written here to have exact times."""

import subprocess
from pathlib import Path

import pandas as pd
import pytest

from dartio_analysis.breakdown import Part, breakdown
from dartio_analysis.metrics import COUNTERS
from dartio_analysis.results import Result
from dartio_testbed.replay.traces import clients_of, read_traces
from dartio_testbed.run.client_times import client_rows
from dartio_testbed.run.offloading import describe_offloading
from dartio_testbed.run.summary import summarize

JOB = Path(__file__).parents[2] / "deploy/job"
MS = 10**6


def totals(time_ms, awaited_ms):
    times = f"time={time_ms * MS} compute={time_ms * MS // 2} awaited={awaited_ms * MS}"
    return f"{times} communicate=0 phases=0"


def closed(name, time_ms, awaited_ms=0):
    burst = f"bytes=10 timed_bytes=10 opened=0 compute_at_open=0 calls={5 * MS} wait={2 * MS}"
    return f"closed name={name} {burst} {totals(time_ms, awaited_ms)}"


def waited(name, time_ms, call="open", file="unmatched"):
    return f"waited name={name} call={call} time={time_ms * MS} file={file}"


def direct(name, size, call="write", reason="a%20reason"):
    return f"direct name={name} call={call} bytes={size} reason={reason}"


def ending(time_ms, awaited_ms, drain_ms):
    end = f"end failed=0 commit_lag_max=0 {totals(time_ms, awaited_ms)}"
    return f"drained time={drain_ms * MS}\n{end}"


def record(*lines, rank=0, start_ms=0):
    """Start-up takes 1 ms."""
    head = f"rank={rank} ranks=3 run=0 host=n buffer=4096 ack=cached epoch={start_ms * MS}"
    text = "\n".join(["dartio-trace 1", f"client {head} init=0 time={MS}", *lines, ""])
    Path(f"{rank}-{start_ms}.trace").write_text(text)


def waits_and_drains_ms():
    traces, _ = read_traces(Path())
    rows = client_rows(clients_of(traces), traces)
    return [(round(row["wait_s"] * 1000), round(row["drain_s"] * 1000)) for row in rows]


def test_all_waits_and_start_up_count_but_not_the_final_drain():
    record(closed("a", 100), waited("done", 300), ending(1000, 300 + 50, drain_ms=50))
    record(closed("b", 100), ending(1000, 70, drain_ms=70), rank=1)
    record(waited("done", 400), ending(900, 400, drain_ms=0), rank=1, start_ms=10)
    record(waited("done", 20), rank=2)  # killed
    assert waits_and_drains_ms() == [(1 + 2 + 300 + 1 + 20, 50), (1 + 2 + 1 + 400, 70)]


def test_a_report_does_not_call_a_wait_for_ordering_one_for_buffer_space(dartio):
    record(closed("a", 100), waited("done", 300), ending(1000, 300 + 50, drain_ms=50))
    counters = dict.fromkeys(["clients", "requests", "empty", "pending", "full", *COUNTERS], 10)
    pd.DataFrame({"time_s": [0.5, 1, 1.5], **counters}).to_csv("server.csv", index=False)
    summarize(Path(), Path("server.csv"), "program", Path("out"))
    parts_s = breakdown(Result.read(Path("out"))).parts_s
    assert (parts_s[Part.WAIT], parts_s[Part.ORDERING]) == pytest.approx((0.002, 0.301))
    dartio("report", "out", "-o", "r.html")
    assert "is start-up and calls that were not offloaded: 301 ms" in Path("r.html").read_text()


def test_a_drain_before_another_writer_starts_is_a_wait():
    record(closed("a", 10), ending(100, 50, drain_ms=50))
    record(closed("b", 10), ending(100, 60, drain_ms=60), rank=1)
    record(closed("c", 10), ending(100, 70, drain_ms=70), start_ms=200)
    assert waits_and_drains_ms() == [(2 * 3 + 50, 70), (3 + 60, 0)]


def test_a_killed_process_counts_up_to_its_latest_burst_and_its_last_wait():
    record(closed("late", 800, awaited_ms=9), closed("early", 100), waited("done", 30))
    traces, notes = read_traces(Path())
    (client,) = clients_of(traces)
    assert [write.name for write in client.writes] == ["early", "late"]
    assert client.compute_s == pytest.approx(0.4)
    assert waits_and_drains_ms() == [(1 + 2 * 2 + 30, 0)]
    assert "before their process's exit" in notes[0]


def said_by_run(offloaded_bytes):
    lines = describe_offloading(read_traces(Path())[0], offloaded_bytes)
    return [
        line[0].lower() + line[1:].removesuffix(".").replace("1 more", "more") for line in lines
    ]


def said_by_job(offloaded_bytes):
    script = """
        for part in common globs offloading; do source "$0/dartio-job-$part"; done
        reported() { total "$1" <reports; }
        work=. globs=() is_strict=false
        { echo "offloaded=$1"; report_offloading . || true; } | sed 's/^/0: /' >reports
        say_offloading 2>&1"""
    command = ["bash", "-uo", "pipefail", "-c", script, JOB, str(offloaded_bytes)]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.removeprefix("dartio-job: ") for line in lines]


@pytest.mark.parametrize("said", [said_by_run, said_by_job])
class TestWhatIsSaid:
    def test_the_biggest_causes_come_first(self, said):
        record(
            direct("small", 0, "splice"), direct("a%20b%1B", 10**9), direct("c", 3 * 10**9, "mmap")
        )
        record(direct("a%20b%1B", 3 * 10**9), direct("d", 2 * 10**9), rank=1)
        assert said(3 * 10**9) == [
            "offloaded 25% of the 12 GB written to matching files",
            "not offloaded: 6 GB in write on a b? (and more): a reason",
            "not offloaded: 3 GB in mmap on c: a reason",
            "not offloaded: splice on small: a reason",
        ]

    def test_a_small_rest_is_not_rounded_away(self, said):
        record(direct("a", 1))
        assert said(10**9)[0].startswith("offloaded 99.9%")

    def test_no_bytes_are_no_share(self, said):
        assert said(0) == ["offloaded nothing: no write to a matching file was seen"]

    def test_each_wait_gets_the_advice_that_fits(self, said):
        record(
            waited("/home/log", 2000, "write", "outside"),
            waited("a.ck", 900, "fsync", "matching"),
            waited("ck", 500, "mkdir"),
            waited("", 400, "exec", "none"),
            waited("ck/done.7", 2),
            waited("ck/done.10", 1),
        )
        assert [line.replace(" for earlier writes", "") for line in said(1)[1:]] == [
            "waited 2 s in write on /home/log: move it under --dir and intercept it, or to /tmp if "
            "no restart needs it",
            "waited 900 ms in fsync on a.ck: set DARTIO_FSYNC=order if only the order of the "
            "writes matters",
            "waited 500 ms in mkdir on ck",
            "waited 3 ms in open on ck/done.7 (and more): add --intercept 'done.*'",
        ]
