"""Reads a chip's chosen sensors: one `pread` each, on files that stay open."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Sequence
from os import pread
from typing import TYPE_CHECKING, TypeAlias

from pmuctl import DeviceLost, Missing, NotCountedError, run_as_root
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._identity import folder_inode
from pmuctl_hwmon._sensors import Kind, SensorFiles, split_config
from pmuctl_hwmon._sleep import status_file

if TYPE_CHECKING:
    from pmuctl import Lagging, Reset
    from pmuctl_hwmon._limits import EnergyLimit, PowerLimit

Readings: TypeAlias = "list[int | Missing | Reset | Lagging]"

_FLAGS = os.O_RDONLY | os.O_NONBLOCK
_LONGEST = 64  # bytes; a number that fills them is out of every kind's range

_FAULT = Missing("the chip reports a fault on the sensor", "check that it is connected")
_NO_NUMBER = Missing("the sensor's driver gave no number")
_UNKNOWN = Missing("the firmware says that the value is unknown")
_SUSPENDED = Missing("the GPU is suspended, and reading its sensors could wake it")
_ASLEEP = Missing("the device is suspended", "name the sensor to read it anyway")
_NO_SENSOR = Missing("the chip no longer has the sensor")
_CAUSES = {
    errno.ENODATA: "the sensor is disabled or has no value",
    errno.EAGAIN: "the device is asleep or not ready",
    errno.EINTR: "the device is being reset",
    errno.EBUSY: "the device is busy or suspended",
    errno.EPERM: "the device is suspended or refuses the read",
    errno.ENXIO: "the device is off",
    errno.ENODEV: "the device is off",
}
_REMEDIES = {errno.EMFILE: "raise the limit with ulimit -n"}


def _failure(error: OSError) -> Missing:
    code = error.errno or 0
    cause = _CAUSES.get(code, "the sensor could not be read")
    remedy = run_as_root() if code == errno.EACCES else _REMEDIES.get(code)
    return Missing(f"{cause} ({error.strerror})", remedy)


def _impossible(kind: Kind) -> Missing:
    low, high = kind.lowest * kind.scale, kind.highest * kind.scale
    limits = f"{low:g} to {high:g} {kind.unit}".rstrip()
    return Missing(f"the sensor gave an impossible value, outside {limits}")


class Handle:
    def __init__(self, chip: Chip, *, unasked: bool) -> None:
        self._chip, self._unasked = chip, unasked
        self._folder = str(chip.folder)
        self._paths: dict[int, str] = {}
        # Value file, fault file, lowest, highest, the value that means unknown.
        self._sensors: list[tuple[int, int | None, int, int, int | None]] = []
        self._kinds: dict[int, Kind] = {}
        # By index in `_sensors`.
        self._powers: dict[int, PowerLimit] = {}
        self._energies: dict[int, EnergyLimit] = {}
        #: For each event that opened, whether it is a counter.
        self.counts: list[bool] = []
        # Each event's index in `_sensors`, where a sensor was asked for more than once.
        self._indices: list[int] | None = None
        self._power_status: int | None = None
        self._guarded: Callable[[int, int, int], bytes] | None = None
        if chip.name == "nvme":
            from pmuctl_hwmon._nvme import GuardedReader

            self._guarded = GuardedReader(chip)

    def open(self, configs: Sequence[int]) -> list[Missing | None]:
        """Opens the sensors, and returns why each failed, if it did."""
        files = SensorFiles(self._chip.folder)
        self._power_status = self._open_optional(status_file(self._chip, unasked=self._unasked))
        failures = {config: self._add(files, config) for config in dict.fromkeys(configs)}
        self._check_present()
        opened = [config for config in configs if failures[config] is None]
        self.counts = [split_config(config)[0].name == "energy" for config in opened]
        if len(opened) > len(self._sensors):
            index_of = {config: index for index, config in enumerate(dict.fromkeys(opened))}
            self._indices = [index_of[config] for config in opened]
        return [failures[config] for config in configs]

    def _add(self, files: SensorFiles, config: int) -> Missing | None:
        if config not in files.values:
            return _NO_SENSOR
        try:
            value = self._open(f"{files.folder}/{files.values[config]}")
            fault = self._open_optional(files.beside(config, "fault"))
        except OSError as error:
            return _failure(error)
        kind, number = split_config(config)
        self._kinds[value] = kind
        if kind.name in ("power", "energy"):
            from pmuctl_hwmon._limits import EnergyLimit, PowerLimit

            at, chip = len(self._sensors), self._chip
            if kind.name == "power":
                self._powers[at] = PowerLimit(chip, files, number)
            else:
                self._energies[at] = EnergyLimit(chip, files, number, unasked=self._unasked)
        self._sensors.append((value, fault, kind.lowest, kind.highest, kind.unknown))
        return None

    def _open(self, path: str) -> int:
        descriptor = os.open(path, _FLAGS)
        self._paths[descriptor] = path
        return descriptor

    def _open_optional(self, path: str | None) -> int | None:
        try:
            return self._open(path) if path else None
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None

    def close(self) -> None:
        while self._paths:
            os.close(self._paths.popitem()[0])

    def why_asleep(self) -> Missing | None:
        if self._power_status is None or not self._starts_with(self._power_status, b"suspend"):
            return None
        self._check_present()
        for energy in self._energies.values():
            energy.note_asleep(self._chip.host.clock())
        return _SUSPENDED if self._chip.is_gpu else _ASLEEP

    def read(self) -> Readings | Missing:
        if self._power_status is not None and (asleep := self.why_asleep()):
            return asleep
        began = self._chip.host.clock() if self._energies else 0
        values: Readings = []
        add, read = values.append, self._guarded or pread
        for descriptor, fault, lowest, highest, unknown in self._sensors:
            if fault is not None and self._starts_with(fault, b"1"):
                add(_FAULT)
                continue
            try:
                value = int(read(descriptor, _LONGEST, 0))
            except ValueError:
                add(_NO_NUMBER)
            except NotCountedError as error:
                add(Missing(error.reason, error.remedy))
            except OSError as error:
                add(_failure(error))
                self._reopen_if_stale(descriptor, error)
            else:
                if value == unknown:
                    add(_UNKNOWN)
                elif lowest <= value <= highest:
                    add(value)
                else:
                    add(_impossible(self._kinds[descriptor]))
        self._check_present()
        if self._powers or self._energies:
            self._hold_to_limits(values, began)
        return values if self._indices is None else [values[index] for index in self._indices]

    def _hold_to_limits(self, values: Readings, began: int) -> None:
        for at, power in self._powers.items():
            if isinstance(value := values[at], int):
                values[at] = power.vet(value)
        for at, energy in self._energies.items():
            if isinstance(value := values[at], int):
                values[at] = energy.vet(value, began)

    def _starts_with(self, descriptor: int, start: bytes) -> bool:
        try:
            return pread(descriptor, _LONGEST, 0).startswith(start)
        except OSError as error:
            self._reopen_if_stale(descriptor, error)
            return False

    def _check_present(self) -> None:
        """Only the folder tells a removed chip from one that is off: both answer ENODEV."""
        if folder_inode(self._folder) != self._chip.inode:
            raise DeviceLost("the sensor chip was removed")

    def _reopen_if_stale(self, descriptor: int, error: OSError) -> None:
        """A driver may recreate its files and keep the chip, as the ACPI power meter's does."""
        if error.errno != errno.ENODEV:
            return
        try:
            fresh = os.open(self._paths[descriptor], _FLAGS)
        except OSError:
            return
        os.dup2(fresh, descriptor, inheritable=False)
        os.close(fresh)
