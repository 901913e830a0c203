"""Numbers with units, as people type them and as they like to read them.

Sizes are whole bytes, rates whole bytes a second and durations whole nanoseconds, so that a value
survives being written and read again. Each parser raises ValueError with a remedy in its message.
"""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from difflib import get_close_matches
from itertools import pairwise

NS_PER_S = 10**9

_DECIMAL_SIZES = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12, "PB": 10**15}
_BINARY_SIZES = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
_SIZES = _DECIMAL_SIZES | _BINARY_SIZES
_RATES = {f"{unit}/s": factor for unit, factor in _DECIMAL_SIZES.items()}
_COUNTS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "Ki": 2**10, "ki": 2**10, "Mi": 2**20}
_DURATIONS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": NS_PER_S}

_PREFIX_WORDS = ("", "kilo", "mega", "giga", "tera", "peta", "kibi", "mebi", "gibi", "tebi", "pebi")
_PREFIXES = {unit[:-1].lower(): factor for unit, factor in _SIZES.items()} | dict(
    zip(_PREFIX_WORDS, _SIZES.values(), strict=True)
)
_DURATION_SPELLINGS = {
    spelling: factor
    for spellings, factor in [
        ("ns nsec nanosecond", 1),
        ("us usec \N{GREEK SMALL LETTER MU}s \N{GREEK SMALL LETTER MU}sec microsecond", 10**3),
        ("ms msec millisecond", 10**6),
        ("s sec second", NS_PER_S),
        ("min minute", 60 * NS_PER_S),
        ("h hr hour", 3600 * NS_PER_S),
        ("d day", 86400 * NS_PER_S),
        ("week", 7 * 86400 * NS_PER_S),
        ("y yr year", 8766 * 3600 * NS_PER_S),
    ]
    for word in spellings.split()
    for spelling in ([word] if word.endswith("s") or len(word) == 1 else [word, word + "s"])
}

