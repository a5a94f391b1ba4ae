"""Chips' names are unique and their identities last."""

import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SLOT = "pci0000:00/0000:00:14.0"


def test_drives_are_named_by_serial_and_share_their_drivers_name(sysfs):
    sysfs.add_drive(0, "S5GX 123", controller=0, slot=1)
    sysfs.add_drive(1, "WD/9", controller=1, slot=2)
    first, second = sysfs.pmus().values()
    assert (first.name, first.aliases) == ("hwmon_nvme_s5gx_123", ("hwmon_nvme", "hwmon0"))
    assert (second.name, second.aliases) == ("hwmon_nvme_wd_9", ("hwmon_nvme", "hwmon1"))
    assert first.labels == {"model": "Fast Disk", "serial": "S5GX 123"}
    assert first.sysfs_path == sysfs.root / "class/hwmon/hwmon0"


def test_a_lone_chip_has_perfs_name_and_still_answers_to_its_long_one(sysfs):
    sysfs.add_drive(3, "A1", controller=0)
    pmu = sysfs.pmus()[3]
    assert (pmu.name, pmu.aliases) == ("hwmon_nvme", ("hwmon_nvme_a1", "hwmon3"))


def test_drives_that_swap_numbers_and_slots_keep_name_and_identity(sysfs):
    sysfs.add_drive(0, "A", controller=0, slot=1)
    sysfs.add_drive(1, "B", controller=1, slot=2)
    before = sysfs.pmus()
    sysfs.remove(0)
    sysfs.remove(1)
    sysfs.add_drive(0, "B", controller=0, slot=1)
    sysfs.add_drive(1, "A", controller=1, slot=2)
    after = sysfs.pmus()
    assert before[0].identity != before[1].identity
    assert (after[1].name, after[1].identity) == (before[0].name, before[0].identity)
    assert (after[0].name, after[0].identity) == (before[1].name, before[1].identity)


def test_drives_with_one_serial_are_told_apart_by_slot(sysfs):
    sysfs.add_drive(0, "0123456789", controller=0, slot=1)
    sysfs.add_drive(1, "0123456789", controller=1, slot=2)
    before = sysfs.pmus()
    sysfs.remove(0)
    sysfs.add_drive(5, "0123456789", controller=7, slot=1)
    after = sysfs.pmus()
    assert before[0].name != before[1].name
    assert before[0].identity != before[1].identity
    assert (after[5].name, after[5].identity) == (before[0].name, before[0].identity)


def test_serials_of_old_nvme_drivers_and_of_sata_drives(sysfs):
    sysfs.add(0, "nvme", SLOT, {"nvme/nvme4/serial": "OLD1\n", "nvme/nvme4/model": "M\n"})
    scsi = {"vpd_pg80": b"\0\x80\0\x0a  WD-1234\0", "model": "WDC\n"}
    sysfs.add(1, "drivetemp", "pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0", scsi)
    assert [pmu.labels["serial"] for pmu in sysfs.pmus().values()] == ["OLD1", "WD-1234"]


@pytest.mark.parametrize(
    ("first", "again", "other", "files"),
    [
        (
            f"{SLOT}/i2c-1/1-0050",
            f"{SLOT}/i2c-7/7-0050",
            f"{SLOT}/i2c-2/2-0050",
            {f"{SLOT}/i2c-{n}/name": f"SMBus port {port}" for n, port in ((1, 0), (7, 0), (2, 2))},
        ),
        (
            f"{SLOT}/usb1/1-2/1-2:1.0/0003:1B1C:1C05.0004",
            f"{SLOT}/usb3/3-2/3-2:1.0/0003:1B1C:1C05.000B",
            f"{SLOT}/usb1/1-3/1-3:1.0/0003:1B1C:1C05.0005",
            {f"{SLOT}/usb{n}/speed": "480" for n in (1, 3)},
        ),
        (
            f"{SLOT}/ieee80211/phy0",
            f"{SLOT}/ieee80211/phy2",
            f"{SLOT}/ieee80211/phy1",
            {f"{SLOT}/ieee80211/phy{n}/macaddress": mac for n, mac in enumerate("aba")},
        ),
    ],
    ids=["i2c", "usb", "wifi"],
)
def test_identity_outlasts_bus_numbers_and_differs_from_a_neighbours(
    sysfs, first, again, other, files
):
    for name, text in files.items():
        (sysfs.root / "devices" / name).parent.mkdir(parents=True, exist_ok=True)
        (sysfs.root / "devices" / name).write_text(text)
    sysfs.add(0, "chip", first)
    sysfs.add(1, "chip", other)
    before = sysfs.pmus()
    sysfs.remove(0)
    assert sysfs.pmus()[1].identity == before[1].identity != before[0].identity
    sysfs.add(2, "chip", again)
    after = sysfs.pmus()
    assert (after[2].name, after[2].identity) == (before[0].name, before[0].identity)


def test_twins_that_nothing_tells_apart_are_never_taken_for_each_other(sysfs):
    sysfs.add(0, "twin")
    sysfs.add(1, "twin")
    before = sysfs.pmus()
    assert [pmu.name for pmu in before.values()] == ["hwmon_twin_hwmon0", "hwmon_twin_hwmon1"]
    sysfs.remove(0)
    assert sysfs.pmus()[1].identity != before[0].identity


AWKWARD = st.sampled_from(["", "a", "A", "a 0", "a_0", "a_hwmon1", "a/{x}", "ü", "a.0"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(chips=st.lists(st.tuples(AWKWARD, st.sampled_from(["a.0", "a.1", "0", "b"])), min_size=1))
def test_names_are_unique_words_whatever_the_drivers_call_their_chips(sysfs_type, chips):
    with tempfile.TemporaryDirectory() as folder:
        sysfs = sysfs_type(Path(folder, "sys"))
        for number, (name, device) in enumerate(chips):
            sysfs.add(number, name, f"platform/{device}")
        pmus = list(sysfs.pmus().values())
    names = [pmu.name for pmu in pmus]
    assert len(set(names)) == len({pmu.identity for pmu in pmus}) == len(chips)
    for pmu in pmus:
        assert all(re.fullmatch(r"hwmon[a-z0-9_.+-]+", n) for n in (pmu.name, *pmu.aliases))
        assert not set(pmu.aliases) & set(names)
