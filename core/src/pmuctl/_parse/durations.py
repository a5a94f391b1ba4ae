"""Lengths of time as people write them."""

from __future__ import annotations

import re

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
_LONGEST = 1e9


def parse_duration(text: str, bare_unit: str) -> float:
    """Seconds for `250ms`, `1.5s`, `2m` or `1h`; a plain number is in `bare_unit`."""
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ms|s|min|m|h)?", text.strip())
    if match is None:
        raise ValueError(f"'{text}' is not a time such as 250ms, 5s or 2m")
    seconds = float(match.group(1)) * _SECONDS[match.group(2) or bare_unit]
    if seconds > _LONGEST:
        raise ValueError(f"'{text}' is too long a time")
    return seconds
