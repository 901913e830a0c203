"""Interception when a process, a server or a write fails."""

import signal

import pytest
from intercepting import LOCAL, Gate, Program, noted
from mishaps import failing_once
from rig import PATIENCE_S, delivered, eventually

CHECKPOINT = (
    "f = os.open('held/data.ckpt', os.O_RDWR | os.O_CREAT); os.write(f, b'data')",
    "open('done.ckpt', 'x').close(); os.unlink('old.ckpt')",
)
BEFORE = {"old.ckpt": b"old", "held/data.ckpt": b""}
AFTER = {"done.ckpt": b"", "held/data.ckpt": b"data"}


def checkpointing(rig, **options):
    (rig.out / "old.ckpt").write_text("old")
    program = Program(rig, **options)
    program.do(*CHECKPOINT)
    return program


def second_node(rig):
    """Returns its server, and the options of its programs."""
    contact = rig.home / "second.contact"
    flags = (*LOCAL, "--dir", rig.out, "--order-with", rig.home / "order")
    return rig.daemon("dartio-server", contact, *flags), {"contact": contact}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_all_that_a_killed_program_wrote_lands(rig, number):
    gate = Gate(rig)
    program = checkpointing(rig)
    program.block_in("open('unmatched', 'w')")
    program.process.send_signal(number)
    assert program.process.wait(PATIENCE_S) == -number
    assert delivered(rig.out) == BEFORE
    gate.open()
    assert gate.server.drain() == 0
    assert delivered(rig.out) == AFTER
    assert not list(rig.home.glob("*.cache"))


@pytest.mark.parametrize("call", ["pwrite", "fsync"])
def test_a_write_that_fails_later_fails_the_next_call_and_stops_the_job(rig, call):
    server = rig.server(*LOCAL, prefix=failing_once(call, ".bad"))
    (rig.out / "old.ckpt").write_text("old")
    program, script = Program(rig, glob="*.bad:*.ckpt"), Program(rig)
    program.do("f = os.open('a.bad', os.O_RDWR | os.O_CREAT); os.write(f, b'data')")
    eventually(lambda: rig.status()["streams_failed"], "the failure")
    for next_call in ("os.write, f, b'x'", "os.pread, f, 1, 0", "os.fsync, f", "os.close, f"):
        program.do(f"assert error_of({next_call}) == 'EIO'")
    script.do(
        "assert error_of(open, 'done', 'w') == error_of(os.unlink, 'old.ckpt') == 'EIO'",
        "assert Path('old.ckpt').read_text() == 'old'",
    )
    assert (program.exit(), server.drain()) == (1, 1)
    assert f"{rig.out}/a.bad was not saved: Input/output error" in server.log
    assert set(delivered(rig.out)) == {"a.bad", "old.ckpt"}


def test_a_failure_drops_what_was_to_follow_and_leaves_no_hidden_file(rig):
    gate = Gate(rig)
    program = checkpointing(rig)
    program.do("open('later.ckpt', 'x').close()")
    (rig.out / "done.ckpt").write_text("made outside the job")
    gate.open()
    assert (program.exit(), gate.server.drain()) == (1, 1)
    assert "done.ckpt was not saved: File exists" in gate.server.log
    assert sorted(path.name for path in rig.out.iterdir()) == [
        ".dartio",
        "done.ckpt",
        "held",
        "old.ckpt",
    ]
    assert (rig.out / "done.ckpt").read_text() == "made outside the job"


def test_after_its_server_is_killed_no_process_can_leave_a_false_marker(rig):
    gate = Gate(rig)
    program = checkpointing(rig)
    gate.server.crash()
    for process in (program, Program(rig)):
        process.do("assert error_of(open, 'done', 'w') == error_of(os.unlink, 'old.ckpt') == 'EIO'")
    assert program.exit() == 1
    assert "has gone with changes pending" in program.process.log
    assert delivered(rig.out) == BEFORE


def test_a_server_that_stands_still_times_out_but_a_slow_file_system_does_not(rig):
    gate = Gate(rig)
    program = checkpointing(rig, timeout="1s")
    program.block_in("assert error_of(os.fsync, f) == 'EIO'")
    waits = program.process.figure("voluntary_ctxt_switches")
    eventually(
        lambda: program.process.figure("voluntary_ctxt_switches") > waits + 30, "2 s to pass"
    )
    assert program.process.log == ""
    gate.server.freeze()
    program.finish()
    assert "does not answer" in program.process.log


