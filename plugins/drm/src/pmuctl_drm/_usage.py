"""Adds up the clients of one device, as they come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from pmuctl import Missing
from pmuctl_drm._devices import Gpu
from pmuctl_drm._drivers import UNKNOWN
from pmuctl_drm._fdinfo import BUSY_KINDS, MEMORY_KINDS, Client, Key

# A client that one search missed must not count again from zero when the next finds it.
_MOST_REMEMBERED = 4096
#: In hertz.
FASTEST_CLOCK = 10**10
#: A driver's count that goes below zero shows as nearly 2**64.
_MOST_BYTES = 1 << 50
_MOST_ENGINES = 1024
#: A counter that rises again, but is still below its highest after so long, was reset.
_LONGEST_DIP_NS = 5 * 10**9

_FELL = Missing("a client's counter was reset")
_UNRECORDED = Missing("a client did not report it for a part of the time")


class Clock:
    """A steady GPU clock. Only clients report it, so it is extrapolated while there is none."""

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None
        self._ticks = self._watched = self._given = 0

    def note(self, ticks: int, now: int) -> None:
        if self._last:
            gain, elapsed = ticks - self._last[0], now - self._last[1]
            # It restarts with the GPU. Such a stretch says nothing of its rate.
            if 0 <= gain <= FASTEST_CLOCK * max(elapsed / 1e9, 1):
                self._ticks += gain
                self._watched += elapsed
        self._last = ticks, now

    def interrupt(self) -> None:
        self._last = None

    @property
    def rate(self) -> float | None:
        return self._ticks * 1e9 / self._watched if self._watched else None

    def between(self, start: int, now: int) -> int | None:
        """The ticks from `start` to `now`; None while the rate is needed and not known."""
        if not self._watched:
            return 0 if start == now else None
        self._given = max(self._given, self._ticks * (now - start) // self._watched)
        return self._given


class _History:
    """Of one client's counters."""

    def __init__(self) -> None:
        self.highest: dict[Key, int] = {}
        #: For each that is below its highest: since when, and what it fell to.
        self.dips: dict[Key, tuple[int, int]] = {}


class Usage:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        #: Counters: what each client has gained since the first update, added up.
        self.busy: Counter[Key] = Counter()
        #: The memory of the present clients, and the most that it has been.
        self.memory: Counter[Key] = Counter()
        self.peaks: Counter[Key] = Counter()
        #: Capacities and frequencies, which are the device's and so never added up.
        self.facts: dict[Key, int] = {}
        self.clocks: dict[Key, Clock] = {}
        #: Every key that a client has reported.
        self.reported: set[Key] = set()
        self.had_client = self._has_baseline = False
        #: At the last update: the counters that a client left out, those whose gain is not
        #: known, and the gauges that cannot be right.
        self.lapsed: set[Key] = set()
        self.lost: dict[Key, Missing] = {}
        self.impossible: dict[Key, Missing] = {}
        #: The least recently seen first.
        self._histories: dict[str, _History] = {}

    def note_asleep(self) -> None:
        for clock in self.clocks.values():
            clock.interrupt()

    def update(self, clients: Iterable[Client], now: int) -> None:
        """`clients` are all the present ones, once for each descriptor that holds them."""
        self.memory, self.lapsed, self.lost, self.impossible = Counter(), set(), {}, {}
        self.facts = {key: value for key, value in self.facts.items() if key.kind != "curfreq"}
        clocks: dict[Key, int] = {}
        for name, client in {f"{each.pdev} {each.number}": each for each in clients}.items():
            self.had_client = True
            self.reported.update(client.values)
            self._add_counters(name, client.values, now)
            for key, value in client.values.items():
                if key.kind in MEMORY_KINDS:
                    if value:
                        self._add_memory(key, value)
                elif key.kind == "total-cycles":
                    clocks[key] = max(clocks.get(key, 0), value)
                elif key.kind not in BUSY_KINDS:
                    self._note_fact(key, value)
        self.peaks |= self.memory
        self._has_baseline = True
        for key, ticks in clocks.items():
            self.clocks.setdefault(key, Clock()).note(ticks, now)

    def _add_memory(self, key: Key, size: int) -> None:
        most = (key == ("resident", "vram") and self._gpu.vram_size()) or _MOST_BYTES
        if size > most:
            self.impossible[key] = Missing(
                f"a client claims more than the {most} B that are possible"
            )
        else:
            self.memory[key] += size

    def _note_fact(self, key: Key, value: int) -> None:
        low, high = (1, _MOST_ENGINES) if key.kind == "engine-capacity" else (0, FASTEST_CLOCK)
        if low <= value <= high:
            self.facts[key] = value
        else:
            self.impossible[key] = Missing(f"the driver gave a value outside {low} to {high}")

    def _add_counters(self, name: str, values: dict[Key, int], now: int) -> None:
        known, earlier = self._gpu.known, self._histories.pop(name, None)
        history = self._histories[name] = earlier or _History()
        highest, dips = history.highest, history.dips
        for key in highest.keys() - values.keys():
            self.lapsed.add(key)
            if known.profiling:  # nothing is recorded while that is off
                self.lost[key] = _UNRECORDED
        for key, value in values.items():
            if key.kind not in BUSY_KINDS:
                continue
            before = highest.get(key)
            if before is None:
                before = 0 if self._has_baseline else value
                if earlier and not (known.hides_idle_engines or known is UNKNOWN):
                    before, self.lost[key] = value, _UNRECORDED
            if value < before:
                # Drivers may step back for a while; the highest value stands until it is passed.
                since, lowest = dips.setdefault(key, (now, value))
                if value <= lowest or now - since < _LONGEST_DIP_NS:
                    continue
                before, self.lost[key] = value, _FELL
            if dips:
                dips.pop(key, None)
            if value > before:
                self.busy[key] += value - before
            highest[key] = value
        if len(self._histories) > _MOST_REMEMBERED:
            del self._histories[next(iter(self._histories))]
