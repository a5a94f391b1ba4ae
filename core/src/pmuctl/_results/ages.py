"""What is said of a figure whose source may refresh it late."""

from __future__ import annotations

import math

from pmuctl._api.readings import Missing
from pmuctl._results.figure import Note

_WAIT = "'stat --wait-refresh 600' waits for a refresh at both ends of a run"
STALE = Missing("its source was seen to fall behind: it refreshes its log only now and then", _WAIT)
_MAY_LAG = Missing("its source may refresh its log late, and was not seen to be fresh", _WAIT)
_AWAITED = Missing("it includes what the device did while its log's refresh was awaited")


def note(age: float) -> Note:
    """`age` is in seconds; 0 if a refresh was waited for."""
    if not age:
        return Note("age", "after a refresh", _AWAITED)
    amount = f"{math.ceil(age / 60)} min" if age > 90 else f"{math.ceil(age)} s"
    return Note("age", f"may be {amount} old", _MAY_LAG)
