"""--provider local: the server takes blocks straight from memory that the client shares."""

import errno
import mmap
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mishaps import NO_LEAK_CHECK
from rig import BUILD, KIB, MIB, PATIENCE_S, DartError, delivered, eventually, partials, payload

LOCAL = ("--provider", "local")
MEMORY = "memfd:dartio (deleted)"


@pytest.fixture(params=["directory", "receiver"])
def server(rig, request):
    if request.param == "directory":
        return rig.server(*LOCAL)
    rig.receiver()
    return rig.relay(*LOCAL)


def mappings(process):
    return Path(f"/proc/{process.pid}/maps").read_text()


def open_files(pid, kind):
    """By the path of each one's descriptor."""
    files = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files[path] = str(path.readlink())
    return {path: file for path, file in files.items() if kind in file}


def sockets_of(client):
    return set(open_files(client.process.pid, "socket:").values())


def memory_file(client):
    (path,) = open_files(client.process.pid, MEMORY)
    return path


@contextmanager
def memory_of(client):
    with memory_file(client).open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        yield memory


def await_idle(rig):
    return eventually(lambda: (status := rig.status())["clients"] == 0 and status, "the surrogate")


def test_written_and_lent_bytes_arrive_and_come_back_without_libfabric(rig, server):
    client = rig.client()
    written, lent = payload(9 * MIB + 5), payload(70 * MIB + 3)
    client.open("mixed").write(written).lend(lent).pwrite(b"patch", MIB - 2).close().wait()
    expected = written[: MIB - 2] + b"patch" + written[MIB + 3 :] + lent
    assert delivered(rig.out) == {"mixed": expected}
    assert client.read("mixed", 20 * MIB, 3) == expected[3 : 3 + 20 * MIB]
    assert "libfabric" not in mappings(server) + mappings(client.process)
    client.finalize()
    eventually(lambda: "memfd:dartio" not in mappings(server), "the memory to be unmapped")


def test_a_file_after_one_of_an_odd_size_is_still_written_directly(rig):
    log = rig.home / "writes"
    trace = ["strace", "-D", "-f", "-q", "-o", log, "-e", "trace=pwrite64", "-e", "raw=pwrite64"]
    server = rig.server(*LOCAL, prefix=[*trace, "-E", NO_LEAK_CHECK])
    client = rig.client(buffer="16MiB")
    with_header = client.open("b").write(b"header")
    client.put("a", payload(MIB + 77))
    with_header.write(payload(4 * MIB - 6)).close()
    client.finalize()
    server.drain()
    eventually(lambda: f"{server.pid} +++ exited" in " ".join(log.read_text().split()), "strace")
    writes = re.findall(r"pwrite64\(\w+, (\w+), (0x.00000),", log.read_text())
    aligned = [int(size, 16) for address, size in writes if int(address, 16) % 4096 == 0]
    assert sum(aligned) >= 4 * MIB  # all but the block with the header, and the ragged end


def test_lending_does_not_wait_for_the_server(rig):
    server = rig.server(*LOCAL)
    client = rig.client(buffer="64KiB")
    server.freeze()
    stream = client.open("lent").lend(payload(40 * MIB)).close()
    server.thaw()
    stream.wait()
    assert delivered(rig.out) == {"lent": payload(40 * MIB)}


def test_closed_streams_outlive_their_process_and_open_ones_do_not(rig, server):
    client = rig.client(buffer="32MiB")
    client.put("again", b"first").wait()
    server.freeze()
    files = {f"small/{i}": payload(i) for i in range(700)} | {"large": payload(9 * MIB + 1)}
    for name, data in files.items():
        client.put(name, data)
    client.put("again", payload(3 * MIB))
    client.put("again", b"last")
    client.open("cut").write(payload(2 * MIB)).pwrite(b"x", 1).truncate(3).close()
    client.open("aborted").write(b"no").abort()
    client.open("open").write(payload(2 * MIB))
    client.process.crash()
    server.thaw()
    assert server.drain() == 0
    cut = payload(2 * MIB)[:1] + b"x" + payload(2 * MIB)[2:3]
    assert delivered(rig.out) == files | {"again": b"last", "cut": cut}


def test_a_stream_that_was_mostly_durable_and_whose_room_was_reused_outlives_its_process(
    rig, server
):
    client = rig.client(buffer="2MiB")
    client.put("large", payload(21 * MIB))
    client.open("open").write(payload(MIB, seed=1))
    client.process.crash()
    eventually(lambda: delivered(rig.out), "the commit")
    assert await_idle(rig)["streams_failed"] == 0
    assert delivered(rig.out) == {"large": payload(21 * MIB)}


