"""One CPU's ring buffer, which all events on that CPU write to."""

from __future__ import annotations

import errno
import mmap
import os
import time
from collections.abc import Callable
from contextlib import ExitStack

from pmuctl import NotCountedError
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._attr import DUMMY, Attr
from pmuctl_kernel_pe._sample.parse import TRAILER_TYPE
from pmuctl_kernel_pe._syscalls import Kernel

# Bits of `Attr.flags`.
_WATERMARK = 1 << 14
_MMAP_DATA = 1 << 17
_SAMPLE_ID_ALL = 1 << 18
_USE_CLOCKID = 1 << 25

# Of the first page's 64-bit words.
_HEAD, _TAIL = 1024 // 8, 1032 // 8
# A 32-bit kernel's positions wrap here, and a 32-bit program loads only this much at once.
_POSITION_MASK = (1 << 32) - 1


def for_ring(attr: Attr) -> Attr:
    """The events of a ring, and of a group, must share a clock. sample_id_all dates each record."""
    attr = attr._replace(clockid=time.CLOCK_MONOTONIC, sample_type=attr.sample_type | TRAILER_TYPE)
    return attr.having(_USE_CLOCKID | _SAMPLE_ID_ALL)


class Pages:
    """The reader's side of the protocol, on a control page followed by 2ⁿ bytes of data.

    `fence` must be a full memory barrier.
    """

    def __init__(self, memory: mmap.mmap, fence: Callable[[], object]) -> None:
        self._memory = memory
        self._fence = fence
        self._words = memoryview(memory).cast("Q")
        self.size = len(memory) - mmap.PAGESIZE
        #: Whether it was ever so full that the kernel may have dropped a record.
        self.was_crowded = False

    def backlog(self) -> int:
        return (self._words[_HEAD] - self._words[_TAIL]) & _POSITION_MASK

    def take(self) -> bytes:
        """The bytes written since the last call, which are whole records, in one piece."""
        head, tail = self._words[_HEAD], self._words[_TAIL]
        length = (head - tail) & _POSITION_MASK
        if not length:
            return b""
        if length > self.size:
            raise NotCountedError("the kernel wrote over records that had not been read")
        self._fence()  # or the data could be loaded before the head that covers it
        start = mmap.PAGESIZE + tail % self.size
        data = self._memory[start : start + length]
        data += self._memory[mmap.PAGESIZE : mmap.PAGESIZE + length - len(data)]
        self._fence()  # or the kernel could reuse the space before it has been copied
        self._words[_TAIL] = head
        self.was_crowded |= length + self.backlog() > self.size // 2
        return data

    def close(self) -> None:
        self._words.release()
        self._memory.close()


class Ring:
    """It belongs to an idle event on our own process, and so outlives every sampled thread."""

    def __init__(self, kernel: Kernel, cpu: int, size: int, cleanup: ExitStack) -> None:
        self._kernel = kernel
        self.cpu = cpu
        #: The backlog at which `descriptor` becomes readable.
        self.watermark = size // 4
        owner = for_ring(DUMMY)._replace(wakeup_events=self.watermark)
        self.descriptor = kernel.open(owner.having(_attr.DISABLED | _WATERMARK), os.getpid(), cpu)
        cleanup.callback(kernel.close, self.descriptor)
        self.pages = Pages(self._map(size), kernel.memory_barrier(self.descriptor))
        cleanup.callback(self.pages.close)

    def _map(self, size: int) -> mmap.mmap:
        try:
            return self._kernel.map(self.descriptor, size)
        except OSError as error:
            what = f"a buffer of {size >> 10} KiB for each CPU"
            if error.errno == errno.EPERM:
                raise NotCountedError(
                    f"{what} is more memory than you may lock",
                    "ask for less with -m, or raise ulimit -l or kernel.perf_event_mlock_kb",
                ) from None
            if error.errno == errno.ENOMEM:
                reason = f"the kernel has no room for {what}"
                raise NotCountedError(reason, "ask for less with -m") from None
            raise

    def attach(self, descriptor: int) -> None:
        """Sends an event's records here."""
        self._kernel.set_output(descriptor, self.descriptor)

    def prompt(self) -> bool:
        """Has the kernel report what it dropped last, and says whether that worked.

        It reports a loss only ahead of the next record that fits. So cause one, on the ring's CPU.
        """
        try:
            with ExitStack() as undo:
                self._kernel.move_to_cpu(self.cpu, undo)
                watcher = self._kernel.open(for_ring(DUMMY).having(_MMAP_DATA), 0, self.cpu)
                undo.callback(self._kernel.close, watcher)
                self.attach(watcher)
                self._kernel.cause_mmap_record()
        except OSError:
            return False
        return True
