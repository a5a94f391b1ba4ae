"""The bytes of processes: real ones on this machine's storage, and families in a made-up procfs."""

import os
import resource
import signal
import tempfile
import threading

import pytest

from pmuctl import Session, Target, measure
from pmuctl.testing import Tree
from support.cli import PMUCTL, counts, json_lines, pmuctl
from support.unprivileged import run_unprivileged

MB = 1 << 20
needs_accounting = pytest.mark.skipif(
    not os.path.exists("/proc/self/io"), reason="the kernel has no I/O accounting"
)


def about(size):
    """A file system adds some pages of its own."""
    return pytest.approx(size + MB // 4, abs=MB // 4)


def write(path, megabytes):
    return f"dd if=/dev/zero of={path} bs=1M count={megabytes} status=none"


@pytest.fixture
def storage():
    """A folder, open to all, whose writes the kernel charges to the writer."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o777)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_oublock
        with open(f"{folder}/trial", "wb") as file:
            file.write(b"x" * MB)
        if (resource.getrusage(resource.RUSAGE_SELF).ru_oublock - before) * 512 != about(MB):
            pytest.skip("the kernel does not account for writes to /var/tmp")
        yield folder


def test_a_command_and_its_children_without_root(storage):
    work = (
        f"{write(f'{storage}/a', 2)}; ({write(f'{storage}/b', 3)}; sleep 0.1); head -c 9M /dev/zero"
    )
    command = ["stat", "-j", "-I", 20, "--summary", "-e", "process_write_bytes", "sh", "-c", work]
    done = run_unprivileged([*PMUCTL, *command])
    *intervals, total = (float(row["counter-value"]) for row in json_lines(done.stderr))
    assert sum(intervals) == total == about(5 * MB)


def test_a_thread_counts_alone(storage):
    def fill(name, megabytes):
        with open(f"{storage}/{name}", "wb") as file:
            file.write(b"x" * megabytes * MB)

    with measure("process_write_bytes") as result:
        other = threading.Thread(target=fill, args=("theirs", 2))
        other.start()
        other.join()
        fill("ours", 1)
    assert result["process_write_bytes"].value == about(MB)


@needs_accounting
@pytest.mark.parametrize(("flag", "remedy"), [("-a", "leave out -a"), ("-i", "the children too")])
def test_targets_that_cannot_be_counted_say_so(flag, remedy):
    done = pmuctl("stat", flag, "-e", "process_read_bytes", "true")
    assert done.returncode == 1
    assert remedy in done.stderr


@needs_accounting
def test_another_users_process_needs_root():
    if os.stat("/proc/1").st_uid != 0:
        pytest.skip("process 1 is not root's")
    done = run_unprivileged([*PMUCTL, "stat", "-j", "-p", 1, "-e", "process_read_bytes", "true"])
    assert "run as root" in done.stderr
    assert not any(isinstance(value, float) for value in counts(done.stderr).values())


class Family(Tree):
    """Process 10 is measured. A call gives the bytes written since the last."""

    def set(self, pid, parent, written, *, ignores_children=False, started=None):
        fields = ["S", parent, *[0] * 17, started or pid, *[0] * 10]
        fields.append(ignores_children << (signal.SIGCHLD - 1))
        self[f"proc/{pid}/stat"] = f"{pid} (a) b) {' '.join(map(str, fields))}\n"
        self[f"proc/{pid}/status"] = f"State:\tS\nTgid:\t{pid}\n"
        self[f"proc/{pid}/task/{pid}/stat"] = f"{pid} (a) S\n"
        self[f"proc/{pid}/io"] = f"wchar: 7\nread_bytes: 0\nwrite_bytes: {written}\n"

    def __call__(self):
        self.clock.advance(1)
        return self.session.read()["process_write_bytes"].value


@pytest.fixture
def family(tmp_path):
    family = Family(tmp_path, {"proc/self/io": ""})
    family.set(10, 1, 5000)
    family.set(11, 10, 700)
    family.set(99, 1, 0)
    target = Target(processes=[10])
    with (
        family.catalog() as catalog,
        Session("process_write_bytes", target=target, catalog=catalog) as family.session,
    ):
        yield family


def test_a_child_counts_once_while_alive_and_when_reaped(family):
    family.set(12, 11, 40)
    family.set(99, 1, 8000)
    assert family() == 40
    del family["proc/12"]
    assert family() == 0  # it has not reached its parent yet
    family.set(11, 10, 700 + 45)
    assert family() == 5
    del family["proc/11"]
    family.set(10, 1, 5000 + 745)
    assert family() == 0


@pytest.mark.parametrize("orphan", [True, False], ids=["orphan", "never waited for"])
def test_bytes_that_pass_to_no_member_are_kept(family, orphan):
    family.set(10, 1, 5000, ignores_children=not orphan)
    family.set(11, 1 if orphan else 10, 730)
    assert family() == 30
    family.set(11, 1, 9999, started=500)  # a stranger has taken its number
    family.set(10, 1, 5002, ignores_children=not orphan)
    assert family() == 2


def test_an_orphan_and_its_child_that_end_together_keep_their_bytes(family):
    family.set(11, 1, 700)
    family.set(12, 11, 40)
    assert family() == 40
    del family["proc/11"], family["proc/12"]
    family.set(10, 1, 5002)
    assert family() == 2


def test_a_target_that_ended_has_no_figure(family):
    del family["proc/10"]
    assert family() is None


def test_one_members_fall_does_not_cancel_anothers_bytes(family):
    family.set(10, 1, 5300)
    family.set(11, 10, 100)
    assert family() is None
    family.set(10, 1, 5302)
    assert family() == 2


def test_a_sandbox_that_counts_nothing_gives_no_zero(tmp_path):
    tree = Tree(tmp_path, {"proc/self/io": "rchar: 0\nsyscr: 0\nread_bytes: 0\nwrite_bytes: 0\n"})
    with tree.catalog() as catalog:
        [event] = catalog.resolve("process_write_bytes")
    assert "keeps no count" in event.missing.reason
