"""The verdicts of `snakemake paper` follow from its results."""

import math
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.simulation.points import KEPT, Digest
from dartio_testbed.simulation.simulate import simulate
from paper import catalog, report, thesis, wide_area
from paper.experiment import MEASUREMENTS, Claim, Verdict

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs/results/papers.md"


def cells(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]


def verdicts(only):
    report.write(catalog.chosen(only), None, Path("out"))
    rows = cells(Path("out/verdicts.md").read_text())[2:]
    return [(row[3], row[5]) for row in rows if row[5] != Verdict.NOT_RUN]


@pytest.mark.parametrize(
    ("value", "verdict"),
    [(0.9, "disagrees"), (1, "fitted"), (2, "fitted"), (2.1, "disagrees"), ("nan", "disagrees")],
)
def test_a_fitted_claim_never_agrees_but_can_fail(value, verdict):
    assert Claim("", "", float, "%", least=1, most=2, fitted=True).judge(float(value)) == verdict


def test_a_simulated_verdict_changes_with_the_run(tmp_path):
    (point,) = thesis.XGC_REMOTE.evidence.sweeps[0].points
    KEPT.mkdir(parents=True)

    def verdict_with(copy_rate):
        platform = point.scenario.platform.model_copy(update={"copy_rate": copy_rate})
        small = point.scenario.model_copy(update={"clients": 8, "platform": platform})
        point.file.write_text(Digest.of(simulate(small, tmp_path)).model_dump_json())
        return verdicts("xgc1-remote")

    # Five copies of 73 MB, in 3,000 s of computing.
    assert verdict_with(73_000_000) == [("0.167%", "agrees")]
    assert verdict_with(36_500_000) == [("0.333%", "**disagrees**")]
    assert 'class="tag disagrees"' in Path("out/report.html").read_text()


def test_a_measured_verdict_takes_medians_and_the_page_needs_no_other_file():
    MEASUREMENTS.mkdir(parents=True)
    rates = {10**6: [1, 1, 1], 4 * 10**6: [7, 70, 6], 10**8: [10, 10, 1]}
    samples = [("pulled", size, rate) for size in rates for rate in rates[size]]
    table = pd.DataFrame(samples, columns=["series", "size_bytes", "bytes_per_s"])
    table.to_csv(MEASUREMENTS / "transfer-rate.csv")
    assert verdicts("transfer-rate") == [("70%", "**disagrees**")]
    links = re.findall(r'(?:src|href)="(.)', Path("out/report.html").read_text())
    assert set(links) == {"d", "#"}


def test_the_route_verdicts_follow_the_map():
    assert verdicts("route-choice") == [("125", "agrees"), ("215", "agrees")]
    # The same two costs, but the other way round.
    evidence = wide_area.ROUTE_CHOICE.evidence
    swap = {"wan public": "wan private", "wan private": "wan public"}
    text = re.sub("|".join(swap), lambda wan: swap[wan[0]], evidence.route_map.read_text())
    Path("swapped.routes").write_text(text)
    ways = replace(evidence, route_map=Path("swapped.routes")).read()
    lines = report.judge(wide_area.ROUTE_CHOICE, ways)
    assert [line.verdict for line in lines] == [Verdict.DISAGREES] * 2


def test_the_manual_lists_every_claim_with_its_criterion():
    report.write([], None, Path("out"))
    listed = {(row[1], row[2], row[4]) for row in cells(DOCS.read_text()) if len(row) == 6}
    assert listed == {(r[1], r[2], r[4]) for r in cells(Path("out/verdicts.md").read_text())}


def test_the_manual_counts_its_own_verdicts():
    count = Counter(row[5].strip("*") for row in cells(DOCS.read_text()) if len(row) == 6)
    agree, disagree, fitted = (count[v] for v in ("agrees", "disagrees", "fitted"))
    assert (
        f"Of {agree + disagree + fitted} published figures, {agree} are reproduced, "
        f"{disagree} are not, and {fitted} was fitted."
    ) in DOCS.read_text()


def test_every_row_cites_a_reference_and_every_point_is_a_valid_scenario():
    assert {row.source.split(",")[0] for row in catalog.PUBLISHED} == set(catalog.REFERENCES)
    assert all(sweep.points for sweep in catalog.sweeps())
    claims = [c for row in catalog.PUBLISHED for c in row.claims]
    assert all(claim.least is not None or claim.most is not None for claim in claims)


def test_an_unknown_experiment_is_refused():
    with pytest.raises(InputError, match="did you mean overlap"):
        catalog.chosen("gtc-1024, overlapp")


@pytest.mark.slow
def test_both_measurements_run_on_the_real_runtime():
    # In a process of its own, since the module adds a command to dartio's.
    program = (
        "from paper import measure as m\n"
        "m._BLOCKS_KB, m._ARRAYS_KIB = [100], [64]\n"
        "for s in [*m.transfer_rate(), *m.server_pull()]: print(*s, sep=',')"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT / "experiments/benchmarks")}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    samples = [line.split(",") for line in output.splitlines()]
    assert {(series, size) for series, size, _ in samples} == {
        ("pulled", "100000"),
        ("dartio", "65536"),
        ("bare fi_read", "65536"),
    }
    assert all(0 < float(rate) < math.inf for *_, rate in samples)
