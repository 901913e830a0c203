"""From traces to a summary and a scenario. Exact times are checked on traces written here."""

import random
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from dartio_analysis.results import Result
from dartio_testbed.errors import InputError
from dartio_testbed.processes import Supervisor, find_program, has_exited
from dartio_testbed.run.summary import summarize
from dartio_testbed.scenario.loading import load

S, MB = 10**9, 10**6
EPOCH = 1_700_000_000 * S
TIMELINE = (
    "time_s,clients,requests,empty,pending,full,bytes_pulled,bytes_sent,bytes_delivered,"
    "streams_committed,streams_failed,pull_busy_s,uplink_busy_s\n"
    "1699999999.0,0,0,64,0,0,0,0,0,0,0,0.0,0.0\n"
)


class Application:
    """Writes the trace that a client would. Each file costs 30 ms in calls, 10 of them waiting."""

    def __init__(self, rank=0, ranks=1, run="0", host="node", start_s=0, age_s=0):
        self.path = Path("traces", f"{rank}-{run}-{start_s}.trace")
        self.path.parent.mkdir(exist_ok=True)
        age = round(age_s * S)
        self.totals = dict.fromkeys(("compute", "communicate", "phases", "awaited"), 0)
        self.totals["time"] = age + S // 2
        self.path.write_text(
            f"dartio-trace 1\nclient rank={rank} ranks={ranks} run={run} host={host} "
            f"buffer={64 * MB} ack=durable epoch={EPOCH + round(start_s * S)} init={age} "
            f"time={self.totals['time']}\n"
        )

    def spend(self, seconds, on="compute"):
        self.totals[on] += round(seconds * S)
        self.totals["time"] += round(seconds * S)
        self.totals["phases"] += on == "communicate"

    def write(self, name, size, kind="closed"):
        opened = f"opened={self.totals['time']} compute_at_open={self.totals['compute']}"
        self.totals["time"] += 30 * S // 1000
        self._line(
            f"{kind} name={quote(name)} bytes={size} timed_bytes={size} {opened} "
            f"calls={30 * S // 1000} wait={10 * S // 1000}"
        )

    def finalize(self, drain_s=0):
        self.spend(drain_s, "awaited")
        self._line(f"end failed=0 commit_lag_max={S // 4}")

    def _line(self, start):
        with self.path.open("a") as file:
            print(start, *(f"{key}={value}" for key, value in self.totals.items()), file=file)


def play(outputs, steps=57, ranks=2, jitter=0, communicate_s=0, before=None, first_step=1):
    """Steps of 2 s. `outputs` maps a name, in which {step}, {count} and {rank} vary, to its size
    and period."""
    draw = random.Random(1)
    for rank in range(ranks):
        application = Application(rank, ranks)
        if before:
            before(application)
        for step in range(first_step, first_step + steps):
            application.spend(2 * (1 + draw.uniform(-jitter, jitter)))
            if communicate_s:
                application.spend(communicate_s, "communicate")
            for name, (size, every) in outputs.items():
                if step % every == 0:
                    count = step // every
                    fields = {"step": step, "count": count, "rank": rank, "turn": "ab"[count % 2]}
                    token = "".join(draw.choices("abcdefXYZ012", k=6))
                    application.write(name.format(**fields, random=token), size)
        application.finalize()


@pytest.fixture
def imported(dartio):
    def imported(*options):
        dartio("import-trace", "traces", "-o", "app.yaml", *options)
        return load("app.yaml")

    return imported


def periodicity(scenario):
    workload = scenario.workload
    outputs = {output.name: (output.size, output.every) for output in workload.outputs}
    return workload.steps, workload.compute / S, outputs


@pytest.mark.parametrize(
    ("restart", "probe"),
    [
        ("restart/{step}/{rank}", "probe/{step}/{rank}"),
        ("out/{rank}/restart.{step:05}", "run7/probe_{rank}_{step}"),
        ("restart{count}.{rank}", "probe{count}.{rank}"),  # each counts for itself
        ("restart.{rank}", "probe.{rank}"),  # written over and over
        ("restart.{turn}", "probe.{random}"),
    ],
)
def test_sizes_and_periods_come_back_however_files_are_named(imported, restart, probe):
    play({restart: (40 * MB, 13), probe: (20_000, 4)})
    assert periodicity(imported()) == (57, 2, {"restart": (40 * MB, 13), "probe": (20_000, 4)})


