"""What is written is what arrives."""

import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rig import KIB, MIB, DartError, delivered, eventually, partials, payload


@pytest.mark.parametrize("provider", ["tcp", "shm", "local"])
def test_sixteen_processes_deliver_files_of_every_size(rig, provider):
    receiver = rig.receiver()
    server = rig.relay("--provider", provider, "--buffer-size", "256KiB", "--buffers", "16")
    sizes = [0, 1, 4095, 256 * KIB - 1, 256 * KIB, 256 * KIB + 1, MIB, MIB + 1, 5 * MIB + 7]

    def play(rank):
        client = rig.client(buffer="1MiB", rank=rank)
        files = {f"{rank}/{size}": payload(size, rank) for size in sizes}
        for name, data in files.items():
            client.put(name, data)
        client.finalize()
        return files

    with ThreadPoolExecutor(16) as pool:
        written = {
            name: data for files in pool.map(play, range(16)) for name, data in files.items()
        }
    assert delivered(rig.out) == written
    assert rig.status()["bytes_delivered"] == 16 * sum(sizes)
    assert (server.drain(), receiver.drain(), partials(rig.out)) == (0, 0, [])


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_a_closed_stream_commits_while_the_application_makes_no_call(rig, provider):
    rig.server("--provider", provider)
    data = payload(20 * MIB)
    rig.client(buffer="32MiB").put("restart", data)
    eventually((rig.out / "restart").exists)
    assert delivered(rig.out) == {"restart": data}


@pytest.mark.parametrize("ack", ["durable", "staged"])
@pytest.mark.parametrize("buffer", ["5000B", "100kB"])
def test_interleaved_streams_with_patches_and_loans_match_a_plain_file(rig, ack, buffer):
    rig.server("--buffer-size", "16KiB", "--buffers", "4")
    client = rig.client(buffer=buffer, ack=ack)
    chance = random.Random(f"{ack}{buffer}")
    streams = {f"s{i}": client.open(f"s{i}") for i in range(5)}
    files = {name: bytearray() for name in streams}
    ends = dict.fromkeys(streams, 0)
    for _ in range(400):
        name = chance.choice(list(streams))
        data = chance.randbytes(chance.choice([1, 8, 1000, 16 * KIB, 40_000]))
        offset = ends[name]
        if chance.random() < 0.3:
            offset = chance.randrange(len(files[name]) + 50_000)
            streams[name].pwrite(data, offset)
        else:
            chance.choice([streams[name].write, streams[name].lend])(data)
            ends[name] += len(data)
        files[name].extend(bytes(max(0, offset - len(files[name]))))
        files[name][offset : offset + len(data)] = data
    for stream in streams.values():
        stream.close()
    client.finalize()
    assert delivered(rig.out) == files


def test_one_name_commits_in_close_order_though_the_later_version_is_smaller(rig):
    rig.server("--uplink", "100MB/s")
    client = rig.client(buffer="32MiB")
    client.put("./a//latest", payload(20 * MIB))
    client.put("a/latest", b"newer")
    client.finalize()
    assert delivered(rig.out) == {"a/latest": b"newer"}


def test_a_file_is_absent_until_it_is_whole_and_an_abort_leaves_the_old_one(rig):
    rig.server()
    client = rig.client()
    client.put("state", b"old").wait()
    stream = client.open("state").write(payload(9 * MIB)).lend(payload(MIB))
    assert partials(rig.out)
    assert delivered(rig.out) == {"state": b"old"}
    stream.abort()
    client.finalize()
    assert (delivered(rig.out), partials(rig.out)) == ({"state": b"old"}, [])


def test_thousands_of_small_files_need_few_descriptors(rig):
    rig.server(prefix=["prlimit", "--nofile=256"])
    client = rig.client()
    held_open = [client.open(f"open/{i}").write(bytes(MIB // 64)) for i in range(250)]
    files = {f"{i % 7}/{i}": payload(100, i) for i in range(2000)}
    for name, data in files.items():
        client.put(name, data)
    for stream in held_open:
        stream.write(b"end").close()
    client.finalize()
    assert delivered(rig.out) == files | {
        f"open/{i}": bytes(MIB // 64) + b"end" for i in range(250)
    }


def test_a_far_offset_makes_a_sparse_file_and_one_past_the_limit_fails_the_stream(rig):
    rig.server()
    client = rig.client()
    client.open("sparse").pwrite(b"tail", 2**36).close().wait()
    status = (rig.out / "sparse").stat()
    assert status.st_size == 2**36 + 4 and status.st_blocks < 1000

    stream = client.open("vast").write(b"head")
    for call in (
        lambda: stream.pwrite(b"x", 2**64 - 1),
        stream.close,
        stream.wait,
        client.finalize,
    ):
        with pytest.raises(DartError, match=r"vast: .*64 TiB") as failure:
            call()
        assert failure.value.errno == errno.EFBIG
    assert not (rig.out / "vast").exists()


def test_discard_commits_and_stores_nothing(rig):
    rig.receiver("--discard")
    rig.relay()
    rig.client().put("restart", payload(5 * MIB)).wait()
    assert rig.status()["bytes_delivered"] == 5 * MIB
    assert not list(rig.home.rglob("*restart*"))


def test_the_server_connects_over_the_fabric_before_anything_is_written(rig):
    rig.server()
    process = Path(f"/proc/{rig.client().process.pid}")

    def connections():
        sockets = [line.split() for line in (process / "net/tcp").read_text().splitlines()]
        established = {f"socket:[{each[9]}]" for each in sockets if each[3] == "01"}
        return sum(os.path.realpath(fd).endswith(tuple(established)) for fd in process.glob("fd/*"))

    eventually(lambda: connections() == 2, "a connection beside that for control")


def test_clients_that_leave_while_the_server_connects_disturb_nobody(rig):
    rig.server()
    stays, passing = rig.client(), rig.application()
    for i in range(100):
        stream = stays.put("file", payload(100_000, seed=i))
        passing.call("init", text=rig.options())
        passing.finalize()
        stream.wait()
    assert rig.status()["pulls_failed"] == 0
