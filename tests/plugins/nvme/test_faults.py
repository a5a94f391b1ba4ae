"""Drives that refuse, fail, vanish or are out of reach."""

import errno
import itertools
import json
import os
import threading
import time

import pytest

import pmuctl_nvme
from pmuctl import DeviceLost, run_as_root

KELVIN, WRITES = (1, 2), (80, 16)
GOOD = {KELVIN: 300}
CAP_SYS_ADMIN = 1 << 21


def failure(code):
    return OSError(code, os.strerror(code))


@pytest.mark.parametrize(
    ("status", "unsupported"),
    [
        (0x4002, True),
        (0x6002, True),
        (0x0109, True),
        (0x400B, True),
        (0x13, False),
        (0x4006, False),
    ],
)
def test_a_rejected_command_is_never_repeated(machine, drive, status, unsupported):
    drive.logs[0x01] = [status, {(0, 8): 1}]
    _, read = machine.open("error_count", "smart_temperature")
    for _ in range(3):
        rejected, kelvin = read()
        assert (rejected.unsupported, kelvin) == (unsupported, 300)
    assert f"rejected log page 01h (status {status & 0x7FF:#x}" in rejected.reason
    drive.remove()
    returned = machine.add("nvme1", serial=drive.serial)
    outcomes, read = machine.open("error_count", "smart_temperature")
    assert (outcomes, read()) == ([rejected, None], [300])
    assert sum(c.cdw10 & 0xFF == 0x01 for c in drive.log_reads + returned.log_reads) == 1


@pytest.mark.parametrize(
    "fault",
    [0x370, 0x4371, 0x6, 0x401D, *map(failure, [errno.EINTR, errno.EIO, errno.EACCES])],
    ids=str,
)
def test_a_passing_fault_costs_one_tick(machine, drive, fault):
    drive.logs[0x02] = [GOOD, fault, GOOD]
    _, read = machine.open("smart_temperature")
    [first], [second], [third] = read(), read(), read()
    assert (first, second.unsupported, third) == (300, False, 300)


def test_a_drive_that_keeps_failing_is_asked_ever_less_often(machine, drive):
    drive.logs[0x02] = [0x6]
    _, read = machine.open("smart_temperature")
    assert all("internal error" in read()[0].reason for _ in range(127))
    assert len(drive.log_reads) == 7
    drive.logs[0x02] = [GOOD]
    assert [read(), read()] == [[300], [300]]


def test_a_failed_baseline_does_not_make_the_lifetime_a_change(machine, drive):
    drive.logs[0x02] = [0x370, {WRITES: 10**9}]
    assert machine.change("smart_host_write_commands") == "<not counted>"


def test_a_failed_identify_is_tried_again(machine, drive):
    drive.identify_failures = [0x370, failure(errno.EINTR)]
    [pmu] = machine.pmus()
    listed = pmuctl_nvme.list_events(pmu, probe=True)
    unsupported = {item.name.partition("_")[0] for item in listed if item.missing.unsupported}
    assert unsupported == {"zns", "ebs"}  # sysfs alone rules those out
    with pytest.raises(DeviceLost, match="did not answer"):
        machine.open("smart_temperature", pmu=pmu)
    assert machine.open("smart_temperature", pmu=pmu)[0] == [None]


@pytest.mark.parametrize("fault", [failure(errno.EIO), failure(errno.EINTR), 0x371], ids=str)
@pytest.mark.parametrize("state", ["dead", "deleting (no IO)", None])
def test_a_fault_on_a_drive_that_is_going_loses_it(machine, drive, fault, state):
    drive.logs[0x02] = [fault]
    _, read = machine.open("smart_temperature")
    drive.set(state=state) if state else drive.remove()
    with pytest.raises(DeviceLost, match="nvme0 was removed"):
        read()


def test_a_drive_that_returns_under_another_number_is_counted_again(machine, drive):
    def swap(command):
        drive.remove()
        machine.add("nvme5", serial=drive.serial).logs[0x02] = [{KELVIN: 310}]
        machine.add("nvme0", serial="STRANGER").logs[0x02] = [{KELVIN: 350}]
        return failure(errno.ENODEV)

    drive.logs[0x02] = [GOOD, GOOD, swap]
    rows = machine.rows("stat", "-e", "smart_temperature", "-I", "100", "--interval-count", "5")
    shown = [value for value, _ in itertools.groupby(row["counter-value"] for row in rows)]
    assert shown == ["26.850000", "<not counted>", "36.850000"]
    assert machine.drives[str(drive.node)].sent == []


