"""Steps, --keep and dartio-inspect, with real daemons and with people's hands in the directory."""

import errno
import json
import os
import shutil
import struct

import pytest
from rig import KIB, DartError, delivered, eventually, payload

SIZE = 10 * KIB
SMALL_BLOCKS = ("--buffers", 8, "--buffer-size", "4KiB")


def refusal(call, *arguments):
    with pytest.raises(DartError) as caught:
        call(*arguments)
    return caught.value.errno


def part(step, rank):
    return payload(SIZE, f"{step}/{rank}")


def write_step(step, clients):
    """`clients` maps ranks to clients."""
    for rank, client in clients.items():
        client.open_step("ckpt", step).write(part(step, rank)).close().wait()


def reborn(rig, client, **options):
    """Another life for the same process, which is cheaper than a new one."""
    client.finalize()
    client.call("init", text=rig.options(**options))
    return client


def inspect(rig, *arguments):
    done = rig.run("dartio-inspect", "--dir", rig.out, *arguments)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


def listed_steps(rig):
    _, found = inspect(rig)
    return {line["step"]: line["complete"] for line in found if line["kind"] == "step"}


def faults(rig, *names):
    status, found = inspect(rig, "--verify", *(f"--name={name}" for name in names))
    return status, {line["name"]: line["state"] for line in found if line["kind"] == "file"}


def forget_renames(rig):
    """Leaves the log and the manifests as if no record of a rename had reached the disk."""
    for segment in [*rig.out.glob(".dartio/commits/*"), *rig.out.rglob("*.manifest")]:
        rest, kept = segment.read_bytes(), b""
        while rest:
            kind, size = struct.unpack_from("<HI", rest, 6)
            kept, rest = kept + (rest[:size] if kind != 2 else b""), rest[size:]
        segment.write_bytes(kept)


def test_a_step_takes_every_rank_of_one_run_across_cooperating_servers(rig):
    servers = [rig.server("--join", *SMALL_BLOCKS) for _ in range(2)]
    assert rig.run("dartio-server", "--contact", rig.contact, "--wait-ready", 2).returncode == 0
    zero, one = (rig.client(run="first", rank=0, ranks=2) for _ in range(2))
    assert [status["clients"] for status in rig.statuses().values()] == [1, 1]
    assert refusal(zero.latest_step, "ckpt") == errno.ENOENT

    write_step(9, {0: zero})
    assert refusal(one.open_step, "ckpt", 9) == errno.EEXIST
    assert "rank, ranks and run" in one.message
    write_step(9, {1: reborn(rig, one, run="first", rank=1, ranks=2)})
    for step in (10, 11):
        write_step(step, {0: zero, 1: one})
    write_step(12, {0: zero})
    assert zero.latest_step("ckpt") == one.latest_step("ckpt") == (11, 2)
    assert one.latest_step("ckpt", at_most=10) == (10, 2)

    # A second run supplies the other half of step 12, and the same bytes again for half of 11.
    reborn(rig, zero, run="reader", rank=0, ranks=1)
    reborn(rig, one, run="second", rank=1, ranks=2)
    write_step(12, {1: one})
    write_step(11, {1: one})
    assert zero.latest_step("ckpt") == one.latest_step("ckpt") == (10, 2)
    assert listed_steps(rig) == {9: True, 10: True, 11: False, 12: False}
    (rig.out / "ckpt/10/1").unlink()
    assert zero.latest_step("ckpt") == (9, 2)

    write_step(12, {0: reborn(rig, one, run="smaller", rank=0, ranks=1)})
    assert zero.latest_step("ckpt") == (12, 1)

    # The dead leave no claims, and the living take theirs along.
    one.process.crash()
    for server in servers:
        server.crash()
    rig.server(*SMALL_BLOCKS)
    write_step(13, {0: zero})
    write_step(14, {0: reborn(rig, zero, run="smaller", rank=0, ranks=1)})
    assert zero.read("ckpt/9/1", SIZE) == part(9, 1)


