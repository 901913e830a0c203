"""A destination that is emptied, removed or replaced under a running daemon."""

import errno
import shutil
import tempfile

import pytest
from rig import DartError, delivered, eventually, partials
from test_series import SIZE, SMALL_BLOCKS, faults, listed_steps, part, refusal, write_step


def empty(out):
    for entry in out.iterdir():
        shutil.rmtree(entry)


def replace(out):
    out.rename(out.with_name("archive"))
    out.mkdir()


def purge_log(out):
    shutil.rmtree(out / "ckpt")
    shutil.rmtree(out / ".dartio/commits")


@pytest.mark.parametrize("change", [empty, shutil.rmtree, replace, purge_log])
def test_a_step_that_is_reported_saved_can_be_restarted_from_the_path(rig, change):
    server = rig.server("--keep", "1", *SMALL_BLOCKS)
    client = rig.client(run="only")
    write_step(7, {0: client})
    client.put("ckpt/notes", b"old").wait()
    assert client.read("ckpt/7/0", SIZE) == part(7, 0)
    change(rig.out)
    assert refusal(client.latest_step, "ckpt") == errno.ENOENT
    for step in (1, 2):
        write_step(step, {0: client})
    assert client.latest_step("ckpt") == (2, 1)
    client.put("notes", b"new").wait()
    assert server.drain() == 0

    assert delivered(rig.out) == {"ckpt/2/0": part(2, 0), "notes": b"new"}
    assert (listed_steps(rig), faults(rig)) == ({2: True}, (0, {}))
    assert ("new files go to what is there now" in server.log) == (change != purge_log)
    if change == replace:
        assert delivered(rig.home / "archive") == {"ckpt/7/0": part(7, 0), "ckpt/notes": b"old"}


def test_a_file_on_its_way_fails_and_leaves_the_moved_directory_alone(rig):
    rig.receiver()
    rig.relay(*SMALL_BLOCKS)
    client = rig.client()
    client.put("state", b"old").wait()
    stream = client.open("state").write(bytes(SIZE))
    eventually(lambda: partials(rig.out))
    replace(rig.out)
    client.put("other", b"new").wait()
    with pytest.raises(DartError, match="removed, emptied or replaced") as failure:
        stream.close().wait()
    assert failure.value.errno == errno.ESTALE
    assert delivered(rig.home / "archive") == {"state": b"old"}
    assert (delivered(rig.out), partials(rig.home)) == ({"other": b"new"}, [])


def test_a_path_that_cannot_be_followed_fails_streams_until_it_can(rig):
    server = rig.server()
    client = rig.client()
    shutil.rmtree(rig.out)
    rig.out.touch()
    assert refusal(lambda: client.put("a", b"x").wait()) == errno.ENOTDIR
    assert refusal(client.latest_step, "ckpt") == errno.ENOTDIR
    rig.out.unlink()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        rig.out.symlink_to(elsewhere)
        with pytest.raises(DartError, match="another file system"):
            client.put("a", b"x").wait()
    rig.out.unlink()
    client.put("a", b"x").wait()

    settled = server.descriptors
    for _ in range(20):
        shutil.rmtree(rig.out)
        client.put("a", b"y").wait()
    eventually(lambda: server.descriptors <= settled, "the old directories to be closed")
    assert delivered(rig.out) == {"a": b"y"}


def test_servers_still_see_each_others_ranks_in_the_new_directory(rig):
    for _ in range(2):
        rig.server("--join", *SMALL_BLOCKS)
    assert rig.run("dartio-server", "--contact", rig.contact, "--wait-ready", 2).returncode == 0
    first, second = (rig.client(run="only") for _ in range(2))
    write_step(1, {0: first})
    replace(rig.out)
    write_step(2, {0: first})
    assert refusal(second.open_step, "ckpt", 2) == errno.EEXIST