@pytest.mark.parametrize("end", ["drain", "crash"])
def test_a_program_goes_on_directly_when_an_idle_server_ends(rig, end):
    server = rig.server(*LOCAL)
    program = Program(rig)
    program.do("f = open('a.ckpt', 'wb', 0); f.write(b'a'); os.fsync(f.fileno())")
    getattr(server, end)()
    program.do("f.write(b'b'); open('done', 'w').close()")
    assert program.exit() == 0
    assert delivered(rig.out) == {"a.ckpt": b"ab", "done": b""}
    assert [line["reason"] for line in noted(rig, "direct")] == ["the server has stopped"]


def test_a_marker_on_one_node_waits_for_data_on_another(rig):
    gate = Gate(rig, "--order-with", rig.home / "order")
    follower, there = second_node(rig)
    (rig.out / "old.ckpt").write_text("old")
    writer, marker = Program(rig), Program(rig, **there)
    writer.do(CHECKPOINT[0])
    marker.do(CHECKPOINT[1], "assert os.path.getsize('held/data.ckpt') == 4")
    writer.block_in("assert os.path.exists('done.ckpt')")
    assert delivered(rig.out) == BEFORE
    gate.open()
    writer.finish()
    assert (marker.exit(), follower.drain(), gate.server.drain()) == (0, 0, 0)
    assert delivered(rig.out) == AFTER
    assert not (rig.home / "order").exists()


def test_a_file_keeps_the_time_of_its_last_write_when_an_earlier_one_lands_later(rig):
    gate = Gate(rig, "--order-with", rig.home / "order")
    _, there = second_node(rig)
    slow, fast = Program(rig), Program(rig, **there)
    shared, clock = rig.out / "held/all.ckpt", rig.home / "clock"
    opening = "f = os.open('held/all.ckpt', os.O_RDWR | os.O_CREAT)"
    slow.do(opening, "os.pwrite(f, bytes(100_000), 0)")
    clock.touch()
    first_ns = clock.stat().st_mtime_ns
    eventually(lambda: clock.touch() or clock.stat().st_mtime_ns > first_ns, "the next tick")
    fast.do(opening, "os.pwrite(f, bytes(100_000), 100_000); last = os.fstat(f).st_mtime_ns")
    eventually(lambda: shared.stat().st_size, "the second write")
    gate.open()
    fast.do("os.fsync(f); assert os.fstat(f).st_mtime_ns == last")


@pytest.mark.parametrize("holder_leads", [True, False])
def test_a_marker_is_dropped_when_the_node_with_the_data_dies(rig, holder_leads):
    other = None if holder_leads else second_node(rig)
    gate = Gate(rig, "--order-with", rig.home / "order")
    survivor, there = other or second_node(rig)
    (rig.out / "old.ckpt").write_text("old")
    writer, marker = Program(rig), Program(rig, **there)
    writer.do(CHECKPOINT[0])
    marker.do(CHECKPOINT[1])
    gate.server.crash()
    marker.do("assert error_of(open, 'done', 'w') == 'EIO'")
    assert (marker.exit(), survivor.drain()) == (1, 1)
    assert delivered(rig.out) == BEFORE


@pytest.mark.parametrize(
    "start",
    [
        "error_of(subprocess.run, mover)",
        "error_of(lambda: subprocess.run(mover, preexec_fn=int))",
        "error_of(lambda: os.waitpid(os.posix_spawn(mover[0], mover, {}), 0))",
        "error_of(os.execv, mover[0], mover)",
    ],
)
def test_a_process_whose_data_was_lost_starts_no_program_that_could_publish_it(rig, start):
    rig.server(*LOCAL, prefix=failing_once("pwrite", ".ckpt"))
    (rig.out / "good").write_text("old")
    program = Program(rig)
    program.load_libc()
    program.do(
        "import subprocess; os.environ.pop('LD_PRELOAD'); mover = ['/bin/mv', 'a.ckpt', 'good']",
        "f = os.open('a.ckpt', os.O_RDWR | os.O_CREAT); os.write(f, b'data')",
        f"assert {start} == 'EIO'",
        "assert os.system(' '.join(mover)) == libc.syncfs(f) == -1",
    )
    assert program.exit() == 1
    assert delivered(rig.out) == {"a.ckpt": b"", "good": b"old"}
