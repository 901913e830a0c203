"""Short runs that each isolate a cost of the platform, and the arithmetic that finds it there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import median

from dartio_analysis.results import Result

from ..scenario.loading import load
from ..scenario.schema import Scenario

_BLOCK_BYTES = 4096  # the least there is, so that its bytes cost next to nothing


@dataclass(frozen=True)
class Probe:
    """Unless it says otherwise, one client writes one file, and holds one block at a time."""

    blocks: int  # of a file
    clients: int = 1
    files: int = 1  # of a client
    buffered_blocks: int = 1
    buffers: int = 64
    block_bytes: int = _BLOCK_BYTES
    uplink_bytes_per_s: int = 10**15
    compute: str = "1 us"
    jitter: str = "0%"

    def scenario(self) -> Scenario:
        settings = [
            "name=calibration",
            f"clients={self.clients}",
            f"platform.uplink={self.uplink_bytes_per_s} B/s",
            f"workload={{steps: {self.files}, compute: {self.compute}, jitter: {self.jitter}}}",
            f"workload.outputs=[{{name: probe, size: {self.file_bytes} B, every: 1}}]",
            f"staging={{buffer_size: {self.block_bytes} B, buffers: {self.buffers}}}",
            "staging.scheduler=fifo",
            f"staging.client_buffer={self.buffered_blocks * self.block_bytes} B",
        ]
        return load("gtc-laptop", settings)

    @property
    def file_bytes(self) -> int:
        return self.blocks * self.block_bytes

    @property
    def uplink_s(self) -> float:
        """For one block."""
        return self.block_bytes / self.uplink_bytes_per_s


LARGE_FILE = Probe(blocks=256, buffered_blocks=256, block_bytes=2**20)
# A receiver takes each of these whole, so the disk does not hold the uplink back.
BURSTS = Probe(blocks=32, buffered_blocks=32, block_bytes=2**20, files=8, compute="150 ms")
SMALL_BLOCKS = Probe(blocks=1000, buffered_blocks=1000, clients=4)
# A slow uplink lets every thread fall asleep between blocks, as they do in a run that keeps up.
# With one buffer, pulls and sends take turns, and the server's own clocks time each.
SMALL_TURNS = Probe(blocks=150, buffered_blocks=150, buffers=1, uplink_bytes_per_s=2 * 10**6)
LARGE_TURNS = replace(SMALL_TURNS, blocks=30, block_bytes=2**20, uplink_bytes_per_s=10**8)
DURABLE_TRIPS = Probe(blocks=120, uplink_bytes_per_s=2 * 10**6)
CROWDED_TRIPS = Probe(blocks=50, clients=32)
MANY_FILES = Probe(blocks=1, buffered_blocks=250, files=250, clients=4)
# The jitter scatters the clients in time, so that each file is committed by itself.
LONE_FILES = Probe(blocks=1, clients=24, compute="250 ms", jitter="100%")

PROBES = (
    LARGE_FILE,
    BURSTS,
    SMALL_BLOCKS,
    SMALL_TURNS,
    LARGE_TURNS,
    DURABLE_TRIPS,
    CROWDED_TRIPS,
    MANY_FILES,
    LONE_FILES,
)

SOURCES = {
    "node_bandwidth": "from what the pull of a large block takes beyond a small one's",
    "latency": "half of what the pull of a small block takes beyond block_cost",
    "copy_rate": "one large dart_write",
    "block_cost": "the time for each in a stream of the smallest blocks",
    "send_cost": "how long a small block keeps its buffer beyond its time on a slow uplink",
    "send_rate": "from how much longer a large block does",
    "uplink": "the bytes of some bursts, over the time that sends were in flight",
    "destination.bandwidth": "a large file's bytes, over the time from its close to its commit",
    "destination.write_rate": "the same",
    "destination.sync": "what a durable block's round trip takes beyond its messages and pull",
    "destination.sync_per_file": "a client's share of that round trip, when many wait in line",
    "destination.commit": "what a lone file takes beyond a durable block",
    "destination.commit_per_file": "what each in a stream of one-block files takes beyond that",
}


@dataclass(frozen=True)
class Figures:
    """By their keys in a platform."""

    bytes_per_s: dict[str, float]
    seconds: dict[str, float]


@dataclass(frozen=True)
class Readings:
    runs: dict[Probe, list[Result]]

    def figures(self) -> Figures:
        return Figures(self._rates(), self._costs())

    def _rates(self) -> dict[str, float]:
        def rate(duration_s: Callable[[Result], float]) -> float:
            return LARGE_FILE.file_bytes / self._median(LARGE_FILE, duration_s)

        stored_bytes_per_s = rate(lambda run: run.summary.drain_s)
        sending_s = self._median(BURSTS, lambda run: run.servers["uplink_busy_s"].sum())
        return {
            "copy_rate": rate(lambda run: run.summary.send_s),
            "node_bandwidth": _marginal_rate(self._pull_s),
            "send_rate": _marginal_rate(self._send_s),
            "uplink": BURSTS.files * BURSTS.file_bytes / sending_s,
            "destination.bandwidth": stored_bytes_per_s,
            "destination.write_rate": stored_bytes_per_s,
        }

    def _costs(self) -> dict[str, float]:
        """Each is what its probe took, less the costs found before it. Noise may leave nothing."""
        block_s = self._makespan_s(SMALL_BLOCKS) / (SMALL_BLOCKS.clients * SMALL_BLOCKS.blocks)
        latency_s = max(0, self._pull_s(SMALL_TURNS) - block_s) / 2

        durable_s = self._round_trip_s(DURABLE_TRIPS) - DURABLE_TRIPS.uplink_s
        # A request to send, the two ways of a read, and an acknowledgement.
        lone_sync_s = max(0, durable_s - block_s - 4 * latency_s)
        sync_per_file_s = min(self._turn_s(durable_s), lone_sync_s)

        lone_file_s = self._median(LONE_FILES, lambda run: run.clients["drain_s"].median())
        lone_commit_s = max(0, lone_file_s - durable_s)
        file_s = self._makespan_s(MANY_FILES) / (MANY_FILES.clients * MANY_FILES.files)
        commit_per_file_s = max(0, file_s - sync_per_file_s)
        return {
            "latency": latency_s,
            "block_cost": block_s,
            "send_cost": self._send_s(SMALL_TURNS),
            "destination.sync": lone_sync_s - sync_per_file_s,
            "destination.sync_per_file": sync_per_file_s,
            "destination.commit": max(0, lone_commit_s - commit_per_file_s),
            "destination.commit_per_file": commit_per_file_s,
        }

    def _turn_s(self, lone_trip_s: float) -> float:
        """Syncs overlap but for this part. A crowd that waits in line takes a turn for each of its
        clients. One that is hardly slower than a lone client shows only what the others add."""
        trip_s = self._round_trip_s(CROWDED_TRIPS)
        waits_in_line = trip_s > 1.5 * lone_trip_s
        return max(0, trip_s - (0 if waits_in_line else lone_trip_s)) / CROWDED_TRIPS.clients

    def _pull_s(self, probe: Probe) -> float:
        return self._median(probe, lambda run: run.servers["pull_busy_s"].sum()) / probe.blocks

    def _send_s(self, probe: Probe) -> float:
        busy_s = self._median(probe, lambda run: run.servers["uplink_busy_s"].sum())
        return max(0, busy_s / probe.blocks - probe.uplink_s)

    def _makespan_s(self, probe: Probe) -> float:
        return self._median(probe, lambda run: run.summary.makespan_s)

    def _round_trip_s(self, probe: Probe) -> float:
        """The first block finds the buffer empty, and each later one waits for the one before."""
        return self._median(probe, lambda run: run.summary.wait_s) / (probe.blocks - 1)

    def _median(self, probe: Probe, reading: Callable[[Result], float]) -> float:
        return median(map(reading, self.runs[probe]))


def _marginal_rate(block_s: Callable[[Probe], float]) -> float:
    """Where noise hides the difference, a tenth of the large block's time stands for it."""
    large_s, small_s = block_s(LARGE_TURNS), block_s(SMALL_TURNS)
    return (LARGE_TURNS.block_bytes - _BLOCK_BYTES) / max(large_s - small_s, large_s / 10)
