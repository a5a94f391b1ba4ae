"""Power that a chip cannot have drawn is withheld, with the limit that it broke."""

import pytest

from pmuctl import Host
from pmuctl_hwmon import discover

WATT = JOULE = 10**6


def set_to(chip, name, value):
    (chip / name).write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("driver", "limits", "watts", "broken"),
    [
        ("xe", {"power1_crit": 328}, 600, None),
        ("xe", {"power1_crit": 328}, 3868, "limit of 328 W"),
        ("xe", {"power2_cap": 190}, 700, "limit of 190 W"),
        ("i915", {"power1_max": 95, "power1_rated_max": 225}, 400, None),
        ("i915", {"power1_max": 25}, 140, None),
        ("i915", {"power1_max": 0}, 1400, None),
        ("i915", {"power1_max": 0}, 3868, "3000 W"),
        ("amd_energy", {}, 251_000, "3000 W"),
        ("meter", {}, 12_000, None),
        ("meter", {}, 251_000, "50000 W"),
        ("ina238", {"power1_max": 100}, 400, None),
        ("ina238", {"power1_max": 100}, 3868, "limit of 100 W"),
        ("pmbus", {"power2_max": 100}, 3868, None),
    ],
)
def test_power_and_the_rise_of_energy_keep_to_one_limit(sysfs, driver, limits, watts, broken):
    limits = {name: limit * WATT for name, limit in limits.items()}
    chip = sysfs.add(0, driver, energy1_input=7, power1_input=watts * WATT, **limits)
    interval = sysfs.watch("energy1", "power1")
    set_to(chip, "energy1_input", 7 + watts * JOULE)
    for row in interval():
        assert row.value == (None if broken else pytest.approx(watts))
        assert not broken or broken in row.reason


def test_a_false_rise_costs_one_interval_and_stays_out_of_the_lifetime_total(sysfs):
    chip = sysfs.add(0, "xe", energy1_input=0, power1_crit=328 * WATT)
    interval, rows = sysfs.watch("energy1"), []
    for joules in 10, 4000, 4020, 3, 8:
        set_to(chip, "energy1_input", joules * JOULE)
        rows += interval()
    assert [row.value for row in rows] == [10, None, 20, None, 5]
    assert [row.lifetime for row in rows] == [10, 10, 30, 0, 5]


def test_a_counter_that_keeps_racing_has_no_total_either(sysfs):
    chip = sysfs.add(0, "xe", energy1_input=0, power1_crit=328 * WATT)
    interval, rows = sysfs.watch("energy1"), []
    for joules in 4000, 8000, 12000, 12010, 12020:
        set_to(chip, "energy1_input", joules * JOULE)
        rows += interval()
    assert [row.value for row in rows] == [None, None, None, None, 10]
    assert [row.lifetime for row in rows] == [0, None, None, 0, 10]


def test_time_asleep_does_not_make_a_jump_possible(sysfs):
    chip = sysfs.add(0, "i915", parent={"power/runtime_status": "active\n"}, energy1_input=0)
    interval = sysfs.watch("energy1")
    set_to(chip, "device/power/runtime_status", "suspended")
    interval(), interval(3600)
    set_to(chip, "device/power/runtime_status", "active")
    set_to(chip, "energy1_input", 250_000 * JOULE)
    assert interval()[0].value is None


def test_a_limit_that_could_not_be_read_or_was_raised_is_read_again(sysfs):
    chip = sysfs.add(0, "amdgpu", power1_average=900 * WATT)
    (chip / "power1_cap").mkdir()
    interval = sysfs.watch("power1")
    assert interval()[0].value == 900
    (chip / "power1_cap").rmdir()
    set_to(chip, "power1_cap", 200 * WATT)
    assert interval()[0].value is None
    set_to(chip, "power1_cap", 600 * WATT)
    assert interval()[0].value == 900


def test_an_impossible_level_names_its_range(sysfs):
    sysfs.add(0, "board", fan1_input=1_350_000, pwm1=300)
    fan, pwm = sysfs.watch("fan1", "pwm1")()
    assert "0 to 100000 rpm" in fan.reason
    assert "0 to 100 %" in pwm.reason


def test_chips_whose_folders_are_masked_need_no_driver(sysfs):
    (sysfs.root / "class/hwmon").mkdir(parents=True)
    (sysfs.root / "class/hwmon/hwmon0").symlink_to("../../devices/platform/x/hwmon/hwmon0")
    [pmu] = discover(Host(sys=sysfs.root))
    assert "/sys/devices" in pmu.absent.remedy
