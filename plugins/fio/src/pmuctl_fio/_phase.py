"""What is known of one phase: from when a job starts while none runs, until none runs again."""

from __future__ import annotations

import math


class Phase:
    def __init__(self) -> None:
        self.names: list[str] = []
        #: How many jobs fio has let go, and how many of them have come to the gate.
        self.going = self.waiting = 0
        #: When the first and the latest were named, and when the last one's I/O ended.
        self.first_named = self.last_named = self.finished = math.inf
        #: When a job was first seen running, and not ramping up.
        self.first_running = math.inf
        #: Whether fio may count I/O from before the phase, as of a job that ended in its ramp.
        self.has_early_io = False
        self.title: str | None = None
        self.is_open = self.is_unsafe = self.includes_setup = False
        #: How many more of fio's answers it takes to begin the phase.
        self.probes = 0
        #: As of its end; empty until then.
        self.flaws: dict[str, int] = {}
