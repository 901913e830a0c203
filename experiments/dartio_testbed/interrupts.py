"""Turns the signals that ask for an end into an exception, so that every clean-up runs."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def raise_on_signals() -> None:
    def interrupt(number: int, _frame: object) -> None:
        # An impatient second Ctrl-C must not cut the clean-up short.
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        raise Interrupted(number)

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds the signals back until the block ends."""
    # A signal mask would not do: numpy's threads would take the signal, and Python act on it.
    held: list[int] = []
    try:
        with recording(_SIGNALS, held):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def recording(numbers: Iterable[int], arrived: list[int]) -> Iterator[None]:
    """Within the block, each of these signals only adds its number to the list."""
    handlers = {n: signal.signal(n, lambda number, _: arrived.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
