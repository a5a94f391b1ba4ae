"""Trees that broke other tools, and node_exporter's, read through the command line."""

import json
import subprocess

import pytest

from support.cli import json_lines, pmuctl
from support.data import CASES, PUBLIC, needs_public_cases, write_tree

TREES = json.loads((CASES / "hwmon-trees.json").read_text())


def every_sensor(root):
    """The row of each (hwmonN, sensor) that `read` shows."""
    rows = json_lines(pmuctl("--root", root, "read", "-j", "--plugin", "hwmon").stdout)
    encodings = json_lines(pmuctl("--root", root, "explain", "-j", "hwmon*/*/").stdout)
    chips = {event["pmu"]: f"hwmon{event['type'] - 0xFFFF0000}" for event in encodings}
    sensors = {(chips[row["pmu"]], row["event"]): row for row in rows}
    assert len(sensors) == len(rows)
    return sensors


def check_values(sensors, expected):
    for want in expected:
        row = sensors[want["chip"], want["sensor"]]
        assert row["value"] == pytest.approx(want["value"], rel=1e-9), want
        assert row["unit"] == ("'C" if want["unit"] == "C" else want["unit"])


@pytest.mark.parametrize("case", TREES, ids=lambda case: case["name"])
def test_reported_tree(case, tmp_path):
    write_tree(tmp_path / "sys", case["files"])
    sensors = every_sensor(tmp_path)

    assert set(sensors) == {(s["chip"], s["sensor"]) for s in case["expect"] + case["unreadable"]}
    check_values(sensors, case["expect"])
    for broken in case["unreadable"]:
        row = sensors[broken["chip"], broken["sensor"]]
        assert row["value"] is None
        assert row["raw"] is None
        assert row["reason"]


@needs_public_cases
def test_node_exporters_tree(tmp_path):
    subprocess.run(["tar", "xzf", PUBLIC / "node_exporter-sys.tar.gz", "-C", tmp_path], check=True)
    expected = json.loads((PUBLIC / "expected.json").read_text())["hwmon"]
    sensors = every_sensor(tmp_path)

    check_values(sensors, expected)
    # Its expected values leave these two kinds out.
    compared = {key for key in sensors if not key[1].startswith(("pwm", "intrusion"))}
    assert compared == {(want["chip"], want["sensor"]) for want in expected}
    assert sensors["hwmon0", "temp1"]["pmu"] == "hwmon_coretemp_0"
    assert sensors["hwmon1", "temp1"]["pmu"] == "hwmon_coretemp_1"
    assert sensors["hwmon2", "fan2"]["pmu"] == "hwmon_applesmc"

    labelled = [want for want in expected if want["label"]]
    names = [
        f"{w['chip']}/{w['sensor'].rstrip('0123456789')}_{w['label'].replace(' ', '_')}/"
        for w in labelled
    ]
    rows = json_lines(pmuctl("--root", tmp_path, "read", "-j", *dict.fromkeys(names)).stdout)
    assert [row["value"] for row in rows] == pytest.approx([want["value"] for want in labelled])
