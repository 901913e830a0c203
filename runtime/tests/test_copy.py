"""dartio-copy, with its bytes counted and held back by a proxy on the way to the receiver."""

import contextlib
import errno
import json
import math
import os
import pty
import shutil
import signal
import socket
import stat
import struct
import subprocess
import threading

import pytest
from mishaps import Proxy, connect, copy_contact, failing
from rig import KIB, MIB, PATIENCE_S, delivered, eventually, partials, payload, program

SIZE, HALF = 12 * MIB + 5, 6 * MIB
OVERHEAD = 64 * KIB
BIG = payload(SIZE)


class Valve(Proxy):
    """Counts the bytes towards the receiver, and lets no more than `limit` through."""

    def __init__(self, rig, receiver):
        self.count, self.limit, self.sockets = 0, math.inf, []
        self.changed = threading.Condition()
        super().__init__(receiver.address, {})
        self.contact = copy_contact(rig.receiver_contact, rig.home / "valve", address=self.address)

    def join(self, near, _):
        with contextlib.suppress(OSError), near, connect(self.target) as far:
            with self.changed:
                self.sockets += near, far
            back = threading.Thread(target=self.forward, args=(far, near, False), daemon=True)
            back.start()
            self.forward(near, far, True)
            back.join()

    def forward(self, source, sink, counted):
        with contextlib.suppress(OSError):
            while data := source.recv(256 * KIB):
                with self.changed:
                    self.changed.wait_for(lambda: not counted or self.count < self.limit)
                    if source not in self.sockets:
                        break
                    self.count += counted * len(data)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def allow(self, limit=math.inf):
        """Counts from zero again."""
        with self.changed:
            self.count, self.limit = 0, limit
            self.changed.notify_all()

    def cut(self):
        with self.changed:
            for end in self.sockets:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self.sockets = []


@pytest.fixture
def site(rig):
    rig.far_end = rig.receiver()
    rig.proxy = Valve(rig, rig.far_end)
    rig.big = rig.home / "big"
    rig.big.write_bytes(BIG)
    yield rig
    rig.proxy.close()
    rig.proxy.cut()
    rig.proxy.allow()


def copy(site, *arguments, status=0):
    site.proxy.allow()
    result = site.run("dartio-copy", "--to", site.proxy.contact, *arguments)
    assert result.returncode == status, result.stderr
    return result


def held_halfway(site, *arguments):
    """A copy that has got exactly HALF of the big file to the receiver's disk."""
    site.proxy.allow(HALF + OVERHEAD)
    process = site.start(
        "dartio-copy", "--to", site.proxy.contact, *arguments, stdout=subprocess.PIPE
    )

    def has_half():
        with contextlib.suppress(FileNotFoundError):
            return any(path.read_bytes() == BIG[:HALF] for path in partials(site.out))

    eventually(has_half, "half of the file")
    return process


