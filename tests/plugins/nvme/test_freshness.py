"""Logs that a drive may refresh late: marked, shown to be fresh, withheld, or waited for."""

import contextlib
import json
import sys

import pytest

import pmuctl_nvme
from pmuctl import Catalog, Host, Session
from pmuctl.testing import SteppedClock

UNIT = 512_000
OCP_UUID = "c194d55be0944794a21d29998f56be6f"
EVENTS = "smart_data_units_written", "smart_media_errors", "smart_temperature"
#: Writes 20 units at a time, as the kernel would show them.
WRITER = """
import os, sys, time
path = sys.argv[1]
for _ in range(int(sys.argv[2])):
    sectors = int(open(path).read().split()[6]) + 20_000
    with open(path + ".new", "w") as file:
        file.write(f"0 0 0 0 0 0 {sectors} 0 0 0 0")
    os.rename(path + ".new", path)
    time.sleep(0.05)
"""


class Logs:
    """A drive with a write amplification of 2. Each log is live until it is held back."""

    def __init__(self, drive, *, ocp=True):
        drive.attach(1)
        self.drive, self.stat, self.held = drive, drive.folder / "nvme0n1/stat", {}
        self.write(1000)
        if ocp:
            drive.identify[96, 4], drive.uuids = 1 << 9, [OCP_UUID]
        drive.logs[0x02] = [lambda _: {(1, 2): 300, (48, 16): self.shown(0x02), (80, 16): 9}]
        drive.logs[0xC0] = [lambda _: drive.ocp_page({(0, 16): 2 * UNIT * self.shown(0xC0)})]

    def units(self):
        return int(self.stat.read_text().split()[6]) // 1000

    def shown(self, lid):
        return self.held.get(lid, self.units())

    def write(self, units):
        new = self.stat.with_suffix(".new")
        new.write_text(f"0 0 0 0 0 0 {1000 * (self.units() + units)} 0 0 0 0")
        new.rename(self.stat)

    def refresh(self, *lids):
        self.held.update(dict.fromkeys(lids, self.units()))

    def writer(self, times):
        return sys.executable, "-c", WRITER, str(self.stat), str(times)


@pytest.fixture
def session(machine, monkeypatch):
    """Opens one whose time passes only by `clock`, and whose logs are read only by it."""
    monkeypatch.setattr("pmuctl_nvme._prober.Prober.start", lambda _: None)
    with contextlib.ExitStack() as cleanup:

        def opened(*events, metrics=()):
            host = Host(*(machine.root / n for n in ("sys", "proc", "dev")), clock=opened.clock)
            catalog = cleanup.enter_context(Catalog(host, plugins={"nvme": pmuctl_nvme}))
            return cleanup.enter_context(Session(*events, metrics=metrics, catalog=catalog))

        opened.clock = SteppedClock()
        yield opened


def test_an_idle_ocp_drives_figures_say_how_old_they_may_be(machine, drive):
    Logs(drive)
    written, errors, heat = machine.over("-e", ",".join(EVENTS))
    assert written["counter-value"] == errors["counter-value"] == "0.000000"
    assert "may be 10 min old" in written["reason"] and "--wait-refresh" in errors["reason"]
    assert heat["reason"] is None
    assert "may be 10 min old" in machine.run("read", "smart_percent_used")[1]
    assert drive.lids_read.count(0x02) == 3  # no further read of an idle drive


def test_another_drives_figures_have_no_mark(machine, drive):
    Logs(drive, ocp=False)
    assert [row["reason"] for row in machine.over("-e", ",".join(EVENTS))] == [None] * 3


def test_a_live_log_shows_itself_fresh_within_one_run(machine, drive):
    logs = Logs(drive)
    rule = "--assert", "nvme_waf < 3"
    status, _, err = machine.run("stat", "-M", "nvme_waf", "-j", *rule, "--", *logs.writer(20))
    rows = [json.loads(line) for line in err.splitlines()]
    assert status == 0 and {row["reason"] for row in rows} == {None}
    assert float(rows[-1]["counter-value"]) == 2


@pytest.mark.parametrize("late", [[0xC0], [0x02], [0x02, 0xC0]])
def test_a_log_that_stands_still_is_withheld_and_fails_a_gate(machine, drive, late):
    logs = Logs(drive)
    logs.refresh(*late)
    rule = "--assert", "nvme_waf < 3"
    status, _, err = machine.run("stat", "-M", "nvme_waf", *rule, "--", *logs.writer(3))
    assert status == 3 and "no data: its source was seen to fall behind" in err
    assert len(drive.log_reads) < 20