def test_set_up_is_left_out_and_a_last_output_kept(imported):
    def set_up(application):
        application.spend(100)
        application.write("mesh", 9 * MB)
        application.write("state.0", MB)
        application.write("failed", MB, "aborted")

    play({"state.{step}": (MB, 5), "final": (3 * MB, 20)}, steps=20, before=set_up)
    assert periodicity(imported()) == (20, 2, {"state": (MB, 5), "final": (3 * MB, 20)})
    comments = Path("app.yaml").read_text()
    assert "Left out 20 MB written before the first step" in comments
    assert "Left out 100 s of set-up" in comments
    assert "Bytes: 34 MB recorded, 14 MB in the scenario (-59%" in comments
    assert "Computing: 140 s recorded, 40 s in the scenario (-71%" in comments


def test_many_steps_of_a_restarted_run_are_taken_together(imported):
    play({"a.{step}": (MB, 100), "b.{step}": (MB, 250)}, steps=1000, first_step=7001)
    assert periodicity(imported()) == (20, 100, {"a": (MB, 2), "b": (MB, 5)})


@pytest.mark.parametrize("name", ["part.{step}.{piece}", "part.{piece}", "part.{serial}"])
@pytest.mark.parametrize("steps", [1, 6])
def test_the_files_of_one_checkpoint_are_one_output(imported, name, steps):
    application = Application()
    for step in range(1, steps + 1):
        application.spend(10)
        for piece in range(4):
            application.write(name.format(step=step, piece=piece, serial=4 * step + piece), MB)
    assert periodicity(imported()) == (steps, 10, {"part": (4 * MB, 1)})


def test_phases_count_the_steps_and_give_communication_and_jitter(imported):
    play({"state.{rank}": (MB, 3)}, steps=150, ranks=8, jitter=0.2, communicate_s=0.5)
    workload = imported("--platform", "laptop").workload
    assert (workload.steps, workload.outputs[0].every) == (150, 3)
    assert workload.compute == pytest.approx(2 * S, rel=0.01)
    assert workload.jitter == pytest.approx(20, abs=2)
    assert workload.communication.size == 1000 * MB  # 0.5 s at the laptop's 2 GB/s


def test_a_program_that_a_script_repeats_is_one_client(imported):
    for turn in range(4):  # 0.53 s in dartio, and 4 s outside
        application = Application(start_s=4.53 * turn + 1, age_s=3)
        application.write(f"state.{turn + 1}", MB)
        application.finalize()
    scenario = imported()
    # The first turn is seen for only 3 s, and the scenario keeps the total.
    assert (scenario.clients, *periodicity(scenario)) == (1, 4, 15 / 4, {"state": (MB, 1)})


def test_the_newest_run_is_taken_with_its_writers_and_layout(imported, capsys):
    Application(run="old", start_s=-1000).write("old", MB)
    for rank in range(6):
        application = Application(rank, 8, "new", host=f"node{rank // 2}")
        application.spend(5)
        if rank < 4:
            application.write(f"state.{rank}", MB)
        if rank == 0:
            application.write("# [bold]\n'index': {é}", 400)
    scenario = imported("--servers", "2")
    assert (scenario.clients, scenario.clients_per_node, scenario.staging.servers) == (4, 2, 2)
    assert scenario.staging.client_buffer == 64 * MB
    assert periodicity(scenario) == (1, 5, {"state": (MB, 1), "bold-index-é": (100, 1)})
    said = " ".join(capsys.readouterr().out.split())
    assert "holds 2 runs" in said and "Only 4 of 8 ranks wrote" in said


def test_more_outputs_than_a_scenario_holds_lose_no_bytes(imported):
    names = [f"{letter * 3}/{{step}}" for letter in "abcdefghijklmnopqrs"] + ["x/aaa.{step}"]
    play({name: (MB * size, 2) for size, name in enumerate(reversed(names), 1)}, steps=4, ranks=1)
    workload = imported().workload
    assert (len(workload.outputs), workload.bytes_per_client) == (16, 2 * 210 * MB)


def test_a_client_that_stops_early_adds_no_bytes(imported):
    play({"state.{step}.{rank}": (MB, 1)}, steps=10, ranks=1)
    straggler = Application(rank=1)
    straggler.spend(2)
    straggler.write("state.1.1", MB)
    assert imported().total_bytes == 11 * MB
    assert "state is written irregularly" in Path("app.yaml").read_text()


