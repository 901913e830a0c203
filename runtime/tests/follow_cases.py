"""Client.follow, and how a Python writer ends. test_python.py runs these in a process of their
own."""

import contextlib
import errno
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_cases import connect, frozen, python
from rig import PATIENCE_S, Rig, eventually
from signal_cases import interrupted, signalled

import dartio

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("follow"))
    rig.staging = rig.server()
    yield rig
    rig.close()


@pytest.fixture
def client(rig):
    with connect(rig, timeout=PATIENCE_S) as client:
        yield client


def writer_of(rig, series):
    return connect(rig, run=series, rank=0, ranks=1)


def write(writer, series, *steps):
    for step in steps:
        assert writer.open_step(series, step).commit().wait()


def is_in_a_call(thread):
    return sys._current_frames()[thread].f_code.co_name == "next_step"


def test_a_follower_waits_for_the_series_goes_on_after_a_timeout_and_ends_with_it(rig, client):
    steps = client.follow("live", timeout=0)
    with pytest.raises(TimeoutError, match="live"):
        next(steps)
    with ThreadPoolExecutor() as pool, writer_of(rig, "live") as writer:
        everything = pool.submit(list, client.follow("live"))
        write(writer, "live", 0)
        assert next(steps) == dartio.Step(number=0, writers=1)
        with pytest.raises(TimeoutError):
            next(steps)
        write(writer, "live", 10, 20)
        assert next(steps).number == 10
    assert everything.result() == [(0, 1), (10, 1), (20, 1)]
    assert [step.number for step in steps] == [20]
    assert list(client.follow("live", after=10)) == [(20, 1)]
    for arguments in {"after": -1}, {"after": 2**64 - 1}, {"timeout": float("nan")}:
        with pytest.raises(ValueError):
            client.follow("live", **arguments)


def test_missed_steps_are_named_and_the_follower_goes_on(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as rig:
        rig.server("--keep", 1)
        with writer_of(rig, "pruned") as writer:
            write(writer, "pruned", 1, 2, 3, 4)
        eventually(lambda: [path.name for path in rig.out.glob("pruned/[0-9]")] == ["4"])
        with connect(rig, follow_while=tmp_path / "absent") as client:
            steps = client.follow("pruned", after=1)
            with pytest.raises(dartio.MissedSteps) as caught:
                next(steps)
            for missed in caught.value, pickle.loads(pickle.dumps(caught.value)):
                assert (missed.errno, missed.after, missed.last) == (errno.EOVERFLOW, 1, 3)
            assert list(steps) == [(4, 1)]


def leave_a_block(writer, exception):
    with writer:
        raise exception


def close_finally(writer, exception):
    with contextlib.closing(writer):
        raise exception


def assert_end(client, series, has_died):
    """A finish is known at once, and a death only after some seconds."""
    steps = client.follow(series, timeout=0)
    assert next(steps) == (1, 1)
    with pytest.raises(TimeoutError if has_died else StopIteration):
        next(steps)


@pytest.mark.slow
def test_a_follower_gets_the_steps_of_a_writer_that_died_and_then_an_error(rig):
    writer = writer_of(rig, "died")
    writer.open_step("died", 1).commit()
    with pytest.raises(KeyError):
        leave_a_block(writer, KeyError())
    with connect(rig, timeout=16) as client:
        steps = client.follow("died")
        assert next(steps) == (1, 1)
        with pytest.raises(OSError, match="died") as caught:
            next(steps)
    assert caught.value.errno == errno.EOWNERDEAD


@pytest.mark.parametrize("leave", [leave_a_block, close_finally])
def test_a_writer_that_an_exception_ends_has_not_finished(rig, client, leave):
    endings = [(KeyError(), True), (SystemExit(3), True), (SystemExit(0), False)]
    for number, (exception, has_died) in enumerate(endings):
        series = f"{leave.__name__}{number}"
        writer = writer_of(rig, series)
        writer.open_step(series, 1).commit()
        with pytest.raises(type(exception)):
            leave(writer, exception)
        assert_end(client, series, has_died)


@pytest.mark.parametrize(("ending", "has_died"), [("1/0", True), ("pass", False)])
def test_nor_has_one_that_an_uncaught_exception_leaves_open(rig, client, ending, has_died):
    series = f"unclosed{has_died}"
    program = f"""import dartio
client = dartio.Client(run="{series}", rank=0, ranks=1)
client.open_step("{series}", 1).commit()
{ending}"""
    assert python(rig, "-c", program).returncode == has_died
    assert_end(client, series, has_died)


def test_ctrl_c_ends_a_wait_for_a_step_and_other_signals_do_not(rig, client):
    steps = client.follow("awaited")
    with interrupted(client):
        next(steps)
    with (
        writer_of(rig, "awaited") as writer,
        signalled(client, lambda: write(writer, "awaited", 5)),
    ):
        assert next(steps) == (5, 1)
    with signalled(client, client.close), pytest.raises(ValueError):
        next(client.follow("never"))


def test_closing_the_client_does_not_wait_for_a_follower(rig, client):
    with ThreadPoolExecutor(1) as pool, frozen(rig):
        thread = pool.submit(threading.get_ident).result()
        following = pool.submit(list, client.follow("never"))
        eventually(lambda: is_in_a_call(thread))
        client.close()
        with pytest.raises(ValueError, match="closed"):
            following.result()
