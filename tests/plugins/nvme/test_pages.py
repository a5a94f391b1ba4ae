"""Which commands are sent for each page, and which of a drive's numbers are believed."""

import json

import pytest

from pmuctl_nvme import _admin
from pmuctl_nvme._events import EVENTS
from support.data import PUBLIC, needs_public_cases

NAMES = {event.name for event in EVENTS}
BASIC = {name for name in NAMES if name.startswith(("smart_", "error_"))}
STANDARD = [e.name for e in EVENTS if not e.name.startswith(("ocp_", "intel_", "ebs_"))]
KELVIN, WRITTEN, WRITES, NEWEST = (1, 2), (48, 16), (80, 16), (0, 8)
GROUP_WRITES = (112, 16)


def by_group(field):
    """A page whose field is 100 times the group that it was asked for."""
    return [lambda command: {field: 100 * (command.cdw11 >> 16)}]


def test_each_page_is_asked_for_once_a_tick_and_as_the_specification_says(machine, drive):
    drive.with_groups(fdp=[1]).with_zones(7)
    drive.logs |= {0x09: [{(5, 1): 1}], 0x22: [{}], 0xBF: [{}]}
    outcomes, read = machine.open(*STANDARD)
    assert outcomes == [None] * len(STANDARD)
    assert [(c.opcode, c.cdw10) for c in drive.sent] == [(0x06, 0x01), (0x0A, 0x1D)]
    read(), read()
    assert [(c.nsid, c.data_len, c.cdw10, c.cdw11, c.cdw14) for c in drive.sent[2:]] == 2 * [
        (0xFFFFFFFF, 512, 0x007F0002, 0, 0),
        (0, 512, 0x007F0009, 0x10000, 0),
        (0, 64, 0x000F0022, 0x10000, 0),
        (0xFFFFFFFF, 64, 0x000F0001, 0, 0),
        (7, 4096, 0x03FF80BF, 0, 0x02000000),
    ]
    for command in drive.sent:
        assert command.addr % 4096 == 0
        assert (command.flags, command.timeout_ms, command.cdw12, command.cdw13) == (0, 0, 0, 0)


def test_identify_is_sent_once_for_all_batches(machine, drive):
    [pmu] = machine.pmus()
    machine.open("smart_temperature", pmu=pmu)
    machine.open("error_count", pmu=pmu)
    assert len(drive.sent) == 1


def test_terms_that_spell_out_the_defaults_share_the_command(machine, drive):
    machine.rows("read", "smart_power_cycles", "nvme0/smart_temperature,rae=0,nsid=0xffffffff/")
    assert len(drive.log_reads) == 1


@pytest.mark.parametrize("opcode", sorted(set(range(256)) - {0x02, 0x06, 0x0A})[::23])
def test_no_other_opcode_reaches_the_ioctl(monkeypatch, opcode):
    monkeypatch.setattr(_admin, "ioctl", lambda *_: pytest.fail("it was sent"))
    with pytest.raises(ValueError, match="refusing to send"):
        _admin.Channel(-1).send(_admin.Command(opcode, 512))


def test_listing_hides_what_a_drive_lacks_and_reads_no_log(machine, drive):
    def fields(*options):
        return {name for name in machine.listed(*options) if not name.startswith("nvme_")}

    assert fields() == BASIC
    assert fields("--all") == NAMES
    drive.with_groups(fdp=[1]).with_zones(1)
    assert fields() == set(STANDARD)
    assert drive.log_reads == []


def test_pages_that_are_not_advertised_are_not_tried(machine, drive):
    drive.attach(1, zoned=True)
    outcomes, _ = machine.open("endurance_percent_used", "fdp_mbe", "zns_nrzid")
    assert [outcome.unsupported for outcome in outcomes] == [True] * 3
    assert len(drive.sent) == 1


def test_fdp_that_is_switched_off_is_not_read(machine, drive):
    drive.with_groups(fdp=[1]).fdp_groups.clear()
    assert "switched off" in machine.read("fdp_mbe")["reason"]
    assert drive.log_reads == []


