"""A binding to the system's libpfm4, which holds the CPU vendors' tables of events."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import NamedTuple

# From perfmon/pfmlib.h.
NEEDS_UNIT_MASK, UNKNOWN_UNIT_MASK = -6, -8
_PERF_EVENT_OS = 1
_CORE, _UNCORE = 1, 2
_UNIT_MASK = 1
_ALL_LEVELS = 0x01 | 0x08 | 0x10  # kernel, user, hypervisor
# PFM_PMU_MAX grows with each release; it is under 1,000 in 4.13.
_MOST_MODELS = 4096


class _PmuInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("desc", c_char_p),
        ("size", c_size_t),
        ("pmu", c_int),
        ("type", c_int),
        ("nevents", c_int),
        ("first_event", c_int),
        ("counters", c_int * 3),
        ("is_present", c_uint, 1),
        ("is_dfl", c_uint, 1),
    )


class _EventInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("desc", c_char_p),
        ("equiv", c_char_p),
        ("size", c_size_t),
        ("code", c_uint64),
        ("pmu", c_int),
        ("dtype", c_int),
        ("idx", c_int),
        ("nattrs", c_int),
        ("reserved", c_int),
        ("flags", c_uint),
    )


class _AttrInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("desc", c_char_p),
        ("equiv", c_char_p),
        ("size", c_size_t),
        ("code", c_uint64),
        ("type", c_int),
        ("idx", c_int),
        ("ctrl", c_int),
        ("flags", c_uint),
        ("default", c_uint64),
    )


class _EncodeArg(ctypes.Structure):
    _fields_ = (
        ("attr", c_void_p),
        ("fstr", c_void_p),
        ("size", c_size_t),
        ("idx", c_int),
        ("cpu", c_int),
        ("flags", c_int),
        ("pad", c_int),
    )


class Model(NamedTuple):
    """One of libpfm4's tables that applies to this machine."""

    name: str
    is_core: bool
    first_event: int


class Encoding(NamedTuple):
    type: int
    config: int
    flags: int
    config1: int
    config2: int


_ENCODING = struct.Struct("=I4xQ24xQ8xQQ")


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace").strip()


class Libpfm:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        found = []
        for number in range(_MOST_MODELS):
            info = _PmuInfo()
            known = library.pfm_get_pmu_info(number, byref(info)) == 0
            if known and info.is_present and info.type in (_CORE, _UNCORE):
                model = Model(_text(info.name), info.type == _CORE, info.first_event)
                found.append((not info.is_dfl, number, model))
        #: The CPU's own table comes before more general ones.
        self.models = [model for _, _, model in sorted(found)]

    def encode(self, model: Model, name: str) -> Encoding | int:
        """The event's encoding, or libpfm4's error code."""
        attr = ctypes.create_string_buffer(256)
        argument = _EncodeArg(attr=ctypes.addressof(attr))
        code: int = self._library.pfm_get_os_event_encoding(
            f"{model.name}::{name}".encode(), _ALL_LEVELS, _PERF_EVENT_OS, byref(argument)
        )
        return code or Encoding(*_ENCODING.unpack_from(attr))

    def names(self, model: Model) -> Iterator[tuple[str, str]]:
        """Each `event` and `event.mask` of a table, in lower case, with its description."""
        index = model.first_event
        while index != -1:
            event = _EventInfo()
            if self._library.pfm_get_event_info(index, _PERF_EVENT_OS, byref(event)) == 0:
                name = _text(event.name).lower()
                yield name, _text(event.desc)
                for number in range(event.nattrs):
                    mask = _AttrInfo()
                    code = self._library.pfm_get_event_attr_info(
                        index, number, _PERF_EVENT_OS, byref(mask)
                    )
                    if code == 0 and mask.type == _UNIT_MASK:
                        yield f"{name}.{_text(mask.name).lower()}", _text(mask.desc)
            index = self._library.pfm_get_event_next(index)


def load() -> Libpfm | None:
    """The library, or None where it is not installed. A failure to open it is not remembered."""
    try:
        return _load()
    except OSError:
        return None


@cache
def _load() -> Libpfm | None:
    library = ctypes.CDLL("libpfm.so.4")
    return Libpfm(library) if library.pfm_initialize() == 0 else None
