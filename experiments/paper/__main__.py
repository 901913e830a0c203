"""The jobs of `snakemake paper` that follow the runs, as further commands: python -m paper."""

from pathlib import Path

from dartio_testbed.__main__ import main
from dartio_testbed.cli.app import app
from dartio_testbed.simulation import study, sweep_config

from . import catalog, headline, report


@app.command()
def judge(directory: Path, only: str = "", config: str = "") -> None:
    """Write the report, with the sweep of a config file if one is named."""
    own = sweep_config.read(Path(config)) if config else None
    print(report.write(catalog.chosen(only), own, directory))
    print(f"Report: {(directory / study.REPORT).absolute()}")


@app.command()
def draw_headline(image: Path) -> None:
    """Draw the README's figure."""
    headline.save(image)


main()
