"""Small pieces of work whose counts are known."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pmuctl import NotCountedError
from pmuctl_kernel_pe._syscalls import POINTER_SIZE

INSTRUCTIONS_PER_TURN = 2
# A function that counts its argument down to 0.
_LOOPS = {
    # endbr64; again: dec rdi; jnz again; ret
    "x86_64": bytes.fromhex("f30f1efa 48ffcf 75fb c3"),
    # again: subs x0, x0, 1; b.ne again; ret
    "aarch64": struct.pack("<3I", 0xF1000400, 0x54FFFFE1, 0xD65F03C0),
}


@contextmanager
def machine_loop() -> Iterator[Callable[[int], object]]:
    """A function that makes so many turns, at least one. Python's loops have no fixed length."""
    code = _LOOPS.get(os.uname().machine) if POINTER_SIZE == 8 else None
    if code is None:
        raise NotCountedError("there is a loop of known length for x86-64 and arm64 only")
    with mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
        memory.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        protect = ctypes.CDLL(None, use_errno=True).mprotect
        protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        # The kernel brings the instruction cache up to date when a page first becomes executable.
        if protect(address, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC):
            why = os.strerror(ctypes.get_errno())
            raise NotCountedError(f"this process may not make the loop executable ({why})")
        yield ctypes.CFUNCTYPE(None, ctypes.c_uint64)(address)


@contextmanager
def fresh_pages(count: int) -> Iterator[Callable[[], None]]:
    """A function that writes to so many pages for the first time."""
    with mmap.mmap(-1, count * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
        with suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_NOHUGEPAGE)
        ones = b"\1" * count

        def touch() -> None:
            memory[:: mmap.PAGESIZE] = ones

        yield touch


def spin(seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
    end = clock() + seconds
    while clock() < end:
        sum(range(2000))
