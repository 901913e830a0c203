"""Follows fortran/particles.f90 while it runs, and plots each step. Its ranks share the views."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

import dartio

SERIES = "particles"
PARTICLE = np.dtype([("x", float), ("v", float)])
Electrons = NDArray[np.void]


def phase_space(axes: Axes, electrons: Electrons) -> None:
    axes.plot(electrons["x"], electrons["v"], ",")
    axes.set(xlabel="position", ylabel="velocity", ylim=(-20, 20))


def velocities(axes: Axes, electrons: Electrons) -> None:
    axes.hist(electrons["v"], bins=80, range=(-20, 20), histtype="step")
    axes.set(xlabel="velocity", ylabel="electrons")


def read_step(client: dartio.Client, step: dartio.Step) -> Electrons:
    parts = (client.read(f"{SERIES}/{step.number}/{rank}") for rank in range(step.writers))
    return np.frombuffer(b"".join(parts), PARTICLE)


Path("plots").mkdir(exist_ok=True)
with dartio.Client(buffer="4MiB") as client:
    for step in client.follow(SERIES):  # ends with the simulation, and raises if that dies
        electrons = read_step(client, step)
        for view in (phase_space, velocities)[client.rank :: client.ranks]:
            figure = Figure()
            view(figure.add_subplot(title=f"step {step.number}"), electrons)
            figure.savefig(f"plots/{view.__name__}-{step.number:04}.png")
        if client.rank == 0:
            print(f"plotted step {step.number}", flush=True)
