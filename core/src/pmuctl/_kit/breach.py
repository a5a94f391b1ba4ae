"""What the conformance checks find."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import attrs

_Item = TypeVar("_Item")


@attrs.frozen
class Breach:
    """One way in which a plugin breaks the contract, and how to mend it."""

    #: `load`, `hooks`, `range`, `discover`, `names`, `encodings`, `metrics`, `values`,
    #: `counters` or `descriptors`.
    check: str
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.check}: {self.problem}; {self.remedy}"


def spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """All of a short list, or at most so many from all over a long one."""
    return items[:: -(-len(items) // most) or 1]
