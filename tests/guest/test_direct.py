"""Reads from the registers of the arm64 guest's PMU."""

import json
import shlex
import textwrap

import pytest

SWITCH = "/proc/sys/kernel/perf_user_access"
PRELUDE = f"""
import json, os, time, pmuctl

def switch(value):
    with open("{SWITCH}", "w") as file:
        file.write(str(value))

def show(counter):
    print(json.dumps([counter.read(), counter.path, counter.why]))
"""


@pytest.fixture
def guest_with_access(arm64_guest):
    arm64_guest.run(f"echo 1 >{SWITCH}")
    yield arm64_guest
    arm64_guest.run(f"echo 0 >{SWITCH}")


def shown(guest, code, prefix=""):
    done = guest.run(f"cd /; {prefix} python -c {shlex.quote(PRELUDE + textwrap.dedent(code))}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_tests_for_real_hardware_all_pass(guest_with_access):
    done = guest_with_access.run(
        "cp tests/plugins/kernel_pe/test_direct_hardware.py /opt && cd /opt && "
        "python -m pytest -q -rs --tb=short -p no:cacheprovider test_direct_hardware.py",
        timeout=600,
    )
    print(done.stdout)
    summary = done.stdout.splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary, done.stdout


def test_access_can_come_and_go_while_a_counter_is_open(guest_with_access):
    *rows, raced = shown(
        guest_with_access,
        """
        switch(0)
        counter = pmuctl.Counter("instructions")
        show(counter)
        switch(1)
        time.sleep(0.01)  # the kernel rewrites the page when the thread is next scheduled
        show(counter)
        switch(0)  # the page still offers the register
        show(counter)

        child = os.fork()  # it takes the one CPU from the reader at any instruction
        if not child:
            for flip in range(600):
                time.sleep(0.0003)
                switch(flip % 2)
            os._exit(0)
        paths, last = set(), counter.read()
        while not os.waitpid(child, os.WNOHANG)[0]:
            for _ in range(200):
                value = counter.read()
                assert 0 < value - last < 1 << 30
                last = value
            paths.add(counter.path)
        print(json.dumps(sorted(paths)))
        """,
    )
    counts, paths, whys = zip(*rows, strict=True)
    assert paths == ("read", "rdpmc", "read")
    assert 0 < counts[0] < counts[1] < counts[2]
    assert "sysctl kernel.perf_user_access=1" in whys[0] and whys[2] == whys[0]
    assert raced == ["rdpmc", "read"]


def test_a_user_without_root_or_rseq_reads_the_register(guest_with_access):
    paranoid = "/proc/sys/kernel/perf_event_paranoid"
    before = guest_with_access.run(f"cat {paranoid}; echo 2 >{paranoid}").stdout.strip()
    try:
        name, plain, long = shown(
            guest_with_access,
            """
            counter = pmuctl.Counter("instructions")
            print(json.dumps(counter.name))
            show(counter)
            show(pmuctl.Counter("instructions/long/"))  # two chained counters on this CPU
            """,
            prefix="GLIBC_TUNABLES=glibc.pthread.rseq=0 unprivileged",
        )
    finally:
        guest_with_access.run(f"echo {before} >{paranoid}")
    assert (name, plain[1], long[1]) == ("instructions:u", "rdpmc", "read")
    assert plain[0] > 0 and long[0] > 0 and "long term" in long[2]
