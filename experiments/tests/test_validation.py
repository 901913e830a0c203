from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from dartio_analysis import validation_figure
from dartio_analysis.summary import Summary
from dartio_analysis.validation import Comparison, Kills, Life, Validation, with_tables
from dartio_testbed.emulation import kills
from dartio_testbed.emulation.local_probes import LOCAL_PROBES
from dartio_testbed.emulation.probes import PROBES
from dartio_testbed.errors import RunError
from dartio_testbed.scenario import PLATFORMS
from dartio_testbed.scenario.loading import load
from dartio_testbed.workflow import validation_cases as validation


def test_the_cases_cover_what_is_claimed_and_none_is_a_probe():
    cases = validation.read_cases().values()
    platform = PLATFORMS / "jaguar-100k.yaml"
    scenarios = [validation.on_platform(platform, validation.BASE, c.settings) for c in cases]
    assert len({(s.clients, repr(s.workload), s.staging) for s in scenarios}) >= 16
    assert {case.on for case in cases} == {"local", "namespaces", "slow-storage"}
    assert {s.platform.copy_rate for s in scenarios} == {load("gtc-1024").platform.copy_rate}

    def values(key):
        return {getattr(scenario.staging, key) for scenario in scenarios}

    assert values("scheduler") == {"fifo", "round-robin", "priority"}
    assert (values("ack"), values("servers")) == ({"durable", "staged"}, {1, 2, 4})
    assert values("placement") == {"spread", "local", "none"}
    assert max(s.clients for s in scenarios) == 512
    local = [s for s in scenarios if s.staging.is_local]
    assert {s.staging.shares_cores for s in local} == {True, False}
    assert max(s.compute_nodes for s in local) > 1
    assert values("buffers") >= {1, 256}
    loads = {
        s.clients_per_server * s.workload.bytes_per_client * 1e9
        / (s.platform.uplink * s.workload.steps * s.workload.compute)
        for s in scenarios
    }  # fmt: skip
    assert loads >= {0.5, 1, 2}
    probes = [*PROBES, *LOCAL_PROBES]
    assert not any(p.scenario().workload == s.workload for p in probes for s in scenarios)


def test_the_rivals_are_one_step_down_the_tuners_grid():
    tuned = load(str(validation.TUNING), ["staging={servers: 2, client_buffer: 3 MB}"])
    assert validation.smaller_client_buffer(tuned).staging.client_buffer == 1_500_000
    fewer = validation.one_server_fewer(tuned)
    assert fewer.staging.servers == 1
    with pytest.raises(RunError, match="nothing is cheaper"):
        validation.one_server_fewer(fewer)


def compare(name, makespans_s, waits_s=(0, 0)):
    """Measured and predicted, for a run that computes for 100 s."""
    common = {"compute_s": 100, "servers": 1, "slowdown_pct": makespans_s[1] - 100}
    sides = zip(makespans_s, waits_s, strict=True)
    return Comparison(
        name, *(Summary.model_construct(makespan_s=m, wait_s=w, **common) for m, w in sides)
    )


CASES = [
    compare("idle", (100, 101), (4, 1)),
    compare("busy", (200, 196), (100, 95)),
    compare("only-predicted", (100, 109), (4, 6)),
    compare("only-measured", (200, 200), (5.1, 4.692)),
]
TUNED, CHEAPER = compare("tuned", (102, 101)), compare("cheaper", (120, 120))


def test_errors_are_relative_to_the_measurement_and_small_waits_do_not_count():
    outcome = Validation(CASES, TUNED, [CHEAPER], budget_pct=3)
    assert [error.pct for error in outcome.errors()] == approx([1.5, 9, 8, 50])
    assert not outcome.failures()
    assert "| `busy` | 200.00 | 196.00 | -2.0% | 100.00 | 95.00 | -5.0% |" in outcome.markdown()
    assert "| `tuned` | 1 | 2.0% | 1.0% | yes |" in outcome.markdown()

    outcome.write_csv(Path("table.csv"))
    assert pd.read_csv("table.csv")["wait_error_pct"].count() == 3
    validation_figure.save(CASES, [Path("figure.svg")])
    assert "only-predicted" in Path("figure.svg").read_text()


def test_interference_is_compared_with_the_prediction_that_has_none():
    shared, spared = compare("shared", (120, 118)), compare("shared", (120, 103))
    measured = shared.measured.model_copy(update={"interference_s": 16})
    predicted = shared.predicted.model_copy(update={"interference_s": 15})
    case = Comparison("shared", measured, predicted, spared.predicted)
    row = "| `shared` | 16.00 | 15.00 | 20.0% | 18.0% | -2.0 pp | 3.0% | -17.0 pp |"
    assert row in Validation([*CASES, case], TUNED, [CHEAPER], budget_pct=3).markdown()


@pytest.mark.parametrize(
    ("more", "tuned", "cheaper", "failure"),
    [
        ([compare("far", (100, 111))], TUNED, CHEAPER, "Makespan, worst is 11.0%"),
        ([compare("low", (104, 100))] * 3, TUNED, CHEAPER, "Makespan, median of 7 is 3.8%"),
        ([compare("late", (100, 100), (50, 40))], TUNED, CHEAPER, "Wait, median of 4 is 14.0%"),
        ([], compare("tuned", (104, 101)), CHEAPER, "over its budget"),
        ([], TUNED, compare("cheaper", (102, 120)), "cheaper than the tuner's choice"),
    ],
)
def test_each_bound_can_be_missed(more, tuned, cheaper, failure):
    (only,) = Validation([*CASES, *more], tuned, [cheaper], budget_pct=3).failures()
    assert failure in only


def test_goodput_under_kills_is_held_to_the_bound_of_the_worst_makespan():
    lives = [Life(lived_s=1, saved_s=0), Life(lived_s=3, saved_s=2)]
    killed = Kills(lives=lives, predicted_goodput_pct=62.5)
    outcome = Validation(CASES, TUNED, [CHEAPER], 3, killed)
    assert "| 2 | 50.0% | 62.5% | -20.0% |" in outcome.markdown()
    assert outcome.failures() == ["Makespan under kills is 20.0%, and its bound 10%"]

    page = (Path(__file__).parents[2] / "docs/results/validation.md").read_text()
    updated = with_tables(page, outcome.markdown())
    assert all(table in updated for table in outcome.markdown().split("\n\n"))
    assert "`half-load` |" not in updated
    assert "## Against a closed form" in updated


def test_lifetimes_have_the_mean_and_nearly_the_spread_of_random_failures():
    lifetimes_s = pd.Series(kills.lifetimes_s(2, 16))
    assert (lifetimes_s.mean(), lifetimes_s.std(ddof=0)) == (approx(2), approx(2, rel=0.05))


@pytest.mark.slow
def test_a_killed_job_has_saved_no_more_than_it_had_time_for():
    settings = ["clients=2", "failures.mtbf=700 ms", "workload.outputs.restart.every=1"]
    (life,) = kills.lives(load(str(validation.KILLS), settings), 1, Path.cwd())
    assert life.saved_s < life.lived_s
