"""Sensors as a user names, lists and counts them."""

import json
import os
import resource
import subprocess
import sys
from fnmatch import fnmatchcase
from importlib.metadata import distribution

import pytest

from pmuctl import Host
from pmuctl.testing import assert_conforms
from pmuctl_hwmon import list_events
from support.cli import counts, json_lines

# file, raw, event, config, value, unit
KINDS = [
    ("cpu0_vid", 1250, "cpu0", 0x10000, 1.25, "V"),
    ("curr1_average", -1500, "curr1", 0x20001, -1.5, "A"),
    ("energy1_input", 2_500_000, "energy1", 0x30001, 2.5, "J"),
    ("fan12_input", 900, "fan12", 0x4000C, 900, "rpm"),
    ("humidity1_input", 45500, "humidity1", 0x50001, 45.5, "%"),
    ("in0_input", 3312, "in0", 0x60000, 3.312, "V"),
    ("intrusion0_alarm", 1, "intrusion0", 0x70000, 1, ""),
    ("power1_average", 33_154_000, "power1", 0x80001, 33.154, "W"),
    ("pwm1", 255, "pwm1", 0x90001, 100, "%"),
    ("temp1_input", -5000, "temp1", 0xA0001, -5, "'C"),
    ("freq1_input", 214_000_000, "freq1", 0xB0001, 214_000_000, "Hz"),
]


def test_keeps_the_contract(sysfs):
    sysfs.add(0, "board", **{file: raw for file, raw, *_ in KINDS}, temp1_label="CPU (die)")
    sysfs.add(1, "xe", "pci0/gpu", energy1_input=5, energy1_label="card")
    sysfs.add_drive(2, "A", controller=0, slot=1)
    sysfs.add_drive(3, "B", controller=1, slot=2)
    assert_conforms("hwmon", host=Host(sys=sysfs.root))


def test_every_kind_by_its_bare_name(sysfs):
    noise = {"pwm1_enable": 2, "temp01_input": 1, "temp70000_input": 1, "in0_average": 1}
    sysfs.add(7, "board", **{file: raw for file, raw, *_ in KINDS}, **noise)
    names = [kind[2] for kind in KINDS]
    assert [row["event"] for row in sysfs.read()] == names
    rows = zip(KINDS, sysfs.read(*names), sysfs.explain(*names), strict=True)
    for (_, raw, name, config, value, unit), row, encoding in rows:
        assert (row["raw"], row["value"], row["unit"]) == (raw, pytest.approx(value), unit)
        assert row["kind"] == ("counter" if name == "energy1" else "gauge")
        assert (encoding["type"], encoding["config"]) == (0xFFFF0007, config)


@pytest.mark.parametrize(
    "text",
    [
        "temp2",
        "temp_core_0",
        "TEMP_Core_0",
        "hwmon_k10_temp/temp2/",
        "hwmon1/temp_core_0/",
        "hwmon_k10_temp/event=temp2/",
        "hwmon_k10_temp/config=0xa0002/",
        "hwmon*/temp_core*/",
    ],
)
def test_spellings(sysfs, text):
    sysfs.add(1, "K10 temp", temp1_input=1000, temp2_input=42000, temp2_label="Core 0")
    sysfs.add(10, "other", temp1_input=2000)
    assert [row["value"] for row in sysfs.read(text)] == [42]


@pytest.mark.parametrize(
    ("label", "name"),
    [
        (b"+3.3V", "in_+3.3v"),
        (b"VDD: a,b/c-d", "in_vdd__a_b_c-d"),
        (b"CPU (x) {y} [z]='*'", "in_cpu__x___y___z_____"),
        (b"Left side  ", "in_left_side"),
        (b"Left side  ", "in_left_side__"),
        (b"\xff\x1b[2Jv\xc3\xa9", "in____2jv_"),
    ],
)
def test_any_label_can_be_typed(sysfs, label, name):
    (sysfs.add(0, "chip", in0_input=1000) / "in0_label").write_bytes(label + b"\n")
    assert [row["value"] for row in sysfs.read(name, f"hwmon_chip/{name}/")] == [1, 1]
    assert "\x1b" not in sysfs.run("list", "--plugin", "hwmon").stdout


def test_shared_names_and_labels_give_a_row_each(sysfs):
    twice = {"temp1_label": "Ambient", "temp2_label": "Ambient"}
    sysfs.add(0, "smm", "platform/smm.0", temp1_input=30000, temp2_input=36000, **twice)
    sysfs.add(1, "smm", "platform/smm.1", temp1_input=50000)
    done = sysfs.run("stat", "-j", "-e", "temp_ambient", "true")
    assert counts(done.stderr) == {"hwmon_smm_0/temp1/": 30, "hwmon_smm_0/temp2/": 36}
    done = sysfs.run("stat", "-j", "-e", "hwmon_smm/temp1/", "true")
    assert counts(done.stderr) == {"hwmon_smm_0/temp1/": 30, "hwmon_smm_1/temp1/": 50}


def test_energy_is_a_change_and_temperature_the_last_reading(sysfs):
    chip = sysfs.add(0, "xe", energy1_input=91_000_000, temp1_input=40000)
    work = f"echo 93500000 >{chip}/energy1_input; echo -7000 >{chip}/temp1_input"
    events = "hwmon_xe/energy1,name=used/,hwmon_xe/temp1/"
    done = sysfs.run("stat", "-j", "-e", events, "sh", "-c", work)
    assert counts(done.stderr) == {"used": 2.5, "hwmon_xe/temp1/": -7}


