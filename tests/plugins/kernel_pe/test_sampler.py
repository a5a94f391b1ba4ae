"""`pmuctl_kernel_pe.sample` on the running kernel."""

import errno
import mmap
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import pairwise

import pytest

import pmuctl_kernel_pe
from pmuctl import Catalog, Event, EventError, Host, NotCountedError, PmuctlError, Target
from pmuctl.testing import FakePmu
from pmuctl_kernel_pe import (
    DeviceReading,
    Lost,
    Sample,
    Summary,
    ThreadSummary,
    Throttled,
    _attr,
    sample,
)
from pmuctl_kernel_pe._sample import parse, sampler
from pmuctl_kernel_pe._syscalls import Kernel

pytestmark = pytest.mark.usefixtures("may_count")

FAULTS = "{page-faults,minor-faults,task-clock}:Su"
PRELUDE = """
import mmap, os, sys, threading, time
def touch(pages):
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    for page in range(pages):
        memory[page * mmap.PAGESIZE] = 1
def worker(pages, pause=0):
    with open("/proc/thread-self/comm", "w") as comm:
        comm.write(f"touch{pages}")
    time.sleep(pause)
    for cpu in sorted(os.sched_getaffinity(os.getpid()))[:2] * 2:
        os.sched_setaffinity(0, {cpu})
        touch(pages // 2 // min(len(os.sched_getaffinity(os.getpid())), 2))
def in_threads(*sizes, pause=0):
    threads = [threading.Thread(target=worker, args=(size, pause)) for size in sizes]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
"""


def python(code):
    return [sys.executable, "-S", "-c", PRELUDE + code]


def of(kind, records):
    return [record for record in records if isinstance(record, kind)]


def touch(pages):
    with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1


def this_thread():
    return Target(threads=[threading.get_native_id()], inherit=False)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.fixture
def snapshots(monkeypatch):
    """The samples as the kernel wrote them."""
    seen = []

    def spy(data, cpu):
        records = parse.parse(data, cpu)
        seen.extend(of(parse.Snapshot, records))
        return records

    monkeypatch.setattr(sampler, "parse", spy)
    return seen


@pytest.fixture
def refuse(monkeypatch):
    """Puts a rule, which gives an errno or 0 for an attr, in front of the real kernel."""
    real = Kernel.open

    def install(rule):
        def guarded(self, attr, *where):
            if code := rule(attr):
                raise OSError(code, os.strerror(code))
            return real(self, attr, *where)

        monkeypatch.setattr(Kernel, "open", guarded)

    return install


@pytest.fixture
def before_6_12(refuse):
    refuse(lambda attr: errno.EINVAL * bool(attr.flags & _attr.INHERIT and attr.sample_type & 16))


@pytest.fixture
def inherits():
    trial = _attr.DUMMY._replace(sample_period=1, sample_type=parse.SAMPLE_TYPE)
    if Kernel().refusal(trial.having(_attr.DISABLED | _attr.INHERIT)):
        pytest.skip("needs Linux 6.12, for threads to inherit a sampled group")


def assert_adds_up(records, snapshots):
    last = {each.stream: each.counts for each in sorted(snapshots)}
    summary = records[-1]
    for at, name in enumerate(summary.totals):
        changes = [each.values[name] for each in of(Sample, records)]
        by_thread = [each.totals[name] for each in of(ThreadSummary, records)]
        assert min(changes) >= 0
        assert sum(changes) == sum(counts[at] for counts in last.values())
        assert sum(changes) == sum(by_thread) == summary.totals[name]
    assert summary.samples == len(snapshots)


def assert_touched(records, *sizes):
    found = {thread.comm: thread.totals["page-faults"] for thread in of(ThreadSummary, records)}
    for pages in sizes:
        assert pages - 20 <= found[f"touch{pages}"] <= pages + 100


