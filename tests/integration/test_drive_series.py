"""The exporter's series that join a drive's PMUs, to each other and to node_exporter's."""

import json
import re
import shutil
import subprocess

import pytest

from support.cli import pmuctl
from support.data import REPOSITORY, write_tree

pytest.importorskip("prometheus_client")
from support.exporter import samples

PCI = "sys/devices/pci0000:00/0000:00:0{}.0/nvme/nvme{}"


def add_controller(root, number, serial, subsystem):
    folder = root / PCI.format(number, number)
    disk, chip = f"nvme{number}n1", f"hwmon{number}"
    files = {"serial": serial, "subsysnqn": subsystem, "cntlid": str(number), "state": "live"}
    files |= {f"{disk}/stat": "1 0 8 1 1 0 8 1 0 2 2", f"{disk}/size": "100", f"{disk}/nsid": "1"}
    write_tree(folder, files | {f"{chip}/name": "nvme", f"{chip}/temp1_input": "30000"})
    for link, target in {
        root / f"sys/class/nvme/nvme{number}": folder,
        root / f"sys/block/{disk}": folder / disk,
        root / f"sys/class/hwmon/{chip}": folder / chip,
        folder / disk / "device": folder,
        folder / chip / "device": folder,
    }.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def test_each_pmu_names_its_drive_and_a_drives_ports_count_once(tmp_path):
    drives = ("DUAL", "nqn.a"), ("DUAL", "nqn.a"), ("CHEAP", "nqn.b"), ("CHEAP", "nqn.c")
    for number, drive in enumerate(drives):
        add_controller(tmp_path, number, *drive)
    page = samples(pmuctl("export", "--root", tmp_path, "--textfile", "-").stdout)

    def by_pmu(name):
        return {(s.labels["plugin"], s.labels["device"]): s for s in page if s.name == name}

    primary = by_pmu("pmuctl_drive_primary")
    found = {
        each.labels["node_name"]: (each.labels["drive"], primary[key].value)
        for key, each in by_pmu("pmuctl_drive_info").items()
    }
    for name in "nvme{}", "nvme_nvme{}", "nvme{}n1":
        assert [found[name.format(number)] for number in range(4)] == [
            ("DUAL", 1),
            ("DUAL", name.endswith("n1")),
            ("CHEAP nqn.b", 1),
            ("CHEAP nqn.c", 1),
        ]
    assert set(primary) == set(by_pmu("pmuctl_up"))


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus")
def test_the_manuals_queries(tmp_path):
    for number in 0, 1:
        add_controller(tmp_path, number, "DUAL", "nqn.a")
    page = pmuctl("export", "--root", tmp_path, "--textfile", "-").stdout
    assert subprocess.run(["promtool", "check", "metrics"], input=page, text=True).returncode == 0
    lines = [line.rpartition(" ") for line in page.splitlines()]
    steady = {name: f"{value}x9" for name, _, value in lines if name.startswith("pmuctl_drive_")}
    rising = [name for name, _, _ in lines if name.startswith("pmuctl_block_disk_write_bytes")]
    rising += [
        name.replace("pmuctl_up", "pmuctl_nvme_smart_data_units_written_bytes_total")
        for name, _, _ in lines
        if name.startswith("pmuctl_up") and 'plugin="nvme"' in name
    ]
    rising.append('node_disk_io_time_seconds_total{device="nvme1n1"}')
    manual = (REPOSITORY / "docs/watching.md").read_text()
    queries = re.search(r"```promql\n(.*?)```", manual, re.DOTALL)[1].split("\n\n")
    answers = ("{}", 1), ('{drive="DUAL"}', 2), ('{device="nvme1n1",drive="DUAL"}', 1)
    series = steady | dict.fromkeys(rising, "0+60x9")
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": "9m", "exp_samples": [{"labels": labels, "value": value}]}
            for query, (labels, value) in zip(queries, answers, strict=True)
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
