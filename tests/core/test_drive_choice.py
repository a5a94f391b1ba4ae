"""`--device`, on a tree laid out as the kernel's."""

import os

import pytest

from pmuctl import Catalog, Pmu, TargetError, hookimpl
from pmuctl.testing import FakePmu, Tree

PCI = "sys/devices/pci0000:00"
VIRTUAL = "sys/devices/virtual"
SUBSYSTEM = f"{VIRTUAL}/nvme-subsystem/nvme-subsys1"
DISKS = {
    "nvme0n1": f"{PCI}/1/nvme/nvme0/nvme0n1",
    "nvme1n1": f"{SUBSYSTEM}/nvme1n1",
    "sda": f"{PCI}/4/host0/0:0:0:0/block/sda",
    "dm-0": f"{VIRTUAL}/block/dm-0",
    "dm-1": f"{VIRTUAL}/block/dm-1",
}
CONTROLLERS = {f"nvme{n}": f"{PCI}/{n + 1}/nvme/nvme{n}" for n in range(3)}
CONTROLLERS["nvme9"] = f"{VIRTUAL}/nvme-fabrics/ctl/nvme9"
PLACES = {
    **DISKS,
    **CONTROLLERS,
    "sensor0": f"{CONTROLLERS['nvme0']}/hwmon0",
    "drivetemp": f"{PCI}/4/host0/0:0:0:0/hwmon/hwmon1",
    "lm75": f"{PCI}/5/i2c-0/0-0048/hwmon/hwmon2",
}
FIRST = {"nvme0", "nvme0n1", "sensor0", "by_serial"}
DUAL = {"nvme1", "nvme2", "nvme1n1"}
SATA = {"sda", "drivetemp"}


class Everything(FakePmu):
    TYPE_RANGE = None

    @hookimpl
    def discover(self, host):
        yield Pmu("by_serial", labels={"serial": "FIRST"})
        yield Pmu("mouse", labels={"serial": "NO-DRIVE"})
        for name, place in PLACES.items():
            yield Pmu(name, sysfs_path=host.sys.parent / place)


@pytest.fixture
def tree(tmp_path):
    tree = Tree(tmp_path / "root", {f"{place}/uevent": "" for place in PLACES.values()})
    serials = {"nvme0": "FIRST   ", "nvme1": "DUAL", "nvme2": "DUAL", "nvme9": "EMPTY"}
    for name, place in CONTROLLERS.items():
        tree[f"{place}/serial"] = serials[name]
        tree.link(f"sys/class/nvme/{name}", place)
    for name, place in DISKS.items():
        tree.link(f"sys/block/{name}", place)
        tree.link(f"sys/class/block/{name}", place)
    tree.link(f"{DISKS['nvme0n1']}/device", CONTROLLERS["nvme0"])
    tree.link(f"{DISKS['nvme1n1']}/device", SUBSYSTEM)
    tree.link(f"{DISKS['sda']}/device", f"{PCI}/4/host0/0:0:0:0")
    tree[f"{DISKS['sda']}/device/vpd_pg80"] = b"\0\x80\0\x06  SATA"
    for name in "nvme1", "nvme2":
        tree.link(f"{SUBSYSTEM}/{name}", CONTROLLERS[name])
    tree[f"{DISKS['nvme0n1']}/nvme0n1p2/partition"] = 2
    tree.link("sys/class/block/nvme0n1p2", f"{DISKS['nvme0n1']}/nvme0n1p2")
    tree.link(f"{DISKS['dm-0']}/slaves/nvme0n1p2", f"{DISKS['nvme0n1']}/nvme0n1p2")
    tree.link(f"{DISKS['dm-0']}/slaves/sda", DISKS["sda"])
    tree.link(f"{DISKS['dm-1']}/slaves/dm-0", DISKS["dm-0"])
    return tree


def kept(tree, *devices):
    with Catalog(tree.host, plugins={"all": Everything()}, devices=devices) as catalog:
        names = {pmu.name for pmu in catalog.pmus()}
    assert names >= {"lm75", "mouse"}  # they are no drive's
    return names - {"lm75", "mouse"}


@pytest.mark.parametrize(
    ("devices", "wanted"),
    [
        (["FIRST"], FIRST),
        (["first"], FIRST),
        (["nvme0"], FIRST),
        (["nvme0n1p2"], FIRST),
        (["DUAL"], DUAL),
        (["nvme1n1"], DUAL),
        (["SATA"], SATA),
        (["EMPTY"], {"nvme9"}),
        (["dm-1"], FIRST | SATA | {"dm-0", "dm-1"}),
        (["SATA", "DUAL"], SATA | DUAL),
    ],
)
def test_by_serial_or_name(tree, devices, wanted):
    assert kept(tree, *devices) == wanted


def test_by_a_file_on_the_drive(tree):
    number = tree.root.stat().st_dev
    tree.link(f"sys/dev/block/{os.major(number)}:{os.minor(number)}", DISKS["nvme1n1"])
    assert kept(tree, str(tree.root)) == DUAL


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("NOPE", "DUAL, EMPTY, FIRST, SATA"),
        ("/no/such", "No such file"),
        ("/proc", "not on a drive"),
    ],
)
def test_what_is_no_drive_is_refused(tree, device, words):
    with pytest.raises(TargetError, match=words):
        kept(tree, device)