def change_in_secret(path, offset):
    """Keeps the size and the time of modification."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"changed")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def make_tree(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(contents)


def test_a_tree_arrives_and_only_what_differs_is_sent_again(site):
    files = {f"tree/many/{number}": payload(number) for number in range(40)}
    files |= {"tree/-odd \n é%s": b"odd", "tree/series/7/0": b"0", "tree/series/7/1": b"1"}
    make_tree(site.home, files)
    with (site.home / "tree/sparse").open("wb") as sparse:
        sparse.seek(5 * MIB + 3)
        sparse.write(b"island")
        sparse.truncate(9 * MIB)
    files |= {"tree/sparse": (site.home / "tree/sparse").read_bytes(), "big": BIG}
    os.mkfifo(site.home / "tree/fifo")

    first = copy(site, "tree/", site.big, "--tls", "--streams", "3")
    assert delivered(site.out) == files
    assert SIZE < site.proxy.count < SIZE + 3 * MIB
    assert "tree/fifo: left out" in first.stderr
    assert "sent 45 files" in first.stdout and "\r" not in first.stderr
    listing = site.run("dartio-inspect", "--dir", site.out).stdout.splitlines()
    assert listing and not any(json.loads(line).get("complete") for line in listing)

    assert "skipped 45" in copy(site, "tree", "big").stdout
    assert site.proxy.count < OVERHEAD

    change_in_secret(site.home / "tree/many/20", 0)
    change_in_secret(site.out / "tree/many/21", 0)
    (site.out / "tree/many/22").unlink()
    files["tree/many/20"] = (site.home / "tree/many/20").read_bytes()
    assert "sent 3 files" in copy(site, "tree", "big").stdout
    assert delivered(site.out) == files
    assert site.run("dartio-inspect", "--dir", site.out, "--verify").returncode == 0


def metadata(root):
    """Of every entry: its kind and mode, its time of modification, and where a link leads."""
    return {
        str(path.relative_to(root)): (
            stat.filemode(path.lstat().st_mode),
            path.lstat().st_mtime_ns,
            path.is_symlink() and path.readlink(),
        )
        for path in (root, *root.rglob("*"))
    }


def test_modes_times_links_and_empty_directories_arrive_as_by_cp_a(site):
    tree = site.home / "tree"
    make_tree(tree, {"private/key": b"k", "frozen/deep/file": b"f", "tool": b"t", "open": b"o"})
    (tree / "void").mkdir()
    links = {"near": "tool", "far": site.home, "nowhere": "a/b", "frozen/up": ".."}
    for name, contents in links.items():
        (tree / name).symlink_to(contents)
    modes = {"private/key": 0o600, "private": 0o700, "frozen/deep/file": 0o444, "frozen": 0o555}
    for name, mode in (modes | {"open": 0o666, "void": 0o1777, "tool": 0o6755}).items():
        (tree / name).chmod(mode)
    for number, path in enumerate([tree, *tree.rglob("*")]):
        os.utime(path, ns=(0, (number - 2) * 10**17 + 123), follow_symlinks=False)

    copy(site, "tree")
    (tree / "tool").chmod(0o755)
    assert metadata(site.out / "tree") == metadata(tree)

    (tree / "open").chmod(0o600)
    (tree / "private/key").touch()
    (tree / "near").unlink()
    (tree / "near").symlink_to("open")
    assert "skipped 4" in copy(site, "tree").stdout
    assert metadata(site.out / "tree") == metadata(tree)
    assert site.run("dartio-inspect", "--dir", site.out, "--verify").returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="gives files to another group")
def test_a_copy_under_another_group_gives_nobody_new_rights(site):
    tree = site.home / "tree"
    make_tree(tree, {"team/notes": b"n", "shunned": b"s", "shared": b"h", "ours": b"o"})
    modes = {"team/notes": 0o640, "team": 0o750, "shunned": 0o604, "shared": 0o664}
    for name, mode in modes.items():
        os.chown(tree / name, -1, os.getegid() + 1)
        (tree / name).chmod(mode)
    (tree / "ours").chmod(0o640)
    expected = {
        "team/notes": 0o600,
        "team": 0o700,
        "shunned": 0o600,
        "shared": 0o644,
        "ours": 0o640,
    }
    for _ in range(2):  # the second finds the files there, and only looks at their modes
        copy(site, "tree")
        assert {
            n: stat.S_IMODE((site.out / "tree" / n).stat().st_mode) for n in expected
        } == expected


def test_a_copy_without_its_acl_gives_nobody_new_rights(site):
    tree = site.home / "tree"
    make_tree(tree, {"lent/file": b"f", "lent-file": b"l", "denied": b"d", "widened": b"w"})
    rights = {  # of a named user, the group and others; the mask is all that these have
        "lent": (5, 0, 0),
        "lent-file": (4, 0, 0),
        "denied": (0, 4, 4),
        "widened": (6, 4, 4),
    }
    for name, (named, group, others) in rights.items():
        entries = [(1, 7, -1), (2, named, 12345), (4, group, -1), (16, named | group, -1)]
        acl = b"".join(struct.pack("<HHi", *entry) for entry in [*entries, (32, others, -1)])
        os.setxattr(tree / name, "system.posix_acl_access", struct.pack("<I", 2) + acl)
    copy(site, "tree")
    modes = [stat.S_IMODE((site.out / "tree" / name).stat().st_mode) for name in rights]
    assert modes == [0o700, 0o700, 0o700, 0o744]


def test_the_records_of_a_private_file_are_private(site):
    make_tree(site.home, {"tree/secret-name": b"1234"})
    (site.home / "tree").chmod(0o700)
    copy(site, "tree")
    records = [path for path in (site.out / ".dartio").rglob("*") if path.is_file()]
    telling = [path for path in records if b"secret-name" in path.read_bytes()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in telling} == {0o600}


def test_nothing_is_written_or_changed_through_a_link(site):
    make_tree(site.home, {"outside/file": b"mine", "b/dir/file": b"theirs", "b/file": b"theirs"})
    (site.home / "a").mkdir()
    (site.home / "a/dir").symlink_to(site.home / "outside")
    (site.home / "a/file").symlink_to(site.home / "outside/file")
    before = metadata(site.home / "outside")
    copy(site, "a/.")
    assert copy(site, "b/.", status=1).stderr.count("symbolic link") == 2
    assert metadata(site.home / "outside") == before
    assert (site.home / "outside/file").read_bytes() == b"mine"


def test_a_file_on_its_way_is_no_more_readable_than_its_source(site):
    (site.home / "tree").mkdir(0o700)
    site.big.rename(site.home / "tree/big").chmod(0o640)
    (site.out / "tree").mkdir(0o755)
    process = held_halfway(site, "tree")
    (partial,) = partials(site.out)
    assert stat.filemode(partial.stat().st_mode) == "-rw-------"
    assert stat.filemode(partial.parent.stat().st_mode) == "drwx------"
    site.proxy.allow()
    assert process.wait(PATIENCE_S) == 0
    assert metadata(site.out / "tree") == metadata(site.home / "tree")


def test_what_cannot_be_delivered_is_named_and_the_rest_goes_on(site):
    too_long = "a/" + "/".join(["x" * 250] * 5)
    make_tree(site.home, {"a/one": b"1", "b/one": b"2", "a/.dartiolog": b"", too_long: b""})
    make_tree(site.home, {"a/blocked": b"", "b/two": b"3"})
    (site.out / "in/here/blocked").mkdir(parents=True)
    os.mkfifo(site.home / "pipe")
    paths = ("a/.", "b/one", "b/two", "./b/two", "pipe")
    result = copy(site, "--into", "in/here/", *paths, status=1)
    assert delivered(site.out) == {"in/here/one": b"1", "in/here/two": b"3"}
    for reason in ("reserved", "longer than 1024", "b/one: not copied", "Is a directory"):
        assert reason in result.stderr
    assert "pipe: not copied" in result.stderr and "FAILED 5" in result.stdout

    for bad in ([], ["missing"], ["--into", "../up", "big"], ["--into", "/up", "big"], ["-r", "a"]):
        assert len(copy(site, *bad, status=2).stderr.splitlines()) == 1


@pytest.mark.parametrize("mishap", ["kill", "interrupt", "kill both"])
def test_an_interrupted_copy_sends_only_the_remainder(site, mishap):
    process = held_halfway(site, "big")
    number = signal.SIGINT if mishap == "interrupt" else signal.SIGKILL
    process.send_signal(number)
    assert process.wait(PATIENCE_S) == -number
    if mishap == "kill both":
        site.far_end.crash()
        site.receiver()
    site.proxy.cut()
    assert delivered(site.out) == {}
    assert "resumed 1 (6 MiB kept)" in copy(site, "big").stdout
    assert SIZE - HALF < site.proxy.count < SIZE - HALF + OVERHEAD
    assert delivered(site.out) == {"big": BIG} and not partials(site.out)


@pytest.mark.parametrize("gaps", [[HALF - 2 * MIB], [3 * MIB + 4 * KIB, 5 * MIB], [0]])
def test_a_partial_file_is_kept_as_far_as_its_first_gap(site, gaps):
    """Writes run side by side, so a receiver that is killed may have made only the later ones."""
    held_halfway(site, "big").crash()
    site.far_end.crash()
    site.proxy.cut()
    with partials(site.out)[0].open("r+b") as partial:
        for offset in gaps:
            partial.seek(offset)
            partial.write(bytes(MIB - offset % MIB))
    site.receiver()
    copy(site, "big")
    rest = SIZE - gaps[0] // MIB * MIB
    assert rest < site.proxy.count < rest + OVERHEAD
    assert delivered(site.out) == {"big": BIG} and not partials(site.out)
    assert site.run("dartio-inspect", "--dir", site.out, "--verify").returncode == 0


@pytest.mark.parametrize("size", [SIZE, 5 * MIB + 1])
def test_what_a_source_has_lost_since_the_interruption_does_not_show(site, size):
    held_halfway(site, "big").crash()
    site.proxy.cut()
    os.truncate(site.big, 2 * MIB + 9)
    os.truncate(site.big, size)  # a hole, which is not sent
    assert "resumed 1 (2 MiB kept)" in copy(site, "big").stdout
    assert delivered(site.out) == {"big": site.big.read_bytes()} and not partials(site.out)


def test_a_source_that_changes_under_way_is_never_mixed(site):
    process = held_halfway(site, "big")
    change_in_secret(site.big, 0)
    change_in_secret(site.big, SIZE - 7)
    site.proxy.cut()  # so that the second half is read again, though its commit may have gone out
    site.proxy.allow()
    assert process.wait(PATIENCE_S) == 0
    assert "changed while it was being read" in process.log
    assert delivered(site.out) == {"big": site.big.read_bytes()} and not partials(site.out)


def test_a_copy_outlives_its_receiver(site):
    process = held_halfway(site, "big")
    site.far_end.crash()
    site.proxy.cut()
    site.proxy.allow()
    site.receiver()
    assert process.wait(PATIENCE_S) == 0
    assert delivered(site.out) == {"big": BIG} and not partials(site.out)


def test_a_second_copy_waits_for_the_first(site):
    first = held_halfway(site, "big")
    second = site.start("dartio-copy", "--to", site.receiver_contact, "big", stdout=subprocess.PIPE)
    eventually(lambda: "waiting for another copy" in second.log)
    site.proxy.allow()
    assert first.wait(PATIENCE_S) == second.wait(PATIENCE_S) == 0
    assert b"skipped 1" in second.stdout.read()
    assert delivered(site.out) == {"big": BIG} and not partials(site.out)


def test_a_terminal_has_a_bar_and_a_dead_receiver_is_given_up(site):
    site.far_end.crash()
    screen, terminal = pty.openpty()
    command = [program("dartio-copy"), site.big]
    command += ["--to", site.receiver_contact, "--timeout", "500ms"]
    result = subprocess.run(command, stdout=terminal, stderr=terminal, timeout=PATIENCE_S)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)
    assert result.returncode == 1
    assert b"0% [" in shown and b"no progress" in shown and b"FAILED 1" in shown


def test_a_copy_whose_file_was_taken_over_does_no_harm(site):
    first = held_halfway(site, "big")
    first.freeze()
    site.proxy.cut()
    other = BIG[:HALF] + payload(MIB, seed=1)
    make_tree(site.home, {"other/big": other})
    assert "resumed 1" in copy(site, "other/big").stdout
    assert delivered(site.out) == {"big": other}
    first.thaw()
    assert first.wait(PATIENCE_S) == 0
    assert delivered(site.out) == {"big": BIG}


# Checkpoint series. They are written to `source`, and copied to `out`.

PART = 10 * KIB
SMALL_BLOCKS = ("--buffers", 8, "--buffer-size", "4KiB")


def serve(site, directory, *arguments):
    """Replaces the server. Its predecessor's steps are then as they will stay."""
    if getattr(site, "serving", None):
        assert site.serving.drain() == 0
    site.serving = site.server("--dir", site.home / directory, *(arguments or SMALL_BLOCKS))


