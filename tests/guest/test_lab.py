"""The lab itself: what every other guest test takes for granted."""

import fcntl
import os
import subprocess

import pytest

from support import lab, wheels
from support.cli import json_lines
from support.data import REPOSITORY

PLUGINS = {member.name for member in wheels.members()[1:]}


def loaded_plugins(guest):
    rows = json_lines(guest.run("pmuctl plugins -j").stdout)
    return {row["name"] for row in rows if not row["error"]}


def test_output_and_status_come_back(guest):
    done = guest.run("id -u; pwd; echo oops >&2; exit 7", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, f"0\n{REPOSITORY}\n", "oops\n")


def test_a_failure_shows_the_output(guest):
    with pytest.raises(subprocess.CalledProcessError, match="42"):
        guest.run("echo $((6 * 7)) >&2; false")


def test_scripts_get_default_signals_and_a_process_group_of_their_own(guest):
    assert guest.run("grep SigIgn /proc/self/status").stdout.split() == ["SigIgn:", "0" * 16]
    assert guest.run("kill -TERM 0", check=False).returncode == 128 + 15
    assert guest.run("echo alive").stdout == "alive\n"


def test_only_writes_to_out_reach_the_host(guest):
    (guest.out / "question").write_text("ping")
    guest.run("cp /out/question /out/answer && touch made-in-guest")
    assert (guest.out / "answer").read_text() == "ping"
    assert guest.run("rm -v made-in-guest").stdout
    assert not (REPOSITORY / "made-in-guest").exists()


def test_the_drives_are_in_order(guest):
    serials = guest.run("cat /sys/class/nvme/nvme[0-3]/serial").stdout.split()
    assert serials == ["PLAIN0", "ZONED1", "WARNED2", "DATACENTER3"]


def test_the_peers_run(guest):
    shown = guest.run("perf version && nvme version && sensors -v && fio -v").stdout
    for start in "perf version", "nvme version", "sensors version", "fio-":
        assert start in shown


def test_pmuctl_is_installed_outside_the_checkout(guest, installed_wheels):
    where = guest.run("python -c 'import pmuctl; print(pmuctl.__file__)'").stdout
    assert where.startswith(str(installed_wheels))
    assert loaded_plugins(guest) == PLUGINS


def test_an_unprivileged_user_runs_python_but_opens_no_drive(guest):
    code = "import os, pmuctl; print(os.getuid()); open('/dev/nvme0')"
    done = guest.run(f'unprivileged python -c "{code}"', check=False)
    assert done.stdout == "65534\n"
    assert "Permission denied: '/dev/nvme0'" in done.stderr


def test_a_running_guest_holds_the_lock(guest):
    guest.start()
    lock = os.open("/tmp/pmuctl-guest.lock", os.O_RDONLY)
    try:
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.close(lock)


def test_a_hung_or_dead_guest_is_reported_and_replaced(fresh_guest):
    with pytest.raises(subprocess.TimeoutExpired) as hung:
        fresh_guest.run("touch /hung; echo begun; sleep 1000", timeout=3)
    assert hung.value.stdout == "begun\n"
    assert fresh_guest.run("test -e /hung", check=False).returncode == 1
    with pytest.raises(lab.GuestError):
        fresh_guest.run("/job/busybox poweroff -f")


def test_the_arm64_guest_has_a_cpu_pmu_and_pmuctl(arm64_guest):
    assert "armv8_pmuv3" in arm64_guest.run("ls /sys/bus/event_source/devices").stdout
    where = arm64_guest.run("python -c 'import pmuctl; print(pmuctl.__file__)'").stdout
    assert where.startswith("/usr/local/lib/")
    assert loaded_plugins(arm64_guest) == PLUGINS
