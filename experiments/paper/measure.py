"""The two experiments on the real runtime: python -m paper.measure measure NAME TABLE.csv.

The benchmarks' directory must be on PYTHONPATH.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import trials

from dartio_testbed.__main__ import main
from dartio_testbed.cli.app import app
from dartio_testbed.processes import Supervisor

_ROUNDS = 3  # each goes through all sizes, so that a slow spell of the machine hits them alike
_BLOCKS_KB = (100, 300, 1_000, 4_000, 10_000, 30_000, 100_000)
_ARRAYS_KIB = (4, 64, 1024, 4096, 16_384, 65_536)
_BYTES_PER_CLIENT = 500 * 10**6
_TRANSFERS = 100  # as in the thesis, unless that comes to more bytes
_MOST_ARRAYS = 2048
_PASSES = 6
_TIMEOUT_S = 120


class Sample(NamedTuple):
    series: str
    size_bytes: int
    bytes_per_s: float


def pull_rate(block_bytes: int, steps: int) -> float:
    """As in the thesis, the server does the timing."""
    with tempfile.TemporaryDirectory() as scratch, Supervisor(Path(scratch)) as programs:
        contact, timeline = Path(scratch, "server.contact"), Path(scratch, "timeline.csv")
        pool = ["--buffers=3", f"--buffer-size={block_bytes}B"]
        server = programs.start(
            "dartio-server",
            ["--contact", contact, "--timeline", timeline, "--discard", *pool],
            daemon=True,
        )
        programs.wait_for_contacts({server: contact})
        clients = programs.start(
            "dartio-workload",
            [
                *("--clients=2", f"--steps={steps}", "--compute=1ms"),
                *(f"--output=block:{block_bytes}B:1", f"--options=buffer={block_bytes}B"),
            ],
            environment={"DARTIO_CONTACT": str(contact)},
        )
        programs.wait_for([clients], timeout_s=_TIMEOUT_S)
        server.terminate()
        programs.wait_for([server], timeout_s=_TIMEOUT_S)
        totals = pd.read_csv(timeline).iloc[-1]
    return float(totals["bytes_pulled"] / totals["pull_busy_s"])


def transfer_rate() -> Iterator[Sample]:
    for size_bytes in (1000 * size for size in _BLOCKS_KB):
        steps = min(_TRANSFERS, _BYTES_PER_CLIENT // size_bytes)
        yield Sample("pulled", size_bytes, pull_rate(size_bytes, steps))


def server_pull() -> Iterator[Sample]:
    contenders: dict[str, Callable[[trials.Trial], trials.Readings]] = {
        "dartio": partial(trials.dartio, via="lend"),
        "bare fi_read": partial(trials.application, program="fi_read", via="tcp"),
    }
    for size_bytes in (1024 * size for size in _ARRAYS_KIB):
        # The bare loop takes up to 1 ms to notice that a pass has ended, so no pass may be short.
        arrays = min(_MOST_ARRAYS, 1024 * _ARRAYS_KIB[-1] // size_bytes)
        job = trials.Job(file_bytes=size_bytes, steps=arrays, passes=_PASSES)
        for series, contender in contenders.items():
            with tempfile.TemporaryDirectory() as scratch:
                rates = contender(trials.Trial(job, Path(scratch)))["warm GB/s"]
            yield from (Sample(series, size_bytes, 1e9 * rate) for rate in rates)


@app.command()
def measure(name: str, table: Path) -> None:
    """Write every sample of an experiment."""
    one_round = {"transfer-rate": transfer_rate, "server-pull": server_pull}[name]
    pd.DataFrame([s for _ in range(_ROUNDS) for s in one_round()]).to_csv(table, index=False)


if __name__ == "__main__":
    main()
