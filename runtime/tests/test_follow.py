"""dart_next_step, with real daemons: order, endings, restarts, and what --keep holds."""

import errno
import random
import shutil
import threading

import pytest
from mishaps import Namespace, failing, strace
from rig import BEFORE_FIRST, LIVE_STATE, MIB, DartError, eventually
from test_runs import WRITERS, steps_on_disk
from test_series import SIZE, SMALL_BLOCKS, part, reborn, write_step

IMPATIENT = {"timeout": "8s"}  # takes a run for dead after the least time, which is 4 s


def team(rig, count, run="first", **options):
    return {rank: rig.client(run=run, rank=rank, ranks=count, **options) for rank in range(count)}


def cursors(rig):
    """The lowest step that each place on disk holds."""
    return sorted(int(path.name.split("-")[1], 16) for path in rig.out.glob(".dartio/cursors/*"))


def has_none_yet(follower, after, series="ckpt"):
    with failing(errno.EAGAIN, "not complete yet"):
        follower.next_step(series, after, seconds=0)
    return True


def follow(follower, after=BEFORE_FIRST, read=lambda step: None):
    """What it is told until the end: steps, the last of each gap as a text, and the ending."""
    told = []
    while True:
        try:
            after, _ = follower.next_step("ckpt", after)
        except DartError as error:
            if error.errno != errno.EOVERFLOW:
                return [*told, errno.errorcode[error.errno]]
            after = follower.last_missed()
            told.append(f"missed {after}")
        else:
            read(after)
            told.append(after)


def await_pruning(rig, *left):
    eventually(lambda: steps_on_disk(rig) == list(left), f"only steps {left} to be left")


@pytest.fixture(params=["tcp", "local", "receiver", "another server"])
def contacts(rig, request):
    """The options of a follower."""
    if request.param == "receiver":
        rig.receiver()
        rig.relay(*SMALL_BLOCKS)
        return {}
    rig.server("--provider", "local" if request.param == "local" else "tcp", *SMALL_BLOCKS)
    if request.param != "another server":
        return {}
    rig.daemon("dartio-server", rig.home / "other.contact", "--dir", rig.out)
    return {"contact": rig.home / "other.contact"}


def test_it_sleeps_until_each_step_is_complete_and_ends_with_the_run(rig, contacts):
    follower, writers = rig.client(**contacts), team(rig, 2)
    after = BEFORE_FIRST
    for step in (0, 10, 25):
        write_step(step, {1: writers[1]} if step else {})
        assert has_none_yet(follower, after)
        follower.ask_next_step("ckpt", after, seconds=-1)
        write_step(step, {0: writers[0]} if step else writers)
        assert follower.step_found() == (step, 2)
        assert follower.read(f"ckpt/{step}/1", SIZE) == part(step, 1)
        after = step
    follower.ask_next_step("ckpt", after)
    writers[0].finalize()
    with failing(errno.ENOENT, "ckpt: its run has finalized"):
        follower.step_found()
    assert follow(follower, after=3) == [10, 25, "ENOENT"]


def test_a_step_that_overtakes_another_waits_for_it(rig):
    rig.server()
    follower, writer = rig.client(), rig.client()
    for after, (slow, quick) in [(BEFORE_FIRST, (10, 20)), (20, (30, 40))]:
        late = writer.open_step("ckpt", slow)
        write_step(quick, {0: writer})
        assert has_none_yet(follower, after)
        late.close().wait()
        assert follower.next_step("ckpt", after, seconds=0) == (slow, 1)
        assert follower.next_step("ckpt", slow, seconds=0) == (quick, 1)


def test_the_end_waits_for_the_other_ranks_last_parts(rig):
    rig.server()
    follower, writers = rig.client(), team(rig, 2)
    write_step(1, {0: writers[0]})
    writers[0].finalize()
    assert has_none_yet(follower, BEFORE_FIRST)
    write_step(1, {1: writers[1]})
    assert follow(follower) == [1, "ENOENT"]


def test_a_step_that_a_rank_aborts_is_no_step(rig):
    rig.server()
    writers = team(rig, 2)
    write_step(1, writers)
    write_step(2, {0: writers[0]})
    writers[1].open_step("ckpt", 2).write(b"unwanted").abort()
    write_step(3, writers)
    writers[0].open_step("ckpt", 4).abort()
    writers[0].finalize()
    assert follow(rig.client()) == [1, 3, "ENOENT"]


