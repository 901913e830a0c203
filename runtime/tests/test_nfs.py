"""Three nodes on real NFS, in the guest of .ci/nfs.sh.

Each node is an NFS client with caches of its own, and those last for an hour. So whatever would
be late on a cluster never happens here, and no test needs a stopwatch. The tests themselves look
at the server's disk.
"""

import contextlib
import errno
import os
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from intercepting import LOCAL, Gate, Program
from mishaps import SMALL_POOL, failing
from rig import KIB, PATIENCE_S, DartError, delivered, eventually, partials, payload

EXPORT = os.environ.get("DARTIO_TEST_NFS_EXPORT")
pytestmark = pytest.mark.skipif(not EXPORT, reason="needs an NFS server: see .ci/nfs.sh")

V4, V3_FLOCK, V3_ALL = MOUNTS = "vers=4.2", "vers=3,local_lock=flock", "vers=3,local_lock=all"
SIZE = 100 * KIB
TIMEOUT = f"{PATIENCE_S}s"


def on_every_mount(*quick):
    """The short form runs a test only with the `quick` options."""
    mounts = [pytest.param(m, marks=[] if m in quick else [pytest.mark.slow]) for m in MOUNTS]
    return pytest.mark.parametrize("mount", mounts)


class Node:
    """A host name, a boot id and a mount of the rig's shared directory, at the same path."""

    def __init__(self, rig, number, mount):
        self.rig, self.contact = rig, rig.home / f"node{number}.contact"
        command = ["unshare", "--mount", "--uts", "sh", "-c", "echo made && exec cat"]
        holder = rig.spawn("node", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline() == b"made\n"
        self.prefix = ["nsenter", f"--target={holder.pid}", "--mount", "--uts", "--root", "--wd"]
        self.root = Path(f"/proc/{holder.pid}/root")

        shared, boot_id = rig.out.parent, rig.home / f"node{number}.boot_id"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        if mount == V4:
            entry, server = f"nsenter --net=/run/netns/node{number}", f"10.8.{number}.1"
            source = f"/{shared.relative_to(EXPORT)}"
        else:  # version 3 needs the lock daemons, which the server's namespace has
            entry, server, source = "", "127.0.0.1", shared
        options = f"{mount},addr={server},proto=tcp,nosharecache,actimeo=3600"
        script = f"""
            echo node{number} >/proc/sys/kernel/hostname
            mount --bind {boot_id} /proc/sys/kernel/random/boot_id
            {entry} mount -i -t nfs -o {options} {server}:{source} {shared}
        """
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    def sees(self, path):
        return (self.root / path.relative_to("/")).exists()

    def start(self, name, *arguments, **keywords):
        return self.rig.start(name, *arguments, prefix=self.prefix, **keywords)

    def run(self, name, *arguments):
        return self.rig.run(name, *arguments, prefix=self.prefix)

    def serve(self, *arguments):
        """A server for this node's clients alone."""
        arguments = ("--dir", self.rig.out, *SMALL_POOL, *arguments)
        return self.rig.daemon("dartio-server", self.contact, *arguments, prefix=self.prefix)

    def join_group(self, host):
        arguments = ("--contact", self.rig.contact, "--join", "--dir", self.rig.out, *SMALL_POOL)
        return self.start("dartio-server", *arguments, "--listen", host)

    def await_group(self, count):
        arguments = ("--contact", self.rig.contact, "--wait-ready", count, "--timeout", TIMEOUT)
        assert self.run("dartio-server", *arguments).returncode == 0

    def client(self, **options):
        defaults = {"contact": self.contact, "buffer": "256KiB", "timeout": TIMEOUT}
        return self.rig.client(self.prefix, **defaults | options)


@pytest.fixture
def nodes(rig, mount):
    shared = rig.home / "shared"
    shared.mkdir()
    rig.out, rig.contact = shared / "out", shared / "group.contact"
    yield [Node(rig, number, mount) for number in (1, 2, 3)]
    print("On the server:", *sorted(p.relative_to(shared) for p in shared.rglob("*")), sep="\n  ")


def part(step, rank=0):
    return payload(SIZE, f"{step}/{rank}")


def write_step(client, step, rank=0):
    client.open_step("ckpt", step).write(part(step, rank)).close().wait()


def leftovers(rig):
    """Besides the records of what is stored."""
    names = (name for _, folders, files in os.walk(rig.out.parent) for name in folders + files)
    return [name for name in names if re.match(r"\.nfs|.*\.lock|\.dartio-.*(partial|check)", name)]


def await_only_steps(rig, *kept):
    def is_tidy():
        names = {path.name for path in (rig.out / "ckpt").iterdir()}
        return names == {".dartio-runs", *map(str, kept)} and not leftovers(rig)

    eventually(is_tidy, "the old steps to go")


def assert_whole_or_gone(client, step, rank):
    try:
        assert client.read(f"ckpt/{step}/{rank}", SIZE) == part(step, rank)
    except DartError as error:
        assert error.errno == errno.ENOENT, error


def assert_intact(node):
    verdict = node.run("dartio-inspect", "--dir", node.rig.out, "--verify")
    assert verdict.returncode == 0, verdict


def start_stream(rig, client, name):
    """Returns when a partial file of it is on the server."""
    before = set(partials(rig.out))
    stream = client.open(name).write(payload(3 * SIZE, name))
    (partial,) = eventually(lambda: set(partials(rig.out)) - before, "a partial file")
    return stream, partial


@on_every_mount(V4)
def test_a_client_that_started_first_finds_the_contact_file(rig, nodes):
    first, second, bystander = nodes
    rig.contact = rig.contact.parent / "later" / "group.contact"
    client = rig.application(second.prefix)
    assert not any(node.sees(rig.contact) for node in (second, bystander))
    client.send("init", text=rig.options(timeout=TIMEOUT))
    rig.contact.parent.mkdir()
    rig.server("--discard", *SMALL_POOL, prefix=first.prefix)
    assert client.result() == 0
    assert not bystander.sees(rig.contact), "NFS caches nothing, so this shows nothing"


@on_every_mount(V3_ALL)
def test_a_group_starts_together_and_its_streams_survive_a_node(rig, nodes):
    assert not any(node.sees(path) for node in nodes for path in (rig.contact, rig.out))
    hosts = [f"127.0.0.{n}" for n in (2, 3, 4)]
    servers = {host: node.join_group(host) for host, node in zip(hosts, nodes, strict=True)}
    nodes[0].await_group(3)
    client = nodes[1].client(contact=rig.contact)
    stream, _ = start_stream(rig, client, "survivor")
    (busy,) = (address for address, status in rig.statuses().items() if status["clients"])
    servers.pop(busy.split(":")[0]).crash()
    stream.pwrite(b"patch", 0).close().wait()
    client.finalize()
    assert delivered(rig.out) == {"survivor": b"patch" + payload(3 * SIZE, "survivor")[5:]}
    for server in servers.values():
        server.terminate()
    assert [server.wait(PATIENCE_S) for server in servers.values()] == [0, 0]
    assert re.findall("address (.*)", rig.contact.read_text()) == [busy]
    assert leftovers(rig) == []


@on_every_mount(V3_FLOCK)
def test_a_sweep_takes_a_dead_servers_partial_file_and_spares_a_live_ones(rig, nodes):
    living, dying, sweeping = nodes
    living.serve()
    stream, live_partial = start_stream(rig, living.client(timeout="20s"), "long")
    server, victim = dying.serve(), dying.client(timeout="20s")
    _, dead_partial = start_stream(rig, victim, "orphan")
    server.crash()
    victim.process.crash()
    sweeping.serve()
    eventually(lambda: not dead_partial.exists(), "the sweep")
    assert live_partial.exists()
    stream.close().wait()
    assert delivered(rig.out) == {"long": payload(3 * SIZE, "long")}


@on_every_mount(V4)
def test_a_node_reads_what_another_has_just_made_or_replaced(rig, nodes):
    for node in nodes[:2]:
        node.serve()
    writer, reader = (node.client() for node in nodes[:2])
    for name in ("file", "new/folder/file"):
        with failing(errno.ENOENT, name):
            reader.size(name)
        for size in (SIZE, 2 * SIZE, KIB):
            writer.put(name, payload(size)).wait()
            assert reader.size(name) == size
            assert reader.read(name, size) == payload(size)


@on_every_mount(V4, V3_ALL)
def test_steps_are_read_on_two_nodes_while_they_are_pruned(rig, nodes):
    for node in nodes[:2]:
        node.serve("--keep", 2)
    ranks = [node.client(run="job", rank=r, ranks=2) for r, node in enumerate(nodes[:2])]
    with failing(errno.ENOENT, "ckpt"):
        ranks[1].latest_step("ckpt")
    for step in range(1, 7):
        for rank, client in enumerate(ranks):
            write_step(client, step, rank)
        for rank, client in enumerate(ranks):
            assert client.latest_step("ckpt") == (step, 2)
            assert client.read(f"ckpt/{step}/{1 - rank}", SIZE) == part(step, 1 - rank)
            assert_whole_or_gone(client, max(step - 2, 0), rank)
    await_only_steps(rig, 5, 6)
    assert_intact(nodes[2])


@on_every_mount(V3_FLOCK)
def test_a_reader_that_races_the_writers_never_goes_back_and_never_fails(rig, nodes):
    last_step, saved = 40, [0, 0]
    for node in nodes:
        node.serve("--keep", 2)
    ranks = [node.client(run="job", rank=r, ranks=2) for r, node in enumerate(nodes[:2])]
    reader = nodes[2].client(run="analysis")

    def write(rank, steps):
        for step in steps:
            write_step(ranks[rank], step, rank)
            saved[rank] = step

    for rank in range(2):
        write(rank, [1])
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, rank, range(2, last_step + 1)) for rank in range(2)]
        while not all(writer.done() for writer in writers):
            promised = min(saved)
            step, _ = reader.latest_step("ckpt")
            assert step >= promised
            for rank in range(2):
                assert_whole_or_gone(reader, step, rank)
        for writer in writers:
            writer.result()
    assert reader.latest_step("ckpt") == (last_step, 2)
    await_only_steps(rig, last_step - 1, last_step)
    assert_intact(nodes[0])