def test_one_late_refresh_gives_no_plain_ratio(drive, session):
    logs = Logs(drive)
    logs.refresh(0xC0)
    logs.write(1400)  # before the start, and not yet in the log
    counting = session(metrics=["nvme_waf"])
    session.clock.advance(5)
    logs.write(100)
    logs.refresh(0xC0)
    waf = counting.read()["nvme_waf"]
    assert waf.value == 30 and waf.uncertainty == float("inf") and "10 min old" in waf.reason


def test_a_refresh_does_not_redeem_a_log_that_stood_still(drive, session):
    logs = Logs(drive)
    logs.refresh(0xC0)
    counting = session(metrics=["nvme_waf"])
    for refreshed in (), (0xC0,), (), (0xC0,):
        session.clock.advance(1)
        logs.write(100)
        logs.refresh(*refreshed)
        assert counting.read()["nvme_waf"].value is None
    assert "fall behind" in counting.total()["nvme_waf"].reason
    assert counting.total()["ocp_media_bytes_written"].lifetime == 2 * UNIT * 1400


def test_a_long_run_outgrows_the_lag(drive, session):
    logs = Logs(drive)
    logs.refresh(0xC0)
    counting = session(metrics=["nvme_waf"])
    for step in range(100):
        session.clock.advance(300)
        logs.write(100)
        logs.refresh(*[0xC0] * (step % 2))
        counting.read()
    waf = counting.total()["nvme_waf"]
    assert waf.value == 2 and waf.uncertainty is None and "min old" in waf.reason


def test_smart_that_gained_just_what_the_kernel_wrote_needs_no_mark(drive, session):
    logs = Logs(drive)
    counting = session(EVENTS[0])
    session.clock.advance(30)
    logs.write(10)
    count = counting.read()[EVENTS[0]]
    assert (count.value, count.reason) == (10 * UNIT, None)


@pytest.mark.parametrize("shown", [0, 30])
def test_any_drives_smart_is_withheld_if_it_is_behind_the_kernel(drive, session, shown):
    logs = Logs(drive, ocp=False)
    counting = session(*EVENTS)
    session.clock.advance(30)
    logs.write(shown)
    logs.refresh(0x02)
    logs.write(100)
    assert [count.value for count in counting.read().all()] == [None, None, pytest.approx(26.85)]


def test_writes_that_may_be_write_zeroes_put_only_the_traffic_in_doubt(drive, session):
    logs = Logs(drive, ocp=False)
    drive.set(**{"nvme0n1/queue/write_zeroes_max_bytes": 1 << 21})
    counting = session(*EVENTS)
    session.clock.advance(1)
    logs.refresh(0x02)
    logs.write(100)
    written, errors, _ = counting.read().all()
    assert (written.value, errors.value) == (None, 0) and "may be 10 min old" in errors.reason


@pytest.mark.parametrize("stalled", [[0xC0], [0x02], [0x02, 0xC0]])
@pytest.mark.parametrize("moves_first", [0, 30])
def test_a_log_that_was_fresh_is_still_held_to_the_kernels_count(
    drive, session, stalled, moves_first
):
    logs = Logs(drive)
    counting = session(metrics=["nvme_waf"])
    for _ in range(3):
        session.clock.advance(0.1)
        logs.write(30)
        waf = counting.read()["nvme_waf"]
    assert (waf.value, waf.reason) == (2, None)
    session.clock.advance(5)
    logs.write(moves_first)
    logs.refresh(*stalled)
    logs.write(4000)
    counting.read()
    waf = counting.total()["nvme_waf"]
    assert waf.value is None or waf.uncertainty > waf.value


def test_a_log_that_is_refreshed_each_second_gives_totals(drive, session):
    logs = Logs(drive)
    logs.refresh(0x02, 0xC0)
    counting = session(EVENTS[0], metrics=["nvme_waf"])
    for step in range(1, 403):
        session.clock.advance(0.25)
        logs.write(30 * (step <= 400))
        logs.refresh(*[0x02, 0xC0] * (step % 4 == 0))
        tick = counting.read()[EVENTS[0]]
        assert tick.value is None or step > 400
    total = counting.total()
    assert (total[EVENTS[0]].value, total[EVENTS[0]].reason) == (400 * 30 * UNIT, None)
    assert (total["nvme_waf"].value, total["nvme_waf"].uncertainty) == (2, None)


