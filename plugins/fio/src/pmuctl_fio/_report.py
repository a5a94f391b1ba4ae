"""fio's `json+` report: its totals, and its text as it would be without the plugin."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any, cast

from pmuctl_fio._events import DIRECTIONS, LATENCIES
from pmuctl_fio._folder import HOOK_VARIABLE

#: By `DIRECTION FIGURE`; or only `why`, with the reason and remedy for having none.
#: `flaws` has a number for each kind of flaw, which rises whenever the figures since have it.
Totals = dict[str, Any]

#: Of the empty entry that fio may list for a job with `stats=0`.
_NO_GROUP = -1, (1 << 32) - 1
_NOT_JSON = re.compile(rb" : -?(nan|inf)(,?)$", re.MULTILINE)
_BINS = re.compile(rb',\n( +)"bins" : \{\n(?:[ \d":,]*\n)*?\1\}')
_GLOBALS = re.compile(rb'^  "global options" : \{\n(.*?)\n  \},\n', re.MULTILINE | re.DOTALL)
UNREADABLE = "fio's report could not be read", "fio 3.33 and 3.39 are known to work"
_MIXED = "fio adds reads, writes and trims up", "use unified_rw_reporting=both"
_RESETS = "fio resets its figures at unknown times for latency_target", "leave that out"
#: What a report of the wrong shape raises.
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, RecursionError


class Report:
    def __init__(self, text: bytes) -> None:
        #: When fio had added its jobs up, as by `time.time`.
        self.time = 0.0
        self.names: set[str] = set()
        #: Whether it shows that some job is left out.
        self.has_blanks = False
        self._jobs: list[dict[str, Any]] | None = None
        try:
            readable = _NOT_JSON.sub(rb" : null\2", text).decode(errors="surrogateescape")
            report = json.loads(readable, strict=False)
            # fio 3.33 leaves an empty name out.
            jobs = [{"jobname": ""} | job for job in report["jobs"]]
            jobs = [job for job in jobs if job["groupid"] not in _NO_GROUP]
            self.names = {job["jobname"] for job in jobs}
            self.has_blanks = len(jobs) < len(report["jobs"])
            self.time, self._jobs = _count(report["timestamp_ms"]) / 1000, jobs
        except _MALFORMED:
            pass

    def runtime(self, names: Collection[str]) -> float | None:
        """The seconds of I/O of the longest of these jobs. `names` has one for each copy."""
        try:
            times = [
                # A group's `job_runtime` is a sum. A direction has no runtime until it has bytes.
                max(
                    _count(job.get("job_runtime", 0)) / len(names),
                    *(_count(job.get(way, {}).get("runtime", 0)) for way in DIRECTIONS),
                )
                for job in self._jobs or ()
                if job["jobname"] in names
            ]
        except _MALFORMED:
            return None
        return max(times) / 1000 if times else None

    def totals(self, without: Collection[str] = ()) -> Totals:
        if self._jobs is None:
            return {"why": UNREADABLE}
        jobs = [job for job in self._jobs if job["jobname"] not in without]
        if any("read" not in job for job in jobs):
            return {"why": _MIXED}
        if any(job.get("latency_target") for job in jobs):
            return {"why": _RESETS}
        try:
            return add_up(jobs)
        except _MALFORMED:
            return {"why": UNREADABLE}


def add_up(jobs: Collection[dict[str, Any]]) -> Totals:
    totals: Totals = {}
    for way in DIRECTIONS:
        # The engines for idling, exec and cpuio, count their naps as reads of no bytes.
        parts = [job[way] for job in jobs if _count(job[way]["io_bytes"])]
        totals[f"{way} ios"] = sum(_count(part["total_ios"]) for part in parts)
        totals[f"{way} bytes"] = sum(part["io_bytes"] for part in parts)
        for word, _ in LATENCIES.values():
            bins: Counter[str] = Counter()
            nanoseconds = untimed = 0
            for part in parts:
                if (latency := part[f"{word}_ns"]).get("bins"):
                    for middle, count in latency["bins"].items():
                        bins[str(_count(int(middle)))] += _count(count)
                    nanoseconds += round(_amount(latency["mean"]) * _count(latency["N"]))
                else:
                    untimed += part["io_bytes"]
            totals[f"{way} {word}"] = {"bins": bins, "sum": nanoseconds, "untimed": untimed}
    return totals


def _amount(value: Any) -> float:
    """Raises ValueError for what fio cannot have meant."""
    if type(value) not in (int, float) or not 0 <= value < 1 << 64:
        raise ValueError("not an amount")
    return cast(float, value)


def _count(value: Any) -> int:
    if not isinstance(amount := _amount(value), int):
        raise ValueError("not a count")
    return amount


def as_asked(text: bytes, formats: Collection[str]) -> bytes:
    """What fio would have printed of it, in the user's formats and without the hook."""
    if "json+" not in formats:
        if "json" not in formats:
            return b""
        text = _BINS.sub(b"", text)
    return _GLOBALS.sub(_without_hook, text, count=1)


def _without_hook(found: re.Match[bytes]) -> bytes:
    kept = [line for line in found[1].split(b",\n") if HOOK_VARIABLE.encode() not in line]
    return b'  "global options" : {\n%s\n  },\n' % b",\n".join(kept) if kept else b""
