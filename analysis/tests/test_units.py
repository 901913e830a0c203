import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dartio_analysis import units
from dartio_analysis.units import parse_count, parse_duration, parse_percent, parse_rate, parse_size

SPELLINGS = [
    (parse_count, 100_000, "100000|1e5|1E+05|100_000|100,000|100 000|100'000|+100000|100000.0"),
    (parse_count, 100_000, "0100000|100\N{NARROW NO-BREAK SPACE}000"),
    (parse_size, 40_000_000, "40MB|40 MB|40 mb|40\N{NO-BREAK SPACE}MB|4e7 B|0.04 GB|0,04 GB"),
    (parse_size, 40_000_000, "40 megabytes|40 MByte|40000 kB|40000 KB|40,000,000 bytes"),
    (parse_size, 4 * 2**20, "4MiB|4 mib|4096 KiB|4 mebibytes"),
    (parse_size, 1_500_000, "1.5 MB|1,5 MB|1.500 MB|1,500.0 kB"),
    (parse_size, 0, "0|0 B"),
    (parse_rate, 625_000_000, "5 Gb/s|5Gbps|5 gbps|5 Gbit/s|5 gbit/s|5 gigabits per second"),
    (parse_rate, 625_000_000, "625 MB/s|625 MBps|625 MB/S|625 MB / sec|625000000B/s"),
    (parse_rate, 2**30, "1 GiB/s"),
    (parse_duration, 8 * 10**9, "8s|8 s|8 S|8 sec|8 secs|8 Seconds|8000 ms|8.s|8000000000ns"),
    (parse_duration, 1_500_000_000, "1.5 s|1,5 s|.025 min"),
    (parse_duration, 5000, "5 us|5\N{MICRO SIGN}s|5 \N{GREEK SMALL LETTER MU}s|5 usec|5e-6 s"),
    (parse_duration, 7200 * 10**9, "2h|2 hours|120 min|120 mins"),
    (parse_percent, 2.5, "2.5%|2,5 %|2.5 percent"),
    (parse_percent, 0, "0|0%"),
]


@pytest.mark.parametrize(("parse", "value", "spellings"), SPELLINGS)
def test_each_spelling_with_one_reading_gives_the_value(parse, value, spellings):
    read = {text: parse(text) for text in spellings.split("|")}
    assert read == dict.fromkeys(read, value)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_size, "40", "needs a unit"),
        (parse_size, "40 Mb", "means bits"),
        (parse_size, "40 Mbit", "means bits"),
        (parse_size, "40M", "write MB or MiB"),
        (parse_size, "1,500 MB", "could be 1500 or 1.5"),
        (parse_size, "40 MBB", "did you mean MB"),
        (parse_size, "40 MB/s", "not a unit of size"),
        (parse_size, "0.1 B", "less than one byte"),
        (parse_size, "4 0 MB", "cannot read"),
        (parse_size, "1.2.3 MB", "cannot read"),
        (parse_rate, "5", "needs a unit"),
        (parse_rate, "5 gb/s", "write Gbit/s or GB/s"),
        (parse_rate, "5 GBPS", "write Gbit/s or GB/s"),
        (parse_rate, "5 GB", "did you mean GB/s"),
        (parse_duration, "8", "needs a unit"),
        (parse_duration, "8m", "minutes or milliseconds"),
        (parse_duration, "8 secnds", "did you mean seconds"),
        (parse_duration, "1:30", "cannot read"),
        (parse_duration, "1 min 30 s", "cannot read"),
        (parse_duration, "inf s", "cannot read"),
        (parse_count, "1.000", "could be 1000 or 1"),
        (parse_count, "1.5", "not a whole number"),
        (parse_count, "100k", "not a plain number"),
        (parse_count, "1e999999999", "cannot read"),
        (parse_percent, "0.05", "needs a unit"),
    ],
)
def test_a_doubtful_spelling_is_refused_with_its_cause(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**15), st.floats(0, 100))
def test_exact_spellings_read_back(value, percent):
    assert parse_size(units.exact_size(value)) == value
    assert parse_rate(units.exact_rate(value)) == value
    assert parse_duration(units.exact_duration(value)) == value
    assert parse_percent(units.exact_percent(round(percent, 9))) == round(percent, 9)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0159eE.,_' +-/%kMiBbpsm", max_size=9))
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
