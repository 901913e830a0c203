"""Cooperating servers."""

import signal

import pytest
from mishaps import FOR_EVER, await_status, other_node, strace
from rig import MIB, PATIENCE_S, delivered, eventually, partials, payload


def start_group(rig, count, *arguments):
    """Starts them all at once with the same arguments, as srun would."""
    common = ("--contact", rig.contact, "--dir", rig.out, "--join", "--buffers", "8", *arguments)
    servers = [
        rig.start("dartio-server", *common, "--listen", f"127.0.0.{2 + i}") for i in range(count)
    ]
    await_group(rig, count)
    return {address: servers[int(address.split(":")[0][-1]) - 2] for address in rig.statuses()}


def await_group(rig, count):
    assert rig.run("dartio-server", "--contact", rig.contact, "--wait-ready", count).returncode == 0


def spread(rig):
    return sorted(status["clients"] for status in rig.statuses().values())


def masters(rig):
    return [address for address, status in rig.statuses().items() if status["master"]]


def test_clients_spread_evenly_and_move_when_a_member_and_then_the_master_dies(rig):
    servers = start_group(rig, 4)
    plan = ("--steps", 2, "--clients", 24, "--output", "restart:100kB:1")
    crowd = rig.workload(*plan, buffer="64KiB")
    assert crowd.stdout.readline() == b"ready\n"
    assert spread(rig) == [6, 6, 6, 6]

    (master,) = masters(rig)
    servers[next(address for address in servers if address != master)].crash()
    eventually(lambda: sum(spread(rig)) == 24)
    assert spread(rig) == [8, 8, 8]

    servers[master].crash()
    eventually(lambda: sum(spread(rig)) == 24 and len(masters(rig)) == 1)
    assert spread(rig) == [12, 12]

    crowd.cue()
    assert crowd.wait() == 0
    assert rig.run("dartio-workload", *plan, "--verify", rig.out).returncode == 0


def test_streams_under_way_move_to_the_survivor_and_a_restarted_master_rejoins(rig):
    first = rig.server("--buffer-size", "64KiB")
    rig.server("--buffer-size", "64KiB", "--join")
    await_group(rig, 2)
    clients = rig.clients(2, buffer="256KiB")
    streams = [client.open(f"s{i}").write(payload(MIB, i)) for i, client in enumerate(clients)]
    first.crash()
    for stream in streams:
        stream.pwrite(b"patch", 0).close().wait()
    assert delivered(rig.out) == {f"s{i}": b"patch" + payload(MIB, i)[5:] for i in range(2)}
    assert partials(rig.out) == []

    rig.server("--buffer-size", "64KiB")  # with the arguments that it had before
    await_group(rig, 2)
    rig.client()
    assert spread(rig) == [1, 2]


@pytest.mark.slow
def test_clients_move_off_a_server_that_stays_overloaded_while_another_idles(rig):
    overloaded = rig.server("--buffer-size", "16KiB", "--uplink", "1MB/s")
    plan = ("--steps", 40, "--clients", 4, "--output", "restart:64KiB:1")
    options = ("--compute", "0s", "--options", rig.options(buffer="128KiB"))
    crowd = rig.start("dartio-workload", *plan, *options)
    await_status(rig, lambda status: status["busy_clients"] == 4)
    idler = rig.server("--buffer-size", "16KiB", "--join")
    await_status(rig, lambda s: s["address"] == idler.address and s["streams_committed"] > 0)
    assert sum(status["streams_rewound"] for status in rig.statuses().values()) == 0
    overloaded.terminate()  # the rest need not crawl
    assert crowd.wait() == 0
    assert rig.run("dartio-workload", *plan, "--verify", rig.out).returncode == 0


def listed(rig):
    return [line.split()[1] for line in rig.contact.read_text().splitlines() if "address" in line]


def beside_contact(rig):
    return sorted(path.name for path in rig.home.glob(f"{rig.contact.name}*"))


def start_member(rig, host, prefix):
    arguments = ("--contact", rig.contact, "--discard", "--join", "--buffers", "2")
    return rig.start("dartio-server", *arguments, "--listen", host, prefix=prefix)


def start_holding_the_lock(rig, delay):
    """A server that is held up as it syncs its draft of the contact file."""
    holder = start_member(rig, "127.0.0.2", strace(rig, "fsync", inject=f"delay_enter={delay}"))
    drafts = f"{rig.contact.name}.lock/*"
    eventually(lambda: any(draft.stat().st_size for draft in rig.home.glob(drafts)), "its draft")
    return holder


def test_servers_that_start_and_stop_together_need_no_locks_and_no_common_clock(rig):
    # Each is slow to write the file, so that the others come while it does.
    slowly = strace(rig, "fsync", "--seccomp-bpf", inject="delay_enter=200ms")
    nodes = [[*slowly, *other_node("flock,fcntl", clock_lead_s=3600 * i)] for i in range(4)]
    servers = [start_member(rig, "127.0.0.1", node) for node in nodes]
    await_group(rig, 4)
    assert (len(listed(rig)), len(masters(rig))) == (4, 1)
    for server in servers:
        server.terminate()
    assert [server.wait(PATIENCE_S) for server in servers] == [0] * 4
    assert beside_contact(rig) == []


@pytest.mark.slow
def test_a_server_that_stands_still_loses_the_lock_and_cannot_overwrite_its_successor(rig):
    sleeper = start_holding_the_lock(rig, FOR_EVER)
    sleeper.send_signal(signal.SIGSTOP)
    sleeper.untrace()
    successor = rig.server("--discard", "--join")
    sleeper.thaw()
    assert sleeper.wait(PATIENCE_S) == 1
    assert "another took its lock" in sleeper.log
    assert (listed(rig), beside_contact(rig)) == ([successor.address], [rig.contact.name])


@pytest.mark.slow
def test_a_server_that_is_only_slow_keeps_the_lock(rig):
    start_holding_the_lock(rig, "12s")
    start_member(rig, "127.0.0.3", ())
    await_group(rig, 2)
    assert [address.split(":")[0] for address in listed(rig)] == ["127.0.0.2", "127.0.0.3"]


def test_a_server_that_cannot_start_lets_go_of_the_lock(rig):
    rig.contact.with_suffix(".contact.lock").touch()  # and a file of that name stops nobody
    server = rig.server("--discard")
    for arguments in ([], ["--join", "--listen", server.address]):
        refused = rig.run("dartio-server", "--contact", rig.contact, "--discard", *arguments)
        assert (refused.returncode, beside_contact(rig)) == (2, [rig.contact.name])


def test_a_server_that_does_not_fit_the_group_is_refused(rig):
    server = rig.server()
    rig.receiver()
    (rig.home / "alias").symlink_to(rig.out)
    one_destination = f"one destination (and the same --remote), and the server at {server.address}"
    for arguments, message in [
        (("--dir", rig.out), "give --join to cooperate with it"),
        (("--join", "--dir", "elsewhere"), one_destination),
        (("--join", "--to", rig.receiver_contact), one_destination),
        (("--join", "--dir", rig.out, "--buffer-size", "2MiB"), "a group has one --buffer-size"),
    ]:
        refused = rig.run("dartio-server", "--contact", rig.contact, *arguments)
        assert (refused.returncode, message in refused.stderr) == (2, True), refused.stderr
    rig.server("--join", "--dir", "alias")
    await_group(rig, 2)
