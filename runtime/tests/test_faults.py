"""Faults at the edges: in clients, on the disk and on the wire."""

import errno
import re
from contextlib import closing

import pytest
from mishaps import (
    ACK,
    COMMIT,
    EXTENT,
    RESULT,
    SMALL_POOL,
    Namespace,
    Proxy,
    await_status,
    copy_contact,
    failing,
    failing_once,
    strace,
)
from rig import KIB, MIB, delivered, eventually, partials, payload


@pytest.mark.parametrize("server_dies_too", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_killed_client_leaves_no_file_and_in_time_no_partial_one(rig, server_dies_too):
    server = rig.server()
    client = rig.client(timeout="1s")
    client.open("run/state").write(payload(5 * MIB))
    assert partials(rig.out)
    if server_dies_too:
        server.crash()
    client.process.crash()
    if server_dies_too:
        rig.server()
    eventually(lambda: not partials(rig.out))
    assert delivered(rig.out) == {}


@pytest.mark.parametrize(
    ("provider", "count"),
    [("tcp", 1), *(pytest.param(name, 12, marks=pytest.mark.slow) for name in ("tcp", "shm"))],
)
def test_stopped_clients_hold_up_no_other_and_finish_when_they_wake(rig, provider, count):
    receiver = rig.receiver()
    rig.relay(*SMALL_POOL, "--provider", provider)
    plan = ("--steps", 1, "--clients", count, "--output", "stopped:2MiB:1")
    crowd = rig.workload(*plan)
    other = rig.client()
    assert crowd.stdout.readline() == b"ready\n"
    receiver.freeze()
    crowd.cue()
    await_status(rig, lambda status: status["streams"] == count and status["requests"] > 8 * count)
    crowd.freeze()
    receiver.thaw()
    other.put("other", payload(4 * MIB)).wait()
    crowd.thaw()
    assert crowd.wait() == 0
    assert rig.run("dartio-workload", *plan, "--verify", rig.out).returncode == 0
    await_status(rig, lambda status: status["empty"] == 8)


def test_a_full_disk_fails_the_stream_and_the_daemons_go_on(rig):
    host = Namespace(rig)
    rig.out.mkdir()
    host.run(f"mount -t tmpfs -o size=4m tmpfs {rig.out}")
    rig.receiver(prefix=host.prefix)
    rig.relay(prefix=host.prefix)
    client = rig.client(host.prefix, buffer="8MiB")
    with failing(errno.ENOSPC, f"large: cannot write in {rig.out}: No space left on device"):
        client.put("large", payload(6 * MIB)).wait()
    client.put("small", payload(3 * MIB)).wait()  # fits only if the failed stream left nothing

    out = host.path(rig.out)
    with pytest.raises(OSError, match="No space"):
        (out / "filler").write_bytes(bytes(4 * MIB))
    with failing(errno.ENOSPC, "small: .*No space left on device"):
        client.put("small", b"a new version").wait()
    (out / "filler").unlink()
    client.put("last", b"data").wait()
    assert (delivered(out), partials(out)) == ({"small": payload(3 * MIB), "last": b"data"}, [])


@pytest.mark.parametrize(
    ("call", "suffix", "step"),
    [("fsync", ".partial", "cannot sync"), ("pwrite", ".log", "cannot write the commit log")],
)
def test_a_failed_sync_fails_the_stream_and_is_not_tried_again(rig, call, suffix, step):
    rig.out.mkdir()
    (rig.out / "state").write_bytes(b"old")
    rig.server(prefix=failing_once(call, suffix))
    client = rig.client()
    with failing(errno.EIO, f"state: {step} in {rig.out}: Input/output error"):
        client.open("state").close().wait()  # empty, so that it needs exactly one sync
    client.put("next", b"data").wait()
    assert (delivered(rig.out), partials(rig.out)) == ({"state": b"old", "next": b"data"}, [])
    with failing(errno.EIO, "state"):
        client.finalize()


def finished_calls(trace):
    """strace's lines in the order that the calls ended, but a message counts when it starts."""
    begun = {}
    for line in trace.read_text().splitlines():
        thread, call = line.split(maxsplit=1)
        if call.endswith("<unfinished ...>") and not call.startswith("sendmsg"):
            begun[thread] = call
        else:
            yield begun.pop(thread, call)


@pytest.mark.parametrize("role", ["server", "receiver"])
def test_data_directory_and_log_are_synced_before_the_acknowledgement(rig, role):
    prefix = strace(rig, "openat,pwrite64,fdatasync,fsync,/^renameat,sendmsg", "-x")
    blocks = ("--buffer-size", "4KiB")
    daemon = getattr(rig, role)(*(blocks if role == "server" else ()), prefix=prefix)
    if role == "receiver":
        rig.relay(*blocks)
    client = rig.client(buffer="4KiB")
    stream = client.open("run/state").write(payload(4 * KIB))
    eventually(lambda: not client.would_block(4 * KIB), "the first acknowledgement")
    stream.close().wait()
    daemon.drain()

    def frame(kind, fields=""):
        return rf'sendmsg.*iov_base="(\\x..){{4}}\\x{kind:02x}\\x00{fields}'

    partial, log, run = r"\(\d+<.*\.partial>", r"\(\d+<.*\.log>", rf"\(\d+<{rig.out}/run>"
    calls = list(finished_calls(rig.home / "trace"))

    def assert_in_order_before(answer, *steps):
        earlier = iter(calls[: [bool(re.match(answer, call)) for call in calls].index(True)])
        for step in steps:
            assert any(re.match(step, call) for call in earlier), f"{step} is missing or late"

    written = (f"pwrite64{partial}", f"fdatasync{partial}", f"fsync{run}")
    durable = r"(\\x..){20}\\x00\\x10"  # 4 KiB, after the stream's id
    assert_in_order_before(frame(ACK, durable), rf"fsync\(\d+<{rig.out}>", *written)
    sealed = (f"fsync{partial}", r"openat.*\.log.*O_DSYNC", f"pwrite64{log}")
    named = (f"renameat2?{run}", f"fsync{run}", f"pwrite64{log}")
    assert_in_order_before(frame(RESULT), *written, *sealed, *named)


def test_bits_flipped_on_the_uplink_and_the_control_connection_are_sent_again(rig):
    headers = {EXTENT: 2, COMMIT: 1, ACK: 1, RESULT: 1}
    with closing(Proxy(rig.receiver().address, headers | {"payload": 5}, True)) as uplink:
        far = copy_contact(rig.receiver_contact, rig.home / "far", address=uplink.address)
        with closing(Proxy(rig.server("--to", far, *SMALL_POOL).address, headers)) as control:
            near = copy_contact(rig.contact, rig.home / "near", address=control.address)
            client = rig.client(contact=near, buffer="256KiB")
            client.open("state").write(payload(2 * MIB)).pwrite(b"patch", 0).close().wait()
            assert not any([*uplink.flips.values(), *control.flips.values()])

            uplink.flips["payload"] = 1
            client.put("once", b"data").wait()
            uplink.flips["payload"] = 10**6
            with failing(errno.EBADMSG, "always: a block failed its checksum again and again"):
                client.put("always", b"data").wait()
    assert delivered(rig.out) == {"state": b"patch" + payload(2 * MIB)[5:], "once": b"data"}


def test_two_writers_of_one_name_never_mix_their_bytes(rig):
    rig.server(*SMALL_POOL)
    streams = [client.open("state") for client in rig.clients(2, buffer="128KiB")]
    for _ in range(8):
        for letter, stream in zip(b"ab", streams, strict=True):
            stream.write(bytes([letter]) * 100_000)
    for letter, stream in zip(b"ab", streams, strict=True):
        stream.close().wait()
        assert delivered(rig.out) == {"state": bytes([letter]) * 800_000}


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_fork_and_system_in_the_middle_of_a_stream_are_harmless(rig, provider):
    rig.server(*SMALL_POOL, "--provider", provider, "--uplink", "20MB/s")
    client = rig.client(buffer="1MiB")
    stream = client.open("state")
    for part in range(3):
        stream.write(payload(MIB, part)).lend(payload(MIB // 2, part)).write(b"short")
        for slot in (stream.slot, stream.slot + 1):  # the child writes to it, or opens another
            with failing(errno.EPERM, None):
                client.call("fork", slot)
        assert client.call("system", text="true") == 0
    stream.close()
    client.finalize()
    parts = (payload(MIB, part) + payload(MIB // 2, part) + b"short" for part in range(3))
    assert delivered(rig.out) == {"state": b"".join(parts)}
    assert rig.status()["pulls_failed"] == 0


@pytest.mark.parametrize("cut", ["client from server", "server from receiver"])
@pytest.mark.slow
def test_a_partition_is_survived_if_it_heals_and_named_if_it_does_not(rig, cut):
    near, far = Namespace(rig), Namespace(rig)
    near.wire_to(far)
    servers_side = far if cut == "client from server" else near
    rig.receiver("--listen", "wire", prefix=far.prefix)
    server = rig.relay(*SMALL_POOL, "--listen", "wire", prefix=servers_side.prefix)
    patient = rig.client(near.prefix, buffer="256KiB")
    hasty = rig.client(near.prefix, timeout="2s")
    stream = patient.open("state").write(payload(MIB))
    eventually(lambda: not patient.would_block(len("patch")), "room, so that it will not wait")
    far.run("tc qdisc add dev wire root pfifo limit 0")  # packets vanish, and nobody is told
    near.run("tc qdisc add dev wire root pfifo limit 0")
    stream.pwrite(b"patch", 0).close()
    obstacle = "does not answer" if servers_side is far else "(cannot reach|waits for) the receiver"
    with failing(errno.ETIMEDOUT, f"the server at {server.address} {obstacle}"):
        hasty.put("doomed", b"data").wait()
    far.run("tc qdisc del dev wire root")
    near.run("tc qdisc del dev wire root")
    stream.wait()
    assert delivered(rig.out) == {"state": b"patch" + payload(MIB)[5:]}
