import os
import shutil
from contextlib import ExitStack

import attrs
import pytest

import pmuctl_hwmon
from pmuctl import Catalog, Host, Session
from pmuctl.testing import SteppedClock
from pmuctl_hwmon import discover
from support.cli import json_lines, pmuctl
from support.data import write_tree


class Sysfs:
    """A sysfs whose chips are laid out as the kernel does it."""

    def __init__(self, root):
        self.root = root
        self.clock = SteppedClock()
        self.cleanup = ExitStack()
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

    def catalog(self):
        host = Host(sys=self.root, clock=self.clock)
        return self.cleanup.enter_context(Catalog(host, plugins={"hwmon": pmuctl_hwmon}))

    def watch(self, *names, unasked=False):
        """Starts counting. Each call of the result ends an interval, and gives its rows."""
        catalog = self.catalog()
        events = [attrs.evolve(event, unasked=unasked) for event in catalog.resolve(*names)]
        if unasked:
            events = [attrs.evolve(event, every=event.unasked_every) for event in events]
        session = self.cleanup.enter_context(Session(*events, catalog=catalog))

        def interval(seconds=1):
            self.clock.advance(seconds)
            return session.read().all()

        return interval

    def run(self, *arguments, env=None, **options):
        return pmuctl(*arguments, env={"SYSFS_PATH": self.root} | (env or {}), **options)

    def read(self, *events):
        return json_lines(self.run("read", "-j", *(events or ["--plugin", "hwmon"])).stdout)

    def explain(self, *events):
        done = self.run("explain", "-j", *events)
        assert done.returncode == 0, done.stderr
        return json_lines(done.stdout)


@pytest.fixture
def sysfs(tmp_path):
    tree = Sysfs(tmp_path / "sys")
    with tree.cleanup:
        yield tree


@pytest.fixture(scope="session")
def sysfs_type():
    """For property tests, which need a new tree for each example."""
    return Sysfs