_QUANTITY = re.compile(r"([+-]?[.,]?\d(?:[\d_.,' ]{0,40}\d)?\.?)(e[+-]?\d{1,3})? *(\D*)", re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' ])\d{3}(\1\d{3})*(\.\d+)?")
_CLOCK = re.compile(r"(?:(\d{1,9})-)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d{1,9})?)")
_TERM = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([^\W\d_]+) ?")
_DATA_UNIT = re.compile(r"([a-z]*?)(bytes?|bits?|b)", re.I)
_RATE_UNIT = re.compile(r"(.*?) *(/ *(?:s|sec|second)|ps|per second)", re.I)


def parse_count(text: str) -> int:
    number, unit = _split(text, "1024", whole=True)
    if unit not in _COUNTS:
        raise ValueError(f"'{text}' is not a plain number; write it like 1024, 100_000, 1e5 or 16k")
    if unit:  # a fraction makes sense now, so 1,500k has two readings
        number = _split(text, "16k")[0] * _COUNTS[unit]
    if number != number.to_integral_value():
        raise ValueError(f"'{text}' is not a whole number")
    return int(number)


def parse_size(text: str) -> int:
    number, unit = _split(text, "40 MB")
    if not unit:
        return _zero_or_refuse(number, f"'{text} MB' or '{text} B'")
    if unit.lower() in _PREFIXES and len(unit) == 1:
        letter = unit.upper()
        raise ValueError(f"'{text}' could be decimal or binary; write {letter}B or {letter}iB")
    match = _DATA_UNIT.fullmatch(unit)
    if not match or match[1].lower() not in _PREFIXES:
        raise _unknown_unit(unit, "size", list(_SIZES))
    prefix, kind = match.groups()
    # In 'mb' the case says nothing and a size is bytes. In 'Mb' it says bits, perhaps by mistake.
    if kind.lower().startswith("bit") or (kind == "b" and prefix != prefix.lower()):
        raise ValueError(f"'{unit}' means bits, and sizes are in bytes; write {prefix}B for bytes")
    return _whole(number * _PREFIXES[prefix.lower()], text, "byte")


def parse_rate(text: str) -> int:
    number, unit = _split(text, "5 GB/s")
    if not unit:
        return _zero_or_refuse(number, f"'{text} GB/s' or '{text} Gbps'")
    rate = _RATE_UNIT.fullmatch(unit)
    match = _DATA_UNIT.fullmatch(rate[1]) if rate else None
    if _DATA_UNIT.fullmatch(unit):
        raise ValueError(f"'{text}' is not a rate; did you mean {unit}/s?")
    if not rate or not match or match[1].lower() not in _PREFIXES:
        raise _unknown_unit(unit, "rate", [*_RATES, "Mbps", "Gbps", "Mbit/s", "Gbit/s"])
    prefix, kind = match.groups()
    # With every letter in one case, only the customary 'gbps' and 'GB/S' tell bits from bytes.
    if (kind == "b" and unit.islower() and rate[2] != "ps") or (kind, rate[2]) == ("B", "PS"):
        prefix = prefix.capitalize()
        raise ValueError(f"'{unit}' could be bits or bytes; write {prefix}bit/s or {prefix}B/s")
    in_bits = kind == "b" or kind.lower().startswith("bit")
    return _whole(number * _PREFIXES[prefix.lower()] / (8 if in_bits else 1), text, "byte a second")


def parse_duration(text: str) -> int:
    plain = _normalized(text)
    if ":" in plain:
        return _clock_ns(plain)
    terms = _TERM.findall(plain)
    if len(terms) > 1 and not _TERM.sub("", plain) and not _QUANTITY.fullmatch(plain):
        return _sum_ns(plain, terms)
    number, unit = _split(text, "8 s, 1h30min or 1:30:00")
    if not unit:
        return _zero_or_refuse(number, f"'{text} s' or '{text} ms'")
    if unit.lower() == "m":
        raise ValueError(f"'{text}' could be minutes or milliseconds; write min or ms")
    return _whole(number * _unit_ns(unit), text, "nanosecond")


def parse_percent(text: str) -> float:
    number, unit = _split(text, "5%")
    if not unit:
        return _zero_or_refuse(number, "a percentage such as 5%")
    if unit.lower() not in ("%", "percent"):
        raise _unknown_unit(unit, "percentage", ["%"])
    return float(number)


def exact_size(size_bytes: int) -> str:
    return _shortest(size_bytes, _SIZES)


def exact_rate(bytes_per_s: int) -> str:
    return _shortest(bytes_per_s, _RATES)


def exact_duration(duration_ns: int) -> str:
    return _shortest(duration_ns, _DURATIONS) if duration_ns else "0 s"


def exact_percent(percent: float) -> str:
    return f"{Decimal(repr(percent)).normalize():f}%"


def rounded_size(size_bytes: float) -> str:
    return _rounded(size_bytes, _DECIMAL_SIZES)


def rounded_rate(bytes_per_s: float) -> str:
    return _rounded(bytes_per_s, _RATES)


def rounded_seconds(seconds: float) -> str:
    duration_ns = round(seconds * NS_PER_S)
    return _rounded(duration_ns, _DURATIONS) if duration_ns else "0 s"


def rounded_percent(percent: float) -> str:
    return f"{rounded_number(round(percent, 3))}%"


def rounded_number(number: float) -> str:
    """Three significant digits, or all the whole ones, and never an exponent."""
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{Decimal(f'{number + 0.0:.3g}'):f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _unit_ns(unit: str) -> int:
    if unit.lower() not in _DURATION_SPELLINGS:
        raise _unknown_unit(unit, "duration", [*_DURATIONS, "min", "h", "seconds", "minutes"])
    return _DURATION_SPELLINGS[unit.lower()]


def _clock_ns(text: str) -> int:
    """As batch systems write a time limit."""
    if re.fullmatch(r"\d{1,9}:[0-5]\d", text):
        raise ValueError(
            f"'{text}' could be hours and minutes, or minutes and seconds; write "
            f"{text.replace(':', 'h')}min or {text.replace(':', 'min')}s"
        )
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError(f"cannot read '{text[:60]}'; write it like 1:30:00 or 2-12:00:00")
    days, hours, minutes, seconds = map(Decimal, clock.groups("0"))
    return round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * NS_PER_S)


def _sum_ns(text: str, terms: list[tuple[str, str]]) -> int:
    """Of 1h30min. Beside hours or before seconds, m can only be minutes."""
    factors = [_unit_ns("min" if unit == "m" else unit) for _, unit in terms]
    if any(larger <= smaller for larger, smaller in pairwise(factors)):
        raise ValueError(f"'{text[:60]}' must go from larger units to smaller, like 1h30min")
    return round(sum(Decimal(n) * factor for (n, _), factor in zip(terms, factors, strict=True)))


def _normalized(text: str) -> str:
    # NFKC turns no-break spaces into spaces, and the micro sign into a Greek mu.
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _split(text: str, example: str, *, whole: bool = False) -> tuple[Decimal, str]:
    match = _QUANTITY.fullmatch(_normalized(text))
    digits = _plain_digits(match[1].replace("_", ""), whole) if match else ""
    if not match or not re.fullmatch(r"[+-]?\d*\.?\d*", digits):
        raise ValueError(f"cannot read '{text[:60]}'; write it like {example}")
    return Decimal(digits + (match[2] or "")), match[3]


def _plain_digits(digits: str, whole: bool) -> str:
    """Drops thousands separators and reads a decimal comma, wherever only one reading exists."""
    # 1,500 MB has two readings. So has 1.000 clients, whereas 1,000 clients and 1.500 MB have one.
    doubtful = "." if whole else ","
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{doubtful}]\d{{3}}", digits):
        grouped, decimal = digits.replace(doubtful, ""), Decimal(digits.replace(",", "."))
        raise ValueError(
            f"'{digits}' could be {grouped} or {decimal.normalize():f}; write the one you mean"
        )
    if grouping := _GROUPED.fullmatch(digits):
        return digits.replace(grouping[1], "")
    return digits.replace(",", ".")


def _zero_or_refuse(number: Decimal, remedy: str) -> int:
    if number:
        raise ValueError(f"needs a unit; write {remedy}")
    return 0


def _whole(value: Decimal, text: str, smallest: str) -> int:
    if 0 < abs(value) < 1:
        raise ValueError(f"'{text}' is less than one {smallest}")
    return round(value)


def _unknown_unit(unit: str, quantity: str, known: list[str]) -> ValueError:
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(unit.lower(), by_lower_case, n=1)
    remedy = f"did you mean {by_lower_case[nearest[0]]}?" if nearest else f"use {', '.join(known)}"
    return ValueError(f"'{unit[:60]}' is not a unit of {quantity}; {remedy}")


def _shortest(value: int, units: Mapping[str, int]) -> str:
    """The exact spelling with the fewest digits; of equals, the one in the largest unit."""
    spellings = [
        (f"{(Decimal(value) / factor).normalize():f}", factor, unit)
        for unit, factor in units.items()
        if factor <= max(value, 1)
    ]
    digits, _, unit = min(spellings, key=lambda s: (len(s[0].replace(".", "")), -s[1]))
    return f"{digits} {unit}"


def _rounded(value: float, units: Mapping[str, int]) -> str:
    unit = max((u for u in units if units[u] * 0.9995 <= max(value, 1)), key=units.__getitem__)
    return f"{rounded_number(value / units[unit])} {unit}"
