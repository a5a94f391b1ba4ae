"""Checks of the times and the CPU count, for `pmuctl doctor --verify`."""

from __future__ import annotations

import functools
import os
import resource
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pmuctl import (
    Catalog,
    Check,
    Comparison,
    Missing,
    NotCountedError,
    Session,
    Target,
    Trial,
    read_text,
)

_TIMES = ("tool/user_time/", "tool/system_time/")
#: In seconds, as all times here: procfs's step.
_STEP = 0.01
#: A spin ends after so long, however little CPU time it got.
_LONGEST_SPIN = 1.2
_LEAST_SPUN = 0.1
_MOST_CPUS = 8192


def checks(trial: Trial) -> Iterator[Check]:
    catalog = trial.catalog
    thread = functools.cache(lambda: _measure_thread(catalog))
    yield Check("duration_time against other clocks", lambda: _duration(catalog))
    yield Check("a thread's user and system time against a spin", lambda: thread()[0])
    yield Check("a thread's system time against getrusage", lambda: thread()[1])
    yield Check("a CPU's user and system time against a spin", lambda: _cpu(catalog))
    yield Check("num_cpus_online against the scheduler's CPUs", lambda: _cpu_count(catalog))


def _clocks() -> tuple[float, float]:
    """Two references: NTP may slew our clock against the first or step the second, not both."""
    return time.clock_gettime(time.CLOCK_MONOTONIC_RAW), time.time()


def _duration(catalog: Catalog) -> Comparison | Missing:
    with Session("tool/duration_time/", catalog=catalog) as session:
        before = _clocks()
        session.read()
        start = _clocks()
        time.sleep(0.25)
        end = _clocks()
        result = session.read()
        after = _clocks()
    least = min(b - a for a, b in zip(start, end, strict=True))
    most = max(b - a for a, b in zip(before, after, strict=True))
    if not 0 < most < 1.5 * least:
        return Missing("the machine was too busy, or its clock was set")
    measured = result["tool/duration_time/"].require() / 1e9
    return Comparison(measured, end[0] - start[0], "s", allowed=(least * 0.995, most * 1.005))


class _Spin(NamedTuple):
    used: float
    in_kernel: float


def _spin(user: float, system: float = 0) -> _Spin:
    """Works until this thread's own clock has gained that much."""
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_stime
    start, end = time.thread_time(), time.monotonic() + _LONGEST_SPIN
    with open("/dev/zero", "rb", buffering=0) as zeros:
        pages = bytearray(1 << 20)
        while (used := time.thread_time() - start) < user + system and time.monotonic() < end:
            if used < system:
                zeros.readinto(pages)
            else:
                sum(range(20_000))
    if used < _LEAST_SPUN:
        raise NotCountedError("the spin got too little CPU time", "try on an idle machine")
    return _Spin(used, resource.getrusage(resource.RUSAGE_THREAD).ru_stime - before)


def _times(session: Session) -> list[float]:
    result = session.read()
    return [result[name].require() / 1e9 for name in _TIMES]


def _measure_thread(catalog: Catalog) -> tuple[Comparison, Comparison]:
    """Measures a second thread, so that its times come from procfs, as for another process."""
    with ThreadPoolExecutor(1) as worker:
        target = Target(threads=[worker.submit(threading.get_native_id).result()])
        with Session(*_TIMES, target=target, catalog=catalog) as session:
            start = worker.submit(time.thread_time).result()
            spin = worker.submit(_spin, 0.2, 0.1).result()
            user, system = _times(session)
            extra = worker.submit(time.thread_time).result() - start - spin.used

    def compare(measured: float, expected: float, off: float) -> Comparison:
        return Comparison(measured, expected, "s", allowed=(expected - off, expected + off + extra))

    return compare(user + system, spin.used, 4 * _STEP), compare(system, spin.in_kernel, 3 * _STEP)


def _cpu(catalog: Catalog) -> Comparison | Missing:
    """The CPU was busy for at least the spin's time, and at most for all that passed."""
    allowed = os.sched_getaffinity(0)
    cpu = min(allowed)
    with Session(*_TIMES, target=Target(cpus=[cpu]), catalog=catalog) as session:
        os.sched_setaffinity(0, {cpu})
        try:
            start, accounted = time.monotonic(), _accounted(catalog, cpu)
            session.read()
            spun = _spin(0.4).used
            measured = sum(_times(session))
            accounted, passed = _accounted(catalog, cpu) - accounted, time.monotonic() - start
        finally:
            os.sched_setaffinity(0, allowed)
    least, most = 0.8 * spun - 3 * _STEP, 1.1 * passed + 5 * _STEP
    # The kernel samples these times at its ticks, which a hypervisor can hold back.
    if not least <= measured <= most and abs(accounted - passed) > 0.1 * passed:
        return Missing("the kernel's ticks did not keep time, as in a busy virtual machine")
    return Comparison(measured, spun, "s", allowed=(least, most))


def _accounted(catalog: Catalog, cpu: int) -> float:
    """All of a CPU's time, idle time included, but not what was stolen from it."""
    rows = map(str.split, (read_text(catalog.host.proc / "stat") or "").splitlines())
    fields = next((row[1:8] for row in rows if row[:1] == [f"cpu{cpu}"]), [])
    return sum(int(field) for field in fields if field.isdecimal()) / os.sysconf("SC_CLK_TCK")


def _cpu_count(catalog: Catalog) -> Comparison | Missing:
    own = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, range(_MOST_CPUS))
        granted = len(os.sched_getaffinity(0))
        os.sched_setaffinity(0, own)
    except OSError as error:
        return Missing(f"the scheduler would not say which CPUs it has ({error.strerror})")
    with Session("tool/num_cpus_online/", catalog=catalog) as session:
        online = session.read()["tool/num_cpus_online/"].require()
    if online > granted:
        return Missing(f"a cpuset may keep this process to {granted} of the {online} CPUs")
    return Comparison(online, granted)
