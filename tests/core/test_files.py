"""Files that we replace lose nothing before their time, and keep their mode."""

import os
import stat

import pytest

from support.recordings import row, write

PROGRAMS = {"not executable": (0o644, "#!/bin/sh\n"), "no interpreter": (0o755, "#!/no/such\n")}


@pytest.mark.parametrize(("mode", "text"), PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.parametrize("options", [["-o"], ["--force", "--record"]])
def test_a_command_that_cannot_run_costs_no_file(boxes, tmp_path, options, mode, text):
    program, old, new = (tmp_path / name for name in ("program", "old", "new"))
    program.write_text(text)
    program.chmod(mode)
    old.write_text("precious")
    for file in old, new:
        assert boxes.run("stat", "-e", "written", *options, file, program).returncode in (126, 127)
    assert old.read_text() == "precious" and not new.exists()


@pytest.mark.parametrize(
    ("options", "start"), [(["-o"], "# started"), (["--force", "--record"], "{")]
)
def test_an_old_file_is_replaced_whole(boxes, tmp_path, options, start):
    (old := tmp_path / "old").write_text("precious" * 10_000)
    boxes.run("stat", "-e", "written", *options, old, "true")
    assert old.read_text().startswith(start) and "precious" not in old.read_text()


@pytest.mark.parametrize("command", ["report", "export"])
def test_a_replaced_file_keeps_its_mode_and_owner(boxes, tmp_path, command):
    pytest.importorskip({"report": "plotly", "export": "prometheus_client"}[command])
    (file := tmp_path / "out").write_text("old")
    file.chmod(0o640)
    owner = (1234, 1235) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    recording = write(tmp_path / "r", [row("n")], [[[1]]])
    boxes.run(command, *([recording, "--html"] if command == "report" else ["--textfile"]), file)
    now = file.stat()
    assert now.st_size > 100
    assert (stat.S_IMODE(now.st_mode), now.st_uid, now.st_gid) == (0o640, *owner)


@pytest.mark.parametrize("name", ["=1+2", "+1", "-1", "@x"])
def test_no_text_reaches_a_spreadsheet_as_a_formula(boxes, tmp_path, name):
    recording = write(
        tmp_path / "r", [row(name, place=name, unit=name)], [[[-5]]], aggregation="thread"
    )
    fields = boxes.run("report", recording, "-x,").stdout.split(",")
    assert fields[:4] == [f"'{name}", "-5", f"'{name}", f"'{name}"]
