"""Tracepoints, whose configs are in tracefs."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from pathlib import Path

from pmuctl import Event, EventError, Host, Missing, run_as_root
from pmuctl_kernel_pe._generic import TRACEPOINT


class Tracefs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._usual = host.sys / "kernel/tracing"
        self._found: Path | None = None
        self._listings: dict[str, list[str]] = {}

    def _mount_points(self) -> list[Path]:
        points = [self._usual, self._host.sys / "kernel/debug/tracing"]
        try:
            mounts = os.fsdecode((self._host.proc / "mounts").read_bytes())
        except OSError:
            return points
        rows = (line.split() for line in mounts.splitlines())
        return points + [Path(row[1]) for row in rows if row[2:3] == ["tracefs"]]

    def _events(self) -> Path | Missing:
        """The `events` folder, or why there is none. It may be mounted later."""
        if self._found:
            return self._found
        forbidden = None
        for point in self._mount_points():
            try:
                os.listdir(point / "events")
            except PermissionError:
                forbidden = forbidden or point
            except OSError:
                continue
            else:
                self._found = point / "events"
                return self._found
        if forbidden:
            return _forbidden(forbidden)
        return Missing(
            "tracepoints need tracefs, which is not mounted",
            "bind the host's into a container, or else "
            f"mount it: sudo mount -t tracefs nodev {self._usual}",
        )

    def _matching(self, folder: str, pattern: str) -> list[str]:
        """Names come from a listing, so that no pattern leads out of tracefs."""
        if folder not in self._listings:
            try:
                self._listings[folder] = os.listdir(folder)
            except (FileNotFoundError, NotADirectoryError):
                return []
        listing = self._listings[folder]
        if pattern in listing:
            return [pattern]
        return [name for name in listing if fnmatchcase(name, pattern)]

    def find(self, system: str, name: str) -> list[Event]:
        """The tracepoints that match two globs, in the folders' own order as in perf."""
        root = self._events()
        if isinstance(root, Missing):
            raise EventError(root.reason, root.remedy, position=0)
        try:
            return [
                _event(f"{folder}:{tracepoint}", config)
                for folder in self._matching(str(root), system)
                for tracepoint in self._matching(f"{root}/{folder}", name)
                if (config := _read_id(f"{root}/{folder}/{tracepoint}/id")) is not None
            ]
        except PermissionError:
            why = _forbidden(root.parent)
            raise EventError(why.reason, why.remedy, position=0) from None

    def catalogue(self, explain: bool) -> list[Event]:
        """Every tracepoint. If none can be read, `explain` gives one entry that says why."""
        try:
            return sorted(self.find("*", "*"), key=lambda event: event.name)
        except EventError as error:
            return [_event("*:*", 0, Missing(error.reason, error.remedy))] if explain else []


def _event(name: str, config: int, missing: Missing | None = None) -> Event:
    return Event(
        name,
        type=TRACEPOINT,
        config=config,
        topic="tracepoint",
        category="tracepoint",
        missing=missing,
    )


def _read_id(path: str) -> int | None:
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.read(16).strip()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return int(text) if text.isdigit() else None


def _forbidden(point: Path) -> Missing:
    return Missing(
        f"no permission to read the tracepoints in {point}",
        f"have it remounted with mode=750,gid={os.getgid()}, or {run_as_root()}",
    )
