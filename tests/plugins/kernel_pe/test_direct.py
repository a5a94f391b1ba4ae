"""`pmuctl.Counter` on the kernel's events, with the C extension and without."""

import gc
import mmap
import os
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import pmuctl_kernel_pe
from pmuctl import Catalog, Counter, EventError, NotCountedError, Target
from pmuctl_kernel_pe import _direct
from pmuctl_kernel_pe._direct_why import Route, explain

PAGES = 300


@pytest.fixture
def extension():
    if _direct.native is None:
        pytest.skip("the C extension was not built")


@pytest.fixture(params=["C", "Python"])
def language(request, monkeypatch, may_count):
    if request.param == "C":
        request.getfixturevalue("extension")
    else:
        monkeypatch.setattr(_direct, "native", None)
    return request.param


def fault_pages():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as memory:
        for page in range(PAGES):
            memory[page * mmap.PAGESIZE] = 1


def open_events():
    links = (path for path in Path("/proc/self/fd").iterdir() if path.is_symlink())
    return sum("perf_event" in os.readlink(path) for path in links)


@pytest.mark.skipif("-fsanitize" not in os.environ.get("CFLAGS", ""), reason="for scripts/sanitize")
def test_the_extension_under_test_has_the_sanitizers():
    built = Path(_direct.native.__file__).read_bytes()
    assert b"__asan_report" in built and b"__ubsan_handle" in built


@pytest.mark.parametrize("event", ["page-faults", "page-faults:D", "{page-faults}"])
def test_it_counts_this_thread_alone(language, event):
    with Counter(event) as counter, ThreadPoolExecutor(1) as pool:
        before = counter.read()
        fault_pages()
        # Far more there, since after a fork Python's own heap can add hundreds here.
        pool.submit(lambda: [fault_pages() for _ in range(40)]).result()
        assert PAGES <= counter.read() - before < 30 * PAGES
        count, enabled, running = counter.read_with_times()
        assert count >= before + PAGES and enabled == running > 0


def test_it_says_why_it_uses_a_system_call(language):
    with Counter("page-faults") as counter:
        assert counter.path == "read"
        assert {"C": "no register", "Python": "install a C compiler"}[language] in counter.why


def test_another_thread_gets_the_measured_threads_count(language):
    with Counter("page-faults") as counter, ThreadPoolExecutor(1) as pool:
        fault_pages()
        assert PAGES <= pool.submit(counter.read).result() <= counter.read()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_reads_and_closes_without_harm(language):
    with Counter("page-faults") as counter:
        fault_pages()
        child = os.fork()
        if not child:
            status = 1
            try:
                assert counter.read() >= PAGES
                counter.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        before = counter.read()
        fault_pages()
        assert counter.read() >= before + PAGES


def test_a_closed_counter_has_no_count_and_no_descriptor(language):
    before = open_events()
    counter = Counter("page-faults")
    reads = counter.read, counter.read_with_times
    assert open_events() == before + 1
    counter.close()
    counter.close()
    assert open_events() == before
    for read in reads:
        with pytest.raises(NotCountedError, match="closed"):
            read()


def test_a_kept_read_keeps_the_event_open_and_no_longer(language):
    before = open_events()
    read = Counter("page-faults").read
    gc.collect()
    fault_pages()
    assert read() >= PAGES
    del read
    gc.collect()
    assert open_events() == before


def test_a_read_that_races_close_never_gets_another_file(language, tmp_path):
    bait = tmp_path / "bait"
    bait.write_bytes(struct.pack("Q", 1 << 62) * 4096)

    def keep_reading(counter, begun):
        with pytest.raises(NotCountedError, match="closed"):
            while counter.read() < 1 << 62:
                begun.set()

    interval = sys.getswitchinterval()
    with Catalog() as catalog, ThreadPoolExecutor(1) as pool, ExitStack() as cleanup:
        cleanup.callback(sys.setswitchinterval, interval)
        sys.setswitchinterval(1e-5)
        for _ in range(150):
            counter, begun = Counter("page-faults", catalog=catalog), threading.Event()
            reading = pool.submit(keep_reading, counter, begun)
            assert begun.wait(60)
            counter.close()
            with open(bait, "rb", buffering=0) as heir:  # takes the descriptor's number, if free
                reading.result(60)
                assert heir.tell() == 0


def test_an_event_that_cannot_be_opened_says_why(language):
    before = open_events()
    with pytest.raises(NotCountedError, match="1:9999"):
        Counter("1:9999")
    assert open_events() == before


def test_the_read_hook_works_beside_the_direct_reader(language):
    with Catalog() as catalog, ExitStack() as cleanup:
        events = catalog.resolve("page-faults")
        target = Target(inherit=False, reads_itself=True)
        opened = pmuctl_kernel_pe.open_batch(events[0].pmu, events, target, cleanup)
        fault_pages()
        (((count,), enabled, running),) = pmuctl_kernel_pe.read(opened.handle)
        assert PAGES <= count <= opened.direct.read() and enabled == running