def test_inherited_threads_on_several_cpus_each_get_their_own_counts(inherits, snapshots):
    began = time.monotonic_ns()
    records = list(sample(FAULTS, period=10, command=python("in_threads(1000, 2000, 4000)")))
    assert_touched(records, 1000, 2000, 4000)
    assert_adds_up(records, snapshots)
    samples = of(Sample, records)
    assert {each.values["page-faults"] for each in samples} == {10}
    times = [began, *(each.time_ns for each in samples), time.monotonic_ns()]
    assert times == sorted(times)
    assert {each.cpu for each in samples} >= set(sorted(os.sched_getaffinity(0))[:2])


def test_without_inheritance_only_the_first_thread_is_sampled():
    command, target = python("in_threads(400)"), Target(inherit=False)
    with sample(FAULTS, period=10, command=command, target=target) as samples:
        assert {each.tid for each in of(Sample, samples)} == {samples.command.pid}


def test_an_exec_in_another_thread_repeats_no_count(inherits, snapshots):
    code = "threading.Thread(target=lambda: (touch(500), os.execvp('ls', ['ls', '-d']))).start()"
    records = list(sample(FAULTS, period=10, command=python(code + "; time.sleep(60)")))
    assert {each.values["page-faults"] for each in of(Sample, records)} == {10}
    assert "ls" in {thread.comm for thread in of(ThreadSummary, records)}
    assert_adds_up(records, snapshots)


def notes_on_threads(sampler):
    """How much follows the last sample depends on the machine."""
    return [note for note in sampler.notes if not note.startswith("the samples cover")]


def test_a_running_process_is_sampled_in_its_old_and_new_threads_until_it_ends(inherits):
    code = """
go = threading.Event()
old = threading.Thread(target=lambda: (go.wait(), worker(800)))
old.start(), print(flush=True), sys.stdin.read(), go.set(), in_threads(1600)"""
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with sample(FAULTS, period=10, target=Target(processes=[child.pid])) as samples:
            child.stdin.close()
            assert_touched(list(samples), 800, 1600)
            assert not notes_on_threads(samples)


def test_a_thread_that_starts_during_the_opening_is_counted_once(inherits, refuse):
    go = threading.Event()
    late = threading.Thread(target=lambda: (go.wait(), touch(1000)))
    trackers = []

    def start_after_the_first_cpu(attr):
        if attr.flags & _attr.INHERIT and attr.read_format and not attr.sample_period:
            trackers.append(attr)
            if len(trackers) == 1:
                late.start()

    refuse(start_after_the_first_cpu)
    try:
        with sample(FAULTS, period=10, target=Target(processes=[os.getpid()])) as samples:
            os.sched_setaffinity(late.native_id, {max(os.sched_getaffinity(0))})
            go.set()
            late.join()
            samples.stop()
            (thread,) = [t for t in of(ThreadSummary, samples) if t.tid == late.native_id]
    finally:
        go.set()
    assert 980 <= thread.totals["page-faults"] <= 1100


def test_before_6_12_new_threads_are_followed_and_let_go(before_6_12, snapshots):
    code = "in_threads(1000, 2000, pause=1); time.sleep(0.5)"
    records, held = [], []
    with sample(FAULTS, period=10, command=python(code)) as samples:
        at_first = descriptors()
        for batch in samples.batches():
            records += batch
            held.append(descriptors())
    assert_touched(records, 1000, 2000)
    assert_adds_up(records, snapshots)
    assert max(held) > at_first == held[-2]
    (note,) = notes_on_threads(samples)
    assert "before Linux 6.12" in note


def test_before_6_12_a_single_thread_needs_no_note(before_6_12):
    with sample(FAULTS, period=10, command=python("worker(600)")) as samples:
        assert list(samples)[-1].totals["page-faults"] >= 600
    assert not notes_on_threads(samples)


