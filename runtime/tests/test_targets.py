"""--target and --max-writers, with real daemons that die at bad moments."""

import errno
import os
import shutil
import stat
import subprocess

import pytest
from mishaps import FOR_EVER, SMALL_POOL, strace
from rig import KIB, MIB, delivered, eventually, partials, payload
from test_series import faults, listed_steps, refusal

MANAGED = ("--target", "disks/a", "--target", "disks/b", "--max-writers", 1)


def in_targets(rig):
    return sorted((rig.home / "disks").glob("*/.dartio-*/*"))


def leftovers(rig):
    named = {(rig.out / name).resolve() for name in delivered(rig.out)}
    nameless = [path for path in in_targets(rig) if path.resolve() not in named]
    return nameless + partials(rig.out) + list(rig.out.glob(".dartio/trash/*"))


@pytest.mark.unsanitized
def test_targets_hold_just_the_named_files_after_kills_aborts_and_keep(rig):
    receiver = rig.receiver(*MANAGED, "--keep", 2)
    rig.relay(*SMALL_POOL)
    client = rig.client(buffer="256KiB", run="only")
    client.put("run/state", b"old").wait()
    streams = [client.open(f"open/{n}").write(payload(MIB // 2, n)) for n in range(3)]
    streams.pop().abort()
    for step in range(4):
        client.open_step("ckpt", step).write(payload(KIB, step)).close().wait()
    eventually(lambda: not any((rig.out / f"ckpt/{step}").exists() for step in (0, 1)))
    receiver.crash()

    # The next one takes the streams over, and dies between a rename and freeing what it replaced.
    hold = strace(rig, "/^renameat", "-P", rig.out / "run", inject=f"delay_exit={FOR_EVER}")
    receiver = rig.receiver(*MANAGED, prefix=hold)
    for stream in streams:
        stream.write(b"end").close().wait()
    state = client.put("run/state", b"new")
    eventually(lambda: "DELAYED" in (rig.home / "trace").read_text())
    receiver.crash()
    assert leftovers(rig)

    receiver = rig.receiver()  # is told of no target
    state.wait()
    files = {f"open/{n}": payload(MIB // 2, n) + b"end" for n in range(2)}
    files |= {f"ckpt/{step}/0": payload(KIB, step) for step in (2, 3)} | {"run/state": b"new"}
    assert {name: client.read(name, client.size(name)) for name in files} == files
    assert client.latest_step("ckpt") == (3, 1)
    eventually(lambda: not leftovers(rig))
    assert delivered(rig.out) == files and len(in_targets(rig)) == len(files)
    assert {path.parts[-3] for path in in_targets(rig)} == {"a", "b"}

    assert listed_steps(rig) == {2: True, 3: True}
    assert faults(rig, *files) == (0, {})

    # A copy of the destination shares the files, and must not free them.
    assert receiver.drain() == 0
    copy = shutil.copytree(rig.out, rig.home / "copy", symlinks=True)
    rig.receiver("--dir", copy, *MANAGED)
    client.put("run/state", b"of the copy").wait()
    assert delivered(rig.out) == files

    (rig.home / "disks").rename(rig.home / "unmounted")
    assert faults(rig) == (1, dict.fromkeys(files, "unreadable"))
    (rig.home / "unmounted").rename(rig.home / "disks")

    (rig.out / "run/state").write_bytes(b"bad")
    (rig.out / "open/0").resolve().unlink()
    assert faults(rig) == (1, {"run/state": "damaged", "open/0": "missing"})


@pytest.mark.unsanitized
@pytest.mark.slow
def test_the_next_daemon_clears_the_targets_of_what_dead_ones_left(rig):
    server = rig.server(*MANAGED, *SMALL_POOL)
    client = rig.client(buffer="256KiB", timeout="5s")
    client.open("unfinished").write(payload(MIB))
    server.crash()
    client.process.crash()
    assert in_targets(rig)
    rig.receiver()
    eventually(lambda: not leftovers(rig))


def test_a_daemon_that_starts_without_its_target_does_not_take_the_steps_for_deleted(rig):
    server = rig.server("--target", "disks/a")
    client = rig.client()
    client.open_step("ckpt", 1).write(b"saved").close().wait()
    assert server.drain() == 0
    mounted = (rig.home / "disks/a").rename(rig.home / "unmounted")

    server = rig.server("--target", "disks/a")
    assert refusal(client.latest_step, "ckpt") == errno.ENODEV
    assert "its files are missing" in server.log
    for version in (b"first", b"second"):
        client.put("state", version).wait()
    assert len(in_targets(rig)) == 1

    shutil.copytree(mounted, rig.home / "disks/a", dirs_exist_ok=True)
    assert client.latest_step("ckpt") == (1, 1)
    assert delivered(rig.out) == {"ckpt/1/0": b"saved", "state": b"second"}


@pytest.mark.unsanitized
def test_a_file_that_ln_has_saved_outlives_its_replacement_on_a_full_disk(rig):
    rig.server().drain()
    rig.server(*MANAGED, prefix=strace(rig, "linkat", "--seccomp-bpf", inject="error=EDQUOT"))
    client = rig.client()
    client.put("state", b"best").wait()
    os.link(rig.out / "state", rig.out / "saved", follow_symlinks=False)
    for version in (b"worse", b"worst"):
        client.put("state", version).wait()
    assert delivered(rig.out) == {"saved": b"best", "state": b"worst"}
    assert not leftovers(rig)


def test_others_cannot_list_the_way_to_a_file_in_a_private_directory(rig):
    rig.server(*MANAGED)
    (rig.out / "private").mkdir(0o700)
    client = rig.client()
    client.put("private/state", b"secret").wait()
    os.link(rig.out / "private/state", rig.out / "private/saved", follow_symlinks=False)
    client.put("private/state", b"another").wait()
    key = (rig.out / "private/saved").resolve().name
    holders = [path.parent for path in rig.home.rglob(key)]
    assert holders and not any(h.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) for h in holders)


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a directory away needs root")
def test_a_second_user_of_a_shared_destination_can_write_in_its_targets(rig):
    assert rig.server(*MANAGED).drain() == 0
    for home in rig.home.glob("disks/*/.dartio-*"):
        os.chown(home, 65534, os.getegid())
        home.chmod(0o730)  # as a umask of 007 leaves it
    rig.server(*MANAGED, prefix=["setpriv", "--bounding-set=-dac_override,-dac_read_search"])
    rig.client().put("state", b"data").wait()
    assert delivered(rig.out) == {"state": b"data"}


def test_links_that_are_added_to_an_archive_are_refused_rather_than_chased(rig):
    server = rig.server(*MANAGED)
    client = rig.client()
    client.open_step("ckpt", 1).write(b"saved").close().wait()
    assert server.drain() == 0
    original = rig.out.rename(rig.home / "original")
    subprocess.run(["cp", "-rL", original, rig.out], check=True)
    shutil.copytree(original / "ckpt/1", rig.out / "ckpt/2", symlinks=True)
    assert faults(rig) == (1, {"ckpt/2": "doubtful", "ckpt/2/0": "unreadable"})


def test_an_archive_that_is_restored_to_its_old_place_takes_files_again(rig):
    assert rig.server(*MANAGED).drain() == 0
    subprocess.run(["cp", "-rL", rig.out, rig.home / "archive"], check=True)
    shutil.rmtree(rig.out / ".dartio")
    shutil.copytree(rig.home / "archive", rig.out, dirs_exist_ok=True)
    rig.server(*MANAGED)
    client = rig.client()
    client.put("state", b"data").wait()
    assert client.read("state", 4) == b"data"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--dir", "out", "--target", "a", "--target", "./a/"), "is given twice"),
        (("--dir", "out", "--target", "/dev/null"), "cannot use the target /dev/null"),
        (("--discard", "--max-writers", 2), "need --dir"),
    ],
)
@pytest.mark.unsanitized
def test_targets_that_cannot_work_are_refused(rig, arguments, message):
    done = rig.run("dartio-receiver", "--contact", rig.receiver_contact, *arguments)
    assert done.returncode == 2 and message in done.stderr