@on_every_mount(V3_ALL)
def test_a_rival_run_is_refused_and_a_relaunch_after_a_crash_is_not(rig, nodes):
    first, second, third = nodes
    server, _ = first.serve("--keep", 2), second.serve("--keep", 2)
    original = first.client(run="original")
    write_step(original, 7)
    rival = second.client(run="rival")
    with failing(errno.EBUSY, "ckpt"):
        rival.open_step("ckpt", 8)
    write_step(original, 8)

    server.crash()
    original.process.crash()
    relaunch = second.client(run="relaunch")
    assert relaunch.latest_step("ckpt") == (8, 1)
    write_step(relaunch, 9)
    assert relaunch.latest_step("ckpt") == (9, 1)
    assert_intact(third)


@on_every_mount(V4)
def test_the_ranks_of_a_restart_agree_though_a_step_completes_between_their_questions(rig, nodes):
    for node in nodes:
        node.serve()
    old = [nodes[0].client(run="old", rank=rank, ranks=2) for rank in range(2)]
    new = [node.client(run="new", rank=rank, ranks=2) for rank, node in enumerate(nodes[1:])]
    for step, rank in (1, 0), (1, 1), (2, 0):
        write_step(old[rank], step, rank)
    assert new[0].latest_step("ckpt") == (1, 2)
    write_step(old[1], 2, 1)
    assert new[1].latest_step("ckpt") == (1, 2)
    assert nodes[2].client(run="later").latest_step("ckpt") == (2, 2)


