"""The jobs of `snakemake sweep`."""

import tempfile
from pathlib import Path

import yaml

from ..__main__ import main
from ..cli.app import app
from ..scenario.schema import Scenario
from ..simulation import sweep_config
from ..simulation.points import Digest
from ..simulation.simulate import simulate


@app.command()
def point(scenario_yaml: str, fidelity: str, digest: Path) -> None:
    """Simulate a resolved scenario, and keep its digest."""
    scenario = Scenario.model_validate(yaml.load(scenario_yaml, Loader=yaml.CBaseLoader))
    with tempfile.TemporaryDirectory(prefix="dartio-point-") as scratch:
        result = simulate(scenario, Path(scratch), fidelity)
    digest.write_text(Digest.of(result).model_dump_json(indent=2) + "\n")


@app.command()
def collect(config: Path, directory: Path) -> None:
    """Make the table and the report of a config file's sweep from its points' digests."""
    from ..simulation.sweep import show, write  # matplotlib is slow to import

    sweep = sweep_config.read(config)
    show(write(sweep.variations, sweep.read(), directory), directory)


if __name__ == "__main__":
    main()
