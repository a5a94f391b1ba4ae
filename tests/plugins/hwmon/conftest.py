import os
import shutil

import pytest

from pmuctl import Host
from pmuctl_hwmon import discover
from support.cli import json_lines, pmuctl
from support.data import write_tree


class Sysfs:
    """A sysfs whose chips are laid out as the kernel does it."""

    def __init__(self, root):
        self.root = root
        root.mkdir()

    def add(self, number, name, device="platform/board", parent=None, **files):
        """Adds hwmonN below `device`, which gets the files in `parent`. Returns its folder."""
        device = write_tree(self.root / "devices" / device, parent or {})
        named = {"name": name} if name else {}
        folder = device / f"hwmon/hwmon{number}"
        folder.mkdir(parents=True)
        write_tree(folder, {file: f"{value}\n" for file, value in (named | files).items()})
        (folder / "device").symlink_to("../..")
        (self.root / "class/hwmon").mkdir(parents=True, exist_ok=True)
        (self.root / f"class/hwmon/hwmon{number}").symlink_to(folder)
        return folder

    def add_drive(self, number, serial, controller, slot=1, **files):
        parent = {"serial": f"{serial:20}\n", "model": "Fast Disk   \n", "cntlid": "0\n"}
        device = f"pci0000:00/0000:00:0{slot}.0/nvme/nvme{controller}"
        return self.add(number, "nvme", device, parent, **({"temp1_input": 40000} | files))

    def remove(self, number):
        link = self.root / f"class/hwmon/hwmon{number}"
        folder = os.path.realpath(link)
        link.unlink()
        shutil.rmtree(folder)

    def pmus(self):
        return {pmu.index: pmu for pmu in discover(Host(sys=self.root))}

    def run(self, *arguments, **options):
        return pmuctl(*arguments, env={"SYSFS_PATH": self.root}, **options)

    def read(self, *events):
        return json_lines(self.run("read", "-j", *(events or ["--plugin", "hwmon"])).stdout)

    def explain(self, *events):
        done = self.run("explain", "-j", *events)
        assert done.returncode == 0, done.stderr
        return json_lines(done.stdout)


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path / "sys")


@pytest.fixture(scope="session")
def sysfs_type():
    """For property tests, which need a new tree for each example."""
    return Sysfs
