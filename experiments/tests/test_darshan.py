"""From Darshan logs to scenarios: the package's own logs, and made-up ones for what they lack."""

import os
import random
import signal
import struct
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.replay.darshan_bursts import Given, recording_of
from dartio_testbed.replay.darshan_log import SHARED, Log, Record, Span
from dartio_testbed.replay.periodicity import Output, infer
from dartio_testbed.scenario.loading import load

LOGS = sorted(Path(find_spec("darshan").origin).parent.rglob("*.darshan"))
BACKEND = "darshan.backend.cffi_backend"
MB = 10**6

# By the start of a log's name: the ranks that wrote, and their bytes, from the log's counters.
WRITTEN = {
    "pq_app_readAB": (4, 8000),  # through MPI-IO alone
    "pq_app_read_": None,
    "pq_app_write": (1, 10_000),
    "dxt.": (1, 13_014_000),
    "example.": (2048, 2_199_023_259_968),  # under both MPI-IO and POSIX
    "sample.": (2048, 2_199_023_259_968),
    "ior_hdf5": (4, 4_195_800),
    "noposix.": None,  # standard output, with its name hidden
    "noposixopens": (32, 3_337_301),
    "sample-badost": (2048, 2048 * 2**28),
    "sample-goodost": (48, 48 * 2**30),
    "sample-dxt-simple": (1, 4000),  # one of 16 ranks
    "shane_macsio": (16, 13_286_360 + 145_664),
}


def shipped(start):
    return next(log for log in LOGS if log.name.startswith(start))


def written(log):
    return next(value for start, value in WRITTEN.items() if log.name.startswith(start))


@pytest.fixture
def imported(dartio):
    def imported(log, *options):
        dartio("import-darshan", log, "-o", "job.yaml", *options)
        return load("job.yaml")

    return imported


def test_every_shipped_log_gives_its_bytes_or_says_why_not(imported):
    assert len(LOGS) == 18
    for log in LOGS:
        if written(log):
            scenario = imported(log)
            clients, size_bytes = written(log)
            assert scenario.clients == clients, log
            assert scenario.total_bytes == pytest.approx(size_bytes, rel=1e-3), log
            assert "reasons below" not in Path("job.yaml").read_text(), log
        else:
            with pytest.raises(InputError, match="records no writes to files"):
                imported(log)


@pytest.mark.slow
def test_every_scenario_from_a_shipped_log_simulates(imported, run):
    for log in filter(written, LOGS):
        scenario = imported(log)
        assert run("simulate", "job.yaml").summary.bytes_delivered == scenario.total_bytes, log


def test_what_is_assumed_is_said_and_can_be_given(imported, capsys):
    flags = {
        "--checkpoints": 8,
        "--writers": 512,
        "--compute": "3min",
        "--platform": "summit",
        "--servers": 3,
        "--clients-per-node": 4,
        "--client-buffer": "1GiB",
    }
    assert imported(shipped("example.")).workload.compute == pytest.approx(5.86e9, rel=0.001)
    said, comments = capsys.readouterr().out, Path("job.yaml").read_text().split("\nname:")[0]
    assert all(flag in said and flag in comments for flag in flags)

    scenario = imported(shipped("example."), *(f"{flag}={value}" for flag, value in flags.items()))
    workload, staging = scenario.workload, scenario.staging
    assert (scenario.clients, scenario.clients_per_node, staging.servers) == (512, 4, 3)
    assert (workload.steps, workload.compute, staging.client_buffer) == (8, 180e9, 2**30)
    assert workload.outputs[0].size == pytest.approx(2**29, abs=8)
    assert scenario.platform.topology == "fat-tree"

    timings = imported(shipped("shane"), "--files", "*timings.log")
    assert timings.total_bytes == pytest.approx(12_460, abs=16)
    for option, message in {
        "--files=nothing": "no written file matches --files; the largest is /tmp/test/macsio",
        "--writers=17": "had only 16 ranks",
        "--compute=5": "^--compute 5: .*needs a unit",
        "--platform=sumit": "^--platform sumit: .*did you mean summit",
    }.items():
        with pytest.raises(InputError, match=message):
            imported(shipped("shane"), option)


