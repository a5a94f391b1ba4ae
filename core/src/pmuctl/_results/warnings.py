"""What a figure warns of."""

from __future__ import annotations

from collections.abc import Callable

from pmuctl._api.events import Event
from pmuctl._measure.rows import Row
from pmuctl._results.figure import Figure

#: By a word in a row's name: what any amount of it means. A plugin's `warn_above` cannot say so,
#: as that also judges the lifetime total, which says nothing of this run.
_HARM = {
    "throttle": "throttled",
    "throttled": "throttled",
    "oom": "out of memory",
    "killed": "out of memory",
}


def can_warn(item: Row | Event) -> bool:
    return bool(item.bit_names) or item.warn_above is not None


def raised_bits(figure: Figure) -> int:
    """Those of a gauge with `bit_names` that were seen set, if only before its last reading."""
    bits = 0
    for raw in (figure.raw, *(figure.range or ())[::2]) if figure.row.bit_names else ():
        # A mean of runs has no bits of its own, and its range has those of the runs.
        if (
            raw is not None
            and raw > 0
            and not (figure.error and figure.range and raw is figure.raw)
        ):
            bits |= int(raw)
    return bits


def greatest(figure: Figure) -> float | None:
    """A gauge's greatest reading; any other figure's value."""
    return extremes[1] if (extremes := figure.extremes) else None


def is_above_limit(figure: Figure) -> bool:
    limit, value = figure.row.warn_above, greatest(figure)
    return limit is not None and value is not None and value > limit


def excess(figure: Figure, amount: Callable[[float, str], str]) -> str | None:
    """As in "95.0 °C, above 80.0 °C", if it is above its limit. `amount` also takes the unit."""
    if not is_above_limit(figure):
        return None
    row = figure.row
    peak, limit = amount(greatest(figure) or 0, row.unit), amount(row.warn_above or 0, row.unit)
    return f"just above {limit}" if peak == limit else f"{peak}, above {limit}"


def harm(figure: Figure) -> str | None:
    """As in "throttled", if the figure counts throttling or OOM kills and is not 0."""
    if not figure.value or figure.row.bit_names or figure.row.subject == "work":
        return None
    return next(filter(None, map(_HARM.get, figure.row.event.split("_"))), None)
