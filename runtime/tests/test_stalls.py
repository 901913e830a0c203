"""A call that stalls at the destination holds up its own file, and no other."""

import pytest
from mishaps import await_status
from rig import BUILD, KIB, MIB, delivered, eventually, payload, preloading

POOL = ("--buffer-size", "64KiB", "--buffers", "16")


class Hold:
    """A daemon under `prefix` waits in this call on the files in held/, until the release."""

    def __init__(self, rig, call):
        self.gate = rig.home / "gate"
        self.gate.touch()
        variables = preloading(BUILD / "lib" / "libholder.so")
        variables |= {"HOLDER_CALL": call, "HOLDER_GATE": self.gate}
        self.prefix = ["env", *(f"{key}={value}" for key, value in variables.items())]

    def await_calls(self, count=1):
        eventually(lambda: self.gate.stat().st_size >= count, f"{count} calls to be held")

    def release(self):
        self.gate.unlink()


def start_daemons(rig, hold, via_receiver, *flags):
    if not via_receiver:
        return rig.server(*flags, prefix=hold.prefix)
    rig.receiver(prefix=hold.prefix)
    return rig.relay(*flags)


def start_second_server(rig):
    rig.contact = rig.home / "second.contact"
    rig.relay()


@pytest.mark.parametrize("via_receiver", [False, True])
@pytest.mark.parametrize("call", ["create", "write", "sync"])
def test_other_files_commit_while_one_is_held(rig, call, via_receiver):
    hold = Hold(rig, call)
    start_daemons(rig, hold, via_receiver, *POOL)
    client, other = rig.clients(2, buffer="8MiB")
    held = client.put("held/large", payload(3 * MIB))  # three times the pool
    hold.await_calls()
    files = {"same-client": payload(MIB), "free/other-client": payload(2 * MIB)}
    for writer, (name, data) in zip((client, other), files.items(), strict=True):
        writer.put(name, data).wait()
    assert delivered(rig.out) == files
    hold.release()
    held.wait()
    assert delivered(rig.out) == files | {"held/large": payload(3 * MIB)}


def test_a_file_that_is_not_created_yet_leaves_half_of_a_link_to_the_others(rig):
    hold = Hold(rig, "create")
    start_daemons(rig, hold, True, "--scheduler", "fifo")
    held = rig.client(buffer="72MiB").put("held/large", bytes(72 * MIB))
    await_status(rig, lambda status: status["bytes_sent"] >= 32 * MIB)
    rig.client().put("other", payload(3 * MIB)).wait()
    assert rig.status()["bytes_pulled"] == 35 * MIB
    hold.release()
    held.wait()


def test_a_receiver_stops_reading_a_link_whose_writes_are_held_and_serves_the_next(rig):
    streams = 4
    hold = Hold(rig, "write")
    receiver = rig.receiver("--socket-buffer", "256KiB", prefix=hold.prefix)
    rig.relay("--streams", streams, "--buffers", 16, "--socket-buffer", "256KiB")
    first_contact = rig.contact
    held = rig.client(buffer="96MiB").put("held/large", bytes(96 * MIB))
    await_status(rig, lambda status: status["bytes_sent"] >= 64 * MIB and status["empty"] == 0)
    start_second_server(rig)
    rig.client().put("other", payload(3 * MIB)).wait()
    rig.contact = first_contact
    assert rig.status()["bytes_sent"] <= (64 + 2 * streams) * MIB
    hold.release()
    held.wait()
    assert (rig.out / "held/large").read_bytes() == bytes(96 * MIB)
    assert receiver.drain() == 0


@pytest.mark.parametrize("via_receiver", [False, True])
def test_many_blocks_are_read_at_once_and_another_read_overtakes_them(rig, via_receiver):
    hold = Hold(rig, "read")
    start_daemons(rig, hold, via_receiver, "--buffer-size", "64KiB")
    client, other = rig.clients(2)
    for name in "held/file", "free":
        client.put(name, payload(512 * KIB)).wait()
    client.send("read", number=512 * KIB, text="held/file")
    hold.await_calls(8)
    assert other.read("free", 512 * KIB) == payload(512 * KIB)
    hold.release()
    assert client.bytes_read(512 * KIB) == payload(512 * KIB)


def test_a_server_that_takes_no_answers_does_not_hold_up_those_to_another(rig):
    hold = Hold(rig, "read")
    rig.receiver("--socket-buffer", "64KiB", prefix=hold.prefix)
    server = rig.relay("--buffer-size", "128KiB", "--socket-buffer", "64KiB")
    data = payload(2 * MIB)
    readers = rig.clients(4)
    readers[0].put("held/file", data).wait()
    for reader in readers:
        reader.send("read", number=len(data), text="held/file")
    hold.await_calls(4 * 16)
    server.freeze()
    hold.release()
    start_second_server(rig)
    assert rig.client().read("held/file", len(data)) == data
    server.thaw()
    assert all(reader.bytes_read(len(data)) == data for reader in readers)
