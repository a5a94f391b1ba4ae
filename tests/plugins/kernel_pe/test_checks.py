"""The checks of `doctor --verify`: each agrees with a sound source, and finds a faulty one."""

import contextlib
import errno
import os
import struct
import sys
import threading

import attrs
import pytest

import pmuctl_kernel_pe
from pmuctl import Catalog
from pmuctl._kit.verify import verify
from pmuctl_kernel_pe import _checks, _workloads
from pmuctl_kernel_pe._syscalls import Kernel
from support.cli import json_lines
from support.unprivileged import run_unprivileged

LOOP = "instructions against a loop of known length"
REGISTER = "the register against read(2)"
FAULTS = "page faults against pages touched"
CPU_FAULTS = "all CPUs' page faults against pages touched"
CLOCK = "task-clock against the thread's CPU clock"
CALLS = "a tracepoint against system calls made"
ENERGY = "power under load against power at rest"


@pytest.fixture
def verdicts(monkeypatch):
    """Runs the checks of one name."""
    every = _checks.checks

    def run(name, catalog=None):
        monkeypatch.setattr(_checks, "checks", lambda t: [c for c in every(t) if c.name == name])
        with catalog or Catalog(plugins={"kernel_pe": pmuctl_kernel_pe}) as opened:
            return list(verify(opened, None))

    return run


def miscount(monkeypatch, factor):
    """Makes the real kernel's counts wrong."""

    def read(descriptor, size):
        fields = memoryview(bytearray(os.read(descriptor, size))).cast("Q")
        fields[3] = int(fields[3] * factor)
        return fields.tobytes()

    monkeypatch.setattr(Kernel, "read", staticmethod(read))


@pytest.mark.parametrize(
    ("name", "needs", "factors"),
    [
        (FAULTS, [], [0, 0.99, 1.1]),
        (CPU_FAULTS, ["may_count_everything"], [0]),
        (CLOCK, [], [0, 0.5, 1000]),
        (CALLS, ["may_count_everything", "tracefs"], [0, 1.01]),
    ],
)
def test_on_this_kernel(request, may_count, monkeypatch, verdicts, name, needs, factors):
    for fixture in needs:
        request.getfixturevalue(fixture)

    def decided():
        """A busy machine may leave a check unable to tell."""
        for _ in range(20):
            (verdict,) = verdicts(name)
            if verdict.result != "cannot tell":
                break
        return verdict

    sound = decided()
    assert sound.result == "agrees" or (name == CLOCK and sound.result == "cannot tell"), sound
    for factor in factors:
        miscount(monkeypatch, factor)
        faulty = decided()
        assert faulty.result == "disagrees", (factor, faulty)


def test_pages_that_take_no_fault_each_prove_nothing(may_count, monkeypatch, verdicts):
    monkeypatch.setattr(_workloads, "fresh_pages", lambda _: contextlib.nullcontext(lambda: None))
    assert verdicts(FAULTS)[0].result == "cannot tell"


def test_nothing_disagrees_without_privileges(paranoid):
    done = run_unprivileged([sys.executable, "-m", "pmuctl", "doctor", "--verify", "-j"])
    ours = {r["check"]: r["verdict"] for r in json_lines(done.stdout) if r.get("check")}
    assert (ours[FAULTS], ours[CPU_FAULTS]) == ("agrees", "cannot tell")
    assert "disagrees" not in [ours[name] for name in (CLOCK, CALLS)]


def test_the_loop_runs_and_returns():
    if os.uname().machine not in ("x86_64", "aarch64"):
        pytest.skip("needs x86-64 or arm64")
    with _workloads.machine_loop() as loop:
        loop(1)
        loop(100_000)


