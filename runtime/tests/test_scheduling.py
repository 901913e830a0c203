"""A small stream behind a large one, on the real server. The order of its system calls is the
evidence, so no clock is involved."""

import math

import pytest
from rig import MIB, eventually

UNWRITTEN_BLOCKS = 64  # that a receiver takes ahead of its disk
POOLS = pytest.mark.parametrize("buffers", [8, 256], ids=["smaller-pool", "larger-pool"])


class Race:
    def __init__(self, rig, scheduler, buffers):
        self.trace = rig.home / "trace"
        calls = "trace=openat,pwrite64,renameat,renameat2"
        strace = ["strace", "-D", "-f", "--seccomp-bpf", "-e", calls, "-o", self.trace]
        options = ["--scheduler", scheduler, "--buffers", buffers, "--uplink", "50MB/s"]
        if scheduler == "fifo":  # in a server's own store, others pass a file whose writes are slow
            rig.receiver(prefix=strace)
            rig.relay(*options)
        else:
            rig.server(*options, prefix=strace)

        one, another = rig.client(buffer="200MB"), rig.client()
        another.put("first-contact", b"x").wait()
        self.large = one.put("large", bytes(200_000_000))
        eventually(lambda: self.blocks(self.calls()) >= 10)
        if scheduler == "fifo":  # a request that is slow to arrive would count as the younger
            eventually(lambda: self.blocks_announced(rig.status()) >= 191)
        self.small = another.put("small", bytes(10_000))

    def calls(self):
        return self.trace.read_text().splitlines()

    def index(self, *words):
        """Of the last call with these words, once strace has written one."""

        def found():
            return [i for i, call in enumerate(self.calls()) if all(w in call for w in words)]

        return eventually(found)[-1]

    @staticmethod
    def blocks_announced(status):
        sent = math.ceil((status["bytes_sent"] - len(b"x")) / MIB)
        return status["requests"] + status["pending"] + status["full"] + sent

    @staticmethod
    def blocks(calls):
        return sum("pwrite64(" in call and f", {MIB}, " in call for call in calls)


@POOLS
def test_under_priority_the_small_stream_goes_out_within_a_few_blocks(rig, buffers):
    race = Race(rig, "priority", buffers)
    race.small.wait()
    created = race.index("openat(", ".partial", "O_CREAT")
    written = race.index("pwrite64(", ", 10000, ")
    committed = race.index("rename", '"small"')
    assert race.blocks(race.calls()[created:written]) <= 5
    assert race.blocks(race.calls()[:committed]) < 190


@POOLS
def test_under_fifo_the_small_stream_goes_out_last(rig, buffers):
    race = Race(rig, "fifo", buffers)
    race.small.wait()
    race.large.wait()
    written = race.index("pwrite64(", ", 10000, ")
    assert race.blocks(race.calls()[:written]) >= 190 - UNWRITTEN_BLOCKS
