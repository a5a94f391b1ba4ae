"""Runs the plugins' checks, each under a deadline, and judges what they found."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import math
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import NamedTuple, TypeVar

from pmuctl._api.checks import Check, Comparison
from pmuctl._api.errors import NotCountedError, PluginError, PmuctlError
from pmuctl._api.pmu import Pmu
from pmuctl._api.readings import Missing
from pmuctl._kit.scratch import ScratchFile
from pmuctl._plugins import watchdog
from pmuctl._plugins.plugin import Plugin
from pmuctl._plugins.watchdog import Overdue
from pmuctl._resolve.catalog import Catalog

_Result = TypeVar("_Result")

AGREES, DISAGREES, CANNOT_TELL = "agrees", "disagrees", "cannot tell"
#: In seconds: for all checks, and for one.
_BUDGET, _LONGEST = 25.0, 8.0
#: A check that cannot be interrupted gets so many seconds more, as a slow drive's sync may need.
_LAST_RESORT = 20.0
_OUT_OF_TIME = Missing(
    f"the {_BUDGET:g} s for all checks had run out", "name one drive with --device"
)
_NO_CHECKS = Missing("the plugin has no check for what is here")


class Verdict(NamedTuple):
    plugin: str
    pmu: Pmu | None
    check: str
    result: str
    found: Comparison | None = None
    why: Missing | None = None


class _Trial(NamedTuple):
    catalog: Catalog
    pmus: Sequence[Pmu]
    scratch: ScratchFile | None

    @property
    def can_write(self) -> bool:
        return self.scratch is not None

    def write(self) -> int:
        if self.scratch is None:
            raise NotCountedError("it needs a folder to write in", "add --device DIR")
        return self.scratch.write()


def verify(catalog: Catalog, scratch: ScratchFile | None) -> Iterator[Verdict]:
    """For each plugin that has a source here. It needs the main thread."""
    end = monotonic() + _BUDGET
    present = [pmu for pmu in catalog.pmus() if not pmu.absent]
    for plugin in catalog._registry.plugins.values():
        own = [pmu for pmu in present if pmu.plugin == plugin.name]
        if plugin.error:
            yield Verdict(plugin.name, None, "", CANNOT_TELL, why=Missing(plugin.error.reason))
        elif own:
            listing = functools.partial(_list_checks, plugin, _Trial(catalog, own, scratch))
            checks = _attempt(plugin, "in list_checks", listing, end) or _NO_CHECKS
            if isinstance(checks, Missing):
                yield Verdict(plugin.name, None, "", CANNOT_TELL, why=checks)
            else:
                yield from (_verdict(plugin, check, end) for check in checks)


def _list_checks(plugin: Plugin, trial: _Trial) -> list[Check]:
    supply = getattr(plugin.implementation, "list_checks", None)
    checks = list(supply(trial) or ()) if supply else []
    for check in checks:
        is_sound = isinstance(check, Check) and isinstance(check.name, str)
        if not (is_sound and isinstance(check.pmu, Pmu | None)):
            raise TypeError(f"it gave {check!r:.60}, not a Check with a name")
    return checks


def _verdict(plugin: Plugin, check: Check, end: float) -> Verdict:
    found = _attempt(plugin, "in a check", lambda: _vetted(check.run()), end)
    if isinstance(found, Missing):
        return Verdict(plugin.name, check.pmu, check.name, CANNOT_TELL, why=found)
    assert found.allowed is not None
    agrees = found.allowed[0] <= found.measured <= found.allowed[1]
    return Verdict(plugin.name, check.pmu, check.name, AGREES if agrees else DISAGREES, found)


def _vetted(found: object) -> Comparison | Missing:
    if isinstance(found, Missing):
        return found
    if not isinstance(found, Comparison):
        raise TypeError(f"it gave {found!r:.60}, not a Comparison or Missing")
    low, high = map(float, found.allowed or (found.expected, found.expected))
    measured, expected = (
        n if type(n) is int else float(n) for n in (found.measured, found.expected)
    )
    if not (math.isfinite(measured) and math.isfinite(expected) and low <= high):
        raise ValueError("its numbers must be finite, and its least no more than its greatest")
    allowed = (low, high) if found.allowed else (expected, expected)
    note = found.note and str(found.note)
    return Comparison(measured, expected, str(found.unit), allowed=allowed, note=note)


def _attempt(
    plugin: Plugin, doing: str, call: Callable[[], _Result], end: float
) -> _Result | Missing:
    seconds = min(end - monotonic(), _LONGEST)
    if seconds <= 0:
        return _OUT_OF_TIME
    try:
        with _undisturbed(), _deadline(seconds):
            return watchdog.call(call, patience=2)
    except Overdue as overdue:
        return Missing(str(overdue)) if seconds == _LONGEST else _OUT_OF_TIME
    except BaseException as cause:
        if isinstance(cause, PmuctlError) and not isinstance(cause, PluginError):
            return Missing(cause.reason, cause.remedy)
        return Missing(plugin.fault(doing, cause).reason)


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """The watchdog's starts anew with each hook that a check calls, so a loop would evade it."""

    def interrupt(number: int, frame: object) -> None:
        raise Overdue(seconds)

    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)
        # Only this ends C code that keeps the interpreter's lock. It shows where that is.
        faulthandler.dump_traceback_later(seconds + _LAST_RESORT, exit=True, file=2)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, earlier)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A check that pins itself to a CPU must not leave the next one there."""
    cpus = os.sched_getaffinity(0)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)
