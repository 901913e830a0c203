"""dart_size and dart_read on real daemons: the way of the bytes, and faults along it."""

import errno
import os

import pytest
from mishaps import failing
from rig import MIB, DartError, eventually, payload

DATA = payload(5 * MIB + 123)


def start(rig, way, *arguments):
    if way == "receiver":
        rig.receiver()
        return rig.relay(*arguments)
    return rig.server(*arguments, "--provider", way)


def error_of(call, *arguments):
    with pytest.raises(DartError) as raised:
        call(*arguments)
    return raised.value


@pytest.mark.parametrize("way", ["tcp", "shm", "receiver"])
def test_any_range_is_pushed_back(rig, way):
    start(rig, way, "--buffers", 3)
    client = rig.client(buffer="64KiB")
    client.put("empty", b"")
    client.put("a/b", DATA)  # a read waits for the commit by itself
    assert (client.size("a//b"), client.size("empty")) == (len(DATA), 0)
    ranges = [(len(DATA), 0), (1, 0), (2, MIB - 1), (3 * MIB, 7), (123, 5 * MIB), (0, len(DATA))]
    for size, offset in ranges:
        assert client.read("a/b", size, offset) == DATA[offset : offset + size]
    assert rig.status()["bytes_pushed"] == sum(size for size, _ in ranges)

    for size, offset in [(len(DATA) + 1, 0), (1, len(DATA)), (1, 2**64 - 1)]:
        assert error_of(client.read, "a/b", size, offset).errno == errno.ERANGE
    assert error_of(client.read, "../a", 1).errno == errno.EINVAL
    absent = error_of(client.size, "absent")
    assert absent.errno == errno.ENOENT and "absent" in absent.strerror

    with (rig.out / "a/b").open("r+b") as file:
        file.seek(2 * MIB + 5)
        file.write(bytes([DATA[2 * MIB + 5] ^ 1]))
    assert error_of(client.read, "a/b", len(DATA)).errno == errno.EBADMSG
    assert client.read("a/b", 2 * MIB) == DATA[: 2 * MIB]
    client.finalize()  # a failed read is no failed stream
    eventually(lambda: rig.status()["empty"] == 3)


def begin_slow_read(rig):
    """Returns a client whose read has begun and cannot end, for the receiver is stopped."""
    receiver = rig.receiver()
    server = rig.relay("--buffer-size", "64KiB", "--buffers", 4)
    client = rig.client()
    client.put("file", DATA).wait()
    receiver.freeze()
    client.send("read", number=len(DATA), text="file")
    eventually(lambda: rig.status()["streams"] > 0)
    return receiver, server, client


def test_a_read_outlives_both_daemons_and_a_change_of_block_size(rig):
    receiver, server, client = begin_slow_read(rig)
    receiver.crash()
    server.crash()
    rig.receiver()
    server = rig.relay("--buffer-size", "256KiB", "--uplink", "1MB/s")
    eventually(lambda: rig.status()["bytes_pushed"] > 0)
    server.crash()
    rig.relay("--buffer-size", "32KiB")
    assert client.bytes_read(len(DATA)) == DATA


def test_a_killed_reader_leaves_the_pool_whole(rig):
    receiver, _, client = begin_slow_read(rig)
    client.process.crash()
    receiver.thaw()
    assert rig.client().read("file", len(DATA)) == DATA
    eventually(lambda: rig.status()["empty"] == 4)


def test_a_read_times_out_and_names_the_destination(rig):
    receiver = rig.receiver()
    rig.relay()
    rig.client().put("file", b"x").wait()
    client = rig.client(timeout="3s")
    receiver.freeze()
    error = error_of(client.read, "file", 1)
    assert error.errno == errno.ETIMEDOUT and "file: no progress" in error.strerror


def test_a_read_never_mixes_two_versions(rig):
    slow = rig.server("--buffer-size", "64KiB", "--uplink", "2MB/s")
    reader = rig.client()
    rig.contact = rig.home / "another.contact"
    rig.server()
    writer = rig.client()
    newer = payload(MIB, seed=1)
    writer.put("file", DATA[:MIB]).wait()
    reader.send("read", number=MIB, text="file")
    rig.contact = rig.home / "server.contact"
    eventually(lambda: rig.status()["bytes_pushed"] > 0)
    slow.freeze()
    writer.put("file", newer).wait()
    slow.thaw()
    assert reader.bytes_read(MIB) in (DATA[:MIB], newer)


def test_truncation_is_like_a_file_systems(rig):
    rig.server("--buffer-size", "4KiB")
    client = rig.client()
    client.open("cut").write(DATA[:20000]).truncate(5000).close()
    client.open("regrown").write(DATA[:20000]).truncate(10).truncate(30000).close()
    client.open("gap").write(DATA[:20000]).truncate(10).write(b"end").close()
    assert client.read("cut", client.size("cut")) == DATA[:5000]
    assert client.read("regrown", client.size("regrown")) == DATA[:10] + bytes(29990)
    assert client.read("gap", client.size("gap")) == DATA[:10] + bytes(19990) + b"end"


@pytest.mark.parametrize(
    ("options", "harm", "error"),
    [
        ((), lambda part: os.truncate(part, 10), errno.EBADMSG),
        (("--target", "disk"), lambda part: part.resolve().unlink(), errno.ENOENT),
    ],
    ids=["truncated", "purged from its target"],
)
def test_no_restart_gets_a_large_step_once_a_read_has_found_a_part_lost(rig, options, harm, error):
    server = rig.server(*options)
    plan = ("--steps", 2, "--clients", 9, "--output", "ckpt:1kB:1", "--compute", "0s")
    assert rig.run("dartio-workload", *plan, "--options", rig.options()).returncode == 0
    assert server.drain() == 0
    harm(rig.out / "ckpt/2/5")
    rig.server()
    client = rig.client()
    with failing(error, "ckpt/2/5"):
        client.read("ckpt/2/5", 1000)
    assert client.latest_step("ckpt") == (1, 9)
