"""Adds up the clients of one device, as they come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from pmuctl_drm._fdinfo import MEMORY_KINDS, Client, Key

# A client that one search missed must not count again from zero when the next finds it.
_MOST_REMEMBERED = 4096


class Clock:
    """A steady GPU clock. Only clients report it, so it is extrapolated while there is none."""

    def __init__(self, ticks: int, now: int) -> None:
        self._first = self._last = ticks, now
        self._given = 0

    def note(self, ticks: int, now: int) -> None:
        self._last = max(ticks, self._last[0]), now

    def between(self, start: int, now: int) -> int | None:
        """The ticks from `start` to `now`; None while the rate is needed and not known."""
        ticks, watched = self._last[0] - self._first[0], self._last[1] - self._first[1]
        if not watched:
            return 0 if start == now else None
        self._given = max(self._given, ticks * (now - start) // watched)
        return self._given


class Usage:
    def __init__(self) -> None:
        #: Counters: the highest value of every client that there ever was, added up.
        self.busy: Counter[Key] = Counter()
        #: The memory of the present clients, and the most that it has been.
        self.memory: Counter[Key] = Counter()
        self.peaks: Counter[Key] = Counter()
        #: Capacities and frequencies, which are the device's and so never added up.
        self.facts: dict[Key, int] = {}
        self.clocks: dict[Key, Clock] = {}
        #: Every key that a client has reported.
        self.reported: set[Key] = set()
        self.had_client = False
        #: Each client's highest counters, the least recently seen first.
        self._highest: dict[str, dict[Key, int]] = {}

    def update(self, clients: Iterable[Client], now: int) -> None:
        """`clients` are all the present ones, once for each descriptor that holds them."""
        self.memory = Counter()
        self.facts = {key: value for key, value in self.facts.items() if key.kind != "curfreq"}
        clocks: dict[Key, int] = {}
        for client in {f"{each.pdev} {each.number}": each for each in clients}.values():
            self.had_client = True
            self.reported.update(client.values)
            self._add_counters(client)
            for key, value in client.values.items():
                if key.kind in MEMORY_KINDS:
                    self.memory[key] += value
                elif key.kind == "total-cycles":
                    clocks[key] = max(clocks.get(key, 0), value)
                elif key.kind not in ("engine", "cycles"):
                    self.facts[key] = value
        self.peaks |= self.memory
        for key, ticks in clocks.items():
            self.clocks.setdefault(key, Clock(ticks, now)).note(ticks, now)

    def _add_counters(self, client: Client) -> None:
        name = f"{client.pdev} {client.number}"
        highest = self._highest[name] = self._highest.pop(name, {})
        for key, value in client.values.items():
            # Drivers may step back for a while; the highest value stands until it is passed.
            if key.kind in ("engine", "cycles") and value > (before := highest.get(key, 0)):
                self.busy[key] += value - before
                highest[key] = value
        if len(self._highest) > _MOST_REMEMBERED:
            del self._highest[next(iter(self._highest))]