def test_files_are_known_after_renames_and_copies_and_damage_is_named(rig):
    receiver = rig.receiver()
    rig.relay(*SMALL_BLOCKS)
    client = rig.client(run="only")
    files = {f"dump.{n}": bytes(8 * KIB) + payload(KIB, n) for n in range(3)}
    for name, data in files.items():
        client.put("dump.tmp", data).wait()
        (rig.out / "dump.tmp").rename(rig.out / name)
    files |= {"empty": b"", 'odd "name"\\é': b"x"}
    files |= {name: payload(SIZE, name) for name in ("flipped", "cut", "lost")}
    for name in files.keys() - {"dump.0", "dump.1", "dump.2"}:
        client.put(name, files[name]).wait()
    for step in (1, 2):
        write_step(step, {0: client})

    def all_is_well():
        assert faults(rig) == (0, {})
        assert {name: client.read(name, client.size(name)) for name in files} == files
        assert client.latest_step("ckpt") == (2, 1)

    all_is_well()
    assert receiver.drain() == 0
    original = rig.out.rename(rig.home / "original")
    shutil.copytree(original, rig.out, copy_function=shutil.copyfile)
    receiver = rig.receiver()
    all_is_well()

    with (rig.out / "flipped").open("r+b") as file:
        file.seek(5 * KIB)
        file.write(bytes([files["flipped"][5 * KIB] ^ 1]))
    os.truncate(rig.out / "cut", 4 * KIB)
    (rig.out / "lost").unlink()
    (rig.out / "notes").write_bytes(payload(SIZE, "notes"))
    not_utf8 = os.fsdecode(b"caf\xe9")
    (rig.out / not_utf8).touch()
    os.mkfifo(rig.out / "fifo")
    (rig.out / "link").symlink_to("ckpt")
    assert client.read("flipped", 4 * KIB) == files["flipped"][: 4 * KIB]
    assert refusal(client.read, "flipped", SIZE) == errno.EBADMSG
    refusals = {"cut": errno.EBADMSG, "lost": errno.ENOENT, "notes": errno.ENODATA}
    refusals |= {"fifo": errno.EINVAL, "ckpt": errno.EISDIR, "link/1/0": errno.ELOOP}
    assert {name: refusal(client.size, name) for name in refusals} == refusals
    found = {"flipped": "damaged", "cut": "truncated", "lost": "missing", "notes": "unchecked"}
    assert faults(rig) == (1, found | {not_utf8: "unchecked"})
    assert faults(rig, "ckpt/", "dump.1") == (0, {})
    assert faults(rig, "notes") == (1, {"notes": "unchecked"})
    assert faults(rig, "ckp") == faults(rig, "../out") == (2, {})

    # Step 2 was sealed and never renamed, and something else of its size has its name.
    assert receiver.drain() == 0
    forget_renames(rig)
    (rig.out / "ckpt/2/0").write_bytes(bytes(SIZE))
    assert listed_steps(rig) == {1: True}


def manifests_of(rig, step):
    return sorted((rig.out / f"ckpt/{step}").glob(".dartio-*.manifest"))


def offsets_in(segment):
    """Where each record begins."""
    records, offsets = segment.read_bytes(), [0]
    while (end := offsets[-1] + struct.unpack_from("<I", records, offsets[-1] + 8)[0]) < len(
        records
    ):
        offsets.append(end)
    return offsets


def flip(path, offset):
    damaged = bytearray(path.read_bytes())
    damaged[offset] ^= 0x10
    path.write_bytes(damaged)


def write_series(rig, steps):
    """Two ranks write each step, and the server leaves. Gives one of them."""
    server = rig.server(*SMALL_BLOCKS)
    clients = {rank: rig.client(run="first", rank=rank, ranks=2) for rank in (0, 1)}
    for step in steps:
        write_step(step, clients)
    clients[1].finalize()  # or it would join the next server, and keep its run alive
    assert server.drain() == 0
    return clients[0]


def test_a_damaged_record_costs_one_part_and_never_a_step_in_silence(rig):
    client = write_series(rig, (1, 2, 3))
    (first,), (last,) = manifests_of(rig, 1), manifests_of(rig, 3)
    whole, damaged = first.read_bytes(), {f"ckpt/1/{first.name}": "damaged"}
    for field in (0, 4, 6, 8, 9, 11, 12, 40, 90):  # magic, version, kind, size, stream, body
        first.write_bytes(whole)
        flip(first, field)
        assert listed_steps(rig) == {1: False, 2: True, 3: True}
        assert faults(rig) == (1, damaged | {"ckpt/1": "doubtful", "ckpt/1/0": "unchecked"})
    first.write_bytes(whole)

    whole, (*_, last_seal, last_rename) = last.read_bytes(), offsets_in(last)
    flip(last, last_seal + 8)
    rig.server(*SMALL_BLOCKS)
    assert refusal(client.latest_step, "ckpt") == errno.ENODATA
    assert "ckpt/3/1" in client.message and "ckpt/3/0" not in client.message
    assert client.latest_step("ckpt", at_most=2) == (2, 2)
    assert faults(rig, "ckpt/2") == (0, {})

    # What a crash leaves at the end is no damage.
    torn = whole[: last_rename + 35]
    for ending in (torn, torn[:-20], torn + bytes(4096)):
        last.write_bytes(ending)
        assert faults(rig) == (0, {})
    last.write_bytes(whole)
    flip(last, last_rename + 35)
    assert faults(rig) == (1, {f"ckpt/3/{last.name}": "damaged"})


