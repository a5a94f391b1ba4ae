"""A stretch of time that overlaps others on one meter, and is worked out only when asked."""

from __future__ import annotations

from pmuctl._measure.account import Ledger
from pmuctl._measure.meter import Meter, Sweep
from pmuctl._measure.tick import Sums, Tick

#: More sweeps than this are posted, so that a long span takes no more memory than a short one.
_MOST_KEPT = 64


class Span:
    __slots__ = ("_ledgers", "_meter", "_start_ns", "_sums", "sweeps")

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        #: The baseline, any polls, and last the sweep that ends it.
        self.sweeps: list[Sweep] = []
        self._ledgers: list[Ledger] | None = None

    def add_poll(self, sweep: Sweep) -> None:
        self.sweeps.append(sweep)
        if len(self.sweeps) > _MOST_KEPT:
            self._post()

    def _post(self) -> list[Ledger]:
        sweeps, self.sweeps = self.sweeps, []
        if self._ledgers is None:
            self._ledgers = [source.new_ledger() for source in self._meter.sources]
            self._sums = Sums(len(self._meter.rows))
            self._start_ns, baseline = sweeps.pop(0)
            for ledger, snapshot in zip(self._ledgers, baseline, strict=True):
                ledger.restart(self._start_ns)
                if snapshot is not None:
                    ledger.post(snapshot, None)
                    ledger.note_behind()
        for _, snapshots in sweeps:
            for ledger, snapshot in zip(self._ledgers, snapshots, strict=True):
                if snapshot is not None:
                    ledger.post(snapshot, self._sums)
        return self._ledgers

    def tick(self) -> Tick:
        """Its counts. Call it once, after the last sweep."""
        end_ns = self.sweeps[-1][0]
        for ledger in self._post():
            ledger.settle(self._sums)
        self._sums.rule_out(self._meter.hopeless)
        duration = max(end_ns - self._start_ns, 1)
        return self._sums.close(duration, duration)
