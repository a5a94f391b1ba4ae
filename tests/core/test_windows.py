"""Counting that is switched on and off, or held up by a slow device."""

import json
import os

import pytest

from support import scripted
from support.cli import counts, json_lines

PHASES = "exec 3>ctl 4<ack; for i in $(seq 12); do for order in enable disable; do {}; done; done"
ORDER = "echo $order >&3; read answer <&4; sleep 0.01"


@pytest.fixture
def stat(boxes, tmp_path):
    def run(script, *options):
        boxes["sys/script.json"] = json.dumps(script)
        return boxes.run("stat", "--plugin-file", scripted.__file__, "-j", *options, cwd=tmp_path)

    return run


@pytest.fixture
def in_phases(stat, tmp_path):
    for name in "ctl", "ack":
        os.mkfifo(tmp_path / name)
    control = "-D", -1, "--control", "fifo:ctl,ack", "sh", "-c", PHASES.format(ORDER)
    return lambda script, *options: stat(script, *options, *control)


@pytest.mark.parametrize("options", [[], ["-I", 70, "--summary"]])
def test_a_gauge_is_not_added_up_over_stretches(in_phases, options):
    rows = json_lines(
        in_phases({"depth": {"rate": 0, "level": 42}}, "-e", "depth", *options).stderr
    )
    assert {row["counter-value"] for row in rows} - {"<not counted>"} == {"42.000000"}
    assert rows[-1].get("max", 42) == 42


@pytest.mark.parametrize("options", [[], ["-I", 70, "--summary"]])
@pytest.mark.parametrize("flaw", [{"step": 10_000}, {"late": {6: 0.5, 8: 0.5}}, {"before": 0.01}])
def test_each_stretch_adds_its_own_doubt(in_phases, boxes, tmp_path, options, flaw):
    options = [*options, "-M", "rate=n / duration_time", "--record", "r"]
    total = json_lines(in_phases({"n": {"rate": 10**6, **flaw}}, *options).stderr)[-1]
    assert abs(float(total["metric-value"]) - 1e6) <= float(total["uncertainty"]) + 1e4
    assert json_lines(boxes.run("report", tmp_path / "r", "-j").stdout)[-1] == total


def test_a_slow_device_does_not_put_off_the_end_of_a_delay(stat):
    script = {"slow": {"rate": 1, "late": {0: 1.9}}, "n": {"rate": 1000}}
    done = stat(script, "-e", "slow,n", "-D", 100, "--read-timeout", 5, "sleep", "3")
    assert counts(done.stderr)["scripted_n/n/"] > 1900


def test_a_read_that_the_commands_end_overtakes_is_not_missed(stat):
    script = {"depth": {"rate": 0, "level": 40, "late": {0: 1.5}}}
    done = stat(script, "-I", 2000, "--read-timeout", 9, "--assert", "depth < 50", "sleep", "2.2")
    assert done.returncode == 0, done.stderr


def test_a_slow_device_lets_no_other_wrap_unseen(stat):
    wrapping = {"rate": 1000, "wraps_at": 2000, "max_gap": 1}
    script = {"slow": {"rate": 1, "late": {1: 1.4}}, "n": wrapping}
    options = "-I", 2000, "--interval-count", 2, "--summary", "--read-timeout", 5
    total = json_lines(stat(script, "-e", "slow,n", *options).stderr)[-1]
    assert total["reason"] is None and float(total["counter-value"]) > 3900


def test_a_rate_that_could_wrap_is_polled(stat):
    script = {"n": {"rate": 1000, "wraps_at": 1000, "max_rate": 1100}}
    (total,) = json_lines(stat(script, "-e", "n", "sleep", "1.2").stderr)
    assert total.get("state") == "partial" or float(total["counter-value"]) >= 1200


def test_csv_says_that_it_marks_no_interval(boxes):
    options = "-x,", "-I", 10, "--interval-count", 3, "-M", "rate=box_a@written@ / duration_time"
    assert boxes.run("stat", *options).stderr.count("-j marks every interval") == 1


def test_a_slow_read_keeps_its_doubt_when_the_next_one_fails(stat):
    script = {"n": {"rate": 10**6, "late": {2: 0.15}, "fails": [3]}}
    options = "-I", 100, "--interval-count", 6, "-M", "rate=n / duration_time"
    rates = [row for row in json_lines(stat(script, *options).stderr) if "metric-value" in row]
    assert rates
    for row in (row for row in rates if row["metric-value"] != "nan"):
        assert abs(float(row["metric-value"]) - 1e6) <= float(row.get("uncertainty", 0)) + 1e5


def test_the_last_of_some_short_intervals_waits_for_a_device(stat):
    script = {"n": {"rate": 1000, "late": {1: 0.01}}}
    done = stat(script, "-I", 2, "--interval-count", 2, "--assert", "n < 1e6")
    assert done.returncode == 0, done.stderr
