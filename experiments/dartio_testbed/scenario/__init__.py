"""What a scenario holds, and how it is read from YAML and the command line."""

from pathlib import Path

SCENARIOS = (Path(__file__).parents[1] / "scenarios").resolve()
PLATFORMS = SCENARIOS / "platforms"


def shipped(directory: Path = SCENARIOS) -> list[str]:
    return sorted(path.stem for path in directory.glob("*.yaml"))
