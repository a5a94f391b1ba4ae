"""What `Counter.read()` costs: beside a C loop here, and in instructions on the arm64 guest.

Our figures include Python's loop and the call.
"""

import contextlib
import ctypes
import itertools
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pmuctl
from tools import REPOSITORY, Row

# Many short rounds in turn: the best of them is little troubled by a busy machine.
ROUNDS, READS = 2000, 200

C_LOOP = r"""
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

int open_page_faults(int user_only)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_PAGE_FAULTS,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_kernel = user_only, .exclude_hv = user_only,
    };
    return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

int read_times(int descriptor, int times)
{
    unsigned long long reading[3];
    while (times && read(descriptor, reading, sizeof reading) == sizeof reading)
        times--;
    return times;
}
"""

IN_THE_GUEST = """
import itertools, json, time, pmuctl

def instructions_per_read(access):
    with open("/proc/sys/kernel/perf_user_access", "w") as switch:
        switch.write(access)
    with pmuctl.Counter("instructions") as counter, pmuctl.Counter("instructions:D") as meter:
        rounds = []
        for _ in range(20):  # the best has the fewest interrupts
            before = meter.read()
            for _ in itertools.repeat(None, 1000):
                counter.read()
            rounds.append(meter.read() - before)
        return counter.path, min(rounds) / 1000

print(json.dumps(dict(map(instructions_per_read, "10"))))
"""


def system_call() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/loop.so"
        build = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(build, input=C_LOOP, text=True, check=True)
        loop = ctypes.CDLL(library)
    ours, theirs = [], []
    with (
        pmuctl.Counter("page-faults") as counter,
        open(loop.open_page_faults(counter.name.endswith(":u")), "rb") as event,
    ):
        for _ in range(ROUNDS):
            start = time.perf_counter_ns()
            for _ in itertools.repeat(None, READS):
                counter.read()
            middle = time.perf_counter_ns()
            unread = loop.read_times(event.fileno(), READS)
            end = time.perf_counter_ns()
            if unread:
                raise OSError("the C loop could not read its event")
            ours.append((middle - start) / READS)
            theirs.append((end - middle) / READS)
    best, peer = min(ours), min(theirs)
    work = "Counter.read() by read(2)"
    return work, f"{best:.0f} ns", f"{peer:.0f} ns (C loop)", best / peer, 1.3


def register() -> Row | None:
    sys.path.insert(0, str(REPOSITORY / "tests"))
    from support import lab, wheels

    if (fetched := lab.fetch("arm64")).returncode:
        print(f"reads: the arm64 guest can't run here: {fetched.stderr.strip()}", file=sys.stderr)
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        built = wheels.build_wheels(wheels.copy_sources(folder / "build"), folder / "wheels")
        clean = wheels.members(wheels.copy_sources(folder / "sources"))
        guest = lab.arm64(dict(zip(clean, built.values(), strict=True)))
        try:
            counts = json.loads(guest.run(f"python -c {shlex.quote(IN_THE_GUEST)}").stdout)
        finally:
            guest.stop()
    ours, peer = counts["rdpmc"], counts["read"]
    work = "Counter.read() from the register (emulated arm64)"
    return work, f"{ours:.0f} instructions", f"{peer:.0f} (our read(2) path)", ours / peer, 0.333


def region() -> Row:
    """The least of many rounds, beside the two bare system calls that it cannot do without."""
    events = "task-clock", "page-faults", "context-switches"
    ours, bare = [], []
    with contextlib.closing(pmuctl.measure(*events)) as block, pmuctl.Counter("faults") as counter:
        for _ in range(ROUNDS):
            start = time.perf_counter_ns()
            for _ in itertools.repeat(None, READS):
                with block:
                    pass
            middle = time.perf_counter_ns()
            for _ in itertools.repeat(None, 2 * READS):
                counter.read()
            ours.append((middle - start) / READS / 1000)
            bare.append((time.perf_counter_ns() - middle) / READS / 1000)
    work = "An empty region of three events, over 15 µs"
    return work, f"{min(ours):.1f} µs", f"two reads {min(bare):.1f} µs", min(ours) / 15, 1


def run(quick: bool) -> list[Row]:
    return [row for row in (system_call(), region(), None if quick else register()) if row]
