"""The remedy "run as root" ends in a command that works as pasted, however pmuctl was installed."""

import os
import re
import site
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support.cli import PMUCTL, counts
from support.data import write_tree
from support.unprivileged import run_unprivileged

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

#: What sudo leaves of the environment.
SUDO = 'sudo() { env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"; }; '
ZONE = "machine/sys/class/powercap/intel-rapl:0"
SCRIPT = Path(sys.executable).with_name("pmuctl")


@pytest.fixture
def home():
    """A user's folder, with an energy counter that only root may read and a program to move it."""
    with tempfile.TemporaryDirectory(prefix="a user's ") as folder:
        files = {"name": "package-0\n", "energy_uj": "1000\n", "max_energy_range_uj": f"{10**12}\n"}
        write_tree(Path(folder, ZONE), files)
        write_tree(folder, {"bin/work": f'#!/bin/sh\nprintf %s "$1"; echo 6000 >{ZONE}/energy_uj'})
        for path, mode in ("", 0o777), ("bin/work", 0o755), (f"{ZONE}/energy_uj", 0o600):
            Path(folder, path).chmod(mode)
        yield Path(folder)


def user_site(home):
    """Starts pmuctl as `pip install --user` leaves it: out of root's sight."""
    scheme = {"userbase": str(home / ".local")}
    packages = sysconfig.get_path("purelib", "posix_user", scheme)
    write_tree(
        packages, {"pmuctl.pth": f"import site; site.addsitedir({site.getsitepackages()[0]!r})"}
    )
    return [sys._base_executable, SCRIPT]


@pytest.mark.parametrize(
    "start", [lambda home: [SCRIPT], lambda home: PMUCTL, user_site], ids=["script", "-m", "user"]
)
def test_the_pasted_command_counts(start, home):
    word = 'it\'s "$a"\n\\ é\t*'
    env = {"HOME": home, "PATH": f"{home}/bin:{os.environ['PATH']}", "SYSFS_PATH": "machine/sys"}
    stat = ["stat", "-j", "--record", "run", "-e", "duration_time,rapl_package", "-o", "rows"]
    refused = run_unprivileged([*start(home), *stat, "--", "work", word], env=env, cwd=home)
    (command,) = re.findall(r"run as root: (sudo .*)", refused.stderr)
    done = subprocess.run(
        ["bash", "-c", SUDO + command],
        env=os.environ | {"PATH": env["PATH"]},
        cwd=home,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, word), done.stderr
    assert counts((home / "rows").read_text())["powercap/rapl_package/"] == 0.005


def test_a_program_that_uses_the_library_is_told_how_to_start_itself(home):
    source = (
        "import pmuctl, sys; c = pmuctl.read(sys.argv[1])[sys.argv[1]]; print(c.reason or c.raw)"
    )
    write_tree(home, {"program.py": source})
    env = {"SYSFS_PATH": "machine/sys"}
    refused = run_unprivileged([sys.executable, "program.py", "rapl_package"], env=env, cwd=home)
    command = refused.stdout.partition("run as root: ")[2]
    assert subprocess.check_output(["bash", "-c", SUDO + command], cwd=home) == b"1000\n"


def test_root_is_not_told_to_become_root():
    from pmuctl import run_as_root

    assert "sudo" not in run_as_root()
