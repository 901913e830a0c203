"""--check, as an operator runs it before and after starting the daemons."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from fabrics import in_step, on_shim
from mishaps import Namespace, await_status, other_node, strace
from rig import KIB, MIB, PATIENCE_S, delivered, eventually, partials

SMALL_BUFFER = ("env", "DARTIO_BUFFER=8MiB")


def check(rig, *arguments, daemon="dartio-server", prefix=(), timeout_s=80):
    """Returns the report. The exit status must be 1 just when that has something to fix."""
    arguments = ("--check", "--timeout", f"{timeout_s}s", *arguments)
    result = rig.run(daemon, *arguments, prefix=[*prefix, *SMALL_BUFFER])
    assert result.returncode == bool(fixes(result.stdout)), result
    return result.stdout


def fixes(report):
    return dict(re.findall(r"(?m)^FIX +(\S.*?)  +(.*)", report))


def test_a_node_is_described_and_nothing_is_made(rig):
    arguments = ("--provider", "cxi", "--dir", "new/out", "--contact", rig.contact)
    report = check(rig, *arguments, prefix=on_shim(rig, **in_step("100,7")))
    assert not fixes(report)
    for line in (
        "tcp: domain lo, interface lo, address 127.0.0.1",
        "cxi: domain cxi1, VNI 7",
        "efa: domain efa_1-rdm",
        "cxi at cxi0 registered a pool of 64 MiB, and read a block",
        "new/out can be made",
        "other node     not tested; run this with --pair",
        *("ulimit -n", "ulimit -l", "/dev/shm", "huge pages"),
    ):
        assert report.count(line) == 1
    assert not re.search("flock|fcntl|clocks", report)
    assert not list(rig.home.iterdir())


def test_each_problem_of_a_node_is_named_with_its_remedy(rig):
    (rig.home / "file").touch()
    limits = ["prlimit", "--nofile=256", f"--memlock={32 * KIB}:", *on_shim(rig)]
    arguments = (
        "--provider efa --max-clients 1000 --dir file/out --contact absent/c --to r --remote x"
    )
    found = fixes(check(rig, *arguments.split(), prefix=limits))
    assert set(found) == {"ulimit -n", "fabric", "--dir", "--contact", "transfer"}
    assert "about 64 clients; raise the hard limit" in found["ulimit -n"]
    assert "pins 64 MiB more, and ulimit -l allows 32 KiB" in found["fabric"]
    assert "Not a directory; choose another" in found["--dir"]


def test_every_server_of_a_group_is_tried_and_no_file_is_left(rig):
    rig.receiver()
    servers = [rig.relay("--join", "--provider", provider) for provider in ("tcp", "shm")]
    report = check(rig, "--contact", rig.contact)
    assert not fixes(report)
    for server, provider in zip(servers, ("tcp", "shm"), strict=True):
        assert re.search(f"{server.address}, over {provider} .*: 8 MiB sent, verified", report)
    for status in rig.statuses().values():
        assert (status["bytes_delivered"], status["streams_failed"]) == (8 * MIB, 0)
    assert (delivered(rig.out), partials(rig.out)) == ({}, [])


def test_a_destination_that_fails_is_named(rig):
    rig.receiver(prefix=["prlimit", f"--fsize={MIB}"])
    report = check(rig, "--contact", rig.receiver_contact, daemon="dartio-receiver")
    assert f"cannot write in {rig.out}: File too large" in fixes(report)["transfer"]
    assert not partials(rig.out)


@pytest.mark.slow
def test_an_interrupted_check_leaves_nothing(rig):
    rig.server("--provider", "shm", "--uplink", "1MB/s", "--buffer-size", "64KiB")
    arguments = ("--check", "--contact", rig.contact, "--timeout", "80s")
    checker = rig.start("dartio-server", *arguments, prefix=SMALL_BUFFER)
    await_status(rig, lambda status: status["bytes_delivered"])
    checker.send_signal(signal.SIGINT)
    assert checker.wait() == 1
    assert not list(Path("/dev/shm").glob(f"dartio-*-{checker.pid}-*"))
    eventually(lambda: not partials(rig.out))
    assert delivered(rig.out) == {}


def test_the_file_system_is_named_and_a_read_only_one_is_fit_for_a_restart(rig):
    node = Namespace(rig)
    rig.out.mkdir()
    node.run(f"mount -t tmpfs scratch {rig.out}")

    def report(folder):
        return check(rig, "--dir", rig.out / folder, daemon="dartio-receiver", prefix=node.prefix)

    assert "is writable, on tmpfs, which no reboot survives" in report(".")
    node.run(f"mkdir -p {rig.out}/empty {rig.out}/full/ckpt")
    node.run(f"mount -o remount,ro {rig.out}")
    assert re.search("note +--dir .*, on tmpfs, is read-only .* restart", report("full"))
    for unfit in ("empty", "absent"):
        assert "Read-only file system; choose another" in fixes(report(unfit))["--dir"]

    rig.receiver("--dir", rig.out / "full", prefix=node.prefix)
    arguments = ("--contact", rig.receiver_contact)
    from_afar = check(rig, *arguments, daemon="dartio-receiver", prefix=node.prefix)
    assert re.search("note +transfer .* fit only for a restart", from_afar)


def start_pair(rig, prefix, *arguments):
    """A receiver's check is the quicker, for it opens no fabric."""
    arguments = ("--check", "--pair", "--dir", rig.out, *arguments)
    return rig.start("dartio-receiver", *arguments, prefix=prefix, stdout=subprocess.PIPE)


