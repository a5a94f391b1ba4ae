"""The user and system time of CPUs, in nanoseconds, as proc_stat(5) has them."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pmuctl import Host, Missing, Narrowed, Reset

_TICK_NS = 1_000_000_000 // os.sysconf("SC_CLK_TCK")
#: The kernel may add a CPU's time so late.
_LAG_NS = 500_000_000
#: In this time any CPU gains something, if only idle time.
_SURELY_MOVES_NS = 100_000_000

_FELL = Missing("the time of one of the CPUs went down")
_TOO_FAST = Missing("a CPU's time rose by more than the 1 s a second that is possible")
_OTHER_CPUS = Missing("the container was given other CPUs")


class CpuTimes:
    """Of `cpus`, or else of all. Each counter's change is taken before they are added up."""

    def __init__(self, host: Host, cpus: Sequence[int]) -> None:
        self._host = host
        self._path = f"{host.proc}/stat"
        self._cpus = cpus
        self._lacking = Missing(f"{self._path} does not have the times of every measured CPU")
        self._names: set[bytes] = set()
        self._is_renumbered = False
        #: A CPU that goes offline loses its line, but not its times.
        self._last: dict[bytes, tuple[int, int, int, int, int]] = {}
        self._user = self._system = self._read_at = 0
        #: The first reading and its time, until another differs.
        self._first: tuple[bytes, int] | None = None
        #: The latest reading and why its change was false. The reason holds until it changes.
        self._false: tuple[bytes, Missing] | None = None
        #: Set if the times are those of only some of the measured CPUs.
        self.narrowed: Narrowed | None = None
        self._choose_lines(self._text(), may_narrow=True)

    def _text(self) -> bytes:
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read().partition(b"\nintr")[0]
        except OSError:
            return b""

    def _choose_lines(self, text: bytes, *, may_narrow: bool = False) -> Missing | None:
        shown = set(_rows(text))
        online = self._host.online_cpus()
        measured = self._cpus or online
        # lxcfs shows only a container's CPUs, and numbers them from 0.
        if shown and shown == _names(range(len(shown))) and not shown >= _names(online):
            if set(measured) != set(online):
                return Missing(
                    f"{self._path} has a container's own CPU numbers", "use -a, or count cpu-clock"
                )
            if len(shown) < len(online):
                why = f"{self._path} has only a container's {len(shown)} of {len(online)} CPUs"
                if not (may_narrow or self.narrowed):
                    return Missing(why)
                self.narrowed = Narrowed("", why, "count cpu-clock, or measure on the host")
            self._names, self._is_renumbered = shown, True
        elif shown >= _names(measured):
            self._names = _names(measured)
        return None if self._names else self._lacking

    def read(self) -> tuple[int | Reset, int | Reset] | Missing:
        text, now = self._text(), self._host.clock()
        if not self._names and (missing := self._choose_lines(text)):
            return missing
        if self._first and text == self._first[0] and self._is_still(now - self._first[1]):
            return Missing(f"{self._path} keeps no CPU times, as in some sandboxes")
        if self._false and text == self._false[0]:
            return self._false[1]
        rows, why = _rows(text), None
        try:
            readings = {
                name: (int(row[1]), int(row[2]), int(row[3]), int(row[6]), int(row[7]))
                for name, row in rows.items()
                if name in self._names or self._is_renumbered
            }
        except (IndexError, ValueError):
            return self._lacking
        if not rows or (not self._last and len(readings) < len(self._names)):
            return self._lacking
        if not self._last:
            self._last, self._first = readings, (text, now)
        elif self._first and text != self._first[0]:
            self._first = None
        if self._is_renumbered and readings.keys() != self._last.keys():
            self._last, why = readings, _OTHER_CPUS
        why = self._add(readings, (now - self._read_at + _LAG_NS) // _TICK_NS) or why
        self._read_at, self._false = now, (text, why) if why else None
        user, system = self._user * _TICK_NS, self._system * _TICK_NS
        return (Reset(user, why), Reset(system, why)) if why else (user, system)

    def _is_still(self, passed_ns: int) -> bool:
        return passed_ns >= _SURELY_MOVES_NS or not any(map(any, self._last.values()))

    def _add(
        self, readings: dict[bytes, tuple[int, int, int, int, int]], most: int
    ) -> Missing | None:
        why, last = None, self._last
        for name, new in readings.items():
            if new == (old := last[name]):
                continue
            last[name] = new
            user, nice = new[0] - old[0], new[1] - old[1]
            system, irq, softirq = new[2] - old[2], new[3] - old[3], new[4] - old[4]
            if user < 0 or nice < 0 or system < 0 or irq < 0 or softirq < 0:
                why = _FELL
            elif user + nice + system + irq + softirq > most:
                why = _TOO_FAST
            else:
                self._user += user + nice
                self._system += system + irq + softirq
        return why


def _rows(text: bytes) -> dict[bytes, list[bytes]]:
    rows = map(bytes.split, text.splitlines())
    return {row[0]: row for row in rows if row and row[0][:3] == b"cpu" != row[0]}


def _names(cpus: Sequence[int]) -> set[bytes]:
    return {b"cpu%d" % cpu for cpu in cpus}
