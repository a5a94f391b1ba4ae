"""Reads from a real PMU's registers. tests/guest/test_direct.py runs this file on arm64.

It needs nothing from conftest.py, and changes no setting of the machine.
"""

import contextlib
import itertools
import os
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pmuctl

ARM = os.uname().machine == "aarch64"
ZEROS = bytes(1 << 20)
MORE_THAN_FIT = 34


def work():
    ZEROS.count(1)


def perf_descriptors():
    links = (path for path in Path("/proc/self/fd").iterdir() if path.is_symlink())
    return {int(path.name) for path in links if "perf_event" in os.readlink(path)}


@pytest.fixture(scope="module")
def pmu():
    """The name of a core PMU, with this thread kept on its CPUs."""
    allowed = os.sched_getaffinity(0)
    with pmuctl.Catalog() as catalog:
        cores = [event.pmu for event in catalog.resolve("instructions")]
    core = next(each for each in cores if allowed & set(each.cpus or allowed))
    os.sched_setaffinity(0, allowed & set(core.cpus or allowed))
    try:
        with pmuctl.Counter(f"{core.name}/instructions/") as counter:
            counter.read()
            if counter.path != "rdpmc":
                assert "disagreed" not in counter.why
                pytest.skip(counter.why)
        yield core.name
    except pmuctl.NotCountedError as error:
        pytest.skip(str(error))
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.fixture
def count(pmu):
    """Opens a counter. Its `kernel()` is the count and the times that read(2) gives."""
    with contextlib.ExitStack() as cleanup:
        catalog = cleanup.enter_context(pmuctl.Catalog())

        def count(event, modifiers=""):
            before = perf_descriptors()
            counter = pmuctl.Counter(f"{pmu}/{event}/{modifiers}", catalog=catalog)
            (descriptor,) = perf_descriptors() - before
            counter.kernel = lambda: struct.unpack("3Q", os.read(descriptor, 24))
            return cleanup.enter_context(counter)

        yield count


def bracketed(counter):
    before, value, after = counter.kernel()[0], counter.read(), counter.kernel()[0]
    assert counter.path == "rdpmc", counter.why
    assert before <= value <= after
    return value


def test_counts_agree_with_the_kernel_across_context_switches(count):
    counters = [count("instructions"), count("instructions", "D"), count("cycles", "u")]
    last = [0] * len(counters)
    switches = Path("/proc/thread-self/status").read_text
    before = int(switches().partition("\nvoluntary_ctxt_switches:")[2].split()[0])
    for _ in range(100):
        time.sleep(0.001)
        now = [bracketed(counter) for counter in counters]
        assert all(new > old for new, old in zip(now, last, strict=True))
        last = now
    assert int(switches().partition("\nvoluntary_ctxt_switches:")[2].split()[0]) > before + 50


def test_counts_agree_with_the_kernel_past_32_bits(count):
    # The first takes arm64's 64-bit cycle counter; the others get 32 bits.
    counters = [count("cycles,long" if ARM else "cycles"), count("cycles"), count("instructions")]
    while min(bracketed(counter) for counter in counters[:2]) < (1 << 32) + (1 << 26):
        work()
        bracketed(counters[2])


def test_times_agree_with_the_kernel(count):
    counter = count("instructions")
    for _ in range(20):
        work()
        before, ours, after = counter.kernel(), counter.read_with_times(), counter.kernel()
        assert counter.path == "rdpmc" or "only the kernel has them" in counter.why
        assert before[0] <= ours[0] <= after[0]
        for time_ in 1, 2:  # the page's conversion rounds
            assert before[time_] - 1000 <= ours[time_] <= after[time_] + 1000


@pytest.mark.parametrize("modifiers", ["", "D"])
def test_ten_thousand_reads_make_no_system_call(count, modifiers):
    try:
        calls = pmuctl.Counter("raw_syscalls:sys_enter")
    except pmuctl.PmuctlError as error:
        pytest.skip(str(error))
    with calls:
        read = count("instructions", modifiers).read
        first, second = calls.read(), calls.read()
        for _ in itertools.repeat(None, 10_000):
            read()
        assert calls.read() - second == second - first == 1


def test_a_multiplexed_count_is_scaled_and_takes_both_paths(count):
    whole = count("instructions", "Du")
    crowd = [count("instructions", "u") for _ in range(14)]
    last = crowd[-1]
    start, paths = whole.read(), set()
    deadline = time.thread_time() + 1
    while time.thread_time() < deadline:
        work()
        with contextlib.suppress(pmuctl.NotCountedError):
            last.read()
            paths.add((last.path, last.why))
    raw, enabled, running = last.read_with_times()
    if running == enabled:
        pytest.skip("this PMU has room for all of them")
    assert ("read", "the event was not on a hardware counter just then") in paths
    assert any(path == "rdpmc" or "only the kernel has" in why for path, why in paths)
    assert last.read() == pytest.approx(raw * enabled / running, rel=0.02)
    assert last.read() == pytest.approx(whole.read() - start, rel=0.25)


def test_events_that_find_no_counter_have_no_count(count):
    with pytest.raises(pmuctl.NotCountedError, match="pin fewer events"):
        for _ in range(MORE_THAN_FIT):
            count("instructions", "D").read()
    starved = count("instructions")
    work()
    for read in starved.read, starved.read_with_times:
        with pytest.raises(pmuctl.NotCountedError, match="not been on a hardware counter"):
            read()


def test_another_thread_gets_the_measured_threads_count(count):
    counter = count("instructions")
    before = bracketed(counter)
    with ThreadPoolExecutor(1) as pool:
        value = pool.submit(counter.read).result()
    assert (counter.path, "another one asked" in counter.why) == ("read", True)
    assert before < value < bracketed(counter)


def test_a_thread_that_has_ended_keeps_its_count(count):
    made = []
    for job in lambda: made.append(count("instructions")), lambda: made.append(made[0].read()):
        thread = threading.Thread(target=job)  # the second gets the first one's pthread_t
        thread.start()
        thread.join()
    counter, value = made
    assert counter.path == "read"
    assert 0 < value <= counter.kernel()[0]


def test_a_forked_child_gets_its_parents_count(count):
    counter = count("instructions")
    before = bracketed(counter)
    child = os.fork()
    if not child:
        status = 1
        try:
            assert counter.read() > before and "forked" in counter.why
            own = count("instructions")
            counter.close()
            bracketed(own)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    bracketed(counter)


def test_closing_unmaps_the_page(count):
    counter = count("instructions")
    read = counter.read
    assert "perf_event" in Path("/proc/self/maps").read_text()
    counter.close()
    assert "perf_event" not in Path("/proc/self/maps").read_text()
    with pytest.raises(pmuctl.NotCountedError, match="closed"):
        read()
