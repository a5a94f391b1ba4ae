"""Finds the DRM clients that processes hold, and the processes of a target."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Collection, Iterable

from pmuctl_drm._fdinfo import Client, parse_client

_NODE_FOLDERS = ("/dri", "/accel")
#: What an ended or private process gives. Any other error must not pass for "no client".
_OUT_OF_REACH = (FileNotFoundError, ProcessLookupError, NotADirectoryError, PermissionError)
_GLANCE_SECONDS = 0.5
#: Held while a glance is under way, so that a hung GPU holds one thread only.
_glancing = threading.Lock()


def _contents(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")
    except _OUT_OF_REACH:
        return ""


def numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except _OUT_OF_REACH:
        return []


def is_private(proc: str, pid: int) -> bool:
    """Whether the process's descriptors are hidden from us."""
    try:
        with os.scandir(f"{proc}/{pid}/fd") as entries:
            for entry in entries:
                os.readlink(entry.path)
                break
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def fdinfo_paths(proc: str, pids: Iterable[int], spared: Collection[str]) -> list[str]:
    """Of the descriptors on DRM nodes, less the nodes named in `spared`."""
    paths = []
    for pid in pids:
        for descriptor in numbered(f"{proc}/{pid}/fd"):
            try:
                # Not stat, which waits on the file's own file system.
                folder, _, node = os.readlink(f"{proc}/{pid}/fd/{descriptor}").rpartition("/")
            except PermissionError:
                break
            except OSError:
                continue
            if folder.endswith(_NODE_FOLDERS) and node not in spared:
                paths.append(f"{proc}/{pid}/fdinfo/{descriptor}")
    return paths


def read_clients(paths: Iterable[str]) -> list[Client]:
    return [client for path in paths if (client := parse_client(_contents(path)))]


def glance_at_clients(paths: list[str]) -> list[Client]:
    """Those that answer at once. A driver writes each fdinfo, so a hung GPU can block the read."""
    clients: list[Client] = []

    def read() -> None:
        try:
            for path in paths:
                with contextlib.suppress(OSError):
                    clients.extend(read_clients([path]))
        finally:
            _glancing.release()

    if paths and _glancing.acquire(timeout=_GLANCE_SECONDS / 10):
        reader = threading.Thread(target=read, name="pmuctl", daemon=True)
        reader.start()
        reader.join(_GLANCE_SECONDS)
    return clients.copy()


class Descendants:
    """Some processes and theirs. One that was seen stays, also when init adopts it."""

    def __init__(self, proc: str, roots: Iterable[int]) -> None:
        self._proc = proc
        self._has_lists = os.path.exists(f"{proc}/thread-self/children")
        #: Each member's start time, which tells it from a later process with its number.
        #: It is empty for a root that procfs has not shown yet.
        self._members = {pid: self._started(pid) for pid in roots}

    def _stat(self, pid: int) -> list[str]:
        return _contents(f"{self._proc}/{pid}/stat").rpartition(")")[2].split()

    def _started(self, pid: int) -> list[str]:
        return self._stat(pid)[19:20]

    def find(self, *, inherit: bool) -> list[int]:
        now = {pid: self._started(pid) for pid in self._members}
        members = {
            pid: now[pid] for pid, before in self._members.items() if before in (now[pid], [])
        }
        if inherit:
            by_parent = None if self._has_lists else self._by_parent()
            waiting = list(members)
            for pid in waiting:
                children = self._children(pid) if by_parent is None else by_parent.get(pid, [])
                for child in children:
                    if child not in members and (started := self._started(child)):
                        members[child] = started
                        waiting.append(child)
        self._members = members
        return list(members)

    def _children(self, pid: int) -> list[int]:
        tasks = f"{self._proc}/{pid}/task"
        lists = (_contents(f"{tasks}/{thread}/children") for thread in numbered(tasks))
        return [int(child) for listed in lists for child in listed.split()]

    def _by_parent(self) -> dict[int, list[int]]:
        """For a kernel without CONFIG_PROC_CHILDREN."""
        found: dict[int, list[int]] = {}
        for pid in numbered(self._proc):
            for parent in filter(str.isdecimal, self._stat(pid)[1:2]):
                found.setdefault(int(parent), []).append(pid)
        return found
