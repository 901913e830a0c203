"""Daemons die, stop and come back. The application does nothing about it."""

import errno
import re
import shutil
import signal
from contextlib import nullcontext

import pytest
from mishaps import FOR_EVER, SMALL_POOL, await_status, copy_contact, failing, strace
from rig import MIB, delivered, eventually, partials, payload


class Records:
    """A file as Fortran writes it: each record's length is patched in afterwards."""

    def __init__(self, client, name):
        self.stream, self.contents = client.open(name), bytearray()

    def add(self, size):
        start, data = len(self.contents), payload(size, len(self.contents))
        self.stream.write(b"????" + data).pwrite(size.to_bytes(4, "little"), start)
        self.contents += size.to_bytes(4, "little") + data
        return self


@pytest.mark.parametrize("provider", ["tcp", "shm"])
@pytest.mark.parametrize("relayed", [False, True], ids=["dir", "to"])
def test_a_stream_outlives_its_server_at_the_same_address_or_another(rig, provider, relayed):
    if relayed:
        rig.receiver()
    start = rig.relay if relayed else rig.server
    options = (*SMALL_POOL, "--provider", provider, "--uplink", "20MB/s")
    server = start(*options, "--listen", "127.0.0.2")
    client = rig.client(buffer="512KiB")
    records = Records(client, "run/restart")
    for address in (server.address, "127.0.0.3"):
        records.add(MIB).add(100)  # twice the buffer: some is released, and some on its way
        server.crash()
        server = start(*options, "--listen", address)
    records.add(MIB).stream.close()
    client.finalize()
    assert (delivered(rig.out), partials(rig.out)) == ({"run/restart": records.contents}, [])


def test_a_restarted_receiver_is_found_through_a_copy_of_its_contact_file_or_the_original(rig):
    receiver = rig.receiver("--listen", "127.0.0.2")
    copy = copy_contact(rig.receiver_contact, rig.home / "copy.contact")
    rig.server("--to", copy, *SMALL_POOL, "--uplink", "20MB/s")
    client = rig.client(buffer="512KiB")
    records = Records(client, "restart").add(MIB)
    receiver.crash()
    receiver = rig.receiver("--listen", "127.0.0.2")
    assert rig.receiver_contact.read_text() == copy.read_text()
    records.add(MIB)
    receiver.crash()
    rig.receiver("--listen", "127.0.0.3:0")
    shutil.copy(rig.receiver_contact, copy)
    records.add(MIB).stream.close()
    client.finalize()
    assert (delivered(rig.out), partials(rig.out)) == ({"restart": records.contents}, [])


def test_a_server_may_come_back_with_another_block_size_and_provider(rig):
    server = rig.server(*SMALL_POOL)
    client = rig.client(buffer="512KiB")
    records = Records(client, "restart").add(MIB + 5)
    lent = client.open("lent").lend(payload(3 * MIB))
    server.crash()
    rig.server("--buffer-size", "100kB", "--provider", "shm")
    records.add(MIB).stream.close()
    lent.lend(b"end").close()
    client.finalize()
    assert delivered(rig.out) == {"restart": records.contents, "lent": payload(3 * MIB) + b"end"}


def test_programs_start_in_any_order(rig):
    client = rig.application()
    client.send("init", text=rig.options())
    rig.relay()
    client.result()
    stream = client.put("early", b"data")
    assert not await_status(rig, lambda status: status["streams"] == 1)["destination_up"]
    rig.receiver()
    stream.wait()
    assert delivered(rig.out) == {"early": b"data"}


def test_a_stale_contact_file_is_waited_out(rig):
    server = rig.server("--listen", "127.0.0.2")
    server.crash()
    client = rig.application()
    with failing(errno.ETIMEDOUT, f"no server within .*{server.address}: Connection refused"):
        client.call("init", text=rig.options(timeout="300ms"))
    rig.receiver("--listen", server.address, "--discard")
    with failing(errno.ETIMEDOUT, f"something else listens at {server.address}"):
        client.call("init", text=rig.options(timeout="1s"))
    client.send("init", text=rig.options())
    rig.server()
    client.result()
    client.put("late", b"data").wait()
    assert delivered(rig.out) == {"late": b"data"}


# Where in a commit to hold the destination: a call on the file's directory, and its injection.
COMMIT_STEPS = {
    "before the rename": ("/^renameat", f"delay_enter={FOR_EVER}"),
    "after the rename": ("/^renameat", f"delay_exit={FOR_EVER}"),
}


def hold_a_commit(rig, step, **options):
    """Returns a receiver that is held at that step of committing run/state, and the writer."""
    call, injection = COMMIT_STEPS[step]
    (rig.out / "run").mkdir(parents=True, exist_ok=True)
    prefix = strace(rig, call, "-P", rig.out / "run", inject=injection)
    receiver = rig.receiver("--listen", "127.0.0.2", prefix=prefix)
    rig.relay(*SMALL_POOL)
    client = rig.client(buffer="256KiB", **options)
    stream = client.put("run/state", payload(MIB))
    held = "renameat" if step == "before the rename" else "DELAYED"
    eventually(lambda: held in (rig.home / "trace").read_text())
    assert bool(partials(rig.out)) == (step == "before the rename")
    return receiver, stream


