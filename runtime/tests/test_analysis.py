"""The corners of stats, histogram, select, index and the query. One step is written once, and each
test runs operators on a copy of it, by hand."""

import json
import operator
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from rig import LIVE_STATE, Rig, program
from tensors import BFLOAT16_BITS, as_bfloat16, widened
from transit import Ranks, box_of, check_histogram, check_stats, query, search, variables_of

from dartio_testbed.destination import query as searching
from dartio_testbed.errors import InputError, RunError

RANDOM = np.random.default_rng(8)
ODD_NAME = 'a "b" \\ é\U0001f600 =c'


def near_edges(dtype, low, high, bins):
    edges = np.linspace(low, high, bins + 1).astype(dtype)
    return np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])


def whole_range(dtype):
    held = np.iinfo(dtype)
    values = RANDOM.integers(held.min, held.max, 50, dtype, endpoint=True)
    return np.concatenate([values, np.array([held.min, held.max, 0, 1, 2], dtype)])


ORDINARY = {
    **{
        name: whole_range(name)
        for bits in (8, 16, 32, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
    "edges32": near_edges(np.float32, -0.3, 2.7, 97),
    "edges64": near_edges(np.float64, -0.3, 2.7, 97),
    "offset": 1e9 + RANDOM.normal(0, 1e-3, 1500),
    "cancels": np.array([1e300, 1e-300, -1e300, 3.0, -0.0]),
    "constant": np.full(7, 0.1, np.float32),
    "complex64": np.array([1 + 2j, complex(np.nan, 1), complex(3, -np.inf), -1j], np.complex64),
    "complex128": RANDOM.normal(size=2200).view(complex),
    "all_nan": np.full(5, np.nan),
    "empty": np.empty((0, 3), np.int16),
    "scalar": np.array(2.5),
    "cube": RANDOM.normal(size=(9, 8, 7)).astype(np.float32),
    ODD_NAME: np.array([1.0, np.inf]),
}
# numpy.histogram refuses these.
EXTREME = {
    "huge": np.array([1.7e308, 1.7e308, -1.6e308, 1e308]),
    "huge32": np.array([3e38, -3e38, 1], np.float32),
    "tiny": np.array([5e-324, 0, 1e-323, -5e-324, 5e-324, 5e-324]),
    "close": 2**62 + np.arange(5),
}
ARRAYS = ORDINARY | EXTREME
HALVES = [0.1, -2.5, 6e-8, 1e-39, 65504, np.nan, -np.inf, -0.0, 1 + 2**-7, *RANDOM.normal(size=50)]
SMALL = {
    "bool": RANDOM.random(40) < 0.3,
    "float16": np.array(HALVES, np.float16),
    "bfloat16": as_bfloat16(HALVES),
}
EVERY_HALF = {
    name: np.arange(2**16, dtype="u2").view(dtype)
    for name, dtype in [("float16", np.float16), ("bfloat16", BFLOAT16_BITS)]
}
SPARSE = ("sparse", np.array([[7, 8, 9]]), (2**29, 2**29), (2**28, 5))


def overlapping_share(name, array, rank, count):
    """With ghost rows, which must count once."""
    if array.ndim == 0:
        return name, array, None, None
    start, end = (len(array) * edge // count for edge in (rank, rank + 1))
    rest = [slice(0, None)] * (array.ndim - 1)
    return box_of(name, array, (slice(max(start - 1, 0), end + 1), *rest))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Step 1 by three ranks and step 2 by one; and in "later", step 1 written anew."""
    rig = Rig(tmp_path_factory.mktemp("written"))
    try:
        ranks = Ranks(rig)
        rig.server("--buffer-size", "4KiB")
        for step, count in ((1, 3), (2, 1)):
            ranks.join(rig.contact, count, step)
            for rank in range(count):
                boxes = [overlapping_share(*item, rank, count) for item in ARRAYS.items()]
                ranks.put(rank, step, [*boxes, SPARSE])
            ranks.commit(range(count))
            ranks.leave()
        ranks.join(rig.contact, 1, "small")
        for step, arrays in ((4, SMALL), (5, EVERY_HALF)):
            ranks.put(0, step, [(*item, None, None) for item in arrays.items()])
            ranks.commit([0])
        ranks.leave()
        shutil.copytree(rig.out, rig.home / "earlier", ignore=LIVE_STATE)
        ranks.join(rig.contact, 1, "later")
        ranks.put(0, 2, [("cube", -ARRAYS["cube"], None, None)])
        ranks.commit([0])
        ranks.leave()
    finally:
        rig.close()
    return rig.home / "earlier", rig.out


@pytest.fixture
def operate(rig, written):
    shutil.copytree(written[0], rig.out)

    def run(*chain, step=1, status=0):
        result = rig.run(
            "dartio-operate", "--dir", rig.out, "--operator", ";".join(chain), "run", step
        )
        assert result.returncode == status, result.stderr
        return result.stderr

    return run


def test_statistics_are_exact_for_every_type_and_any_decomposition(rig, operate):
    operate("stats")
    operate("stats", step=2)
    found = variables_of(rig.out / "run/1.stats.json")
    assert found.keys() == {*ARRAYS, "sparse"}
    for name, array in ARRAYS.items():
        check_stats(found[name], array)
    check_stats(found["sparse"], SPARSE[1])
    texts = [(rig.out / f"run/{step}.stats.json").read_text() for step in (1, 2)]
    assert len({text.split('"variables"')[1] for text in texts}) == 1


def test_histograms_have_numpys_edges_and_counts(rig, operate):
    operate("histogram:bins=97", "histogram:as=fixed,bins=97,range=-0.3:2.7")
    free = variables_of(rig.out / "run/1.histogram.json")
    fixed = variables_of(rig.out / "run/1.fixed.histogram.json")
    for name, array in ORDINARY.items():
        check_histogram(free[name], array, 97)
        check_histogram(fixed[name], array, 97, (-0.3, 2.7))
    for name, array in EXTREME.items():
        edges = np.array(free[name]["edges"])
        assert free[name]["counts"] == np.histogram(array.astype(float), edges)[0].tolist()
        assert sum(free[name]["counts"]) == array.size


def test_selections_are_numpys_slices_and_compose(rig, operate):
    cube = ARRAYS["cube"]
    expected = {
        "cube,box=-8:99:2x:x1::3": cube[-8:99:2, :, 1::3],
        "cube,box=1:x:-1:2": cube[-8:99:2, :, 1::3][1:, :-1:2],
        "complex64,box=::3": ARRAYS["complex64"][::3],
        "int8,box=5:2": ARRAYS["int8"][5:2],
        "scalar": ARRAYS["scalar"],
    }
    operate(*(f"select:as=s{i},variable={text}" for i, text in enumerate(expected)))
    for i, array in enumerate(expected.values()):
        found = np.load(rig.out / f"run/1.s{i}.select.npy")
        np.testing.assert_array_equal(found, array, strict=True)

    assert "has 2 dimensions, and int8 only 1" in operate("select:variable=int8,box=:x:", status=1)
    assert "has no variable 'absent'" in operate("select:variable=absent", status=1)
    assert "not all written" in operate("select:variable=sparse,box=:2x:2", status=1)
    assert not (rig.out / "run/1.select.npy").exists()


def test_queries_compare_exactly_and_answer_in_c_order(rig, operate, monkeypatch):
    operate("index:block=5", "select:variable=cube,box=1::2x2:x::3", "index:as=part")
    monkeypatch.setattr(searching, "_BAND_ELEMENTS", 11)
    tests = {
        "--min": operator.ge,
        "--max": operator.le,
        "--above": operator.gt,
        "--below": operator.lt,
    }
    for name, flag, bound in [
        ("cube", "--above", "0.5"),
        ("close", "--above", str(2**62 + 2)),
        ("uint64", "--min", str(2**64 - 1)),
        ("uint8", "--min", "-7"),
        ("int8", "--max", "1.5"),
        ("int8", "--below", "1.5"),
        ("int16", "--above", "1e30"),
        ("constant", "--max", "0.1"),
        ("all_nan", "--max", "inf"),
        ("empty", "--min", "0"),
        ("scalar", "--min", "2.5"),
        (ODD_NAME, "--min", "inf"),
    ]:
        array = ARRAYS[name]
        if array.dtype.kind == "f":
            matching = tests[flag](array, array.dtype.type(bound))
        else:
            matching = tests[flag](array.astype(object), Fraction(bound))
        rows, _, _ = search(rig, 1, name, flag, bound)
        np.testing.assert_array_equal(rows["index"], np.argwhere(matching))
        np.testing.assert_array_equal(rows["value"], array[matching], strict=True)

    inside = np.zeros((9, 8, 7), bool)
    inside[1::2, 2:, ::3] = True
    rows, _, _ = search(rig, 1, "cube", "--below", "0", "--as", "part")
    np.testing.assert_array_equal(rows["index"], np.argwhere(inside & (ARRAYS["cube"] < 0)))
    printed, _ = query(rig, 1, "sparse", "--above", "7", "--max", "8")
    assert printed == f"i0,i1,value\n{2**28},6,8\n"


def test_bools_count_as_zero_and_one_and_short_reals_as_float32(rig, operate):
    selections = [f"select:as={name},variable={name},box=1::2" for name in SMALL]
    operate("stats", "histogram:bins=7", *selections, step=4)
    stats = variables_of(rig.out / "run/4.stats.json")
    histograms = variables_of(rig.out / "run/4.histogram.json")
    for name, array in SMALL.items():
        numbers = widened(array).astype("u1" if name == "bool" else "f4")
        assert stats[name]["type"] == name
        check_stats(stats[name] | {"type": numbers.dtype.name}, numbers)
        check_histogram(histograms[name], numbers, 7)
        selected = np.load(rig.out / f"run/4.{name}.select.npy")
        np.testing.assert_array_equal(selected, widened(array)[1::2], strict=True)


def test_a_query_rounds_its_bound_to_a_short_real(rig, operate):
    operate("index:block=3", step=4)
    for name, flag, bound, rounded in [
        ("bool", "--min", "0.5", 1),
        ("bool", "--min", "-3", 0),
        ("float16", "--min", "0.1", np.float16(0.1)),
        ("bfloat16", "--min", "1.01", 1 + 2**-7),
        ("bfloat16", "--above", str(1 + 2**-8), 1),  # a tie
        ("bfloat16", "--above", str(1 + 3 * 2**-8), 1 + 2**-6),
        ("bfloat16", "--min", "9.5e-40", 10 * 2.0**-133),
        ("bfloat16", "--above", "-3.4e38", -np.inf),
        ("bfloat16", "--min", "-3.4e38", -np.inf),
        ("bfloat16", "--min", "-inf", -np.inf),
    ]:
        array = widened(SMALL[name])
        matching = array >= rounded if flag == "--min" else array > rounded
        rows, _, _ = search(rig, 4, name, flag, bound)
        np.testing.assert_array_equal(rows["index"], np.argwhere(matching))
        np.testing.assert_array_equal(rows["value"], array[matching], strict=True)


@pytest.mark.slow
def test_operators_see_every_short_real_as_numpy_does(rig, operate):
    operate("index:block=1", step=5)
    for name, found in variables_of(rig.out / "run/5.index.json").items():
        expected = widened(EVERY_HALF[name]).tolist()
        assert [str(float(block["min"])) for block in found["blocks"]] == list(map(str, expected))


def test_a_query_trusts_neither_damaged_blocks_nor_an_old_index(rig, operate, written):
    with pytest.raises(InputError, match=r"no run/2\.index\.json has been made"):
        query(rig, 2, "cube", "--min", "0")
    operate("index:block=100", step=2)
    for step, arguments, message in [
        (3, ("cube", "--min", "0"), "no complete step 3"),
        (2, ("complex64", "--min", "0"), "does not cover 'complex64'"),
        (2, ("cube", "--min", "0", "--as", "fine"), "--operator index:as=fine` makes one"),
        (2, ("cube", "--min", "0", "-o", "/proc/a.csv"), "cannot write in /proc"),
        (2, ("cube",), "give a bound"),
        (2, ("cube", "--min", "nan"), "NaN"),
        (2, ("cube", "--min", "1,5"), "give a number"),
    ]:
        with pytest.raises(InputError, match=message):
            query(rig, step, *arguments)

    offset, part = ARRAYS["offset"], rig.out / "run/2/0"
    harmed = (offset.argmax() + 750) % 1500  # in another chunk than the greatest
    data = bytearray(part.read_bytes())
    data[data.index(offset.tobytes()) + 8 * harmed] ^= 1
    part.write_bytes(data)
    rows, blocks_read, blocks_skipped = search(rig, 2, "offset", "--min", offset.max())
    assert (rows["index"].tolist(), blocks_read, blocks_skipped) == ([[offset.argmax()]], 1, 14)
    with pytest.raises(RunError, match="damaged"):
        query(rig, 2, "offset", "--min", "0", "-o", rig.home / "all.csv")
    assert not (rig.home / "all.csv").exists()

    index = rig.out / "run/2.index.json"
    version = json.loads(index.read_text())["version"]
    index.write_text(index.read_text().replace(str(version), str(version ^ 1)))
    with pytest.raises(RunError, match="another version of the step"):
        query(rig, 2, "cube", "--min", "0")

    shutil.copytree(written[1], rig.out, dirs_exist_ok=True)
    with pytest.raises(RunError, match="written anew"):
        query(rig, 2, "cube", "--min", "0")


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("stats:bins=3", "no parameter 'bins', only variable"),
        ("histogram:bins=0", "bins=0: give a whole number from 1 to 1000000"),
        ("histogram:bins=3,bins=4", "bins is given twice"),
        ("histogram:range=1", "range=1: give two finite numbers"),
        ("histogram:range=0:inf", "give two finite numbers"),
        ("histogram:range=2:1", "the lower end first"),
        ("select:box=:", "variable=NAME"),
        ("select:variable=T,box=3", "START:STOP"),
        ("select:variable=T,box=::-1", "a stride must be 1 or more"),
        ("select:variable=T,box=" + "x".join(":" * 17), "at most 16 dimensions"),
        ("index:block=", "block= needs a value"),
        ("select:variable=T,box=0:4,2:3", "A comma ends a value"),
        ("stat", "The shipped ones are shuffle, zstd, stats"),
        ("stats,index", "with a ';' between operators"),
        ("libdartio-stats.so", "A path needs a slash"),
        ("summary", "the client's option `operators`"),
    ],
)
def test_a_daemon_refuses_bad_parameters_in_one_line(rig, chain, message):
    result = rig.run("dartio-receiver", "--contact", "c", "--dir", rig.out, "--operator", chain)
    assert result.returncode == 2
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_an_operator_that_was_not_built_says_what_it_needs(tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(program("dartio-receiver"), tmp_path / "bin")
    command = [alone, "--contact", "c", "--dir", "out", "--operator", "hdf5"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "only where CMake finds their libraries" in result.stderr
