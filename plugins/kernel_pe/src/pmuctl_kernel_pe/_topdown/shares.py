"""The shares into which the top-down method divides a core's pipeline slots."""

from __future__ import annotations

from typing import NamedTuple

from pmuctl import Missing

#: Each one's whole, if it is of the second level, and its meaning.
SHARES = {
    "retiring": (None, "did useful work"),
    "light_operations": ("retiring", "instructions of one operation"),
    "heavy_operations": ("retiring", "instructions of several operations, or microcode"),
    "bad_speculation": (None, "did work that was thrown away"),
    "branch_mispredicts": ("bad_speculation", "after wrongly predicted branches"),
    "machine_clears": ("bad_speculation", "after pipeline restarts, as for memory ordering"),
    "frontend_bound": (None, "waited for instructions"),
    "fetch_latency": ("frontend_bound", "none came, as after an instruction cache miss"),
    "fetch_bandwidth": ("frontend_bound", "too few were fetched or decoded at a time"),
    "backend_bound": (None, "waited for data or for a free execution unit"),
    "memory_bound": ("backend_bound", "for caches and memory"),
    "resource_bound": ("backend_bound", "for a full queue or buffer, often because of memory"),
    "core_bound": ("backend_bound", "for execution units, or for earlier results"),
    "smt_contention": (None, "went to the core's other thread"),
}
_REST = {
    "heavy_operations": "light_operations",
    "branch_mispredicts": "machine_clears",
    "fetch_latency": "fetch_bandwidth",
    "memory_bound": "core_bound",
}


class Formulas(NamedTuple):
    #: By share, as fractions of all slots.
    expressions: dict[str, str]
    #: Why there is no second level, if there is none.
    no_second_level: Missing | None = None


def event(pmu: str, name: str, **terms: int) -> str:
    """An event by its code, as an expression spells it. No vendor's name begins with `td.`."""
    written = "".join(rf"{term}\={value:#x}\," for term, value in terms.items())
    return rf"{escaped(pmu)}@{written}name\=td.{name}@"


def sysfs_event(pmu: str, name: str) -> str:
    return f"{escaped(pmu)}@{escaped(name)}@"


def escaped(name: str) -> str:
    return name.replace("-", r"\-")


def less(whole: str, *parts: str) -> str:
    """What is left of a share, which counters that are read apart can take a little below 0."""
    return f"max({whole} - ({' + '.join(parts)}), 0)"


def second_level(**counted: str) -> dict[str, str]:
    """These shares and, for each, the one that is the rest of its whole."""
    return counted | {
        _REST[name]: less(f"topdown_{SHARES[name][0]}", f"topdown_{name}") for name in counted
    }


def part_of(share: str, part: str, whole: str) -> str:
    """Divides a share as `part` does `whole`. If neither happened, the part is none."""
    return f"{share} * min(d_ratio({part}, {whole}), 1)"


def lacking(reason: str, remedy: str | None = None) -> Missing:
    return Missing(reason, remedy, unsupported=True)