def test_a_drive_that_took_the_number_after_discovery_is_sent_nothing(machine, drive):
    [pmu] = machine.pmus()
    drive.remove()
    stranger = machine.add("nvme0", serial="STRANGER")
    with pytest.raises(DeviceLost):
        machine.open("smart_temperature", pmu=pmu)
    assert stranger.sent == []


def test_a_node_that_leads_to_another_drive_is_not_read(machine, drive):
    drive.identify[4, 20] = "STRANGER"
    assert "is not the drive" in machine.read("smart_temperature")["reason"]
    assert drive.log_reads == []


def test_a_second_controller_may_have_a_serial_of_its_own(machine, drive):
    drive.identify |= {(4, 20): "PORT-B", (768, 256): f"nqn.2000-01.example:{drive.serial}"}
    assert machine.read("smart_temperature")["raw"] == 300


def test_a_node_of_another_kind_gets_no_ioctl(machine, drive):
    drive.set(dev="245:0")
    drive.node.unlink()
    os.mkfifo(drive.node)
    assert "is not the drive" in machine.read("smart_temperature")["reason"]
    assert drive.sent == []


def test_a_missing_node_is_named(machine, drive):
    drive.node.unlink()
    _, _, err = machine.run("stat", "-e", "smart_temperature", "--", "true")
    assert f"cannot open {drive.node}" in err
    assert "pass the device in" in err


@pytest.mark.parametrize(
    "user",
    [(0,), (CAP_SYS_ADMIN - 1,), (2**41 - 1, "0 1000 1")],
    ids=["plain", "other capabilities", "user namespace"],
)
def test_missing_privilege_is_found_on_opening_and_not_remembered(machine, drive, user):
    machine.become(*user)
    [pmu] = machine.pmus()
    (denied, zones), _ = machine.open("smart_temperature", "zns_nrzid", pmu=pmu)
    assert (denied.unsupported, denied.remedy) == (False, run_as_root())
    assert zones.unsupported
    assert {"smart_temperature", "fdp_mbe", "ocp_refreshes"} <= machine.listed()
    assert drive.sent == []
    machine.become(CAP_SYS_ADMIN)
    assert machine.open("smart_temperature", pmu=pmu)[1]() == [300]


def test_a_kernel_that_refuses_identify_gives_the_same_remedy(machine, drive):
    drive.identify_failures = [failure(errno.EACCES)]
    outcomes, _ = machine.open("smart_temperature", "error_count")
    assert [outcome.remedy for outcome in outcomes] == [run_as_root()] * 2
    assert len(drive.sent) == 1


def test_nodes_are_closed(machine, drive):
    machine.add("nvme1").identify[4, 20] = "STRANGER"
    machine.listed()
    machine.rows("read", "smart_temperature")
    folder = "/proc/self/fd"
    held = [os.path.realpath(f"{folder}/{descriptor}") for descriptor in os.listdir(folder)]
    assert not set(held) & set(machine.drives)


@pytest.mark.parametrize("stage", ["identify", "baseline", "third read"])
def test_a_drive_that_hangs_holds_up_neither_the_others_nor_the_results(machine, drive, stage):
    results, in_time = machine.root / "results", threading.Event()
    machine.add("nvme1")

    def hang(command):
        """Lasts a minute, or until the last interval and the summary have been printed."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not in_time.is_set():
            if results.exists() and results.read_text().count("nvme1/") == 5:
                in_time.set()
            time.sleep(0.02)
        return failure(errno.EINTR)

    if stage == "identify":
        drive.identify_failures = [hang]
    else:
        drive.logs[0x02] = [GOOD, GOOD, hang] if stage == "third read" else [hang]
    options = ["-I", "300", "--interval-count", "4", "--summary", "--read-timeout", "1"]
    started = time.monotonic()
    machine.run("stat", "-j", "-o", str(results), "-e", "smart_power_cycles", *options)
    assert time.monotonic() - started < 50 and in_time.wait(10)
    rows = [json.loads(line) for line in results.read_text().splitlines() if line.startswith("{")]
    hung, sound = rows[0::2], rows[1::2]
    assert [row["counter-value"] for row in sound] == ["0.000000"] * 5
    for row in hung[1:4]:
        assert row["counter-value"] == "<not counted>"
        assert "not answer" in row["reason"]
    assert len(drive.sent) == {"identify": 1, "baseline": 2, "third read": 4}[stage]
