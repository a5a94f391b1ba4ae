"""Disks on a made-up machine."""

import pytest

from pmuctl import Catalog, Session
from pmuctl.testing import Tree, assert_conforms, check_plugin

IDLE = " ".join(["0"] * 17)
# Each field differs from the others.
BUSY = "10 1 2000 40 20 2 4000 300 3 500 9 30 4 6000 8 7 6"
PCI = "sys/devices/pci0000:00"
SUBSYSTEM = "sys/devices/virtual/nvme-subsystem/nvme-subsys3"


class Machine(Tree):
    def add(self, name, device=None, about=None, **files):
        """A disk below `device`, which gets the files in `about`; without one, a virtual disk."""
        folder = f"{device or 'sys/devices/virtual'}/block/{name}"
        files = {"size": 2048, "stat": IDLE, "queue__iostats": 1} | files
        self.update({f"{folder}/{file.replace('__', '/')}": text for file, text in files.items()})
        self.update({f"{device}/{file}": text for file, text in (about or {}).items()})
        if device:
            self.link(f"{folder}/device", device)
        self.link(f"sys/block/{name}", folder)

    def add_nvme(self, name, serial):
        about = {"serial": f"{serial:20}\n", "model": "Fast Disk  \n"}
        self.add(name, f"{PCI}/{serial}/nvme/{name[:5]}", about, nsid=1, mq__0=0)

    def disks(self, **options):
        with Catalog(self.host, **options) as catalog:
            return {pmu.name: pmu for pmu in catalog.pmus("block") if pmu.sysfs_path}

    def measure(self, changes, *events, metrics=()):
        """The block rows of two seconds in which the disks' statistics become `changes`."""
        with self.catalog() as catalog, Session(*events, metrics=metrics, catalog=catalog) as run:
            self.update({f"sys/block/{disk}/stat": row for disk, row in changes.items()})
            self.clock.advance(2)
            return [count for count in run.read().all() if count.pmu.startswith("block")]


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.add_nvme("nvme0n1", "FAST1")
    return machine


def values(rows):
    return {row.event: row.value for row in rows}


def test_keeps_the_contract(machine, tmp_path):
    machine.add("dm-0", dm__name="vg-root")
    machine.add("cciss!c0d0", f"{PCI}/raid")
    assert_conforms("block", host=machine.host)
    assert check_plugin("block", host=Tree(tmp_path / "none").host) == []


def test_every_event_and_rate(machine):
    assert values(machine.measure({"nvme0n1": BUSY}, "disk_*", metrics=["disk"])) == {
        "disk_read_bytes": 1_024_000,
        "disk_write_bytes": 2_048_000,
        "disk_discard_bytes": 3_072_000,
        "disk_reads": 10,
        "disk_writes": 20,
        "disk_discards": 30,
        "disk_flushes": 7,
        "disk_busy_time": 500,
        "disk_read_time": 40,
        "disk_write_time": 300,
        "disk_in_flight": 3,
        "disk_read_rate": 512_000,
        "disk_write_rate": 1_024_000,
        "disk_iops": 15,
        "disk_read_latency": 0.004,
        "disk_write_latency": 0.015,
        "disk_utilization": 25,
    }


def test_the_overview_has_only_disks_where_the_bytes_end(machine):
    stacked = [f"{kind}{n}" for kind in ("loop", "ram", "zram", "dm-", "md") for n in range(20)]
    for name in stacked:
        machine.add(name)
    machine.add("sr0", f"{PCI}/empty-drive", size=0)
    rows = machine.measure(dict.fromkeys([*stacked, "nvme0n1"], BUSY), metrics=["overview"])
    assert {row.name: row.value for row in rows} == {
        "block_nvme0n1/disk_read/": 1_024_000,
        "block_nvme0n1/disk_written/": 2_048_000,
    }
    with machine.catalog() as catalog:
        offers = catalog.offers(catalog.pmus("block"))
    headlined = {pmu.name for pmu, items in offers.items() for item in items if item.headline}
    assert headlined == {"block_nvme0n1"}
    assert values(machine.measure({"dm-3": BUSY.replace("10", "15", 1)}, "dm-3/disk_reads/")) == {
        "disk_reads": 5
    }


