"""Vendors' pages: when each is asked for, and when its answer is believed."""

import contextlib

import pytest

import pmuctl_nvme

OCP_UUID = "c194d55be0944794a21d29998f56be6f"
SOLIDIGM_UUID = "9619586ec11b43adaaaa654187f6bbb2"
OTHER_UUID = "11" * 16
MEDIA_WRITTEN = (0, 16)
VOLUME, INSTANCE = "Amazon Elastic Block Store", "Amazon EC2 NVMe Instance Storage"


def prefixes(names):
    return {name.partition("_")[0] for name in names} - {"nvme"}


def values(machine, glob):
    return {row["event"]: row["value"] for row in machine.rows("read", glob)}


@pytest.mark.parametrize(
    "command",
    [
        "list --all --plugin nvme",
        "read --plugin nvme",
        "read nvme0/*/",
        "stat -e nvme0/*written/ -M nvme_waf,overview -- true",
    ],
)
def test_an_unadvertised_page_is_not_swept_up(machine, drive, command):
    drive.logs[0xC0] = [drive.ocp_page()]
    machine.run(*command.split())
    assert drive.sent and set(drive.lids_read) <= {0x01, 0x02}


@pytest.mark.parametrize(
    "event", ["ocp_media_bytes_written", "nvme0/OCP_media*written/", "nvme0/config=0x5100000/"]
)
def test_an_unadvertised_page_is_read_when_it_is_named(machine, drive, event):
    drive.logs[0xC0] = [drive.ocp_page({MEDIA_WRITTEN: 2**70})]
    assert machine.read(event)["value"] == 2**70
    [sent] = drive.log_reads
    assert (sent.nsid, sent.data_len, sent.cdw10, sent.cdw14) == (0xFFFFFFFF, 512, 0x7F00C0, 0)


@pytest.mark.parametrize("answer", [0x4109, {MEDIA_WRITTEN: 5}], ids=["rejected", "another's"])
def test_a_named_page_that_the_drive_lacks_is_tried_once(machine, drive, answer):
    drive.logs[0xC0] = [answer]
    for _ in range(2):
        assert machine.change("ocp_media_bytes_written") == "<not supported>"
    assert drive.lids_read == [0xC0]


def test_a_blank_page_is_not_held_against_the_drive(machine, drive):
    drive.logs[0xC0] = [{}, drive.ocp_page({MEDIA_WRITTEN: 5})]
    assert "blank" in machine.read("ocp_media_bytes_written")["reason"]
    assert machine.read("ocp_media_bytes_written")["value"] == 5


def test_an_advertised_page_is_listed_if_its_signature_fits(machine):
    ocp, other = machine.add("nvme0").advertising(0xC0), machine.add("nvme1").advertising(0xC0)
    ocp.logs[0xC0], other.logs[0xC0] = [ocp.ocp_page()], [{MEDIA_WRITTEN: 5}]
    assert prefixes(machine.listed("--unit", "nvme_nvme0")) == {"smart", "error", "ocp"}
    assert prefixes(machine.listed("--unit", "nvme_nvme1")) == {"smart", "error"}


def test_a_drive_that_lists_its_pages_is_believed(machine, drive):
    drive.made_by(0x8086).advertising()
    assert prefixes(machine.listed()) == {"smart", "error"}
    assert machine.change("ocp_refreshes") == "<not supported>"
    assert machine.change("intel_link_errors") == "<not supported>"
    assert set(drive.lids_read) == {0x00}


@pytest.mark.parametrize("listing", [{}, 0x4109], ids=["empty", "rejected"])
def test_a_list_of_pages_that_is_of_no_use_rules_nothing_out(machine, drive, listing):
    drive.advertising().logs |= {0x00: [listing], 0xC0: [drive.ocp_page({MEDIA_WRITTEN: 5})]}
    assert machine.read("ocp_media_bytes_written")["value"] == 5


def test_a_list_of_pages_that_fails_for_now_is_asked_for_once_and_decides_nothing(machine, drive):
    drive.advertising(0xC0).logs[0x00] = [0x370]
    assert {row["reason"] for row in machine.rows("read", "ocp_*")} == {
        "nvme0 cannot be reached (status 0x370)"
    }
    assert drive.lids_read == [0x00]


def test_a_controller_of_no_maker_is_asked_for_no_vendors_page(machine, drive):
    drive.identify[0, 2] = 0
    assert "no maker" in machine.read("ocp_refreshes")["reason"]
    assert drive.log_reads == []


def test_the_uuid_list_picks_each_pages_meaning(machine, drive):
    drive.made_by(0x025E).identify[96, 4] = 1 << 9
    drive.uuids = [OTHER_UUID, SOLIDIGM_UUID, OCP_UUID]
    drive.logs |= {0xC0: [drive.ocp_page()], 0xCA: [drive.intel_page({0xAB: 1})]}
    assert prefixes(machine.listed()) == {"smart", "error", "ocp", "intel"}
    machine.rows("read", "ocp_refreshes", "intel_program_failures")
    assert [(sent.cdw10 & 0xFF, sent.cdw14) for sent in drive.log_reads] == [(0xC0, 3), (0xCA, 2)]


