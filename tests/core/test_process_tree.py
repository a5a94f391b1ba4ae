"""ProcessTree and ProcessStat, on a made-up procfs and on real processes."""

import os
import signal
import subprocess
import threading

import pytest

from pmuctl import Host, ProcessStat, ProcessTree
from pmuctl.testing import Tree

TICK = 10**9 // os.sysconf("SC_CLK_TCK")


class Procfs(Tree):
    """Process 10 has the child 11, and 99 is a stranger."""

    def __init__(self, root, lists_children):
        super().__init__(root, {"proc/thread-self/children": ""} if lists_children else {})
        self._parents = {}
        for pid, parent in (10, 1), (11, 10), (99, 1):
            self.set(pid, parent)

    def set(self, pid, parent, *, started=None, state="S", flags=0, ignores=False):
        fields = [state, parent, 0, 0, 0, 0, flags, 0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0]
        fields += [started or pid, *[0] * 10, ignores << (signal.SIGCHLD - 1)]
        self[f"proc/{pid}/stat"] = f"{pid} (a) S 1 (b\n) {' '.join(map(str, fields))}\n"
        self._parents[pid] = parent
        self._list_children()

    def reap(self, *pids):
        for pid in pids:
            del self[f"proc/{pid}"], self._parents[pid]
        self._list_children()

    def _list_children(self):
        for pid in self._parents:
            children = (child for child, parent in self._parents.items() if parent == pid)
            self[f"proc/{pid}/task/{pid}/children"] = " ".join(map(str, children))

    def follow(self, *roots, **options):
        tree = ProcessTree(self.host, roots, **options)
        assert tree.update() == {}
        return tree


@pytest.fixture(params=[True, False], ids=["children files", "no CONFIG_PROC_CHILDREN"])
def proc(request, tmp_path):
    return Procfs(tmp_path, request.param)


def heirs(tree):
    return {process.pid: heir for process, heir in tree.update().items()}


def test_the_fields_come_after_any_name(proc):
    proc.set(11, 10, started=77, state="Z", flags=0x404, ignores=True)
    assert ProcessStat.read(proc.host, 11) == ProcessStat(
        pid=11,
        parent=10,
        started=77,
        user_time=TICK,
        system_time=2 * TICK,
        children_user_time=3 * TICK,
        children_system_time=4 * TICK,
        exiting=True,
        ignores_sigchld=True,
    )


def test_a_process_that_is_gone_being_reaped_or_garbled_has_no_stat(proc):
    proc.set(11, 10, state="X")
    proc.update({"proc/12/stat": "12 (a) S 1", "proc/13/stat": "13 (a) S" + " x" * 40})
    assert [ProcessStat.read(proc.host, pid) for pid in (11, 12, 13, 14)] == [None] * 4


@pytest.mark.parametrize(("inherit", "members"), [(True, [10, 11, 12]), (False, [10])])
def test_descendants_join(proc, inherit, members):
    tree = ProcessTree(proc.host, [10], inherit=inherit)
    assert list(tree.members) == [10]
    proc.set(12, 11)
    tree.update()
    assert list(tree.members) == members


def test_parents_are_visited_first_also_among_roots_that_began_in_one_tick(proc):
    for pid, parent in (10, 1), (11, 10), (12, 11):
        proc.set(pid, parent, started=7)
    proc.set(5, 12, started=8)
    tree, visited = proc.follow(5, 12, 10), []
    tree.update(visited.append)
    assert visited == list(tree.members) == [10, 11, 12, 5]


def test_a_process_that_ends_during_its_visit_is_no_member(proc):
    tree = proc.follow(10)
    left = tree.update(lambda pid: pid == 11 and (proc.root / "proc/11").exists() and proc.reap(11))
    assert (list(tree.members), list(left.values())) == ([10], [10])


def test_the_heir_is_the_nearest_ancestor_that_remains(proc):
    proc.set(12, 11)
    proc.set(13, 12)
    tree = proc.follow(10)
    proc.reap(12, 13)
    assert heirs(tree) == {12: 11, 13: 11}
    assert heirs(tree) == {}


