"""A reader that falls behind stretches a run or a phase, and no gate passes on that."""

import fcntl
import os
import subprocess
import sys
import time

import pytest

from support.cli import PMUCTL, json_lines, pmuctl
from support.exporter import eventually

TICKS = "-j", "-I", "10", "--summary"


def behind_a_full_pipe(options, command, is_time_to_read):
    """The exit status, the totals and the other lines."""
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    with subprocess.Popen([*PMUCTL, "stat", *map(str, options), *command], stderr=writer) as run:
        os.close(writer)
        eventually(is_time_to_read)
        time.sleep(0.6)
        with open(reader) as output:
            lines = output.read().splitlines()
    rows = json_lines("\n".join(line for line in lines if line.startswith("{")))
    said = "\n".join(line for line in lines if not line.startswith("{"))
    return run.returncode, [row for row in rows if "interval" not in row], said


@pytest.mark.parametrize("rule", ["app_ops / duration_time < 1e9", "duration_time > 0.5"])
def test_a_run_that_ended_unseen(tmp_path, rule):
    ended, recording = tmp_path / "ended", tmp_path / "recording"
    script = f"echo 'ops:1000|c' >$PMUCTL_APP; sleep .5; touch {ended}"
    options = *TICKS, "--app", "-e", "app_ops", "--record", recording, "--assert", rule
    status, totals, said = behind_a_full_pipe(options, ["sh", "-c", script], ended.exists)
    assert float(totals[0]["counter-value"]) == 1000
    assert "output was blocked when the target ended" in totals[0]["reason"]
    assert status == 3 and "output was blocked" in said
    again = pmuctl("report", recording, "--summary-only", "--assert", rule)
    assert again.returncode == 3 and "output was blocked" in again.stderr


def test_a_device_that_counted_on(stat, tmp_path):
    boxes, ended = stat.boxes, tmp_path / "ended"
    options = *boxes.options, *TICKS, "-e", "box_a/written/"
    _, totals, _ = behind_a_full_pipe(options, ["sh", "-c", f"sleep .5; >{ended}"], ended.exists)
    assert "output was blocked" in totals[0]["reason"]


def test_a_program_that_waited_at_a_mark(tmp_path):
    marking = tmp_path / "marking"
    program = f"""
import pmuctl, time
pmuctl.mark("a"), pmuctl.count("n"), time.sleep(0.5)
open({str(marking)!r}, "w").close()
pmuctl.mark("b"), pmuctl.count("n"), time.sleep(0.3)
"""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    argv = [*PMUCTL, "stat", *TICKS, "--app", "-e", "app_n", "--", sys.executable, "-c", program]
    with subprocess.Popen(argv, stderr=writer), open(reader) as output:
        os.close(writer)
        assert any('"phase" : "a"' in line for line in output)
        eventually(marking.exists)
        time.sleep(0.6)
        totals = {
            row.get("phase"): row for row in json_lines(output.read()) if "interval" not in row
        }
    assert "when a phase was marked" in totals["a"]["reason"]
    assert totals["b"]["reason"] is None
