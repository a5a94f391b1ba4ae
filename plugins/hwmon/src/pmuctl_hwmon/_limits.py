"""The most power that a chip can truly report, as a level or as a rise in energy."""

from __future__ import annotations

from pmuctl import Missing, Reset, read_text
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._sensors import SensorFiles

_MICRO = 10**6
#: In microwatts. No limit is read for less: a cap may be set far below what a burst draws.
ALWAYS_POSSIBLE = 150 * _MICRO
_MOST_FOR_A_PROCESSOR, _MOST_FOR_A_MACHINE = 3_000 * _MICRO, 50_000 * _MICRO
_CPU_DRIVERS = ("amd_energy", "zenergy", "zenpower", "fam15h_power")
_LIMIT_ITEMS = ("crit", "rated_max", "cap_max", "cap", "max")
#: Intel's drivers widen a register that wraps in 262 s at 1 kW, and notice only one wrap.
_UNSAFE_GAP_NS = 260 * 10**9
_UNSAFE_GAP = Missing("it was read so seldom that its driver may have missed a wrap")
_NEVER_MOVED = Missing("the sensor has never counted any energy")
_FELL = Missing("the counter was reset")


def stated_limit(chip: Chip, files: SensorFiles, number: int) -> int | None:
    """The highest in microwatts, or 0 for none. None if one of them could not be read.

    Reading a limit can wake the device, so call this only just after reading a value.
    """
    # A GPU's channels are its card and its package, and either may hold the limit.
    prefix = "power" if chip.is_gpu else f"power{number}_"
    names = (name for name in files.names if name.startswith(prefix))
    limits = [name for name in names if name.partition("_")[2] in _LIMIT_ITEMS]
    texts = [read_text(f"{files.folder}/{name}") for name in limits]
    numbers = [int(text) for text in texts if text and text.isdecimal() and len(text) < 20]
    # One that cannot be read may be the highest, but a driver may also never give it.
    return max(numbers, default=0) or (None if None in texts else 0)


class Ceiling:
    def __init__(self, chip: Chip, files: SensorFiles, number: int) -> None:
        self._chip, self._files, self._number = chip, files, number
        self._allowed = ALWAYS_POSSIBLE

    def broken_by(self, microwatts: float) -> str | None:
        """The limit that so much power breaks, in words. Limits can change, so it looks again."""
        if microwatts <= self._allowed:
            return None
        chip = self._chip
        is_processor = chip.is_gpu or chip.name in _CPU_DRIVERS
        most = _MOST_FOR_A_PROCESSOR if is_processor else _MOST_FOR_A_MACHINE
        words = f"the {most // _MICRO} W that is physically possible"
        stated = stated_limit(chip, self._files, self._number)
        # A GPU enforces its limits. Other chips' are alarms, which a real load may well pass.
        margin = 2 if chip.is_gpu else 10
        if stated and stated * margin < most:
            most = max(stated * margin, ALWAYS_POSSIBLE)
            words = f"{margin} times the chip's limit of {stated / _MICRO:g} W"
        if stated is not None:
            self._allowed = most
        return words if microwatts > most else None


class PowerLimit(Ceiling):
    def vet(self, value: int) -> int | Missing:
        broken = self.broken_by(abs(value))
        return Missing(f"the sensor gave more than {broken}") if broken else value


class EnergyLimit(Ceiling):
    """Leaves false rises out of the readings, so that no rate of a lifetime total shows them."""

    def __init__(self, chip: Chip, files: SensorFiles, number: int, *, unasked: bool) -> None:
        super().__init__(chip, files, number)
        # A GPU's register is live. Other drivers may answer from a cache.
        self._lag_ns = 20_000_000 if chip.is_gpu else 2 * 10**9
        self._may_be_held = unasked and chip.is_gpu
        self._last: int | None = None
        self._last_at = self._left_out = 0
        self._asleep_at: int | None = None
        #: Why the last rise was false, if it was.
        self._doubt: Missing | None = None
        self._is_withheld = False

    def note_asleep(self, now: int) -> None:
        """Sleep uses no energy, and so cannot account for a jump on waking."""
        if self._asleep_at is not None:
            self._last_at += now - self._asleep_at
        self._asleep_at = now

    def vet(self, value: int, began: int) -> int | Missing | Reset:
        last, window = self._last, self._chip.host.clock() - self._last_at
        self._last, self._last_at, self._asleep_at = value, began, None
        if not (value or last):  # as a baseline, 0 is good for a counter that then moves
            return Reset(0, _NEVER_MOVED) if last is None else _NEVER_MOVED
        if last is None:
            return value
        earlier, self._doubt = self._doubt, None
        if broken := self.broken_by((value - last) * 1e9 / (window + self._lag_ns)):
            self._left_out += value - last
            self._doubt = why = Missing(f"the energy rose faster than {broken}")
            # Repeated false rises give no value: an unchanging total would look like 0 W.
            self._is_withheld = earlier is not None
            return why if self._is_withheld else Reset(value - self._left_out, why)
        lost = earlier if self._is_withheld else None
        self._is_withheld = False
        if value < last and self._left_out:
            self._left_out, lost = min(self._left_out, value), _FELL
        elif self._may_be_held and window > _UNSAFE_GAP_NS:
            lost = _UNSAFE_GAP
        return Reset(value - self._left_out, lost) if lost else value - self._left_out
