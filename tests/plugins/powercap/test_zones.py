"""RAPL zones on machines of several shapes."""

import errno
import json
import os
import subprocess

import pytest

from pmuctl import Session
from pmuctl.testing import Tree, assert_conforms, check_plugin
from support.cli import PMUCTL, counts, json_lines, pmuctl
from support.data import PUBLIC, needs_public_cases
from support.unprivileged import run_unprivileged

RANGE, SERVER_RANGE = 262_143_328_850, 4_294_967_295_000_000
START = 1_000_000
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
        tree[counter(zone)] = START
    return tree


def over_a_minute(tree, zones, *events, metrics=()):
    """The zones use 1, 10, 100... joules, so that a sum tells which it has."""
    with tree.catalog() as catalog, Session(*events, metrics=metrics, catalog=catalog) as session:
        tree.update({counter(zone): START + 10 ** (6 + place) for place, zone in enumerate(zones)})
        tree.clock.advance(60)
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
    rows = over_a_minute(machine(tmp_path, zones), zones, "rapl_*")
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
    rows = over_a_minute(machine(tmp_path, zones), zones, metrics=[group])
    assert {row.event: row.value for row in rows if row.kind == "metric"} == {
        **{f"{name}_energy": used for name, used in joules.items()},
        **{f"{name}_power": used / 60 for name, used in joules.items()},
    }


@pytest.mark.parametrize(
    "vendor",
    [
        {"sys/devices/system/cpu/modalias": "cpu:type:x86,ven0002fam001Amod0002:feature:,0000\n"},
        {"proc/cpuinfo": "processor\t: 0\nvendor_id\t: AuthenticAMD\n"},
    ],
)
def test_amds_dies_repeat_their_package_and_its_core_zone_is_one_core(tmp_path, vendor):
    zones = DIES | {"intel-rapl:0:0": "core"}
    tree = machine(tmp_path, zones)
    tree.update(vendor)
    package, core = over_a_minute(tree, zones, "rapl_package", "rapl_core")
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
        tree[counter("intel-rapl:1")] = 2 * START
        tree.clock.advance(30)
        assert not session.read()["rapl_package_0"].partial
        tree[counter("intel-rapl:1")] = 3 * START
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
    assert counts(done.stderr) == {"powercap/rapl_package/": 209}


@pytest.mark.parametrize("text", ["", "-5", "1.5", b"\xff"])
def test_an_unreadable_zone_leaves_no_sum_and_spares_the_others(tmp_path, text):
    tree = machine(tmp_path, SERVER)
    tree[counter("intel-rapl:1:0")] = text
    rows = over_a_minute(tree, list(SERVER)[:3], metrics=["energy"])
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


def each_second(tree, zone, event, readings):
    tree[counter(zone)] = readings[0]
    with tree.catalog() as catalog, Session(event, catalog=catalog) as session:
        for reading in readings[1:]:
            tree[counter(zone)] = reading
            tree.clock.advance(1)
            yield session.read()[event]


@pytest.mark.parametrize(
    ("name", "wrap", "joules", "reason"),
    [
        ("package-0", RANGE, (4000, 0.01), "reset"),
        ("package-0", RANGE, (4000, 9000), "2000 J a second"),
        ("package-0", "", (4000, 9000), "2000 J a second"),
        ("psys", RANGE, (4000, 9000), "2000 J a second"),
        ("psys", SERVER_RANGE, (60_000_000, 5), "reset"),
        ("psys", SERVER_RANGE, (4000, 90_000), "20000 J a second"),
    ],
)
def test_an_impossible_power_is_withheld(tmp_path, name, wrap, joules, reason):
    tree = machine(tmp_path, {"intel-rapl:0": name}, wrap)
    readings = [round(each * 1e6) for each in (*joules, joules[1] + 30)]
    false, true = each_second(tree, "intel-rapl:0", f"rapl_{name.split('-')[0]}", readings)
    assert (false.value, true.value) == (None, 30)
    assert reason in false.reason


def test_a_server_may_draw_kilowatts(tmp_path):
    tree = machine(tmp_path, {"intel-rapl:0": "psys"}, SERVER_RANGE)
    [row] = each_second(tree, "intel-rapl:0", "rapl_psys", [START, START + 9 * 10**9])
    assert row.value == 9000


