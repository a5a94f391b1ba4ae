"""Which controllers become PMUs, and how each is known."""

import pytest

from pmuctl import Host
from pmuctl.testing import assert_conforms
from pmuctl_nvme._events import EVENTS
from pmuctl_nvme._facts import FACTS


def test_controllers_are_described_from_sysfs_alone(machine):
    drives = [machine.add("nvme10"), machine.add("nvme2", serial="S2")]
    first, second = machine.pmus()
    assert (first.name, first.aliases[0], first.index) == ("nvme_nvme2", "nvme2", 2)
    assert (second.name, second.index) == ("nvme_nvme10", 10)
    assert first.labels == {
        "model": "Fake Drive",
        "serial": "S2",
        "firmware": "1.0",
        "transport": "pcie",
    }
    assert first.sysfs_path == drives[1].folder
    assert [drive.sent for drive in drives] == [[], []]


@pytest.mark.parametrize(
    "sysfs", [{"cntrltype": "discovery"}, {"subsysnqn": "nqn.2014-08.org.nvmexpress.discovery"}]
)
def test_discovery_controllers_are_left_out(machine, sysfs):
    machine.add("nvme0", **sysfs)
    machine.add("nvme1")
    assert [pmu.name for pmu in machine.pmus()] == ["nvme_nvme1"]


def test_a_discovery_controller_that_sysfs_does_not_mark_is_asked_for_no_log(machine, drive):
    drive.identify[111, 1] = 2
    assert "discovery controller" in machine.read("smart_temperature")["reason"]
    assert drive.log_reads == []


def test_without_a_drive_events_are_explained_and_can_be_listed(machine):
    _, _, err = machine.run("stat", "-e", "smart_temperature", "--", "true")
    assert "no NVMe controller was found" in err
    assert machine.listed() == set()
    assert len(machine.listed("--all")) == len(EVENTS) + len(FACTS)


def test_identity_survives_renumbering(machine):
    drive = machine.add("nvme0", serial="A")
    [before] = machine.pmus()
    drive.remove()
    machine.add("nvme0", serial="B")
    machine.add("nvme1", serial="A")
    assert [pmu.identity == before.identity for pmu in machine.pmus()] == [False, True]


def test_identity_survives_reconnecting_to_a_fabric(machine):
    address = "traddr=192.0.2.1,trsvcid=4420"
    drive = machine.add(transport="tcp", cntlid=1, address=f"{address},src_addr=192.0.2.9")
    [before] = machine.pmus()
    drive.set(cntlid=7, address=address)
    assert machine.pmus()[0].identity == before.identity


def test_controllers_of_one_subsystem_have_identities_of_their_own(machine):
    machine.add("nvme0", serial="A", cntlid=1)
    machine.add("nvme1", serial="A", cntlid=2)
    for name, host in ("nvme2", 1), ("nvme3", 2), ("nvme4", 2):
        machine.add(name, serial="A", transport="tcp", address=f"traddr=192.0.2.{host}")
    assert len({pmu.identity for pmu in machine.pmus()}) == 5


def test_a_drive_that_is_not_named_is_left_alone(machine):
    other, _ = machine.add("nvme0"), machine.add("nvme1")
    assert machine.read("nvme1/smart_temperature/")["raw"] == 300
    assert other.sent == []


def test_each_drive_has_a_row_of_its_own(machine):
    for name, kelvin in ("nvme0", 300), ("nvme1", 310):
        machine.add(name).logs[0x02] = [{(1, 2): kelvin}]
    rows = machine.rows("stat", "-e", "smart_temperature", "--", "true")
    assert {row["event"]: float(row["counter-value"]) for row in rows} == {
        "nvme_nvme0/smart_temperature/": 26.85,
        "nvme_nvme1/smart_temperature/": 36.85,
    }


def test_the_plugin_keeps_the_hooks_contract(machine):
    for number in range(2):
        drive = machine.add(f"nvme{number}").with_groups(fdp=[1]).with_zones(1).advertising(0xC0)
        drive.logs |= {0x09: [{(5, 1): 1}], 0x22: [{}], 0xBF: [{}], 0xC0: [drive.ocp_page()]}
    assert_conforms("nvme", host=Host.under(machine.root))


def test_checking_the_plugin_sends_nothing_that_a_drive_would_reject(machine, drive):
    assert_conforms("nvme", host=Host.under(machine.root))
    machine.run("doctor")
    assert drive.sent and set(drive.lids_read) <= set(drive.logs)
