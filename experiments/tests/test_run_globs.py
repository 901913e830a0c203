"""Globs mean the same to `dartio run` and to dartio-job, which has its own rules in bash."""

import subprocess
from pathlib import Path

import pytest

from dartio_testbed.errors import InputError
from dartio_testbed.run import globs

RULES = Path(__file__).parents[2] / "deploy/job/dartio-job-globs"


def in_bash(*call):
    command = ["bash", "-euo", "pipefail", "-c", 'source "$0"; "$@"', RULES, *call]
    return subprocess.check_output(command, text=True).splitlines()


@pytest.mark.parametrize(
    ("glob", "patterns"),
    [
        ("*.a:b", ["*.a\\:b"]),
        ("a\\:b\\", ["a\\:b\\\\"]),
        ("{a,b}.{h5,nc}", ["a.h5", "a.nc", "b.h5", "b.nc"]),
        ("a{,.tmp}", ["a", "a.tmp"]),
        ("\\{a,b}", ["\\{a,b}"]),
        ("out/", ["./out/*"]),
        ("./out//a", ["./out/a"]),
        ("./x*", ["./x*", "HERE/x*"]),
        ("link/x*", ["./link/x*", "ROOT/x*"]),
        ("link/../link/x", ["ROOT/x"]),
        ("HERE/link/x*/y", ["ROOT/x*/y"]),
        ("~/link/x", ["ROOT/x"]),
        ("**/*.h5", ["./**/*.h5", "HERE/**/*.h5", "*.h5"]),
    ],
)
def test_a_glob_starts_from_the_directory_or_from_here(glob, patterns, monkeypatch):
    here = str(Path.cwd())
    root = Path(here, "r[1]")
    root.mkdir()
    Path("link").symlink_to(root)
    monkeypatch.setenv("HOME", here)
    glob = glob.replace("HERE", here)
    expected = {p.replace("ROOT", "HERE/r\\[1]").replace("HERE", here) for p in patterns}
    assert set(globs.patterns_of(glob, root)) == expected
    assert set(in_bash("patterns_of", glob, root)) == expected


@pytest.mark.parametrize("glob", ["/elsewhere/*", "../x"])
def test_a_glob_outside_the_directory_has_no_pattern(glob):
    with pytest.raises(InputError, match="matches nothing under"):
        globs.patterns_of(glob, Path.cwd())
    assert in_bash("patterns_of", glob, Path.cwd()) == []


@pytest.mark.parametrize(
    ("name", "glob"),
    [
        ("ck/done.7", "done.*"),
        ("12_of_345.h5", "*_of_*.h5"),
        ("step.3/17", "step.*/*"),
        ("17", "[0-9]*"),
        ("a*[b]{c,d}\n$(e)'", "a\\*\\[b]\\{c,d}*$(e)'"),
    ],
)
def test_the_glob_for_a_file_covers_its_series_and_survives_a_shell(name, glob):
    assert globs.glob_for(name) == glob
    assert in_bash("glob_for", name) == [glob]
    for quoted in (globs.quoted(glob), *in_bash("quoted", glob)):
        assert in_bash("eval", f"printf %s {quoted}") == [glob]
