"""Chooses drives as people name them, and tells which PMUs belong to the others."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pmuctl._api.errors import TargetError
from pmuctl._api.host import Host, list_folder, read_text
from pmuctl._api.pmu import Pmu
from pmuctl._api.sysfs import drive_serial

_WAYS = "name a serial, a block device or a file on the drive"


class DriveChoice:
    """Says of each PMU whether to keep it: it is a chosen drive's, or no drive's at all.

    A drive is a set of sysfs folders: its disks, and the devices that they are reached through.
    """

    def __init__(self, host: Host, names: Sequence[str]) -> None:
        self._host = host
        disks = [_real(link) for link in _children(host.sys / "block")]
        # A controller without a namespace has no disk, and is a drive all the same.
        controllers = [_real(link) for link in _children(host.sys / "class/nvme")]
        self._folders = {disk: {disk, *self._devices(disk, controllers)} for disk in disks}
        self._folders.update({controller: {controller} for controller in controllers})
        self._all = set().union(*self._folders.values())
        self._serials = {folder: serial for folder in self._all if (serial := drive_serial(folder))}
        self._chosen: set[Path] = set()
        #: The drives at the bottom of what was named, by how they are to be called.
        self._named: dict[str, set[Path]] = {}
        #: The names that turned out to be folders.
        self.folders: list[str] = []
        for name in names:
            found = {each: self._folders.get(each, {each}) for each in self._find(name)}
            self._chosen.update(*found.values())
            physical = _physical(found, controllers)
            for folders in physical:
                own = min((folder.name for folder in folders if folder in found), default=name)
                self._named[f"{own} (of {name})" if physical[1:] else name] = folders
        self._kept: dict[Pmu, bool] = {}
        self._held: tuple[set[object], set[str]] | None = None

    @staticmethod
    def _devices(disk: Path, controllers: list[Path]) -> list[Path]:
        if not (disk / "device").exists():
            return []
        device = _real(disk / "device")
        # Under native multipath, the device is a subsystem with a link to each controller.
        return [device, *(path for path in map(_real, _children(device)) if path in controllers)]

    def owners(self, pmu: Pmu) -> set[Path]:
        """The folders of the drive that the PMU is of; none if it is no drive's."""
        if pmu.sysfs_path is not None:
            path = _real(pmu.sysfs_path)
            nearest = next((each for each in (path, *path.parents) if each in self._all), None)
            if nearest is not None:
                return {nearest}
        return {f for f, serial in self._serials.items() if serial == pmu.labels.get("serial")}

    def keeps(self, pmu: Pmu) -> bool:
        if pmu not in self._kept:
            owners = self.owners(pmu)
            self._kept[pmu] = not owners or bool(owners & self._chosen)
        return self._kept[pmu]

    def pmus_by_drive(self, pmus: Iterable[Pmu]) -> dict[str, list[str]]:
        """By named drive, the PMUs that are of it. Under "" are those of any chosen device."""
        owners = {pmu.name: self.owners(pmu) for pmu in pmus}
        return {
            name: [pmu for pmu, its in owners.items() if its & folders]
            for name, folders in (self._named | {"": self._chosen}).items()
        }

    def hold(self, present: Mapping[Any, Pmu]) -> None:
        """Notes, once, which devices were meant: their names and folders may pass to others."""
        if self._held is None:
            kept = {key: pmu for key, pmu in present.items() if self.keeps(pmu)}
            serials = {pmu.labels.get("serial", "") for pmu in kept.values()}
            self._held = set(kept), serials - {""}

    def follow(self, present: Mapping[Any, Pmu]) -> None:
        """Keeps to the devices that `hold` noted, now that the devices have changed."""
        assert self._held is not None
        keys, serials = self._held
        now = DriveChoice(self._host, ())
        self._all, self._serials, self._chosen = now._all, now._serials, set()
        self._kept = {
            pmu: True
            for key, pmu in present.items()
            if key in keys or pmu.labels.get("serial") in serials
        }

    def _find(self, name: str) -> list[Path]:
        # A bare word is a serial or a device's name before it is a file in the current folder.
        found = [] if "/" in name else self._by_serial(name) or self._by_kernel_name(name)
        if found:
            return found
        try:
            status = os.stat(name)
        except (OSError, ValueError) as error:
            if "/" not in name:
                known = ", ".join(sorted(set(self._serials.values()))[:8])
                raise TargetError(
                    f"no drive has the serial or name '{name}'",
                    f"{_WAYS}; the serials are {known}" if known else _WAYS,
                ) from None
            cause = error.strerror if isinstance(error, OSError) else "not a path"
            raise TargetError(f"cannot use '{name}': {cause}", _WAYS) from None
        if found := list(self._by_file(name, status, set())):
            if stat.S_ISDIR(status.st_mode):
                self.folders.append(name)
            return found
        raise TargetError(f"'{name}' is not on a drive of this machine", _WAYS)

    def _by_serial(self, serial: str) -> list[Path]:
        return [
            drive
            for drive, folders in self._folders.items()
            if any(self._serials.get(folder, "").lower() == serial.lower() for folder in folders)
            and serial
        ]

    def _by_kernel_name(self, name: str) -> list[Path]:
        if name in ("", ".", ".."):
            return []
        for kind in ("class/block", "block"):
            if os.path.isdir(self._host.sys / kind / name):
                return list(self._by_block(self._host.sys / kind / name, set()))
        controller = self._host.sys / "class/nvme" / name
        return self._by_character(controller) if os.path.isdir(controller) else []

    def _by_character(self, folder: Path) -> list[Path]:
        """The drive of a controller's node, or of a node below it."""
        path = _real(folder)
        device = next((each for each in (path, *path.parents) if each in self._all), None)
        return [drive for drive, folders in self._folders.items() if device in folders]

    def _by_file(self, name: str, status: os.stat_result, seen: set[Path]) -> Iterator[Path]:
        if stat.S_ISCHR(status.st_mode):
            yield from self._by_character(self._numbered("char", status.st_rdev))
            return
        number = status.st_rdev if stat.S_ISBLK(status.st_mode) else status.st_dev
        if (folder := self._numbered("block", number)).exists():
            yield from self._by_block(folder, seen)
            return
        # btrfs and overlays have numbers of their own, and name what they rest on when mounted.
        for source in _mount_sources(self._host, os.path.realpath(name)):
            if Path(source) not in seen:
                seen.add(Path(source))
                yield from self._by_path(source, seen)

    def _by_path(self, name: str, seen: set[Path]) -> Iterator[Path]:
        try:
            status = os.stat(name)
        except OSError:
            return
        yield from self._by_file(name, status, seen)

    def _numbered(self, kind: str, number: int) -> Path:
        return self._host.sys / f"dev/{kind}/{os.major(number)}:{os.minor(number)}"

    def _by_block(self, link: Path, seen: set[Path]) -> Iterator[Path]:
        """The disk that a block device is or is part of, and every disk beneath that."""
        folder = _real(link)
        if folder in seen:
            return
        seen.add(folder)
        disk = folder.parent if (folder / "partition").exists() else folder
        yield disk
        beneath = [*_children(disk / "slaves"), *_children(disk / "multipath")]
        for members in self._host.sys.glob("fs/btrfs/*/devices"):
            if (members / folder.name).exists():
                beneath += _children(members)
        for lower in beneath:
            yield from self._by_block(lower, seen)
        if backing := read_text(disk / "loop/backing_file"):
            yield from self._by_path(backing, seen)


