"""Each check of `doctor --verify` agrees on a sound drive, and disagrees on a faulty one."""

import types

import pytest

import pmuctl_nvme
from pmuctl import Catalog, Event, Host, Missing, Pmu, hookimpl
from pmuctl_nvme import _checks

SIZE = 64 * 512_000


def sensors(millidegrees):
    chip = types.ModuleType("chip")
    chip.discover = hookimpl(lambda: [Pmu("hwmon3")])
    chip.list_events = hookimpl(lambda: [Event("temp1", kind="gauge", scale=0.001)])
    chip.read = hookimpl(lambda: [millidegrees])
    return chip


@pytest.fixture
def verdicts(machine, drive, monkeypatch):
    monkeypatch.setattr(_checks, "_PATIENCE", 0.3)
    drive.attach(1)
    drive.set(**{"hwmon3/temp1_input": 0})
    drive.with_groups(fdp=[1]).advertising(0xC0)

    def run(factor=1, millidegrees=26_850, can_write=True):
        gained = [0]

        def write():
            drive.set(**{"nvme0n1/stat": f"0 0 0 0 0 0 {SIZE // 512} 0 0 0 0"})
            gained[0] = int(SIZE * factor)
            return SIZE

        drive.logs[0x02] = [lambda _: {(1, 2): 300, (48, 16): 5 + gained[0] // 512_000}]
        drive.logs[0x22] = [lambda _: {(0, 16): gained[0]}]
        drive.logs[0xC0] = [lambda _: drive.ocp_page({(0, 16): gained[0]})]
        plugins = {"nvme": pmuctl_nvme, "hwmon": sensors(millidegrees)}
        with Catalog(Host.under(machine.root), plugins=plugins) as catalog:
            trial = types.SimpleNamespace(
                catalog=catalog, pmus=catalog.pmus("nvme"), can_write=can_write, write=write
            )
            return {check.name.split()[0]: check.run() for check in pmuctl_nvme.list_checks(trial)}

    return run


def agreeing(found):
    return {
        name for name, each in found.items() if each.allowed[0] <= each.measured <= each.allowed[1]
    }


def test_a_sound_drive_agrees(verdicts):
    found = verdicts()
    assert agreeing(found) == {"temperature", "SMART", "FDP", "OCP"}
    assert found["SMART"].measured == SIZE and "the log moved" in found["OCP"].note


def test_without_a_folder_nothing_is_written(verdicts):
    assert list(verdicts(can_write=False)) == ["temperature"]


def test_wrong_numbers_disagree(verdicts):
    assert agreeing(verdicts(factor=1 / 8, millidegrees=29_850)) == set()


def test_only_the_media_may_get_more_than_was_written(verdicts):
    assert agreeing(verdicts(factor=8)) == {"temperature", "OCP"}


def test_a_log_that_does_not_move_is_called_late(verdicts):
    found = verdicts(factor=0)["SMART"]
    assert isinstance(found, Missing) and "refreshed late" in found.reason
