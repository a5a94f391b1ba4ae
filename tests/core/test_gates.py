"""`--assert` and `diff`'s limits pass only on evidence."""

import json
import sys

import pytest

from support import scripted
from support.boxes import NO_PLUGINS
from support.cli import json_lines, pmuctl
from support.recordings import row, write

NARROWING = """
from pmuctl import Capability, Event, Narrowed, Opened, Pmu, Scope, hookimpl

@hookimpl
def discover():
    able = {Capability.NO_EXCLUDE: False}
    return [Pmu("narrow", scope=Scope.EACH, may_block=False, capabilities=able)]

@hookimpl
def list_events():
    return [Event("hops"), Event("clock")]

@hookimpl(specname="open")
def open_batch(events):
    def outcome(event):
        return Narrowed("u", "it is forbidden", "ask", counts_all=event.name == "clock")

    return Opened(None, [None if "u" in each.modifiers else outcome(each) for each in events])

@hookimpl
def read(events):
    return [0] * len(events)
"""
HEAT = [row("heat", kind="gauge"), row("n")]


def offline(*arguments):
    return pmuctl(*arguments, env=NO_PLUGINS)


@pytest.fixture
def narrow(boxes):
    boxes["narrow.py"] = NARROWING
    return lambda *options: boxes.run(
        "stat", "--plugin-file", boxes.root / "narrow.py", *options, "true"
    )


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--assert", "hops == 0"], 3),
        (["-e", "hops", "--assert", "hops == 0"], 3),
        (["-M", "twice=2 * hops", "--assert", "twice == 0"], 3),
        (["--assert", "hops:u == 0"], 0),
        (["--all-user", "--assert", "hops == 0"], 0),
        (["--assert", "clock == 0"], 0),
    ],
)
def test_a_rule_fails_on_what_was_narrowed_unasked(narrow, options, status):
    done = narrow(*options)
    assert done.returncode == status
    assert ("name hops:u): it is forbidden; ask" in done.stderr) == bool(status)


def test_narrowing_is_in_every_format_and_in_the_recording(narrow, tmp_path):
    file = tmp_path / "run.jsonl"
    (shown,) = json_lines(narrow("-j", "-M", "twice=2 * hops", "--record", file).stderr)
    assert shown["state"] == shown["metric-state"] == "narrowed"
    assert "twice: narrowed" in narrow("-x,", "--metric-only", "-M", "twice=2 * hops").stderr
    assert offline("report", file, "--assert", "hops == 0").returncode == 3
    for name, status in ("hops", 3), ("twice", 3), ("hops:u", 0):
        assert offline("diff", file, file, "--max-increase", f"{name}=5%").returncode == status


@pytest.mark.parametrize("rule", ["heat < 75", "heat < 75 & n >= 0", "heat + n < 80", "hot < 150"])
def test_a_gauge_must_hold_at_every_reading(tmp_path, rule):
    for peak, status in (90, 3), (60, 0):
        file = write(tmp_path / "r", HEAT, [[[40, 1], [peak, 1], [40, 1]]], interval=1)
        done = offline("report", file, "-M", "hot=2 * heat", "--assert", rule)
        assert done.returncode == status
        assert ("at 2.000 s" in done.stderr) == bool(status)


@pytest.mark.parametrize("name", ["heat", "hot"])
@pytest.mark.parametrize(
    ("middle", "flag", "words"),
    [
        (90, "increase", "the peak of"),
        (10, "decrease", "the trough of"),
        (None, "increase", "a reading was missed"),
        (90, "decrease", ""),
        (10, "increase", ""),
    ],
)
def test_a_limit_judges_a_gauges_peak_or_trough(tmp_path, name, middle, flag, words):
    files = [
        write(tmp_path / file, HEAT, [[[40, 1], [level, 1], [40, 1]]], interval=1)
        for file, level in (("a", 40), ("b", middle))
    ]
    done = offline("diff", *files, "-M", "hot=2 * heat", f"--max-{flag}", f"{name}=5")
    assert done.returncode == 3 * bool(words) and words in done.stderr


@pytest.mark.parametrize("statuses", [(1, 1), (0, 1), (1, 0)])
def test_no_gate_passes_on_runs_that_failed(tmp_path, statuses):
    files = [
        write(tmp_path / f"{n}", [row("n")], [[[5]]], status=s) for n, s in enumerate(statuses)
    ]
    done = offline("diff", *files, "--max-increase", "n=50%")
    assert done.returncode == 3 and "exited with 1" in done.stderr
    unlimited = offline("diff", *files)
    assert unlimited.returncode == 0 and "the command failed" in unlimited.stderr
    assert offline("report", files[1], "--assert", "n == 5").returncode == 3 * statuses[1]


def test_a_command_that_we_timed_out_has_not_failed(boxes, tmp_path):
    options = "-e", "written", "--timeout", 50, "--record", tmp_path / "r"
    boxes.run("stat", *options, "sleep", "60")
    assert offline("report", tmp_path / "r", "--assert", "written == 0").returncode == 0


@pytest.mark.parametrize(
    ("rule", "written", "status"),
    [
        ("stored / written < 3", 1, 3),
        ("stored / written < 3", 1000, 0),
        ("stored / written < 2.001", 1000, 3),
        ("written < 1e9 * duration_time", 1, 0),
        ("written > 1 * duration_time", 1, 3),
        ("d_ratio(stored, box_a@alarms@) < 1", 1, 0),
        ("written <= 1000 & stored == 2000", 1, 0),
    ],
)
def test_a_ratio_must_hold_whatever_its_steps_hide(boxes, rule, written, status):
    work = boxes.setting(a_written=100 + written, a_stored=100 + 2 * written)
    rule = rule.replace("written", "box_a@written@").replace("stored", "box_a@stored@")
    done = boxes.run("stat", "--assert", rule, *work)
    assert done.returncode == status
    assert ("too coarse to decide" in done.stderr) == bool(status)


