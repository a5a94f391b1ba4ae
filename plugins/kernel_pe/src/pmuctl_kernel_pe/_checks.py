"""The checks of `pmuctl doctor --verify`. Each counts as users do, through the public library."""

from __future__ import annotations

import os
import resource
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pmuctl import (
    Catalog,
    Check,
    Comparison,
    Count,
    Counter,
    Missing,
    NotCountedError,
    Pmu,
    Session,
    Target,
    Trial,
)
from pmuctl_kernel_pe import _workloads
from pmuctl_kernel_pe._generic import SOFTWARE, TRACEPOINT
from pmuctl_kernel_pe._syscalls import POINTER_SIZE
from pmuctl_kernel_pe._terms import MOST_WATTS

_ATTEMPTS = 3
_TURNS = 20_000_000
_PAGES = 1000
_CALLS = 1000
_REGISTER_READS = 20
_CLOCK_SECONDS, _ENERGY_SECONDS = 0.1, 0.3
#: Less than any package draws while a core is at work.
_LEAST_WATTS = 0.05


def checks(trial: Trial) -> Iterator[Check]:
    def check(name: str, run: Callable[[Catalog, Pmu], Comparison | Missing], pmu: Pmu) -> Check:
        return Check(name, partial(run, trial.catalog, pmu), pmu=pmu)

    for pmu in trial.pmus:
        if pmu.state.is_core:
            yield check("instructions against a loop of known length", _instructions, pmu)
            yield check("the register against read(2)", _register, pmu)
        elif pmu.type == SOFTWARE:
            yield check("page faults against pages touched", _faults, pmu)
            yield check("all CPUs' page faults against pages touched", _faults_on_cpus, pmu)
            yield check("task-clock against the thread's CPU clock", _clock, pmu)
        elif pmu.type == TRACEPOINT:
            yield check("a tracepoint against system calls made", _system_calls, pmu)
        elif "energy-pkg" in pmu.state.event_files:
            yield check("power under load against power at rest", _energy, pmu)


def _on_this_thread(catalog: Catalog, event: str) -> Session:
    target = Target(threads=(threading.get_native_id(),), inherit=False)
    return Session(event, target=target, catalog=catalog)


def _during(session: Session, work: Callable[[], object]) -> Count:
    """Raises `NotCountedError` unless the count is whole."""
    session.read()
    work()
    (count,) = session.read().all()
    if count.value is None or count.partial:
        raise NotCountedError(count.reason or "it was not counted")
    return count


def _settled(attempt: Callable[[], Comparison | Missing]) -> Comparison | Missing:
    """Retries a failed comparison, as the interpreter can disturb a single attempt."""
    outcomes = []
    for _ in range(_ATTEMPTS):
        found = attempt()
        if isinstance(found, Comparison):
            low, high = found.allowed or (found.expected, found.expected)
            if low <= found.measured <= high:
                return found
        outcomes.append(found)
    return next((each for each in outcomes if isinstance(each, Missing)), outcomes[-1])


def _stay_on(pmu: Pmu) -> None:
    """Keeps this thread on one kind of core. The core undoes it after the check."""
    if pmu.cpus is not None:
        allowed = os.sched_getaffinity(0) & set(pmu.cpus)
        if not allowed:
            raise NotCountedError("this process may not run on its CPUs")
        os.sched_setaffinity(0, allowed)


