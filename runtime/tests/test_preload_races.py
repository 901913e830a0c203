"""Interception when one process's call falls within another's."""

import pytest
from intercepting import LOCAL, Gate, Program, noted
from rig import MIB, delivered


def test_a_read_that_a_truncation_overtakes_makes_up_no_zeros(rig):
    gate = Gate(rig)
    writer, reader = Program(rig), Program(rig)
    writer.do("f = os.open('held/a.ckpt', os.O_RDWR | os.O_CREAT); os.write(f, b'data')")
    reader.block_in("seen = os.read(os.open('held/a.ckpt', os.O_RDONLY), 9)")
    reader.process.freeze()
    writer.do("os.ftruncate(f, 2)")
    gate.open()
    writer.do("os.fsync(f)")
    reader.process.thaw()
    reader.finish()
    reader.do("assert seen in (b'data', b'da'), seen")


def test_an_append_follows_a_pending_truncation_while_another_process_syncs(rig):
    gate = Gate(rig)
    (rig.out / "log.ckpt").write_text("of the last run")
    first, second = Program(rig), Program(rig)
    first.do("Path('held/a.ckpt').write_text('busy'); f = open('log.ckpt', 'w')")
    first.block_in("os.fsync(f.fileno())")
    second.do(
        "f = open('log.ckpt', 'ab', 0); f.write(b'new')",
        "assert f.tell() == os.path.getsize('log.ckpt') == 3",
    )
    gate.open()
    second.do("assert Path('log.ckpt').read_bytes() == b'new'")


def test_an_append_that_exceeds_the_buffer_is_not_parted(rig):
    gate = Gate(rig)
    long, short = Program(rig), Program(rig)
    opening = "f = open('held/log.ckpt', 'ab', 0)"
    short.do(opening, "f.write(b'<')")
    long.block_in(f"{opening}; f.write(bytes({3 * MIB}))")
    short.start("f.write(b'>')")
    gate.open()
    assert (long.exit(), short.exit()) == (0, 0)
    assert (rig.out / "held/log.ckpt").read_bytes().strip(b"<>") == bytes(3 * MIB)


@pytest.mark.slow
def test_processes_create_and_remove_one_name_as_fast_as_they_can(rig):
    server = rig.server(*LOCAL)
    programs = [Program(rig) for _ in range(6)]
    for rank, program in enumerate(programs):
        program.do(
            f"own = open('{rank}.ckpt', 'wb', 0)",
            "def turn(): open('lock.ckpt', 'a').close(); own.write(b'x')",
        )
        program.start("for _ in range(3000): turn(); error_of(os.unlink, 'lock.ckpt')")
    assert [program.exit() for program in programs] == [0] * 6, server.log


def in_mid_creation(rig):
    """With few descriptors, the server keeps the program waiting there."""
    gate = Gate(rig, prefix=["prlimit", "--nofile=200"])
    busy, program = Program(rig), Program(rig)
    busy.do("Path('held/a.ckpt').write_text('busy')")
    busy.block_in("for i in range(20): open(f'{i}.ckpt', 'w').close()")
    program.block_in("f = open('log.ckpt', 'ab', 0); f.write(b'1')")
    return gate, program


def test_a_program_that_is_killed_while_it_creates_a_file_leaves_no_hidden_one(rig):
    gate, program = in_mid_creation(rig)
    program.process.crash()
    gate.open()
    assert gate.server.drain() == 0
    assert not list(rig.out.glob(".dartio-new-*"))


def test_a_file_that_is_being_created_when_the_server_stops_replaces_no_other(rig):
    gate, first = in_mid_creation(rig)
    second = Program(rig)
    first.process.freeze()
    second.block_in("f = open('log.ckpt', 'ab', 0); f.write(b'2')")
    gate.server.terminate()
    gate.open()
    second.finish()
    first.process.thaw()
    first.finish()
    assert delivered(rig.out)["log.ckpt"] == b"21"


def test_a_process_waits_while_the_servers_backlog_is_full(rig):
    small = 'echo 1 >/proc/sys/net/core/somaxconn && exec "$@"'
    own_network = ["unshare", "--map-root-user", "--net", "sh", "-c", small, "sh"]
    gate = Gate(rig, prefix=own_network)
    inside = ["nsenter", f"--target={gate.server.pid}", "--user", "--net", "--preserve-credentials"]
    programs = [Program(rig, inside) for _ in range(4)]
    for program in programs:
        program.do("pass")
    gate.server.freeze()
    for rank, program in enumerate(programs):
        program.block_in(f"Path('{rank}.ckpt').write_text('data')")
    gate.server.thaw()
    assert [program.exit() for program in programs] == [0] * 4
    assert [program.process.log for program in programs] == [""] * 4
    assert sum(int(line["bytes"]) for line in noted(rig, "closed")) == 16


@pytest.mark.parametrize(
    "make",
    [
        "os.mkdir('new.ckpt')",
        "os.symlink('held', 'new.ckpt')",
        "assert libc.freopen(b'new.ckpt', b'w', ctypes.c_void_p.in_dll(libc, 'stdin'))",
    ],
)
def test_a_name_that_one_process_waits_to_make_is_not_promised_to_another(rig, make):
    gate = Gate(rig)
    maker, rival = Program(rig), Program(rig)
    maker.load_libc()
    maker.do("Path('held/a.ckpt').write_text('busy')")
    gate.await_writes()
    maker.block_in(make)
    rival.block_in("assert error_of(open, 'new.ckpt', 'x') == 'EEXIST'")
    gate.open()
    maker.finish()
    rival.finish()


def test_a_name_that_one_process_waits_to_remove_is_renamed_only_if_it_is_there(rig):
    gate = Gate(rig)
    (rig.out / "draft").touch()
    remover, mover = Program(rig), Program(rig)
    remover.do("Path('held/a.ckpt').write_text('busy')")
    remover.block_in("error_of(os.unlink, 'draft')")
    mover.block_in("error_of(os.rename, 'draft', 'new.ckpt')")
    gate.open()
    assert (remover.exit(), mover.exit(), gate.server.drain()) == (0, 0, 0)