def test_a_step_that_fails_after_it_was_overtaken_is_missed_once_the_writers_know(rig):
    rig.server()
    follower, writer = rig.client(), rig.client()
    write_step(1, {0: writer})
    doomed = writer.open_step("ckpt", 2)
    write_step(3, {0: writer})
    assert has_none_yet(follower, 1)
    (rig.out / "ckpt/2/0/obstacle").mkdir(parents=True)
    with pytest.raises(DartError):
        doomed.close().wait()
    shutil.rmtree(rig.out / "ckpt/2")
    write_step(4, {0: writer})
    with failing(errno.EOVERFLOW, "missed the steps after 1 up to 2"):
        follower.next_step("ckpt", 1)
    assert follower.next_step("ckpt", follower.last_missed()) == (3, 1)


def test_steps_with_a_completion_record_are_followed_alike(rig):
    rig.server(*SMALL_BLOCKS)
    client = rig.client()
    for rank in reversed(range(WRITERS)):
        reborn(rig, client, run="first", rank=rank, ranks=WRITERS)
        for step in (10, 20, 30):
            write_step(step, {rank: client})
    reborn(rig, client)
    eventually(lambda: len(list(rig.out.glob("ckpt/*/.dartio-complete"))) == 3)
    assert client.next_step("ckpt") == (10, WRITERS)
    shutil.rmtree(rig.out / "ckpt/20")
    assert follow(client) == [10, "missed 20", 30, "ENOENT"]


@pytest.mark.slow
def test_writers_that_die_are_told_from_writers_that_pause(rig):
    rig.server()
    series = ("killed", "failed", "left open", "one rank killed")
    writers = {name: team(rig, 2, run=name) for name in (*series, "paused")}
    for name, ranks in writers.items():
        for writer in ranks.values():
            writer.open_step(name, 1).close().wait()
    for writer in writers["killed"].values():
        writer.process.crash()
    writers["failed"][0].call("mark_failed")
    writers["left open"][0].open_step("left open", 2)
    writers["one rank killed"][0].open_step("one rank killed", 2).close()
    writers["one rank killed"][1].process.crash()
    with failing(errno.EBADFD, "still open"):
        writers["left open"][0].finalize()
    for name, rank in [("failed", 0), ("failed", 1), ("left open", 1), ("one rank killed", 0)]:
        writers[name][rank].finalize()

    followers = {name: rig.client(**IMPATIENT) for name in ("paused", *series)}
    for name, follower in followers.items():
        assert follower.next_step(name) == (1, 2)
        follower.ask_next_step(name, 1)
    for name in series:
        with failing(errno.EOWNERDEAD, f"{name}: its run has died"):
            followers[name].step_found()
    for writer in writers["paused"].values():
        writer.open_step("paused", 2).close()
    assert followers["paused"].step_found() == (2, 2)


def test_it_goes_on_into_a_later_run_and_leaves_out_what_that_abandoned(rig):
    rig.server()
    follower, writer = rig.client(), rig.client(run="first")
    for step in (10, 20, 30):
        write_step(step, {0: writer})
    reborn(rig, writer, run="second")
    first_part = writer.open_step("ckpt", 15)
    assert has_none_yet(follower, 10)
    first_part.close().wait()
    write_step(25, {0: writer})
    writer.finalize()
    assert follow(follower) == [10, 15, 25, "ENOENT"]


def test_a_run_that_went_back_and_completed_nothing_abandons_nothing(rig):
    rig.server()
    writer = rig.client(run="first")
    for step in (10, 20):
        write_step(step, {0: writer})
    reborn(rig, writer, run="second").open_step("ckpt", 15).abort()
    write_step(30, {0: reborn(rig, writer, run="third")})
    writer.finalize()
    assert follow(rig.client()) == [10, 20, 30, "ENOENT"]


def test_the_end_of_such_a_run_does_not_hide_the_steps_that_it_left_in_force(rig):
    rig.server()
    follower, writer = rig.client(follow_while="gone"), rig.client(run="first")
    for step in (10, 20):
        write_step(step, {0: writer})
    writer.finalize()
    second = team(rig, 2, run="second")
    for rank in second.values():
        rank.open_step("ckpt", 15).abort()
    second[0].finalize()
    assert has_none_yet(follower, 10)
    second[1].finalize()
    assert follow(follower, after=10) == [20, "ENOENT"]


