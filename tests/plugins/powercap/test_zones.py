"""RAPL zones on machines of several shapes."""

import json
import os
import subprocess

import pytest

from pmuctl import Session
from pmuctl.testing import Tree, assert_conforms, check_plugin
from support.cli import PMUCTL, counts, json_lines, pmuctl
from support.data import PUBLIC, needs_public_cases
from support.unprivileged import run_unprivileged

RANGE = 262_143_328_850
LAPTOP = {
    "intel-rapl:0": "package-0",
    "intel-rapl:0:0": "core",
    "intel-rapl:0:1": "uncore",
    "intel-rapl:1": "psys",
    "intel-rapl-mmio:0": "package-0",
    "intel-rapl-mmio:0:0": "dram",
}
SERVER = {
    "intel-rapl:0": "package-1",
    "intel-rapl:0:0": "dram",
    "intel-rapl:1": "package-0",
    "intel-rapl:1:0": "dram",
}
DIES = {"intel-rapl:0": "package-0-die-0", "intel-rapl:1": "package-0-die-1"}


def counter(zone):
    return f"sys/class/powercap/{zone}/energy_uj"


def machine(root, zones, wrap=RANGE):
    tree = Tree(root, {"sys/class/powercap/intel-rapl/enabled": 1})
    for zone, name in zones.items():
        folder = f"sys/class/powercap/{zone}"
        tree.update({f"{folder}/name": name, f"{folder}/max_energy_range_uj": wrap})
        tree[counter(zone)] = 0
    return tree


def over_two_seconds(tree, zones, *events, metrics=()):
    """The zones use 1, 10, 100... joules, so that a sum tells which it has."""
    with tree.catalog() as catalog, Session(*events, metrics=metrics, catalog=catalog) as session:
        tree.update({counter(zone): 10 ** (6 + place) for place, zone in enumerate(zones)})
        tree.clock.advance(2)
        return [count for count in session.read().all() if count.pmu == "powercap"]


def test_keeps_the_contract(tmp_path):
    assert_conforms("powercap", host=machine(tmp_path / "laptop", LAPTOP).host)
    assert check_plugin("powercap", host=Tree(tmp_path / "none").host) == []


@pytest.mark.parametrize(
    ("zones", "joules"),
    [
        (LAPTOP, {"package_0": 1, "core_0": 10, "uncore_0": 100, "psys": 1000, "dram_0": 100_000}),
        (SERVER, {"package_1": 1, "dram_1": 10, "package_0": 100, "dram_0": 1000}),
        (DIES, {"package_0_die_0": 1, "package_0_die_1": 10}),
    ],
)
def test_each_zone_is_one_event_named_for_its_package(tmp_path, zones, joules):
    rows = over_two_seconds(machine(tmp_path, zones), zones, "rapl_*")
    assert {row.event.removeprefix("rapl_"): row.value for row in rows} == joules


@pytest.mark.parametrize("group", ["energy", "overview"])
@pytest.mark.parametrize(
    ("zones", "joules"),
    [
        (LAPTOP, {"package": 1, "dram": 100_000}),
        (SERVER, {"package": 101, "dram": 1010}),
        (DIES, {"package": 11}),
        ({"intel-rapl:0": "psys", "intel-rapl:1": "psys"}, {"platform": 1}),
    ],
)
def test_groups_count_no_energy_twice(tmp_path, group, zones, joules):
    rows = over_two_seconds(machine(tmp_path, zones), zones, metrics=[group])
    assert {row.event: row.value for row in rows if row.kind == "metric"} == {
        **{f"{name}_energy": used for name, used in joules.items()},
        **{f"{name}_power": used / 2 for name, used in joules.items()},
    }


def test_amds_dies_repeat_their_package_and_its_core_zone_is_one_core(tmp_path):
    zones = DIES | {"intel-rapl:0:0": "core"}
    tree = machine(tmp_path, zones)
    tree["sys/devices/system/cpu/modalias"] = "cpu:type:x86,ven0002fam001Amod0002:feature:,0000\n"
    package, core = over_two_seconds(tree, zones, "rapl_package", "rapl_core")
    assert (package.event, package.value, package.reason) == ("rapl_package_0", 1, None)
    assert (core.value, core.reason) == (100, "one core only")