def test_a_coarse_ratio_says_by_how_much(boxes):
    work = boxes.setting(a_written=104, a_stored=108)
    done = boxes.run("stat", "-j", "-M", "mine=box_a@stored@ / box_a@written@", *work)
    (mine,) = (each for each in json_lines(done.stderr) if "metric-value" in each)
    assert (float(mine["metric-value"]), float(mine["uncertainty"])) == (2, 1)  # at worst 9 / 3
    assert "uncertain by 50%" in mine["reason"]


@pytest.fixture
def disks(boxes):
    """SER-A and SER-B are drives with boxes, and sda is one without."""
    for name, serial in ("nvme0n1", "SER-A"), ("nvme1n1", "SER-B"), ("sda", "PLAIN"):
        boxes[f"sys/devices/{name}/device/serial"] = serial
        boxes.link(f"sys/block/{name}", f"sys/devices/{name}")
        boxes.link(f"sys/class/block/{name}", f"sys/devices/{name}")
    return boxes


@pytest.mark.parametrize("rule", ["written == 0", "box_written == 0", "heat < 100"])
def test_a_rule_fails_for_a_named_drive_that_lacks_its_event(disks, tmp_path, rule):
    options = "--device", "SER-A", "--assert", rule
    assert disks.run("stat", *options, "--device", "SER-B", "true").returncode == 0
    done = disks.run("stat", *options, "--device", "PLAIN", "--record", tmp_path / "r", "true")
    assert done.returncode == 3 and "failed on PLAIN: no data" in done.stderr
    assert offline("report", tmp_path / "r", "--assert", rule).returncode == 3


def test_a_limit_fails_for_a_named_drive_that_lacks_its_event(disks, tmp_path):
    file = tmp_path / "r"
    disks.run(
        "stat", "--device", "SER-A", "--device", "PLAIN", "-e", "written", "--record", file, "true"
    )
    done = offline("diff", file, file, "--max-increase", "written=5%")
    assert done.returncode == 3 and "PLAIN has no written" in done.stderr


def test_a_late_value_does_not_hide_a_last_read_that_failed(boxes):
    boxes["sys/script.json"] = json.dumps({"n": {"rate": 1000, "late": {2: 0.15, 3: 3, 4: 3}}})
    options = "--plugin-file", scripted.__file__, "--read-timeout", 0.3, "-I", 100, "--summary"
    done = boxes.run("stat", *options, "-j", "--assert", "n >= 0", "-e", "n", "sleep", "0.55")
    total = json_lines(done.stderr)[-1]
    assert done.returncode == 3 and (total.get("state") == "partial" or total["reason"])


def test_an_interrupted_run_is_left_out_of_the_mean(boxes, tmp_path):
    script = f"""if True:
        import os, pathlib, signal, time
        file = pathlib.Path({str(boxes.file("a/written"))!r})
        if (count := int(file.read_text())) == 120:
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(60)
        file.write_text(str(count + 10))
    """
    file = tmp_path / "r"
    options = "-r", 5, "-x,", "-e", "box_a/written/", "--record", file
    done = boxes.run("stat", *options, sys.executable, "-c", script)
    assert done.returncode == 143
    assert done.stderr.startswith("10000,") and "left out 1 of 3 runs" in done.stderr
    again = offline("report", file, "-x,", "--assert", "written > 0")
    assert again.stdout.startswith("10000,") and again.returncode == 3
    assert json_lines(offline("diff", file, file, "-j").stdout)[0]["before"] == 10_000


def test_an_interrupted_run_passes_no_gate_though_its_command_exits_with_0(boxes, tmp_path):
    script, file = "trap 'exit 0' TERM; kill $PPID; while :; do sleep .05; done", tmp_path / "r"
    done = boxes.run("stat", "--assert", "written == 0", "--record", file, "sh", "-c", script)
    assert done.returncode == 3 and "interrupted" in done.stderr and "partial" not in done.stderr
    assert offline("diff", file, file, "--max-increase", "written=5%").returncode == 3


def test_a_run_that_we_ended_is_not_held_against_a_whole_one(boxes, tmp_path):
    for name, options in ("a", ["true"]), ("b", ["--interval-count", 1, "sleep", "60"]):
        boxes.run("stat", "-I", 50, "-e", "written", "--record", tmp_path / name, *options)
    done = offline("diff", tmp_path / "a", tmp_path / "b", "--max-increase", "written=5%")
    assert done.returncode == 3 and "--interval-count ended some" in done.stderr


def test_device_is_not_ignored_on_a_recording(disks, tmp_path):
    file = write(tmp_path / "r", HEAT, [[[40, 1]]])
    done = disks.run("report", file, "--device", "PLAIN", "--assert", "heat < 70")
    assert done.returncode == 2 and "cannot change what was recorded" in done.stderr


def test_a_clock_is_compared_with_or_without_privileges(tmp_path):
    rows = [row("clock", keys=["clock"]), row("clock", keys=["clock"]) | {"name": "clock:u"}]
    files = [write(tmp_path / str(n), [each], [[[5]]]) for n, each in enumerate(rows)]
    assert offline("diff", *files, "--max-increase", "clock=5%").returncode == 0
