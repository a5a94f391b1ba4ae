"""Things that change during a run, and the limit on descriptors."""

import errno
import resource
import subprocess

import pytest

from support.cli import PMUCTL, counts, json_lines, pmuctl

CALLS = "syscalls:sys_enter_getppid"
# One thread is there from the start and ends early; 200 more come and go. Each makes 10 calls.
THREADS = r"""
#include <pthread.h>
#include <unistd.h>
static void *work(void *wait) {
    char byte;
    if (wait && read(0, &byte, 1) < 0) return 0;
    for (int i = 0; i < 10; i++) getppid();
    return 0;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, work, &thread);
    if (write(1, "\n", 1) < 0) return 1;
    pthread_join(thread, 0);
    for (int i = 0; i < 200; i++) {
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
        usleep(500);
    }
}
"""


@pytest.mark.parametrize(("flags", "expected"), [([], 2010), (["-i"], 10)])
def test_threads_start_and_end_and_then_the_target_does(
    may_count_everything, tracefs, compiled, flags, expected
):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([compiled(THREADS)], **pipes) as target:
        target.stdout.readline()
        arguments = ["-j", "-I", "5", "--summary", *flags, "-e", f"{{{CALLS},cs}}"]
        command = [*PMUCTL, "stat", *arguments, "-p", str(target.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as stat:
            stat.stderr.readline()  # counting has begun
            target.stdin.close()
            rows = [row for row in json_lines(stat.stderr.read()) if row["event"] == CALLS]
    *intervals, total = (row["counter-value"].replace("<not counted>", "0") for row in rows)
    assert stat.returncode == 0
    assert sum(map(float, intervals)) == float(total) == expected
    assert rows[-1]["reason"] is None


def test_a_group_stays_exact_while_its_command_forks(may_count_everything, tracefs):
    script = "i=0; while [ $i -lt 300 ]; do (:) & i=$((i + 1)); done; wait"
    events = "{sched:sched_process_fork,faults,cs}"
    done = pmuctl("stat", "-j", "-I", "1", "--summary", "-e", events, "sh", "-c", script)
    assert counts(done.stderr)["sched:sched_process_fork"] == 300
    assert "kept starting" not in done.stderr


def limited(soft, hard=None):
    limits = soft, hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)}


def test_the_soft_limit_is_raised_for_us_and_not_for_the_command(may_count):
    events = ",".join(["faults"] * 300)
    done = pmuctl("stat", "-j", "-e", events, "sh", "-c", "ulimit -Sn", **limited(32))
    values = [row["counter-value"] for row in json_lines(done.stderr)]
    assert done.stdout == "32\n"
    assert len(values) == 300 and len(set(values)) == 1 and float(values[0]) > 10


def test_at_the_hard_limit_the_rest_is_explained(may_count, tmp_path):
    events = ",".join(["faults"] * 60)
    pmuctl("stat", "-j", "-o", tmp_path / "out", "-e", events, "true", **limited(40, 40))
    first, *_, last = json_lines((tmp_path / "out").read_text())
    assert float(first["counter-value"]) > 10
    assert last["counter-value"] == "<not counted>" and "ulimit -n" in last["reason"]


def test_a_count_never_lacks_some_of_its_cpus(run, kernel):
    kernel.refuse = lambda event: errno.EMFILE if event.cpu == 3 and event.attr.config == 2 else 0
    whole, part = run("stat", "-a", "--timeout", "1", "-e", "cs,faults")
    assert (whole["counter-value"], part["counter-value"]) == ("4000.000000", "<not counted>")
