"""The extension's sources, run on made-up pages. scripts/sanitize adds its flags through CFLAGS."""

import errno
import importlib.util
import mmap
import os
import re
import shlex
import struct
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pmuctl import NotCountedError
from pmuctl_kernel_pe._direct_why import Failure, Route, failure
from support.data import REPOSITORY

HERE = Path(__file__).parent
SOURCES = REPOSITORY / "plugins/kernel_pe/src/pmuctl_kernel_pe"
WIDTHS = [32, 40, 48, 64]
RDPMC, TIME, TIME_SHORT = 1 << 2, 1 << 3, 1 << 5
U64 = st.integers(0, 2**64 - 1)
FROM_THE_KERNEL = 777

# Where linux/perf_event.h puts each field, then direct_made_up_cpu.h's own.
FIELDS = {
    "lock": (8, "I"),
    "index": (12, "I"),
    "offset": (16, "Q"),
    "enabled": (24, "Q"),
    "running": (32, "Q"),
    "capabilities": (40, "Q"),
    "width": (48, "H"),
    "shift": (50, "H"),
    "mult": (52, "I"),
    "time_offset": (56, "Q"),
    "cycles": (80, "Q"),
    "mask": (88, "Q"),
    "clock": (96, "Q"),
    "register": (112, "Q"),  # counter 1
}
USUAL = {"index": 2, "capabilities": RDPMC | TIME, "width": 48, "enabled": 9, "running": 9}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def build(source, *flags):
        product = tmp_path_factory.mktemp("built") / source.stem
        warnings = ["-Wall", "-Wextra", "-Werror"]
        command = ["cc", "-O2", *warnings, *shlex.split(os.environ.get("CFLAGS", "")), "-pthread"]
        try:
            subprocess.run([*command, f"-I{SOURCES}", source, *flags, "-o", product], check=True)
        except FileNotFoundError:
            pytest.skip("needs a C compiler")
        return product

    return build


@pytest.fixture(scope="module")
def native(build):
    """The extension, built for a CPU whose registers are in the page."""
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        pytest.skip("needs Python's headers")
    flags = ["-isystem", headers, "-include", headers / "pyconfig.h"]
    flags += ["-include", HERE / "direct_made_up_cpu.h", "-shared", "-fPIC"]
    product = build(SOURCES / "_direct_native.c", *flags)
    spec = importlib.util.spec_from_file_location(
        "made_up._direct_native", product.rename(product.with_suffix(".so"))
    )
    return importlib.util.module_from_spec(spec)


class MadeUpEvent:
    """A file whose first page is the event's page, and whose read(2) answers from the second."""

    def __init__(self, native, pinned=False, **fields):
        with tempfile.NamedTemporaryFile(prefix="made-up-event") as file:
            self.descriptor = os.dup(file.fileno())
        os.ftruncate(self.descriptor, mmap.PAGESIZE)
        self.write(**USUAL | fields)
        self.answer(FROM_THE_KERNEL, 5, 5)
        self.reader = native.Reader(self.descriptor, pinned, failure)
        self.reader.map()

    def write(self, **fields):
        for name, value in fields.items():
            place, kind = FIELDS[name]
            os.pwrite(self.descriptor, struct.pack(kind, value), place)

    def answer(self, *words):
        """What the next read(2) gives."""
        os.ftruncate(self.descriptor, mmap.PAGESIZE)
        os.pwrite(self.descriptor, struct.pack(f"{len(words)}Q", *words), mmap.PAGESIZE)
        os.lseek(self.descriptor, mmap.PAGESIZE, os.SEEK_SET)

    def read(self):
        return self.reader.read(), self.reader.route

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.reader.close()
        os.close(self.descriptor)


def mappings():
    return Path("/proc/self/maps").read_text().count("made-up-event")


@pytest.fixture(scope="module")
def race(build):
    return build(HERE / "direct_race.c")


@pytest.mark.parametrize("writer", ["signal", "thread"])
@pytest.mark.parametrize("width", WIDTHS)
def test_a_racing_writer_never_tears_a_reading(race, width, writer):
    output = subprocess.check_output([race, str(width), writer], timeout=120)
    reads, torn_attempts, wrong = map(int, output.split())
    assert reads > 0 and torn_attempts > 0
    assert wrong == 0


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="runs x86-64 instructions")
def test_an_interrupted_sequence_never_reaches_the_register(build):
    program = build(HERE / "direct_sequence.c", "-ldl")
    guarded = subprocess.run([program, "guarded"], capture_output=True, timeout=120)
    if guarded.returncode == 77:
        pytest.skip("needs restartable sequences: glibc 2.35 or later")
    assert (guarded.returncode, int(guarded.stdout)) == (0, 0)
    assert int(subprocess.check_output([program, "bare"], timeout=120)) > 0


@pytest.mark.parametrize("width", WIDTHS)
@settings(deadline=None)
@given(count=U64, data=st.data())
def test_the_register_is_sign_extended_from_its_width(native, width, count, data):
    lowest, highest = -(2 ** (width - 1)), 2 ** (width - 1) - 1
    held = data.draw(st.sampled_from([lowest, -1, 0, highest]) | st.integers(lowest, highest))
    stray_bits = data.draw(U64) >> width << width
    fields = {"register": held % 2**width | stray_bits, "offset": (count - held) % 2**64}
    with MadeUpEvent(native, width=width, **fields) as event:
        assert event.read() == (count, Route.REGISTER)