def test_a_cards_energy_joins_the_group_once(sysfs):
    card = sysfs.add(0, "xe", "pci0/gpu", energy1_input=1_000_000, energy2_input=0)
    tile = sysfs.add(1, "i915_gt0", "pci0/other", energy1_input=0)
    work = f"echo 4000000 | tee {card}/energy?_input {tile}/energy1_input; sleep 0.1"
    done = sysfs.run("stat", "-j", "-M", "energy", "sh", "-c", work)
    rows = {row["event"]: row for row in json_lines(done.stderr) if row["pmu"].startswith("hwmon")}
    assert set(rows) == {f"hwmon_xe/{name}/" for name in ("energy1", "gpu_energy", "gpu_power")}
    assert float(rows["hwmon_xe/gpu_energy/"]["metric-value"]) == 3
    assert 0 < float(rows["hwmon_xe/gpu_power/"]["metric-value"]) <= 30


@pytest.mark.parametrize(
    ("driver", "sensors", "headlines"),
    [
        ("coretemp", "temp10 temp2 in0", ["temp2"]),
        ("amdgpu", "temp1 temp2 fan1 power1 energy1 freq1", ["fan1", "power1", "temp1"]),
        ("meter", "energy1 energy2", ["energy1"]),
        ("drivetemp", "temp1", []),
    ],
)
def test_headlines_are_a_few_that_are_harmless_to_watch(sysfs, driver, sensors, headlines):
    sysfs.add(0, driver, **{f"{sensor}_input": 1 for sensor in sensors.split()})
    listed = list_events(sysfs.pmus()[0], metrics_only=False)
    assert [event.name for event in listed if event.headline] == headlines


def test_energy_that_falls_is_not_counted(sysfs):
    chip = sysfs.add(0, "xe", energy1_input=91_000_000)
    work = f"echo 5 >{chip}/energy1_input"
    done = sysfs.run("stat", "-j", "-e", "hwmon_xe/energy1/", "sh", "-c", work)
    assert counts(done.stderr) == {"hwmon_xe/energy1/": "<not counted>"}


def test_a_drive_that_returns_under_another_number_is_found_by_serial(sysfs, tmp_path):
    sysfs.add_drive(0, "A", controller=0, slot=1, temp1_input=10000)
    later = sysfs.add_drive(1, "B", controller=1, slot=2, temp1_input=99000)
    back = sysfs.add_drive(2, "A", controller=2, slot=3, temp1_input=20000)
    links, log = sysfs.root / "class/hwmon", tmp_path / "log"
    for number in (1, 2):
        (links / f"hwmon{number}").unlink()
    work = f"""
        await() {{ until grep -q "$1" {log}; do sleep 0.02; done; }}
        await '"10.0'; rm {links}/hwmon0; ln -s {later} {links}/hwmon0
        await 'not counted'; sleep 0.1; ln -s {back} {links}/hwmon2
        await '"20.0'
    """
    sysfs.run("stat", "-j", "-I", 20, "-o", log, "-e", "temp1", "sh", "-c", work, timeout=20)
    values = [row["counter-value"] for row in json_lines(log.read_text())]
    assert list(dict.fromkeys(values)) == ["10.000000", "<not counted>", "20.000000"]


def test_list_opens_no_value_or_limit(sysfs):
    chip = sysfs.add(0, "chip", temp1_input=1, temp1_max=2, temp1_label="Edge")
    watch = f"""if True:
        import runpy, sys
        sys.addaudithook(
            lambda what, about: what == "open" and "temp1_" in str(about[0])
            and print(about[0], file=sys.__stderr__)
        )
        sys.argv[1:] = ["--root", {str(sysfs.root.parent)!r}, "list", "-j", "--plugin", "hwmon"]
        runpy.run_module("pmuctl", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", watch], capture_output=True, text=True)
    [listed] = json.loads(done.stdout)
    assert (listed["EventName"], listed["EventAlias"]) == ("temp1", "temp_edge")
    assert {os.path.realpath(path) for path in done.stderr.split()} == {f"{chip}/temp1_label"}


@pytest.mark.parametrize(
    "text",
    ["temp7", "fan_cpu", "in0", "hwmon/energy2/", "hwmon_lm75/temp1/", "hwmon/config=0xa0009/"],
)
def test_without_chips_a_sensor_is_absent_not_unknown(sysfs, text):
    [row] = sysfs.read(text)
    assert row["value"] is None
    assert "no sensor chip" in row["reason"]


@pytest.mark.parametrize("text", ["temp", "temp1x", "temp_", "temp70000", "hwmon/config=0xff0001/"])
def test_without_chips_a_malformed_name_is_still_an_error(sysfs, text):
    assert sysfs.run("explain", text).returncode == 2


def test_a_thousand_sensors_within_the_usual_limit_on_files(sysfs):
    for chip in range(50):
        files = {f"temp{n}_input": chip * 1000 + n for n in range(1, 21)}
        files |= {f"temp{n}_fault": 0 for n in range(1, 21)}
        sysfs.add(chip, "many", f"platform/many.{chip}", **files)
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip("the hard limit on open files is too low")
    done = sysfs.run(
        "read",
        "-j",
        "temp*",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard)),
    )
    assert {(row["pmu"], row["event"]): row["raw"] for row in json_lines(done.stdout)} == {
        (f"hwmon_many_{chip}", f"temp{n}"): chip * 1000 + n
        for chip in range(50)
        for n in range(1, 21)
    }


@pytest.mark.parametrize(
    "name", ["instructions", "cpu-clock", "cpu_cycles", "inst_retired.any", "power/energy-pkg/"]
)
def test_other_events_do_not_load_the_plugin(name):
    declared = distribution("pmuctl-hwmon").entry_points.select(group="pmuctl.names").names
    assert all(any(fnmatchcase(kind[2], glob) for glob in declared) for kind in KINDS)
    assert not any(fnmatchcase(name, glob) for glob in declared)