@pytest.mark.parametrize("first_step", ["aborted", "removed"])
def test_a_run_abandons_steps_by_completing_any_of_its_own(rig, first_step):
    rig.server()
    writer = rig.client(run="first")
    for step in (10, 20, 30):
        write_step(step, {0: writer})
    first_part = reborn(rig, writer, run="second").open_step("ckpt", 15)
    if first_step == "aborted":
        first_part.abort()
    else:
        first_part.close().wait()
        shutil.rmtree(rig.out / "ckpt/15")
    write_step(25, {0: writer})
    write_step(40, {0: reborn(rig, writer, run="third")})
    writer.finalize()
    missed = ["missed 15"] if first_step == "removed" else []
    assert follow(rig.client()) == [10, *missed, 25, 40, "ENOENT"]


def test_while_a_file_exists_the_end_of_a_run_is_not_the_end(rig):
    rig.server()
    (running := rig.home / "running").touch()
    follower, writer = rig.client(follow_while="running"), rig.client()
    write_step(1, {0: writer})
    reborn(rig, writer)
    assert has_none_yet(follower, 1)
    write_step(2, {0: writer})
    writer.finalize()
    assert follower.next_step("ckpt", 1) == (2, 1)
    follower.ask_next_step("ckpt", 2)
    running.unlink()
    with failing(errno.ENOENT, "finalized"):
        follower.step_found()


def test_once_that_file_has_gone_nobody_is_waited_for(rig):
    rig.server()
    follower, writer = rig.client(follow_while="gone", timeout="1h"), rig.client()
    assert follow(follower) == ["EOWNERDEAD"]
    write_step(1, {0: writer})
    assert has_none_yet(follower, 1)
    writer.process.crash()
    assert follow(follower) == [1, "EOWNERDEAD"]


@pytest.mark.parametrize("way", ["cp", "cp of the steps", "dartio-copy"])
def test_a_copy_of_a_series_ends_after_its_last_step(rig, way):
    server = rig.server()
    writer = rig.client()
    for step in (1, 2):
        write_step(step, {0: writer})
    writer.finalize()
    assert server.drain() == 0
    original = rig.out.rename(rig.home / "original")
    if way == "dartio-copy":
        receiver = rig.receiver()
        assert (
            rig.run("dartio-copy", "--to", rig.receiver_contact, original / "ckpt").returncode == 0
        )
        assert receiver.drain() == 0
    else:
        left_out = LIVE_STATE if way == "cp" else shutil.ignore_patterns(".dartio-runs")
        shutil.copytree(original / "ckpt", rig.out / "ckpt", ignore=left_out)
    rig.server()
    assert follow(rig.client()) == [1, 2, "ENOENT"]


def test_a_daemon_that_cannot_write_tells_live_writers_from_dead_ones(rig):
    rig.server()
    writer = rig.client()
    write_step(1, {0: writer})
    box = Namespace(rig)
    box.run(f"mount --bind -o ro {rig.out} {rig.out}")
    contact = rig.home / "own.contact"
    rig.daemon("dartio-server", contact, "--dir", rig.out, prefix=box.prefix)
    follower = rig.client(box.prefix, contact=contact, follow_while="gone")
    assert has_none_yet(follower, 1) and not cursors(rig)
    write_step(2, {0: writer})
    writer.process.crash()
    assert follow(follower) == [1, 2, "EOWNERDEAD"]


def test_a_step_in_doubt_is_not_passed_over(rig):
    rig.server()
    writer = rig.client()
    for step in (1, 2, 3):
        write_step(step, {0: writer})
    for manifest in rig.out.glob("ckpt/2/.dartio-*.manifest"):
        manifest.unlink()
    with failing(errno.ENODATA, "step 2 may be complete"):
        writer.next_step("ckpt", 1)
    assert writer.next_step("ckpt", 2) == (3, 1)


def test_what_cannot_be_followed_is_not_taken_for_an_end(rig):
    rig.server("--discard")
    follower = rig.client()
    with failing(errno.EIO, "keeps nothing"):
        follower.next_step("ckpt")
    with failing(errno.EINVAL, "not a number"):
        follower.next_step("ckpt", seconds="nan")
    with failing(errno.EINVAL, r"\.\./ckpt"):
        follower.next_step("../ckpt")