@pytest.mark.parametrize("step", COMMIT_STEPS)
def test_a_crash_within_a_commit_does_not_fail_the_file(rig, step):
    receiver, stream = hold_a_commit(rig, step, ack="staged")
    receiver.crash()
    rig.receiver("--listen", "127.0.0.2")
    stream.wait()
    assert (delivered(rig.out), partials(rig.out)) == ({"run/state": payload(MIB)}, [])


@pytest.mark.parametrize("newcomer", ["committed", "written by hand"])
def test_a_replayed_commit_leaves_a_newer_version_alone(rig, newcomer):
    receiver, stream = hold_a_commit(rig, "after the rename")
    stream.client.process.freeze()
    receiver.crash()
    rig.receiver("--listen", "127.0.0.2")
    if newcomer == "committed":
        rig.client().put("run/state", b"newer").wait()
    else:
        (rig.out / "mine").write_bytes(b"newer")
        (rig.out / "mine").rename(rig.out / "run/state")
    stream.client.process.thaw()
    # With neither a record nor its file left, a rename cannot be told from a deletion.
    with nullcontext() if newcomer == "committed" else failing(errno.ENOENT, "run/state"):
        stream.wait()
    assert (delivered(rig.out), partials(rig.out)) == ({"run/state": b"newer"}, [])


def test_an_older_version_is_not_mistaken_for_a_commit_whose_partial_file_was_deleted(rig):
    server = rig.server()
    rig.client().put("run/state", bytes(MIB)).wait()
    server.drain()
    receiver, stream = hold_a_commit(rig, "before the rename")
    receiver.crash()
    for partial in partials(rig.out):
        partial.unlink()
    rig.receiver("--listen", "127.0.0.2")
    with failing(errno.ENOENT, "run/state: the partial file with the acknowledged blocks is gone"):
        stream.wait()
    assert delivered(rig.out) == {"run/state": bytes(MIB)}


def test_what_cannot_be_recovered_fails_that_stream_and_says_why(rig):
    receiver = rig.receiver("--listen", "127.0.0.2")
    server = rig.relay()
    durable, staged = rig.client(), rig.client(ack="staged")
    deleted = durable.open("deleted").write(payload(5 * MIB))
    receiver.freeze()
    lost = staged.open("lost").write(payload(6 * MIB))  # returns only once blocks are released
    server.crash()
    receiver.crash()
    for partial in partials(rig.out):
        partial.unlink()
    deleted.close(), lost.close()
    rig.receiver("--listen", "127.0.0.2")
    rig.relay()
    with failing(errno.ENOENT, "deleted: the partial file with the acknowledged blocks is gone"):
        deleted.wait()
    with failing(errno.ENODATA, "lost: blocks acknowledged under ack=staged were lost"):
        lost.wait()
    durable.put("a", b"a").wait()
    staged.put("b", b"b").wait()
    assert (delivered(rig.out), partials(rig.out)) == ({"a": b"a", "b": b"b"}, [])