def _physical(found: dict[Path, set[Path]], controllers: list[Path]) -> list[set[Path]]:
    """The drives among these, each as all its folders. Volumes count only if there is no drive."""
    drives: list[set[Path]] = []
    for disk, folders in found.items():
        if len(folders) > 1 or disk in controllers:
            joined = folders.union(*(drive for drive in drives if drive & folders))
            drives = [*(drive for drive in drives if not drive & folders), joined]
    return drives or [set(found)]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _children(folder: Path) -> list[Path]:
    return [folder / name for name in list_folder(folder)]


def _mount_sources(host: Host, path: str) -> list[str]:
    """The device, or an overlay's writable folder, of the mount that `path` is in."""
    try:
        lines = (host.proc / "self/mountinfo").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    point, sources = "", []
    for line in lines:
        own, _, system = (part.split() for part in line.partition(" - "))
        if len(own) < 5 or len(system) < 3:
            continue
        here = _unescaped(own[4]).rstrip("/") + "/"
        if f"{path}/".startswith(here) and len(here) >= len(point):
            upper = re.search(r"(?:^|,)upperdir=([^,]+)", system[2])
            point, sources = here, [_unescaped(upper.group(1) if upper else system[1])]
    return [source for source in sources if source.startswith("/")]


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match.group(1), 8)), text)