def test_a_series_without_its_manifests_is_an_error_and_not_a_fresh_start(rig):
    client = write_series(rig, (1, 2))
    manifests = {path: path.read_bytes() for step in (1, 2) for path in manifests_of(rig, step)}
    for path in manifests:
        path.unlink()
    rig.server(*SMALL_BLOCKS)
    assert refusal(client.latest_step, "ckpt") == errno.ENODATA
    assert "ckpt/2/0, ckpt/2/1" in client.message
    status, found = faults(rig)
    assert (status, found["ckpt/1"], found["ckpt/2"]) == (1, "doubtful", "doubtful")

    for path, records in manifests.items():
        path.write_bytes(records)
    assert client.latest_step("ckpt") == (2, 2)
    (rig.out / "linked").symlink_to("ckpt")
    assert refusal(client.latest_step, "linked") == errno.ELOOP
    (rig.out / "ckpt/3").symlink_to("2")
    assert refusal(client.latest_step, "ckpt") == errno.ENODATA


@pytest.mark.skipif(os.geteuid() != 0, reason="gives files to another user")
def test_another_users_private_records_cost_only_their_own_steps(rig):
    unprivileged = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    rig.server(prefix=unprivileged)
    rig.client().open_step("public", 1).close().wait()
    rig.client(readers="owner", run="other").open_step("private", 1).close().wait()
    (private,) = rig.out.glob("private/1/*.manifest")
    assert private.stat().st_mode & 0o777 == 0o600
    os.chown(private, 1, 1)

    client = rig.client()
    assert client.latest_step("public") == (1, 1)
    assert refusal(client.latest_step, "private") == errno.ENODATA


def test_an_older_record_of_the_same_name_does_not_hide_a_lost_one(rig):
    client = write_series(rig, (1, 2))
    older = manifests_of(rig, 2)
    server = rig.server(*SMALL_BLOCKS)
    for rank in (0, 1):
        reborn(rig, client, run="second", rank=rank, ranks=2)
        client.open_step("ckpt", 2).write(payload(SIZE, rank)).close().wait()
    assert server.drain() == 0
    (newer,) = set(manifests_of(rig, 2)) - set(older)
    os.truncate(newer, offsets_in(newer)[2])
    rig.server(*SMALL_BLOCKS)
    assert refusal(client.latest_step, "ckpt") == errno.ENODATA
    assert "ckpt/2/1" in client.message


def test_a_plain_stream_is_no_part_of_a_step_whatever_its_name(rig):
    server = rig.server("--keep", "1", *SMALL_BLOCKS)
    client = rig.client(run="only")
    write_step(3, {0: client})
    client.put("ckpt/4/0", b"x").wait()
    assert client.latest_step("ckpt") == (3, 1)
    assert server.drain() == 0
    assert delivered(rig.out) == {"ckpt/3/0": part(3, 0), "ckpt/4/0": b"x"}
    assert listed_steps(rig) == {3: True}
    assert faults(rig) == (0, {})

    rig.server(*SMALL_BLOCKS)
    client.put("ckpt/3/0", part(0, 0)).wait()  # of the part's very size
    assert refusal(client.latest_step, "ckpt") == errno.ENOENT
    assert client.read("ckpt/3/0", SIZE) == part(0, 0)


def test_keep_removes_old_steps_and_nothing_else(rig):
    receiver = rig.receiver("--keep", "2")
    rig.relay(*SMALL_BLOCKS)
    client = rig.client(run="first")
    client.put("ckpt/10/notes", b"no part of the step").wait()
    write_step(10, {0: client})
    write_step(20, {0: client})
    (rig.out / "mine").write_bytes(bytes(SIZE))
    (rig.out / "mine").rename(rig.out / "ckpt/20/0")
    for step in (30, 40, 50):
        write_step(step, {0: client})
    eventually(lambda: not (rig.out / "ckpt/30").exists())

    reborn(rig, client, run="gone back")
    for step in (31, 32, 33):
        write_step(step, {0: client})
    write_step(60, {0: reborn(rig, client, run="crashed", rank=0, ranks=2)})
    assert receiver.drain() == 0
    kept = {f"ckpt/{step}/0" for step in (20, 32, 33, 40, 50, 60)}
    assert delivered(rig.out).keys() == kept | {"ckpt/10/notes"}
    assert faults(rig) == (1, {"ckpt/20/0": "damaged"})  # and none of the others is missed