@settings(deadline=None)
@given(clock=U64, mult=st.integers(0, 2**32 - 1), shift=st.integers(0, 32), short=st.booleans())
def test_times_are_brought_up_to_date(native, clock, mult, shift, short):
    age, mask = 12345, 2**56 - 1
    fields = {"clock": clock, "mult": mult, "shift": shift, "enabled": 300, "running": 100}
    fields["time_offset"] = (age - (clock * mult >> shift)) % 2**64
    if short:  # the register has lost the top bits, which an earlier reading supplies
        fields |= {"clock": clock & mask, "cycles": max(clock - 2**40, 0), "mask": mask}
        fields["capabilities"] = RDPMC | TIME | TIME_SHORT
    with MadeUpEvent(native, register=10**6, **fields) as event:
        assert event.reader.read_with_times() == (10**6, 300 + age, 100 + age)
        assert event.read() == (10**6 * (300 + age) // (100 + age), Route.REGISTER)


@settings(deadline=None)
@given(count=U64, times=st.lists(st.integers(1, 2**64 - 1), min_size=2, max_size=2).map(sorted))
def test_scaling_is_exact_at_any_size_on_both_paths(native, count, times):
    running, enabled = times
    with MadeUpEvent(native, offset=count, enabled=enabled, running=running) as event:
        assert event.read() == (count * enabled // running, Route.REGISTER)
        event.write(index=0)
        event.answer(count, enabled, running)
        assert event.read() == (count * enabled // running, Route.NO_INDEX)


def test_a_pinned_event_is_never_scaled_and_needs_no_clock(native):
    with MadeUpEvent(native, pinned=True, register=50, running=3, capabilities=RDPMC) as event:
        assert event.read() == (50, Route.REGISTER)
        event.write(index=0)
        event.answer(60, 9, 3)
        assert event.read() == (60, Route.NO_INDEX)


def test_without_a_clock_only_the_times_need_the_kernel(native):
    with MadeUpEvent(native, register=50, capabilities=RDPMC) as event:
        assert event.read() == (50, Route.REGISTER)
        assert event.reader.read_with_times() == (FROM_THE_KERNEL, 5, 5)
        assert event.reader.route == Route.NO_CLOCK


@pytest.mark.parametrize(
    ("fields", "route"),
    [
        ({"capabilities": TIME}, Route.DENIED),
        ({"index": 0}, Route.NO_INDEX),
        ({"index": 99}, Route.ODD_COUNTER),
        ({"width": 0}, Route.ODD_COUNTER),
        ({"width": 65}, Route.ODD_COUNTER),
        ({"capabilities": RDPMC, "running": 3}, Route.NO_CLOCK),
        ({"lock": 1}, Route.CHANGED),
    ],
)
def test_a_page_that_cannot_be_used_leads_to_the_kernel(native, fields, route):
    with MadeUpEvent(native, **fields) as event:
        assert event.read() == (FROM_THE_KERNEL, route)


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(("words", "reason"), [((), "stopped it"), ((0, 9, 0), "has not been on")])
def test_no_count_is_an_error_not_a_zero(native, pinned, words, reason):
    with MadeUpEvent(native, pinned, index=0) as event:
        for read in event.reader.read, event.reader.read_with_times:
            event.answer(*words)
            with pytest.raises(NotCountedError, match=reason):
                read()


def test_a_descriptor_that_fails_is_an_error(native):
    reader = native.Reader(1 << 30, False, failure)
    with pytest.raises(NotCountedError, match=os.strerror(errno.EBADF)):
        reader.read()
    with pytest.raises(OSError, match=os.strerror(errno.EBADF)):
        reader.map()


def test_another_thread_stays_off_the_page(native):
    with MadeUpEvent(native, register=50) as event, ThreadPoolExecutor(1) as pool:
        assert pool.submit(event.read).result() == (FROM_THE_KERNEL, Route.OTHER_THREAD)
        assert event.read() == (50, Route.REGISTER)


def test_a_later_thread_is_not_taken_for_one_that_ended(native):
    with ThreadPoolExecutor(1) as pool:
        event = pool.submit(MadeUpEvent, native).result()
    with event, ThreadPoolExecutor(1) as pool:
        assert pool.submit(event.read).result() == (FROM_THE_KERNEL, Route.OTHER_THREAD)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_neither_reads_nor_unmaps_the_pages_address(native):
    with MadeUpEvent(native, register=50) as event:
        child = os.fork()
        if not child:
            status = 1
            try:
                with MadeUpEvent(native, register=60) as own:
                    assert event.read() == (FROM_THE_KERNEL, Route.FORKED)
                    event.reader.close()
                    assert mappings() == 2
                    assert own.read() == (60, Route.REGISTER)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert event.read() == (50, Route.REGISTER)


def test_closing_or_dropping_a_reader_unmaps_its_page(native):
    with MadeUpEvent(native) as event:
        dropped = native.Reader(event.descriptor, False, failure)
        dropped.map()
        assert mappings() == 2
        del dropped
        event.reader.close()
        assert mappings() == 0
        for read in event.reader.read, event.reader.read_with_times:
            with pytest.raises(NotCountedError, match="closed"):
                read()


def test_python_and_c_number_routes_and_failures_alike():
    routes = re.findall(r"^    ROUTE_(\w+),$", (SOURCES / "_page.h").read_text(), re.MULTILINE)
    assert list(enumerate(routes)) == [(route.value, route.name) for route in Route]
    failures = re.findall(r"FAILURE_(\w+) = (-\d)", (SOURCES / "_direct_native.c").read_text())
    assert failures == [(each.name, str(each.value)) for each in Failure]
