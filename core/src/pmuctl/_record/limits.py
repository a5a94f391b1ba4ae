"""The limits that `diff` holds changes to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl._record.compare import Change, Side
from pmuctl._record.series import title


class Limit(NamedTuple):
    name: str
    amount: float
    in_percent: bool
    #: 1 limits an increase, and -1 a decrease.
    direction: int

    @classmethod
    def parse(cls, text: str, direction: int) -> Limit:
        parts = re.fullmatch(r"(.+)=\s*([0-9]{1,30}\.?[0-9]*|\.[0-9]+)\s*(%?)\s*", text)
        if parts is None:
            raise ValueError(f"'{text}' is not NAME=5% or NAME=AMOUNT")
        return cls(parts.group(1).strip(), float(parts.group(2)), bool(parts.group(3)), direction)

    def __str__(self) -> str:
        flag = "--max-increase" if self.direction > 0 else "--max-decrease"
        return f"{flag} {self.name}={self.amount:.15g}{'%' * self.in_percent}"

    def select(self, changes: Sequence[Change]) -> list[Change]:
        """The rows that the name means, in either recording."""

        def means(change: Change, exactly: bool) -> bool:
            rows = [sample.row for sample in (change.before, change.after) if sample]
            if exactly:
                return any(self.name in (row.name, *row.keys) for row in rows)
            return any(self.name.lower() in map(str.lower, row.aliases) for row in rows)

        return [c for c in changes if means(c, True)] or [c for c in changes if means(c, False)]


def breaches(limit: Limit, changes: Sequence[Change], before: Side, after: Side) -> Iterator[str]:
    chosen = limit.select(changes)
    if not chosen:
        yield f"{limit} failed: no data: neither recording has {limit.name}"
    for change in chosen:
        if change.difference is None:
            yield f"{limit} failed: no data for {title(change.row)}: {change.reason}"
            continue
        moved = change.difference * limit.direction
        percent = change.percent(moved)
        size = percent if limit.in_percent else moved
        if moved > 0 and (size is None or size > limit.amount * (1 + 1e-12)):
            by = f"{moved:.15g} {change.row.unit}".strip()
            share = "from 0" if percent is None else f"{percent:.4g}%"
            verb = "rose" if limit.direction > 0 else "fell"
            yield f"{limit} failed: {title(change.row)} {verb} by {by} ({share})"
    # A command that gave up early would pass for a fast one.
    if failed := after.statuses - before.statuses - {0, None}:
        yield f"{limit} failed: the command of {after.path} exited with {failed.pop()}"
