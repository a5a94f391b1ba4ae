"""Each check agrees with a sound source, disagrees with a faulty one, or cannot tell."""

from types import SimpleNamespace

import pytest

from pmuctl import Missing
from pmuctl_hwmon import _checks, list_checks
from support.cli import json_lines

WATT = 10**6


@pytest.fixture
def verdicts(sysfs, monkeypatch):
    """Runs the checks while each chip's energy rises at `watts`."""

    def run(watts=0):
        def sleep(seconds):
            run.slept += seconds
            sysfs.clock.advance(seconds)
            for file in sysfs.root.glob("class/hwmon/*/energy1_input"):
                file.write_text(f"{int(file.read_text()) + round(watts * WATT * seconds)}\n")

        run.slept = 0
        monkeypatch.setattr(_checks, "sleep", sleep)
        monkeypatch.setattr(_checks, "_PATIENCE", 60)
        catalog = sysfs.catalog()
        checks = list(list_checks(SimpleNamespace(catalog=catalog, pmus=catalog.pmus("hwmon"))))
        return [
            None if isinstance(got, Missing) else got.allowed[0] <= got.measured <= got.allowed[1]
            for got in (check.run() for check in checks)
        ]

    return run


@pytest.mark.parametrize(
    ("driver", "degrees", "agrees"),
    [
        ("lm75", {"temp1_input": -25}, True),
        ("k10temp", {"temp1_input": 95}, True),
        ("k10temp", {"temp1_input": 450}, False),
        ("coretemp", {"temp1_input": -128}, False),
        ("lm75", {"temp1_input": 450}, False),
        ("iio_hwmon", {"temp1_input": 450}, None),
        ("nct6775", {"temp1_input": 127, "temp2_input": -128}, None),
        ("nct6775", {"temp1_input": 511, "temp2_input": 35}, True),
        ("acpitz", {"temp1_input": -263}, None),
        ("pmbus", {"temp1_input": 40, "temp1_lowest": 20, "temp1_highest": 45}, True),
        ("pmbus", {"temp1_input": 4, "temp1_lowest": 20, "temp1_highest": 45}, False),
        ("pmbus", {"temp1_input": 40, "temp1_lowest": 0, "temp1_highest": 0}, True),
        ("drivetemp", {"temp1_input": 40}, None),
    ],
)
def test_temperature(sysfs, verdicts, driver, degrees, agrees):
    sysfs.add(0, driver, **{name: value * 1000 for name, value in degrees.items()})
    assert verdicts() == [agrees]


@pytest.mark.parametrize(
    ("driver", "files", "watts", "agrees"),
    [
        ("ina228", {"power1_input": 40 * WATT}, 42, True),
        ("ina228", {"power1_input": 40 * WATT}, 400, False),
        ("ina228", {"power1_input": 40 * WATT}, 0.04, False),
        ("ina228", {"power1_input": 40 * WATT}, 0, None),
        ("ina228", {"power1_input": 0}, 1, None),
        ("xe", {"power1_crit": 328 * WATT}, 40, True),
        ("xe", {"power1_crit": 328 * WATT}, 600, False),
        ("xe", {"power1_crit": 328 * WATT}, 0, False),
        ("xe", {"power1_crit": 328 * WATT}, 3868, None),
        ("xe", {}, 40, None),
    ],
)
def test_energy(sysfs, verdicts, driver, files, watts, agrees):
    sysfs.add(0, driver, energy1_input=5, **files)
    assert verdicts(watts) == [agrees]


def test_energy_is_not_set_against_another_rails_power(sysfs, verdicts):
    sysfs.add(0, "scmi", energy1_input=5, energy1_label="CPU", power1_input=1, power1_label="GPU")
    assert verdicts(40) == []


def test_a_sleeping_gpu_is_not_opened(sysfs, verdicts, monkeypatch):
    sysfs.add(0, "xe", parent={"power/runtime_status": "suspended"}, temp1_input=1, energy1_input=1)
    monkeypatch.setattr(_checks, "Session", None)
    assert verdicts(40) == [None, None]


def test_all_chips_share_one_wait(sysfs, verdicts):
    for number in range(30):
        files = {"temp1_input": 1, "energy1_input": 1, "power1_input": 40 * WATT}
        sysfs.add(number, "ina228", f"platform/ina.{number}", **files)
    assert verdicts(40) == [True] * 60
    assert verdicts.slept < 1


def test_doctor_runs_them(sysfs):
    sysfs.add(0, "k10temp", temp1_input=450_000)
    done = sysfs.run("doctor", "--verify", "-j", env={"PMUCTL_PLUGINS": "hwmon"})
    assert done.returncode == 1
    assert "disagrees" in [record.get("verdict") for record in json_lines(done.stdout)]