def test_what_cannot_be_imported_is_refused(imported):
    with pytest.raises(InputError, match="traces: is not a directory"):
        imported()
    application = Application()
    with pytest.raises(InputError, match="no client closed a stream"):
        imported()
    application.write("state", MB)
    with pytest.raises(InputError, match=r"^--client-buffer 12: .*needs a unit"):
        imported("--client-buffer", "12")
    Path("app.yaml").write_text("name: mine\n")
    with pytest.raises(InputError, match="is not an earlier import"):
        imported()
    assert Path("app.yaml").read_text() == "name: mine\n"


def test_the_summary_counts_torn_traces_as_far_as_they_go(capsys, run):
    for rank in range(2):
        application = Application(rank, 2, age_s=1)
        for step in range(1, 5):
            application.spend(2)
            application.write(f"state/{step}/{rank}", MB)
            application.spend(0.1 * (step == 1), "awaited")
        application.finalize(drain_s=0.6)
    application.path.write_text(application.path.read_text()[:-20])
    Path("traces/empty.trace").touch()
    Path("traces/later.trace").write_text("dartio-trace 2\n")
    Path("timeline.csv").write_text(TIMELINE + "1700000001.0,2,0,6")
    summarize(Path("traces"), Path("timeline.csv"), "[bold]app", Path("result"))

    summary = Result.read(Path("result")).summary
    assert (summary.kind, summary.clients, summary.bytes_written) == ("emulated", 2, 8 * MB)
    times_s = (summary.compute_s, summary.send_s, summary.wait_s, summary.drain_s)
    assert times_s == pytest.approx((9, 0.08, 0.14, 0.3))
    assert summary.overhead_pct == pytest.approx(100 * 0.22 / 9)
    assert len(list(Path("result/traces").iterdir())) == 4
    out, said = capsys.readouterr()
    assert not out
    for words in ("[bold]app", "2.44%", "Left out 2 of the traces", "1 of 2 traces end before"):
        assert words in said

    assert load("result/scenario.yaml", ["staging.placement=local"]).nodes == 2
    settings = {"clients": 100_000, "platform": "frontier-100k", "staging__servers": 200}
    large = run("simulate", "result/scenario.yaml", **settings).summary
    assert (large.bytes_delivered, large.compute_s) == (100_000 * 4 * MB, pytest.approx(8))


def test_no_stream_gives_no_summary_and_no_result(capsys):
    for _ in ("no traces", "no streams"):
        summarize(Path("traces"), Path("timeline.csv"), "app", Path("result"))
        assert "no file went through dartio" in capsys.readouterr().err
        Application().finalize()
    assert not Path("result").exists()


@pytest.fixture
def recorded(tmp_path):
    """The result of a real run of dartio-workload."""
    with Supervisor(tmp_path) as programs:
        where = ["--contact", "dartio.contact", "--listen", "127.0.0.1", "--timeline", "t.csv"]
        server = programs.start("dartio-server", [*where, "--discard"], daemon=True)
        ready = Path("dartio.contact").exists
        programs.wait_for([server], lambda _: ready(), on_poll=lambda: None)
        plan = "--clients 2 --steps 13 --compute 50ms --output restart:3MB:5 --output probe:20kB:2"
        options = ["--options", "contact=dartio.contact,trace=traces,buffer=4MB"]
        subprocess.run([find_program("dartio-workload"), *plan.split(), *options], check=True)
        server.terminate()
        programs.wait_for([server], has_exited, on_poll=lambda: None)
    summarize(Path("traces"), Path("t.csv"), "workload", Path("result"))
    return Result.read(Path("result"))


def test_a_real_run_gives_back_its_sizes_and_periods(recorded):
    scenario = load("result/scenario.yaml")
    assert periodicity(scenario)[2] == {"restart": (3 * MB, 5), "probe": (20_000, 2)}
    assert scenario.total_bytes == recorded.summary.bytes_written == 2 * (6 * MB + 120_000)
    assert recorded.summary.bytes_delivered == scenario.total_bytes


@pytest.mark.slow
def test_a_replay_can_be_reported_and_tuned(dartio):
    play({"state.{step}.{rank}": (40 * MB, 5)}, steps=12)
    Path("timeline.csv").write_text(TIMELINE)
    summarize(Path("traces"), Path("timeline.csv"), "app", Path("result"))
    dartio("report", "result", "-o", "report.html")
    assert "Measured with a local server" in Path("report.html").read_text()
    settings = ["--set", "clients=256", "--set", "platform=frontier"]
    dartio("tune", "result/scenario.yaml", *settings, "-o", "tuned")
    assert load("tuned/tuned.yaml").workload == load("result/scenario.yaml").workload
