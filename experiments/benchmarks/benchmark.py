"""dartio beside its baselines and its peer. Prints the table of docs/results/performance.md.

The programs come from $DARTIO_BUILD_DIR as they are, or else are built in build/test.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import harness
import machine
import table
from case import Case, Outcome, run_case
from cases import CASES
from trials import Job

from dartio_testbed.errors import InputError, RunError
from dartio_testbed.interrupts import Interrupted, raise_on_signals

_FEWEST_STEPS = 2
_TOY_NOTE = "At toy size: the rows were checked, and the figures mean nothing."


def _parse_options() -> argparse.Namespace:
    rows = " ".join(row.name for case in CASES for row in case.rows)
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"The rows: {rows}", allow_abbrev=False
    )
    add = parser.add_argument
    add("--only", nargs="+", action="extend", metavar="ROW", help="rows, or their first words")
    add("--rounds", type=int, metavar="N", help="turns for each contender; 1 to 7 by default")
    add("--shorten", type=int, default=1, metavar="N", help="divide each job's steps by N")
    add("--call-delay", type=float, metavar="MS", help="of the slow file system; 10 by default")
    add("--toy", action="store_true", help="one tiny round, which checks but does not measure")
    add("--require-all", action="store_true", help="fail if this machine cannot run a row")
    add(
        "--disk", type=Path, default=harness.ROOT / "build", metavar="DIR", help="for durable files"
    )
    add("-o", "--output", type=Path, metavar="DIR", help="for the table, samples and plot")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.shorten < 1:
        parser.error("--shorten must be at least 1")
    if options.call_delay is not None and not 0 <= options.call_delay <= 1000:
        parser.error("--call-delay must be from 0 to 1000")
    return options


def _choose(wanted: Sequence[str] | None, rounds: int | None) -> list[Case]:
    names = [row.name for case in CASES for row in case.rows]
    chosen = set()
    for words in wanted or names:
        if not (matches := {name for name in names if f"{name}-".startswith(f"{words}-")}):
            raise InputError(f"no row is called {words!r}. There are: {' '.join(names)}")
        chosen |= matches
    return [
        replace(case, rows=rows, rounds=rounds or case.rounds)
        for case in CASES
        if (rows := [row for row in case.rows if row.name in chosen])
    ]


def _adjusted(case: Case, options: argparse.Namespace) -> Case:
    def adjust(job: Job) -> Job:
        steps = max(job.steps // options.shorten, min(job.steps, _FEWEST_STEPS))
        delay_ms = job.delay_ms if options.call_delay is None else options.call_delay
        return replace(job, steps=steps, delay_ms=delay_ms)

    contenders = {name: c._replace(job=adjust(c.job)) for name, c in case.contenders.items()}
    return replace(case, contenders=contenders)


def _note(options: argparse.Namespace) -> str:
    if options.toy:
        return _TOY_NOTE
    note = machine.describe(options.disk)
    if options.shorten > 1:
        note += f" Jobs had 1/{options.shorten} of their steps, whatever the rows say."
    if options.call_delay is not None:
        note += f" The slow file system added {options.call_delay:g} ms to each call."
    return note


def _save(outcomes: Sequence[Outcome], note: str, directory: Path) -> None:
    lines = [table.HEADING, *map(table.markdown, outcomes), "", note, ""]
    (directory / "table.md").write_text("\n".join(lines))
    table.write_samples(outcomes, directory / "samples.csv")
    import plot  # here, for matplotlib takes longer to load than many a row takes to run

    plot.save(outcomes, note, directory / "plot.png")


def _run(options: argparse.Namespace) -> int:
    cases = _choose(options.only, options.rounds or (1 if options.toy else None))
    cases = [_adjusted(case, options) for case in cases]
    if options.toy:
        cases = [replace(c, rows=[replace(r, target=None) for r in c.rows]) for c in cases]
    for directory in filter(None, (options.disk, options.output)):
        try:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            raise InputError(f"cannot write in {directory}: {error.strerror}") from None
    if not (programs := harness.programs("benchmarks")).joinpath("benchmark-dartio").exists():
        raise InputError(
            f"{programs} has no benchmark-dartio: configure the repository's root with "
            "-DDARTIO_TESTS=ON, and build the target `benchmarks`"
        )
    note = _note(options)

    print(table.HEADING, flush=True)
    outcomes = []
    for case in cases:
        outcomes.append(run_case(case, options.disk.resolve(), toy=options.toy))
        print(table.markdown(outcomes[-1]), flush=True)
    print(f"\n{note}")
    if options.output:
        _save(outcomes, note, options.output)
    absent = {absence.kind for outcome in outcomes for absence in outcome.absences.values()}
    return int("failed" in absent or (options.require_all and "not run" in absent))


def main() -> int:
    raise_on_signals()
    try:
        return _run(_parse_options())
    except (InputError, RunError, OSError) as error:
        print(f"benchmark.py: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as interruption:
        return 128 + interruption.signal


if __name__ == "__main__":
    sys.exit(main())
