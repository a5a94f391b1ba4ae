"""What procfs says of one process, and who its children are."""

from __future__ import annotations

import os
import signal
from typing import NamedTuple

_PF_EXITING = 4
_SIGCHLD_BIT = 1 << (signal.SIGCHLD - 1)


class Process(NamedTuple):
    #: Bytes read and written, also by the children it has waited for; None if we may not know.
    moved: tuple[int, int] | None
    parent: int
    #: Tells it from a later process with the same number.
    started: int
    #: From then on, only root may read its bytes.
    exited: bool
    #: With SIGCHLD ignored, its children vanish without adding to its bytes.
    discards_children: bool


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _stat_fields(folder: str) -> list[bytes]:
    """Those of proc_pid_stat(5) after the name, which may hold spaces and brackets."""
    return _contents(f"{folder}/stat").rpartition(b")")[2].split()


def read_bytes(folder: str) -> tuple[int, int] | None:
    words = _contents(f"{folder}/io").split()
    named = dict(zip(words[::2], words[1::2], strict=False))
    try:
        return int(named[b"read_bytes:"]), int(named[b"write_bytes:"])
    except (KeyError, ValueError):
        return None


def read_process(folder: str) -> Process | None:
    """None if there is none, or its parent is reaping it just now."""
    moved, fields = read_bytes(folder), _stat_fields(folder)
    try:
        discards = bool(int(fields[30]) & _SIGCHLD_BIT)
        exited = bool(int(fields[6]) & _PF_EXITING)
        process = Process(moved, int(fields[1]), int(fields[19]), exited, discards)
    except (IndexError, ValueError):
        return None
    return None if fields[0] == b"X" else process


class Family:
    def __init__(self, proc: str) -> None:
        self._proc = proc
        self._has_lists = os.path.exists(f"{proc}/thread-self/children")
        self._by_parent: dict[bytes, list[int]] | None = None

    def refresh(self) -> None:
        self._by_parent = None

    def children(self, pid: int) -> list[int]:
        if self._has_lists:
            tasks = f"{self._proc}/{pid}/task"
            lists = (_contents(f"{tasks}/{thread}/children") for thread in _numbered(tasks))
            return [int(child) for listed in lists for child in listed.split()]
        # A kernel without CONFIG_PROC_CHILDREN: ask every process for its parent, once a read.
        if self._by_parent is None:
            self._by_parent = {}
            for other in _numbered(self._proc):
                for parent in _stat_fields(f"{self._proc}/{other}")[1:2]:
                    self._by_parent.setdefault(parent, []).append(other)
        return self._by_parent.get(b"%d" % pid, [])
