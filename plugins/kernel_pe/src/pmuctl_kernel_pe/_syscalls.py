"""The boundary to the kernel: the calls that open, control, map and read perf events.

Only the direct readers, which must be fast, and the waits for a descriptor call it themselves.
"""

from __future__ import annotations

import errno
import fcntl  # not on first use: by then the events may have taken the last descriptor
import os
import struct
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from pmuctl import Target, TargetError

if TYPE_CHECKING:
    import mmap

    from pmuctl_kernel_pe._attr import Attr

FORBIDDEN = (errno.EACCES, errno.EPERM)
#: Refusals that say nothing about the event, and may be over at the next attempt.
PASSING = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EBUSY, errno.EINTR, errno.EAGAIN)

_PID_CGROUP = 1 << 2
_FD_CLOEXEC = 1 << 3

# perf_event_open's number for 32-bit and for 64-bit programs, by the start of `uname -m`.
_NUMBERS = {
    ("x86_64", "i386", "i486", "i586", "i686"): (336, 298),
    ("aarch64", "arm"): (364, 241),
    ("riscv", "loongarch"): (241, 241),
    ("ppc",): (319, 319),
    ("s390",): (331, 331),
    ("mips",): (4333, 5292),
    ("sparc",): (327, 327),
}
# ABIs with 32-bit pointers and 64-bit registers have their own, by the end of the target triplet.
_NUMBERS_BY_ABI = {"x32": 1 << 30 | 298, "abin32": 6296}

POINTER_SIZE = struct.calcsize("P")
_MACHINE = os.uname().machine
IS_X86 = _MACHINE in next(iter(_NUMBERS))


def ioctl_directions(machine: str) -> tuple[int, int]:
    """The bits of an ioctl that has no data, and of one that writes."""
    return (1 << 29, 4 << 29) if machine.startswith(("ppc", "mips", "sparc")) else (0, 1 << 30)


def call_number(machine: str, pointer_size: int, triplet: str) -> int:
    for abi, number in _NUMBERS_BY_ABI.items():
        if triplet.endswith(abi):
            return number
    for machines, numbers in _NUMBERS.items():
        if machine.startswith(machines):
            return numbers[pointer_size == 8]
    raise OSError(errno.ENOSYS, f"no system call number is known for {machine}")


_NO_DATA, _WRITES = ioctl_directions(_MACHINE)
_ENABLE, _DISABLE, _SET_OUTPUT = _NO_DATA | 0x2400, _NO_DATA | 0x2401, _NO_DATA | 0x2405
_SET_FILTER = _WRITES | POINTER_SIZE << 16 | 0x2406


@cache
def _perf_event_open() -> Callable[[bytes, int, int, int, int], int]:
    import ctypes

    number = call_number(_MACHINE, POINTER_SIZE, getattr(sys.implementation, "_multiarch", ""))
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    syscall.restype = ctypes.c_long
    syscall.argtypes = [ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4]

    def call(attr: bytes, pid: int, cpu: int, leader: int, flags: int) -> int:
        # A copy, because the kernel writes its own size into an attr that it finds too big.
        writable = ctypes.create_string_buffer(attr, len(attr))
        descriptor: int = syscall(number, writable, pid, cpu, leader, flags)
        if descriptor < 0:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))
        return descriptor

    return call


class Location:
    """Where events count: the task, CPU or cgroup, as arguments of perf_event_open."""

    def __init__(self, target: Target, cleanup: ExitStack) -> None:
        self.cpu = -1 if target.cpu is None else target.cpu
        self.cgroup = target.cgroup is not None
        self.pid = (target.thread or 0) if target.cpu is None else -1
        if target.cgroup is not None:
            try:
                self.pid = os.open(target.cgroup, os.O_RDONLY | os.O_DIRECTORY)
            except OSError as error:
                reason = f"cannot open the cgroup {target.cgroup}: {error.strerror}"
                raise TargetError(reason) from None
            cleanup.callback(os.close, self.pid)
        self.inherit = target.inherit and target.cpu is None
        self.on_exec = target.start_on_exec and target.cpu is None


class Kernel:
    """The system calls. Each raises OSError. Tests put a stand-in here for hardware they lack."""

    read = staticmethod(os.read)
    close = staticmethod(os.close)

    def open(self, attr: Attr, pid: int, cpu: int, leader: int = -1, cgroup: bool = False) -> int:
        """Opens an event. With `cgroup`, `pid` is a descriptor of the cgroup's folder."""
        flags = _FD_CLOEXEC | (_PID_CGROUP if cgroup else 0)
        return _perf_event_open()(attr.pack(), pid, cpu, leader, flags)

    def enable(self, descriptor: int) -> None:
        fcntl.ioctl(descriptor, _ENABLE, 0)

    def disable(self, descriptor: int) -> None:
        fcntl.ioctl(descriptor, _DISABLE, 0)

    def set_filter(self, descriptor: int, text: str) -> None:
        fcntl.ioctl(descriptor, _SET_FILTER, bytearray(os.fsencode(text) + b"\0"))

    def set_output(self, descriptor: int, ring: int) -> None:
        """Sends an event's records to the buffer of the event `ring`."""
        fcntl.ioctl(descriptor, _SET_OUTPUT, ring)

    def map(self, descriptor: int, size: int) -> mmap.mmap:
        """Maps an event's control page, followed by `size` bytes for its records."""
        import mmap

        return mmap.mmap(descriptor, mmap.PAGESIZE + size)

    def memory_barrier(self, descriptor: int) -> Callable[[], object]:
        """A function that is a full barrier, which Python lacks and arm64 needs.

        Polling a perf event has the kernel do an atomic exchange on this CPU, which is a full
        barrier on every architecture.
        """
        import select

        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        return lambda: poller.poll(0)

    def move_to_cpu(self, cpu: int, undo: ExitStack) -> None:
        """Keeps the calling thread on one CPU until `undo` closes."""
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {cpu})
        undo.callback(os.sched_setaffinity, 0, allowed)

    def cause_mmap_record(self) -> None:
        import mmap

        mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE).close()

    def refusal(self, attr: Attr, pid: int = 0, cpu: int = -1, cgroup: bool = False) -> int:
        """Opens an event on trial and closes it. Returns the errno, or 0 if it opened."""
        try:
            self.close(self.open(attr, pid, cpu, -1, cgroup))
        except OSError as error:
            return error.errno or errno.EIO
        return 0
