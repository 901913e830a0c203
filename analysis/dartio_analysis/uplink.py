"""What a server's link to the destination carries, given its length and its TCP streams."""

import math
from dataclasses import dataclass

from .units import NS_PER_S, rounded_rate, rounded_size

MAX_STREAMS = 64
# What autotuning can be trusted with: half of the 4 MiB at which tcp_wmem usually stops it.
AUTOTUNED_WINDOW_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Uplink:
    line_bytes_per_s: int
    latency_ns: int  # one way
    streams: int
    # Linux doubles a socket buffer to pay for its bookkeeping (socket(7)), so the window is the
    # size that was asked for.
    socket_buffer_bytes: int | None
    shared_bytes_per_s: float = math.inf  # of a route's slowest subnet, for all servers together

    @property
    def window_bytes(self) -> int:
        return self.socket_buffer_bytes or AUTOTUNED_WINDOW_BYTES

    @property
    def stream_bytes_per_s(self) -> float:
        """A window in each round trip."""
        if not self.latency_ns:
            return math.inf
        return self.window_bytes * NS_PER_S / (2 * self.latency_ns)

    @property
    def bytes_per_s(self) -> float:
        return min(self.line_bytes_per_s, self.streams * self.stream_bytes_per_s)

    @property
    def read_bytes_per_s(self) -> float:
        """What is read back takes the first stream alone."""
        return min(self.line_bytes_per_s, self.stream_bytes_per_s)

    def streams_to_fill(self, servers: int) -> int:
        """The fewest with which the window does not limit, if that many servers are busy."""
        bytes_per_s = min(self.line_bytes_per_s, self.shared_bytes_per_s / servers)
        return max(1, math.ceil(bytes_per_s / self.stream_bytes_per_s))

    def window_limits(self, servers: int) -> bool:
        return self.streams < self.streams_to_fill(servers)

    def remedy(self, servers: int) -> str:
        """For a window that limits."""
        streams = self.streams_to_fill(servers)
        if streams <= MAX_STREAMS:
            return f"use {streams} streams"
        size = rounded_size(self.window_bytes * streams / MAX_STREAMS)
        return f"use {MAX_STREAMS} streams with socket buffers of over {size}"

    def window_in_words(self) -> str:
        streams = f"{self.streams} streams carry" if self.streams > 1 else "one stream carries"
        window = rounded_size(self.streams * self.window_bytes)
        return f"{streams} {window} in a round trip, or {rounded_rate(self.bytes_per_s)}"
