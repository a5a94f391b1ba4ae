"""The patterns of `--from-output`."""

from __future__ import annotations

import re
from typing import NamedTuple

from pmuctl_app._names import NAME_RULE, is_name

#: The name that begins a phase.
PHASE = "phase"
#: grep and sed have these. Python would take one for a set of its letters, and match other text.
_POSIX_CLASS = re.compile(
    r"\[:(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
)


class Pattern(NamedTuple):
    name: str
    regex: re.Pattern[str]


def parse_patterns(text: str) -> list[Pattern]:
    """One on each line. Those for phases come first, so that a line's figures are in its phase."""
    patterns = [_pattern(line) for line in dict.fromkeys(text.split("\n")) if line]
    return sorted(patterns, key=lambda pattern: pattern.name != PHASE)


def _pattern(text: str) -> Pattern:
    name, equals, expression = text.partition("=")
    if not equals or not is_name(name):
        raise ValueError(f"'{text:.80}' is not NAME=REGEX; {NAME_RULE}")
    if posix := _POSIX_CLASS.search(expression):
        raise ValueError(
            f"the pattern for {name} has {posix[0]}, which Python's regular expressions lack; "
            r"use \d, \w, \s or a range"
        )
    try:
        regex = re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"the pattern for {name} is no regular expression: {error}") from None
    if not regex.groups:
        what = r"name, as in (\w+)" if name == PHASE else r"number, as in (\d+)"
        raise ValueError(f"the pattern for {name} has no group; put one around the {what}")
    return Pattern(name, regex)
