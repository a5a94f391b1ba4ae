"""The direct reader that needs no C: it goes through the handle's own read."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from pmuctl import Missing, NotCountedError, Reading
from pmuctl_kernel_pe._direct_why import Failure, failure

if TYPE_CHECKING:
    from pmuctl_kernel_pe._handle import Handle
    from pmuctl_kernel_pe._pmus import Source

# The parts of a hybrid CPU's event start and are read one after another, so their running times
# can fall a little short. Waiting for a turn on the hardware takes longer than this.
_SKEW_NS = 500_000


class _Lease:
    """Closes the events when the last read that holds it is over.

    Closing them at once could hand a read some other file under the same number. A lock would
    hang a signal handler, or a child that was forked during a read.
    """

    def __init__(self, handle: Handle, cleanup: ExitStack) -> None:
        self.handle = handle
        self._cleanup = cleanup

    def __del__(self) -> None:
        self._cleanup.close()


class PortableReader:
    """Adds up a batch that holds one event, once for each kind of core. It owns `cleanup`."""

    path = "read"

    def __init__(
        self,
        handle: Handle,
        cleanup: ExitStack,
        pinned: bool,
        why: str,
        source: Source | None = None,
    ) -> None:
        self.why = why
        self._source = source
        self._pinned = pinned
        self._lease: _Lease | None = _Lease(handle, cleanup)

    def close(self) -> None:
        self._lease = None

    def read(self) -> int:
        count, enabled, running = self.read_with_times()
        return count if self._pinned or running >= enabled else count * enabled // running

    def read_with_times(self) -> tuple[int, int, int]:
        parts = [_part(reading) for reading in self._readings()]
        count, enabled, running = parts[0]
        if len(parts) > 1:
            counts, enableds, runnings = zip(*parts, strict=True)
            count, enabled, running = sum(counts), min(enableds), sum(runnings)
            if running and running > enabled - _SKEW_NS:
                enabled = running
        if enabled and not running:
            raise failure(Failure.NEVER_RAN, self._source)
        return count, enabled, running

    def _readings(self) -> list[Reading]:
        lease = self._lease
        if lease is None:
            raise failure(Failure.CLOSED)
        try:
            return lease.handle.read()
        except OSError as error:
            raise failure(error.errno or 0) from None
        finally:
            del lease  # a traceback would keep it


def _part(reading: Reading) -> tuple[int, int, int]:
    if isinstance(reading, Missing):
        raise NotCountedError(reading.reason, reading.remedy)
    assert isinstance(reading, tuple)
    (count,), enabled, running = reading
    if isinstance(count, Missing):
        raise NotCountedError(count.reason, count.remedy)
    return count, enabled, running
