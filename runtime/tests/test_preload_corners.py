"""Interception where the file system or the process is in an unusual state."""

import subprocess

import pytest
from intercepting import LOCAL, Gate, Program, noted, preloaded, run
from rig import delivered

BUSY = "Path('held/busy.ckpt').write_text('busy')"

# Root without the right to pass over modes.
MERE_OWNER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
AS_OWNER = [*OWN_MOUNTS, *MERE_OWNER]


def mounts_of(server):
    return ["nsenter", f"--target={server.pid}", "--user", "--mount", "--preserve-credentials"]


def test_a_file_below_a_closed_directory_is_appended_to(rig):
    gate = Gate(rig, prefix=AS_OWNER)
    (rig.out / "a/b (deleted)").mkdir(parents=True)
    (rig.out / "a/b (deleted)/log.ckpt").write_text("kept")
    program = Program(rig, AS_OWNER)
    program.do("os.chdir('a/b (deleted)'); os.chmod('..', 0)")
    Program(rig, AS_OWNER).do(BUSY)
    program.do("open('log.ckpt', 'a').write(' and more')")
    gate.open()
    assert program.exit() == 0
    (rig.out / "a").chmod(0o700)
    assert (rig.out / "a/b (deleted)/log.ckpt").read_text() == "kept and more"


def test_what_is_done_while_a_rename_and_a_chmod_wait_is_kept(rig):
    """A second node holds the later changes back until both calls have been made."""
    first = Gate(rig, "--order-with", rig.home / "order", prefix=AS_OWNER)
    mover, closer = Program(rig, AS_OWNER), Program(rig, AS_OWNER)
    rig.contact = rig.home / "second.contact"
    second = Gate(rig, "--order-with", rig.home / "order", prefix=AS_OWNER)
    writer = Program(rig, AS_OWNER)
    writer.do("os.mkdir('run'); f = open('a.ckpt', 'wb', 0); os.chdir('run')")
    mover.do(BUSY)
    mover.block_in("os.rename('run', 'moved')")
    closer.block_in("os.chmod('a.ckpt', 0o444)")
    append = "open('b.ckpt', 'a').write('b')"
    writer.do("Path('../held/next.ckpt').write_text('x'); f.write(b'a')", append)
    first.open()
    mover.finish()
    closer.finish()
    writer.do(append)
    second.open()
    assert writer.exit() == 0
    assert [delivered(rig.out)[name] for name in ("a.ckpt", "moved/b.ckpt")] == [b"a", b"bb"]
    assert (rig.out / "a.ckpt").stat().st_mode & 0o777 == 0o444


def test_a_size_does_not_outlive_a_direct_truncation(rig):
    gate = Gate(rig)
    program = Program(rig)
    program.do(
        "import mmap; f = os.open('a.ckpt', os.O_RDWR | os.O_CREAT); os.write(f, bytes(9000))",
        "other = open('held/busy.ckpt', 'wb', 0); mmap.mmap(f, 0).close(); os.ftruncate(f, 10)",
        "other.write(b'busy'); os.rename('a.ckpt', 'b.ckpt'); f = os.open('b.ckpt', os.O_RDWR)",
        "os.pwrite(f, b'x', 0); assert os.lseek(f, 0, os.SEEK_END) == 10",
    )
    gate.open()


def test_a_process_without_descriptors_to_spare_is_told_no_wrong_size(rig):
    gate = Gate(rig)
    program = Program(rig, ["prlimit", "--nofile=100"])
    program.do(
        "f = os.open('held/a.ckpt', os.O_RDWR | os.O_CREAT); os.write(f, b'data')",
        "while not error_of(os.dup, 0): pass",
        "assert os.fstat(f).st_size == os.lseek(f, 0, os.SEEK_END) == 4",
    )
    program.block_in("assert os.stat('held/a.ckpt').st_size == 4")
    gate.open()
    program.finish()


@pytest.mark.parametrize("settle", ["pass", "os.fsync(f.fileno())"])
def test_a_removed_checkpoints_space_is_free_for_the_next(rig, settle):
    rig.out.mkdir()
    mount = f'mount -t tmpfs -o size=10m small {rig.out} && exec "$@"'
    server = rig.server(*LOCAL, prefix=[*OWN_MOUNTS, "sh", "-c", mount, "sh"])
    program = Program(rig, mounts_of(server), buffer="32MiB")
    for step in range(4):
        program.do(
            f"Path('{step - 1}.ckpt').unlink(missing_ok=True)",
            f"with open('{step}.ckpt', 'wb', 0) as f: f.write(bytes(6_000_000)); {settle}",
        )
    assert (program.exit(), server.drain()) == (0, 0)