def test_a_forked_child_that_outlives_the_client_delays_nothing(rig):
    server = rig.server(*LOCAL)
    client = rig.client()
    server.freeze()
    for i in range(600):  # more than a client announces at once
        client.put(f"file-{i}", b"data")
    client.call("enter_child")
    client.process.kill()
    client.process.wait()
    server.thaw()
    eventually(lambda: len(delivered(rig.out)) == 600, "every commit")


def test_a_server_on_a_fabric_also_sees_a_client_die_whose_child_lives(rig):
    rig.server()
    client = rig.client()
    client.call("enter_child")
    client.process.kill()
    await_idle(rig)


def test_a_forked_child_does_not_keep_the_buffer_allocated(rig):
    rig.server(*LOCAL)
    client = rig.client()
    client.call("enter_child")
    pid = client.process.pid
    child = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
    assert open_files(pid, MEMORY) and not open_files(child, MEMORY)
    assert MEMORY not in Path(f"/proc/{child}/maps").read_text()


def test_a_dead_clients_stream_survives_the_loss_of_the_receiver(rig):
    receiver = rig.receiver()
    server = rig.relay(*LOCAL, "--uplink", "8MB/s")
    client = rig.client(buffer="16MiB")
    client.put("file", payload(12 * MIB))
    client.process.crash()
    eventually(lambda: rig.status()["bytes_delivered"] > 0, "the first blocks")
    receiver.crash()
    rig.receiver()
    assert server.drain() == 0
    assert delivered(rig.out) == {"file": payload(12 * MIB)}


def test_a_relaunch_finds_what_the_dead_run_had_closed_and_is_not_overwritten_by_it(rig):
    rig.server(*LOCAL, "--uplink", "16MB/s")
    dead, reader, writer = rig.clients(3, buffer="32MiB")
    dead.open_step("steps", 7).write(payload(8 * MIB)).close()
    dead.put("read", payload(4 * MIB))
    dead.put("replaced", payload(8 * MIB))
    dead.process.crash()
    replacement = writer.put("replaced", b"newer")
    assert reader.size("read") == 4 * MIB
    assert reader.latest_step("steps") == (7, 1)
    reader.open_step("steps", 8).write(b"next").close().wait()
    replacement.wait()
    reader.finalize()
    writer.finalize()
    await_idle(rig)
    assert delivered(rig.out)["replaced"] == b"newer"


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_relaunch_that_reads_arrays_waits_for_the_dead_runs_parts_of_that_step(rig):
    def run(script):
        prologue = f"import os, numpy, dartio; contact = {str(rig.contact)!r}\n"
        library = {"DARTIO_LIBRARY": str(BUILD / "lib" / "libdartio.so")}
        return subprocess.check_output(
            [sys.executable, "-c", prologue + script], env=os.environ | library, text=True
        )

    write = """
client = dartio.Client(contact=contact, buffer="16MiB")
with client.open_step("steps", 7) as step:
    step.put("x", numpy.full({count}, {value}))
"""
    rig.server(*LOCAL, "--uplink", "4MB/s")
    run(write.format(count=1, value=1) + "client.close()")
    run(write.format(count=MIB, value=2) + "os._exit(0)")
    read = 'print(dartio.Client(contact=contact, rank=1, ranks=2).get("steps", 7, "x", [0], [1]))'
    assert run(read) == "[2]\n"


def test_a_relaunch_waits_for_a_part_that_was_closed_after_many_other_files(rig):
    server = rig.server(*LOCAL, "--uplink", "16MB/s")
    dead, relaunch = rig.clients(2, buffer="32MiB")
    dead.open_step("steps", 1).write(b"old").close().wait()
    server.freeze()
    for i in range(700):
        dead.put(f"plain/{i}", payload(20 * KIB))
    dead.open_step("steps", 2).write(b"new").close()
    dead.process.crash()
    server.thaw()
    assert relaunch.latest_step("steps") == (2, 1)


def test_a_client_stays_with_its_server_while_the_receiver_shuts_down(rig):
    receiver = rig.receiver()
    server = rig.relay(*LOCAL)
    client = rig.client()
    client.put("first", b"data").wait()
    still_open = client.open("second").write(payload(2 * MIB))
    sockets = sockets_of(client)
    assert receiver.drain() == 0
    still_open.close()
    assert sockets == sockets_of(client)
    client.process.crash()
    rig.receiver()
    assert server.drain() == 0
    assert delivered(rig.out) == {"first": b"data", "second": payload(2 * MIB)}


def test_a_loan_to_a_dead_destination_leaves_room_for_others(rig):
    rig.server(*LOCAL, "--dir", rig.out, "--to", rig.receiver_contact, "--remote", "far")
    client = rig.client()
    client.open("far").lend(payload(40 * MIB)).close()
    eventually(lambda: rig.status()["requests"] >= 24, "the bounce buffer to fill")
    client.open("near").lend(payload(10 * MIB)).close().wait()


