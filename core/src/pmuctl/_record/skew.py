"""What the times at which a job's ranks began say about its clocks, and about its being one job."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median_low

from pmuctl._api.text import some_of
from pmuctl._record.folder import Machine
from pmuctl._record.ranks import STARTED_STEP_NS, Rank, started_ns
from pmuctl._record.timeline import are_numbered, pauses

#: Launchers start their ranks within about so long of each other.
_LAUNCH_NS = 2 * 10**9


def clock_note(machines: Sequence[Machine]) -> str | None:
    """No recording knows another's clock. But the ranks of a job begin together."""
    exact: dict[str, int] = {}
    rough: dict[str, int] = {}
    for name, members in machines:
        if times := [member.clocks.realtime_ns for member in members if member.clocks]:
            exact[name] = min(times)
        if times := list(filter(None, (started_ns(member.header) for member in members))):
            rough[name] = min(times)
    offsets = _offsets(rough, _LAUNCH_NS + STARTED_STEP_NS) | _offsets(exact, _LAUNCH_NS)
    each = [
        f"{name} began {abs(offset) / 1e9:,.1f} s {'later' if offset > 0 else 'earlier'}"
        for name, offset in sorted(offsets.items(), key=lambda item: -abs(item[1]))
    ]
    if not each:
        return None
    return (
        "the hosts' clocks disagree, or the hosts did not begin together: beside the median, "
        f"{some_of(each)}; no figure compares the clocks of two hosts"
    )


def _offsets(starts: dict[str, int], allowed_ns: int) -> dict[str, int]:
    middle = median_low(starts.values()) if starts else 0
    return {name: ns - middle for name, ns in starts.items() if abs(ns - middle) > allowed_ns}


def are_successive(ranks: Sequence[Rank]) -> bool:
    """Whether one of a machine's processes began after others had ended, with no job's id."""
    unnamed = [rank for rank in ranks if not rank.member.header.job_id]
    if are_numbered(unnamed):
        return bool(pauses(unnamed))
    return max(rank.start_ns for rank in unnamed) > min(
        rank.start_ns + rank.ended.elapsed_ns for rank in unnamed
    )