def test_a_core_event_without_a_register_is_read_through_its_page(extension, may_count, tree):
    """A real event's real page: a made-up sysfs calls the software PMU a CPU's."""
    tree.add("software", 1, formats=False, cpus="0-3", rdpmc=0)
    with tree.catalog() as catalog, Counter("page-faults", catalog=catalog) as counter:
        fault_pages()
        assert counter.read() >= PAGES
        if _direct.native.HAS_REGISTERS:
            assert "perf_event" in Path("/proc/self/maps").read_text()
            assert (counter.path, "echo 1 | sudo tee" in counter.why) == ("read", True)
    assert "perf_event" not in Path("/proc/self/maps").read_text()


class Register:
    """Stands in for the extension's reader, on a pipe that gives the counts 10 and 20."""

    def __init__(self, count, restartable):
        self.read, self.map, self.mapped = lambda: count, lambda: restartable, True

    def unmap(self):
        self.mapped = False


@pytest.mark.parametrize(
    ("hybrid", "restartable", "count", "obstacle"),
    [
        (False, False, 15, None),
        (True, True, 15, None),
        (True, False, 15, "glibc 2.35"),
        (False, True, 9, "disagreed"),
        (False, True, 15 + (1 << 48), "disagreed"),
    ],
)
def test_a_register_that_is_unsafe_or_wrong_is_not_used(tree, hybrid, restartable, count, obstacle):
    tree.add("cpu_core", 4, cpus="0-1")
    if hybrid:
        tree.add("cpu_atom", 10, cpus="2-3")
    (event,) = tree.resolve("cpu_core/instructions/")
    register, (reading, writing) = Register(count, restartable), os.pipe()
    with open(reading, "rb"), open(writing, "wb"):
        os.write(writing, struct.pack("6Q", 10, 5, 5, 20, 6, 6))
        why = _direct._map(register, reading, event.pmu.state)
    assert register.mapped == (obstacle is None)
    assert obstacle in why if obstacle else why is None


@pytest.mark.parametrize(
    ("files", "switch", "route", "words"),
    [
        ({"rdpmc": 0}, None, Route.DENIED, "echo 1 | sudo tee"),
        ({"rdpmc": 1}, None, Route.DENIED, "does not let"),
        ({"rdpmc": 0}, None, Route.NO_INDEX, "not on a hardware counter"),
        ({}, None, Route.DENIED, "does not let"),
        ({"format/rdpmc": "config1:1"}, 0, Route.NO_INDEX, "kernel.perf_user_access=1"),
        ({"format/rdpmc": "config1:1"}, 0, Route.DENIED, "kernel.perf_user_access=1"),
        ({"format/rdpmc": "config1:1"}, 1, Route.NO_INDEX, "not on a hardware counter"),
    ],
)
def test_the_remedy_is_given_only_where_access_is_off(tree, files, switch, route, words):
    tree.add("cpu", 4, files)
    tree.write({} if switch is None else {"proc/sys/kernel/perf_user_access": switch})
    assert words in explain(route, tree.resolve("instructions")[0].pmu.state)


@pytest.mark.parametrize(("event", "scaled"), [("instructions", 4000), ("instructions:D", 1000)])
def test_python_scales_a_multiplexed_count(tree, kernel, event, scaled):
    tree.add("cpu", 4)
    kernel.share = lambda leader: 0.25
    with tree.catalog() as catalog, Counter(event, catalog=catalog) as counter:
        assert [counter.read(), counter.read()] == [0, scaled]
        assert counter.read_with_times() == (2000, 2 * 10**6, 500_000)
        kernel.share = lambda leader: 0
        with pytest.raises(NotCountedError, match="has not been on"):
            counter.read()
        kernel.read = lambda descriptor, size: b""
        with pytest.raises(NotCountedError, match="pin fewer"):
            counter.read()


@pytest.fixture
def hybrid(tree):
    tree.add("cpu_core", 4, cpus="0-1")
    tree.add("cpu_atom", 10, cpus="2-3")
    with tree.catalog() as catalog:
        yield catalog


@pytest.mark.parametrize(
    ("core", "atom", "expected"),
    [(0.75, 0.25, 10_000), (1, 0, 10_000), (0.5, 0.4999, 9999), (0.25, 0.25, 10_000)],
)
def test_the_kinds_of_core_add_up_and_are_scaled_as_one(kernel, hybrid, core, atom, expected):
    kernel.share = lambda event: core if event.attr.config >> 32 == 4 else atom
    kernel.step = lambda event: round(1000 * kernel.share(event) * 10)
    with Counter("instructions:u", catalog=hybrid) as counter:
        assert [counter.read() for _ in range(11)][-1] == expected * 10
        assert (counter.name, counter.path) == ("instructions:u", "read")
        assert "/instructions/" in counter.why


def test_a_sum_with_a_part_missing_is_refused(kernel, hybrid):
    kernel.refuse = lambda event: 2 * (event.attr.config >> 32 == 10)
    with pytest.raises(NotCountedError, match="cpu_atom/instructions/"):
        Counter("instructions", catalog=hybrid)


@pytest.mark.parametrize("text", ["cpu_core/cycles/,cpu_atom/instructions/", "cycles,cycles"])
def test_different_events_are_not_added_up(kernel, hybrid, text):
    with pytest.raises(EventError, match="takes one event"):
        Counter(text, catalog=hybrid)
