"""Gives its true reason to a hardware event that did not run, or that runs and counts nothing."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pmuctl import Missing, Reset, ResolvedEvent, Target
from pmuctl_kernel_pe import _silence, _turns
from pmuctl_kernel_pe._silence import Silence

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine, Source

# Groups start and are read one after another, so their times differ a little.
_SKEW_NS = 500_000


class _Group:
    def __init__(self, members: Sequence[ResolvedEvent], on_task: bool) -> None:
        self.members = members
        kinds = (event.pmu.state for event in members if on_task and event.pmu.state.is_hybrid)
        #: The kind of core that it waits for the task to run on.
        self.kind: Source | None = next(kinds, None)
        #: The members that have yet to show that they count.
        self.unproven = [at for at, event in enumerate(members) if _silence.is_watched(event)]
        self.enabled = self.running = 0
        #: What those two gained at the latest reading.
        self.gained = 0, 0
        self.reasons: dict[tuple[bool, bool], Missing | None] = {}


class Review:
    """Looks over the readings of one handle. `groups` are its events, in the order of reading."""

    def __init__(
        self, machine: Machine, groups: Sequence[Sequence[ResolvedEvent]], target: Target
    ) -> None:
        self._host = machine.host
        self._silence = machine.helper(Silence, machine)
        self._groups = [_Group(members, target.cpu is None) for members in groups]
        self._is_direct = target.reads_itself
        # A trial during the baseline would be counted, where a program measures itself.
        self._awaits_baseline = not target.reads_itself
        # A program's nested regions each use only some of the readings, so there a reading may
        # say only what has held since the opening.
        is_own = os.getpid() in target.processes or target.thread == threading.get_native_id()
        self._every_reading_counts = not is_own
        #: Whether readings of groups that ran all the time need no look.
        self.is_settled = False

    def stopped(self, why: Missing) -> Missing:
        """For a pinned group that the kernel has stopped."""
        if not _turns.has_watchdog(self._host):
            return why
        reason = f"{why.reason}; {_turns.WATCHDOG_IS_ON}"
        return Missing(reason, f"{_turns.WATCHDOG_OFF}, or {why.remedy}")

    def marked(self, readings: list[Any]) -> list[Any]:
        if self._is_direct and self.is_settled:
            return readings
        if isinstance(last := readings[-1], tuple) and not last[1]:  # a task that has yet to run
            self._awaits_baseline = False
            return readings
        read, at = [], 0
        for group in self._groups:
            group.gained = 0, 0
            if isinstance(readings[at], Missing):
                at += len(group.members)
                continue
            _, enabled, running = readings[at]
            group.gained = enabled - group.enabled, running - group.running
            group.enabled, group.running = enabled, running
            read.append((at, group))
            at += 1
        if self._awaits_baseline:
            self._awaits_baseline = False
            return readings
        if not self.is_settled:
            self._mark_silent(readings, read)
        for at, group in () if self._is_direct else read:
            if group.gained[0] and not group.gained[1] and (why := self._why_starved(group)):
                # Not Missing: the reading is sound, and the next change counts from it.
                values, enabled, running = readings[at]
                marked = [v if isinstance(v, Missing) else Reset(v, why) for v in values]
                readings[at] = marked, enabled, running
        return readings

    def _mark_silent(self, readings: list[Any], read: list[tuple[int, _Group]]) -> None:
        some_core_event_moved = any(
            value and event.pmu.state.is_core
            for at, group in read
            for value, event in zip(readings[at][0], group.members, strict=True)
        )
        for at, group in read:
            if not (group.unproven and group.running):
                continue
            values, unproven = list(readings[at][0]), []
            for member in group.unproven:
                event = group.members[member]
                may_be_rare = event.pmu.state.is_core and not _silence.always_moves(event)
                if values[member] or (may_be_rare and some_core_event_moved):
                    continue
                verdict = self._silence.judge(event, group.running)
                if isinstance(verdict, Missing):
                    values[member] = verdict
                if verdict is not True:
                    unproven.append(member)
            group.unproven = unproven
            readings[at] = tuple(values), group.enabled, group.running
        self.is_settled = not any(group.unproven for group in self._groups)

    def _why_starved(self, group: _Group) -> Missing | None:
        kind = group.kind
        if group.running and not (self._every_reading_counts and kind):
            return None
        if kind and any(other.gained[1] for other in self._groups if other.kind is kind):
            # The task did run there, so the group waited for counters.
            return None if group.running else _turns.kept_out(self._host, group.members)
        key = self._ran_elsewhere(group), bool(group.running)
        if key not in group.reasons:
            group.reasons[key] = self._explain(group, *key)
        return group.reasons[key]

    def _ran_elsewhere(self, group: _Group) -> bool:
        """Whether the other kinds of core account for all of the task's time."""
        longest: dict[Source, int] = {}
        for other in self._groups if group.kind else ():
            if other.kind:
                longest[other.kind] = max(longest.get(other.kind, 0), other.gained[1])
        elsewhere = sum(longest.values())
        return elsewhere > 0 and elsewhere > group.gained[0] - _SKEW_NS

    def _explain(self, group: _Group, ran_elsewhere: bool, has_run: bool) -> Missing | None:
        kept_out = None if ran_elsewhere or has_run else _turns.kept_out(self._host, group.members)
        if group.kind is None:
            return kept_out
        away = _turns.elsewhere(group.kind, surely=ran_elsewhere)
        if kept_out is None:
            return away
        return Missing(f"{away.reason}; {_turns.WATCHDOG_IS_ON}", kept_out.remedy)
