"""The hooks on chips that fail, sleep and leave. Files cannot give a driver's errors, so `pread`
is replaced where one is needed."""

import errno
import os
from contextlib import ExitStack

import pytest

import pmuctl_hwmon as hwmon
from pmuctl import Catalog, DeviceLost, Host, Missing, Session
from pmuctl.testing import SteppedClock
from pmuctl_hwmon import _handle, _nvme


def resolved(sysfs, *names):
    with Catalog(Host(sys=sysfs.root), plugins={"hwmon": hwmon}) as catalog:
        return [event for name in names for event in catalog.resolve(name)]


@pytest.fixture
def opened(sysfs):
    """Opens sensors of hwmon0 by name, and returns a function that reads them."""
    with ExitStack() as cleanup:

        def open_sensors(*names):
            pmu = sysfs.pmus()[0]
            batch = hwmon.open_sensors(pmu, resolved(sysfs, *names), cleanup)
            assert not any(batch.outcomes)
            return lambda: hwmon.read(batch.handle)

        yield open_sensors


@pytest.fixture
def driver(monkeypatch):
    """Notes the files that are read, and fails those named in `errors`."""

    class Driver:
        def __init__(self):
            self.errors, self.reads = {}, []

        def pread(self, descriptor, size, offset):
            name = os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}"))
            self.reads.append(name)
            if code := errno.ENODEV if name.endswith("(deleted)") else self.errors.get(name):
                raise OSError(code, os.strerror(code))
            return os.pread(descriptor, size, offset)

    driver = Driver()
    monkeypatch.setattr(_handle, "pread", driver.pread)
    return driver


@pytest.mark.parametrize(
    "name", ["ENODATA", "EAGAIN", "EIO", "EREMOTEIO", "EPERM", "EBUSY", "ENXIO", "ENODEV", "EACCES"]
)
def test_an_error_costs_one_sample_of_one_sensor_and_is_not_retried(sysfs, opened, driver, name):
    sysfs.add(0, "chip", temp1_input=1000, temp2_input=2000)
    read = opened("temp1", "temp2")
    driver.errors["temp1_input"] = code = getattr(errno, name)
    failed, good = read()
    assert os.strerror(code) in failed.reason
    assert good == 2000
    assert driver.reads == ["temp1_input", "temp2_input"]
    driver.errors.clear()
    assert read() == [1000, 2000]


@pytest.mark.parametrize(
    ("sensor", "text", "value"),
    [
        *[("temp1", str(raw), raw) for raw in (-273149, -128000, 0, 127000, 2000000)],
        *[("temp1", text, None) for text in ("-273150", "2000001", "", "N/A", "4.5", "9" * 200)],
        ("power1", "4294967295000", None),
        ("power1", "50000000000", 50000000000),
        ("power1", "50000000001", None),
        ("energy1", "-1", None),
        *[("fan1", text, None) for text in ("-1", "65535", "1350000")],
        ("fan1", "38000", 38000),
        ("humidity1", "655350", None),
        ("in0", "-12000", -12000),
        ("in0", "4294967295", None),
        ("freq1", "4294967295000000", None),
        ("energy1", "4294967295000", 4294967295000),
        ("energy1", str(2**64 - 1), 2**64 - 1),
        ("curr1", "-1500", -1500),
    ],
)
def test_only_impossible_values_are_withheld(sysfs, opened, sensor, text, value):
    sysfs.add(0, "chip", **{f"{sensor}_input": text})
    [got] = opened(sensor)()
    assert isinstance(got, Missing) if value is None else got == value


def test_fault_is_checked_at_every_sample_and_enable_never(sysfs, opened):
    chip = sysfs.add(0, "chip", fan1_input=900, fan1_fault=0, fan1_enable=0)
    read = opened("fan1")
    assert read() == [900]
    (chip / "fan1_fault").write_text("1\n")
    assert "fault" in read()[0].reason
    (chip / "fan1_fault").write_text("0\n")
    assert read() == [900]


def test_failing_side_files_leave_the_value(sysfs, opened):
    chip = sysfs.add(0, "chip", fan1_input=900)
    for item in ("label", "fault", "min"):
        (chip / f"fan1_{item}").mkdir()
    assert opened("fan1")() == [900]


def test_only_chosen_sensors_are_read_and_each_once(sysfs, opened, driver):
    sysfs.add(0, "chip", temp1_input=1, temp1_max=5, temp1_alarm=0, temp2_input=2, temp3_input=3)
    assert opened("temp3", "temp1", "temp3")() == [3, 1, 3]
    assert driver.reads == ["temp3_input", "temp1_input"]


@pytest.mark.parametrize("status", ["suspended", "suspending"])
def test_a_suspended_gpu_is_left_asleep(sysfs, opened, driver, status):
    chip = sysfs.add(0, "amdgpu", parent={"power/runtime_status": f"{status}\n"}, temp1_input=7)
    read = opened("temp1")
    assert "suspended" in read().reason
    assert driver.reads == ["runtime_status"]
    (chip / "device/power/runtime_status").write_text("active\n")
    assert read() == [7]


def test_other_chips_are_read_though_they_suspend_between_reads(sysfs, opened):
    sysfs.add(0, "tmp108", parent={"power/runtime_status": "suspended\n"}, temp1_input=7)
    assert opened("temp1")() == [7]


@pytest.mark.parametrize("replaced", [False, True])
def test_a_removed_chip_is_lost_even_if_another_takes_its_number(sysfs, opened, replaced):
    sysfs.add_drive(0, "A", controller=0)
    read = opened("temp1")
    sysfs.remove(0)
    if replaced:
        sysfs.add_drive(0, "B", controller=0)
    with pytest.raises(DeviceLost):
        read()


def test_a_chip_replaced_before_it_is_opened_is_lost(sysfs):
    chip = sysfs.add_drive(0, "A", controller=0)
    pmu = sysfs.pmus()[0]
    events = resolved(sysfs, "temp1")
    (sysfs.root / "class/hwmon/hwmon0").unlink()
    chip.rename(sysfs.root / "gone")
    sysfs.add_drive(0, "B", controller=0)
    descriptors = os.listdir("/proc/self/fd")
    with pytest.raises(DeviceLost), ExitStack() as cleanup:
        hwmon.open_sensors(pmu, events, cleanup)
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_file_that_its_driver_makes_anew_is_opened_anew(sysfs, opened, driver):
    chip = sysfs.add(0, "power_meter", power1_average=5)
    read = opened("power1")
    (chip / "power1_average").unlink()
    (chip / "power1_average").write_text("6\n")
    assert isinstance(read()[0], Missing)
    assert read() == [6]


@pytest.mark.parametrize(("waited", "reads"), [(60, 1), (0, 3)], ids=["timeout", "quick resets"])
def test_a_drive_whose_read_resets_it_is_left_alone(sysfs, monkeypatch, waited, reads):
    clock, sent = SteppedClock(), []

    def cancelled(*arguments):
        sent.append(clock.advance(waited))
        raise OSError(errno.EINTR, os.strerror(errno.EINTR))

    sysfs.add_drive(0, "SERIAL", 0, temp2_input=1000)
    with (
        Catalog(Host(sys=sysfs.root, clock=clock), plugins={"hwmon": hwmon}) as catalog,
        Session("temp1", "temp2", catalog=catalog) as session,
    ):
        assert session.read()["temp1"].value == 40
        monkeypatch.setattr(_nvme, "pread_once", cancelled)
        *_, last = (session.read() for _ in range(10))
    assert all("not sent again" in count.reason for count in last.all())
    assert len(sent) == reads
