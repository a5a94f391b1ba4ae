"""Resets, state, the link, the capacity and the thresholds."""

import errno
import os

import pytest

from pmuctl import Reset
from pmuctl_nvme import _resets

LINK = {
    "device/current_link_speed": "2.5 GT/s PCIe",
    "device/current_link_width": 2,
    "device/max_link_speed": "16.0 GT/s PCIe",
    "device/max_link_width": 4,
}


def values(machine, *events):
    return {row["event"]: row["value"] for row in machine.rows("read", *events)}


def test_the_link_the_size_and_the_thresholds(machine, drive):
    drive.set(**LINK)
    drive.identify |= {(266, 2): 343, (268, 2): 358, (280, 16): 3 * 10**12}
    assert values(machine, "nvme0/nvme_*/") == {
        "nvme_resets": None,
        "nvme_state": 0,
        "nvme_link_speed": 2.5,
        "nvme_link_width": 2,
        "nvme_max_link_speed": 16,
        "nvme_max_link_width": 4,
        "nvme_capacity": 3 * 10**12,
        "nvme_warning_temperature": 69.85,
        "nvme_critical_temperature": 84.85,
    }
    assert drive.log_reads == []
    rules = "nvme_link_width == nvme_max_link_width", "smart_temperature < nvme_warning_temperature"
    assert [machine.run("stat", "--assert", rule, "true")[0] for rule in rules] == [3, 0]


def test_what_is_not_stated_is_missing(machine, drive):
    found = values(machine, "nvme_*link*", "nvme_capacity", "nvme_*_temperature")
    assert set(found.values()) == {None}
    drive.attach(1, size=1000)
    drive.set(**LINK | {"device/current_link_speed": "Unknown", "device/current_link_width": 63})
    found = values(machine, "nvme_link*", "nvme_capacity")
    assert found == {"nvme_link_speed": None, "nvme_link_width": None, "nvme_capacity": 512_000}


@pytest.mark.parametrize(
    ("state", "flag"),
    [("resetting", "resetting"), ("deleting (no IO)", "deleting"), ("odd", "in another state")],
)
def test_the_state_is_said_in_words(machine, drive, state, flag):
    drive.set(state=state)
    assert machine.read("nvme_state")["flags"] == [flag]


def test_what_sysfs_knows_does_not_make_an_unreadable_drive_up(machine, drive):
    pytest.importorskip("prometheus_client")
    drive.set(**LINK)
    machine.become(0)
    status, page, _ = machine.run("export", "--plugin", "nvme", "--textfile", "-")
    lines = {line.partition("{")[0]: line.split()[-1] for line in page.splitlines()}
    assert (status, lines["pmuctl_up"], lines["pmuctl_nvme_link_width"]) == (1, "0.0", "2.0")
    assert machine.run("read", "--plugin", "nvme")[0] == 1


def test_the_kernels_count_of_resets_is_used(machine, drive):
    drive.set(**{"diag/reset_count": 4})
    assert machine.read("nvme_resets")["value"] == 4
    script = f"echo 7 >{drive.folder}/diag/reset_count"
    status, _, err = machine.run("stat", "--assert", "nvme_resets == 0", "sh", "-c", script)
    assert status == 3 and "nvme_resets = 3" in err and "keeps no count" not in err


def test_without_a_count_or_events_the_state_is_watched(machine, drive):
    state = drive.folder / "state"
    steps = (f"echo {word} >{state}; sleep 0.3" for word in ("resetting", "connecting", "live") * 2)
    [row] = machine.over("-e", "nvme_resets", command=("sh", "-c", "; ".join(steps)))
    assert float(row["counter-value"]) == 2 and "can be missed" in row["reason"]
    assert "no value outside a run" in machine.read("nvme_resets")["reason"]


def test_a_controller_that_is_replaced_fails_the_gate(machine, drive):
    script = f"cp -r {drive.folder} new; mv {drive.folder} old; mv new {drive.folder}"
    rule = "--assert", "nvme_resets == 0"
    assert machine.run("stat", *rule, "sh", "-c", f"cd {machine.root}; {script}")[0] == 3


class Uevents(list):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def connected(self, name="nvme0", sender=0):
        header = f"change@/class/nvme/{name}"
        self.append((f"{header}\0ACTION=change\0NVME_EVENT=connected\0".encode(), (sender, 1)))

    def recvfrom(self, _):
        answer = self.pop(0) if self else BlockingIOError()
        if isinstance(answer, Exception):
            raise answer
        return answer


def test_the_kernels_events_count_each_reset_once(machine, drive, monkeypatch):
    uevents = Uevents()
    monkeypatch.setattr(_resets, "hears_uevents", lambda _: True)
    monkeypatch.setattr(_resets, "uevent_socket", lambda: uevents)
    _, read = machine.open("nvme_resets")
    uevents.connected("nvme1")
    uevents.connected(sender=99)
    assert read() == [0]
    uevents.connected()
    uevents.connected()
    drive.set(state="resetting")
    assert read() == read() == [3]
    drive.set(state="live")
    uevents.connected()
    assert read() == [3]
    drive.set(state="resetting")  # to activate firmware, which ends without an event
    assert read() == [4]
    drive.set(state="live")
    assert read() == [4]
    uevents.connected()
    assert read() == [5]
    uevents.append(OSError(errno.ENOBUFS, os.strerror(errno.ENOBUFS)))
    assert isinstance(read()[0], Reset)


def test_impossible_levels_are_withheld(machine, drive):
    drive.identify[266, 2] = 0xFFFF
    drive.logs[0x02] = [{(1, 2): 0xFFFF, (3, 1): 255, (4, 1): 100}]
    found = values(machine, "nvme_warning_temperature", "smart_temperature", "smart_*spare*")
    assert list(found.values()) == [None, None, None, 100]


def test_a_lone_page_has_no_count_of_resets_that_began_with_it(machine, drive, monkeypatch):
    pytest.importorskip("prometheus_client")
    monkeypatch.setattr(_resets, "hears_uevents", lambda _: True)
    monkeypatch.setattr(_resets, "uevent_socket", Uevents)
    assert "resets" not in machine.run("export", "--plugin", "nvme", "--textfile", "-")[1]
    drive.set(**{"diag/reset_count": 4})
    assert "nvme_resets_total" in machine.run("export", "--plugin", "nvme", "--textfile", "-")[1]