def findings(checker):
    """The last verdict and words on each topic."""
    report = checker.communicate(timeout=PATIENCE_S)[0].decode()
    assert checker.returncode == bool(fixes(report)), report
    lines = re.findall(r"(?m)^(ok|note|FIX) +(\S.*?)  +(.*)", report)
    return {topic: f"{verdict}: {words}" for verdict, topic, words in lines}


@pytest.mark.parametrize("local_locks", ["", "flock", "flock,fcntl"])
def test_a_pair_finds_how_far_locks_reach_and_how_clocks_differ(rig, local_locks):
    rig.out.mkdir()
    nodes = other_node(local_locks), other_node(local_locks, clock_lead_s=3600)
    checkers = [start_pair(rig, node, "--contact", rig.out / "contact") for node in nodes]
    for checker, lead_s in zip(checkers, (3600, -3600), strict=True):
        found = findings(checker)
        assert checker.returncode == 0
        assert found["new file"] == found["rename"] == "ok: seen here at once"
        assert found["--contact"].endswith("share it")
        for kind, topic in (("flock", "flock"), ("fcntl", "fcntl locks")):
            verdict = "note: .* is not seen" if kind in local_locks else "ok: .* is seen"
            assert re.match(verdict, found[topic])
        least_s, most_s = re.match(r"note: .* by (\S+) to (\S+) s", found["clocks"]).groups()
        assert float(least_s) <= lead_s <= float(most_s)
    assert not list(rig.out.iterdir())


def test_a_pair_names_a_lock_that_one_node_refuses(rig):
    rig.out.mkdir()
    refusing = [*strace(rig, "flock", inject="error=ENOSYS"), *other_node()]
    first, second = map(findings, [start_pair(rig, node) for node in (refusing, other_node())])
    assert first["flock"].startswith("note: refused here (Function not implemented)")
    assert second["flock"].startswith("note: refused on the other node")
    assert first["clocks"].startswith("ok")


def test_a_pair_on_one_node_claims_nothing(rig):
    rig.out.mkdir()
    for found in map(findings, [start_pair(rig, ()) for _ in range(2)]):
        assert found["other node"].startswith("FIX: not tested: both checks run on this node")
        assert not {"new file", "rename", "flock", "fcntl locks", "clocks"} & set(found)
    assert not list(rig.out.iterdir())


def test_a_check_whose_partner_is_dead_or_that_is_interrupted_leaves_nothing(rig):
    def start_waiting():
        checker = start_pair(rig, other_node())
        eventually(lambda: list(rig.out.glob("*/*")))
        return checker

    rig.out.mkdir()
    start_waiting().crash()
    found = findings(start_pair(rig, other_node(), "--timeout", "1s"))
    assert found["other node"].startswith("FIX: no other check came")
    assert not list(rig.out.iterdir())

    assert start_waiting().drain() == 1
    assert not list(rig.out.iterdir())


def test_a_pair_needs_a_directory_and_two_processes(rig):
    for prefix, arguments, message in [
        ((), ["--check", "--pair"], "needs --check, and --dir"),
        (("env", "SLURM_STEP_NUM_TASKS=4"), ["--check", "--pair", "--dir", "."], "two processes"),
    ]:
        refused = rig.run("dartio-server", *arguments, prefix=prefix)
        assert (refused.returncode, message in refused.stderr) == (2, True), refused.stderr


@pytest.fixture
def nodes(rig):
    """Two nodes with a wire between them, of which the second also has an island."""
    first, second = Namespace(rig), Namespace(rig)
    first.wire_to(second)
    second.run("ip link add island type veth peer name shore")
    second.run("ip address add 198.51.100.1/24 dev island")
    second.run("ip link set island up")
    second.run("ip link set shore up")
    # libfabric lists an interface only once the kernel has noticed its carrier.
    command = [*second.prefix, "ip", "-brief", "link"]
    eventually(lambda: subprocess.check_output(command, text=True).count(" UP ") == 3)
    return first.prefix, second.prefix


def test_a_transfer_crosses_between_two_nodes(rig, nodes):
    first, second = nodes
    rig.receiver("--listen", "wire", prefix=second)
    rig.relay("--listen", "wire", prefix=first)
    report = check(rig, "--contact", rig.receiver_contact, daemon="dartio-receiver", prefix=first)
    assert re.search(r"ok +transfer +the receiver at 192.0.2.2:\d+, over TLS: 8 MiB sent", report)
    arguments = ("--contact", rig.receiver_contact, "--plaintext")
    report = check(rig, *arguments, daemon="dartio-receiver", prefix=first)
    assert "only the sender has --plaintext" in fixes(report)["transfer"]
    report = check(rig, "--contact", rig.contact, "--interface", "wire", prefix=second)
    assert re.search(r"ok +transfer +the server at 192.0.2.1:\d+, over tcp from 192.0.2.2", report)
    assert (delivered(rig.out), partials(rig.out)) == ({}, [])


@pytest.mark.slow
def test_a_server_on_loopback_is_told_from_the_second_node_to_listen(rig, nodes):
    first, second = nodes
    rig.server(prefix=first)
    report = check(rig, "--contact", rig.contact, prefix=second)
    assert "give it --listen INTERFACE" in fixes(report)["transfer"]


@pytest.mark.slow
@pytest.mark.unsanitized
def test_an_interface_that_the_server_cannot_reach_is_blamed(rig, nodes):
    first, second = nodes
    rig.server("--listen", "wire", prefix=first)
    arguments = ("--contact", rig.contact, "--interface", "island")
    report = check(rig, *arguments, prefix=second, timeout_s=6)
    assert "from 198.51.100.1: it cannot read this node's memory" in fixes(report)["transfer"]