class Core:
    """Counts the turns of a made-up loop on the fake kernel, and 50,000 for each read."""

    def __init__(self, kernel, monkeypatch):
        self.per_turn, self.share, self.count, self.time = 2, 1, 0, 0
        self.cpus = []
        kernel.read = self.read
        monkeypatch.setattr(_workloads, "machine_loop", lambda: contextlib.nullcontext(self.loop))

    def loop(self, turns):
        self.count += int(turns * self.per_turn)
        self.cpus.append(os.sched_getaffinity(0))

    def read(self, descriptor, size):
        self.count, self.time = self.count + 50_000, self.time + 10**6
        return struct.pack("4Q", 1, self.time, int(self.time * self.share), self.count)


@pytest.mark.parametrize(
    ("per_turn", "share", "result"),
    [(2, 1, "agrees"), (1.9, 1, "disagrees"), (4, 1, "disagrees"), (2, 0.5, "cannot tell")],
)
def test_instructions(tree, kernel, monkeypatch, verdicts, per_turn, share, result):
    tree.add("cpu", 4)
    core = Core(kernel, monkeypatch)
    core.per_turn, core.share = per_turn, share
    assert [verdict.result for verdict in verdicts(LOOP, tree.catalog())] == [result]


def test_each_kind_of_core_is_checked_on_its_own_cpus(tree, kernel, monkeypatch, verdicts):
    first = min(os.sched_getaffinity(0))
    tree.add("cpu_core", 4, cpus=first)
    tree.add("cpu_atom", 10, cpus=60_000)
    core = Core(kernel, monkeypatch)
    results = {verdict.pmu.name: verdict.result for verdict in verdicts(LOOP, tree.catalog())}
    assert results == {"cpu_core": "agrees", "cpu_atom": "cannot tell"}
    assert core.cpus == [{first}] * 2


def test_a_pmu_that_may_not_be_used_proves_nothing(tree, kernel, verdicts):
    tree.add("cpu", 4)
    kernel.refuse = lambda event: errno.EACCES
    for name in LOOP, REGISTER, FAULTS, CLOCK, CALLS:
        assert verdicts(name, tree.catalog())[0].result == "cannot tell"


@pytest.mark.parametrize(
    ("error", "path", "result"),
    [
        (0, "rdpmc", "agrees"),
        (1 << 32, "rdpmc", "disagrees"),
        (-5000, "rdpmc", "disagrees"),
        (0, "read", "cannot tell"),
    ],
)
def test_the_register(tree, kernel, monkeypatch, verdicts, error, path, result):
    class Counter(contextlib.nullcontext):
        count, why = 0, "for a reason"

        def read(self):
            is_own = threading.current_thread() is threading.main_thread()
            self.count, self.path = self.count + 1000, path if is_own else "read"
            return self.count + error * is_own

    tree.add("cpu", 4)
    monkeypatch.setattr(_checks, "Counter", lambda event, catalog: Counter())
    assert verdicts(REGISTER, tree.catalog())[0].result == result


@pytest.mark.parametrize(
    ("rest", "load", "result"),
    [
        (5, 25, "agrees"),
        (0.005, 0.025, "disagrees"),
        (5, 0, "disagrees"),
        (50, 10, "cannot tell"),
        (5, 1e6, "cannot tell"),  # withheld, as it would be from a user
    ],
)
def test_energy(tree, kernel, monkeypatch, verdicts, rest, load, result):
    files = {"events/energy-pkg": "event=2", "events/energy-pkg.unit": "Joules"}
    tree.add("power", 9, files | {"events/energy-pkg.scale": 1e-9}, cpumask=0)
    now = used = 1

    def draw(watts):
        def work(seconds):
            nonlocal now, used
            now, used = now + int(seconds * 1e9), used + int(watts * seconds * 1e9)

        return work

    monkeypatch.setattr(_checks, "time", type("Time", (), {"sleep": draw(rest)}))
    monkeypatch.setattr(_workloads, "spin", draw(load))
    kernel.read = lambda descriptor, size: struct.pack("4Q", 1, now, now, used)
    tree.host = attrs.evolve(tree.host, clock=lambda: now + 1)
    assert verdicts(ENERGY, tree.catalog())[0].result == result
