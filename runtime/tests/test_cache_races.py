"""Processes on two nodes make rival calls at once. The outcome must be that of some order."""

import os
from collections import Counter

import pytest
from cache_model import Call
from cache_nodes import Nodes
from cache_trial import Actors
from rig import MIB, delivered

PROCESSES = range(4)
ROUNDS = range(40)


class Race:
    def __init__(self, rig):
        self.rig, self.nodes = rig, Nodes(rig, ["20MB/s", "1GB/s"])
        self.actors = Actors(
            rig, rig.out, [self.nodes.variables(p % 2, "*.ckpt") for p in PROCESSES]
        )

    def run(self, call_of):
        """Returns each process's result."""
        calls = {process: call_of(process) for process in PROCESSES}
        return self.actors.make([Call(p, verb, rest) for p, (verb, *rest) in calls.items()])

    def winner(self, call_of, error):
        results = self.run(call_of)
        assert Counter(results) == {None: 1, error: len(PROCESSES) - 1}
        return results.index(None)

    def finish(self):
        self.actors.kill()
        assert self.nodes.drain() == [0, 0]
        return delivered(self.rig.out)


@pytest.fixture
def race(rig):
    return Race(rig)


def test_one_process_creates_a_name_one_renames_it_and_one_removes_it(race):
    flags = os.O_WRONLY | os.O_CREAT
    race.run(lambda p: ("open", "load", f"load-{p}.ckpt", flags))
    for _ in ROUNDS:
        race.run(lambda _: ("pwrite", "load", bytes(70_000), 0))  # so that the cache is busy
        race.winner(lambda _: ("open", "new", "new.ckpt", flags | os.O_EXCL), "EEXIST")
        mover = race.winner(lambda p: ("rename", "new.ckpt", f"{p}.ckpt"), "ENOENT")
        race.winner(lambda _, mover=mover: ("unlink", f"{mover}.ckpt"), "ENOENT")
    assert race.finish().keys() == {f"load-{p}.ckpt" for p in PROCESSES}


def test_all_who_create_one_name_get_one_file(race):
    for number in ROUNDS:
        race.run(lambda _, n=number: ("open", 0, f"{n}.ckpt", os.O_WRONLY | os.O_CREAT))
        race.run(lambda p: ("pwrite", 0, bytes([p]) * 20_000, p * 20_000))
        race.run(lambda _: ("close", 0))
    whole = b"".join(bytes([p]) * 20_000 for p in PROCESSES)
    assert race.finish() == {f"{number}.ckpt": whole for number in ROUNDS}


def test_each_append_lands_whole_where_its_writer_was_told(race):
    race.run(lambda _: ("open", 0, "log.ckpt", os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    ending_at = {}
    for number in ROUNDS:
        records = [bytes([number, p]) * [9, 3000, 40_000][(number + p) % 3] for p in PROCESSES]
        race.run(lambda p, records=records: ("write", 0, records[p]))
        ends = race.run(lambda _: ("lseek", 0, 0, os.SEEK_CUR))
        ending_at |= dict(zip(ends, records, strict=True))
    log = race.finish()["log.ckpt"]
    assert len(ending_at) == len(ROUNDS) * len(PROCESSES)
    assert len(log) == sum(map(len, ending_at.values()))
    assert all(log[end - len(record) : end] == record for end, record in ending_at.items())


def test_no_marker_lands_after_a_dead_node_has_refused_data(race):
    """That node has nothing pending of its own. Its processes may heed no error."""
    race.run(lambda p: ("open", 0, f"{p}.ckpt", os.O_WRONLY | os.O_CREAT))
    race.run(lambda _: ("list", "."))  # waits for the names
    race.actors.make([Call(0, "write", (0, bytes(4 * MIB)))])
    race.nodes.servers[1].crash()
    race.actors.make([Call(1, "write", (0, b"data"))])
    race.actors.make([Call(0, "touch", ("done.ckpt",))])
    race.actors.kill()
    race.nodes.drain()
    files = delivered(race.rig.out)
    assert "done.ckpt" not in files or files["1.ckpt"] == b"data"
