"""`use dartio`. Most of the checks are in fortran_client.f90."""

import subprocess
from pathlib import Path

import pytest
from installed import Installation, run
from rig import MIB, PATIENCE_S, delivered


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def client(installation):
    source = Path(__file__).with_name("fortran_client.f90")
    return installation.compile_fortran(source, installation.prefix, options=["-O1"])


def test_every_call_with_arrays_of_every_kind(rig, client):
    rig.server()
    run(client, "calls", "", cwd=rig.home, DARTIO_CONTACT=rig.contact, DARTIO_BUFFER="32MiB")
    files = delivered(rig.out)
    assert set(files) == {"everything", "numbers", "series/0/0", f"series/{2**40}/0"}
    assert files["everything"] == (rig.home / "expected").read_bytes()


@pytest.mark.slow
def test_a_follower_hears_of_each_step_and_of_a_finish_or_a_death(rig, client):
    rig.server()
    run(client, "follow", "timeout=16s", DARTIO_CONTACT=rig.contact, DARTIO_BUFFER="1MiB")


def test_without_stat_an_error_stops_the_program_with_its_message(rig, client):
    rig.server()
    for option, cause in [("bufer", "bufer"), ("buffer", "careless: only a contiguous array")]:
        options = f"contact={rig.contact.name},{option}=1MiB"
        process = rig.spawn("fortran", [client, "careless", options])
        assert process.wait(PATIENCE_S) == 1
        assert "ERROR STOP dartio: " in process.log and cause in process.log


def test_lending_a_temporary_does_not_compile(installation, tmp_path):
    temporaries = ["2*a", "(a)", "a([1, 3])", "[1, 2]"]
    calls = [f"call dart_lend(s, {data})" for data in ["a", *temporaries]]
    lines = ["use dartio", "type(dart_stream) :: s", "integer :: a(3)", *calls, "end"]
    (tmp_path / "lend.f90").write_text("\n".join(lines))
    flags = ["-fsyntax-only", *installation.pkg_config("--cflags", "dartio-fortran")]
    compiler = subprocess.run(
        ["gfortran", *flags, "lend.f90"], cwd=tmp_path, capture_output=True, text=True
    )
    assert [call for call in calls if call in compiler.stderr] == calls[1:]


@pytest.mark.slow
@pytest.mark.unsanitized
def test_an_array_over_2_gib_and_a_section_of_it_are_written_without_a_copy(rig, client):
    rig.server("--discard")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [client, "large", f"contact={rig.contact.name},buffer=16MiB"]
    process = rig.spawn("fortran", command, **pipes)
    array_bytes = 2**31 + MIB
    section_bytes = array_bytes // 8
    assert int(process.stdout.readline()) == array_bytes + section_bytes
    assert process.figure("VmHWM") * 1024 < section_bytes
    process.cue()
    assert process.wait(PATIENCE_S) == 0
