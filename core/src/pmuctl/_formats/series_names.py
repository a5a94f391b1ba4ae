"""Names of series that keep to Prometheus' conventions, as `promtool check metrics` has them."""

from __future__ import annotations

import functools
import re
from fractions import Fraction

from pmuctl._formats.units import base_unit

_PREFIXES = (
    "pico|nano|micro|milli|centi|deci|deca|hecto|kilo|kibi|mega|mibi|mebi|giga|gibi|tera|tebi"
    "|peta|pebi"
)
_BASES = "amperes|bytes|celsius|grams|joules|kelvin|meters|metres|seconds|volts"
_OTHER_UNITS = (
    "minutes|hours|days|weeks|kelvins|fahrenheit|rankine|inches|yards|miles|bits|calories"
    "|pounds|ounces"
)
#: Words that would be taken for a wrong unit, an abbreviated one, or a type.
_MISLEADING = re.compile(
    rf"(?:{_PREFIXES})(?:{_BASES})|(?:{_PREFIXES})?(?:{_OTHER_UNITS})"
    r"|s|ms|us|ns|sec|b|kb|mb|gb|tb|pb|m|h|d|counter|gauge|histogram|summary"
)
_RESERVED_ENDINGS = ("total", "count", "sum", "bucket", "created", "info")


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())


@functools.lru_cache(maxsize=4096)
def series_name(owner: str, name: str, unit: str, counts: bool) -> tuple[str, Fraction]:
    """The name for a plugin's event or metric, and the factor that takes it to that name's unit."""
    base, factor = base_unit(unit)
    prefix, ending, words = _words(owner), _words(base), _words(name)
    if words[: len(prefix)] == prefix:
        prefix = []
    if words[-len(ending) :] != ending:
        # smart_power_on_hours is exported in seconds, and bytes_written as written_bytes.
        words = [word for word in words if not _names_unit(word, base)] + ending
    parts = ["pmuctl"]
    for word in prefix + words:
        if _MISLEADING.fullmatch(word):
            parts[-1] += word
        else:
            parts.append(word)
    if counts:
        parts += ["total"] * (parts[-1] != "total")
    elif parts[-1] in _RESERVED_ENDINGS:
        parts.append("value")
    return "_".join(parts), factor


def _names_unit(word: str, base: str) -> bool:
    is_unit = _MISLEADING.fullmatch(word) or re.fullmatch(_BASES, word)
    return bool(is_unit) and base_unit(word)[0] == base


def label_name(text: str) -> str:
    name = "_".join(_words(text))
    return name if name[:1].isalpha() else f"label_{name}"
