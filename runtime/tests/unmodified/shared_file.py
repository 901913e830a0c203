"""All ranks write one file. It runs under mpirun, on Debian's Python with python3-h5py-mpi.

usage: shared_file.py contiguous|chunked|collective SEED...

Each seed gives other values, and writes the file anew over the last one.
"""

import sys

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
ROWS, COLUMNS = 250, 500  # of each rank: 1 MB


def values(seed):
    return np.random.default_rng([seed, WORLD.rank]).random((ROWS, COLUMNS))


def write_hdf5(seed, chunks):
    """One dataset is written collectively, in columns, and one independently, in rows."""
    import h5py

    with h5py.File("shared.h5", "w", driver="mpio", comm=WORLD) as file:
        file.attrs["seed"] = seed
        options = {"dtype": "f8", "chunks": chunks, "track_times": False}
        columns = file.create_dataset("columns", (ROWS, COLUMNS * WORLD.size), **options)
        rows = file.create_dataset("rows", (ROWS * WORLD.size, COLUMNS), **options)
        with columns.collective:
            columns[:, WORLD.rank * COLUMNS : (WORLD.rank + 1) * COLUMNS] = values(seed)
        rows[WORLD.rank * ROWS : (WORLD.rank + 1) * ROWS] = values(seed)


def write_collectively(seed):
    """The ranks' rows alternate. The small collective buffer makes it take many cycles."""
    hints = MPI.Info.Create()
    hints.Set("cb_buffer_size", str(256 * 1024))
    hints.Set("romio_cb_write", "enable")
    file = MPI.File.Open(WORLD, "shared.raw", MPI.MODE_CREATE | MPI.MODE_WRONLY, hints)
    rows = MPI.DOUBLE.Create_vector(ROWS, COLUMNS, COLUMNS * WORLD.size).Commit()
    file.Set_view(WORLD.rank * COLUMNS * MPI.DOUBLE.size, MPI.DOUBLE, rows, info=hints)
    file.Write_all(values(seed))
    file.Close()


def main(layout, *seeds):
    for seed in map(int, seeds):
        if layout == "collective":
            write_collectively(seed)
        else:
            write_hdf5(seed, chunks=(96, 192) if layout == "chunked" else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
