"""Waits for the next tick, for the target's end, or for something to wake it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import monotonic_ns

from pmuctl._measure.ending import Ending, wait_readable
from pmuctl._measure.meter import Meter
from pmuctl._measure.tick import Tick

#: How often to look at a task that gives no descriptor to wait on.
_LOOK_NS = 20_000_000
#: How long a tick may be held back, and so the most that a killed run loses.
_LONGEST_HOLD_NS = 100_000_000
#: Holding more ticks saves little more.
_MOST_HELD = 10
#: The time that is left free before a tick is due.
_MARGIN_NS = 200_000
_FOR_EVER = float("inf")


class Timeline:
    """Drives a started meter until the run ends or `stop` is called."""

    def __init__(self, meter: Meter, ending: Ending, interval: float | None = None) -> None:
        self._meter = meter
        self._ending = ending
        self._interval = interval
        self._readers: dict[int, Callable[[], None]] = {}
        self._urgent: list[int] = []
        self._alarms: list[tuple[int, Callable[[], None]]] = []
        self._stopped = self._woken = False

    def watch(self, descriptor: int, on_readable: Callable[[], None], urgent: bool = False) -> None:
        """An `urgent` descriptor also cuts the wait for a slow device short."""
        self._readers[descriptor] = on_readable
        self._urgent += [descriptor] * urgent

    def unwatch(self, descriptor: int) -> None:
        del self._readers[descriptor]

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self._alarms.append((monotonic_ns() + int(seconds * 1e9), action))
        self._alarms.sort(key=lambda alarm: alarm[0])

    def stop(self) -> None:
        self._stopped = True

    def wake(self) -> None:
        """For a callback of `watch`: has `steps` give None."""
        self._woken = True

    def has_ended(self) -> bool:
        return self._ending.has_come()

    def cannot_wait(self) -> bool:
        """Whether the run may have ended. Its elapsed time must not include a device's answer."""
        if self._alarms and self._alarms[0][0] <= monotonic_ns():
            return True
        return bool(self._urgent and wait_readable(self._urgent, 0)) or self._ending.has_come()

    def ticks(self, count: int | None = None) -> Iterator[Tick]:
        """Each whole interval's tick, or `count` of them. If it ends sooner, a last one is due."""
        return filter(None, self.steps(count))

    def steps(self, count: int | None = None, *, prompt: bool = True) -> Iterator[Tick | None]:
        """As `ticks`, with None after each `wake`.

        Unless it is `prompt`, short intervals are read on time and given out a few together. Those
        that are left at the end are the meter's `held_ticks`.
        """
        meter, ending, interval = self._meter, self._ending, self._interval
        step = max(int(interval * 1e9), 1) if interval else 0
        # Ticks keep to a grid, so that the time they take never adds up to a drift.
        beat = meter.start_ns + step if step else None
        most_held = 0 if prompt or not step else min(_LONGEST_HOLD_NS // step, _MOST_HELD)
        taken, cancelled = 0, self.cannot_wait
        if ending._has_come(()):
            return
        while not (self._stopped or taken == count or ending._is_known):
            poll = meter.next_poll_ns()
            alarm = self._alarms[0][0] if self._alarms else None
            now, wake = monotonic_ns(), beat
            if poll or alarm or ending._unwatched:
                look = now + _LOOK_NS if ending._unwatched else None
                wake = min(filter(None, (beat, poll, alarm, look)))
            seconds = None if wake is None else (wake - now) / 1e9 if wake > now else 0
            readable = wait_readable([*ending.descriptors, *self._readers], seconds)
            if readable or ending._unwatched:
                for descriptor in readable:
                    if on_readable := self._readers.get(descriptor):
                        on_readable()
                if ending._has_come(readable) or self._stopped:
                    return
                if self._woken:
                    self._woken = False
                    yield None
                    if ending._is_known:
                        return
            now = monotonic_ns()
            if beat is not None and interval and beat <= now:
                beat += ((now - beat) // step + 1) * step
                wait, is_last = (beat - now) / 1e9, taken + 1 == count
                if most_held > 1 and not is_last and meter.can_hold:
                    taken += meter.hold_tick(cancelled, wait)
                    too_old = beat - _LONGEST_HOLD_NS
                    if meter.held >= most_held or meter.has_held_since(too_old):
                        yield from self._held_ticks(beat, too_old)
                elif tick := meter.tick_unless(cancelled, interval, wait, is_last=is_last):
                    taken += 1
                    yield from meter.held_ticks()
                    yield tick
            elif poll is not None and poll <= now:
                meter.poll(_FOR_EVER if beat is None else (beat - now) / 1e9, cancelled)
            if alarm is not None and alarm <= now:
                self._alarms.pop(0)[1]()

    def _held_ticks(self, beat: int, too_old: int) -> Iterator[Tick]:
        """As many as there is time for before `beat`, but at least one, and any that are old."""
        for tick in self._meter.held_ticks():
            yield tick
            if monotonic_ns() + _MARGIN_NS > beat and not self._meter.has_held_since(too_old):
                return