def test_a_stopped_server_that_wakes_after_a_takeover_changes_nothing(rig):
    sleeper = rig.server(*SMALL_POOL, "--uplink", "2MB/s")
    client = rig.client(timeout="3s", buffer="256KiB")
    successor = rig.server(*SMALL_POOL, "--join")
    stream = client.open("state").write(payload(MIB // 2))
    sleeper.freeze()  # with blocks in its pool, which it will write when it wakes
    stream.pwrite(bytes(MIB // 2), 0).close().wait()
    assert rig.statuses()[successor.address]["streams_committed"] == 1
    sleeper.thaw()
    assert sleeper.drain() == 0
    assert (delivered(rig.out), partials(rig.out)) == ({"state": bytes(MIB // 2)}, [])


@pytest.mark.slow
def test_a_server_that_stalls_in_a_rename_cannot_bury_a_newer_version(rig):
    (rig.out / "run").mkdir(parents=True, exist_ok=True)
    hold = strace(rig, "/^renameat", "-P", rig.out / "run", inject=f"delay_enter={FOR_EVER}")
    sleeper = rig.server(prefix=hold)
    client = rig.client(timeout="3s")
    rig.server("--join")
    stream = client.put("run/state", b"older")
    eventually(lambda: "renameat" in (rig.home / "trace").read_text())
    sleeper.send_signal(signal.SIGSTOP)
    stream.wait()
    client.put("run/state", b"newer").wait()
    sleeper.untrace()
    sleeper.thaw()
    assert sleeper.drain() == 0
    assert (delivered(rig.out), partials(rig.out)) == ({"run/state": b"newer"}, [])


def test_a_server_killed_in_the_middle_of_a_read_on_shm_does_not_hang_its_client(rig):
    hold = strace(rig, "process_vm_readv", inject=f"delay_enter={FOR_EVER}:when=4")
    server = rig.server(*SMALL_POOL, "--provider", "shm", prefix=hold)
    stream = rig.client().put("state", payload(MIB))
    eventually(lambda: (rig.home / "trace").read_text().count("process_vm_readv(") == 4)
    rig.status()  # time for the client to poll the provider, whose lock the server holds
    server.crash()
    rig.server(*SMALL_POOL, "--provider", "shm")
    stream.wait()
    assert delivered(rig.out) == {"state": payload(MIB)}


def test_a_timeout_names_the_peer_and_the_client_works_again_afterwards(rig):
    receiver = rig.receiver("--listen", "127.0.0.2")
    server = rig.relay("--listen", "127.0.0.3")  # where no other test can take its port over
    client = rig.client(timeout="1500ms")
    at = f"the server at {server.address}"

    def times_out(obstacle):
        with failing(errno.ETIMEDOUT, f"doomed: no progress for 1.5 ?s: {obstacle}"):
            client.open("doomed").lend(b"data").close().wait()

    server.freeze()
    times_out(f"{at} does not answer")
    server.thaw()
    client.put("a", b"a").wait()
    receiver.crash()
    times_out(f"{at} cannot reach the receiver of {rig.receiver_contact}")
    rig.receiver("--listen", "127.0.0.2")
    client.put("b", b"b").wait()
    server.crash()
    times_out(re.escape(f"there is no server (cannot connect to {server.address}"))
    assert delivered(rig.out) == {"a": b"a", "b": b"b"}


@pytest.mark.slow
def test_a_hung_disk_times_out_even_a_blocked_write(rig):
    server = rig.server(prefix=strace(rig, "fdatasync", inject=f"delay_enter={FOR_EVER}"))
    stream = rig.client(timeout="1s").open("hung")
    with failing(errno.ETIMEDOUT, f"{server.address} waits for the directory {rig.out}"):
        stream.write(payload(5 * MIB))
    assert delivered(rig.out) == {}


@pytest.mark.slow
def test_a_client_stopped_for_longer_than_its_timeout_goes_on(rig):
    rig.server(*SMALL_POOL, "--uplink", "4MB/s")
    client = rig.client(timeout="1s")
    stream = client.put("state", payload(2 * MIB))
    await_status(rig, lambda status: status["bytes_pulled"] > 0)
    client.process.freeze()
    stopped_s = rig.status()["uptime_s"]
    await_status(rig, lambda status: status["uptime_s"] > stopped_s + 1.5)
    client.process.thaw()
    stream.wait()
    assert delivered(rig.out) == {"state": payload(2 * MIB)}


@pytest.mark.parametrize("role", ["server", "receiver"])
def test_sigterm_finishes_closed_streams_and_leaves_the_rest_to_a_successor(rig, role):
    daemons = {"receiver": rig.receiver("--listen", "127.0.0.2")}
    daemons["server"] = rig.relay(*SMALL_POOL, "--uplink", "8MB/s")
    client = rig.client(buffer="8MiB")
    unfinished = client.open("open").write(payload(MIB))
    client.put("closed", payload(4 * MIB))  # eight times the pool
    await_status(rig, lambda status: status["streams"] + status["streams_committed"] == 2)
    assert daemons[role].drain() == 0
    assert delivered(rig.out) == {"closed": payload(4 * MIB)}
    unfinished.write(b"end").close()
    rig.relay(*SMALL_POOL) if role == "server" else rig.receiver("--listen", "127.0.0.2")
    client.finalize()
    assert delivered(rig.out) == {"closed": payload(4 * MIB), "open": payload(MIB) + b"end"}
    assert partials(rig.out) == []


@pytest.mark.slow
@pytest.mark.parametrize("role", ["server", "receiver"])
def test_sigterm_does_not_wait_for_ever_for_a_stopped_client_with_an_open_stream(rig, role):
    daemons = {"receiver": rig.receiver(), "server": rig.relay()}
    client = rig.client(timeout="4s")
    client.open("open").write(payload(2 * MIB))
    await_status(rig, lambda status: status["bytes_delivered"] == 2 * MIB)
    client.process.freeze()
    assert daemons[role].drain() == 0


def test_sigterm_exits_with_1_if_a_closed_stream_is_lost(rig):
    receiver = rig.receiver()
    server = rig.relay(*SMALL_POOL, "--uplink", "2MB/s")
    stream = rig.client().put("state", payload(4 * MIB))
    eventually(lambda: partials(rig.out))
    (rig.out / "state").mkdir()
    server.terminate()
    assert (receiver.drain(), server.wait()) == (1, 1)
    assert "1 closed streams could not be finished" in server.log
    with failing(errno.EISDIR, "state: cannot give the file its name"):
        stream.wait()
