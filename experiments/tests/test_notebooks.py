"""The Python API: its page's examples, and that it gives what the commands do."""

import doctest
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dartio_testbed import api

PAGE = Path(__file__).parents[2] / "docs/reference/notebooks.md"


@pytest.mark.slow
def test_the_examples_in_the_manual():
    failed, tried = doctest.testfile(str(PAGE), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert tried and not failed


def test_a_run_is_that_of_the_command(run):
    run("simulate", "gtc-laptop", clients=3)
    ours = api.simulate(api.load("gtc-laptop", {"clients": 3}))
    assert list(Path().iterdir()) == [Path("out")]
    del ours.clients["wait_s"]  # the user's to change
    ours.save("saved")
    for file in Path("out").iterdir():
        assert Path("saved", file.name).read_bytes() == file.read_bytes()
    assert api.read("out").summary.equals(ours.summary)


@pytest.mark.slow
def test_a_sweep_is_that_of_the_command(dartio):
    dartio("sweep", "gtc-laptop", "--vary", "staging.buffers=8,16", "-o", "out")
    study = api.sweep("gtc-laptop", {"staging.buffers": np.array([8, 16])})
    study.save("saved")
    assert Path("saved/sweep.csv").read_text() == Path("out/sweep.csv").read_text()
    theirs = pd.read_csv("out/sweep.csv")
    assert list(study.table) == list(theirs)
    for column in ("staging.buffers", "slowdown_pct"):
        assert list(study.table[column]) == pytest.approx(list(theirs[column]))


@pytest.mark.slow
def test_a_plan_is_that_of_the_command(dartio):
    dartio("plan", "gtc-laptop", "--set=failures.mtbf=1min", "--set=staging.buffers=8", "-o", "out")
    answer = api.plan(api.load("gtc-laptop", {"failures.mtbf": "1min", "staging.buffers": 8}))
    answer.save("saved")
    for name in ("plan.csv", "sensitivity.csv", "planned.yaml"):
        assert Path("saved", name).read_text() == Path("out", name).read_text()
    assert answer.winner.yaml() == Path("out/planned.yaml").read_text()
    assert list(answer.table) == list(pd.read_csv("out/plan.csv"))


def test_pythons_values_mean_what_they_would_in_a_file(monkeypatch):
    Path("mine.yaml").write_text(api.load("gtc-laptop").yaml())
    mine = api.load(Path("mine.yaml"))
    monkeypatch.chdir("/")
    changed = mine.change(
        {
            "clients": np.float64(8),
            "workload.barrier": np.True_,
            "workload.compute": timedelta(minutes=1),
            "workload.jitter": None,
            "workload.outputs": [{"name": "état", "size": "1 MB", "every": np.int64(2)}],
        }
    )
    keys = ("barrier", "compute", "jitter", "outputs.état.every")
    assert [changed[f"workload.{key}"] for key in keys] == [True, 60 * 10**9, 0, 2]
    assert (changed["clients"], mine["clients"]) == (8, 16)
    with pytest.raises(KeyError, match=r"workload\.step"):
        mine["workload.step"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.load("gtc-lapto"), "did you mean gtc-laptop"),
        (lambda: api.load("overlap", ["clients=2"]), "^give a dictionary"),
        (lambda: api.load("overlap", {"workload.compute": 5}), "^workload.compute=5: .*a unit"),
        (lambda: api.simulate("overlap", fidelity="ful"), "did you mean full"),
        (lambda: api.sweep("overlap", {}), "needs a key"),
        (lambda: api.sweep("overlap", {"clients": "1,2"}), "^clients: needs a list"),
        (lambda: api.sweep("overlap", {"clients": [1, 0]}), "^clients=0: "),
        (lambda: api.sweep("overlap", {"seed": range(2000)}), "^vary: comes to 2,000 points"),
        (lambda: api.plan("overlap", confirm_limit=5), "^confirm_limit: needs a unit"),
        (lambda: api.read("absent"), "^absent"),
    ],
)
def test_a_mistake_is_told_without_the_commands_options(call, message):
    with pytest.raises(api.InputError, match=message):
        call()
