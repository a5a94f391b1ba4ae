"""Which CPUs there are and where, in containers and on machines that number them oddly."""

import os

import pytest

from pmuctl import Host, Target, TargetError, complete_target
from pmuctl._measure.layout import _place_finder
from pmuctl.testing import Tree

CPU = "sys/devices/system/cpu"


def lists(root, **files):
    return Tree(root, {f"{CPU}/{name}": f"{text}\n" for name, text in files.items()}).host


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"online": "0,2", "present": "0-3", "offline": "1,3-7"}, (0, 2)),
        ({"online": "0", "present": "0-3", "offline": "2"}, (0, 1, 3)),
        ({"online": "2-3", "present": "0-3", "offline": ""}, (0, 1, 2, 3)),
        ({"online": "8-9", "present": "0-31"}, (8, 9)),
        ({"online": "700"}, (700,)),
    ],
    ids=["host", "lxcfs with a quota", "lxcfs with a cpuset", "nothing else known", "made up"],
)
def test_the_online_cpus_are_the_machines(tmp_path, files, cpus):
    assert complete_target(lists(tmp_path, **files), Target()).cpus == cpus


def test_the_cpus_that_we_may_run_on_are_online_whatever_the_list_says(tmp_path):
    host = Host(sys=lists(tmp_path, online="0").sys)
    assert set(host.online_cpus()) == {0} | os.sched_getaffinity(0)


def test_an_offline_cpu_is_refused_with_the_real_choice(tmp_path):
    host = lists(tmp_path, online="0", present="0-5", offline="2,4")
    assert complete_target(host, Target(cpus=[1])).cpus == (1,)
    with pytest.raises(TargetError, match=r"choose from 0-1,3,5$"):
        complete_target(host, Target(cpus=[2]))


def machine(root, **topology):
    """Four CPUs. Each argument has a file's text for each of them."""
    tree = Tree(root, {f"{CPU}/online": "0-3\n"})
    for name, texts in topology.items():
        tree.update({f"{CPU}/cpu{cpu}/topology/{name}": text for cpu, text in enumerate(texts)})
    return tree


def places(tree, level):
    place_of = _place_finder(tree.host, level)
    return " ".join(place_of(Target(cpu=cpu), Target(cpus=range(4)))[1] for cpu in range(4))


@pytest.mark.parametrize("name", ["package_cpus_list", "core_siblings_list"])
def test_packages_without_numbers_are_told_apart_by_their_cpus(tmp_path, name):
    siblings = {name: ["0-1", "0-1", "2-3", "2-3"]}
    tree = machine(tmp_path, physical_package_id=[-1] * 4, core_id=[0, 1, 0, 1], **siblings)
    assert places(tree, "socket") == "S0 S0 S2 S2"
    assert places(tree, "die") == "S0-D0 S0-D0 S2-D0 S2-D0"
    assert places(tree, "core") == "S0-D0-C0 S0-D0-C1 S2-D0-C0 S2-D0-C1"


@pytest.mark.parametrize(
    ("ids", "siblings", "cores"),
    [
        ([0, 1, 0, 1], ["0", "1", "2", "3"], "0123"),
        ([4, 8, 4, 8], ["0,2", "1,3", "0,2", "1,3"], "4848"),
        ([-1] * 4, ["0-1", "0-1", "2-3", "2-3"], "0022"),
    ],
    ids=["clusters", "threads", "no numbers"],
)
def test_a_core_is_its_siblings(tmp_path, ids, siblings, cores):
    tree = machine(
        tmp_path, physical_package_id=[0] * 4, core_id=ids, thread_siblings_list=siblings
    )
    assert places(tree, "core") == " ".join(f"S0-D0-C{core}" for core in cores)


def test_nodes(tmp_path):
    tree = machine(tmp_path, core_id=range(4))
    assert places(tree, "node") == "N0 N0 N0 N0"
    tree.update({f"{CPU}/cpu0/node3/cpulist": "0", "sys/devices/system/node/node1/cpulist": "1-3"})
    assert places(tree, "node") == "N3 N1 N1 N1"


@pytest.mark.parametrize("level", ["socket", "die", "core", "node"])
def test_an_unknown_place_is_refused(boxes, level):
    boxes.update({f"{CPU}/online": "0-1", f"{CPU}/cpu0/topology/physical_package_id": -1})
    boxes["sys/devices/system/node/node0/cpulist"] = "1"
    done = boxes.run("stat", "-a", f"--per-{level}", "-e", "written", "echo", "ran")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert f"which {level} CPU 0 is in" in done.stderr
