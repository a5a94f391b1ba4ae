"""Reads a chip's chosen sensors: one `pread` each, on files that stay open."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Sequence
from os import pread

from pmuctl import DeviceLost, Missing, NotCountedError, run_as_root
from pmuctl_hwmon._chips import Chip
from pmuctl_hwmon._identity import folder_inode
from pmuctl_hwmon._sensors import SensorFiles, split_config

_FLAGS = os.O_RDONLY | os.O_NONBLOCK
_LONGEST = 64  # bytes; a number that fills them is out of every kind's range
_GPU_DRIVERS = ("amdgpu", "radeon", "nouveau", "i915", "xe")

_FAULT = Missing("the chip reports a fault on the sensor", "check that it is connected")
_NO_NUMBER = Missing("the sensor's driver gave no number")
_UNKNOWN = Missing("the firmware says that the value is unknown")
_IMPOSSIBLE = Missing("the sensor gave an impossible value")
_SUSPENDED = Missing("the GPU is suspended, and reading its sensors could wake it")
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


class Handle:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._folder = str(chip.folder)
        self._paths: dict[int, str] = {}
        # Value file, fault file, lowest, highest, the value that means unknown.
        self._sensors: list[tuple[int, int | None, int, int, int | None]] = []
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
        if self._chip.name in _GPU_DRIVERS or os.path.isdir(f"{self._folder}/device/drm"):
            # Only GPUs: other chips suspend between reads, and would never be read at all.
            self._power_status = self._open_optional(f"{self._folder}/device/power/runtime_status")
        failures = {config: self._add(files, config) for config in dict.fromkeys(configs)}
        self._check_present()
        opened = [config for config in configs if failures[config] is None]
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
        kind, _ = split_config(config)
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

    def read(self) -> list[int | Missing] | Missing:
        if self._power_status is not None and self._starts_with(self._power_status, b"suspend"):
            self._check_present()
            return _SUSPENDED
        values: list[int | Missing] = []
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
                else:
                    add(value if lowest <= value <= highest else _IMPOSSIBLE)
        self._check_present()
        return values if self._indices is None else [values[index] for index in self._indices]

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
