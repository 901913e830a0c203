"""Turns on a long link: dartio-copy, iperf3, and what the model expects of the first."""

import filecmp
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
import networks
from networks import Sides
from trials import MIB, Readings, Trial, built, daemon, iperf3_across

from dartio_testbed.errors import RunError

RATE_BITS_PER_S = 10**9
ROUND_TRIP_MS = 24

# A packet of 1,500 bytes has 20 of IP and 32 of TCP. TLS 1.3 adds 22 to each record of 16 KiB.
_PAYLOAD_SHARE = (1500 - 20 - 32) / 1500 * 2**14 / (2**14 + 22)

# Each MiB of the file starts with these words, and the link looks for them in every packet.
_WATERMARK = "the payload of the wide-area benchmark"


@dataclass(frozen=True)
class Streams:
    count: int
    socket_buffer_bytes: int | None = None  # or else the kernel tunes them

    def options(self, count: str, socket_buffer: str) -> list[str]:
        """The arguments are a program's words for the two, with {} for the number."""
        sized = [socket_buffer.format(self.socket_buffer_bytes)] if self.socket_buffer_bytes else []
        return [count.format(self.count), *sized]


def _write_source(path: Path, size_bytes: int) -> None:
    with path.open("wb") as file:
        for offset in range(0, size_bytes, MIB):
            file.write((_WATERMARK.encode() + os.urandom(MIB))[: min(MIB, size_bytes - offset)])
        file.flush()
        os.fsync(file.fileno())  # so that the receiver's syncs do not pay for it


def _on_the_link(transfer: Callable[[Sides], float]) -> Readings:
    """`transfer` returns its rate in MB/s."""
    with networks.long_link(f"{RATE_BITS_PER_S}bit", ROUND_TRIP_MS, _WATERMARK) as (near, far):
        idle_ms = networks.idle_round_trip_ms(near)
        with networks.pinging(near) as loaded_ms:
            rate = transfer((near, far))
    return {"rate MB/s": [rate], "idle ms": [idle_ms], "loaded ms": loaded_ms}


def iperf3(trial: Trial, *, streams: Streams) -> Readings:
    options = streams.options("--parallel={}", "--window={}")
    return _on_the_link(lambda sides: 1e3 * iperf3_across(sides, trial.job.file_bytes, options))


def copy(trial: Trial, *, streams: Streams) -> Readings:
    """From the start of dartio-copy to its exit, by which the file is durable."""
    source, contact = trial.files / "source", trial.scratch / "receiver.contact"
    arrivals = trial.files / "arrivals"
    options = streams.options("--streams={}", "--socket-buffer={}B")
    receiving = [f"--dir={arrivals}", f"--listen={networks.SERVER_ADDRESS}", *options[1:]]

    def transfer(sides: Sides) -> float:
        near, far = sides
        with daemon("dartio-receiver", contact, receiving, far.enter):
            start_s = time.monotonic()
            harness.run([*near.enter, built("dartio-copy"), f"--to={contact}", *options, source])
            return trial.job.file_bytes / (time.monotonic() - start_s) / 1e6

    _write_source(source, trial.job.file_bytes)
    readings = _on_the_link(transfer)
    arrived = arrivals / source.name
    if not (arrived.exists() and filecmp.cmp(source, arrived, shallow=False)):
        raise RunError("the copy differs from its source")
    return readings


def model(trial: Trial, *, streams: Streams) -> Readings:
    """It is told the link's nominal figures, and nothing that was measured."""
    from dartio_testbed.scenario.loading import load  # here, for they are slow to import
    from dartio_testbed.simulation.model_input import model_input
    from dartio_testbed.simulation.simulate import read_result

    size_bytes = trial.job.file_bytes
    settings = [
        f"platform.uplink={RATE_BITS_PER_S / 8 * _PAYLOAD_SHARE:.0f} B/s",
        f"platform.uplink_latency={ROUND_TRIP_MS / 2} ms",
        f"workload.outputs.file.size={size_bytes} B",
        f"staging.client_buffer={size_bytes} B",
        *streams.options("staging.streams={}", "staging.socket_buffer={} B"),
    ]
    scenario = load(str(Path(__file__).with_suffix(".yaml")), settings)
    input_file = trial.scratch / "input.json"
    input_file.write_text(json.dumps(model_input(scenario, "full")))
    harness.run([built("dartio-model"), input_file, trial.scratch])
    makespan_s = read_result(scenario, trial.scratch).summary.makespan_s
    return {"rate MB/s": [size_bytes / makespan_s / 1e6]}
