"""Changes to the hierarchy, and their undoing. Several pmuctl may make them in one cgroup at once.

A command's cgroup is a child of the one that it was in, its base, so every limit still holds. A
cgroup that has processes cannot give its children a controller. So the base's processes move to a
second child, until the last command's cgroup there is gone.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from pmuctl import list_folder, read_text
from pmuctl_cgroup._paths import controllers_in, is_real_root, processes_in

PREFIX = "pmuctl-"
OTHERS = "pmuctl-others"
#: The files in which a limit would be lost with its controller.
_LIMITS = {
    "memory": ("memory.max", "memory.high", "memory.swap.max", "memory.min", "memory.low"),
    "io": ("io.max", "io.latency"),
}
#: Processes fork while they are moved, and one that exits holds its cgroup for a moment.
_TRIES, _PAUSE = 100, 0.01


def base_of(folder: Path) -> Path:
    return folder.parent if folder.name == OTHERS else folder


@contextlib.contextmanager
def locked(base: Path) -> Iterator[None]:
    """Any user can hold the lock, so after a while we go on without it."""
    descriptor = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for _ in range(3 * _TRIES):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(_PAUSE)
        yield
    finally:
        os.close(descriptor)


def write(file: Path, text: str) -> None:
    descriptor = os.open(file, os.O_WRONLY)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def _move_all(source: Path, destination: Path) -> None:
    for pid in filter(None, processes_in(source)):  # 0 would mean ourselves
        with contextlib.suppress(ProcessLookupError):
            write(destination / "cgroup.procs", str(pid))


def is_enabled(folder: Path, controller: str) -> bool:
    return controller in controllers_in(folder / "cgroup.subtree_control")


def enable_in_base(base: Path, controller: str) -> None:
    """Raises OSError."""
    for tries_left in reversed(range(_TRIES)):
        if not is_real_root(base):
            (base / OTHERS).mkdir(exist_ok=True)
            _move_all(base, base / OTHERS)
        try:
            return write(base / "cgroup.subtree_control", f"+{controller}")
        except OSError as error:
            if error.errno != errno.EBUSY or 0 in processes_in(base) or not tries_left:
                raise
        time.sleep(_PAUSE)
    return None


def undo(leaf: Path, enabled: Sequence[tuple[Path, str]]) -> None:
    """Removes a command's cgroup. What still runs there goes on in the base. `enabled` has the
    controllers that were off in the cgroups above it, from the top. It may be called twice."""
    base, others = leaf.parent, leaf.parent / OTHERS
    with contextlib.suppress(OSError), locked(base):
        _remove(leaf, others if others.is_dir() else base)
        if others.is_dir() and not _has_commands(base):
            for controller in _LIMITS:
                _disable(base, controller)
            _remove(others, base)
        for folder, controller in reversed(enabled):
            if not (_has_commands(folder) or _has_limits(folder, controller)):
                _disable(folder, controller)


def _remove(folder: Path, destination: Path) -> None:
    for _ in range(_TRIES):
        for each, _, _ in os.walk(folder, topdown=False):
            with contextlib.suppress(OSError):
                _move_all(Path(each), destination)
                os.rmdir(each)
        if not folder.exists():
            return
        time.sleep(_PAUSE)


def _has_commands(folder: Path) -> bool:
    return any(
        name.startswith(PREFIX) and name[len(PREFIX) :].isdecimal() for name in list_folder(folder)
    )


def _has_limits(folder: Path, controller: str) -> bool:
    """Someone may have come to use the controller meanwhile."""
    files = (folder / child / name for child in list_folder(folder) for name in _LIMITS[controller])
    return any(read_text(file) not in (None, "", "max", "0") for file in files)


def _disable(folder: Path, controller: str) -> None:
    with contextlib.suppress(OSError):  # as when a cgroup below passes it on
        if is_enabled(folder, controller):
            write(folder / "cgroup.subtree_control", f"-{controller}")