def _instructions(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    _stay_on(pmu)
    expected = _TURNS * _workloads.INSTRUCTIONS_PER_TURN

    def attempt() -> Comparison | Missing:
        # The difference leaves out what it takes to read.
        short, long = (_during(session, partial(loop, turns)) for turns in (1, 1 + _TURNS))
        if min(short.share, long.share) < 1:
            return Missing("the event had to share the counters", "end other profilers")
        allowed = expected * 0.99, expected * 1.01
        return Comparison(long.require() - short.require(), expected, allowed=allowed)

    event = f"{pmu.name}/instructions/u"
    with _workloads.machine_loop() as loop, _on_this_thread(catalog, event) as session:
        return _settled(attempt)


def _register(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    _stay_on(pmu)
    # Pinned, so that no count is scaled. Another thread's read of a counter is a read(2).
    counter = Counter(f"{pmu.name}/instructions/uD", catalog=catalog)
    found = None
    with counter, ThreadPoolExecutor(1) as other:
        for _ in range(_REGISTER_READS):
            _workloads.spin(0.002)
            before = other.submit(counter.read).result()
            register, path, why = counter.read(), counter.path, counter.why
            after = other.submit(counter.read).result()
            if path != "rdpmc":
                continue
            if after <= before:
                return Missing("the kernel's own count did not rise")
            found = Comparison(register, (before + after) // 2, allowed=(before, after))
            if not before <= register <= after:
                break
    return found or Missing(f"the register is not used: {why}")


def _thread_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return usage.ru_minflt + usage.ru_majflt


def _touch(session: Session, most: float) -> Comparison | Missing:
    with _workloads.fresh_pages(_PAGES) as touch:
        before = _thread_faults()
        count = _during(session, touch)
        taken = _thread_faults() - before
    if not _PAGES <= taken <= most:
        return Missing(f"by getrusage, touching {_PAGES} pages took {taken} faults here")
    return Comparison(count.require(), _PAGES, allowed=(_PAGES, most))


def _faults(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    with _on_this_thread(catalog, f"{pmu.name}/page-faults/u") as session:
        return _settled(partial(_touch, session, _PAGES * 1.02))


def _faults_on_cpus(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    """Detects a container that renumbers CPUs. No upper bound: other processes fault too."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with Session(f"{pmu.name}/page-faults/u", catalog=catalog) as session:
        return _settled(partial(_touch, session, float("inf")))


def _clock(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    def attempt() -> Comparison | Missing:
        began, used = time.monotonic(), time.thread_time()
        count = _during(session, partial(_workloads.spin, _CLOCK_SECONDS, time.thread_time))
        used, passed = (time.thread_time() - used) * 1e3, (time.monotonic() - began) * 1e3
        measured, least = count.require(), _CLOCK_SECONDS * 1e3
        if used > least * 1.5:
            return Missing("reading took too long to compare the clocks")
        # task-clock goes on during interrupts and stolen time, and the thread's clock may not.
        if used * 1.05 < measured <= passed * 1.05:
            return Missing("interrupts or a hypervisor may have taken the time between the clocks")
        return Comparison(measured, used, "msec", allowed=(least * 0.95, used * 1.05))

    with _on_this_thread(catalog, f"{pmu.name}/task-clock/u") as session:
        return _settled(attempt)


def _system_calls(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    if POINTER_SIZE < 8:
        return Missing("a 64-bit kernel does not trace the system calls of a 32-bit program")
    if not pmu.state.machine.tracefs.find("syscalls", "sys_enter_getppid"):
        return Missing("this kernel has no tracepoints for system calls")

    def call() -> None:
        for _ in range(_CALLS):
            os.getppid()

    with _on_this_thread(catalog, "syscalls:sys_enter_getppid") as session:
        count = _during(session, call)
    if count.state == "narrowed":
        return Missing(count.reason)
    return Comparison(count.require(), _CALLS)


def _energy(catalog: Catalog, pmu: Pmu) -> Comparison | Missing:
    with Session(f"{pmu.name}/energy-pkg/", catalog=catalog) as session:
        works = time.sleep, _workloads.spin
        counts = [_during(session, partial(work, _ENERGY_SECONDS)) for work in works]
    rest, load = (count.require() / count.seconds for count in counts)
    if _LEAST_WATTS <= load <= rest:
        return Missing(
            f"it was {load:.3g} W under load and {rest:.3g} W before, as other work can cause",
            "try again on an idle machine",
        )
    least = max(rest, _LEAST_WATTS)
    allowed = least, max(least, MOST_WATTS * len(pmu.cpus or (0,)))
    return Comparison(load, least, "W", allowed=allowed, note=f"at rest it was {rest:.3g} W")
