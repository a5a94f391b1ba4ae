"""`pmuctl sample`, run as a user would."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support.cli import PMUCTL, json_lines, pmuctl
from support.unprivileged import run_unprivileged

pytestmark = pytest.mark.usefixtures("may_count")

GROUP = "{cpu-clock,page-faults}:Su"
SPIN = ["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"]
SPIN_FOR_EVER = ["sh", "-c", "while :; do :; done"]


def samples_in(lines):
    return [line for line in lines if "type" not in line]


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PMUCTL, "sample", "-j", *arguments], text=True, **pipes)


def in_namespace(*flags):
    if subprocess.run(["env", "unshare", *flags, "true"], capture_output=True).returncode:
        pytest.skip(f"cannot run unshare {' '.join(flags)}")
    return ["unshare", *flags]


def test_json_has_exactly_the_promised_fields():
    done = pmuctl("sample", "-j", "-e", GROUP, "-c", 1_000_000, "--", *SPIN)
    *samples, thread, summary = json_lines(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert {" ".join(each) for each in samples} == {"time_ns pid tid cpu ip values"}
    totals = {n: sum(each["values"][n] for each in samples) for n in ("cpu-clock", "page-faults")}
    sums, pid = {"samples": len(samples), "totals": totals}, samples[0]["pid"]
    assert thread == {"type": "thread", "pid": pid, "tid": pid, "comm": "sh", **sums}
    assert summary == {"type": "summary", **sums, "lost": 0, "throttled": 0, "devices": []}


def test_a_total_that_leaves_most_out_says_its_share():
    script = "x=$(seq 200000); for i in $(seq 200); do /bin/true; done"
    done = pmuctl(
        "sample", "-j", "-e", "{page-faults,minor-faults}:Su", "-c", 100, "sh", "-c", script
    )
    if "before Linux 6.12" in done.stderr:
        pytest.skip(done.stderr)
    total = json_lines(done.stdout)[-1]["totals"]["page-faults"]
    count, share = re.search(rf" {total} of (\d+) for page-faults \((.*?)%", done.stderr).groups()
    assert int(count) > 200 * 20 and float(share) == pytest.approx(
        100 * total / int(count), abs=0.1
    )


def test_the_table_adds_up_and_can_come_alone(tmp_path):
    arguments = ["sample", "-e", "{page-faults,minor-faults}:Su", "-c", 5]
    heading, *lines = pmuctl(*arguments, "true").stdout.splitlines()
    assert " ".join(heading.split()) == "# time pid tid cpu ip page-faults minor-faults"
    samples = [line.split() for line in lines[: lines.index("")]]
    assert ["total", str(len(samples)), str(5 * len(samples))] == lines[-3].split()[:3]
    assert pmuctl(*arguments, "-s", "-o", tmp_path / "out", "echo", "own").stdout == "own\n"
    assert (tmp_path / "out").read_text().split()[:4] == ["pid", "tid", "thread", "samples"]


def test_it_agrees_with_perf_record(perf, tmp_path):
    touch = "import mmap; m = mmap.mmap(-1, 20000 * 4096); m[::4096] = bytes(20000)"
    work = [sys.executable, "-S", "-c", touch]
    group, data = "{page-faults,minor-faults}:Su", tmp_path / "perf.data"
    record = [perf, "record", "-N", "-B", "-o", data, "-e", group, "-c", "100", "--", *work]
    subprocess.run(record, check=True, capture_output=True)
    script = subprocess.check_output([perf, "script", "-i", data, "-F", "period,event"], text=True)
    rows = [line.split() for line in script.splitlines()]
    summary = json_lines(pmuctl("sample", "-js", "-e", group, "-c", 100, *work).stdout)[-1]
    for name, ours in summary["totals"].items():
        theirs = sum(int(period) for period, event in rows if event.startswith(name))
        assert theirs > 1000 and ours == pytest.approx(theirs, abs=100 * os.cpu_count())


def test_a_reused_thread_id_gets_a_summary_and_counts_of_its_own(may_count_everything):
    again = "echo 499 >/proc/sys/kernel/ns_last_pid; {} >/dev/null; "
    script = again.format("ls -d") + again.format("date") + "exit"
    arguments = ["sample", "-j", "-e", "page-faults:u", "-c", "2", "sh", "-c", script]
    inside = in_namespace("--pid", "--fork", "--mount-proc")
    done = subprocess.run([*inside, *PMUCTL, *arguments], capture_output=True, text=True)
    if "ns_last_pid" in done.stderr or "before Linux 6.12" in done.stderr:
        pytest.skip(done.stderr)
    lines = json_lines(done.stdout)
    assert [line["comm"] for line in lines if line.get("comm") and line["tid"] == 500] == [
        "ls",
        "date",
    ]
    assert {line["values"]["page-faults:u"] for line in samples_in(lines)} == {2}


def test_times_are_those_of_our_own_time_namespace():
    inside, day = in_namespace("--time", "--fork", "--monotonic", "86400"), 86400 * 10**9
    began = time.monotonic_ns()
    out = subprocess.check_output([*inside, *PMUCTL, "sample", "-j", "-e", GROUP, *SPIN], text=True)
    assert began < samples_in(json_lines(out))[0]["time_ns"] - day < time.monotonic_ns()


@pytest.mark.parametrize(
    ("script", "status"), [("exit 7", 7), ("kill -TERM $$", 143), ("sleep 1 >&- 2>&- & exit", 0)]
)
def test_the_status_is_the_commands(script, status):
    assert pmuctl("sample", "-e", GROUP, "sh", "-c", script).returncode == status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command_and_the_summary_still_comes(number):
    with start("-e", GROUP, *SPIN_FOR_EVER) as running:
        running.stdout.readline()
        running.send_signal(number)
        assert json_lines(running.stdout.read())[-1]["type"] == "summary"
    assert running.returncode == 128 + number


def test_an_interrupt_leaves_an_attached_process_running():
    with subprocess.Popen(SPIN_FOR_EVER) as busy:
        try:
            with start("-e", GROUP, "-p", str(busy.pid)) as running:
                running.stdout.readline()
                running.send_signal(signal.SIGINT)
                *_, thread, _ = json_lines(running.stdout.read())
            assert (running.returncode, busy.poll()) == (130, None)
            assert (thread["tid"], thread["comm"]) == (busy.pid, "sh")
        finally:
            busy.kill()


def test_a_closed_pipe_ends_the_run_quietly_and_leaves_the_command_running():
    with start("-e", GROUP, *SPIN_FOR_EVER) as running:
        (first,) = json_lines(running.stdout.readline())
        running.stdout.close()
        status = running.wait()
        os.kill(first["pid"], signal.SIGKILL)  # raises if it is gone
        assert (running.stderr.read(), status) == ("", 141)


def test_all_cpus_are_sampled_while_a_command_runs(may_count_everything):
    lines = json_lines(pmuctl("sample", "-j", "-a", "-e", "{cs,faults}", "-c", 1, "true").stdout)
    assert len({line["pid"] for line in samples_in(lines)}) > 1


def test_without_root_it_samples_user_space_and_says_so(paranoid):
    done = run_unprivileged([*PMUCTL, "sample", "-j", "-e", "{cpu-clock,faults:u}:S", *SPIN])
    assert list(json_lines(done.stdout)[0]["values"]) == ["cpu-clock:u", "faults:u"]
    assert done.stderr.startswith("pmuctl: cpu-clock:u: kernel.perf_event_paranoid is 2")


@pytest.mark.parametrize(
    ("limit", "arguments", "words"),
    [
        (":", "-a -e cpu-clock", "forbids counting on whole CPUs"),
        (":", "-e cpu-clock:k", "forbids counting in the kernel"),
        ("ulimit -l 64", "-e cpu-clock -m 256M", "more memory than you may lock"),
        ("ulimit -n 16", "-e cs,faults,cpu-clock,task-clock,migrations,dummy", "ulimit -n"),
    ],
)
def test_a_limit_is_named_with_its_remedy(paranoid, limit, arguments, words):
    shell = ["sh", "-c", f'{limit}; exec "$@"', "-"]
    done = run_unprivileged([*shell, *PMUCTL, "sample", *arguments.split(), "echo", "ran"])
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert words in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("true", 2, "no event is named"),
        ("-e {cs},{faults} true", 2, "only one group"),
        ("-e {cs,cs} true", 2, "two members are named cs"),
        ("-e cs -c 0 true", 2, "from 1 up"),
        ("-e cs -c 18446744073709551615 true", 2, "the period must be"),
        ("-e cs -c 1 -F 1 true", 2, "not allowed with"),
        ("-e cs -F 2000000000 true", 2, "perf_event_max_sample_rate"),
        ("-e cs -m 2G true", 2, "up to 1G"),
        ("-e cs -p 999999999", 2, "no running process"),
        ("-e cs -t 4194304", 2, "no running thread"),
        ("-e cs -C 65000", 2, "not online"),
        ("-e cs:u -o /dev/null/file true", 2, "cannot write"),
        ("-e faults:u -c 1 -o /dev/full true", 1, "No space left"),
        ("-e software/config=999/ true", 1, "cannot sample software/config=999/"),
        ("-e cs no-such-program", 127, "command not found"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_an_old_file_whole(arguments, status, words, tmp_path):
    old = tmp_path / "old"
    old.write_text("kept")
    done = pmuctl("sample", "-o", old, *arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr and old.read_text() == "kept"
