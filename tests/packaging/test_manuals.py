"""Man pages and shell completion."""

import os
import shutil
import subprocess
import sys

import pytest

from support import wheels
from support.cli import pmuctl
from support.data import REPOSITORY
from support.terminal import Terminal

PATH = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}


def test_a_man_page_for_each_command(tmp_path):
    wheels.run(sys.executable, REPOSITORY / "packaging/man-pages", tmp_path)
    assert {"pmuctl.1", "pmuctl-top.1", "pmuctl-sample.1"} <= set(os.listdir(tmp_path))
    page = (tmp_path / "pmuctl-stat.1").read_text().replace("\\-", "-")
    assert "--interval-count" in page
    assert "--iostat" not in page
    assert "pmuctl-stat(1)" in (tmp_path / "pmuctl.1").read_text().replace("\\-", "-")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_in_a_real_shell(shell, tmp_path, tracefs):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (tmp_path / "_pmuctl").write_text(pmuctl("completion", shell).stdout)
    command, loading = {
        "bash": (["bash", "--norc", "-i"], ". ./_pmuctl"),
        "zsh": (["zsh", "-f", "-i"], "fpath+=$PWD; autoload compinit; compinit -uD"),
    }[shell]
    terminal = Terminal(200)
    env = os.environ | PATH | {"TERM": "xterm", "HISTFILE": os.devnull}
    with subprocess.Popen(command, cwd=tmp_path, env=env, **terminal.popen()) as process:
        try:
            terminal.type(f"{loading}; echo $((6 * 7))ready\n".encode())
            terminal.until("42ready")
            for typed, added in {
                "pmuctl doc": "tor",
                "pmuctl stat --interval-co": "unt",
                "pmuctl stat -e task-cl": "ock",
                "pmuctl stat -e cs,duration_t": "ime",
                "pmuctl stat -e sched:sched_swi": "tch",
                "pmuctl stat -M overv": "iew",
                "pmuctl explain page-fau": "lts",
                "pmuctl report _pmu": "ctl",
            }.items():
                terminal.type(f"\x15{typed}\t".encode())
                terminal.until(typed + added)
        finally:
            process.kill()
            terminal.close()