def test_a_plug_in_that_sets_up_io_uring_ends_the_offloading_and_is_named(rig):
    sources = {
        "uring": "int io_uring_queue_init(unsigned n, void *r, unsigned f) { return 7; }",
        "plug": "int io_uring_queue_init(); int go() { return io_uring_queue_init(1, 0L, 0); }",
    }
    for name, source in sources.items():
        needs = [rig.home / "uring.so"] if name == "plug" else []
        command = [
            "cc",
            "-shared",
            "-fPIC",
            "-xc",
            "-",
            "-xnone",
            *needs,
            f"-o{rig.home}/{name}.so",
        ]
        subprocess.run(command, input=source, text=True, check=True)
    rig.server(*LOCAL)
    program = Program(rig)
    program.do(
        "f = open('a.ckpt', 'wb', 0); import ctypes; assert ctypes.CDLL('../plug.so').go() == 7"
    )
    program.do("f.write(b'abc')")
    assert [(n["name"], n["bytes"]) for n in noted(rig, "direct")] == [
        ("a.ckpt", "0"),
        ("a.ckpt", "3"),
    ]


def test_a_write_waits_for_the_space_of_a_removed_file_that_is_being_synced(rig):
    rig.out.mkdir()
    mount = f'mount -t tmpfs -o size=10m small {rig.out} && mkdir {rig.out}/held && exec "$@"'
    gate = Gate(rig, prefix=[*OWN_MOUNTS, "sh", "-c", mount, "sh"], call="sync")
    program = Program(rig, mounts_of(gate.server), buffer="32MiB")
    program.do("Path('held/old.ckpt').write_bytes(bytes(6_000_000))")
    gate.await_writes()
    program.do("os.unlink('held/old.ckpt'); data = os.urandom(6_000_000)")
    program.block_in("f = open('new.ckpt', 'ab', 0); f.write(data); os.fsync(f.fileno())")
    gate.open()
    program.finish()
    program.do("assert Path('new.ckpt').read_bytes() == data")
    program.do("f.write(data); assert error_of(os.fsync, f.fileno()) == 'ENOSPC'")
    assert (program.exit(), gate.server.drain()) == (1, 1)
    assert gate.server.log.count("new.ckpt was not saved: No space left") == 1


def test_a_file_that_has_left_the_directory_shows_its_pending_writes(rig):
    gate = Gate(rig)
    (rig.home / "held").mkdir()
    program = Program(rig)
    program.do(
        "f = open('a.ckpt', 'wb', 0); os.rename('a.ckpt', '../held/a'); f.write(b'data')",
        "assert os.path.getsize('../held/a') == 4",
    )
    program.block_in("assert Path('../held/a').read_bytes() == b'data'")
    gate.open()
    program.finish()


def test_a_file_that_is_mapped_by_way_of_a_link_is_written_directly(rig):
    gate = Gate(rig)
    (rig.out / "held/a.ckpt").write_text("old")
    (rig.out / "latest").symlink_to("held/a.ckpt")
    Program(rig).do(
        "import mmap; m = mmap.mmap(os.open('latest', os.O_RDWR), 0)",
        "open('held/a.ckpt', 'r+b', 0).write(b'new'); assert m[:] == b'new'",
    )
    gate.open()


def test_a_pending_name_is_found_without_following_links_and_by_its_descriptor(rig):
    gate = Gate(rig)
    program = Program(rig)
    program.do(
        f"{BUSY}; f = os.open('new.ckpt', os.O_RDWR | os.O_CREAT)",
        "assert os.access('new.ckpt', os.R_OK | os.W_OK, follow_symlinks=False)",
    )
    program.block_in("assert Path(f'/proc/self/fd/{f}').readlink() == Path.cwd() / 'new.ckpt'")
    gate.open()
    program.finish()


def test_a_marker_waits_in_the_temporary_directory_that_holds_the_checkpoints(rig):
    gate = Gate(rig)
    program = Program(rig, ["env", "--chdir=/", f"TMPDIR={rig.home}"])
    program.do(BUSY)
    program.block_in("open('../done', 'x').close()")
    assert not (rig.home / "done").exists()
    gate.open()


def test_another_programs_directory_there_does_not_wait(rig):
    gate = Gate(rig)
    (rig.home / "ompi").mkdir()
    program = Program(rig, ["env", "--chdir=/", f"TMPDIR={rig.home}"])
    program.do(BUSY, "Path('../ompi/session').write_text('x')")
    gate.open()


def test_a_marker_does_not_wait_in_another_temporary_directory(rig):
    gate = Gate(rig)
    (rig.home / "tmp").mkdir()
    Program(rig, ["env", f"TMPDIR={rig.home}/tmp"]).do(BUSY, "Path('../tmp/x').write_text('x')")
    gate.open()


def test_a_stream_that_is_written_directly_goes_on_after_a_short_write(rig):
    rig.server(*LOCAL)
    program = Program(rig, ["prlimit", "--fsize=5000"])
    program.load_libc()
    program.do(
        "libc.fopen.restype = ctypes.c_void_p; f = ctypes.c_void_p(libc.fopen(b'a.ckpt', b'w'))",
        "assert libc.fwrite(bytes(9000), 1, 9000, f) == 5000 and libc.ferror(f)",
        "assert ctypes.get_errno() == errno.EFBIG",
    )


def test_errno_is_zero_when_main_begins(rig):
    program = rig.home / "errno"
    source = "#include <errno.h>\nint main(void) { return errno; }"
    subprocess.run(["cc", "-xc", "-", "-o", program], input=source, text=True, check=True)
    rig.server(*LOCAL)
    assert run([program], rig.out, preloaded(rig)).returncode == 0
