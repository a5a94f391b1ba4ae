"""Short intervals that are read on time, and printed a few together."""

import itertools
import signal
import sys

import pytest

from support.cli import json_lines, pmuctl
from support.exporter import eventually

ROW = "box_a/written/"
#: Adds 1 to box a's `written` 300 times.
WRITER = """
import pathlib, sys, time
box = pathlib.Path(sys.argv[1])
for written in range(101, 401):
    (box / "new").write_text(str(written))
    (box / "new").rename(box / "written")
    time.sleep(0.001)
"""


@pytest.mark.parametrize("interval", [1, 10, 50])
def test_none_is_lost_doubled_or_out_of_order(boxes, tmp_path, interval):
    out, recording = tmp_path / "out", tmp_path / "recording"
    options = "-j", "-I", interval, "--summary", "-e", ROW, "-o", out, "--record", recording
    boxes.run("stat", *options, "--", sys.executable, "-c", WRITER, boxes.file("a"))
    *ticks, total = json_lines(out.read_text())
    times = [tick["interval"] for tick in ticks]
    assert len(times) > 3 and all(a < b for a, b in itertools.pairwise(times))
    counts = [float(tick["counter-value"]) for tick in ticks if tick["counter-value"][0] != "<"]
    assert sum(counts) == float(total["counter-value"]) == 300_000
    assert json_lines(pmuctl("report", "-j", "--summary", recording).stdout) == [*ticks, total]


@pytest.mark.parametrize("count", [1, 9, 10, 11, 25])
def test_interval_count_gives_just_that_many(boxes, count):
    done = boxes.run("stat", "-j", "-I", 5, "--interval-count", count, "-e", ROW)
    assert len(json_lines(done.stderr)) == count


def test_those_that_a_signal_finds_held_are_printed(boxes, tmp_path):
    out, recording = tmp_path / "out", tmp_path / "recording"
    options = "-j", "-I", 10, "-e", ROW, "-o", out, "--record", recording
    with boxes.start("stat", *options) as process:
        eventually(lambda: out.exists() and out.read_text().count("interval") > 12)
        process.send_signal(signal.SIGTERM)
    end = json_lines(recording.read_text())[-1]
    ticks = json_lines(out.read_text())
    assert len(ticks) == end["ticks"]
    assert ticks[-1]["interval"] == pytest.approx(end["elapsed_ns"] / 1e9, abs=1e-6)


@pytest.mark.parametrize("ending", ["signal", "timeout"])
def test_counting_that_ends_before_the_command_says_so(boxes, tmp_path, ending):
    began, out = tmp_path / "began", tmp_path / "out"
    options = "-j", "-o", out, "-e", ROW, *["--timeout", 500] * (ending == "timeout")
    script = f"trap '' TERM; >{began}; until [ -s {out} ] && grep -q box {out}; do sleep .1; done"
    with boxes.start("stat", *options, "sh", "-c", script) as process:
        eventually(began.exists)
        if ending == "signal":
            process.send_signal(signal.SIGTERM)
        said = process.communicate(timeout=30)[1]
    [total] = json_lines(out.read_text())
    assert "so counting ended before it" in said
    assert (total.get("state") == "partial") == (ending == "signal")
