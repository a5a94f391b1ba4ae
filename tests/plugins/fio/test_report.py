"""A report or a debug line that is not as fio writes them."""

import json
from unittest import mock

import pytest

from pmuctl_fio._output import Output
from pmuctl_fio._report import UNREADABLE, Report


def report(latency=(), write=(), **top):
    latency = {"mean": 5.5, "N": 2, "bins": {"5": 1, "6": 1}} | dict(latency)
    own = {"io_bytes": 8, "total_ios": 2, "runtime": 500, "clat_ns": latency, "lat_ns": {}}
    job = {"jobname": "a", "groupid": 0, "write": own | dict(write)}
    job |= {"read": {"io_bytes": 0}, "trim": {"io_bytes": 0}}
    return Report(json.dumps({"timestamp_ms": 1, "jobs": [job]} | top).encode())


def test_a_sound_report():
    totals = report().totals()
    assert (totals["write ios"], totals["write bytes"], report().runtime(["a"])) == (2, 8, 0.5)
    assert totals["write clat"] == {"bins": {"5": 1, "6": 1}, "sum": 11, "untimed": 0}


@pytest.mark.parametrize(
    "damage",
    [
        {"timestamp_ms": 10**400},
        {"write": {"io_bytes": 10**100}},
        {"write": {"total_ios": -1}},
        {"write": {"total_ios": 0.5}},
        {"write": {"clat_ns": None}},
        {"latency": {"mean": float("inf")}},
        {"latency": {"N": 10**400}},
        {"latency": {"bins": {"x": 1}}},
        {"latency": {"bins": {"5": -1}}},
    ],
)
def test_an_impossible_figure_gives_no_totals(damage):
    assert report(**damage).totals() == {"why": UNREADABLE}


@pytest.mark.parametrize("runtime", [None, "1", 10**400], ids=["null", "text", "huge"])
def test_an_impossible_runtime_is_unknown(runtime):
    assert report(write={"runtime": runtime}).runtime(["a"]) is None


def test_a_line_with_an_impossible_pid_is_passed_on(capfd):
    line = f"process  {'9' * 5000} pid=1: runstate CREATED -> INITIALIZED\n"
    Output(mock.Mock(), {"normal"}, 1, has_eta_lines=False).feed(1, line.encode())
    assert capfd.readouterr().out == line
