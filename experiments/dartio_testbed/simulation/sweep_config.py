"""The `sweep` section of a Snakemake config file."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..scenario import vary
from ..scenario.config_section import ConfigSection
from ..scenario.document import Document, as_typed, read_file
from .points import FIDELITIES, Sweep

SECTION = "sweep"
NEEDED = (
    "give --configfile a file such as\n"
    "    sweep:\n"
    "      scenario: gtc-1024\n"
    "      vary:\n"
    "        staging.servers: [1, 2, 4]"
)

_KEYS = ("scenario", "set", "vary", "fidelity")


def find(files: Sequence[Path]) -> Path | None:
    """The last of the files that holds a sweep."""
    return next((file for file in reversed(files) if _holds_a_sweep(read_file(file))), None)


def read(file: Path, *, check_limits: bool = False) -> Sweep:
    """Raises InputError unless every point is a valid scenario."""
    section = ConfigSection(file, SECTION, _KEYS)
    reference, fidelity = section.scenario(), section.choice("fidelity", FIDELITIES)
    settings = section.settings()
    entries = section.entries("vary")
    if not entries:
        raise section.error(("vary",), "needs a key and its values, as in 'clients: [64, 128]'")
    try:
        variations = [_variation(key, values) for key, values in entries]
        vary.refuse_repeats(variations, settings)
        sweep = Sweep(reference, settings, variations, fidelity)
        for point in sweep.points:
            if check_limits:
                point.check_limits()
    except InputError as error:
        raise section.reworded(error) from None
    return sweep


def _holds_a_sweep(document: Document) -> bool:
    for key in document.values:
        if key in _KEYS or (key != SECTION and key.lower().rstrip("s") == SECTION):
            raise document.error((key,), f"is misplaced; {NEEDED}")
    return SECTION in document.values


def _variation(key: str, values: object) -> vary.Variation:
    if values and isinstance(values, list):
        return vary.listed(key, [as_typed(value) for value in values])
    return vary.parse_one(f"{key}={as_typed(values) if values else ''}")