@pytest.mark.parametrize(("cmic", "is_marked"), [(0, True), (2, False)])
def test_far_more_than_the_kernel_wrote_is_marked_unless_shared(drive, session, cmic, is_marked):
    logs = Logs(drive, ocp=False)
    drive.identify[76, 1] = cmic
    logs.refresh(0x02)
    logs.write(5000)
    counting = session(EVENTS[0])
    session.clock.advance(10)
    logs.write(100)
    logs.refresh(0x02)
    assert bool(counting.read()[EVENTS[0]].reason) == is_marked


def test_earlier_traffic_that_a_trusted_log_makes_up_for_is_not_counted(drive, session):
    logs = Logs(drive, ocp=False)
    logs.refresh(0x02)
    logs.write(5000)
    counting = session(EVENTS[0])
    for refreshed in (), (0x02,):
        session.clock.advance(10_000)
        logs.write(100)
        logs.refresh(*refreshed)
        count = counting.read()[EVENTS[0]]
    assert count.value is None and "from before the start" in count.reason
    assert counting.total()[EVENTS[0]].value is None


def test_without_the_kernels_count_smart_is_the_witness(drive, session):
    logs = Logs(drive)
    drive.set(**{"nvme0n1/queue/iostats": 0})
    logs.refresh(0xC0)
    counting = session(metrics=["nvme_waf"])
    session.clock.advance(1)
    logs.write(100)
    assert "fall behind" in counting.read()["nvme_waf"].reason


def test_waiting_for_a_refresh_at_both_ends_gives_the_true_ratio(machine, drive):
    logs = Logs(drive)
    logs.refresh(0x02, 0xC0)
    logs.write(1400)
    quiet = {0x02: [None, 0], 0xC0: [None, 0]}

    def refreshing(lid, answer):
        """Each log is refreshed at the twelfth read since the last write."""

        def answering(command):
            units, reads = quiet[lid]
            quiet[lid] = logs.units(), reads + 1 if units == logs.units() else 0
            logs.refresh(*[lid] * (quiet[lid][1] == 11))
            return answer(command)

        return answering

    for lid in quiet:
        drive.logs[lid] = [refreshing(lid, drive.logs[lid][0])]
    options = "--wait-refresh", "60", "-M", "nvme_waf", "--assert", "nvme_waf < 2.2", "-j"
    status, _, err = machine.run("stat", *options, "--", *logs.writer(3))
    waf = json.loads(err.splitlines()[-1])
    assert status == 0 and float(waf["counter-value"]) == 2, err
    assert waf["reason"].startswith("after a refresh")


@pytest.mark.parametrize(
    ("link", "event", "field", "gain", "limit"),
    [
        ("16.0 GT/s PCIe", "smart_data_units_written", (48, 16), 10**5, "16 GB a second"),
        ("2.5 GT/s PCIe", "smart_data_units_written", (48, 16), 10**9, "1000 GB a second"),
        ("", "smart_host_write_commands", (80, 16), 10**12, "1e9 a second"),
        ("", "smart_power_on_hours", (128, 16), 2, "the time that passed"),
    ],
)
def test_an_impossible_rise_is_withheld_with_its_limit(
    drive, session, link, event, field, gain, limit
):
    drive.set(**{"device/max_link_speed": link, "device/max_link_width": 4})
    drive.logs[0x02] = [{(1, 2): 300, field: value} for value in (1, 2, 2 + gain, 3 + gain)]
    counting, counts = session(event), []
    for _ in range(3):
        session.clock.advance(1)
        counts.append(counting.read()[event])
    assert [count.raw for count in counts] == [1, None, 1]
    assert limit in counts[1].reason and counting.total()[event].partial
    assert counts[2].lifetime == 3 * counts[2].value


def test_a_log_that_trails_a_steady_load_gets_its_intervals_back(drive, session):
    logs = Logs(drive, ocp=False)
    counting, counts = session(EVENTS[0]), []
    for _ in range(5):
        session.clock.advance(1)
        logs.write(900)
        logs.refresh(0x02)
        logs.write(100)
        counts.append(counting.read()[EVENTS[0]])
    assert (counts[0].value, counts[-1].value, counts[-1].reason) == (None, 1000 * UNIT, None)
