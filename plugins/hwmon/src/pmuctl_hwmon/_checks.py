"""For `pmuctl doctor --verify`: the sensors against what else their chips say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from time import sleep

from pmuctl import Catalog, Check, Comparison, Count, Missing, Pmu, Session, Trial, read_text
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._limits import ALWAYS_POSSIBLE, stated_limit
from pmuctl_hwmon._sensors import SensorFiles, split_config
from pmuctl_hwmon._sleep import is_asleep, may_spin_down

#: Their first sensor is part of the device, and so cannot be unconnected.
_BUILT_IN = ("coretemp", "k10temp", "zenpower", "nvme", "drivetemp")
#: In degrees: where electronics work, and the most that an unconnected input is seen to give.
_COLDEST, _HOTTEST, _OPEN_INPUT = -60, 125, 256
_HOTTEST_DIE = 150
_DRIFT = 3
_STRETCHES, _STRETCH_SECONDS = 4, 0.2
#: In seconds, for all chips together.
_PATIENCE = 0.8

_ASLEEP = Missing("the device is asleep, and is left so")
_MAY_SLEEP = Missing("the disk may be asleep, and is left alone")
_NO_ANSWER = Missing("the chip did not answer in time")

Sensor = tuple[Pmu, str]


def list_checks(trial: Trial) -> Iterator[Check]:
    temperatures, meters = _Survey(trial.catalog, 0), _Survey(trial.catalog, _STRETCHES)
    for pmu in trial.pmus:
        chip: Chip = pmu.state
        files = SensorFiles(chip.folder)
        if numbers := _numbers(files, "temp"):
            # Each read of a drive's sensor is a command.
            names = [f"temp{n}" for n in numbers[: 1 if _is_built_in(chip) else 4]]
            temperatures.sensors += [(pmu, name) for name in names]
            run = partial(_temperature, temperatures, pmu, files, names)
            yield Check("temperature against its recorded or physical range", run, pmu=pmu)
        for number in _numbers(files, "energy")[:1]:
            energy, power = f"energy{number}", _power_beside(files, number)
            if power:
                meters.sensors += [(pmu, energy), (pmu, power)]
                run = partial(_energy_against_power, meters, pmu, energy, power)
                yield Check("energy against the power sensor", run, pmu=pmu)
            elif chip.is_gpu:
                meters.sensors.append((pmu, energy))
                run = partial(_energy_against_limit, meters, pmu, files, number)
                yield Check("energy against the power limit", run, pmu=pmu)


def _numbers(files: SensorFiles, kind: str) -> list[int]:
    return [number for each, number in map(split_config, files.values) if each.name == kind]


def _is_built_in(chip: Chip) -> bool:
    return chip.name in _BUILT_IN or chip.is_gpu


def _power_beside(files: SensorFiles, number: int) -> str | None:
    """The power sensor of the same rail. Not an average, which may cover another interval."""
    if f"power{number}_input" not in files.names:
        return None
    labels = {read_text(f"{files.folder}/{kind}{number}_label") for kind in ("power", "energy")}
    return f"power{number}" if len(labels) == 1 else None


def _why_left(chip: Chip) -> Missing | None:
    return _ASLEEP if is_asleep(chip) else _MAY_SLEEP if may_spin_down(chip) else None


class _Survey:
    """Reads every chip at once, so that many take no longer than one."""

    def __init__(self, catalog: Catalog, stretches: int) -> None:
        self._catalog, self._stretches = catalog, stretches
        self.sensors: list[Sensor] = []

    @cached_property
    def _counts(self) -> dict[tuple[str, str], list[Count]]:
        awake = [f"{pmu.name}/{name}/" for pmu, name in self.sensors if not _why_left(pmu.state)]
        counts: dict[tuple[str, str], list[Count]] = {}
        with Session(*awake, catalog=self._catalog) as session:
            for _ in range(self._stretches or 1):
                if self._stretches:
                    sleep(_STRETCH_SECONDS)
                for count in session.read(timeout=_PATIENCE / (self._stretches or 1)).all():
                    counts.setdefault((count.pmu, count.event), []).append(count)
        return counts

    def values(self, pmu: Pmu, name: str) -> list[float] | Missing:
        """A gauge's readings, or a counter's rate over each stretch."""
        if why := _why_left(pmu.state):
            return why
        values = []
        for count in self._counts.get((pmu.name, name), ()):
            if count.value is None or count.partial or not count.seconds:
                return Missing(count.reason) if count.reason else _NO_ANSWER
            values.append(count.value / count.seconds if count.kind == "counter" else count.value)
        return values or _NO_ANSWER


def _temperature(
    survey: _Survey, pmu: Pmu, files: SensorFiles, names: Sequence[str]
) -> Comparison | Missing:
    found = {name: survey.values(pmu, name) for name in names}
    read = {name: each[-1] for name, each in found.items() if not isinstance(each, Missing)}
    if not read:
        return next(each for each in found.values() if isinstance(each, Missing))
    is_built_in = _is_built_in(pmu.state)
    hottest = _HOTTEST_DIE if is_built_in else _HOTTEST
    for name, degrees in read.items():
        if _COLDEST <= degrees <= hottest:
            low, high = _recorded(files, name) or (_COLDEST, hottest)
            return _within(degrees, low, high, "'C", name)
    name, degrees = min(read.items(), key=lambda item: item[1])
    # A wrong scale would affect every sensor. An IIO sensor may be a very hot thermocouple.
    if is_built_in or (degrees > _OPEN_INPUT and pmu.state.name != "iio_hwmon"):
        return _within(degrees, _COLDEST, hottest, "'C", name)
    return Missing(f"{name} gives {degrees:g} 'C, as a sensor that is not connected may")


def _recorded(files: SensorFiles, name: str) -> tuple[float, float] | None:
    """The extremes that the chip has seen. They are read after the value, and so include it."""
    try:
        low, high = (
            int(read_text(f"{files.folder}/{name}_{item}") or "") / 1000
            for item in ("lowest", "highest")
        )
    except (ValueError, OverflowError):
        return None
    return (low - _DRIFT, high + _DRIFT) if _COLDEST <= low < high <= _HOTTEST_DIE else None


def _within(measured: float, low: float, high: float, unit: str, note: str) -> Comparison:
    nearest = min(max(measured, low), high)
    return Comparison(measured, nearest, unit, allowed=(low, high), note=f"of {note}")


def _energy_against_power(
    survey: _Survey, pmu: Pmu, energy: str, power: str
) -> Comparison | Missing:
    rates, levels = survey.values(pmu, energy), survey.values(pmu, power)
    if isinstance(rates, Missing):
        return rates
    if isinstance(levels, Missing):
        return levels
    if not (all(rates) or pmu.state.is_gpu):
        return Missing("the energy counter moves too seldom for so short a check")
    if min(levels) <= 0 or max(levels) > 2 * min(levels):
        return Missing("the power is too low or too unsteady to compare with")
    measured, expected = sum(rates) / len(rates), sum(levels) / len(levels)
    # The load between two samples of the power is unknown.
    allowed = min(levels) / 3, 3 * max(levels)
    return Comparison(measured, expected, "W", allowed=allowed, note=f"of {energy} and {power}")


def _energy_against_limit(
    survey: _Survey, pmu: Pmu, files: SensorFiles, number: int
) -> Comparison | Missing:
    rates = survey.values(pmu, f"energy{number}")
    if isinstance(rates, Missing):
        return rates
    limit, watts = stated_limit(pmu.state, files, number), sum(rates) / len(rates)
    if not limit and watts:
        return Missing("the energy rises, but the chip states no limit to set it against")
    most = max(1.5 * (limit or 0), ALWAYS_POSSIBLE) / 1e6
    # A GPU that is awake uses some power.
    return _within(watts, 0.001, most, "W", f"energy{number}")
