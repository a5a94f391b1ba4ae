"""What nobody asked for neither wakes a device nor keeps it awake."""

from itertools import count

import pytest

from pmuctl_hwmon import list_events

AUTO = {"power/control": "auto\n", "power/runtime_status": "active\n"}
DISK = {"block/sda/queue/rotational": "1\n", "block/sda/stat": "1 0 8 0 1 0 8 0 0 0 0\n"}


def set_to(chip, name, value):
    (chip / name).write_text(f"{value}\n")


def temperatures(chip, interval, seconds, times, between=lambda: None):
    """The file rises by a degree before each interval, so a value tells when it was read."""
    values = []
    for step in range(1, times + 1):
        set_to(chip, "temp1_input", step * 1000)
        between()
        values.append(interval(seconds)[0].value)
    return values


@pytest.mark.parametrize(
    ("driver", "parent", "every"),
    [
        ("amdgpu", AUTO | {"power/autosuspend_delay_ms": "5000\n"}, 15),
        ("i915", AUTO | {"power/autosuspend_delay_ms": "10000\n"}, 30),
        ("xe", AUTO | {"power/autosuspend_delay_ms": "1000\n"}, 15),
        ("amdgpu", AUTO, 15),
        ("amdgpu", AUTO | {"power/control": "on\n"}, None),
        ("amdgpu", AUTO | {"power/autosuspend_delay_ms": "-1\n"}, None),
        ("amdgpu", AUTO | {"power/runtime_status": "unsupported\n"}, None),
        ("drivetemp", DISK, 30),
        ("drivetemp", DISK | {"block/sda/queue/rotational": "0\n"}, None),
        ("k10temp", AUTO, None),
    ],
)
def test_ticks_and_polls_leave_a_device_time_to_suspend(sysfs, driver, parent, every):
    sysfs.add(0, driver, parent=parent, temp1_input=1, energy1_input=1)
    energy, temperature = list(list_events(sysfs.pmus()[0], metrics_only=False))[:2]
    assert energy.unasked_every == temperature.unasked_every == every
    assert energy.max_gap / 2 >= (every or 0)


def test_a_gpu_that_may_suspend_only_later_is_spared_from_then_on(sysfs):
    chip = sysfs.add(0, "amdgpu", parent=AUTO | {"power/control": "on\n"}, temp1_input=0)
    interval = sysfs.watch("temp1", unasked=True)
    assert temperatures(chip, interval, 5, 2) == [1, 2]
    set_to(chip, "device/power/control", "auto")
    assert temperatures(chip, interval, 5, 6) == [2, 2, 3, 3, 3, 6]


def test_energy_that_is_held_back_keeps_its_total_and_gives_no_false_power(sysfs):
    delay = {"power/autosuspend_delay_ms": "60000\n"}
    chip = sysfs.add(0, "i915", parent=AUTO | delay, energy1_input=10**6)
    interval, rows = sysfs.watch("energy1", unasked=True), []
    for step in 1, 2, 3, 4:
        set_to(chip, "energy1_input", step * 120 * 10**6)
        rows += interval(120)
    assert [row.lifetime for row in rows] == [1, 240, 240, 480]
    assert not any(row.value is not None and row.state == "whole" for row in rows)


@pytest.mark.parametrize(("driver", "bus"), [("drivetemp", "scsi"), ("mt7921", "pci")])
def test_a_suspended_device_is_read_only_if_named(sysfs, driver, bus):
    chip = sysfs.add(0, driver, parent={"power/runtime_status": "suspended\n"}, temp1_input=7000)
    (chip / "device/subsystem").symlink_to(f"../../../bus/{bus}")
    [row] = sysfs.read()
    assert row["value"] is None
    assert "suspended" in row["reason"]
    assert sysfs.read("temp1")[0]["value"] == 7


def test_one_reading_has_the_disk_and_the_gpu(sysfs):
    sysfs.add(0, "drivetemp", "scsi/disk", DISK, temp1_input=7000)
    sysfs.add(1, "amdgpu", "pci/gpu", AUTO, temp1_input=8000)
    assert [row["value"] for row in sysfs.read()] == [7, 8]


def test_a_disk_is_read_seldom_while_it_works_and_never_while_it_idles(sysfs):
    chip, sectors = sysfs.add(0, "drivetemp", parent=DISK, temp1_input=0), count(9)

    def work():
        set_to(chip, "device/block/sda/stat", f"1 0 8 0 1 0 {next(sectors)} 0 0 0 0")

    interval = sysfs.watch("temp1", unasked=True)
    assert temperatures(chip, interval, 60, 11, work) == [1] * 5 + [6] * 5 + [11]
    assert temperatures(chip, interval, 60, 62) == [11] * 59 + [None] * 3
    assert temperatures(chip, interval, 60, 1, work) == [1]


def test_a_disk_whose_work_cannot_be_seen_is_read_hourly(sysfs):
    chip = sysfs.add(0, "drivetemp", temp1_input=0)
    assert temperatures(chip, sysfs.watch("temp1", unasked=True), 1200, 5) == [1, 1, 1, 4, 4]


def test_a_disk_that_is_named_is_read_every_time(sysfs):
    chip = sysfs.add(0, "drivetemp", parent=DISK, temp1_input=0)
    assert temperatures(chip, sysfs.watch("temp1"), 1, 3) == [1, 2, 3]


@pytest.mark.parametrize(("failures", "value"), [(1, 1), (2, 1), (3, None)])
def test_a_disks_failed_read_is_tried_again_but_not_for_ever(sysfs, failures, value):
    chip = sysfs.add(0, "drivetemp", parent=DISK, temp1_input="")
    interval = sysfs.watch("temp1", unasked=True)
    assert {interval(30)[0].value for _ in range(failures)} == {None}
    assert temperatures(chip, interval, 30, 1) == [value]