def test_without_a_server_it_has_none_yet_until_the_timeout(rig):
    server = rig.server()
    follower = rig.client(timeout="1s")
    assert has_none_yet(follower, 1)
    server.crash()
    outcomes = []

    def has_timed_out():
        with pytest.raises(DartError) as failure:
            follower.next_step("ckpt", 1, seconds=0.01)
        outcomes.append(failure.value.errno)
        return outcomes[-1] != errno.EAGAIN

    eventually(has_timed_out)
    assert outcomes[-1] == errno.ETIMEDOUT


@pytest.mark.slow
def test_a_server_that_hangs_does_not_hold_up_a_call_whose_time_is_up(rig):
    server = rig.server()
    follower, writer = rig.client(timeout="1h"), rig.client()
    write_step(1, {0: writer})
    server.freeze()
    assert has_none_yet(follower, BEFORE_FIRST)
    server.thaw()
    assert follower.next_step("ckpt") == (1, 1)


# --keep


def test_keep_holds_every_step_for_a_slow_follower_and_then_lets_go(rig):
    rig.server("--keep", 2, *SMALL_BLOCKS)
    follower, writers = rig.client(), team(rig, 2)
    assert has_none_yet(follower, BEFORE_FIRST)
    for step in range(10):
        write_step(step, writers)
    writers[0].finalize()

    def read(step):
        await_pruning(rig, *range(min(step, 8), 10))
        assert follower.read(f"ckpt/{step}/1", SIZE) == part(step, 1)

    assert follow(follower, read=read) == [*range(10), "ENOENT"]


def test_past_the_bound_the_follower_is_told_what_it_missed(rig):
    rig.server("--keep", 1)
    follower, writer = rig.client(), rig.client()
    assert has_none_yet(follower, BEFORE_FIRST)
    for step in range(70):
        write_step(step, {0: writer})
    writer.finalize()
    await_pruning(rig, *range(64), 69)
    assert follow(follower) == [*range(64), "missed 68", 69, "ENOENT"]


def test_a_follower_that_comes_late_is_told_even_of_the_last_runs_steps(rig):
    rig.server("--keep", 1)
    writer = rig.client()
    for step in (10, 20):
        write_step(step, {0: writer})
    write_step(30, {0: reborn(rig, writer)})
    writer.finalize()
    await_pruning(rig, 30)
    follower = rig.client()
    assert follow(follower, after=10) == ["missed 20", 30, "ENOENT"]
    assert follow(follower, after=20) == follow(follower) == [30, "ENOENT"]


def test_a_miss_is_told_although_a_later_run_went_back_among_the_missing_steps(rig):
    rig.server("--keep", 1)
    writer = rig.client()
    for step in (10, 20, 30):
        write_step(step, {0: writer})
    await_pruning(rig, 30)
    write_step(15, {0: reborn(rig, writer)})
    writer.finalize()
    assert follow(rig.client(), after=5) == ["missed 14", 15, "ENOENT"]


@pytest.mark.parametrize("provider", ["tcp", "local"])
def test_a_dead_follower_holds_nothing(rig, provider):
    server = rig.server("--keep", 1, "--provider", provider)
    (follower, finished), writer = rig.clients(2), rig.client()
    assert has_none_yet(follower, BEFORE_FIRST) and has_none_yet(finished, 0)
    for step in range(3):
        write_step(step, {0: writer})
    assert (cursors(rig), steps_on_disk(rig)) == ([0, 1], [0, 1, 2])
    follower.process.crash()
    await_pruning(rig, 1, 2)
    finished.finalize()
    eventually(lambda: not cursors(rig))
    assert server.drain() == 0
    assert steps_on_disk(rig) == [2]


def test_a_daemon_can_hold_steps_for_a_follower_that_has_yet_to_begin(rig):
    server = rig.server("--keep", 1, "--await-followers", "1h")
    writer = rig.client()
    for step in range(66):
        write_step(step, {0: writer})
    await_pruning(rig, *range(64), 65)
    assert server.drain() == 0
    assert steps_on_disk(rig) == [65]


def test_nothing_is_held_on_a_disk_that_the_simulation_needs(rig):
    box = Namespace(rig)
    rig.out.mkdir()
    box.run(f"mount -t tmpfs -o size=8m none {rig.out}")
    rig.server("--keep", 1, prefix=box.prefix)
    follower, writer = rig.client(box.prefix), rig.client(box.prefix)
    assert has_none_yet(follower, BEFORE_FIRST)
    for step in range(12):
        writer.open_step("ckpt", step).write(bytes(MIB)).close().wait()
        eventually(lambda: len(list(box.path(rig.out).glob("ckpt/[0-9]*"))) <= 4)


