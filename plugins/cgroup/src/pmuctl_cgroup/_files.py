"""Reads a cgroup's files. Each stays open, so a later cgroup of the same name is not mixed in."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pmuctl import Host, Missing, Reset, list_folder

#: One file's values by key. A file of one number has it under "".
Values = Mapping[str, "int | Reset"]
#: Raises OSError, or ValueError if the contents are malformed.
Reader = Callable[[], Values]

THROTTLING = ("throttled_usec", "nr_throttled")
_IO_KEYS = ("rbytes", "wbytes", "dbytes", "rios", "wios")
_FELL = Missing("one of the disks' counts went down")


def open_file(path: Path, cleanup: ExitStack, flags: int = os.O_RDONLY) -> int:
    descriptor = os.open(path, flags)
    cleanup.callback(os.close, descriptor)
    return descriptor


def contents(descriptor: int) -> str:
    """A long file comes a page at a time."""
    data = os.pread(descriptor, 65536, 0)
    while len(data) > 2048 and (more := os.pread(descriptor, 65536, len(data))):
        data += more
    return data.decode(errors="replace")


def why_unread(name: str, error: Exception) -> Missing:
    if not isinstance(error, OSError):
        return Missing(f"{name} does not hold the numbers that it should")
    if error.errno == errno.ENODEV:
        return Missing("the cgroup was removed, or lost its controller")
    return Missing(f"{name} could not be read ({error.strerror})")


def parse_keyed(text: str) -> dict[str, int]:
    """Lines of a key and a number, or one number."""
    if len(words := text.split()) == 1:
        return {"": int(words[0])}
    return {key: int(number) for key, number in zip(words[::2], words[1::2], strict=True)}


def parse_nested(text: str, keys: Sequence[str]) -> dict[str, dict[str, int]]:
    """By each line's first word: those of its `key=number` that have these keys."""
    found = {}
    for words in filter(None, map(str.split, text.splitlines())):
        # The kernel may run a device without counts into the next one's line.
        first = [word for word in words if "=" not in word][-1:] or words
        pairs = (word.partition("=") for word in words)
        found[first[0]] = {key: int(number) for key, _, number in pairs if key in keys}
    return found


def keyed(descriptor: int) -> Reader:
    return lambda: parse_keyed(contents(descriptor))


def pressure(descriptor: int) -> Reader:
    def read() -> Values:
        lines = parse_nested(contents(descriptor), ["total"])
        return {kind: line["total"] for kind, line in lines.items() if line}

    return read


def throttling(descriptors: Sequence[int]) -> Reader:
    """Given the `cpu.stat` of a cgroup and of its ancestors. Only one with a quota counts."""

    def read() -> Values:
        levels = [parse_keyed(contents(descriptor)) for descriptor in descriptors]
        return {key: sum(level.get(key, 0) for level in levels) for key in THROTTLING}

    return read


class DiskTotals:
    """`io.stat`, added up over the disks at the bottom: a volume's bytes show on its disks too."""

    def __init__(self, host: Host, descriptor: int) -> None:
        self._host, self._descriptor = host, descriptor
        self._is_counted: dict[str, bool] = {}
        #: A disk that is removed keeps its last counts.
        self._last: dict[str, dict[str, int]] = {}

    def read(self) -> Values:
        fell = False
        for device, counts in parse_nested(contents(self._descriptor), _IO_KEYS).items():
            if device not in self._is_counted:
                self._is_counted[device] = self._is_at_bottom(device)
            if self._is_counted[device]:
                before = self._last.get(device, {})
                fell = fell or any(counts.get(key, 0) < old for key, old in before.items())
                self._last[device] = counts
        totals = {key: sum(each.get(key, 0) for each in self._last.values()) for key in _IO_KEYS}
        return {key: Reset(total, _FELL) for key, total in totals.items()} if fell else totals

    def _is_at_bottom(self, device: str) -> bool:
        # "(unknown)" is a hidden path of an NVMe disk, which has its own line.
        if ":" not in device:
            return False
        folder = os.path.realpath(f"{self._host.sys}/dev/block/{device}")
        is_no_disk = os.path.basename(folder).startswith(("loop", "zram", "ram", "dm-", "md"))
        return not (is_no_disk or list_folder(f"{folder}/slaves"))