def check_pair(rig, nodes):
    """Both reports."""
    arguments = ("--check", "--pair", "--dir", rig.out, "--contact", rig.contact)
    checkers = [
        node.start("dartio-receiver", *arguments, "--timeout", TIMEOUT, stdout=subprocess.PIPE)
        for node in nodes[:2]
    ]
    reports = [checker.communicate(timeout=PATIENCE_S)[0].decode() for checker in checkers]
    assert [checker.returncode for checker in checkers] == [0, 0], reports
    return reports


@on_every_mount(V3_ALL)
def test_a_pair_of_checks_describes_the_mount(rig, nodes, mount):
    for report in check_pair(rig, nodes):
        for line in (
            f"ok +--dir .* on {'nfs4' if mount == V4 else 'nfs'},",
            "ok +other node +node. and node. share it",
            "note +new file +hidden by this node's cache .* at once when asked for afresh",
            {V4: "ok +fcntl", V3_FLOCK: "fcntl .* seen", V3_ALL: "note +fcntl .* not seen"}[mount],
            "ok +flock" if mount == V4 else "note +flock .* not seen",
            "ok +clocks",
        ):
            assert re.search(line, report), report
    assert not list(rig.out.parent.iterdir())


@on_every_mount(V4)
def test_two_clients_with_one_rank_are_noticed_just_where_the_check_says(rig, nodes):
    """With version 3 that depends on the kernel's lock daemon, as well as on the options."""
    locks_are_seen = all(re.search("ok +fcntl", report) for report in check_pair(rig, nodes))
    for node in nodes[:2]:
        node.serve()
    one, twin = (node.client(run="job", rank=0, ranks=2) for node in nodes[:2])
    write_step(one, 1)
    with failing(errno.EEXIST, "rank") if locks_are_seen else contextlib.nullcontext():
        twin.open_step("ckpt", 2)


@on_every_mount(V4)
def test_an_intercepted_write_shows_on_another_node_as_soon_as_a_plain_one_would(rig, nodes):
    here, there = nodes[:2]
    order = ("--order-with", rig.out.parent / "order")
    rig.contact = here.contact
    gate = Gate(rig, *order, prefix=here.prefix)
    (rig.out / "held/locked.ckpt").write_text("old and kept")
    (rig.out / "held/new.ckpt").touch()
    there.serve(*LOCAL, *order)
    writer = Program(rig, here.prefix)
    opener, locker = (Program(rig, there.prefix, contact=there.contact) for _ in range(2))
    locker.do("import fcntl; f = os.open('held/locked.ckpt', os.O_RDWR); os.read(f, 9)")
    writer.do(
        "import fcntl; f = os.open('held/locked.ckpt', os.O_RDWR); fcntl.lockf(f, fcntl.LOCK_EX)",
        "os.write(f, b'new'); os.close(f); open('held/new.ckpt', 'r+').write('data')",
    )
    reads = "os.pread(f, 4, 8), os.pread(f, 3, 0)"  # the first fetches the second's page
    locker.block_in(f"fcntl.lockf(f, fcntl.LOCK_EX); assert ({reads}) == (b'kept', b'new')")
    opener.block_in("assert Path('held/new.ckpt').read_text() == 'data'")
    gate.open()
    locker.finish()
    opener.finish()
    assert writer.exit() == 0 and leftovers(rig) == []