def test_between_checkpoints_the_buffers_do_not_count_as_the_servers_memory(rig):
    server = rig.server(*LOCAL)
    rig.client(buffer="32MiB").put("file", payload(32 * MIB)).wait()
    assert server.figure("RssShmem") * KIB < 8 * MIB


def test_lent_memory_dies_with_its_process_and_the_server_says_so(rig):
    server = rig.server(*LOCAL)
    client = rig.client()
    server.freeze()
    client.open("lent").lend(payload(40 * MIB)).close()
    client.put("written", b"data")
    client.process.crash()
    server.thaw()
    assert await_idle(rig)["streams_failed"] == 1
    assert "lent: its bytes had gone with the client" in server.log
    assert delivered(rig.out) == {"written": b"data"}
    eventually(lambda: not partials(rig.out), "the partial file to go")


def test_a_server_gives_up_on_a_dead_clients_streams_after_that_clients_timeout(rig):
    server = rig.relay(*LOCAL)
    client = rig.client(timeout="2s")
    server.freeze()
    client.put("file", b"data")
    client.process.crash()
    server.thaw()
    assert await_idle(rig)["streams_failed"] == 1
    assert "file: the destination made no progress" in server.log


@pytest.mark.parametrize("ack", ["durable", "staged"])
@pytest.mark.parametrize("successor", [LOCAL, (*LOCAL, "--buffer-size", "64KiB"), ()])
def test_a_killed_server_is_recovered_from_the_clients_copy(rig, ack, successor):
    server = rig.server(*LOCAL, "--uplink", "8MB/s")
    client = rig.client(buffer="16MiB", ack=ack)
    stream = client.open("file").write(payload(12 * MIB)).lend(payload(MIB)).close()
    eventually(lambda: rig.status()["bytes_delivered"] > 0, "the first blocks")
    server.crash()
    rig.server(*successor)
    stream.wait()
    assert client.read("file", 13 * MIB) == payload(12 * MIB) + payload(MIB)


def stop_between_servers(rig, server):
    """A client that has closed a file, and has just given up on its silent server."""
    client = rig.client(timeout="4s")
    sockets = sockets_of(client)
    server.freeze()
    client.put("file", payload(MIB))
    eventually(lambda: not sockets & sockets_of(client), "the client to hang up")
    client.process.freeze()
    return client


@pytest.mark.slow
@pytest.mark.parametrize("server_sees_it_live", [False, True])
def test_a_stream_outlives_a_client_that_has_left_and_found_no_other_server(
    rig, server_sees_it_live
):
    server = rig.server(*LOCAL)
    client = stop_between_servers(rig, server)
    if server_sees_it_live:
        server.thaw()
        eventually(lambda: rig.status()["streams"] == 0, "the server to hear of the leaving")
    client.process.crash()
    server.thaw()
    assert await_idle(rig)["streams_failed"] == 0
    assert delivered(rig.out) == {"file": payload(MIB)}


@pytest.mark.slow
def test_a_client_that_comes_back_is_counted_once_and_leaves_nothing_behind(rig):
    server = rig.server(*LOCAL)
    client = stop_between_servers(rig, server)
    server.thaw()
    client.process.thaw()
    client.put("next", b"data").wait()
    eventually(lambda: rig.status()["clients"] == 1, "the first connection to be forgotten")
    client.finalize()
    assert await_idle(rig)["streams_failed"] == 0
    assert delivered(rig.out) == {"file": payload(MIB), "next": b"data"}
    eventually(lambda: not open_files(server.pid, MEMORY), "the memory to be let go")


def drain_beside_a_stopped_client(rig, server, timeout):
    client = rig.client(timeout=timeout)
    server.freeze()
    for i in range(600):  # more than a client announces at once
        client.put(f"file-{i}", b"data")
    client.process.freeze()
    server.thaw()
    server.terminate()
    return client


@pytest.mark.slow
def test_a_drain_fails_if_a_stopped_client_has_closed_streams_that_it_never_announced(rig):
    server = rig.server(*LOCAL)
    drain_beside_a_stopped_client(rig, server, "8s")
    assert server.wait(PATIENCE_S) == 1
    assert "does not answer, and has yet to send" in server.log


@pytest.mark.slow
def test_a_drain_finishes_the_streams_of_a_client_that_takes_long_to_die(rig):
    server = rig.server(*LOCAL)
    dying = drain_beside_a_stopped_client(rig, server, "600s")
    eventually(
        lambda: server.poll() is not None or not open_files(server.pid, "socket:"),
        "the drain to hang up",
    )
    dying.process.crash()
    assert server.wait(PATIENCE_S) == 0
    assert len(delivered(rig.out)) == 600


