"""The checks of `doctor --verify`, on made-up disks that take more or less than was written."""

import threading
from types import SimpleNamespace

import pytest

import pmuctl_block as block
from pmuctl import Missing
from pmuctl.testing import Tree
from pmuctl_block import _checks
from pmuctl_block._statistics import Statistics

SIZE = 32 << 20


def verdicts(root, monkeypatch, disks, *, process=1, charged=1, dirty=0):
    """Each number is how many times the data that source gains. None means that it cannot tell."""
    tree, writes = Tree(root, {"proc/self/io": ""}), []
    thread = threading.get_native_id()

    def show():
        done = len(writes) * SIZE
        tree[f"proc/{thread}/task/{thread}/io"] = (
            f"read_bytes: 0 write_bytes: {int(done * process)}"
        )
        tree["proc/meminfo"] = f"Dirty: {done * dirty >> 10} kB\n"
        for name, times in disks.items():
            tree[f"sys/block/{name}/stat"] = f"1 0 1 1 1 0 {int(done * times) // 512} 1 0 1 1"
            tree[f"sys/block/{name}/{'device/model' if name[:2] == 'sd' else 'size'}"] = 9

    def write():
        writes.append(SIZE)
        show()
        return SIZE

    show()
    monkeypatch.setattr(_checks, "_charged", lambda: len(writes) * SIZE * charged)
    with tree.catalog({"block": block}) as catalog:
        trial = SimpleNamespace(catalog=catalog, pmus=catalog.pmus(), can_write=True, write=write)
        found = [check.run() for check in block.list_checks(trial)]
    agreed = [
        None if isinstance(each, Missing) else each.allowed[0] <= each.measured <= each.allowed[1]
        for each in found
    ]
    return *agreed, len(writes)


@pytest.mark.parametrize(
    ("disks", "agrees"),
    [
        ({"sda": 1.01}, True),
        ({"md0": 1, "sda": 1, "sdb": 1}, True),
        ({"md0": 1, "sda": 0.5, "sdb": 0.5}, True),
        ({"loop0": 1, "sda": 1.05}, True),
        ({"nbd0": 1}, True),
        ({"sda": 0.5}, False),
        ({"dm-0": 0.1, "sda": 0.1}, False),
        ({"sda": 2}, None),
        ({"dm-0": 1, "sda": 0}, None),
    ],
    ids=["plain", "mirror", "stripes", "loop", "network", "short", "all short", "copies", "cache"],
)
def test_disks_after_one_write(tmp_path, monkeypatch, disks, agrees):
    assert verdicts(tmp_path, monkeypatch, disks) == (True, agrees, 1)


def test_a_gross_excess_disagrees_if_it_comes_again(tmp_path, monkeypatch):
    assert verdicts(tmp_path, monkeypatch, {"sda": 8}) == (True, False, 2)


def test_bytes_that_were_never_synced_tell_nothing(tmp_path, monkeypatch):
    assert verdicts(tmp_path, monkeypatch, {"sda": 0}, dirty=1) == (True, None, 1)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_disk_that_is_misread_disagrees(tmp_path, monkeypatch, factor):
    monkeypatch.setattr(Statistics, "values", lambda self, _: [int(self.row[6] * factor)])
    assert verdicts(tmp_path, monkeypatch, {"sda": 1}) == (True, False, 1)


@pytest.mark.parametrize(
    ("process", "charged", "agrees"), [(0.5, 1, False), (2, 1, False), (0, 0, None), (2, 2, None)]
)
def test_the_process_disagrees_unless_the_file_system_explains_it(
    tmp_path, monkeypatch, process, charged, agrees
):
    found = verdicts(tmp_path, monkeypatch, {"sda": 1}, process=process, charged=charged)
    assert found == (agrees, True, 1)


def test_nothing_is_written_without_a_folder():
    [check] = block.list_checks(SimpleNamespace(can_write=False))
    assert "--device" in check.run().remedy
