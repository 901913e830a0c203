from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dartio_analysis import units
from dartio_analysis.units import parse_count, parse_duration, parse_percent, parse_rate, parse_size

# runtime/tests/unit/test_parsing.c holds the C parser to the same rows.
VECTORS = Path(__file__).parents[2] / "runtime/tests/unit/quantities.tsv"
ROWS = [row.split("\t") for row in VECTORS.read_text("utf-8").splitlines() if row[0] != "#"]


@pytest.mark.parametrize(("kind", "text", "outcome", "detail"), ROWS)
def test_a_spelling_gives_its_one_reading_or_is_refused_with_the_cause(kind, text, outcome, detail):
    parse = getattr(units, f"parse_{kind}")
    if outcome == "refused":
        with pytest.raises(ValueError, match=detail):
            parse(text)
    else:
        assert parse(text) * (10**4 if kind == "percent" else 1) == int(detail)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**15), st.floats(0, 100))
def test_exact_spellings_read_back(value, percent):
    assert parse_size(units.exact_size(value)) == value
    assert parse_rate(units.exact_rate(value)) == value
    assert parse_duration(units.exact_duration(value)) == value
    assert parse_percent(units.exact_percent(round(percent, 9))) == round(percent, 9)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0159eE.,_' +-/%:hkMiBbpsm", max_size=9))
def test_any_text_gives_a_number_or_a_value_error(text):
    for parse in (parse_count, parse_size, parse_rate, parse_duration, parse_percent):
        try:
            value = parse(text)
        except ValueError:
            continue
        assert isinstance(value, int | float)


def test_figures_are_written_as_people_would():
    assert units.exact_size(2**28) == "256 MiB"
    assert units.exact_size(40_000_000) == "40 MB"
    assert units.exact_duration(4_380_000_000) == "4.38 s"
    assert units.rounded_size(999_999) == "1 MB"
    assert units.rounded_seconds(1607.8) == "1,608 s"
    assert units.rounded_seconds(0.03401) == "34 ms"
    assert units.rounded_percent(0.48712) == "0.487%"
    assert units.rounded_percent(-1e-12) == "0%"
