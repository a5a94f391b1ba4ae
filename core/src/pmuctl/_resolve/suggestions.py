"""Near names, for errors."""

from __future__ import annotations

from collections.abc import Iterable

_LONGEST_COMPARED = 100


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    import difflib

    by_folded = {candidate.lower(): candidate for candidate in known if candidate != name}
    name = name.lower()[:_LONGEST_COMPARED]
    near = difflib.get_close_matches(name, by_folded, n=3, cutoff=0.75)
    if not near and len(name) > 4:
        near = sorted((folded for folded in by_folded if name in folded), key=len)[:3]
    if not near:
        return None
    return f"did you mean {' or '.join(repr(by_folded[folded]) for folded in near)}?"