@pytest.mark.parametrize(
    ("event", "value", "still"),
    [("package", 0, None), ("package", START, None), ("uncore", 0, None), ("uncore", START, 0)],
)
def test_a_zone_has_no_number_until_it_has_moved(tmp_path, event, value, still):
    zone = "intel-rapl:0" if event == "package" else "intel-rapl:0:1"
    readings = [value, value, value + 10**6, value + 10**6]
    rows = list(each_second(machine(tmp_path, LAPTOP), zone, f"rapl_{event}", readings))
    assert [row.value for row in rows] == [still, 1, 0]
    assert not rows[0].unsupported


def test_a_zone_at_zero_has_no_lifetime_total(tmp_path):
    machine(tmp_path, DIES)[counter("intel-rapl:0")] = 0
    rows = json_lines(pmuctl("--root", tmp_path, "read", "-j", "--plugin", "powercap").stdout)
    assert [row["value"] for row in rows] == [None, 1]


def test_a_later_sockets_platform_zone_is_the_platforms(tmp_path):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:1": "psys-1"}
    rows = over_a_minute(machine(tmp_path, zones), zones, "rapl_psys", metrics=["platform_energy"])
    assert {row.event: row.value for row in rows} == {"rapl_psys_1": 10, "platform_energy": 10}


def test_several_platform_zones_are_not_added_up(tmp_path):
    zones = {"intel-rapl:0": "psys", "intel-rapl:1": "psys-1"}
    rows = over_a_minute(machine(tmp_path, zones), zones, "rapl_psys*", metrics=["platform_energy"])
    got = {row.event: row.value for row in rows}
    assert got == {"rapl_psys": 1, "rapl_psys_1": 10, "platform_energy": None}


@pytest.mark.parametrize("dangling", [False, True])
def test_zones_are_found_in_a_mounted_control_folder(tmp_path, dangling):
    zones = {
        "intel-rapl/intel-rapl:0": "package-0",
        "intel-rapl/intel-rapl:0/intel-rapl:0:0": "dram",
    }
    tree = machine(tmp_path, zones)
    if dangling:
        tree.link("sys/class/powercap/intel-rapl:0", "sys/devices/virtual/powercap/masked")
    got = {row.event: row.value for row in over_a_minute(tree, zones, metrics=["energy"])}
    assert (got["package_energy"], got["dram_energy"]) == (1, 10)


@pytest.mark.parametrize("link", ["intel-rapl", "intel-rapl:0"])
def test_a_masked_folder_is_not_blamed_on_the_driver(tmp_path, link):
    tree = Tree(tmp_path)
    tree.link(f"sys/class/powercap/{link}", "sys/devices/virtual/powercap/masked")
    with tree.catalog() as catalog:
        [event] = catalog.resolve("rapl_package")
    assert "unmask" in event.missing.remedy


@pytest.mark.parametrize("lacks", ["name", "energy_uj"])
def test_no_sum_leaves_a_package_out(tmp_path, lacks):
    tree = machine(tmp_path, SERVER)
    del tree[f"sys/class/powercap/intel-rapl:1/{lacks}"]
    rows = over_a_minute(tree, ["intel-rapl:0"], "rapl_package_1", metrics=["package_energy"])
    got = {row.event: row.value for row in rows}
    assert (got["rapl_package_1"], got["package_energy"]) == (1, None)


def test_a_zone_whose_driver_was_reloaded_is_opened_again(tmp_path, monkeypatch):
    def removed(*_):
        raise OSError(errno.ENODEV, "No such device")

    tree = machine(tmp_path, DIES)
    with tree.catalog() as catalog, Session("rapl_package_0_die_0", catalog=catalog) as session:
        with monkeypatch.context() as patch:
            patch.setattr(os, "pread", removed)
            session.read()
        del tree[counter("intel-rapl:0")]
        for joules in 1, 2, 5:
            tree[counter("intel-rapl:0")] = joules * 10**6
            tree.clock.advance(2)
            [row] = session.read().all()
    assert row.value == 3