def test_every_lost_record_is_reported_even_when_none_follows(snapshots):
    with sample(FAULTS, period=1, target=this_thread(), buffer_size=1) as samples:
        touch(5000)
        samples.stop()
        records = list(samples)
    summary = records[-1]
    assert summary.lost == sum(each.records for each in of(Lost, records)) > 3000
    assert 5000 <= summary.samples + summary.lost <= 5100
    assert_adds_up(records, snapshots)


def test_the_sample_after_a_loss_covers_it(snapshots):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with sample(FAULTS, period=1, target=this_thread(), buffer_size=1) as samples:
            touch(5000)
            records = next(samples.batches())
            touch(3)
            samples.stop()
            records += samples
    finally:
        os.sched_setaffinity(0, allowed)
    timed = of((Sample, Lost), records)
    lost = of(Lost, timed)[0]
    # The loss is stamped just after the sample that it precedes in the ring.
    near = of(Sample, timed[timed.index(lost) - 1 :][:3])
    assert max(each.values["page-faults"] for each in near) == lost.records + 1 > 3000
    assert_adds_up(records, snapshots)


def test_throttling_is_counted(may_count_everything, tracefs, snapshots):
    # It counts nanoseconds, so each hit overflows a period of 1 many times at once.
    group = "{sched:sched_stat_runtime,page-faults}:S"
    records = list(sample(group, period=1, command=["sleep", "0.01"]))
    assert records[-1].throttled == len(of(Throttled, records)) > 0
    assert_adds_up(records, snapshots)


def test_whole_cpus_count_no_time_twice(may_count_everything, snapshots):
    began = time.monotonic_ns()
    cpu = min(os.sched_getaffinity(0))
    command = python(f"os.sched_setaffinity(0, [{cpu}]); in_threads(8000, 9000)")
    records = list(sample("{cpu-clock,cs}:S", command=command, target=Target(cpus=[cpu])))
    assert {each.cpu for each in of(Sample, records)} == {cpu}
    assert {"touch8000", "touch9000"} <= {thread.comm for thread in of(ThreadSummary, records)}
    assert records[-1].totals["cpu-clock"] <= time.monotonic_ns() - began
    assert_adds_up(records, snapshots)


class Meter(FakePmu):
    """Gains 7 at each read, and waits at each for `gate`."""

    def __init__(self, name):
        super().__init__(Event(f"{name}_bytes", scale=512, unit="B"), name=name, may_block=True)
        self.gate, self.times = threading.Event(), []
        self.gate.set()

    TYPE_RANGE = None

    @pmuctl_kernel_pe.hookimpl
    def read(self):
        self.gate.wait()
        self.times.append(time.monotonic_ns())
        return [7 * len(self.times)]


def catalog_with(*devices, **options):
    plugins = {"kernel_pe": pmuctl_kernel_pe} | {device.name: device for device in devices}
    return Catalog(plugins=plugins, **options)


def test_a_device_is_read_once_a_drain_and_has_its_own_time():
    disk = Meter("disk")
    with catalog_with(disk) as catalog:
        group, command = "{cpu-clock,disk_bytes}:S", python("touch(5000); time.sleep(0.4)")
        batches = list(sample(group, command=command, catalog=catalog).batches())
    records = [record for batch in batches for record in batch]
    readings = [each for each in of(DeviceReading, records) if each.count.value is not None]
    assert 3 <= len(readings) < len(disk.times) <= len(batches) + 1
    assert {tuple(each.values) for each in of(Sample, records)} == {("cpu-clock",)}
    (total,) = records[-1].devices
    assert sum(each.count.value for each in readings) == total.value
    assert total.value == 512 * 7 * (len(disk.times) - 1)
    for first, second in pairwise(of((Sample, DeviceReading), records)):
        assert first.time_ns <= second.time_ns or second in readings
    assert disk.times[-2] < readings[-1].time_ns < time.monotonic_ns()