def join(site, **options):
    """One process plays every rank in turn."""
    if hasattr(site, "player"):
        site.player.finalize()
    else:
        site.player = site.application()
    site.player.call("init", text=site.options(**options))
    return site.player


def part(step, rank, size=PART):
    return payload(size, f"{step}/{rank}")


def write_steps(site, run, steps, ranks=2, size=PART, without=()):
    for rank in range(ranks):
        client = join(site, run=run, rank=rank, ranks=ranks)
        for step in steps:
            if (step, rank) not in without:
                client.open_step("ckpt", step).write(part(step, rank, size)).close().wait()


def restart_from(site, directory="out"):
    serve(site, directory)
    return join(site, run="reader")


def steps_in(series):
    return sorted(int(path.name) for path in series.iterdir() if path.name.isdigit())


def is_sound(site):
    return site.run("dartio-inspect", "--dir", site.out, "--verify").returncode == 0


def test_a_copied_series_restarts_from_the_step_that_its_source_does(site):
    serve(site, "source")
    write_steps(site, "first", [10, 20, 30])
    join(site).put("ckpt/40/0", b"no part").wait()
    assert "sent 7 files" in copy(site, "source/.").stdout
    assert restart_from(site).latest_step("ckpt") == (30, 2)

    serve(site, "source")
    write_steps(site, "went back", [11, 12, 13], ranks=3, without=[(13, 1)])
    assert join(site).latest_step("ckpt") == (12, 3)
    result = copy(site, "source/ckpt")
    assert "sent 8 files" in result.stdout and "skipped 7" in result.stdout and not result.stderr
    assert delivered(site.out) == delivered(site.home / "source") and is_sound(site)
    theirs = {path.name for path in (site.home / "source").rglob("*.manifest")}
    assert theirs and theirs.isdisjoint(path.name for path in site.out.rglob("*"))
    reader = restart_from(site)
    assert reader.latest_step("ckpt") == (12, 3)
    assert reader.latest_step("ckpt", at_most=10) == (10, 2)
    assert reader.read("ckpt/12/2", PART) == part(12, 2)

    write_steps(site, "goes on there", [5])
    assert join(site).latest_step("ckpt") == (5, 2)


