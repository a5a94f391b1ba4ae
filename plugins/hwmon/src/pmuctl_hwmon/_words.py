"""Turns a driver's free text into words that an event string can hold."""

import re

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.+-]")


def word(text: str) -> str:
    """perf's spelling, with `_` also for what perf keeps but cannot parse, such as brackets."""
    return _NOT_IN_A_NAME.sub("_", text).lower()
