"""The report and its verdicts, on results that the model really produced."""

import base64
import re
from pathlib import Path

import pytest

from dartio_analysis.bottleneck import Bottleneck, diagnose
from dartio_analysis.breakdown import Part, breakdown
from dartio_analysis.comparison import find_comparison
from dartio_analysis.results import Result
from dartio_analysis.units import rounded_percent
from dartio_testbed.errors import InputError

# Each case starves one resource of a run that otherwise hides its output.
STARVED = [
    (Bottleneck.COPY, {}),
    (Bottleneck.CLIENT_BUFFER, {"staging__client_buffer": "4 MB"}),
    (Bottleneck.NETWORK, {"platform__node_bandwidth": "45 MB/s", "workload__steps": 13}),
    (Bottleneck.CLIENT_BUFFER, {"staging__client_buffer": "1 MB"}),
    (Bottleneck.UPLINK, {"platform__uplink": "10 MB/s"}),
    (Bottleneck.UPLINK, {"platform__uplink": "10 MB/s", "staging__client_buffer": "1 MB"}),
    (Bottleneck.UPLINK, {"workload__steps": 13}),
    (Bottleneck.NETWORK, {"platform__node_bandwidth": "10 MB/s"}),
    (Bottleneck.DESTINATION, {"platform__destination__bandwidth": "10 MB/s"}),
    (Bottleneck.DESTINATION, {"platform__destination__bandwidth": "9 MB/s", "staging__servers": 4}),
    (Bottleneck.DESTINATION, {"platform__destination__sync": "5 s"}),
    (Bottleneck.POOL, {"staging__buffers": 1, "platform__node_bandwidth": "50 MB/s"}),
    (
        Bottleneck.ROUND_TRIPS,
        {"clients": 1, "staging__client_buffer": "20 kB", "platform__latency": "20 ms"},
    ),
]


@pytest.mark.parametrize(("bottleneck", "settings"), STARVED)
def test_the_starved_resource_is_named(run, bottleneck, settings):
    verdict = diagnose(run("simulate", "gtc-laptop", **{"workload__steps": 62} | settings))
    assert verdict.bottleneck == bottleneck, verdict.sentence
    assert verdict.sentence.startswith(f"The bottleneck is {bottleneck}: ")


@pytest.mark.parametrize(
    ("bottleneck", "settings"),
    [
        (Bottleneck.INTERFERENCE, {"staging__phase_aware": False}),
        (Bottleneck.DEFERRAL, {"workload__communication__size": "2 GB", "workload__steps": 10}),
        # Time lost at a barrier to clients that are blocked is no interference.
        (
            Bottleneck.CLIENT_BUFFER,
            {"workload__communication": "", "workload__compute": "2 s"}
            | {"staging__client_buffer": "70 MB", "staging__scheduler": "priority"},
        ),
    ],
)
def test_the_cause_of_slow_communication_is_named(run, bottleneck, settings):
    result = run("simulate", "phase-aware", **{"workload__steps": 9} | settings)
    assert diagnose(result).bottleneck == bottleneck, diagnose(result).sentence


@pytest.mark.parametrize(("uplink", "grows"), [("50 MB/s", False), ("25 MB/s", True)])
def test_a_growing_backlog_is_told_even_while_the_buffers_hide_it(run, uplink, grows):
    result = run("simulate", "gtc-laptop", platform__uplink=uplink, staging__client_buffer="1 GB")
    assert (result.summary.wait_s, result.summary.backlog_grows) == (0, grows)
    assert ("The backlog grows" in diagnose(result).sentence) == grows


