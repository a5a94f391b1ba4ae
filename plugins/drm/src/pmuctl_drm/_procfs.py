"""Finds the DRM clients that processes hold."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import threading
from collections.abc import Iterable
from typing import NamedTuple

from pmuctl_drm._fdinfo import Client, parse_client

NODE = re.compile(r"(card|renderD|accel)[0-9]+")
#: ROCm's node, whose work no fdinfo records.
KFD = "kfd"
_DRM_MAJOR, _ACCEL_MAJOR, _FIRST_RENDER_MINOR = 226, 261, 128
_NODE_FOLDERS = ("/dri", "/accel", "/dev")
_LIKE_A_NODE = re.compile(r"(card|render|accel|dri|gpu|npu|kfd)[\w-]*")
_NO_GPU = ("/dev/null", "/dev/pts/", "/dev/tty", "/dev/shm/", "/dev/urandom", "/dev/zero")
#: What an ended or private process gives. Any other error must not pass for "no client".
_ENDED = (FileNotFoundError, ProcessLookupError, NotADirectoryError)
_OUT_OF_REACH = (*_ENDED, PermissionError)
_TIMEOUT_SECONDS = 0.5
#: Held by the thread that reads under a timeout, so that a hung GPU blocks only one thread.
_reading = threading.Lock()


class Descriptor(NamedTuple):
    process: str
    number: str
    target: str
    #: The kernel's name for its node. Empty if only fdinfo can tell whether it is a GPU's.
    node: str

    def text(self) -> str:
        """Its fdinfo, which the driver writes anew for each read."""
        try:
            with open(f"{self.process}/fdinfo/{self.number}", "rb", buffering=0) as file:
                return file.readall().decode(errors="replace")
        except _OUT_OF_REACH:
            return ""

    def is_open(self) -> bool:
        try:
            return os.readlink(f"{self.process}/fd/{self.number}") == self.target
        except _OUT_OF_REACH:
            return False


def process_ids(proc: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(proc) if name.isdecimal()]
    except _OUT_OF_REACH:
        return []


def find_descriptors(proc: str, pids: Iterable[int]) -> tuple[list[Descriptor], list[int]]:
    """Those that may be on a GPU, and the processes whose descriptors are hidden from us."""
    found: list[Descriptor] = []
    private = []
    for pid in pids:
        try:
            _search_process(f"{proc}/{pid}", found)
        except PermissionError:
            private.append(pid)
        except _ENDED:
            pass
    return found, private


def _search_process(process: str, found: list[Descriptor]) -> None:
    folder = os.open(f"{process}/fd", os.O_RDONLY | os.O_DIRECTORY)
    try:
        for number in os.listdir(folder):
            try:
                target = os.readlink(number, dir_fd=folder)
            except PermissionError:
                raise
            except OSError:
                continue
            if "/" in target and (node := _node(target, number, folder)) is not None:
                found.append(Descriptor(process, number, target, node))
    finally:
        os.close(folder)


def _node(target: str, number: str, folder: int) -> str | None:
    parent, _, name = target.removesuffix(" (deleted)").rpartition("/")
    if not target.startswith("/dev/"):
        # No stat here: it would wait on the file's own file system, such as a dead NFS server.
        if not (parent.endswith(_NODE_FOLDERS) or _LIKE_A_NODE.fullmatch(name)):
            return None
    elif target.startswith(_NO_GPU):
        return None
    elif name != KFD:
        # A container may give a node any name, even another node's.
        with contextlib.suppress(OSError):
            return _node_by_number(os.stat(number, dir_fd=folder))
    is_named = parent.endswith(_NODE_FOLDERS) and (name == KFD or NODE.fullmatch(name))
    return name if is_named else ""


def _node_by_number(status: os.stat_result) -> str | None:
    major, minor = os.major(status.st_rdev), os.minor(status.st_rdev)
    if not stat.S_ISCHR(status.st_mode) or major not in (_DRM_MAJOR, _ACCEL_MAJOR):
        return None
    if major == _ACCEL_MAJOR:
        return f"accel{minor}"
    return f"card{minor}" if minor < _FIRST_RENDER_MINOR else f"renderD{minor}"


def read_responsive_clients(descriptors: list[Descriptor]) -> list[Client]:
    """Reads under a timeout: the driver writes each fdinfo, so a hung GPU can block the read."""
    clients: list[Client] = []

    def read() -> None:
        try:
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    if client := parse_client(descriptor.text()):
                        clients.append(client)
        finally:
            _reading.release()

    if descriptors and _reading.acquire(timeout=_TIMEOUT_SECONDS / 10):
        reader = threading.Thread(target=read, name="pmuctl", daemon=True)
        reader.start()
        reader.join(_TIMEOUT_SECONDS)
    return clients.copy()
