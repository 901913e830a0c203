from types import SimpleNamespace

import pytest

from dartio_testbed import terminal


@pytest.mark.parametrize(
    ("step_s", "lines"),
    [
        (1, []),
        (20, ["[b]x: step 2/5, about 60 s left", "[b]x: step 4/5, about 20 s left"]),
        (3600, ["[b]x: step 1/5, about 4 h left", "[b]x: step 2/5, about 3 h left"]),
    ],
)
def test_a_pipe_is_told_the_time_left_of_a_long_run(monkeypatch, capsys, step_s, lines):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(terminal, "time", clock)
    with terminal.ProgressBar("[b]x", 5) as bar:
        for step in range(6):
            clock.monotonic = lambda step=step: step * step_s
            bar.show("simulating", step)
    printed = capsys.readouterr()
    assert (printed.out, printed.err.splitlines()[:2]) == ("", lines)
