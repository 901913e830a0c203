"""Slow is not dead: who is waited for, and who is not."""

import errno

import pytest
from mishaps import await_status, failing, strace
from rig import MIB, delivered, eventually, payload


@pytest.mark.parametrize("error", ["ECANCELED", "ESTALE", "EBADMSG"])
def test_no_errno_of_a_file_system_passes_for_a_word_of_the_protocol(rig, error):
    rig.server(prefix=strace(rig, "fdatasync", inject=f"error={error}"))
    stream = rig.client().open("state").write(bytes(MIB))
    await_status(rig, lambda status: status["streams_failed"] + status["streams_rewound"] > 0)
    with failing(getattr(errno, error), "state: cannot sync"):
        stream.close().wait()
    assert (rig.status()["streams_failed"], rig.status()["streams_rewound"]) == (1, 0)


def test_a_closing_receiver_waits_for_streams_that_the_server_has_not_heard_of(rig):
    receiver = rig.receiver()
    rig.relay("--uplink", "2MB/s")
    client = rig.client(buffer="8MiB")
    client.put("first", b"").wait()
    receiver.freeze()
    files = {str(number): payload(2000, number) for number in range(1100)}
    for name, data in files.items():
        client.put(name, data)
    for version in range(30):
        client.put("latest", bytes([version]))
    receiver.terminate()
    receiver.thaw()
    assert receiver.wait() == 0
    assert delivered(rig.out) == files | {"first": b"", "latest": bytes([29])}


def test_replacing_a_receiver_loses_no_staged_block_of_an_open_stream(rig):
    receiver = rig.receiver()
    rig.relay("--uplink", "8MB/s")
    stream = rig.client(ack="staged", buffer="16MiB").open("state").write(payload(8 * MIB))
    await_status(rig, lambda status: status["bytes_pulled"] == 8 * MIB)
    assert receiver.drain() == 0
    rig.receiver()
    stream.write(b"end").close().wait()
    assert delivered(rig.out) == {"state": payload(8 * MIB) + b"end"}


def test_a_stream_at_rest_on_one_route_does_not_time_out_one_in_line_on_the_other(rig):
    rig.receiver("--discard")
    rig.relay("--dir", rig.out, "--remote", "far/*", "--uplink", "4MB/s", "--scheduler", "fifo")
    ahead, behind = rig.client(buffer="32MiB"), rig.client(timeout="3s")
    behind.open("log").write(bytes(MIB))
    ahead.put("far/large", bytes(18 * MIB))
    await_status(rig, lambda status: status["bytes_delivered"] > MIB)
    behind.put("far/small", b"1").wait()


def test_reading_chunks_back_from_a_slow_disk_is_progress(rig):
    rig.server("--buffer-size", "4KiB", prefix=strace(rig, "pread64", inject="delay_enter=100ms"))
    stream = rig.client(timeout="3s").open("unaligned")
    for _ in range(40):
        stream.lend(bytes(4000))
    stream.close().wait()


def test_a_commit_that_timed_out_in_a_stopped_receiver_never_buries_the_next_version(rig):
    receiver = rig.receiver()
    server = rig.relay()
    client = rig.client(timeout="2s")
    client.put("state", b"first").wait()
    receiver.freeze()
    with failing(errno.ETIMEDOUT, "state: no progress"):
        client.put("state", b"given up").wait()
    rig.receiver("--listen", "127.0.0.1:0")
    eventually(lambda: "connected to" in server.log)  # it may first be calling the stopped one
    client.put("state", b"latest").wait()
    receiver.terminate()
    receiver.thaw()
    receiver.wait()
    assert delivered(rig.out) == {"state": b"latest"}
