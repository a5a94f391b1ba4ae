"""Counts on the running kernel, beside perf's where it can tell."""

import os
import subprocess

import pytest

from pmuctl.testing import assert_conforms
from support.cli import PMUCTL, counts, json_lines, pmuctl
from support.unprivileged import run_unprivileged

SEVEN_WRITES = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=7", "status=none"]
WATCHED = r"""
#include <stdio.h>
volatile long watched;
__attribute__((noinline)) void touch(void) { watched = 1; }
int main(int argc, char **argv) {
    if (argc > 1) return !printf("%p %p", (void *)&watched, (void *)touch);
    for (int i = 0; i < 1000; i++) touch();
    for (int i = 0; i < 234; i++) (void)watched;
}
"""


@pytest.fixture
def both(perf, may_count_everything):
    def count(*arguments):
        arguments = ["stat", "-j", *map(str, arguments)]
        env = {**os.environ, "LC_ALL": "C.UTF-8"}
        theirs = subprocess.run([perf, *arguments], env=env, capture_output=True, text=True)
        return counts(pmuctl(*arguments).stderr), counts(theirs.stderr)

    return count


def test_the_plugin_keeps_the_hooks_contract(may_count):
    assert_conforms("kernel_pe")


def test_tracepoint_counts_equal_perfs(both, tracefs):
    events = "syscalls:sys_enter_writ*,syscalls:sys_enter_close,sched:sched_process_*"
    ours, theirs = both("-e", events, "sh", "-c", f"{' '.join(SEVEN_WRITES)}; /bin/true; exit")
    for varying in "wait", "free":
        del ours[f"sched:sched_process_{varying}"], theirs[f"sched:sched_process_{varying}"]
    assert list(ours.items()) == list(theirs.items())
    assert (ours["syscalls:sys_enter_write"], ours["sched:sched_process_exec"]) == (7, 3)


def test_a_filter_holds_for_the_whole_of_the_latest_e(both, tracefs):
    reads, writes, ended = (
        f"syscalls:sys_{e}" for e in ("enter_read", "enter_write", "exit_write")
    )
    ours, theirs = both("-e", ended, "-e", f"{reads},{writes}", "--filter", "fd==0", *SEVEN_WRITES)
    assert ours == theirs == {ended: 7, reads: 7, writes: 0}


def test_breakpoint_counts_equal_perfs(both, compiled):
    program = compiled(WATCHED)
    data, code = subprocess.check_output([program, "addresses"], text=True).split()
    ours, theirs = both("-e", f"mem:{data}:w:u,mem:{data}/8:rw:u,mem:{code}:x:u", program)
    if "<not supported>" in theirs.values():
        pytest.skip("this machine has no hardware breakpoints")
    assert ours == theirs
    assert list(ours.values()) == [1000, 1234, 1000]


def test_page_faults_are_within_five_of_perfs(both):
    # Address randomisation moves either count by a few.
    runs = [both("-e", "page-faults", "/bin/true") for _ in range(3)]
    ours, theirs = (min(run[side]["page-faults"] for run in runs) for side in (0, 1))
    assert ours > 10 and abs(ours - theirs) <= 5


def test_a_group_spans_kernel_pmus(msr, tracefs):
    done = pmuctl(
        "stat", "-j", "-e", "{msr/tsc/,syscalls:sys_enter_write,task-clock}", *SEVEN_WRITES
    )
    tsc, writes, milliseconds = counts(done.stderr).values()
    assert writes == 7 and 0.1 < tsc / milliseconds / 1e6 < 10
    assert len({row["event-runtime"] for row in json_lines(done.stderr)}) == 1


def test_a_pmu_that_cannot_exclude_says_so(msr):
    refused, counted = json_lines(pmuctl("stat", "-j", "-e", "msr/tsc/u,msr/tsc/", "true").stderr)
    assert refused["counter-value"] == "<not supported>"
    assert refused["reason"].startswith("the msr PMU cannot exclude")
    assert float(counted["counter-value"]) > 0
    assert (
        counts(pmuctl("stat", "-j", "--all-user", "-e", "msr/tsc/", "true").stderr)["msr/tsc/"] > 0
    )


def test_capabilities_are_found_by_trial(msr):
    pmus = {pmu["name"]: pmu for pmu in json_lines(pmuctl("list", "--pmus", "-j").stdout)}
    assert (pmus["software"]["plugin"], pmus["software"]["type"]) == ("kernel_pe", 1)
    flags = ("NO_EXCLUDE", "NO_INTERRUPT", "AUX_OUTPUT", "NO_NMI")
    assert [pmus["software"]["capabilities"][f] for f in flags] == ["no", "no", "no", "unknown"]
    # The driver refuses to sample before the kernel looks at the flag.
    assert [pmus["msr"]["capabilities"][f] for f in flags] == ["yes", "unknown", "no", "unknown"]


def test_a_bad_filter_costs_only_its_event(may_count_everything, tracefs):
    arguments = ["-e", "sched:sched_switch", "--filter", "nosuch==1", "-e", "faults", "true"]
    refused, counted = json_lines(pmuctl("stat", "-j", *arguments).stderr)
    assert "rejects the filter 'nosuch==1'" in refused["reason"]
    assert float(counted["counter-value"]) > 10


def test_the_overview_shows_what_a_command_cost(may_count):
    done = pmuctl("stat", "-j", "-e", "task-clock,faults", "-M", "overview", *SEVEN_WRITES)
    figures = {name.removesuffix(":u"): value for name, value in counts(done.stderr).items()}
    assert figures["cpu_time"] == pytest.approx(figures["task-clock"] / 1000, rel=0.001)
    assert figures["page_faults"] == figures["faults"]
    assert 0 < figures["cpus_busy"] < 1.1


def test_without_privilege_events_fall_back_to_user_space(paranoid):
    events = "faults,cs:D,software/config=2/,{minor-faults,task-clock:u},cs:k"
    done = run_unprivileged([*PMUCTL, "stat", "-j", "-e", events, "true"])
    shown = counts(done.stderr)
    assert list(shown) == [
        *("faults:u", "cs:Du", "software/config=2/u", "minor-faults:u", "task-clock:u", "cs:k")
    ]
    assert shown["faults:u"] > 10 and shown["cs:k"] == "<not counted>"
    said = run_unprivileged([*PMUCTL, "stat", "-e", "faults", "true"]).stderr
    assert "kernel.perf_event_paranoid is 2" in said and "perf_event_paranoid=1" in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-a", "-e", "cs"], "sysctl kernel.perf_event_paranoid=0"),
        (["-e", "cs:k"], "sysctl kernel.perf_event_paranoid=1"),
        (["-p", "1", "-e", "cs"], "another user's"),
    ],
)
def test_what_is_forbidden_is_said_before_the_command_runs(paranoid, arguments, words):
    if "-p" in arguments and os.stat("/proc/1").st_uid == os.geteuid() != 0:
        pytest.skip("the first process is our own")
    done = run_unprivileged([*PMUCTL, "stat", *arguments, "echo", "ran"])
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert words in done.stderr
