import errno
import itertools
import os
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import pmuctl_kernel_pe
from pmuctl import Catalog, EventError, Host, read_text
from pmuctl._cli.main import main
from pmuctl_kernel_pe._attr import DUMMY
from pmuctl_kernel_pe._syscalls import Kernel
from support.cli import json_lines
from support.cpus import Cpu, RuleKernel
from support.data import write_tree

FORMATS = {
    "format/event": "config:0-7,32-35",
    "format/umask": "config:8-15",
    "format/inv": "config:23",
    "format/cmask": "config:24-31",
    "format/ldlat": "config1:0-15",
}


class Tree:
    """A sysfs and a procfs: two packages of two CPUs, and the PMUs that every kernel has."""

    def __init__(self, root):
        self.root = root
        self.host = Host.under(root)
        self.write({"sys/devices/system/cpu/online": "0-3"})
        self.write({"proc/sys/kernel/perf_event_paranoid": 2})
        for cpu in range(4):
            folder = f"sys/devices/system/cpu/cpu{cpu}"
            topology = {"physical_package_id": cpu // 2, "die_id": 0, "core_id": cpu % 2}
            self.write({f"{folder}/topology/{name}": value for name, value in topology.items()})
            self.write({f"{folder}/node{cpu // 2}/cpulist": ""})
        self.add("software", 1, formats=False)
        self.add("breakpoint", 5, formats=False)

    def write(self, files):
        write_tree(self.root, {name: f"{text}\n" for name, text in files.items()})

    def add(self, name, type, files=None, formats=True, **more):
        files = {"type": type, **(FORMATS if formats else {}), **(files or {}), **more}
        self.write({f"sys/bus/event_source/devices/{name}/{f}": v for f, v in files.items()})

    def catalog(self):
        return Catalog(self.host, plugins={"kernel_pe": pmuctl_kernel_pe})

    def resolve(self, text, **options):
        with self.catalog() as catalog:
            return catalog.resolve(text, **options)

    def encodings(self, text, **options):
        return [(e.label, e.type, e.config) for e in self.resolve(text, **options)]

    def error(self, text):
        with pytest.raises(EventError) as caught:
            self.resolve(text)
        return caught.value


class FakeKernel(Kernel):
    """Stands in for PMUs that the lab lacks. Between two reads, each event gains `step`."""

    def __init__(self):
        self.events = {}
        self.history = []
        self.reads = 0
        #: The errno for an attempt to open, or 0.
        self.refuse = lambda event: 0
        self.step = lambda event: 1000
        #: The share of its time for which a group is on the hardware.
        self.share = lambda leader: 1
        self._numbers = itertools.count(3)

    def open(self, attr, pid, cpu, leader=-1, cgroup=False):
        group = self.events[leader].group if leader >= 0 else []
        event = SimpleNamespace(attr=attr, pid=pid, cpu=cpu, group=group, reads=0)
        if code := self.refuse(event):
            raise OSError(code, os.strerror(code))
        group.append(event)
        number = next(self._numbers)
        self.events[number] = event
        self.history.append(event)
        return number

    def close(self, descriptor):
        self.events.pop(descriptor)

    def enable(self, descriptor):
        self.events[descriptor].members_when_enabled = len(self.events[descriptor].group)

    def read(self, descriptor, size):
        leader = self.events[descriptor]
        self.reads += 1
        turns, leader.reads = leader.reads, leader.reads + 1
        times = [turns * 10**6, int(turns * 10**6 * self.share(leader))]
        fields = [len(leader.group), *times, *(turns * self.step(e) for e in leader.group)]
        if size < 8 * len(fields):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return struct.pack(f"{len(fields)}Q", *fields)

    def groups(self):
        """The groups that were read, without the dummy that watches for a CPU going offline."""
        leaders = [event for event in self.history if event.reads]
        return [[e for e in leader.group if e.attr != DUMMY] for leader in leaders]


@pytest.fixture(autouse=True)
def no_tables(monkeypatch):
    """The names must not depend on which perf this machine has."""
    monkeypatch.setenv("PMUCTL_KERNEL_PE_PERF", "no")


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


@pytest.fixture
def hybrid_cpus(tree, monkeypatch):
    """Two real CPUs, which `tree` has as two kinds of core. Their cycles are page faults."""
    cpus, real = sorted(os.sched_getaffinity(0))[:2], Kernel.open
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    tree.write({"sys/devices/system/cpu/online": ",".join(map(str, cpus))})
    tree.add("cpu_core", 4, cpus=cpus[0])
    tree.add("cpu_atom", 10, cpus=cpus[1])

    def faults_for_cycles(self, attr, *where):
        return real(self, attr._replace(type=1, config=2) if attr.type == 0 else attr, *where)

    monkeypatch.setattr(Kernel, "open", faults_for_cycles)
    return cpus


@pytest.fixture(scope="session")
def tree_type():
    """For tests that share one tree."""
    return Tree


@pytest.fixture
def kernel(monkeypatch):
    fake = FakeKernel()
    monkeypatch.setattr(pmuctl_kernel_pe, "Kernel", lambda: fake)
    yield fake
    assert not fake.events, "descriptors were left open"


@pytest.fixture
def run(tree, kernel, capfd):
    """Runs pmuctl in this process, on the tree and the fake kernel. Returns its JSON rows."""

    def run(command, *arguments, status=0):
        ended = main([command, "--root", str(tree.root), "-j", *arguments])
        captured = capfd.readouterr()
        assert ended == status, captured.err
        return json_lines(captured.out + captured.err) if not status else captured.err

    return run


@pytest.fixture
def on_cpu(tmp_path, monkeypatch, capfd):
    """Gives a `Cpu` of a model, with a `kernel` that keeps the rules and a `run` for pmuctl."""
    made = []

    def make(model=None, **rules):
        cpu = Cpu(tmp_path / f"cpu{len(made)}", model)
        cpu.kernel = RuleKernel(**rules)
        made.append(cpu)

        def run(command, *arguments, status=0):
            monkeypatch.setenv("PERF_CPUID", cpu.cpuid)
            monkeypatch.setattr(pmuctl_kernel_pe, "Kernel", lambda: cpu.kernel)
            ended = main([command, "--root", str(cpu.root), *map(str, arguments)])
            captured = capfd.readouterr()
            assert ended == status, captured.err
            return captured.out + captured.err

        def metrics(*arguments, command=("--", "true")):
            rows = json_lines(run("stat", "-j", *arguments, *command))
            return {
                (row["metric-unit"].split()[-1]): float(row["metric-value"])
                for row in rows
                if row.get("metric-value") not in (None, "nan")
            }

        cpu.run, cpu.metrics = run, metrics
        return cpu

    yield make
    assert not any(cpu.kernel.events for cpu in made), "descriptors were left open"


@pytest.fixture(scope="session")
def may_count():
    if Kernel().refusal(DUMMY):
        pytest.skip("perf_event_open is forbidden or missing here")


@pytest.fixture(scope="session")
def may_count_everything(may_count):
    if Kernel().refusal(DUMMY._replace(flags=0), -1, min(os.sched_getaffinity(0))):
        pytest.skip("needs root, or kernel.perf_event_paranoid=0")


@pytest.fixture(scope="session")
def paranoid(may_count):
    if read_text("/proc/sys/kernel/perf_event_paranoid") != "2":
        pytest.skip("needs kernel.perf_event_paranoid=2")


@pytest.fixture(scope="session")
def msr(may_count_everything):
    if not Path("/sys/bus/event_source/devices/msr/events/tsc").exists():
        pytest.skip("needs the msr PMU of x86")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Builds a C program from its text."""

    def build(source):
        program = tmp_path_factory.mktemp("program") / "program"
        try:
            command = ["cc", "-O1", "-no-pie", "-pthread", "-xc", "-", "-o", program]
            subprocess.run(command, input=source, text=True, check=True)
        except FileNotFoundError:
            pytest.skip("needs a C compiler")
        return program

    return build