@pytest.mark.slow
def test_a_busy_follower_keeps_its_hold_and_a_stopped_one_loses_it(rig):
    rig.server("--keep", 1)
    stopped, busy, writer = rig.clients(3)
    assert has_none_yet(busy, 1) and has_none_yet(stopped, BEFORE_FIRST)
    stopped.process.freeze()
    for step in range(5):
        write_step(step, {0: writer})
    writer.finalize()
    await_pruning(rig, 2, 3, 4)
    assert follow(busy, after=1) == [2, 3, 4, "ENOENT"]


@pytest.mark.parametrize("ending", ["crash", "drain"])
def test_a_hold_outlives_the_followers_server(rig, ending):
    rig.server("--keep", 1)
    own = rig.daemon("dartio-server", rig.home / "own.contact", "--dir", rig.out, "--keep", 1)
    follower, writer = rig.client(contact="own.contact"), rig.client()
    write_step(0, {0: writer})
    assert follower.next_step("ckpt") == (0, 1) and has_none_yet(follower, 0)
    getattr(own, ending)()
    for step in range(1, 4):
        write_step(step, {0: writer})
    writer.finalize()
    await_pruning(rig, 1, 2, 3)
    rig.daemon("dartio-server", rig.home / "own.contact", "--dir", rig.out)
    assert follow(follower, after=0) == [1, 2, 3, "ENOENT"]


# Restarts, and many followers


@pytest.mark.parametrize("victim", ["tcp", "local", "relay", "receiver"])
def test_it_gets_every_step_in_order_through_kills(rig, victim):
    steps, chance = range(0, 200, 5), random.Random(victim)
    starters = {
        "tcp": lambda: rig.server("--keep", 2, *SMALL_BLOCKS),
        "local": lambda: rig.server("--keep", 2, "--provider", "local", *SMALL_BLOCKS),
        "receiver": lambda: rig.receiver("--keep", 2),
        "relay": lambda: rig.relay(*SMALL_BLOCKS),
    }
    needed = ("receiver", "relay") if victim in ("receiver", "relay") else (victim,)
    daemon = {name: starters[name]() for name in needed}[victim]
    follower, writers = rig.client(), team(rig, 3)
    assert has_none_yet(follower, BEFORE_FIRST)
    told, wrong = [], []

    def read(step):
        rank = step % 3
        if follower.read(f"ckpt/{step}/{rank}", SIZE) != part(step, rank):
            wrong.append(step)

    analysis = threading.Thread(target=lambda: told.extend(follow(follower, read=read)))
    analysis.start()
    kills = chance.sample(steps, 5)
    for step in steps:
        parts = [
            writer.open_step("ckpt", step).write(part(step, rank)).close()
            for rank, writer in writers.items()
        ]
        if step in kills:
            daemon.crash()
            daemon = starters[victim]()
        if chance.random() < 0.3:
            chance.choice(parts).wait()
    for writer in writers.values():
        writer.finalize()
    analysis.join()
    assert (told, wrong) == ([*steps, "ENOENT"], [])


def test_ranks_that_follow_together_share_a_cursor_and_hold_up_no_read(rig):
    rig.server("--provider", "local")
    followers, writer = rig.clients(70, buffer="64KiB"), rig.client()
    write_step(1, {0: writer})
    for follower in followers:
        assert has_none_yet(follower, 1)
        follower.ask_next_step("ckpt", 1)
    assert cursors(rig) == [2]
    assert writer.read("ckpt/1/0", SIZE) == part(1, 0)
    write_step(2, {0: writer})
    assert {follower.step_found() for follower in followers} == {(2, 1)}


def test_catching_up_does_not_list_the_series_for_each_step(rig):
    server = rig.server()
    writer = rig.client()
    for step in range(50):
        writer.open_step("ckpt", step).close()
    writer.finalize()
    assert server.drain() == 0
    server = rig.server(prefix=strace(rig, "getdents64"))
    assert follow(rig.client()) == [*range(50), "ENOENT"]
    assert server.drain() == 0
    listings = (rig.home / "trace").read_text().count("/ckpt>")
    assert 0 < listings < 25
