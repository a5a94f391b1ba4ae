"""Each plugin's share of the 32-bit PMU types."""

from __future__ import annotations

import zlib

_BLOCK = 0x10000
_UNCLAIMED = range(0x80000000, 0xFFFD0000, _BLOCK)


def type_range(name: str, claim: object) -> range:
    """The range that a plugin claims or, with no claim, the block that its name hashes to.

    A claim is a `range`, or a pair of the first and the last type. Raises ValueError for a bad one.
    """
    if claim is None:
        start = _UNCLAIMED[zlib.crc32(name.encode(errors="replace")) % len(_UNCLAIMED)]
        return range(start, start + _BLOCK)
    match claim:
        case [int(first), int(last)] if not isinstance(claim, range):
            claim = range(first, last + 1)
    if isinstance(claim, range) and claim.step == 1 and 0 <= claim.start < claim.stop <= 1 << 32:
        return claim
    raise ValueError(f"TYPE_RANGE is {claim!r}, not a range of 32-bit numbers")


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def describe(types: range) -> str:
    return f"{types[0]:#010x}-{types[-1]:#010x}"
