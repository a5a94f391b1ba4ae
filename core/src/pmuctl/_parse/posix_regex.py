"""POSIX basic regular expressions, as perf's options take them. Python's own differ."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable

from pmuctl._api.errors import UsageError

#: Room for a `regex_t`, which has at most 64 bytes in glibc and musl.
_Compiled = ctypes.c_uint64 * 32


def matching(pattern: str, texts: Iterable[str]) -> list[str]:
    """The texts in which the C library finds the pattern."""
    libc, compiled, none = ctypes.CDLL(None), _Compiled(), ctypes.c_size_t(0)
    if code := libc.regcomp(compiled, os.fsencode(pattern), 0):
        cause = ctypes.create_string_buffer(200)
        libc.regerror(code, compiled, cause, ctypes.c_size_t(len(cause)))
        raise UsageError(f"'{pattern}' is no regular expression: {os.fsdecode(cause.value)}")
    try:
        return [t for t in texts if not libc.regexec(compiled, os.fsencode(t), none, None, 0)]
    finally:
        libc.regfree(compiled)
