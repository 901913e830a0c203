"""Long, large and many. Run with -m slow, and -s to see the figures."""

import subprocess
import sys
from pathlib import Path

import pytest
from mishaps import await_status, strace
from rig import KIB, MIB, eventually, partials

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]
GIB = 2**30


@pytest.mark.parametrize(
    "arguments",
    [
        "--kills 36",
        "--kills 12 --shared-directory",
        "--kills 12 --provider shm",
        "--kills 24 --provider local --shared-directory",
    ],
)
def test_a_short_soak(arguments):
    soak = Path(__file__).with_name("soak.py")
    subprocess.run([sys.executable, soak, *arguments.split()], check=True)


@pytest.mark.parametrize("size", [2 * GIB - 1, 2 * GIB + 1, 4 * GIB + 1])
def test_a_stream_past_32_bits_passes_through_a_64_mib_buffer(rig, size):
    rig.receiver()
    rig.relay()
    plan = ("--steps", 1, "--output", f"large:{size}B:1")
    options = ("--compute", "0s", "--options", rig.options(buffer="64MiB"))
    assert rig.start("dartio-workload", *plan, *options).wait() == 0
    assert (rig.out / "large/1/0").stat().st_size == size
    assert rig.run("dartio-workload", *plan, "--verify", rig.out).returncode == 0


def test_4096_clients_join_one_server_at_once_and_cost_it_at_most_64_kb_each(rig):
    clients, processes = 4096, 16
    server = rig.server()
    idle_bytes = server.figure("VmRSS") * KIB
    plan = ("--steps", 1, "--output", "restart:32KiB:1")
    crowds = [
        rig.workload(*plan, "--clients", clients // processes, "--first-rank", rank, buffer="32KiB")
        for rank in range(0, clients, clients // processes)
    ]
    for crowd in crowds:
        assert crowd.stdout.readline() == b"ready\n"
    assert rig.status()["clients"] == clients
    for crowd in crowds:
        crowd.cue()
    assert [crowd.wait() for crowd in crowds] == [0] * processes
    each_bytes = (server.figure("VmHWM") * KIB - idle_bytes) // clients
    print(f"at its peak the server held {each_bytes} B for each client")
    assert each_bytes <= 64_000
    verified = rig.run("dartio-workload", *plan, "--clients", clients, "--verify", rig.out)
    assert verified.returncode == 0


def test_with_a_receiver_ten_times_too_slow_nothing_times_out_and_nothing_grows(rig):
    """8 clients offer 200 blocks a second to a disk that takes 20. A block waits in line for
    6 s, twice the timeout."""
    slow_writes = strace(rig, "/^pwrite", inject="delay_exit=50ms")
    receiver = rig.receiver("--max-writers", 1, prefix=slow_writes)
    server = rig.relay("--buffers", 32, "--buffer-size", "256KiB")
    plan = ("--steps", 16, "--clients", 8, "--output", "restart:1MiB:1")
    options = ("--compute", "160ms", "--options", rig.options(buffer="4MiB", timeout="3s"))
    crowd = rig.start("dartio-workload", *plan, *options)
    footprints = []
    for committed in (24, 88):
        await_status(rig, lambda status, least=committed: status["streams_committed"] >= least)
        footprints.append([(p.memory_bytes, p.descriptors) for p in (crowd, server, receiver)])
    print(f"memory and descriptors of clients, server and receiver: {footprints}")
    for (memory, descriptors), (later_memory, later_descriptors) in zip(*footprints, strict=True):
        assert later_memory <= memory + MIB
        # The buffers hold 32 streams, and a file is open twice: once for direct I/O.
        assert later_descriptors <= descriptors + 2 * 32
    assert crowd.wait() == 0
    assert (rig.home / "trace").read_text().count(f"= {256 * KIB} (DELAYED)") == 8 * 16 * 4
    status = rig.status()
    assert (status["streams_rewound"], status["links_lost"], partials(rig.out)) == (0, 0, [])
    assert rig.run("dartio-workload", *plan, "--verify", rig.out).returncode == 0


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_clients_killed_while_they_are_read_cost_the_server_nothing_lasting(rig, provider):
    server = rig.server("--discard", "--provider", provider, "--buffers", 16)
    bystander = rig.client(timeout="10s")
    bystander.put("first", b"data").wait()
    descriptors = server.descriptors
    for turn in range(16):
        crowd = rig.workload("--steps", 10**6, "--clients", 8, "--output", "doomed:4MiB:1")
        goal = rig.status()["streams_committed"] + 8
        crowd.cue()
        await_status(rig, lambda status, goal=goal: status["streams_committed"] >= goal)
        if turn % 4 == 0:
            crowd.freeze()
            bystander.put("beside the stopped", bytes(8 * MIB)).wait()
        crowd.crash()
        bystander.put("after the killed", bytes(8 * MIB)).wait()
    await_status(rig, lambda s: (s["clients"], s["streams"], s["empty"]) == (1, 0, 16))
    eventually(lambda: server.descriptors <= descriptors, "the server to close what they left")
    bystander.finalize()
    assert server.drain() == 0
