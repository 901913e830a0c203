"""Daemons on nodes that share a directory, but neither locks nor the time of day."""

import pytest
from mishaps import SMALL_POOL, other_node, strace
from rig import MIB, delivered, eventually, partials, payload
from test_derive import NORM, Writer, flags, is_paid, norm, result, verify, working_files

OTHER_NODE = other_node("flock,fcntl", clock_lead_s=-365 * 24 * 3600)

pytestmark = pytest.mark.unsanitized


def kernels(rig):
    leases = (rig.out / ".dartio/leases").iterdir()
    return {lease.read_text().split()[0] for lease in leases if not lease.is_symlink()}


def drafts(rig):
    return [path for path in working_files(rig) if path.suffix == ".mishap"]


def leave_partial(rig, name, prefix=()):
    server = rig.server(*SMALL_POOL, prefix=prefix)
    client = rig.client(buffer="256KiB", timeout="5s")
    stream = client.open(f"{name}/file").write(payload(MIB))
    eventually(lambda: partials(rig.out / name))
    return server, client, stream


@pytest.mark.slow
def test_the_janitor_tells_the_living_on_other_nodes_from_the_dead(rig):
    rig.receiver()
    eventually(lambda: list(rig.out.glob(".dartio/leases/janitor-*")))
    _, _, stream = leave_partial(rig, "living", OTHER_NODE)
    rig.contact = rig.home / "second.contact"
    server, client, _ = leave_partial(rig, "dead", OTHER_NODE)
    assert len(kernels(rig)) == 3
    server.crash()
    client.process.crash()
    eventually(lambda: not partials(rig.out / "dead"))
    assert partials(rig.out / "living") and len(kernels(rig)) == 2
    stream.close().wait()
    assert delivered(rig.out) == {"living/file": payload(MIB)}


def test_a_job_stays_with_its_daemon_on_another_node(rig):
    writer = Writer(rig)
    server = rig.server(*flags(NORM, "mishap:how=wait"), prefix=OTHER_NODE)
    writer.write(1)
    (draft,) = eventually(lambda: drafts(rig))
    idle = rig.receiver()
    assert len(kernels(rig)) == 3  # dartio-operate has a lease too
    assert idle.drain() == 0  # which would wait for a job that it had adopted
    assert drafts(rig) == [draft]
    (rig.home / "gate").touch()
    assert server.drain() == 0
    assert (verify(rig)[0], result(rig, "1")) == (0, norm())


@pytest.mark.slow
def test_a_dead_nodes_job_and_its_turn_at_the_step_pass_to_a_survivor(rig):
    writer = Writer(rig)
    doomed = rig.server(*flags(NORM, "mishap:how=wait"), prefix=OTHER_NODE)
    writer.write(1)
    eventually(lambda: drafts(rig))
    rig.receiver(prefix=OTHER_NODE)
    assert len(kernels(rig)) == 3
    doomed.crash()
    (rig.home / "gate").touch()
    eventually(lambda: is_paid(rig))
    assert (verify(rig)[0], result(rig, "1")) == (0, norm())


def test_a_job_from_before_leases_is_adopted(rig):
    writer = Writer(rig)
    server = rig.server()
    writer.write(1)
    assert server.drain() == 0
    job = rig.out / ".dartio/services-1/owed/0123456789abcdef.owed"
    job.parent.mkdir(parents=True)
    job.touch(0o644)
    fields = [1, 0, 0, 0, 0, 0, 0, "s", "norm.txt", NORM, ""]
    job.write_text("".join(f"{field}\0" for field in fields))
    assert rig.receiver().drain() == 0
    assert is_paid(rig) and result(rig, "1") == norm()


@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("call", ["statx", "unlinkat"])
def test_a_fault_does_not_make_the_janitor_forget_a_partial_file(rig, call):
    server, client, _ = leave_partial(rig, "dead")
    server.crash()
    client.process.crash()
    janitor = rig.receiver(prefix=strace(rig, call, "-P", rig.out / "dead", inject="error=EIO"))
    eventually(lambda: "INJECTED" in (rig.home / "trace").read_text())
    assert janitor.drain() == 0
    rig.receiver()
    eventually(lambda: not partials(rig.out))
