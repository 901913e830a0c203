"""That the benchmark runs, counts rightly and catches a cheat. No test looks at a time."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1]
BUILD = Path(os.environ.get("DARTIO_BUILD_DIR", BENCHMARKS.parents[1] / "build/test")).resolve()


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.fixture
def build(tmp_path):
    """The programs but for ADIOS2's, in a folder where a test may replace one."""
    (tmp_path / "bin").mkdir()
    for program in (BUILD / "bin").iterdir():
        if program.name != "benchmark-adios2":
            (tmp_path / "bin" / program.name).symlink_to(program)
    return tmp_path


def benchmark(build, *arguments):
    """Returns the finished process, with the cells of each row of its table."""
    run = subprocess.run(
        [
            sys.executable,
            BENCHMARKS / "benchmark.py",
            "--toy",
            "--disk",
            build / "disk",
            *arguments,
        ],
        env=os.environ | {"DARTIO_BUILD_DIR": str(build)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    lines = [line.split("|")[1:-1] for line in run.stdout.splitlines() if line.startswith("| `")]
    run.rows = {cells[0].strip("` "): [cell.strip() for cell in cells] for cells in lines}
    return run


def wrap(build, name, script):
    """`script` runs in place of the program, which is "$real" there."""
    wrapper = build / "bin" / name
    wrapper.unlink()
    wrapper.write_text(f"#!/bin/bash\nreal='{BUILD / 'bin' / name}'\n{script}\n")
    wrapper.chmod(0o755)


def test_a_toy_run_has_each_kind_of_contender_deliver_and_leaves_only_its_results(build):
    asked = "blocked-lend small-writes tcp-copy shm-lend relay small-files crowd idle felt-fsync"
    run = benchmark(build, "--only", *asked.split(), "-o", build / "out")
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(run.rows) == 12
    assert all(cells[5] and not cells[7] for cells in run.rows.values())
    assert (build / "out/table.md").read_text() == run.stdout
    assert (build / "out/plot.png").read_bytes().startswith(b"\x89PNG")
    with (build / "out/samples.csv").open() as file:
        blocked = [row["quantity"] for row in csv.DictReader(file) if row["contest"] == "blocked"]
    assert blocked == ["first ms", "first memcpy ms", *["later ms"] * 2, *["later memcpy ms"] * 2]
    assert not list((build / "disk").iterdir())


def test_a_toy_run_loads_the_store_in_each_way(build):
    asked = "slow-write-small slow-read-small stall-rename calls-parts-4x16 flat-records"
    run = benchmark(build, "--only", *asked.split(), "verify-calls", "boxes")
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(run.rows) == 7
    assert all(cells[5] and not cells[7] for cells in run.rows.values())


def test_a_toy_run_intercepts_in_each_way(build):
    run = benchmark(build, "--only", "intercept-other", "intercept-cost", "intercept-large")
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(run.rows) == 13
    assert all(cells[5] and not cells[7] for cells in run.rows.values())


def test_a_program_that_evades_interception_fails_the_row(build):
    wrap(build, "benchmark-calls", 'DARTIO_INTERCEPT=none exec "$real" "$@"')
    run = benchmark(build, "--only", "intercept-other-stat")
    assert run.returncode == 1
    assert run.rows["intercept-other-stat"][7].endswith("only 0 bytes were offloaded, of 4096")


needs_parallel_hdf5 = pytest.mark.skipif(
    not (BUILD / "bin/benchmark-mesh").exists(), reason="parallel HDF5 is not installed"
)


@needs_parallel_hdf5
def test_the_slow_file_system_sees_what_open_mpi_writes_asynchronously(build):
    """It does so when a dataset takes several fillings of its buffer."""
    wrap(build, "benchmark-mesh", 'OMPI_MCA_io_ompio_bytes_per_agg=65536 exec "$real" "$@"')
    run = benchmark(build, "--only", "intercept-hdf5-few")
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.rows["intercept-hdf5-few"][5]


@needs_parallel_hdf5
def test_a_checkpoint_with_another_steps_data_fails_the_row(build):
    spoil = '[[ $* != *--verify ]] || cp "${1#--dir=}"/{0,1}.h5'
    wrap(build, "benchmark-mesh", f'{spoil}; exec "$real" "$@"')
    run = benchmark(build, "--only", "intercept-hdf5-blocked")
    assert run.returncode == 1
    assert "was delivered wrong" in run.rows["intercept-hdf5-blocked"][7]


def test_a_server_that_evades_the_slow_file_system_fails_the_row(build):
    wrap(build, "dartio-server", 'LD_PRELOAD= exec "$real" "$@"')
    run = benchmark(build, "--only", "calls-files-1x16")
    assert run.returncode == 1
    assert run.rows["calls-files-1x16"][7].endswith("0 reads and writes were seen, for 12 files")


def test_one_wrong_byte_in_a_stored_file_fails_the_row(build):
    """The server discards, and the directory holds files that are right but for that byte."""
    wrap(build, "dartio-server", 'exec "$real" "${@/#--dir=*/--discard}"')
    spoil = 'printf x | dd of="${last#--dir=}/2" bs=1 seek=4001 conv=notrunc status=none'
    plant = f"'{BUILD}/bin/benchmark-posix' \"$@\" --via=write >/dev/null"
    wrap(build, "benchmark-dartio", f'last=${{*: -1}}; {plant}; {spoil}; exec "$real" "$@"')
    run = benchmark(build, "--only", "small-files")
    assert run.returncode == 1
    assert run.rows["small-files"][7].endswith("file 2 was delivered wrong at byte 4000")


def test_a_client_that_sends_less_than_it_claims_fails_the_row(build):
    wrap(build, "benchmark-dartio", 'exec "$real" "$@" --steps=2')
    run = benchmark(build, "--only", "memory-private")
    assert run.returncode == 1
    assert run.rows["memory-private"][7].startswith("**failed**: tcp: 3 files of ")


def test_a_copy_without_tls_fails_the_row(build):
    for name in ("dartio-copy", "dartio-receiver"):
        wrap(build, name, 'exec "$real" --plaintext "$@"')
    run = benchmark(build, "--only", "wan-ping-copy")
    assert run.returncode == 1
    assert run.rows["wan-ping-copy"][7].endswith("the payload crossed the link in the clear")


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--require-all",), 1)])
def test_a_row_that_cannot_run_says_why(build, flags, status):
    run = benchmark(build, "--only", "blocked-sst-first", *flags)
    assert run.returncode == status
    assert run.rows["blocked-sst-first"][7] == "**not run**: ADIOS2 is not installed"


def test_an_unknown_row_is_refused_with_the_list(build):
    run = benchmark(build, "--only", "tcp", "tc")
    assert (run.returncode, run.stdout) == (2, "")
    assert "no row is called 'tc'" in run.stderr and "tcp-lend" in run.stderr


def test_contenders_take_turns_in_both_orders():
    from case import turns

    assert "".join(turns("abc", 3)) == "abccbaabc"


@pytest.mark.parametrize(("side", "verdict"), [("at least", "**missed**"), ("at most", "met")])
def test_a_result_is_the_median_of_the_ratios_within_rounds(side, verdict):
    """The ratio of the medians would be 2."""
    import table
    from case import Case, Outcome, Reading, Row, Target

    row = Row("r", "ours", Reading("a", "x ms"), "theirs", Reading("b", "x ms"), Target(side, 1.5))
    rounds = {"a": [{"x ms": [x]} for x in (1, 4, 6)], "b": [{"x ms": [x]} for x in (1, 8, 2)]}
    lines = table.markdown(Outcome(Case("c", "Title", 3, {}, [row]), rounds, {})).splitlines()
    figures = "4.00 ms | 2.00 ms | 1.00 (0.750-2.00)"
    assert lines[1] == f"| `r` | ours | theirs | {figures} | {side} 1.5 | {verdict} |"


def test_a_prediction_may_be_neither_too_high_nor_too_low():
    from case import Target

    verdicts = [Target("within", 0.15).is_met_by(ratio) for ratio in (0.84, 0.86, 1.14, 1.16)]
    assert verdicts == [False, True, True, False]


def test_the_manual_has_every_row():
    from cases import CASES

    manual = (BENCHMARKS.parents[1] / "docs/results/performance.md").read_text()
    for row in (row for case in CASES for row in case.rows):
        assert manual.count(f"| `{row.name}` | {row.measure} |") == 1