@pytest.mark.parametrize(("whole_counts", "kept"), [(1, ["3n1"]), (0, ["3c3n1", "3c4n1"])])
def test_nvme_multipath_is_counted_on_one_side(machine, whole_counts, kept):
    machine.add("nvme3n1", SUBSYSTEM, {"serial": "DUAL"}, queue__iostats=whole_counts)
    for controller in (3, 4):
        machine.add(f"nvme3c{controller}n1", f"{PCI}/{controller}", {"serial": "DUAL"}, hidden=1)
    disks = machine.disks()
    assert list(disks) == ["block_nvme0n1", *(f"block_nvme{name}" for name in kept)]
    assert len({pmu.identity for pmu in disks.values()}) == len(disks)


def test_labels_and_the_choice_of_a_drive(machine):
    machine.add("sda", f"{PCI}/ata1", {"vpd_pg80": b"\0\x80\0\x08 WD-12\0", "model": "WDC  \n"})
    machine.add("vda", f"{PCI}/virtio1", serial="cloud-7")
    machine["dev/vda"] = ""
    machine.link("dev/disk/by-id/virtio-cloud-7", "dev/vda")
    machine.add("dm-0", dm__name="vg-root")
    assert {name: pmu.labels for name, pmu in machine.disks().items()} == {
        "block_dm-0": {"name": "vg-root"},
        "block_nvme0n1": {"model": "Fast Disk", "serial": "FAST1"},
        "block_sda": {"model": "WDC", "serial": "WD-12"},
        "block_vda": {"serial": "cloud-7"},
    }
    assert list(machine.disks(devices=["WD-12", "cloud-7"])) == ["block_sda", "block_vda"]


def test_an_old_kernel_lacks_the_newer_fields(machine):
    machine["sys/block/nvme0n1/stat"] = IDLE[:21]
    row = " ".join(BUSY.split()[:11])
    reads, flushes = machine.measure({"nvme0n1": row}, "disk_reads", "disk_flushes")
    assert (reads.value, flushes.value, flushes.unsupported) == (10, None, True)


@pytest.mark.parametrize("row", ["", "1 2 3", IDLE.replace("0", "x")])
def test_a_garbled_row_is_no_number(machine, row):
    assert values(machine.measure({"nvme0n1": row}, "disk_reads")) == {"disk_reads": None}


def test_statistics_that_are_switched_off_are_not_zero(machine):
    machine.update({"sys/block/nvme0n1/queue/iostats": 0, "sys/block/nvme0n1/stat": BUSY})
    machine.add("ram0", queue__iostats=0)
    machine.add("zram0", queue__iostats=0, stat=BUSY)
    drive, ram, zram = machine.measure({}, "disk_reads")
    assert (drive.value, ram.value, zram.value) == (None, None, 0)
    assert "echo 1 | sudo tee" in drive.reason


def test_a_drive_that_returns_under_another_name_is_found_by_serial(machine):
    with machine.catalog() as catalog, Session("disk_reads", catalog=catalog) as session:

        def reads():
            machine.clock.advance(1)
            return session.read()["disk_reads"].value

        del machine["sys/block/nvme0n1"]
        machine.add_nvme("nvme0n1", "OTHER")
        machine["sys/block/nvme0n1/stat"] = BUSY.replace("10", "999", 1)
        assert [reads(), reads()] == [None, None]
        machine.add_nvme("nvme1n1", "FAST1")
        reads()
        machine["sys/block/nvme1n1/stat"] = BUSY
        assert reads() == 10


def test_without_disks_an_event_is_absent_not_unknown(tmp_path):
    with Tree(tmp_path).catalog() as catalog:
        [event] = catalog.resolve("disk_write_bytes")
    assert "no disk" in event.missing.reason
