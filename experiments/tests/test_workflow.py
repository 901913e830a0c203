"""`snakemake sweep` and `snakemake plan`, and their config file."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.planning import plan_config
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation import sweep_config

SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
CONFIG = Path("my sweep.yaml")


def snakemake(*arguments):
    command = [sys.executable, "-m", "snakemake", "-s", SNAKEFILE, "--cores=2", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def planned_jobs(*arguments):
    plan = snakemake(*arguments, "--dry-run", "--quiet=rules")
    assert plan.returncode == 0, plan.stderr
    counts = re.findall(r"^(\w+) +(\d+)$", plan.stdout + plan.stderr, re.MULTILINE)
    return {rule: int(count) for rule, count in counts if rule != "total"}


def read(text):
    CONFIG.write_bytes(text.encode())
    return sweep_config.read(sweep_config.find([CONFIG]), check_limits=True)


@pytest.mark.slow
def test_a_sweep_keeps_text_as_text_and_runs_only_its_new_points():
    name = "it's {output} $(touch gotcha) `touch gotcha` <b>"
    head = f'sweep:\n  scenario: gtc-laptop\n  set:\n    name: "{name}"\n  vary:\n'
    CONFIG.write_text(f"{head}    clients: [2, 3]\n")
    done = snakemake("sweep", "--configfile", CONFIG)
    assert done.returncode == 0, done.stderr

    with Path("results/sweep/sweep.csv").open() as table:
        assert [row["bytes_delivered"] for row in csv.DictReader(table)] == ["32560000", "48840000"]
    page = Path("results/sweep/report.html").read_text()
    assert "it&#39;s {output} $(touch gotcha) `touch gotcha` &lt;b&gt;" in page
    assert not Path("gotcha").exists()

    assert planned_jobs("sweep", "--configfile", CONFIG) == {}
    CONFIG.write_text(f"{head}    clients: [4, 3, 2]\n")
    assert planned_jobs("sweep", "--configfile", CONFIG) == {"point": 1, "sweep": 1}


@pytest.mark.slow
def test_a_plan_keeps_text_as_text_and_is_made_again_when_its_scenario_changes():
    name, scenario = "it's {output} $(touch gotcha)", Path("my campaign.yaml")
    scenario.write_text((SNAKEFILE.parent / "scenarios/gtc-laptop.yaml").read_text())
    changes = f'    name: "{name}"\n    failures: {{mtbf: 0:01:00}}\n'
    CONFIG.write_text(f"plan:\n  scenario: {scenario}\n  set:\n{changes}")
    done = snakemake("plan", "--configfile", CONFIG)
    assert done.returncode == 0, done.stderr

    planned = load("results/plan/planned.yaml")
    assert (planned.name, planned.mtbf_s) == (name, 60)
    assert planned_jobs("plan", "--configfile", CONFIG) == {}
    scenario.write_text(scenario.read_text().replace("160 ms", "161 ms"))
    assert planned_jobs("plan", "--configfile", CONFIG) == {"plan": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plan: overlap", ":1: plan: must hold indented"),
        ("plan: {scenario: overlap, vary: {}}", "plan.vary: is not a key"),
        ("plan: {scenario: overlap, confirm_limit: 5}", "plan.confirm_limit: needs a unit"),
        ("plan:\n scenario: overlap\n set:\n  failures.mtbf: 1:30", ":4: plan.set .* could be"),
    ],
)
def test_a_mistake_in_a_plan_is_told_with_its_place(text, message):
    CONFIG.write_text(text)
    with pytest.raises(InputError, match=message):
        plan_config.read([CONFIG])


def test_a_bad_config_ends_snakemake_with_one_line():
    CONFIG.write_text("sweep:\n  scenario: gtc-laptop\n  vary:\n    staging.server: [1, 2]\n")
    failed = snakemake("sweep", "--configfile", CONFIG)
    assert failed.returncode == 2
    (message,) = (line for line in failed.stderr.splitlines() if "profiles/default" not in line)
    assert re.fullmatch(r"dartio: \S*my sweep.yaml:4: .* did you mean servers\?", message)


@pytest.mark.parametrize(
    "keys",
    [
        "  set: {staging.buffers: 8}\n  vary:\n    staging.servers: [1, 2]\n",
        "  set:\n    staging:\n      buffers: 8\n  vary:\n    staging:\n      servers: 1,2\n",
        "  set: {staging.buffers: 8}\r\n  vary:\r\n    staging.servers:\r\n    - 1\r\n    - 2\r\n",
    ],
)
def test_the_ways_of_typing_a_sweep_mean_the_same(keys):
    points = read(f"\N{BYTE ORDER MARK}sweep:\n  scenario: gtc-laptop\n{keys}").points
    stagings = [point.scenario.staging for point in points]
    assert [(s.servers, s.buffers, s.buffer_size) for s in stagings] == [
        (1, 8, 250_000),
        (2, 8, 250_000),
    ]


def test_a_scenario_is_found_beside_the_config_and_its_contents_name_the_points():
    Path("study").mkdir()
    config, scenario = Path("study/config.yaml"), Path("study/mine.yaml")
    config.write_text("sweep: {scenario: mine.yaml, vary: {clients: [2]}}")
    text = (SNAKEFILE.parent / "scenarios/gtc-laptop.yaml").read_text()
    files = []
    for version in (text, f"# a comment\n{text}", text.replace("160 ms", "161 ms")):
        scenario.write_text(version)
        files.append(sweep_config.read(config).files)
    assert files[0] == files[1] != files[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenario: overlap", ":1: scenario: is misplaced"),
        ("sweep: overlap", ":1: sweep: must hold indented"),
        ("sweep: {vary: {clients: [1]}}", "sweep.scenario: needs the name"),
        ("sweep: {scenario: overlapp, vary: {clients: [1]}}", "did you mean overlap"),
        ("sweep: {scenario: overlap}", "sweep.vary: needs a key"),
        ("sweep: {scenario: overlap, varry: {}}", "sweep.varry: .* did you mean vary"),
        ("sweep: {scenario: overlap, vary: [clients=1]}", "sweep.vary: must hold indented"),
        ("sweep: {scenario: overlap, vary: {clients: []}}", "give a key and values"),
        ("sweep: {scenario: overlap, vary: {clients: [512, 1,024]}}", "a comma starts the next"),
        ("sweep: {scenario: overlap, vary: {clients: 1..8}}", "takes a list"),
        ("sweep: {scenario: overlap, vary: {seed: [1], seed: [2]}}", "repeats the key"),
        ("sweep: {scenario: overlap, vary: {seed: [1]}, set: {seed: 2}}", "sweep.set gives it"),
        ("sweep: {scenario: overlap, vary: {seed: [1]}, fidelity: ful}", "did you mean full"),
        ("sweep: {scenario: overlap, vary: {platform.uplink: [1 B/s]}}", "simulated days"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=message) as failure:
        read(text)
    assert str(failure.value).startswith(f"{CONFIG}:1: ")
    assert not re.search("--(set|vary)", str(failure.value))


@pytest.mark.slow
def test_a_point_that_the_model_refuses_ends_without_a_traceback():
    ring = "{platform.topology: torus, platform.shape: 4000000, clients: 1000000}"
    CONFIG.write_text(f"sweep: {{scenario: gtc-laptop, set: {ring}, vary: {{seed: [1]}}}}")
    failed = snakemake("sweep", "--configfile", CONFIG)
    assert failed.returncode == 1
    assert "a billion hops" in failed.stderr and "RunError" not in failed.stdout + failed.stderr
