"""The members that the kernel cannot put in a sample."""

from __future__ import annotations

import time
from collections.abc import Iterator

from pmuctl import Count, Session
from pmuctl_kernel_pe._sample.records import DeviceReading


class Devices:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._gaps_reported: set[tuple[str, str | None]] = set()

    def read(self, timeout: float | None) -> Iterator[DeviceReading]:
        """Waits at most `timeout` seconds. A late value comes with a later read.

        A row without a value is given once for each reason, not at every read.
        """
        for count in self._session.read(timeout=timeout).all():
            if count.value is None:
                if (count.name, count.reason) in self._gaps_reported:
                    continue
                self._gaps_reported.add((count.name, count.reason))
            yield DeviceReading(count.time_ns or time.monotonic_ns(), count)

    def totals(self) -> list[Count]:
        return self._session.total().all()
