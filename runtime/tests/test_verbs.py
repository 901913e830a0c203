"""The real verbs provider, on the interface that DARTIO_TEST_RDMA_INTERFACE names."""

import errno
import os
from pathlib import Path

import pytest
from rig import BUILD, MIB, DartError, delivered, eventually, partials, payload

INTERFACE = os.environ.get("DARTIO_TEST_RDMA_INTERFACE")
pytestmark = pytest.mark.skipif(not INTERFACE, reason="needs an RDMA device: see .ci/verbs.sh")


def serve(rig, *flags):
    return rig.server("--provider", "verbs", "--listen", INTERFACE, "--buffers", "8", *flags)


def round_trip(client, name, size, verb="write"):
    data = payload(size, name)
    getattr(client.open(name), verb)(data).close().wait()
    assert client.read(name, size) == data


def test_files_of_every_size_are_written_lent_and_read_back(rig):
    server = serve(rig)
    client = rig.client()
    for size in (0, 1, 4095, MIB - 1, MIB, MIB + 1, 5 * MIB + 7):
        for verb in ("write", "lend"):
            round_trip(client, f"{verb}/{size}", size, verb)
    client.finalize()
    assert rig.status()["pulls_failed"] == 0
    assert rig.run("dartio-server", "--check", "--contact", rig.contact).returncode == 0
    assert server.drain() == 0


def test_several_clients_write_at_once(rig):
    serve(rig)
    files = {str(rank): payload(3 * MIB, rank) for rank in range(4)}
    clients = rig.clients(len(files))
    for client, (name, data) in zip(clients, files.items(), strict=True):
        client.put(name, data)
    for client in clients:
        client.finalize()
    assert delivered(rig.out) == files


def code_of_libc(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0] for line in maps if "libc.so" in line and "x" in line.split()[1]]
    start, end = int(spans[0].split("-")[0], 16), int(spans[-1].split("-")[1], 16)
    with Path(f"/proc/{process.pid}/mem").open("rb") as memory:
        return os.pread(memory.fileno(), end - start, start)


def test_the_application_keeps_its_own_libc_and_environment(rig):
    serve(rig)
    client = rig.application()
    assert client.call("system", text="env >before") == 0
    before = code_of_libc(client.process)
    client.call("init", text=rig.options())
    round_trip(client, "lent", MIB, "lend")
    is_unpatched = code_of_libc(client.process) == before
    assert is_unpatched
    assert client.call("system", text="env | cmp before") == 0


def test_a_child_may_start_in_mid_transfer_and_have_a_client_of_its_own(rig):
    serve(rig)
    client = rig.client(timeout="30s")
    for turn in range(3):
        data = payload(2 * MIB, turn)
        stream = client.open(f"parent/{turn}").write(data[:MIB]).lend(data[MIB:]).close()
        assert client.call("system", text="true") == 0
        client.call("enter_child")
        with pytest.raises(DartError) as refusal:
            stream.wait()
        assert refusal.value.errno == errno.EPERM
        client.call("init", text=rig.options(timeout="30s"))
        round_trip(client, f"child/{turn}", 2 * MIB, ("write", "lend")[turn % 2])
        client.call("finalize")
        assert client.call("exit") == 0
        stream.wait()
        assert client.read(f"parent/{turn}", len(data)) == data


def start_slowly(rig, client, name):
    data = payload(3 * MIB)
    stream = client.put(name, data)
    eventually(lambda: any(path.stat().st_size for path in partials(rig.out)), "the first block")
    return stream, data


def test_a_killed_client_leaves_no_file_and_a_working_server(rig):
    serve(rig, "--uplink", "500kB/s", "--buffer-size", "64KiB")
    victim = rig.client()
    start_slowly(rig, victim, "victim")
    victim.process.crash()
    round_trip(rig.client(), "after", 100_000)
    assert list(delivered(rig.out)) == ["after"]


def test_a_stream_survives_its_server(rig):
    server = serve(rig, "--uplink", "500kB/s", "--buffer-size", "64KiB")
    stream, data = start_slowly(rig, rig.client(), "survivor")
    server.crash()
    serve(rig)
    stream.wait()
    assert delivered(rig.out) == {"survivor": data}


def test_the_application_survives_a_server_that_dies_as_they_connect(rig):
    server = serve(rig)
    client = rig.application(["env", f"LD_PRELOAD={BUILD}/lib/verbs-spy.so"])
    client.send("init", text=rig.options())  # the server connects at any moment from here on
    client.send("open", text="late")
    client.send("write", data=b"state")
    client.send("close")
    client.send("finalize")
    os.waitid(os.P_PID, client.process.pid, os.WSTOPPED)
    assert rig.status()["clients"] == 1
    server.crash()
    serve(rig)
    client.process.thaw()
    assert [client.result() for _ in range(5)] == [0] * 5
    assert delivered(rig.out) == {"late": b"state"}
