"""Says when the samples' totals leave much of the counts out."""

from __future__ import annotations

from collections.abc import Mapping

#: Some is always left out, so a note on less than this would come with most short runs.
_ENOUGH = 0.5


def coverage_note(totals: Mapping[str, int | None], counts: Mapping[str, int]) -> str | None:
    """`totals` are the sums of the samples, and `counts` what the kernel had at the end."""
    shares = [
        f"{total} of {count} for {name} ({1000 * total // count / 10:g}%)"
        for name, count in counts.items()
        if (total := totals[name]) is not None and total < _ENOUGH * count
    ]
    if not shares:
        return None
    return (
        f"the samples cover only {', '.join(shares)}, as they leave out what follows a thread's "
        "last sample on each CPU; sample more often, or use stat for whole counts"
    )