def test_the_recorded_io_time_stands_beside_the_models(imported, capsys):
    Path("disk.yaml").write_text("base: frontier\ndestination: {bandwidth: 10 GB/s}\n")
    imported(shipped("example."), "--platform=disk.yaml")  # 2.2 TB
    assert "I/O time: 111 s recorded; 220 s predicted for direct" in capsys.readouterr().out


def test_a_bad_log_gets_one_message_whatever_the_library_does(imported, capfd, monkeypatch):
    whole = shipped("ior_hdf5").read_bytes()
    for content in (b"", b"steps: 5\n" * 200, whole[:300], whole[:2000], whole[:-1]):
        Path("bad").write_bytes(content)
        with pytest.raises(InputError, match=r"^bad: is not a Darshan log, or is cut short.*\)$"):
            imported("bad")
    for path, message in {"absent": "No such file", ".": "is not a file"}.items():
        with pytest.raises(InputError, match=message):
            imported(path)
    monkeypatch.setattr(f"{BACKEND}.log_get_job", lambda _: os.kill(os.getpid(), signal.SIGSEGV))
    with pytest.raises(InputError, match="the darshan library crashed"):
        imported(shipped("ior_hdf5"))
    monkeypatch.setitem(sys.modules, BACKEND, None)
    with pytest.raises(InputError, match=r"pip install 'dartio\[darshan\]'$"):
        imported(shipped("ior_hdf5"))
    assert capfd.readouterr() == ("", "")
    assert not Path("job.yaml").exists()


def test_a_heatmap_is_read_from_a_log(imported):
    """No shipped log has one, so this adds it to one of format 3.21."""
    mpi_io, bins = 3668870418325792824, [1000 * (index in (11, 19, 27)) for index in range(40)]
    records = zlib.compress(
        b"".join(struct.pack("<Qqdq16x40q320x", mpi_io, rank, 0.1, 40, *bins) for rank in range(16))
    )
    log, module = bytearray(shipped("shane").read_bytes()), 14
    struct.pack_into("<QQ", log, 40 + 16 * module, len(log), len(records))
    struct.pack_into("<I", log, 296 + 4 * module, 1)
    Path("log").write_bytes(log + records)
    workload = imported("log", "--files", "*.h5").workload
    assert (workload.files_per_client, workload.compute) == (3, 700e6)
    assert workload.outputs[0].size == pytest.approx(13_286_360 / 16 / 3, abs=1)


def periodic_job():
    """4 of 8 ranks add 10 MB to a shared file after each 20 s of computing, which takes 2 s."""
    span = Span(20, 110, 5 * 4 * 10 * MB, 5 * 4 * 2)
    records = [Record(layer, "/s/state", SHARED, span, 40) for layer in ("POSIX", "MPI-IO")]
    return Log("job", ranks=8, run_s=110, incomplete=False, records=records)


def periodicity_of(log, **given):
    periodicity = infer(recording_of(log, Given(**given))[0])
    return (
        periodicity.clients,
        periodicity.steps,
        pytest.approx(periodicity.compute_s),
        periodicity.outputs,
    )


def test_dxt_gives_the_bursts_and_the_writers_unless_it_ran_out():
    log = periodic_job()
    starts_s = [22 * burst + 20 + half for burst in range(5) for half in range(2)]
    segments = [Span(start_s, start_s + 1, 5 * MB, 1) for start_s in starts_s]
    log.segments["MPI-IO", "/s/state"] = dict.fromkeys((0, 2, 4, 6), segments)
    assert periodicity_of(log) == (4, 5, 20, [Output("state", 10 * MB, 1)])
    del segments[4:]
    assert periodicity_of(log) == periodicity_of(periodic_job())


def test_a_heatmap_gives_the_bursts_in_spite_of_a_trickle():
    log = periodic_job()
    bins = np.array([20 * MB if second % 22 >= 20 else 1000 for second in range(110)], float)
    log.heatmaps["MPI-IO"] = (1, bins)
    assert periodicity_of(log, writers=4) == (4, 5, 20, [Output("state", 10 * MB, 1)])


def test_numbered_files_give_the_period_without_either():
    records = [
        Record("POSIX", f"/s/{50 * n}/state.{rank}", rank, Span(22 * n - 2, 22 * n, MB, 1), 9)
        for n in range(1, 4)
        for rank in range(3)
    ]
    log = Log("job", ranks=3, run_s=66, incomplete=False, records=records)
    assert periodicity_of(log) == (3, 150, 0.4, [Output("state", MB, 50)])