def test_a_hung_device_holds_up_neither_the_drains_nor_another_device():
    hung, well, records = Meter("hung"), Meter("well"), []
    with catalog_with(hung, well, read_timeout=600) as catalog:
        group = "{page-faults:u,hung_bytes,well_bytes}:S"
        options = {"period": 1, "buffer_size": 4 << 20, "catalog": catalog}
        with sample(group, target=this_thread(), **options) as samples:
            hung.gate.clear()
            try:
                for _, batch in zip(range(6), samples.batches(), strict=False):
                    records += batch
                    touch(3000)
            finally:
                hung.gate.set()
            reads = len(well.times)
            samples.stop()
            records += samples
    assert records[-1].lost == 0 and records[-1].samples >= 18_000
    assert reads >= 3
    gaps = [r.count for r in of(DeviceReading, records) if r.count.value is None]
    assert Counter(gap.name for gap in gaps)["hung/hung_bytes/"] == 1
    assert records[-1].devices[0].value == 512 * 7 * (len(hung.times) - 1)


def test_a_device_cannot_lead():
    with catalog_with(Meter("disk")) as catalog, pytest.raises(EventError, match="NO_INTERRUPT"):
        sample("{disk_bytes,cpu-clock}:S", command=["true"], catalog=catalog)


def test_precision_goes_to_the_leader_alone(refuse):
    def like_x86(attr):
        precision = (attr.flags & _attr.PRECISE) >> _attr.PRECISE_SHIFT
        if precision and not attr.sample_period:
            return errno.EINVAL
        opened.append(precision)
        return errno.EOPNOTSUPP * (precision == 3)

    refuse(like_x86)
    for modifier in "pp", "P":
        opened = []
        *_, summary = sample(f"{{faults,cs}}:Su{modifier}", period=1, command=["true"])
        assert None not in summary.totals.values() and 2 in opened


def test_a_member_that_does_not_open_is_missing_and_shifts_no_other():
    group = "{page-faults,software/config=999/,minor-faults}:Su"
    with sample(group, period=1, command=["true"]) as samples:
        values = [each.values for each in of(Sample, samples)]
    assert {each["software/config=999/"] for each in values} == {None}
    assert sum(each["minor-faults"] for each in values) > 10
    assert samples.outcomes["software/config=999/"].unsupported


def test_each_kind_of_core_has_its_own_group(tree, hybrid_cpus):
    with Catalog(Host(sys=tree.host.sys), plugins={"kernel_pe": pmuctl_kernel_pe}) as catalog:
        command = python("worker(400)")
        records = list(sample("{cycles,cs}:Su", period=5, command=command, catalog=catalog))
    seen = {
        (each.cpu, each.values["cpu_core/cycles/"], each.values["cpu_atom/cycles/"])
        for each in of(Sample, records)
    }
    assert seen == {(hybrid_cpus[0], 5, None), (hybrid_cpus[1], None, 5)}


def test_it_is_quiet_and_leaves_nothing_behind(capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGCHLD)]
    before, allowed = descriptors(), os.sched_getaffinity(0)
    with sample(FAULTS, period=1, command=["sleep", "60"], buffer_size=1) as samples:
        assert isinstance(next(samples), Sample)
        assert handlers == [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGCHLD)]
    assert samples.command.status == 128 + signal.SIGKILL
    with pytest.raises(NotCountedError, match="closed"):
        list(samples)
    assert isinstance(list(sample(FAULTS, command=["true"], buffer_size=1))[-1], Summary)
    with pytest.raises(NotCountedError, match="no such event"):
        sample("software/config=999/", command=["true"])
    assert (descriptors(), os.sched_getaffinity(0)) == (before, allowed)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options",
    [{"period": 0}, {"period": 1.5}, {"period": 1, "frequency": 1}, {"buffer_size": 2**40}],
)
def test_a_bad_number_is_refused(options):
    with pytest.raises(PmuctlError, match=r"whole number|choose one"):
        sample("cpu-clock", command=["true"], **options)