def test_a_step_is_a_step_under_any_name_that_one_may_have(site):
    serve(site, "source")
    write_steps(site, "only", [7])
    shutil.copytree(site.home / "source/ckpt", site.home / "by-hand")
    copy(site, "--into", "one", "source/ckpt/7")
    copy(site, "--into", "a/b/70", "source/ckpt/7/0", "source/ckpt/7/1")
    shutil.copytree(site.home / "source/ckpt/7", site.home / "saved")
    copy(site, "by-hand")
    copy(site, "--into", "restored/8", "saved/.")
    copy(site, "source/ckpt/7")
    copy(site, "--into", "one/saved", "source/ckpt/7/.")
    assert is_sound(site)
    reader = restart_from(site)
    for series, step in {"one": 7, "a/b": 70, "by-hand": 7, "restored": 8}.items():
        assert reader.latest_step(series) == (step, 2)
    for plain in ("7", "one/saved"):
        assert reader.read(f"{plain}/1", PART) == part(7, 1)
        assert {path.name for path in (site.out / plain).iterdir()} == {"0", "1"}


def test_parts_are_known_from_the_commit_log_and_found_in_targets(site):
    serve(site, "source", *SMALL_BLOCKS, "--target", site.home / "target")
    write_steps(site, "only", [1, 2])
    join(site).put("notes", b"plain").wait()
    assert (site.home / "source/ckpt/2/0").is_symlink()
    for manifest in (site.home / "source").rglob("*.manifest"):
        name = manifest.stem.removeprefix(".dartio-")
        manifest.rename(site.home / f"source/.dartio/commits/{name}.log")
    copy(site, "source/.")
    assert delivered(site.out) == delivered(site.home / "source")
    assert not any((site.out / name).is_symlink() for name in delivered(site.out))
    assert restart_from(site).latest_step("ckpt") == (2, 2)

    (site.home / "target").rename(site.home / "unmounted")
    assert "target that holds it is missing" in copy(site, "source/.", status=1).stderr


