"""Holds back reads that nobody asked for, where the core's schedule would keep a device awake."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl import Lagging, Missing, Reset, ResolvedEvent, read_text
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._handle import Handle, Readings
from pmuctl_hwmon._sleep import autosuspend_rest, block_folder, may_spin_down

_MINUTE = 60 * 10**9
#: A disk that has just worked has restarted its own timer, so a read adds little to it.
_BUSY_DISK_REST = 5 * _MINUTE
#: The kernel's document asks for over twice the spin-down time, which only the disk knows.
_DISK_REST = 60 * _MINUTE
_QUICK_RETRIES = 2
_IDLE_DISK = Missing(
    "the disk is idle, and reading its temperature could keep it spinning or wake it",
    "name the sensor to read it anyway",
)


def spared(handle: Handle, chip: Chip, events: Sequence[ResolvedEvent]) -> Sparing:
    return _Disk(handle, chip) if may_spin_down(chip) else _Suspending(handle, chip, events)


class Sparing:
    """Between reads it gives the last values, with their age."""

    def __init__(self, handle: Handle, chip: Chip) -> None:
        self._handle, self._chip = handle, chip
        self._values: Readings | None = None
        self._read_at = self._failures = 0

    def read(self) -> Readings | Missing:
        raise NotImplementedError

    def _fresh(self, now: int) -> Readings | Missing:
        values = self._handle.read()
        if isinstance(values, Missing):
            self._values = None
            return values
        has_failed = all(isinstance(value, Missing) for value in values)
        self._failures = self._failures + 1 if has_failed else 0
        # A read that fails may restart the timer too, so only a few are tried again early.
        self._values = None if 0 < self._failures <= _QUICK_RETRIES else values
        self._read_at = now
        return values

    def _held(self, values: Readings, now: int) -> Readings:
        """The last values again. A `Reset` is not repeated, as it would set a new baseline."""
        return self._aged([each.why if isinstance(each, Reset) else each for each in values], now)

    def _aged(self, values: Readings, now: int) -> Readings:
        age = (now - self._read_at) / 1e9
        return [
            Lagging(value, age, stale=counts) if isinstance(value, int) else value
            for value, counts in zip(values, self._handle.counts, strict=True)
        ]


class _Suspending(Sparing):
    """The core keeps reads far enough apart, unless it polls or the settings have changed."""

    def __init__(self, handle: Handle, chip: Chip, events: Sequence[ResolvedEvent]) -> None:
        super().__init__(handle, chip)
        polls = [event.max_gap / 2 for event in events if event.max_gap]
        self._kept = min([events[0].every or 0, *polls])
        self._is_holding = False

    def read(self) -> Readings | Missing:
        now, rest = self._chip.host.clock(), autosuspend_rest(self._chip)
        was_holding, self._is_holding = self._is_holding, rest > self._kept
        if asleep := self._handle.why_asleep():
            self._values = None
            return asleep
        if self._values and self._is_holding and now - self._read_at < rest * 1e9:
            return self._held(self._values, now)
        values = self._fresh(now)
        # A plain integer would tell the core that the readings before it were fresh too.
        return self._aged(values, now) if was_holding and isinstance(values, list) else values


class _Disk(Sparing):
    """sysfs does not show a disk's own standby, so only recent work proves that it spins."""

    def __init__(self, handle: Handle, chip: Chip) -> None:
        super().__init__(handle, chip)
        self._work: list[str] | None = None
        self._looked_at = 0

    def _sectors_moved(self) -> list[str] | None:
        block = block_folder(self._chip)
        fields = (block and read_text(f"{block}/stat")) or ""
        return fields.split()[2:7:4] or None

    def read(self) -> Readings | Missing:
        if asleep := self._handle.why_asleep():
            self._values = None
            return asleep
        now, work = self._chip.host.clock(), self._sectors_moved()
        has_worked, is_recent = work != self._work, now - self._looked_at <= 2 * _MINUTE
        self._work, self._looked_at = work, now
        rest = _BUSY_DISK_REST if work and has_worked and is_recent else _DISK_REST
        if self._values and now - self._read_at < max(rest, autosuspend_rest(self._chip) * 1e9):
            return self._held(self._values, now)
        if self._values and work and not has_worked:
            return _IDLE_DISK
        values = self._fresh(now)
        self._work = self._sectors_moved()  # some kernels count our own command
        return values