def test_a_server_that_the_client_has_left_for_another_does_nothing_when_it_dies(rig):
    first = rig.server(*LOCAL)
    client = rig.client(timeout="4s")
    second = rig.server(*LOCAL, "--join")
    first.freeze()
    client.put("file", b"old").wait()
    second.freeze()
    client.put("file", b"new")
    client.process.crash()
    first.thaw()
    assert first.drain() == 0
    assert delivered(rig.out) == {"file": b"old"}
    second.thaw()
    assert second.drain() == 0
    assert delivered(rig.out) == {"file": b"new"}


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("size", [10, 100 * KIB, 3 * MIB])
def test_a_scribbled_block_fails_its_own_stream_alone(rig, server, size, dies):
    scribbler, other = rig.clients(2, buffer="8MiB")
    server.freeze()
    spoiled = scribbler.put("spoiled", b"MARK" + payload(size))
    scribbler.put("spared", b"spared")
    with memory_of(scribbler) as memory:
        memory[memory.find(b"MARK")] ^= 1
    if dies:
        scribbler.process.crash()
    server.thaw()
    other.put("other", payload(2 * MIB)).wait()
    other.finalize()
    if dies:
        assert await_idle(rig)["streams_failed"] == 1
    else:
        with pytest.raises(DartError) as failure:
            spoiled.wait()
        assert failure.value.errno == errno.EBADMSG
    eventually(lambda: len(delivered(rig.out)) == 2, "the other files")
    assert delivered(rig.out) == {"spared": b"spared", "other": payload(2 * MIB)}


@pytest.mark.parametrize("spares_header", [False, True])
def test_a_client_that_dies_having_scribbled_on_everything_harms_nobody(rig, spares_header):
    server = rig.server(*LOCAL)
    scribbler, other = rig.clients(2)
    server.freeze()
    scribbler.put("spoiled", payload(MIB))
    with memory_of(scribbler) as memory:
        name = memory.find(b"spoiled")
        start, end = (name, name + 1) if spares_header else (0, name + MIB)
        memory[start:end] = payload(end - start)
    scribbler.process.crash()
    server.thaw()
    other.put("other", b"data").wait()
    other.finalize()
    await_idle(rig)
    assert delivered(rig.out) == {"other": b"data"}
    assert "it had overwritten dartio's memory" in server.log


def test_the_memory_cannot_shrink_and_holes_in_it_fail_only_their_stream(rig):
    server = rig.server(*LOCAL)
    client = rig.client()
    server.freeze()
    stream = client.put("file", payload(2 * MIB))
    with pytest.raises(PermissionError):
        os.truncate(memory_file(client), 0)
    with memory_of(client) as memory:
        memory.madvise(mmap.MADV_REMOVE, 0, 2 * MIB)
    server.thaw()
    with pytest.raises(DartError):
        stream.wait()
    client.put("next", b"data").wait()
    assert delivered(rig.out) == {"next": b"data"}


def test_a_codec_leaves_the_clients_copy_as_it_was(rig):
    receiver = rig.receiver()
    rig.relay(*LOCAL, "--operator", "zstd")
    client = rig.client()
    client.put("first", b"data").wait()
    receiver.freeze()
    data = payload(KIB) * 3 * KIB
    stream = client.put("file", data)
    eventually(lambda: rig.status()["bytes_before_encoding"] >= len(data), "the encoder")
    receiver.crash()
    rig.receiver()
    stream.wait()
    assert delivered(rig.out)["file"] == data


def test_the_buffer_is_faulted_in_without_a_write_and_nothing_else_is(rig):
    rig.server(*LOCAL)
    memory = memory_file(rig.client(buffer="64MiB"))
    eventually(lambda: memory.stat().st_blocks * 512 >= 64 * MIB, "the buffer")
    assert memory.stat().st_blocks * 512 <= 66 * MIB


def test_a_client_that_began_on_a_fabric_says_why_a_local_server_will_not_do(rig):
    server = rig.server()
    client = rig.client(timeout="3s")
    server.crash()
    rig.server(*LOCAL)
    with pytest.raises(DartError, match="this client began with another"):
        client.put("file", b"data").wait()


def test_a_limit_on_file_sizes_is_named(rig):
    rig.server(*LOCAL)
    with pytest.raises(DartError, match="ulimit -f"):
        rig.client(prefix=["prlimit", "--fsize=1000000"])


def test_check_tries_a_transfer(rig):
    server = rig.server(*LOCAL)
    check = rig.run("dartio-server", "--check", "--contact", rig.contact)
    assert re.search("ok +transfer .* over local from shared memory", check.stdout), check.stdout
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0 and not server.log
