"""Gates that must not pass on a part of the machine, or on an impossible figure."""

import pytest

from support.cli import pmuctl
from support.data import write_tree

CPU = "sys/devices/system/cpu"
ZONE = "sys/class/powercap/intel-rapl:0"
ROW = "1 0 {} 1 1 0 {} 1 0 2 2"


def gate(root, files, rule, script, *options):
    write_tree(root, files)
    arguments = "--root", root, *options, "--assert", rule, "sh", "-c", f"sleep 0.2; {script}"
    done = pmuctl("stat", *arguments, cwd=root)
    return done.returncode, done.stderr


@pytest.mark.parametrize(("online", "status"), [("0", 0), ("0-1", 3)])
def test_a_cpu_that_comes_online_makes_the_machines_figures_partial(tmp_path, online, status):
    times = "cpu0 {0} 0 5 {0} 0 0 0 0"
    files = {f"{CPU}/online": "0", f"{CPU}/present": "0-1", "proc/stat": times.format(10)}
    script = f"echo {online} >{CPU}/online; echo {times.format(12)} >proc/stat"
    ended, said = gate(tmp_path, files, "user_time < 2", script, "-a")
    assert (ended, "a CPU came online" in said) == (status, bool(status))


@pytest.mark.parametrize(("packages", "status"), [("00", 0), ("01", 3)])
def test_one_zone_is_not_the_power_of_two_packages(tmp_path, packages, status):
    files = {f"{CPU}/cpu{n}/topology/physical_package_id": id_ for n, id_ in enumerate(packages)}
    files |= {f"{CPU}/online": "0-1", f"{ZONE}/name": "package-0", f"{ZONE}/energy_uj": "5"}
    script = f"echo 1000005 >{ZONE}/energy_uj"
    ended, said = gate(tmp_path, files, "package_energy < 150", script, "-e", "duration_time")
    assert (ended, "1 of the 2 packages" in said) == (status, bool(status))


@pytest.mark.parametrize(("way", "sectors"), [("read", (10**12, 8)), ("write", (8, 10**14))])
def test_a_disks_impossible_rate_is_withheld(tmp_path, way, sectors):
    files = {"sys/block/sda/stat": ROW.format(8, 8), "sys/block/sda/size": "100"}
    script = f"echo {ROW.format(*sectors)} >sys/block/sda/stat"
    ended, said = gate(tmp_path, files, f"disk_{way}_bytes > 1e9", script)
    assert ended == 3 and "TB a second" in said


@pytest.mark.parametrize(("after", "status"), [(0, 3), (10**6, 0)])
def test_an_energy_sensor_that_stays_at_zero_counts_nothing(tmp_path, after, status):
    chip = "sys/class/hwmon/hwmon0"
    files = {f"{chip}/name": "meter", f"{chip}/energy1_input": "0"}
    script = f"echo {after} >{chip}/energy1_input"
    assert gate(tmp_path, files, "energy1 < 5", script, "-e", "duration_time")[0] == status
