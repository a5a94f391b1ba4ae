"""Counts the reasons why fio's figures are partial. `_readings` puts each kind into words."""

from __future__ import annotations

from collections import Counter

from pmuctl_fio._job_files import JobTraits
from pmuctl_fio._phase import Phase
from pmuctl_fio._report import Report

#: The part of a phase that may pass before its I/O.
_TOLERANCE = 0.05


class Flaws:
    """A kind's number rises whenever the figures since it was last sent have that flaw."""

    def __init__(self, traits: JobTraits) -> None:
        self._traits = traits
        self._counts: Counter[str] = Counter()
        #: Whether a job has been in its ramp since the numbers were last sent.
        self._has_ramped = False

    def note_ramp(self) -> None:
        self._has_ramped = True

    def so_far(self, *, is_ramping: bool) -> dict[str, int]:
        """The numbers to send."""
        self._counts["ramp"] += self._has_ramped
        self._has_ramped = is_ramping
        return dict(self._counts)

    def note(self, phase: Phase, report: Report) -> dict[str, int]:
        """Those that the report has for the phase. Returns their new numbers."""
        found = {
            "stats": self._lacks_a_job(phase, report),
            "early": phase.has_early_io and phase.title is not None,
        }
        if phase.includes_setup and phase.flaws:
            length = phase.finished - phase.first_named
            found["setup"] = (report.runtime(phase.names) or 0) < (1 - _TOLERANCE) * length
        kinds = [kind for kind in found if found[kind]]
        self._counts.update(kinds)
        return {kind: self._counts[kind] for kind in kinds}

    def _lacks_a_job(self, phase: Phase, report: Report) -> bool:
        """A name alone cannot tell: a group is reported under that of its first job."""
        if len(phase.names) < phase.going and report.has_blanks:
            return True
        for name in phase.names:
            values = self._traits.stats_of(name)
            is_listed = name in report.names and len(values) < 2 and "0" not in values
            if values != {"1"} and not is_listed:
                return True
        return False