def test_smart_of_one_namespace(machine, drive):
    drive.attach(5)
    drive.logs[0x02] = [lambda command: {WRITES: command.nsid}]
    event = "nvme0/smart_host_write_commands,nsid={}/".format
    assert "no SMART log per namespace" in machine.read(event(5))["reason"]
    drive.identify[261, 1] = 1
    assert "no namespace 1" in machine.read(event(1))["reason"]
    assert drive.log_reads == []
    assert machine.read(event(5))["value"] == 5


@pytest.mark.parametrize("listed", [None, [2, 5]])
def test_one_of_several_endurance_groups_never_passes_for_the_drive(machine, drive, listed):
    drive.with_groups(highest=8, listed=listed).logs[0x09] = by_group(GROUP_WRITES)
    drive.attach(1, group=2)
    drive.attach(2, group=5)
    event = "nvme0/endurance_host_write_cmds,endgid={}/".format
    assert "several endurance groups (2, 5)" in machine.read("endurance_host_write_cmds")["reason"]
    assert "no endurance group 9" in machine.read(event(9))["reason"]
    assert "endurance_host_write_cmds" in machine.listed()
    assert drive.log_reads == []
    assert [row["value"] for row in machine.rows("read", event(2), event(5))] == [200, 500]


def test_a_listed_group_without_namespaces_still_makes_several(machine, drive):
    drive.with_groups(highest=8, listed=[2, 5]).attach(1, group=2)
    assert "several endurance groups" in machine.read("endurance_percent_used")["reason"]


def test_the_only_group_need_not_be_the_first(machine, drive):
    drive.with_groups(highest=32).logs[0x09] = by_group(GROUP_WRITES)
    assert "names no endurance group" in machine.read("endurance_host_write_cmds")["reason"]
    drive.attach(1, group=3)
    drive.attach(2, group=3)
    assert machine.read("endurance_host_write_cmds")["value"] == 300


def test_fdp_means_the_group_that_has_it(machine, drive):
    drive.with_groups(highest=2, listed=[1, 2], fdp=[2]).logs[0x22] = by_group((0, 16))
    assert machine.read("fdp_hbmw")["value"] == 200
    drive.fdp_groups.add(1)
    assert "several endurance groups" in machine.read("fdp_hbmw")["reason"]


def test_changed_zones_are_a_gauge_until_the_list_overflows(machine, drive):
    drive.with_zones(4).logs[0xBF] = [{(0, 2): 5}]
    assert machine.change("zns_nrzid") == 5
    drive.logs[0xBF] = [{(0, 2): 0xFFFF}, {}]
    assert "more zones have changed" in machine.read("zns_nrzid")["reason"]
    assert machine.read("zns_nrzid")["value"] == 0


def test_changed_zones_of_several_namespaces(machine, drive):
    drive.attach(1)
    drive.with_zones(4, 6).logs[0xBF] = [lambda command: {(0, 2): command.nsid}]
    assert "several zoned namespaces (4, 6)" in machine.read("zns_nrzid")["reason"]
    assert "no zoned namespace 1" in machine.read("nvme0/zns_nrzid,nsid=1/")["reason"]
    assert machine.read("nvme0/zns_nrzid,nsid=6/")["value"] == 6


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (40, 43, 3),
        (0, 900, "<not counted>"),
        (900, 0, "<not counted>"),
        (0, 0, "<not counted>"),
        (900, 1, "<not counted>"),
        (2**32 - 1, 1, "<not counted>"),
        (2**64 - 1, 1, "<not counted>"),
    ],
)
def test_error_count_changes_only_between_two_entries(machine, drive, before, after, shown):
    drive.logs[0x01] = [{NEWEST: before}, {NEWEST: after}]
    assert machine.change("error_count") == shown


@pytest.mark.parametrize("blank", [bytes(512), b"\xff" * 512, b""], ids=["00", "ff", "unwritten"])
@pytest.mark.parametrize("turn", [0, 1], ids=["baseline", "last"])
def test_a_blank_page_is_no_reading(machine, drive, blank, turn):
    drive.logs[0x02] = [{WRITTEN: 10**6}]
    drive.logs[0x02].insert(turn, blank)
    assert machine.change("smart_data_units_written") == "<not counted>"


