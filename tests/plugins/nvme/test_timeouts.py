"""A command that times out resets the controller, and so must not be sent again."""

import errno
import os
import signal
import subprocess
import sys

import attrs
import pytest

import pmuctl_nvme
from pmuctl import Host, Missing
from pmuctl.testing import SteppedClock
from support.data import write_tree

GOOD = {(1, 2): 300}
CANCELLED = OSError(errno.EINTR, os.strerror(errno.EINTR))


@pytest.fixture
def clock(machine):
    clock = SteppedClock()
    host = attrs.evolve(Host.under(machine.root), clock=clock)
    machine.pmus = lambda: list(pmuctl_nvme.discover(host))
    return clock


def after(clock, seconds, answer):
    return lambda command: clock.advance(seconds) or answer


@pytest.mark.parametrize("ending", [CANCELLED, 0x371], ids=["cancelled", "aborted by the host"])
def test_it_is_not_sent_again_and_other_pages_carry_on(machine, drive, clock, ending):
    drive.logs[0x01] = [after(clock, 60, ending), {(0, 8): 1}]
    _, read = machine.open("error_count", "smart_temperature")
    for _ in range(200):
        why, kelvin = read()
        assert "log page 01h timed out after 60 s" in why.reason and not why.unsupported
        assert kelvin == 300
        clock.advance(60)
    assert drive.lids_read.count(0x01) == 1


def test_nor_by_another_port_nor_when_the_drive_returns(machine, drive, clock):
    drive.logs[0x02] = [after(clock, 60, CANCELLED)]
    [why] = machine.open("smart_temperature")[1]()
    drive.remove()
    same = machine.add("nvme1", serial=drive.serial, cntlid="7", firmware_rev="2.0")
    machine.add("nvme2")
    first, other = machine.pmus()
    assert machine.open("smart_temperature", pmu=first)[0] == [why]
    assert machine.open("smart_temperature", pmu=other)[1]() == [300]
    assert same.log_reads == []


def test_nor_is_identify(machine, drive, clock):
    drive.identify_failures = [after(clock, 60, CANCELLED)]
    for _ in range(3):
        [why], _ = machine.open("smart_temperature")
        assert "Identify 01h timed out" in why.reason
    assert len(drive.sent) == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"module/nvme_core/parameters/admin_timeout": "5\n"},
        {"class/nvme/nvme0/admin_timeout": "5000"},
    ],
)
def test_the_kernels_own_timeout_decides(machine, drive, clock, setting):
    write_tree(machine.root / "sys", setting)
    drive.logs[0x02] = [after(clock, 3, CANCELLED), GOOD, after(clock, 5, CANCELLED), GOOD]
    _, read = machine.open("smart_temperature")
    [reset], [good], [first], [second] = (read() for _ in range(4))
    assert ("being reset" in reset.reason, good) == (True, 300)
    assert "timed out after 5 s" in first.reason and second == first


def test_counting_resumes_after_each_of_anothers_resets(machine, drive, clock):
    _, read = machine.open("smart_temperature")
    for _ in range(5):
        drive.logs[0x02] = [after(clock, 0.5, CANCELLED)]
        assert isinstance(read()[0], Missing)
        drive.set(state="resetting")
        assert all("resetting" in read()[0].reason for _ in range(10))
        drive.set(state="live")
        drive.logs[0x02] = [GOOD]
        assert read() == [300]


def test_a_command_that_always_ends_in_a_reset_is_given_up(machine, drive):
    drive.logs[0x02] = [CANCELLED]
    _, read = machine.open("smart_temperature")
    *_, [why] = (read() for _ in range(16))
    assert "3 times in a row" in why.reason
    assert len(drive.log_reads) == 3


def test_the_ioctl_is_not_retried():
    """A terminal's ioctl stands in: from the background it stops for a signal, and gives EINTR."""
    program = """if True:
        import fcntl, os, signal, termios
        from pmuctl_nvme import _admin
        _, terminal = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        os.setpgid(0, 0)
        signal.alarm(20)
        signal.signal(signal.SIGTTOU, lambda *_: None)
        _admin._NVME_IOCTL_ADMIN_CMD = termios.TCSETS
        try:
            _admin.ioctl(terminal, bytearray(72))
        except InterruptedError:
            os._exit(signal.SIGTTOU)
    """
    done = subprocess.run([sys.executable, "-c", program], start_new_session=True)
    assert done.returncode == signal.SIGTTOU