def test_a_part_from_another_step_does_not_complete_the_copy(site):
    serve(site, "source")
    write_steps(site, "only", [1, 2, 3], without=[(3, 1)])
    series = site.home / "source/ckpt"
    for path in (series / "2").iterdir():
        if path.name != "0":
            path.rename(series / "3" / path.name)
    shutil.rmtree(series / "2")
    assert join(site).latest_step("ckpt") == (1, 2)
    copy(site, series)
    assert restart_from(site).latest_step("ckpt") == (1, 2)


@pytest.mark.parametrize("block", ["4KiB", "1536KiB"])
def test_a_damaged_part_gets_no_fresh_checksums(site, block):
    size = 3 * MIB + 5
    serve(site, "source", "--buffers", 4, "--buffer-size", block)
    write_steps(site, "only", [1, 2], size=size)
    change_in_secret(site.home / "source/ckpt/2/0", MIB + 9)
    os.truncate(site.home / "source/ckpt/2/1", size - 1)
    result = copy(site, "source/ckpt", status=1)
    first, last = (MIB, MIB + 4 * KIB - 1) if block == "4KiB" else (0, 1536 * KIB - 1)
    assert f"2/0: not copied: damaged: bytes {first} to {last} do not match" in result.stderr
    assert f"2/1: not copied: damaged: it has {size - 1} bytes" in result.stderr
    assert "FAILED 2" in copy(site, "source/ckpt/2/.", status=1).stdout
    assert delivered(site.out) == {f"ckpt/1/{rank}": part(1, rank, size) for rank in (0, 1)}
    assert restart_from(site).latest_step("ckpt") == (1, 2)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_part_resumes_unless_what_was_sent_is_damaged(site, is_damaged):
    serve(site, "source", "--buffers", 4)
    join(site, run="only").open_step("ckpt", 1).write(BIG).close().wait()
    held_halfway(site, "source/ckpt").crash()
    site.proxy.cut()
    if is_damaged:
        for path in (site.home / "source/ckpt/1/0", *partials(site.out)):
            change_in_secret(path, MIB)
        assert "damaged: bytes" in copy(site, "source/ckpt", status=1).stderr
        assert delivered(site.out) == {}
    else:
        assert "resumed 1 (6 MiB kept)" in copy(site, "source/ckpt").stdout
        reader = restart_from(site)
        assert reader.latest_step("ckpt") == (1, 1) and reader.read("ckpt/1/0", SIZE) == BIG


