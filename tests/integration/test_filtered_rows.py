"""Rows that differ only in their filters are never taken for each other."""

import pytest

from support.cli import json_lines, pmuctl

WRITES = "syscalls:sys_enter_write"
BY_SIZE = ["-e", WRITES, "--filter", "count == 5", "-e", WRITES, "--filter", "count == 7"]
pytestmark = pytest.mark.usefixtures("tracefs")


def writing(size, count):
    return [
        "--",
        "dd",
        "if=/dev/zero",
        "of=/dev/null",
        f"bs={size}",
        f"count={count}",
        "status=none",
    ]


def test_an_expression_means_the_unfiltered_event_unless_one_is_named():
    named = ["-e", f"{WRITES}/name=fives/", "--filter", "count == 5"]
    rules = ["--assert", f"{WRITES} == 3", "--assert", "fives == 0"]
    done = pmuctl("stat", *BY_SIZE, *named, *rules, *writing(9, 3))
    assert done.returncode == 0, done.stderr


def test_diff_and_report_see_both_rows(tmp_path):
    files = tmp_path / "a", tmp_path / "b"
    for count, file in enumerate(files, 1):
        pmuctl("stat", *BY_SIZE, "--record", file, *writing(7, count))
    done = pmuctl("diff", *files, "-j", "--max-increase", f"{WRITES}=0%")
    assert done.returncode == 3
    assert len(json_lines(done.stdout)) == 3  # with the elapsed time
    done = pmuctl("report", files[0], "--assert", f"{WRITES} == 0")
    assert done.returncode == 3
    assert "means several events" in done.stderr
