"""The hdf5 operator, judged by h5py and h5dump."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5_steps as steps
import numpy as np
import pytest
from rig import BUILD, MIB, PATIENCE_S, ROOT, Rig, eventually, program
from tensors import widened

unsanitized = pytest.mark.unsanitized

# A child starts with its parent's peak, so its parent must be small.
PEAK_KIB = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A destination with the steps of hdf5_steps.py, and no output yet."""
    rig = Rig(tmp_path_factory.mktemp("hdf5"))
    variables = {
        "PYTHONPATH": str(ROOT / "runtime" / "python"),
        "DARTIO_LIBRARY": str(BUILD / "lib" / "libdartio.so"),
    }
    try:
        rig.server()
        write = [sys.executable, steps.__file__, rig.contact]
        subprocess.run(write, env=os.environ | variables, check=True, timeout=PATIENCE_S)
    finally:
        rig.close()
    return rig


def operate(rig, series, *chain, prefix=()):
    operators = [f"--operator={each}" for each in chain or ["hdf5"]]
    return rig.run("dartio-operate", "--dir", rig.out, "--redo", *operators, series, prefix=prefix)


def made(rig, series, *chain, prefix=()):
    run = operate(rig, series, *chain, prefix=prefix)
    assert run.returncode == 0, run.stderr
    return h5py.File(rig.out / series / "1.h5", locking=False)


def assert_same(found, expected):
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found[()].tobytes() == expected.tobytes()


def assert_attributes(found, expected):
    assert set(found) == set(expected)
    for name, value in expected.items():
        if isinstance(value, str):
            assert (type(found[name]), found[name]) == (str, value)
        else:
            assert_same(found[name], value)


def test_a_server_makes_the_file_and_does_not_link_hdf5(rig):
    server = rig.server("--operator", "hdf5")
    assert rig.run("hdf5-client", rig.options(rank=0, ranks=1, run="c")).returncode == 0
    eventually((rig.out / "c/7.h5").exists, "the file")
    assert server.drain() == 0
    values = np.arange(1, 7, dtype="f4").reshape(2, 3)
    holes = np.full((3, 400000), np.nan, "f4")
    holes[1:, 199999:200002] = values
    with h5py.File(rig.out / "c/7.h5") as file:
        assert_same(file["group/whole"], values)
        assert_same(file["holes"], holes)
        assert_same(file["scalar"], np.complex64(1 + 2j))
        assert file["holes"].attrs["unit"] == "kg"
    for daemon in ("dartio-server", "dartio-receiver", "dartio-operate"):
        assert "libhdf5" not in subprocess.check_output(
            ["readelf", "-d", program(daemon)], text=True
        )


@unsanitized
def test_every_type_shape_and_name_is_an_ordinary_dataset(stored):
    with made(stored, "variety") as file:
        for name, array in (steps.whole_arrays() | {"scalar": np.int64(40)}).items():
            assert_same(file[name], array)
            assert isinstance(file.get(name, getlink=True), h5py.HardLink)
            assert not (file[name].is_virtual or file[name].external or file[name].chunks)
            assert_attributes(file[name].attrs, steps.ATTRIBUTES if name == "types/f8" else {})
        assert_attributes(file.attrs, steps.STEP_ATTRIBUTES)
        dump = ["h5dump", "--dataset=/types/i2", "--binary=LE", "--output=dumped", file.filename]
        subprocess.run(dump, cwd=stored.home, check=True, capture_output=True)
        assert (stored.home / "dumped").read_bytes() == file["types/i2"][()].tobytes()
        listing = subprocess.check_output(["h5dump", "--onlyattr", file.filename], text=True)
        assert 'DATASET "温度"' in listing and 'H5T_IEEE_F64LE "i";' in listing


