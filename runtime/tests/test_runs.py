"""Runs that follow each other in one series, and series that are copied or cannot be written to."""

import errno
import os
import shutil
import subprocess

import pytest
from mishaps import Namespace, failing
from rig import delivered, eventually
from test_series import SIZE, SMALL_BLOCKS, faults, part, reborn, refusal, write_step

WRITERS = 10  # enough for a completion record


def write_steps(rig, client, run, steps, ranks=range(WRITERS)):
    """One process plays each rank in turn, rank 0 last."""
    for rank in sorted(ranks, reverse=True):
        reborn(rig, client, run=run, rank=rank, ranks=WRITERS)
        for step in steps:
            client.open_step("ckpt", step).write(part(f"{run}{step}", rank)).close()
    reborn(rig, client)


def steps_on_disk(rig):
    return sorted(int(path.name) for path in (rig.out / "ckpt").glob("[0-9]*"))


def test_a_restart_follows_the_run_that_went_back_once_it_has_completed_a_step(rig):
    server = rig.server("--keep", 2, *SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (10, 20, 30))
    write_steps(rig, client, "crashed", (21,), ranks=range(WRITERS - 1))
    assert client.latest_step("ckpt") == (30, WRITERS)
    write_steps(rig, client, "second", (21, 22, 23))
    assert client.latest_step("ckpt") == (23, WRITERS)
    assert client.latest_step("ckpt", at_most=22) == (22, WRITERS)
    assert client.read("ckpt/30/3", SIZE) == part("first30", 3)
    assert server.drain() == 0
    assert steps_on_disk(rig) == [22, 23, 30]
    assert faults(rig) == (0, {})


def test_a_rival_is_refused_and_a_relaunch_is_not(rig):
    for _ in range(2):
        rig.server("--join", "--keep", 1, *SMALL_BLOCKS)
    assert rig.run("dartio-server", "--contact", rig.contact, "--wait-ready", 2).returncode == 0
    first, second = rig.client(run="first"), rig.client(run="second")
    write_step(1, {0: first})
    with failing(errno.EBUSY, "ckpt: another run that is still alive"):
        second.open_step("ckpt", 5)
    second.open_step("other", 5).close().wait()
    assert (second.latest_step("ckpt"), steps_on_disk(rig)) == ((1, 1), [1])
    first.process.crash()
    write_step(5, {0: second})
    eventually(lambda: steps_on_disk(rig) == [5])


def test_a_run_is_still_seen_to_live_after_its_server_was_replaced(rig):
    server = rig.server()
    first = rig.client(run="first")
    write_step(1, {0: first})
    server.crash()
    rig.server()
    assert first.size("ckpt/1/0") == SIZE
    eventually(lambda: len(list(rig.out.glob(".dartio/holds/*.hold"))) > 0, "the new hold")
    assert refusal(rig.client(run="second").open_step, "ckpt", 2) == errno.EBUSY
    write_step(2, {0: first})


def test_a_run_keeps_its_series_when_that_is_moved_away_under_it(rig):
    rig.server(*SMALL_BLOCKS)
    first, second = rig.client(run="first"), rig.client(run="second")
    write_step(1, {0: first})
    (rig.out / "ckpt").rename(rig.out / "saved")
    write_step(2, {0: first})
    assert refusal(second.open_step, "ckpt", 50) == errno.EBUSY


def test_unnamed_serial_programs_are_runs_of_their_own(rig):
    rig.server(*SMALL_BLOCKS)
    first, second = rig.client(), rig.client()
    write_step(1, {0: first})
    second.open_step("other", 1).close().wait()
    assert refusal(second.open_step, "ckpt", 2) == errno.EBUSY


def test_keep_spares_a_file_that_took_a_place_in_a_large_step(rig):
    server = rig.server("--keep", 1, *SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (1,))
    record = rig.out / "ckpt/1/.dartio-complete"
    eventually(lambda: record.exists() and record.stat().st_size)
    (rig.out / "mine").write_bytes(bytes(SIZE))
    (rig.out / "mine").rename(rig.out / "ckpt/1/3")
    write_steps(rig, client, "second", (2,))
    assert server.drain() == 0
    assert [path.name for path in rig.out.glob("ckpt/1/[0-9]*")] == ["3"]


def test_a_fifo_under_a_hidden_name_holds_nobody_up(rig):
    rig.server(*SMALL_BLOCKS)
    client = rig.client()
    write_step(1, {0: client})
    os.mkfifo(rig.out / "ckpt/1/.dartio-complete")
    assert client.latest_step("ckpt") == (1, 1)


def test_the_log_shows_no_name_that_a_directory_hides(rig):
    rig.server()
    (rig.out / "private/open").mkdir(parents=True)
    (rig.out / "private").chmod(0o700)
    client = rig.client()
    for name in ("private/secret", "private/open/secret", "public/notice"):
        client.put(name, b"x").wait()
    log = [(path.stat().st_mode, path.read_bytes()) for path in rig.out.glob(".dartio/commits/*")]
    assert {mode & 0o777 for mode, records in log if b"secret" in records} == {0o600}
    public_mode = (rig.out / "public/notice").stat().st_mode
    assert {mode for mode, records in log if b"notice" in records} == {public_mode}


def test_the_ranks_of_a_restart_agree_although_a_step_is_completed_between_them(rig):
    rig.server("--keep", 1, *SMALL_BLOCKS)
    writer = rig.client(run="old")
    write_step(1, {0: writer})
    early, late = (rig.client(run="new", rank=rank, ranks=2) for rank in (0, 1))
    assert early.latest_step("ckpt") == (1, 1)
    write_step(2, {0: writer})
    assert late.latest_step("ckpt") == (1, 1)
    assert late.read("ckpt/1/0", SIZE) == part(1, 0)
    assert late.latest_step("ckpt") == (2, 1)  # one that polls sees what is new


