"""Turns a reader's sweeps into ticks, with the window that each row's number covers."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

from pmuctl._api.readings import Missing
from pmuctl._measure.account import Account
from pmuctl._measure.batch import Batch
from pmuctl._measure.lag import Lag
from pmuctl._measure.layout import Layout
from pmuctl._measure.reader import Sweep
from pmuctl._measure.tick import DISABLED, JITTER_NS, Raw, Sums, Tick
from pmuctl._resolve.events import merges_cores

if TYPE_CHECKING:
    from pmuctl._api.histogram import Histogram

#: A window is taken as exact if it is off by less than one part in so many.
_EXACT = 100
_ENDED_WINDOW = attrgetter("ended_window")


class Accounts:
    """An account for each batch. `stat` keeps one set; a region makes one for each block."""

    def __init__(self, layout: Layout, *, scale: bool = True) -> None:
        self._scale = scale
        self._layout = layout
        self._accounts = {
            batch: self._new_account(batch, rows) for batch, rows in layout.batch_rows.items()
        }
        self._group_accounts()
        self._sums = Sums(len(layout.rows))
        self.counting = False
        #: The start of the run, and of the stretch that is being counted.
        self.start_ns = self.since_ns = 0
        self._counted_ns = self._restarts = 0
        self._has_counted = False

    def _new_account(self, batch: Batch, rows: list[int]) -> Account:
        if batch.target.thread and any(map(merges_cores, batch.events)):
            from pmuctl._measure.merged_cores import MergedCoresAccount

            return MergedCoresAccount(batch, rows, scale=self._scale)
        return Account(batch, rows, scale=self._scale)

    def _group_accounts(self) -> None:
        accounts = self._accounts
        self._of_counters = [each for batch, each in accounts.items() if batch.has_counters]
        self._groups = [[accounts[batch] for batch in group] for group in self._layout.groups]

    def rearrange(self, layout: Layout, now_ns: int) -> list[int | None]:
        """Goes on under other rows, and returns each one's old number. New batches begin now."""
        old, self._accounts, self._layout = self._accounts, {}, layout
        sources: list[int | None] = [None] * len(layout.rows)
        for batch, rows in layout.batch_rows.items():
            if account := old.get(batch):
                for new_row, old_row in zip(rows, account.rows, strict=True):
                    sources[new_row] = old_row
                account.move_to(rows)
            else:
                account = self._new_account(batch, rows)
                account.restart(now_ns)
            self._accounts[batch] = account
        self._group_accounts()
        self._sums.rearrange(sources)
        return sources

    def join(self, layout: Layout) -> None:
        """Goes on under a layout that has only gained rows and batches."""
        known = len(self._layout.rows)
        self._sums.rearrange([*range(known), *[None] * (len(layout.rows) - known)])
        self._layout = layout
        for batch, rows in layout.batch_rows.items():
            if batch not in self._accounts:
                self._accounts[batch] = self._new_account(batch, rows)
                self._accounts[batch].join(self.since_ns, self._counted_ns, self._sums)
        self._group_accounts()

    def resume(self, baseline: Sweep) -> None:
        """Counts from these readings on. A batch that has none counts from its first."""
        now, snapshots, _ = baseline
        for account in self._accounts.values():
            account.restart(now)
        for snapshot in snapshots:
            self._accounts[snapshot[0]].add_baseline(snapshot)
        self._restarts += self._has_counted
        self.counting, self._has_counted, self.since_ns = True, True, now

    def add(self, sweep: Sweep) -> None:
        _, snapshots, late = sweep
        accounts, sums = self._accounts, self._sums
        for snapshot in snapshots:
            accounts[snapshot[0]].add_snapshot(snapshot, sums)
        for snapshot in late:
            accounts[snapshot[0]].note_late(snapshot)

    def mark_all(self, why: Missing) -> None:
        """Marks every row, if anything was counted in this interval."""
        if self.counting or self._counted_ns:
            self.mark_batches(self._layout.batch_rows, why)

    def mark_cpus(self, why: Missing) -> None:
        """Marks the counters that add up the measured CPUs."""
        for number, row in enumerate(self._layout.rows):
            is_sum = row.counts_tasks and (not row.per_cpu or not row.place.startswith("CPU"))
            if is_sum and not row.failure:
                self._sums.lost[number] = why

    def mark_batches(self, batches: Iterable[Batch], why: Missing) -> None:
        """Marks the rows that these add to."""
        for batch in batches:
            self._sums.lost.update(dict.fromkeys(self._layout.batch_rows.get(batch, ()), why))

    def pause(self, now_ns: int) -> None:
        self._settle(now_ns, for_good=True)
        self.counting = False

    def _settle(self, now_ns: int, *, for_good: bool = False) -> None:
        self._counted_ns += max(now_ns - self.since_ns, 1)
        self.since_ns = now_ns
        for account in self._accounts.values():
            account.settle(self._sums, for_good=for_good)

    def end_interval(self, now_ns: int) -> Tick:
        if self.counting:
            self._settle(now_ns)
        elif self._counted_ns:
            for account in self._accounts.values():
                account.settle(self._sums)
        restarts, self._restarts = self._restarts, 0
        layout, duration, self._counted_ns = self._layout, self._counted_ns, 0
        sums, self._sums = self._sums, Sums(len(layout.rows))
        if not duration:
            sums.missing = dict.fromkeys(range(len(layout.rows)), DISABLED)
        if layout.failures:
            sums.rule_out(layout.failures)
        windows, slack = self._windows(duration)
        return sums.close(now_ns - self.start_ns, duration, windows, slack, restarts)

    def _windows(self, duration: int) -> tuple[list[int], dict[int, int]]:
        """Each row's window, and the slack of those that are not exact."""
        layout, is_uneven = self._layout, False
        slack: dict[int, int] = {}
        for account in self._of_counters:
            account.end_window()
            is_uneven = is_uneven or bool(account.more_ns)
        shared = []
        for number, group in enumerate(self._groups):
            window, off = joined_window(map(_ENDED_WINDOW, group), duration)
            shared.append(window)
            if off:
                slack.update({row: off for row, at in enumerate(layout.row_groups) if at == number})
        if len(shared) == 1:
            windows = shared * len(layout.rows)
        else:
            windows = list(map(shared.__getitem__, layout.row_groups))
        if is_uneven:
            self._set_own_windows(windows, slack, duration)
        return windows, slack

    def _set_own_windows(self, windows: list[int], slack: dict[int, int], duration: int) -> None:
        """For the rows with a counter that was off the fast path."""
        for row in {each.rows[at] for each in self._of_counters for at in each.more_ns}:
            counters = ((self._accounts[batch], at) for batch, at in self._layout.counters[row])
            parts = (
                (each.ended_window[0] + each.more_ns.get(at, 0), each.ended_window[1])
                for each, at in counters
            )
            windows[row], slack[row] = joined_window(parts, duration)
            if not slack[row]:
                del slack[row]
        for account in self._of_counters:
            account.more_ns = {}

    def present(self, *, of_targets: bool = False) -> dict[int, Raw]:
        """By row of a device: its latest reading, which for a counter is its lifetime total."""
        values: dict[int, Raw] = {}
        for batch, account in self._accounts.items():
            if batch.is_device or (of_targets and not batch.pmu.scope.per_cpu):
                for row, value in zip(account.rows, account.present(), strict=True):
                    other = values.get(row, 0)  # of a PMU that merges into the same row
                    if isinstance(other, (int, float)):
                        values[row] = value + other if isinstance(value, (int, float)) else value
        return values

    def present_histograms(self) -> dict[int, Histogram]:
        return {
            account.rows[at]: histogram
            for batch, account in self._accounts.items()
            for at, histogram in account.histograms.items()
            if histogram and batch.is_device
        }

    def present_lags(self) -> dict[int, Lag]:
        """Those of the readings that `present` gives. An old total is still a total."""
        return {
            each.rows[at]: Lag(0, lag.closing_ns, stale=False)
            for each in self._accounts.values()
            for at, lag in each.lags.items()
        }

    def failing(self) -> dict[int, Missing]:
        """By row: why its latest reading failed."""
        accounts = self._accounts.values()
        return {each.rows[at]: why for each in accounts for at, why in each.failing.items()}

    def reads(self) -> dict[int, tuple[int, int]]:
        """By row: when its source last gave a snapshot, and how long the latest read took."""
        accounts = sorted(self._accounts.values(), key=lambda account: account.read_at)
        return {row: (each.read_at, each.waited_ns) for each in accounts for row in each.rows}


def joined_window(parts: Iterable[tuple[int, int]], duration: int) -> tuple[int, int]:
    """The window and the slack of a sum of counters, from those of each.

    It is their mean, so that a sum's windows add up over time, also when one counter falls behind.
    """
    count = total = shortest = longest = slack = 0
    for window, off in parts:
        shortest = window if window < shortest or not count else shortest
        longest = window if window > longest else longest
        slack = off if off > slack else slack
        count, total = count + 1, total + window
    if not total:
        return duration, 0
    window = total // count or 1
    slack += longest - window if longest + shortest > 2 * window else window - shortest
    return window, slack if slack > JITTER_NS and slack * _EXACT > window else 0
