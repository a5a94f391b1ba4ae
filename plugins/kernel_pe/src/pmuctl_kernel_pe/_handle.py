"""Reads the open groups of one CPU or thread."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

from pmuctl import DeviceLost, Missing, Reading
from pmuctl_kernel_pe._syscalls import Kernel

if TYPE_CHECKING:
    from pmuctl_kernel_pe._review import Review

_HEADER = 3  # members, time enabled, time running

PINNED_STOPPED = Missing(
    "the kernel could not keep this pinned event on a counter, and stopped it",
    "pin fewer events, or leave out :D",
)
_GROUP_KEPT_CHANGING = Missing(
    "the measured tasks kept starting and ending while their group was read"
)


def read_retrying(kernel: Kernel, leader: int, size: int, timeout: float) -> bytes | None:
    """Reads a group, retrying on ECHILD for up to `timeout` seconds.

    That happens while some task has only part of the group: briefly, during a fork or an exit.
    """
    pause, waited = 20e-6, 0.0
    while True:
        try:
            return kernel.read(leader, size)
        except ChildProcessError:
            if waited >= timeout:
                return None
        time.sleep(pause)
        waited += pause
        pause = min(pause * 2, 0.005)


def read_size(members: int) -> int:
    return 8 * (_HEADER + members)


def _unpacker(members: Sequence[int]) -> Callable[[bytes], tuple[int, ...]]:
    """Gives the header and these members' values."""
    unpack = struct.Struct(f"{_HEADER + max(members) + 1}Q").unpack_from
    if list(members) == list(range(len(members))):
        return unpack
    pick = itemgetter(*range(_HEADER), *(_HEADER + member for member in members))
    return lambda data: pick(unpack(data))


def offline(cpu: int) -> DeviceLost:
    return DeviceLost(f"CPU {cpu} went offline")


class Handle:
    """The handle of `read`. Each group is its leader, its size, and each event's member."""

    def __init__(
        self,
        kernel: Kernel,
        cpu: int | None,
        groups: Sequence[tuple[int, int, Sequence[int]]],
        review: Review | None = None,
    ) -> None:
        self.review = review
        self._kernel = kernel
        self._cpu = cpu
        self._groups = [
            (leader, read_size(size), _unpacker(members), len(members))
            for leader, size, members in groups
        ]

    def read(self) -> list[Reading]:
        read = self._kernel.read
        readings: list[Reading] = []
        data: bytes | None
        review = self.review
        is_plain = review is None or review.is_settled
        for leader, size, unpack, events in self._groups:
            try:
                data = read(leader, size)
            except ChildProcessError:
                data = read_retrying(self._kernel, leader, size, timeout=0.5)
            if data and len(data) == size:
                fields = unpack(data)
                readings.append((fields[_HEADER:], fields[1], fields[2]))
                if fields[1] != fields[2]:
                    is_plain = False
            else:
                readings += [self._fault(data)] * events
        return readings if is_plain or review is None or not readings else review.marked(readings)

    def _fault(self, data: bytes | None) -> Missing:
        if data is None:
            return _GROUP_KEPT_CHANGING
        if not data:
            return self.review.stopped(PINNED_STOPPED) if self.review else PINNED_STOPPED
        # The kernel breaks a CPU's groups up when it goes offline, and never revives them.
        if self._cpu is not None:
            raise offline(self._cpu)
        return Missing("the kernel broke this event's group up, as when its PMU is removed")