def test_a_lone_rank_has_nobody_to_agree_with(rig):
    rig.server(*SMALL_BLOCKS)
    writer = rig.client(run="old")
    for step in (1, 2):
        write_step(step, {0: writer})
        assert rig.client(run="serial").latest_step("ckpt") == (step, 1)


def test_a_completion_record_does_not_outlive_a_change(rig):
    rig.server(*SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (1, 2, 3))
    records = [rig.out / f"ckpt/{step}/.dartio-complete" for step in (2, 3)]
    eventually(lambda: all(path.exists() and path.stat().st_size for path in records))
    assert client.latest_step("ckpt") == (3, WRITERS)
    write_steps(rig, client, "second", (3,), ranks=[4])
    assert client.latest_step("ckpt") == (2, WRITERS)
    (rig.out / "ckpt/2/7").unlink()
    assert client.latest_step("ckpt") == (1, WRITERS)


COPIES = {
    "cp": "cp -r {source}/ckpt {copy}/",
    "cp of the steps alone": "mkdir {copy}/ckpt && cp -r {source}/ckpt/* {copy}/ckpt",
    "tar": "tar -C {source} -c ckpt | tar -C {copy} -x",
}


@pytest.mark.parametrize("command", COPIES.values(), ids=COPIES)
def test_a_copied_series_restarts_and_goes_on(rig, command):
    server = rig.server(*SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (1, 9))
    write_steps(rig, client, "second", (2,))
    assert server.drain() == 0
    source = rig.out.rename(rig.home / "source")
    rig.out.mkdir()
    subprocess.run(command.format(source=source, copy=rig.out), shell=True, check=True)
    shutil.rmtree(source)

    server = rig.server("--keep", 1, *SMALL_BLOCKS)
    assert client.latest_step("ckpt") == (2, WRITERS)
    assert client.read("ckpt/2/9", SIZE) == part("second2", 9)
    reborn(rig, client, run="third")
    write_step(3, {0: client})
    assert client.latest_step("ckpt") == (3, 1)
    assert server.drain() == 0
    assert steps_on_disk(rig) == [3, 9]
    assert faults(rig) == (0, {})


def test_a_new_run_outranks_copied_steps_although_the_highest_is_in_doubt(rig):
    server = rig.server(*SMALL_BLOCKS)
    client = rig.client()
    for run, step in (("first", 10), ("second", 20), ("third", 30), ("third", 40), ("third", 50)):
        write_step(step, {0: reborn(rig, client, run=run)})
    assert server.drain() == 0
    shutil.rmtree(rig.out / "ckpt/.dartio-runs")
    for manifest in rig.out.glob("ckpt/50/*.manifest"):
        manifest.unlink()
    server = rig.server("--keep", 2, *SMALL_BLOCKS)
    write_step(21, {0: reborn(rig, client, run="fourth")})
    assert client.latest_step("ckpt", at_most=49) == (21, 1)
    assert server.drain() == 0
    assert 21 in steps_on_disk(rig)


def test_the_ranks_of_a_restart_from_copied_steps_never_disagree_in_silence(rig):
    rig.server(*SMALL_BLOCKS)
    write_steps(rig, rig.client(), "first", (10, 20))
    shutil.rmtree(rig.out / "ckpt/.dartio-runs")
    early, late = (rig.client(run="new", rank=rank, ranks=2) for rank in (0, 1))
    assert early.latest_step("ckpt") == (20, WRITERS)
    write_step(20, {0: early})
    assert refusal(late.latest_step, "ckpt") == errno.ESTALE


@pytest.mark.parametrize("left_behind", [(), (".dartio-complete",)], ids=["all", "no record"])
def test_a_copy_that_was_cut_short_is_not_taken_for_complete(rig, left_behind):
    server = rig.server(*SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (1, 2))
    assert server.drain() == 0
    source = rig.out.rename(rig.home / "source")
    shutil.copytree(source, rig.out, ignore=shutil.ignore_patterns(*left_behind))

    os.truncate(rig.out / "ckpt/2/5", SIZE // 2)
    rig.server(*SMALL_BLOCKS)
    assert client.latest_step("ckpt") == (1, WRITERS)


def test_a_read_only_destination_serves_a_restart_and_takes_files_once_it_can(rig):
    server = rig.server(*SMALL_BLOCKS)
    client = rig.client()
    write_steps(rig, client, "first", (1,))
    client.put("plain", b"data").wait()
    client.finalize()
    assert server.drain() == 0
    host = Namespace(rig)
    host.run(f"mount --bind -o ro {rig.out} {rig.out}")
    server = rig.server("--keep", 1, prefix=host.prefix)
    client = rig.client(host.prefix, run="second", rank=0, ranks=2)
    assert client.latest_step("ckpt") == (1, WRITERS)
    assert client.read("ckpt/1/3", SIZE) == part("first1", 3)
    assert client.read("plain", 4) == b"data"
    assert "can only be read" in server.log
    assert refusal(client.open_step, "ckpt", 2) == errno.EROFS
    with failing(errno.EROFS, "new: cannot create the file .*Read-only file system"):
        client.put("new", b"x").wait()
    host.run(f"mount -o remount,bind,rw {rig.out}")
    client.put("new", b"x").wait()
    assert delivered(rig.out)["new"] == b"x"
