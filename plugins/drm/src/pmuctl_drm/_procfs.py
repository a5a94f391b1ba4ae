"""Finds the DRM clients that processes hold."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Collection, Iterable

from pmuctl_drm._fdinfo import Client, parse_client

_NODE_FOLDERS = ("/dri", "/accel")
#: What an ended or private process gives. Any other error must not pass for "no client".
_OUT_OF_REACH = (FileNotFoundError, ProcessLookupError, NotADirectoryError, PermissionError)
_TIMEOUT_SECONDS = 0.5
#: Held by the thread that reads under a timeout, so that a hung GPU blocks only one thread.
_reading = threading.Lock()


def _contents(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")
    except _OUT_OF_REACH:
        return ""


def numeric_entries(folder: str) -> list[int]:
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


def fdinfo_paths(proc: str, pids: Iterable[int], skipped_nodes: Collection[str]) -> list[str]:
    """The fdinfo file of each descriptor that these processes have on a DRM node."""
    paths = []
    for pid in pids:
        for descriptor in numeric_entries(f"{proc}/{pid}/fd"):
            try:
                # Not stat, which waits on the file's own file system.
                folder, _, node = os.readlink(f"{proc}/{pid}/fd/{descriptor}").rpartition("/")
            except PermissionError:
                break
            except OSError:
                continue
            if folder.endswith(_NODE_FOLDERS) and node not in skipped_nodes:
                paths.append(f"{proc}/{pid}/fdinfo/{descriptor}")
    return paths


def read_clients(paths: Iterable[str]) -> list[Client]:
    return [client for path in paths if (client := parse_client(_contents(path)))]


def read_responsive_clients(paths: list[str]) -> list[Client]:
    """Reads under a timeout: the driver writes each fdinfo, so a hung GPU can block the read."""
    clients: list[Client] = []

    def read() -> None:
        try:
            for path in paths:
                with contextlib.suppress(OSError):
                    clients.extend(read_clients([path]))
        finally:
            _reading.release()

    if paths and _reading.acquire(timeout=_TIMEOUT_SECONDS / 10):
        reader = threading.Thread(target=read, name="pmuctl", daemon=True)
        reader.start()
        reader.join(_TIMEOUT_SECONDS)
    return clients.copy()
