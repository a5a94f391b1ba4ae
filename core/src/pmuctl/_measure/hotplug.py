"""Notices a CPU that comes online while all the others are being measured."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl._api.host import Host, read_text
from pmuctl._api.readings import Missing

_PAUSE_NS = 1_000_000_000
_NEW_CPU = Missing("a CPU came online after the start, and is not counted", "start again")


class NewCpus:
    def __init__(self, host: Host, cpus: Sequence[int]) -> None:
        self._host, self._cpus = host, set(cpus)
        self._next_look_ns = 0
        self._why: Missing | None = None

    @classmethod
    def of(cls, host: Host, cpus: Sequence[int]) -> NewCpus | None:
        """None unless these are the whole machine, and it has further CPUs."""
        folder = host.sys / "devices/system/cpu"
        online = read_text(folder / "online")
        has_more = any(read_text(folder / n) not in (None, online) for n in ("possible", "present"))
        return cls(host, cpus) if has_more and set(cpus) == set(host.online_cpus()) else None

    def look(self, now_ns: int, *, at_once: bool) -> Missing | None:
        """Why the counts are no longer the machine's. It looks at most once a second."""
        if not self._why and (at_once or now_ns >= self._next_look_ns):
            self._next_look_ns = now_ns + _PAUSE_NS
            self._why = None if self._cpus.issuperset(self._host.online_cpus()) else _NEW_CPU
        return self._why
