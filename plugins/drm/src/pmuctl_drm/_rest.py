"""Lets a GPU fall asleep, where its driver restarts the autosuspend timer to write fdinfo."""

from __future__ import annotations

from pmuctl_drm._devices import Gpu

#: Reads go on for so long after the clients were last seen to work.
_AFTER_WORK_NS = 500_000_000
_SHORTEST_REST_NS = 5 * 10**9


class Rest:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._worked_at: int | None = None
        self._busy = self._until = 0

    def lasts(self, now: int) -> bool:
        return now < self._until

    def end(self) -> None:
        """Resumes reading: the GPU has suspended, so our reads are not what keeps it awake."""
        self._worked_at, self._until = None, 0

    def note_read(self, busy: int, now: int) -> None:
        """`busy` is any number that changes when a client works."""
        if self._worked_at is None or busy != self._busy:
            self._worked_at, self._busy = now, busy
        elif now - self._worked_at >= _AFTER_WORK_NS:
            delay = self._gpu.timer_restarted_by_reads()
            if delay is None or self._gpu.lights_a_screen():
                self._worked_at = now
            else:
                self._until = now + max(3 * delay, _SHORTEST_REST_NS)