@pytest.mark.parametrize(("wrap", "joules"), [(RANGE, 5), (0, None), ("", None), ("N/A", None)])
def test_a_fall_is_a_wrap_only_if_the_range_is_known(tmp_path, wrap, joules):
    tree = machine(tmp_path, {"intel-rapl:0": "package-0"}, wrap)
    tree[counter("intel-rapl:0")] = RANGE - 2_000_000
    with tree.catalog() as catalog, Session("rapl_package", catalog=catalog) as session:
        tree[counter("intel-rapl:0")] = 3_000_000
        tree.clock.advance(1)
        assert session.read()["rapl_package"].value == joules


def test_a_gap_that_could_hide_a_wrap_makes_the_figure_partial(tmp_path):
    tree = machine(tmp_path, SERVER)
    with tree.catalog() as catalog, Session("rapl_package_0", catalog=catalog) as session:
        tree.clock.advance(30)
        assert not session.read()["rapl_package_0"].partial
        tree.clock.advance(900)
        assert session.read()["rapl_package_0"].partial


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs I/O accounting")
def test_several_wraps_are_seen_without_intervals(tmp_path):
    machine(tmp_path, {"intel-rapl:0": "package-0"}, wrap=100_000_000)
    path = tmp_path / counter("intel-rapl:0")
    # Each value stays until pmuctl has made several more reads, which its procfs entry shows.
    work = f"""
        reads() {{ sed -n 's/syscr: //p' /proc/$PPID/io; }}
        for joules in 70 40 10; do
            echo ${{joules}}000000 1<>{path}; before=$(reads)
            while [ $(reads) -lt $((before + 2)) ]; do sleep 0.05; done
        done
    """
    done = pmuctl(
        "--root", tmp_path, "stat", "-j", "-e", "powercap/rapl_package/", "sh", "-c", work
    )
    assert counts(done.stderr) == {"powercap/rapl_package/": 210}


@pytest.mark.parametrize("text", ["", "-5", "1.5", b"\xff"])
def test_an_unreadable_zone_leaves_no_sum_and_spares_the_others(tmp_path, text):
    tree = machine(tmp_path, SERVER)
    tree[counter("intel-rapl:1:0")] = text
    rows = over_two_seconds(tree, list(SERVER)[:3], metrics=["energy"])
    got = {row.event: row.value for row in rows}
    assert (got["package_energy"], got["dram_energy"], got["rapl_dram_1"]) == (101, None, 10)


def test_without_root_energy_names_the_remedy_and_the_overview_leaves_it_out(tmp_path):
    machine(tmp_path, SERVER)
    for zone in SERVER:
        (tmp_path / counter(zone)).chmod(0)
    tmp_path.chmod(0o755)

    def run(*arguments):
        return run_unprivileged([*PMUCTL, "--root", tmp_path, *arguments], reach=[tmp_path])

    done = run("stat", "-e", "rapl_package", "true")
    assert (done.returncode, done.stderr.count("run as root: sudo ")) == (1, 1)
    assert "needs root" in run("list", "--plugin", "powercap").stderr
    assert "package_energy" not in run("stat", "-M", "overview", "true").stderr


@pytest.mark.parametrize("name", ["rapl_package", "rapl_dram_3", "powercap/rapl_psys/"])
def test_without_zones_an_event_is_absent_not_unknown(tmp_path, name):
    with Tree(tmp_path).catalog() as catalog:
        [event] = catalog.resolve(name)
    assert "no RAPL zone" in event.missing.reason


@needs_public_cases
def test_node_exporters_tree(tmp_path):
    subprocess.run(["tar", "xzf", PUBLIC / "node_exporter-sys.tar.gz", "-C", tmp_path], check=True)
    expected = json.loads((PUBLIC / "expected.json").read_text())["powercap"]
    rows = json_lines(pmuctl("--root", tmp_path, "read", "-j", "--plugin", "powercap").stdout)
    assert {row["event"]: row["value"] for row in rows} == {
        f"rapl_{zone['name'].partition('-')[0]}_0": zone["value"] for zone in expected
    }