def test_ocps_markers_are_no_numbers(machine, drive):
    drive.logs[0xC0] = [drive.ocp_page({(38, 2): 0xFFFF, (96, 1): 0xFF, (128, 2): 0xFFFF})]
    assert [name for name, value in values(machine, "ocp_*").items() if value is None] == [
        "ocp_bad_user_blocks_normalized",
        "ocp_throttle_events",
        "ocp_capacitor_health",
        "ocp_endurance_estimate",
    ]


def test_all_ones_are_no_count_in_the_ocp_log(machine, drive):
    drive.logs[0xC0] = [drive.ocp_page({(40, 8): 2**64 - 1, (32, 6): 7, (88, 4): 2**32 - 1})]
    found = values(machine, "ocp_*")
    assert found["ocp_bad_system_blocks"] is found["ocp_erase_count_max"] is None
    assert found["ocp_bad_user_blocks"] == 7


@pytest.mark.parametrize(("stated", "shown"), [(20_100_000, None), (201 * 10**14, 201 * 10**14)])
def test_an_endurance_estimate_in_gigabytes_is_not_taken_for_bytes(machine, drive, stated, shown):
    drive.logs[0xC0] = [drive.ocp_page({(176, 16): stated, (494, 2): 2})]
    row = machine.read("ocp_endurance_estimate")
    assert row["value"] == shown
    assert shown or "20,100,000 cannot be in bytes" in row["reason"]


def test_the_exporter_asks_again_for_a_page_that_was_blank(machine, drive):
    from pmuctl import Catalog, Host
    from pmuctl._sources.selection import Selection
    from pmuctl._sources.watch import Watch
    from pmuctl.testing import SteppedClock

    drive.advertising(0xC0).logs[0xC0] = [{}, {}, drive.ocp_page({MEDIA_WRITTEN: 5})]
    clock = SteppedClock()
    host = Host(*(machine.root / name for name in ("sys", "proc", "dev")), clock=clock)
    with (
        Catalog(host, plugins={"nvme": pmuctl_nvme}) as catalog,
        contextlib.closing(Watch(catalog, Selection([]))) as watch,
    ):
        seen = []
        for _ in range(4):
            totals = list(watch.read())[-1].lifetimes
            seen.append(totals.figure(totals.table.find("ocp_media_bytes_written")[0]).value)
            clock.advance(10)
    assert (seen[0], seen[-1]) == (None, 5)


@pytest.mark.parametrize("order", [1, -1])
def test_intels_records_are_found_by_id(machine, drive, order):
    wear = 10 | 30 << 16 | 20 << 32
    records = {0xAB: 1, 0xAC: 0, 0xAD: wear, 0xE2: 9, 0xC7: 2**47, 0xF4: 6, 0xF5: 4}
    drive.made_by(0x8086).logs[0xCA] = [drive.intel_page(dict(list(records.items())[::order]))]
    assert values(machine, "intel_*") == {
        "intel_program_failures": 1,
        "intel_erase_failures": 0,
        "intel_wear_min": 10,
        "intel_wear_max": 30,
        "intel_wear_avg": 20,
        "intel_end_to_end_errors": None,
        "intel_link_errors": 2**47,
        "intel_nand_bytes_written": 6 * 2**25,
        "intel_host_bytes_written": 4 * 2**25,
    }
    assert drive.lids_read == [0xCA]


def test_a_page_without_intels_records_is_not_decoded(machine, drive):
    drive.made_by(0x8086).logs[0xCA] = [drive.intel_page({0x01: 1, 0xF4: 6})]
    assert "is not the Intel SMART log" in machine.read("intel_nand_bytes_written")["reason"]


@pytest.mark.parametrize("in_sysfs", [True, False])
def test_other_makers_pages_of_the_same_number_are_never_read(machine, drive, in_sysfs):
    drive.advertising(0xCA, 0xD0).set(model=VOLUME)
    if in_sysfs:
        drive.made_by(0x1B96, model="WUS4BB019D4M9E7")
    machine.listed()
    assert {row["value"] for row in machine.rows("read", "intel_*", "ebs_*")} == {None}
    assert set(drive.lids_read) == {0x00}


def amazon_page(magic):
    return {(0, 4): magic} | {(8 * n, 8): n for n in range(1, 12)}


def test_an_ebs_volume(machine, drive):
    drive.made_by(0x1D0F, model=VOLUME).logs[0xD0] = [amazon_page(0x3C23B510)]
    assert "ebs_queue_length" in machine.listed()
    names = "read_ops write_ops read_bytes write_bytes read_time write_time volume_iops_exceeded "
    names += "volume_throughput_exceeded instance_iops_exceeded instance_throughput_exceeded "
    names += "queue_length"
    assert values(machine, "ebs_*") == {f"ebs_{name}": n for n, name in enumerate(names.split(), 1)}
    assert [(c.nsid, c.data_len, c.cdw10) for c in drive.log_reads] == [(1, 4096, 0x3FF00D0)]


def test_instance_storage_has_no_volume_limits(machine, drive):
    drive.made_by(0x1D0F, model=INSTANCE).logs[0xD0] = [{(0, 4): 0xEC2C0D7E}]
    assert [name for name, value in values(machine, "ebs_*").items() if value != 0] == [
        "ebs_volume_iops_exceeded",
        "ebs_volume_throughput_exceeded",
    ]


def test_amazons_page_needs_its_magic_number(machine, drive):
    drive.made_by(0x1D0F, model=VOLUME).logs[0xD0] = [amazon_page(0x3C23B511)]
    assert "is not the Amazon statistics log" in machine.read("ebs_read_ops")["reason"]
