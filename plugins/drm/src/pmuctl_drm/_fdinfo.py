"""Parses a DRM descriptor's fdinfo. See https://docs.kernel.org/gpu/drm-usage-stats.html."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

BUSY_KINDS = ("engine", "cycles")
MEMORY_KINDS = ("total", "shared", "resident", "purgeable", "active")
_SIZES = {"": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_RATES = {"": 1, "hz": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}
#: Each kind of key and the units of its values. A kind comes before those that it starts with.
_UNITS = {
    "engine-capacity": {"": 1},
    "engine": {"": 1, "ns": 1},
    "total-cycles": {"": 1},
    "cycles": {"": 1},
    "maxfreq": _RATES,
    "curfreq": _RATES,
    **dict.fromkeys((*MEMORY_KINDS, "memory"), _SIZES),
}
_KEY = re.compile(rf"drm-({'|'.join(_UNITS)})-([a-z0-9_][a-z0-9_.-]*)")
_VALUE = re.compile(r"([0-9]{1,20})\s*([a-z]*)")


class Key(NamedTuple):
    kind: str
    #: An engine or a memory region.
    subject: str


class Client(NamedTuple):
    driver: str
    pdev: str
    #: Clients without one cannot be told from copies of each other, and count only while all agree.
    number: str
    #: In nanoseconds, bytes and hertz.
    values: dict[Key, int]


@lru_cache(maxsize=256)
def parse_key(name: str) -> Key | None:
    match = _KEY.fullmatch(name.lower())
    if match is None:
        return None
    return Key("resident" if match[1] == "memory" else match[1], match[2])


def parse_client(text: str) -> Client | None:
    """None if the descriptor is no DRM client's. Lines that make no sense are passed over."""
    pairs = (line.partition(":") for line in text.splitlines() if line.startswith("drm-"))
    fields = {name: value.strip() for name, _, value in pairs}
    if not fields.get("drm-driver"):
        return None
    values: dict[Key, int] = {}
    # drm-memory-* is the old name of drm-resident-*, which sorts later and so replaces it.
    for name, value in sorted(fields.items(), key=lambda item: "drm-resident-" in item[0]):
        key, number = parse_key(name), _VALUE.fullmatch(value.lower())
        if key and number and number[2] in _UNITS[key.kind]:
            values[key] = int(number[1]) * _UNITS[key.kind][number[2]]
    return Client(
        fields["drm-driver"], fields.get("drm-pdev", ""), fields.get("drm-client-id", ""), values
    )
