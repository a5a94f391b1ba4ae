"""User and system time in a made-up procfs: falls, jumps, sandboxes and containers."""

import contextlib
import os
import time

import pytest

from pmuctl import Session, Target
from pmuctl.testing import Tree

CPU = "sys/devices/system/cpu"
TICK = 10**9 // os.sysconf("SC_CLK_TCK")


def stat(*cpus):
    """Each CPU has user and system ticks, a whole row, or None if it is offline."""
    rows = (
        f"cpu{n} {row if isinstance(row, str) else f'{row[0]} 0 {row[1]} 900 0 0 0 0'}\n"
        for n, row in enumerate(cpus)
        if row
    )
    return f"cpu  0 0 0 0 0 0 0 0\n{''.join(rows)}intr 0\n"


@contextlib.contextmanager
def measuring(root, files, **target):
    """Gives a function that changes files, lets time pass, and returns the two rows."""
    tree = Tree(root, {f"{CPU}/online": "0-1\n"} | files)
    with (
        tree.catalog() as catalog,
        Session("user_time", "system_time", target=Target(**target), catalog=catalog) as session,
    ):

        def after(changes, seconds=1):
            tree.update(changes if isinstance(changes, dict) else {"proc/stat": changes})
            tree.clock.advance(seconds)
            return session.read().all()

        yield after


def ticks(rows):
    return [row.value and row.value / TICK for row in rows]


@pytest.mark.parametrize(("cpus", "want"), [((), [33, 770]), ([1], [30, 700])])
def test_nice_is_user_time_and_interrupts_are_system_time(tmp_path, cpus, want):
    with measuring(tmp_path, {"proc/stat": stat(*["5 5 5 5 5 5 5 5"] * 2)}, cpus=cpus) as after:
        changed = stat("6 7 15 99 99 25 45 99", "15 25 105 9 9 205 405 9")
        assert ticks(after(changed, 10)) == want


def test_a_cpu_that_goes_offline_keeps_its_time(tmp_path):
    with measuring(tmp_path, {"proc/stat": stat((5, 0), (500, 0))}) as after:
        assert ticks(after(stat((6, 0), None))) == [1, 0]
        assert ticks(after(stat((7, 0), (502, 0)))) == [3, 0]


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ((940, 500), "went down"),
        ("990 30 500 900 0 0 0 0", "went down"),
        ((1170, 500), "more than the 1 s a second"),
    ],
    ids=["fall", "fall that nice time hides", "jump"],
)
def test_one_cpus_false_change_is_not_added_to_anothers_work(tmp_path, second, reason):
    with measuring(tmp_path, {"proc/stat": stat((1000, 500), (1000, 500))}) as after:
        user, _ = after(stat((1010, 500), second))
        assert (user.value, reason in user.reason) == (None, True)
        assert ticks(after({}, 0.001)) == [None, None]
        assert ticks(after(stat((1030, 501), second))) == [20, 1]


@pytest.mark.parametrize(("row", "seconds"), [("0 0 0 0 0 0 0 0", 0.001), ((70, 30), 1)])
def test_a_procfs_that_keeps_no_times_gives_no_zero(tmp_path, row, seconds):
    with measuring(tmp_path, {"proc/stat": stat(row, row)}) as after:
        assert all("keeps no CPU times" in each.reason for each in after({}, seconds))


def test_an_idle_machine_gives_zero(tmp_path):
    with measuring(tmp_path, {"proc/stat": stat((7, 3), (7, 3))}) as after:
        assert ticks(after(stat("7 0 3 1000 0 0 0 0", (7, 3)))) == [0, 0]


def test_a_file_that_was_unreadable_is_tried_again(tmp_path):
    with measuring(tmp_path, {"proc/stat": ""}) as after:
        assert not any(row.unsupported for row in after(stat((5, 0), (5, 0))))
        assert ticks(after(stat((6, 0), (7, 1)))) == [3, 1]


LXCFS = {f"{CPU}/online": "8-9\n", f"{CPU}/present": "0-31\n", "proc/stat": stat((5, 5), (5, 5))}


def test_all_of_a_containers_renumbered_cpus_count(tmp_path):
    with measuring(tmp_path, LXCFS) as after:
        rows = after(stat((15, 6), (25, 7)))
        assert (ticks(rows), rows[0].state) == ([30, 3], "whole")
        assert ticks(after(stat((16, 6), (26, 7), (40, 9)))) == [None, None]


def test_a_containers_share_of_the_machine_is_said_to_be_one(tmp_path):
    with measuring(tmp_path, LXCFS | {f"{CPU}/offline": "\n"}) as after:
        user, _ = after(stat((15, 6), (25, 7)))
    assert (user.value / TICK, user.state) == (30, "narrowed")
    assert "2 of 32 CPUs" in user.reason


@pytest.mark.parametrize("cpu", [0, 8])
def test_one_cpu_cannot_be_found_among_renumbered_ones(tmp_path, cpu):
    with measuring(tmp_path, LXCFS | {f"{CPU}/offline": "\n"}, cpus=[cpu]) as after:
        user, _ = after(stat((15, 6), (25, 7)))
    assert (user.value, "use -a" in user.reason) == (None, True)


def task(pid, parent, user):
    fields = " ".join(map(str, ["S", parent, *[0] * 9, user, *[0] * 7, 5]))
    return {f"proc/{name}/stat": f"{pid} (a) {fields}\n" for name in (pid, f"{pid}/task/{pid}")}


# A target must be running here, whatever procfs is read.
FIRST, SECOND = 1, os.getppid()
needs_two_tasks = pytest.mark.skipif(SECOND <= FIRST, reason="process 1 started the tests")


@needs_two_tasks
@pytest.mark.parametrize("kind", ["processes", "threads"])
def test_one_tasks_fall_does_not_cancel_anothers_work(tmp_path, kind):
    files = task(FIRST, 0, 100) | task(SECOND, 0, 100)
    with measuring(tmp_path, files, **{kind: [FIRST, SECOND]}) as after:
        assert ticks(after(task(FIRST, 0, 150) | task(SECOND, 0, 20))) == [None, None]
        assert ticks(after(task(FIRST, 0, 155))) == [5, 0]


def test_a_task_cannot_use_more_than_all_cpus_give(tmp_path):
    with measuring(tmp_path, task(FIRST, 0, 100), processes=[FIRST]) as after:
        assert ticks(after(task(FIRST, 0, 300))) == [200, 0]
        user, _ = after(task(FIRST, 0, 10**9))
        assert (user.value, "that the CPUs can give" in user.reason) == (None, True)
        assert ticks(after(task(FIRST, 0, 10**9 + 7))) == [7, 0]


@pytest.mark.parametrize(("ours", "want"), [(0, None), (9, 0)])
def test_a_tasks_zero_counts_only_if_procfs_shows_our_own_time(tmp_path, ours, want):
    while time.process_time() < 0.05:
        pass
    with measuring(tmp_path, task(FIRST, 0, 0) | task("self", 0, ours), processes=[FIRST]) as after:
        assert ticks(after({})) == [want, want]
