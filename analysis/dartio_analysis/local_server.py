"""What draining costs the processor of a compute node that has a server of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LocalServer:
    cores: int  # its spare ones, or else one for each of the node's ranks
    byte_s: float  # processor time, with a codec's
    block_s: float
    file_s: float
    block_bytes: int

    def least_processor_s(self, file_bytes: int) -> float:
        """For one file. How often it is synced depends on the run."""
        blocks = -(-file_bytes // self.block_bytes)
        return file_bytes * self.byte_s + blocks * self.block_s + self.file_s