@unsanitized
def test_what_nobody_wrote_is_nan_or_zero_and_is_counted(stored):
    expected = np.full(steps.HOLES_SHAPE, np.nan)
    for box in steps.HOLES_BOXES:
        expected[box] = steps.noise("f8", steps.HOLES_SHAPE)[box]
    with made(stored, "variety") as file:
        holes, nan = file["holes"], complex(np.nan, np.nan)
        assert_same(holes["f8"], expected)
        assert_same(holes["c8"], np.array([nan, 1, nan], "c8"))
        assert_same(holes["i4"], np.array([0, 1, 0], "i4"))
        assert_same(holes["f2"], np.array([np.nan, 1, np.nan], "f2"))
        assert_same(holes["bool"], [False, True, False])
        assert_same(holes["all"], np.full(3, np.nan, "f4"))
        row, column = steps.VAST_START
        around = holes["vast"][row - 1 : row + 3, column - 1 : column + 4]
        assert_same(around, np.pad(steps.noise("u1", (2, 3)), 1))
        counts = {name: dataset.attrs["dartio_unwritten"] for name, dataset in holes.items()}
        f8 = 450000 - 2 * 280 * 2 - 2 * 300 * 393 - 1
        assert counts == {
            "f8": f8,
            "c8": 2,
            "i4": 2,
            "f2": 2,
            "bool": 2,
            "all": 3,
            "vast": 2**59 - 6,
        }
        assert Path(file.filename).stat().st_size < 8 * MIB


@unsanitized
def test_hdf5_converts_every_bfloat16_to_its_value(stored):
    with made(stored, "variety") as file:
        stored_type = file["bfloat16"].id.get_type()
        assert (stored_type.get_size(), stored_type.get_fields()) == (2, (15, 7, 8, 0, 7))
        expected = np.append(widened(steps.EVERY_BFLOAT16), np.float32("nan"))
        np.testing.assert_array_equal(file["bfloat16"][()], expected, strict=True)


@unsanitized
def test_a_selection_says_where_it_lay(stored):
    with made(stored, "small", "select:variable=whole,box=5::1000x1::3", "hdf5") as file:
        assert_same(file["whole"], steps.tall_array(2)[5::1000, 1::3])
        place = {"dartio_origin": [5, 1], "dartio_stride": [1000, 3]}
        assert_attributes(file["whole"].attrs, {k: np.uint64(v) for k, v in place.items()})


@unsanitized
def test_a_dataset_that_is_also_a_group_is_refused_by_name(stored):
    run = operate(stored, "clash")
    assert run.returncode == 1
    assert "mesh cannot be both a dataset and the group of mesh/x" in run.stderr
    assert not (stored.out / "clash/1.h5").exists()


@unsanitized
def test_memory_does_not_grow_with_the_array(stored):
    """The second step's arrays are 40 MiB larger."""
    measure = [sys.executable, "-S", "-c", PEAK_KIB]
    runs = [operate(stored, series, prefix=measure) for series in ("small", "large")]
    assert [run.returncode for run in runs] == [0, 0]
    small, large = (int(run.stdout.split()[-1]) for run in runs)
    assert large - small < 4096
    with h5py.File(stored.out / "large/1.h5") as file:
        assert_same(file["whole"], steps.tall_array(12))
    (stored.out / "large/1.h5").unlink()


def traced(rig, *options):
    return ["strace", "-fqqy", "-s0", "-o", rig.home / "trace", "-e", "pwrite64,flock", *options]


def calls_on_the_draft(rig):
    return [line for line in (rig.home / "trace").read_text().splitlines() if ".h5>" in line]


@unsanitized
def test_thin_boxes_are_written_in_large_pieces_in_order_and_without_a_lock(stored):
    made(stored, "small", prefix=traced(stored)).close()
    calls = calls_on_the_draft(stored)
    assert not [call for call in calls if "flock(" in call]
    writes = [tuple(map(int, re.search(r"(\d+), (\d+)\)", call).groups())) for call in calls]
    large = [(offset, size) for size, offset in writes if size >= MIB // 2]
    assert large == sorted(large)
    assert sum(size for _, size in large) == 2 * steps.tall_array(2).nbytes
    assert len(writes) - len(large) < 20


@unsanitized
def test_a_full_disk_or_a_kill_at_any_stage_leaves_no_file(stored):
    made(stored, "small", prefix=traced(stored)).close()
    last = len(calls_on_the_draft(stored))
    full, reason = "error=ENOSPC", os.strerror(errno.ENOSPC)
    for fault, write, words in [
        (full, 4, f"HDF5 cannot write holed: {reason}"),
        (full, last, f"HDF5 cannot write the file: {reason}"),
        ("signal=KILL", last, "Killed"),
    ]:
        inject = traced(stored, "-e", f"inject=pwrite64:{fault}:when={write}+")
        run = operate(stored, "small", prefix=inject)
        (line,) = run.stderr.splitlines()
        assert run.returncode == 1 and words in line
        assert not (stored.out / "small/1.h5").exists()
        assert not list(stored.out.glob(".dartio*/**/*.h5"))
    made(stored, "small").close()