def test_a_barrier_makes_everyone_wait_for_the_blocked(run, capsys):
    settings = {"workload__barrier": True, "staging__client_buffer": "1 MB"}
    result = run("simulate", "gtc-laptop", **settings, workload__steps=20)
    parts, summary = breakdown(result), result.summary
    assert parts.slowdown_pct == pytest.approx(summary.slowdown_pct)
    # The model's own account of the barrier, which the breakdown does not use here.
    assert parts.parts_s[Part.OTHERS] == pytest.approx(summary.communicate_lost_s)
    assert parts.parts_s[Part.OTHERS] > 0.01
    assert re.search(r"Waiting for other ranks' I/O +\d", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("simulate", {"workload__barrier": True, "workload__communication__size": "1 MB"}),
        ("simulate", {"workload__jitter": "0%", "staging__servers": 4}),  # folded
        ("simulate", {"workload__barrier": True, "staging__placement": "none"}),
        ("emulate", {"workload__barrier": True, "workload__compute": "5 ms", "clients": 2}),
    ],
)
def test_the_timeline_adds_up_to_the_clients_totals(run, command, settings):
    result = run(
        command, "gtc-laptop", workload__steps=14, staging__client_buffer="1 MB", **settings
    )
    summary = result.summary
    totals_s = [summary.steps_s, summary.send_s + summary.wait_s, summary.communicate_s]
    assert result.activity.iloc[-1].tolist() == pytest.approx(totals_s, abs=1e-5)


def test_a_report_opens_with_staged_against_direct_only_if_all_else_is_equal(run, dartio):
    small = {"clients": 2, "workload__steps": 20}
    run("simulate", "gtc-laptop", output="staged", **small)
    run("simulate", "gtc-laptop", output="direct", staging__placement="none", **small)
    run("simulate", "direct/scenario.yaml", output="faster", platform__uplink="1 GB/s")
    dartio("report", "faster", "direct", "staged", "-o", "r.html")
    staged, direct = (Result.read(Path(name)) for name in ("staged", "direct"))
    opening = re.search('<p class="answer">(.*)</p>', Path("r.html").read_text())[1]
    assert opening.startswith("Simulated on the same storage")
    assert f"{rounded_percent(staged.summary.slowdown_pct)} through dartio" in opening
    assert f"{rounded_percent(direct.summary.slowdown_pct)} with direct writes" in opening
    assert "more node-hours, counting its 1 staging node" in opening
    assert Path("r-figures/staged-against-direct.png").exists()
    assert find_comparison([staged, Result.read(Path("faster"))]) is None
    wider = run("simulate", "staged/scenario.yaml", staging__servers=2)
    assert find_comparison([wider, direct]) is None


def test_the_page_stands_alone_and_says_where_its_numbers_come_from(run, dartio):
    small = {"clients": 4, "workload__steps": 13}
    measured = run("emulate", "gtc-1024", "--shrink=400", output="real", **small)
    run("simulate", "real/scenario.yaml", output="model")
    figures = Path("page/r-figures")
    figures.mkdir(parents=True)
    (figures / "9-earlier-queues.png").touch()
    (figures / "mine.png").touch()

    dartio("report", "model", "real", "-o", "page/r.html")
    page = Path("page/r.html").read_text()
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert page.index("Measured over tcp") < page.index("Simulated at full fidelity")
    assert page.count("Rate of a copy in memory is fitted") == 1
    assert diagnose(measured).sentence.replace("'", "&#39;") in page
    assert {path.name for path in figures.iterdir()} == {"mine.png"} | {
        f"1-gtc-1024-{chart}.{suffix}"
        for chart in ("timeline", "clients", "queues", "throughput")
        for suffix in ("png", "svg")
    }


def test_users_text_stays_text(run, dartio):
    name = r"../<script>alert(1)</script> $\nonsense{$ {{ 7*7 }} 日本"
    texts = {"name": name, "source": name, "platform__sources__uplink": name}
    run("simulate", "gtc-laptop", output="<b>", clients=1, **texts)
    dartio("report", "<b>", "-o", "r.html")
    page = Path("r.html").read_text()
    assert "<script>" not in page and "<b>" not in page
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; $\nonsense{$ {{ 7*7 }} 日本" in page
    svg = base64.b64decode(re.search(r'base64,(.*?)"', page)[1]).decode()
    assert r"$\nonsense{$" in svg and "<script>" not in svg
    assert len(list(Path("r-figures").iterdir())) == 6


def test_bad_arguments_write_nothing(dartio):
    with pytest.raises(InputError, match=r"nowhere: has no summary\.json"):
        dartio("report", "nowhere", "-o", "r.html")
    with pytest.raises(InputError, match=r"ends in \.html"):
        dartio("report", "nowhere", "-o", "summary.json")
    assert not list(Path().iterdir())
