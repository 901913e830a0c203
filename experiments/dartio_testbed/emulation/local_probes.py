"""Short runs that find a local server's processor time, from what it takes from a rank.

One rank computes on the one core that it shares with its server, and writes a file in each step.
So the figures hold all that draining runs there: the server, the client's progress thread and the
kernel's work for both.
"""

from dataclasses import dataclass, replace
from statistics import median

from dartio_analysis.results import Result

from ..scenario.loading import load
from ..scenario.schema import Scenario
from .probes import Figures

_LEAST_SHARE = 1e-4  # of the compute time; on a busy machine, noise may leave less


@dataclass(frozen=True)
class LocalProbe:
    blocks: int  # of a file
    files: int
    compute: str  # long enough to drain a file
    block_bytes: int = 4096
    uplink_bytes_per_s: int = 10**15

    def scenario(self) -> Scenario:
        file_bytes = self.blocks * self.block_bytes
        settings = [
            "name=calibration",
            "clients=1",
            f"platform.uplink={self.uplink_bytes_per_s} B/s",
            f"workload={{steps: {self.files}, compute: {self.compute}}}",
            f"workload.outputs=[{{name: probe, size: {file_bytes} B, every: 1}}]",
            f"staging={{placement: local, buffer_size: {self.block_bytes} B}}",
            f"staging.client_buffer={max(2 * file_bytes, 2**20)} B",
        ]
        return load("gtc-laptop", settings)


# Its only file drains after the step, so the rank loses just what the machine takes anyway.
NO_DRAIN = LocalProbe(blocks=1, files=1, compute="500 ms")
ONE_BLOCK_FILES = LocalProbe(blocks=1, files=50, compute="10 ms")
BLOCKS_AT_ONCE = LocalProbe(blocks=512, files=5, compute="80 ms")
# Behind a slow uplink, each block is synced before the next comes.
SYNCED_BLOCKS = LocalProbe(blocks=50, files=5, compute="120 ms", uplink_bytes_per_s=2 * 10**6)
# What a file costs varies by a millisecond from run to run, so its bytes must cost far more.
DIRECT_BLOCKS = LocalProbe(16, 3, "380 ms", block_bytes=4 * 2**20, uplink_bytes_per_s=2 * 10**8)
# These are not whole pages, so they go through the page cache.
CACHED_BLOCKS = replace(DIRECT_BLOCKS, block_bytes=4 * 2**20 - 2)

LOCAL_PROBES = (
    NO_DRAIN,
    ONE_BLOCK_FILES,
    BLOCKS_AT_ONCE,
    SYNCED_BLOCKS,
    DIRECT_BLOCKS,
    CACHED_BLOCKS,
)

LOCAL_SOURCES = {
    "local_server.cpu_rate": "from what a rank on the server's core loses to large aligned blocks",
    "local_server.cpu_rate_cached": "the same for unaligned ones",
    "local_server.cpu_per_block": "what it loses to each in a burst of the smallest",
    "local_server.cpu_per_sync": "how much more if each is synced",
    "local_server.cpu_per_file": "what a one-block file takes beyond its block",
}


@dataclass(frozen=True)
class LocalReadings:
    runs: dict[LocalProbe, list[Result]]

    def figures(self) -> Figures:
        """Each is what its probe took, less the costs found before it. Noise may leave nothing."""
        block_s = self._further_block_s(BLOCKS_AT_ONCE)
        seconds = {
            "local_server.cpu_per_block": block_s,
            "local_server.cpu_per_sync": max(0, self._further_block_s(SYNCED_BLOCKS) - block_s),
            "local_server.cpu_per_file": max(0, self._file_s(ONE_BLOCK_FILES) - block_s),
        }
        rates = {
            "local_server.cpu_rate": self._rate(DIRECT_BLOCKS),
            "local_server.cpu_rate_cached": self._rate(CACHED_BLOCKS),
        }
        return Figures(rates, seconds)

    def _rate(self, probe: LocalProbe) -> float:
        """Where noise hides the bytes' share of a file, a tenth of its time stands for it."""
        small_file_s = self._file_s(ONE_BLOCK_FILES)
        small_file_s += (probe.blocks - 1) * self._further_block_s(SYNCED_BLOCKS)
        bytes_s = max(self._file_s(probe) - small_file_s, self._file_s(probe) / 10)
        return probe.blocks * (probe.block_bytes - ONE_BLOCK_FILES.block_bytes) / bytes_s

    def _further_block_s(self, probe: LocalProbe) -> float:
        return max(0, self._file_s(probe) - self._file_s(ONE_BLOCK_FILES)) / (probe.blocks - 1)

    def _file_s(self, probe: LocalProbe) -> float:
        """The last file drains when the rank has stopped computing."""
        lost_share = max(self._lost_share(probe) - self._lost_share(NO_DRAIN), _LEAST_SHARE)
        return lost_share * self.runs[probe][0].summary.compute_s / (probe.files - 1)

    def _lost_share(self, probe: LocalProbe) -> float:
        summaries = [run.summary for run in self.runs[probe]]
        return median(summary.interference_s / summary.compute_s for summary in summaries)
