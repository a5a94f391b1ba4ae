"""Reads a drive's logs a few more times while it is busy, to see whether they are fresh.

Two readings, one at each end of a run, cannot tell a live log from one that was refreshed once.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence

from pmuctl import DeviceLost
from pmuctl_nvme._log import Log

_MOST_READS = 40
#: The seconds between looks at the kernel's count: while it moves, and at most.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class Prober:
    """Hold `lock` to use the logs."""

    def __init__(self, logs: Sequence[Log], lock: threading.Lock, clock: Callable[[], int]) -> None:
        self._logs, self._lock, self._clock = logs, lock, clock
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="pmuctl", daemon=True)

    def start(self) -> None:
        # If no thread can be started, the readings stay marked as possibly old.
        with contextlib.suppress(RuntimeError):
            self._thread.start()

    def stop(self) -> None:
        """Returns once no command of its own is in flight."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        seen = {log: log.kernel.now() for log in self._logs if log.kernel}
        left, pause = dict.fromkeys(self._logs, _MOST_READS), _SHORTEST_PAUSE
        while left and not self._stopped.wait(pause):
            pause = min(pause * 1.05, _LONGEST_PAUSE)
            for log in list(left):
                assert log.kernel and log.freshness
                now, traffic = self._clock() / 1e9, log.kernel.now()
                with self._lock:
                    if traffic is None or log.freshness.is_fresh or not left[log]:
                        del left[log]
                    elif log.freshness.is_moved_by(seen[log], traffic):
                        seen[log], left[log] = traffic, left[log] - 1
                        pause = _SHORTEST_PAUSE * (1 + (_MOST_READS - left[log]) // 10)
                        try:
                            log.fetch()
                        except DeviceLost:
                            return  # the next reading finds that out too
                    else:
                        log.freshness.note_quiet(now, traffic)
