"""How the file spells numbers, strings and lists."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence


def u32(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}I", *numbers)


def u64(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *numbers)


def padded(text: bytes, alignment: int = 8) -> bytes:
    """With one NUL or more, to a multiple of `alignment`."""
    return text + bytes(alignment - len(text) % alignment)


def string(text: str, alignment: int = 8) -> bytes:
    data = padded(os.fsencode(text), alignment)
    return u32(len(data)) + data


def counted(items: Sequence[bytes]) -> bytes:
    return u32(len(items)) + b"".join(items)
