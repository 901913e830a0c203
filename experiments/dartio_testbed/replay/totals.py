"""Holds a scenario's bytes and length against those of its recording."""

from dartio_analysis.units import NS_PER_S, rounded_seconds, rounded_size

from ..scenario.schema import Scenario
from .recording import TOLERANCE, Recording


def compared(recording: Recording, scenario: Scenario) -> list[str]:
    """Whatever makes a difference has a note of its own, which follows these."""
    compute_s = _compute_s(scenario)
    length = f"Computing: {rounded_seconds(recording.compute_s)} recorded"
    if recording.writing_s is not None:
        length = (
            f"Length: {rounded_seconds(recording.compute_s + recording.writing_s)} recorded, of "
            f"which {rounded_seconds(recording.writing_s)} writing. The model predicts that part. "
            + length
        )
    return [
        f"Bytes: {rounded_size(recording.total_bytes)} recorded, "
        f"{rounded_size(scenario.total_bytes)} in the scenario"
        f"{_difference(recording.total_bytes, scenario.total_bytes)}.",
        f"{length}, {rounded_seconds(compute_s)} in the scenario"
        f"{_difference(recording.compute_s, compute_s)}.",
    ]


def beside_prediction(recording: Recording, scenario: Scenario, slowdown_pct: float) -> str:
    """`slowdown_pct` is that of the scenario's direct writes."""
    assert recording.writing_s is not None
    predicted_s = slowdown_pct / 100 * _compute_s(scenario)
    return (
        f"I/O time: {rounded_seconds(recording.writing_s)} recorded; "
        f"{rounded_seconds(predicted_s)} predicted for direct writes on the scenario's platform."
    )


def _compute_s(scenario: Scenario) -> float:
    return scenario.workload.steps * scenario.workload.compute / NS_PER_S


def _difference(recorded: float, replayed: float) -> str:
    if not recorded or abs(replayed / recorded - 1) <= TOLERANCE:
        return ""
    return f" ({replayed / recorded - 1:+,.0%}, for the reasons below)"
