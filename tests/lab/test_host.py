"""The helpers for tests that run on this machine."""

import os
import subprocess
import sys

from support.data import REPOSITORY
from support.unprivileged import run_unprivileged


def test_the_perf_fixture_is_perf_7_or_later(perf):
    version = subprocess.check_output([perf, "version"], text=True).split()[2]
    assert int(version.split(".")[0]) >= 7


def test_an_unprivileged_command_imports_pmuctl_and_has_no_capability():
    code = "import pmuctl; print(open('/proc/self/status').read())"
    done = run_unprivileged([sys.executable, "-c", code])
    assert done.returncode == 0, done.stderr
    status = dict(line.split(":", 1) for line in done.stdout.splitlines() if line)
    assert "0" not in status["Uid"].split()
    assert int(status["CapEff"], 16) == 0


def test_reach_opens_the_way_to_a_folder_but_not_its_files(tmp_path):
    folder = tmp_path / "with space"
    folder.mkdir()
    folder.chmod(0o755)
    for name, mode in ("open", 0o644), ("closed", 0o000):
        (folder / name).write_text(name)
        (folder / name).chmod(mode)
    before = tmp_path.stat().st_mode
    done = run_unprivileged(["cat", folder / "open", folder / "closed"], reach=[folder])
    assert done.stdout == "open"
    assert "closed': Permission denied" in done.stderr
    assert tmp_path.stat().st_mode == before


def test_a_lab_that_cannot_run_skips_unless_required(tmp_path):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "pytest", "-pno:cacheprovider", "tests/guest/test_lab.py"]

    def run(*options):
        env = {**os.environ, "LAB_CACHE": str(tmp_path / "file"), "PYTEST_ADDOPTS": ""}
        return subprocess.run(
            [*command, *options], cwd=REPOSITORY, env=env, capture_output=True, text=True
        )

    optional, required = run(), run("--require-guests")
    assert (optional.returncode, required.returncode) == (0, 1)
    assert "SKIPPED" in optional.stdout and "the lab can't run here" in optional.stdout
    assert "SKIPPED" not in required.stdout and "the lab can't run here" in required.stdout
