"""The arrays of test_hdf5.py. As a program, it writes them as step 1 of a series each."""

import sys
from contextlib import ExitStack

import numpy as np
from tensors import BFLOAT16_BITS

RANKS = 3
TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
STEP_ATTRIBUTES = {
    "time": 0.125,
    "títle": 'Ω <b>, "x"\n',
    "blank": "",
    "is": np.True_,
    "halves": np.float16([0.1, -np.inf]),
    "none": np.zeros(0, "i4"),
    "largest": np.arange(4096, dtype="f8"),
}
ATTRIBUTES = {"unit": "kg/m³", "a/b": np.complex64(1 - 2j), "axes": np.array([3, -1], "i2")}
HOLES_SHAPE = (3, 300, 500)  # a plane of it is two chunks
HOLES_BOXES = [np.s_[0:2, 10:290, 3:5], np.s_[0:2, 0:300, 7:400], np.s_[2:3, 299:300, 499:500]]
VAST_SHAPE, VAST_START = (2**30, 2**29), (2**29 + 1, 2**28 - 1)
EVERY_BFLOAT16 = np.arange(2**16, dtype="u2").view(BFLOAT16_BITS)
SLAB_BYTES = 4 * 2**20


def noise(dtype, shape):
    """Any bits at all, so the reals include NaNs with payloads."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape)


def whole_arrays():
    return {f"types/{dtype}": noise(dtype, (4, 5, 60)) for dtype in TYPES} | {
        "types/bool": noise("i1", (4, 5, 60)) > 0,
        "types-like": noise("f4", (7,)),
        "champs/électrique/温度": noise("f8", (2, 9)),
        "deepest": noise("i2", (1,) * 14 + (2, 6)),
        "nothing": noise("f4", (3, 0, 5)),
    }


def put_in_columns(streams, name, array):
    """The first rank's box is empty, and the second's is one element thin."""
    edges = [0, 0, 1, array.shape[-1]]
    for stream, first, end in zip(streams, edges, edges[1:], strict=False):
        stream.put(name, array[..., first:end], array.shape, (0,) * (array.ndim - 1) + (first,))


def variety(streams):
    for name, array in whole_arrays().items():
        put_in_columns(streams, name, array)
    for rank, (stream, box) in enumerate(zip(streams, HOLES_BOXES, strict=True)):
        stream.put("scalar", np.int64(40 + rank))
        stream.put("holes/f8", noise("f8", HOLES_SHAPE)[box], HOLES_SHAPE, [s.start for s in box])
    streams[1].put("holes/c8", np.ones(1, "c8"), (3,), (1,))
    streams[1].put("holes/i4", np.ones(1, "i4"), (3,), (1,))
    streams[1].put("holes/f2", np.ones(1, "f2"), (3,), (1,))
    streams[1].put("holes/bool", [True], (3,), (1,))
    streams[0].put("bfloat16", EVERY_BFLOAT16, 2**16 + 1)
    streams[1].put("holes/all", np.ones(0, "f4"), (3,), (1,))
    streams[2].put("holes/vast", noise("u1", (2, 3)), VAST_SHAPE, VAST_START)
    for name, value in STEP_ATTRIBUTES.items():
        streams[0].put_attribute(name, value)
    for name, value in ATTRIBUTES.items():
        streams[2].put_attribute(name, value, "types/f8")


def clash(streams):
    for stream, name in zip(streams, ["mesh", "mesh-size", "mesh/x"], strict=True):
        stream.put(name, np.ones(2))


def tall_array(slabs):
    return np.arange(slabs * SLAB_BYTES // 8, dtype="u8").reshape(-1, 64)


def tall(slabs):
    def write(streams):
        array = tall_array(slabs)
        put_in_columns(streams, "whole", array)
        streams[0].put("holed", array[:, :1], array.shape, (0, 0))
        streams[1].put("holed", array[:, 2:4], array.shape, (0, 2))

    return write


def main(contact):
    import dartio

    series = {"variety": variety, "clash": clash, "small": tall(2), "large": tall(12)}
    options = {"contact": contact, "ranks": RANKS, "run": "test", "buffer": "8MiB"}
    with ExitStack() as stack:
        clients = [stack.enter_context(dartio.Client(rank=r, **options)) for r in range(RANKS)]
        for name, write in series.items():
            with ExitStack() as step:
                write([step.enter_context(client.open_step(name, 1)) for client in clients])


if __name__ == "__main__":
    main(sys.argv[1])