def test_a_root_is_an_heir_to_the_end_and_is_never_reported(proc):
    tree = proc.follow(10)
    proc.reap(10, 11)
    assert heirs(tree) == {11: 10}
    assert not tree.members


def test_an_orphan_stays_and_leaves_no_heir_for_itself_or_its_children(proc):
    tree = proc.follow(10)
    proc.set(11, 1)
    proc.set(12, 11)
    assert heirs(tree) == {}
    assert list(tree.members) == [10, 11, 12]
    proc.reap(11, 12)
    assert heirs(tree) == {11: None, 12: None}


@pytest.mark.parametrize(
    ("before", "after", "heir"), [(True, True, None), (True, False, 10), (False, True, 10)]
)
def test_a_parent_that_ignores_sigchld_throughout_is_no_heir(proc, before, after, heir):
    proc.set(10, 1, ignores=before)
    tree = proc.follow(10)
    proc.set(10, 1, ignores=after)
    proc.reap(11)
    assert heirs(tree) == {11: heir}


@pytest.mark.parametrize(("parent", "members"), [(99, [10]), (10, [10, 11])])
def test_a_reused_id_is_another_process(proc, parent, members):
    tree = proc.follow(10)
    proc.set(11, parent, started=500)
    assert [process.started for process in tree.update()] == [11]
    assert list(tree.members) == members


def test_a_stranger_with_a_roots_id_never_joins(proc):
    tree = proc.follow(99)
    proc.set(99, 1, started=500)
    for _ in range(2):
        tree.update()
        assert not tree.members


def test_a_descendant_with_a_roots_id_is_no_root(proc):
    tree = proc.follow(10, 99)
    proc.set(99, 10, started=500)
    assert heirs(tree) == {}
    assert (list(tree.members), list(tree.roots)) == ([10, 11, 99], [10])
    proc.reap(99)
    assert heirs(tree) == {99: 10}


def test_a_root_is_a_member_whenever_procfs_shows_it(proc):
    tree = proc.follow(20)
    for _ in range(2):
        assert not tree.roots
        proc.set(20, 1)
        tree.update()
        assert list(tree.members) == list(tree.roots) == [20]
        proc.reap(20)
        tree.update()


def test_older_children_can_be_left_out_until_their_ids_are_reused(proc):
    tree = proc.follow(10, older_children=False)
    proc.set(12, 11)
    proc.set(13, 10)
    tree.update()
    assert list(tree.members) == [10, 13]
    proc.reap(11, 12)
    assert heirs(tree) == {}
    proc.set(11, 10, started=500)
    tree.update()
    assert list(tree.members) == [10, 13, 11]
    assert [(child.pid, child.started) for child in tree.excluded] == [(11, 11)]


def test_an_older_child_that_is_a_root_is_not_left_out(proc):
    tree = proc.follow(10, 11, older_children=False)
    assert (list(tree.members), tree.excluded) == ([10, 11], ())


def test_a_failed_read_is_not_taken_for_an_exit(proc):
    tree = proc.follow(10)
    del proc["proc/11/stat"]
    (proc.root / "proc/11/stat").mkdir()
    with pytest.raises(IsADirectoryError):
        tree.update()
    del proc["proc/11/stat"]
    proc.set(11, 1)
    assert heirs(tree) == {}
    assert list(tree.members) == [10, 11]


def test_a_real_child_of_another_thread():
    tree = ProcessTree(Host(), [os.getpid()], older_children=False)
    seen = {}

    def run():
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
            tree.update()
            thread = ProcessStat.read(Host(), threading.get_native_id(), thread=True)
            seen.update(child=child.pid, members=dict(tree.members), thread=thread)

    (thread := threading.Thread(target=run)).start()
    thread.join()
    assert seen["members"][seen["child"]].parent == os.getpid()
    assert seen["thread"].user_time < seen["members"][os.getpid()].user_time
    assert heirs(tree)[seen["child"]] == os.getpid()
