"""Facts about machines of several shapes."""

import os

import pytest

from pmuctl import Session
from pmuctl.testing import Tree, assert_conforms
from support.cli import counts, json_lines, pmuctl
from support.data import write_tree

CPU = "sys/devices/system/cpu"
NAMES = [
    "duration_time",
    "user_time",
    "system_time",
    "has_pmem",
    "num_cores",
    "num_cpus",
    "num_cpus_online",
    "num_dies",
    "num_packages",
    "slots",
    "smt_on",
    "system_tsc_freq",
    "core_wide",
    "target_cpu",
]


def machine(root, cpus, present):
    """`cpus` has the package, die, core and siblings of each CPU that is online."""
    files = {f"{CPU}/online": f"0-{len(cpus) - 1}\n", f"{CPU}/present": f"0-{present - 1}\n"}
    names = ("physical_package_id", "die_id", "core_id", "thread_siblings_list")
    for cpu, values in enumerate(cpus):
        for name, value in zip(names, values, strict=True):
            files[f"{CPU}/cpu{cpu}/topology/{name}"] = f"{value}\n"
    return write_tree(root, files)


def facts(root, events, *target):
    return counts(pmuctl("--root", root, "stat", "-j", "-e", events, *target, "true").stderr)


@pytest.fixture
def server(tmp_path):
    cores = [(0, 0, 0, "0,4"), (0, 1, 0, "1,5"), (1, 0, 0, "2,6"), (1, 0, 1, "3,7")]
    return machine(tmp_path, cores * 2, present=10)


def test_keeps_the_contract():
    assert_conforms("tool")


def test_perfs_encodings():
    rows = json_lines(pmuctl("explain", "-j", *(f"tool/{name}/" for name in NAMES)).stdout)
    assert [(row["type"], row["config"]) for row in rows] == [(0xFFFFFFFE, n) for n in range(1, 15)]
    assert [row["kind"] for row in rows] == ["counter"] * 3 + ["gauge"] * 11
    assert [row["unit"] for row in rows[:3]] == ["ns"] * 3


@pytest.mark.parametrize("target", [(), ("-a",), ("-C", "1")])
def test_counts_are_the_machines_whatever_the_target(server, target):
    want = {"num_cpus": 10, "num_cpus_online": 8, "num_cores": 4, "num_dies": 3, "num_packages": 2}
    want |= {"smt_on": 1, "has_pmem": 0, "target_cpu": int(bool(target))}
    assert facts(server, ",".join(want), *target) == want


@pytest.mark.parametrize(
    ("target", "wide"), [((), 0), (("-a",), 1), (("-C", "1,5"), 1), (("-C", "0,1,5"), 0)]
)
def test_core_wide_needs_every_sibling(server, target, wide):
    assert facts(server, "core_wide", *target) == {"core_wide": wide}


def test_cores_of_different_clusters_may_share_a_number(tmp_path):
    machine(tmp_path, [(0, -1, cpu % 2, cpu) for cpu in range(4)], present=4)
    want = {"num_cores": 4, "num_dies": 1, "smt_on": 0, "core_wide": 1}
    assert facts(tmp_path, ",".join(want)) == want


def test_a_cpu_that_goes_offline_is_noticed(server):
    work = ("sh", "-c", f"echo 0-6 >{server}/{CPU}/online")
    assert facts(server, "num_cpus_online", *work) == {"num_cpus_online": 7}


def cpuinfo(model, flags):
    text = f"processor\t: 0\nmodel name\t: {model}\ncpu MHz\t\t: 2596.132\nflags\t\t: {flags}\n\n"
    return {"proc/cpuinfo": text}


XEON = "Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz"
SLOTS = "sys/bus/event_source/devices/armv8_pmuv3_{}/caps/slots"


@pytest.mark.parametrize(
    ("event", "files", "value"),
    [
        ("has_pmem", {"sys/firmware/acpi/tables/NFIT": ""}, 1),
        ("has_pmem", {"sys/bus/nd/devices/region0/size": "1"}, 1),
        ("has_pmem", {"sys/bus/acpi/devices/ACPI0012:00/hid": ""}, None),
        ("slots", {SLOTS.format(0): "0x00000008\n"}, 8),
        ("slots", {SLOTS.format(0): "0x00000000\n"}, None),
        ("slots", {SLOTS.format(0): "0x00000008\n", SLOTS.format(1): "0x00000003\n"}, None),
        ("slots", {}, None),
        ("num_cores", {}, None),
        ("num_cpus", {f"{CPU}/present": "many"}, None),
        ("system_tsc_freq", {f"{CPU}/cpu0/tsc_freq_khz": "2200005\n"}, 2_200_005_000),
        ("system_tsc_freq", cpuinfo(XEON, "constant_tsc aperfmperf"), 2_400_000_000),
        ("system_tsc_freq", cpuinfo(XEON, "hypervisor tsc_known_freq"), 2_596_132_000),
        ("system_tsc_freq", cpuinfo(XEON, "hypervisor constant_tsc"), None),
        ("system_tsc_freq", cpuinfo(XEON, "hypervisor tsc_known_freq aperfmperf"), None),
        ("system_tsc_freq", cpuinfo("AMD EPYC 7763", "constant_tsc aperfmperf"), None),
    ],
)
def test_a_fact_is_given_only_where_it_is_stated(tmp_path, event, files, value):
    write_tree(tmp_path, {"sys/.keep": "", **files})
    [row] = json_lines(pmuctl("--root", tmp_path, "read", "-j", event).stdout)
    assert row["value"] == value
    assert bool(row.get("reason")) == (value is None)


def test_this_machine():
    done = pmuctl("stat", "-j", "-a", "-e", "num_cpus_online", "true")
    assert counts(done.stderr) == {"num_cpus_online": os.sysconf("SC_NPROCESSORS_ONLN")}


@pytest.mark.parametrize(("siblings", "packages"), [(["0-1", "0-1", "2-3", "2-3"], 2), ([], None)])
def test_packages_without_numbers_go_by_their_cpus_or_are_unknown(tmp_path, siblings, packages):
    machine(tmp_path, [(-1, -1, cpu, cpu) for cpu in range(4)], present=4)
    lists = {f"{CPU}/cpu{n}/topology/core_siblings_list": text for n, text in enumerate(siblings)}
    write_tree(tmp_path, lists)
    done = pmuctl("--root", tmp_path, "read", "-j", "num_packages", "num_dies", "num_cores")
    assert [row["value"] for row in json_lines(done.stdout)] == [packages, packages, 4]


def test_a_containers_short_list_of_cpus_is_not_the_machines(server):
    write_tree(server, {f"{CPU}/online": "0\n", f"{CPU}/offline": "8-9\n"})
    assert facts(server, "num_cpus_online,num_packages") == {
        "num_cpus_online": 8,
        "num_packages": 2,
    }


def test_a_topology_that_was_incomplete_is_read_again(server):
    tree, name = Tree(server), f"{CPU}/cpu3/topology/thread_siblings_list"
    del tree[name]
    with tree.catalog() as catalog, Session("num_cores", catalog=catalog) as session:
        first = session.read()["num_cores"]
        tree[name] = "3,7\n"
        assert (first.value, first.unsupported) == (None, False)
        assert session.read()["num_cores"].value == 4