def test_dfs_records_are_read_from_a_log(imported):
    """No shipped log has any, so this adds one to a log of format 3.41 that it makes."""
    counters, times = [0] * 52, [0.0] * 15
    counters[6], counters[7], counters[9], counters[15] = (
        3,
        1,
        4,
        80 * MB,
    )  # 4 writes, none blocking
    times[2], times[6], times[9], times[14] = 90, 100, 40, 10  # each of 10 s, from 90 s to 100 s
    job = struct.pack("<7q1024x", 0, 1000, 0, 1100, 0, 8, 1) + b"ior\n"
    names = struct.pack("<Q", 7) + b"/state\0"
    record = struct.pack("<Qq52q15d32x", 7, SHARED, *counters, *times)
    job, names, record = map(zlib.compress, (job, names, record))
    header, module = bytearray(1328), 16
    struct.pack_into("<8sq", header, 0, b"3.41", 6567223)
    struct.pack_into("<QQ", header, 32, len(header) + len(job), len(names))
    struct.pack_into("<QQ", header, 48 + 16 * module, len(header + job + names), len(record))
    struct.pack_into("<I", header, 1072 + 4 * module, 1)
    Path("log").write_bytes(header + job + names + record)
    scenario = imported("log")
    assert (scenario.clients, scenario.total_bytes, scenario.workload.compute) == (4, 80 * MB, 90e9)


def test_what_passes_through_several_layers_counts_once():
    log = periodic_job()
    log.records.append(Record("DFS", "/state", SHARED, log.records[0].span, 40))
    assert periodicity_of(log) == periodicity_of(periodic_job())


def totals_of(log):
    """Bytes and compute time of the scenario, the recorded time in writing, and the notes."""
    recording, _ = recording_of(log, Given())
    found = infer(recording)
    size_bytes = found.clients * sum(output.run_bytes(found.steps) for output in found.outputs)
    return size_bytes, found.steps * found.compute_s, recording.writing_s, " ".join(found.notes)


def test_a_job_that_writes_throughout_computes_between_its_calls_and_keeps_its_files_apart():
    def history(number, size_bytes, busy_s):
        span = Span(20, 720, size_bytes, 512 * busy_s / 2)
        return Record("MPI-IO", f"/s/out_h{number}.nc", SHARED, span, 300 * 512, slowest_s=busy_s)

    log = Log("job", 512, 727, False, [history(0, 76_800 * MB, 200), history(1, 512 * MB, 100)])
    outputs = [Output("out-h-nc", 15 * MB, 1), Output("out-h-nc-small", MB // 10, 1)]
    assert periodicity_of(log) == (512, 10, 42.7, outputs)
    assert totals_of(log)[2] == pytest.approx(300)


def test_a_run_of_days_keeps_its_length():
    record = Record("POSIX", "/s/state", 0, Span(200_000, 200_010, MB, 10), 1)
    log = Log("job", 1, 200_010, False, [record])
    assert periodicity_of(log) == (1, 3, 200_000 / 3, [Output("state", MB, 3)])


@pytest.mark.parametrize("seed", range(100))
def test_any_job_keeps_its_bytes_and_length_or_says_what_is_left_out(seed):
    draw, records = random.Random(seed), []
    for kind in draw.sample(["mesh", "plot", "restart", "probe"], draw.randint(1, 4)):
        for number, start_s in enumerate(sorted(draw.sample(range(900), draw.randint(1, 8)))):
            length_s, size_bytes = draw.choice([1, 5, 100]), MB * draw.choice([1, 50, 70])
            span = Span(start_s, start_s + length_s, size_bytes, length_s * draw.random())
            ranks = draw.sample(range(4), draw.randint(1, 4))
            records += [Record("POSIX", f"/{kind}.{number}.{r}", r, span, 50) for r in ranks]
    size_bytes, compute_s, writing_s, notes = totals_of(Log("job", 4, 1000, False, records))
    if "written before the first step" not in notes:
        assert size_bytes == pytest.approx(sum(r.span.size_bytes for r in records), rel=0.05)
    if "belongs to no step" not in notes:
        assert compute_s + writing_s == pytest.approx(1000, rel=0.05)