def test_data_units_count_from_0_on_a_new_drive(machine, drive):
    drive.attach(1)
    drive.logs[0x02] = [{KELVIN: 300}, {WRITTEN: 100, WRITES: 100}]
    assert machine.change("smart_data_units_written") == 51_200_000


def test_data_units_of_0_beside_commands_are_unreported(machine, drive):
    drive.logs[0x02] = [{WRITES: 1}]
    assert "does not report" in machine.read("smart_data_units_written")["reason"]
    assert machine.read("smart_data_units_read")["value"] == 0


def test_no_traffic_at_all_on_a_drive_in_use_is_unreported(machine, drive):
    drive.attach(1, sectors=8)
    rows = machine.rows("read", "smart_data_units_*", "smart_host_*", "smart_media_errors")
    assert [row["value"] for row in rows] == [None, None, None, None, 0]
    drive.identify[261, 1] = 1
    drive.attach(2)
    assert machine.read("nvme0/smart_data_units_read,nsid=2/")["value"] == 0


@pytest.mark.parametrize(("commands", "value"), [(100, 0), (2_000_000, None)])
def test_a_groups_0_gigabytes_hold_until_its_commands_disprove_them(
    machine, drive, commands, value
):
    drive.with_groups().logs[0x09] = [{GROUP_WRITES: commands}]
    assert machine.read("endurance_media_units_written")["value"] == value


def test_warnings_are_put_in_words(machine, drive):
    drive.with_groups().logs |= {0x02: [{(0, 1): 0b101001, (6, 1): 4}], 0x09: [{(0, 1): 0b1001}]}
    assert [row["flags"] for row in machine.rows("read", "*critical_warning")] == [
        ["low spare", "read-only", "persistent memory read-only"],
        ["reliability degraded"],
        ["low spare", "read-only"],
    ]


def test_a_counter_that_has_saturated_shows_no_change_of_0(machine, drive):
    drive.logs[0x02] = [{(224, 4): 2**32 - 1}]
    assert machine.change("smart_thermal_t1_time") == "<not counted>"


@pytest.mark.parametrize(
    ("event", "lid", "field", "value"),
    [
        ("smart_energy_consumed", 0x02, (232, 8), 7 * 3600),
        ("endurance_estimate", 0x09, (32, 16), 7 * 10**9),
        ("endurance_total_capacity", 0x09, (160, 16), 7),
        ("endurance_unallocated_capacity", 0x09, (176, 16), 7),
    ],
)
def test_optional_fields_are_absent_at_0(machine, drive, event, lid, field, value):
    drive.with_groups().logs[lid] = [{(5, 1): 1, field: 7}, {(5, 1): 1}]
    assert machine.read(event)["value"] == value
    assert "the drive reports no" in machine.read(event)["reason"]


def public_drives():
    path = PUBLIC / "nvme-drives.json"
    cases = json.loads(path.read_text()) if path.exists() else [{"name": "absent"}]
    return [pytest.param(case, id=case["name"]) for case in cases]


@needs_public_cases
@pytest.mark.parametrize("case", public_drives())
def test_published_drives(machine, drive, case):
    lids = {"smart": 0x02, "endurance": 0x09, "fdp": 0x22, "ocp": 0xC0}
    pages = {name: bytes.fromhex(text) for name, text in case["pages"].items() if name in lids}
    drive.with_groups(fdp=[1]).logs = {lids[name]: [data] for name, data in pages.items()}
    raws = {name.removesuffix("_kelvin"): raw for name, raw in case["expect"].items()}
    names = [name for name in raws if not name.endswith("_celsius")]
    rows = machine.rows("read", *names)
    for name, row in zip(names, rows, strict=True):
        if not any(pages["smart"]):
            assert (row["value"], row["reason"]) == (None, "the drive returned a blank SMART log")
        elif f"{name}_celsius" in raws:
            assert row["value"] == raws[f"{name}_celsius"]
        elif name == "endurance_estimate":
            assert row["value"] == raws[name] * 10**9
        else:
            scale = 1 if "_units_" not in name else 512_000 if "smart" in name else 10**9
            assert (row["raw"], row["value"]) == (raws[name], raws[name] * scale)
    assert len(drive.log_reads) == len(pages)