def test_the_same_bytes_under_another_record_become_the_part(site):
    serve(site, "out")
    for run in ("earlier", "later than the source's"):
        write_steps(site, run, [2], without=[(2, 1)])
    make_tree(site.home, {"plain/ckpt/1/0": part(1, 0), "plain/ckpt/1/1": part(1, 1)})
    copy(site, "plain/ckpt")
    with failing(errno.ENODATA, "no record vouches"):
        join(site).latest_step("ckpt")

    serve(site, "source")
    write_steps(site, "source's", [1, 2])
    assert "sent 4 files" in copy(site, "source/ckpt").stdout
    assert "skipped 4" in copy(site, "source/ckpt").stdout
    assert "skipped 2" in copy(site, "plain/ckpt").stdout
    reader = restart_from(site)
    assert [reader.latest_step("ckpt", at_most) for at_most in (1, 2)] == [(1, 2), (2, 2)]
    assert is_sound(site)


def test_a_receiver_prunes_copies_and_is_not_sent_what_it_has_pruned(site):
    assert site.far_end.drain() == 0
    site.receiver("--keep", 2)
    serve(site, "source")
    write_steps(site, "first", range(10, 100, 10))
    copy(site, "source/ckpt")
    eventually(lambda: steps_in(site.out / "ckpt") == [80, 90])

    write_steps(site, "went back", [21, 22, 23])
    result = copy(site, "source/ckpt")
    assert "sent 6 files" in result.stdout and "left out 14" in result.stdout
    assert "ckpt/10/0: left out, with its step" in result.stderr
    eventually(lambda: steps_in(site.out / "ckpt") == [22, 23, 80, 90])
    assert "sent 0 files" in copy(site, "source/ckpt").stdout
    eventually(lambda: steps_in(site.out / "ckpt") == [22, 23, 80, 90])
    assert restart_from(site).latest_step("ckpt") == (23, 2)


def test_a_copy_does_not_prune_a_run_that_is_not_known_to_be_earlier(site):
    for directory, steps in {"out": [1], "source": [2, 3]}.items():
        serve(site, directory)
        write_steps(site, f"first in {directory}", steps, ranks=1)
    assert site.far_end.drain() == 0
    receiver = site.receiver("--keep", 1)
    copy(site, "source/ckpt")
    assert receiver.drain() == 0
    assert steps_in(site.out / "ckpt") == [1, 3]


def test_a_large_step_keeps_its_times_beside_its_completion_record(site):
    serve(site, "source")
    write_steps(site, "only", [1], ranks=9)
    reader = restart_from(site)
    for path in (site.home / "source/ckpt").rglob("[0-9]"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    copy(site, "source/ckpt")
    assert site.far_end.drain() == 0
    assert (site.out / "ckpt/1/.dartio-complete").stat().st_size > 0
    assert reader.latest_step("ckpt") == (1, 9)
    here, there = (
        {name: facts for name, facts in metadata(root / "ckpt").items() if ".dartio" not in name}
        for root in (site.home / "source", site.out)
    )
    assert here == there
    for record in (site.out / "ckpt/1").glob(".dartio-*"):
        assert record.stat().st_mode & stat.S_IROTH
