"""Helpers for messages: escaping untrusted text, and shortening lists of names."""

from __future__ import annotations

from collections.abc import Sequence


def printable(text: str) -> str:
    """Spells out control characters and bytes that are not UTF-8, so they cannot act."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else _escaped(ord(letter)) for letter in text)


def _escaped(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:  # Python's stand-in for an undecodable byte
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def some_of(names: Sequence[str], most: int = 4, separator: str = ", ") -> str:
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
