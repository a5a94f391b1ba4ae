"""scripts/pmuctl and scripts/test, in a copy of the checkout."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from support import wheels
from support.data import write_tree
from support.unprivileged import NOBODY, unprivileged

pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("scripts")]

# Stands in for the CLI, to show exactly what the script hands over.
PROBE = """\
import os, sys

def run():
    with open("/proc/self/environ", "rb") as environ:
        print(repr((environ.read(), sys.argv[1:], os.getcwd(), os.getppid(), sys.stdin.read())))
    print([n for n in range(300) if os.path.exists(f"/proc/self/fd/{n}")])
    sys.exit(7)
"""
PROBE_PROJECT = """\
[project]
name = "probe"
version = "1"
scripts = { pmuctl = "probe:run" }
"""


def checkout(folder):
    """Our scripts around one tiny member, which sets up in a third of the time."""
    tree = wheels.copy_sources(folder / "a checkout")
    for member in wheels.members(tree):
        shutil.rmtree(member)
    return write_tree(tree, {"core/pyproject.toml": PROBE_PROJECT, "core/src/probe.py": PROBE})


def environment(**more):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    return {**os.environ, **wheels.offline(), "PATH": path, **more}


def launch(*command, **popen):
    popen = {"env": environment(), "input": "", "cwd": "/", **popen}
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **popen)


def set_up_again(tree):
    """Runs the probe, and says whether the environment was made anew."""
    done = launch(tree / "scripts/pmuctl")
    assert done.returncode == 7, done.stderr
    return "setting up" in done.stderr


@pytest.fixture(scope="module")
def ready(tmp_path_factory):
    """A checkout whose first run was killed half-way, and whose second set it up."""
    tree = checkout(tmp_path_factory.mktemp("scripts"))
    script = tree / "scripts/pmuctl"
    with subprocess.Popen(
        [script], env=environment(), stdin=subprocess.DEVNULL, start_new_session=True
    ) as first:
        while not list(tree.glob(".venv-pmuctl/lib/*/site-packages/pip")):
            assert first.poll() is None
            time.sleep(0.01)
        os.killpg(first.pid, signal.SIGKILL)
    done = launch(script, input="kept for the job")
    assert "setting up" in done.stderr
    assert done.stdout.startswith("(b") and "kept for the job" in done.stdout
    return tree


def test_a_fresh_clone_runs_stat_and_stays_clean(tmp_path):
    tree = wheels.copy_sources(tmp_path / "clone")
    before = set(tree.rglob("*"))
    stat = ["stat", "-e", "duration_time", "--", "echo", "measured"]
    done = launch("scripts/pmuctl", *stat, cwd=tree, env=environment(PYTHONDONTWRITEBYTECODE=""))
    assert (done.returncode, done.stdout) == (0, "measured\n"), done.stderr
    assert "duration_time" in done.stderr
    assert {p.relative_to(tree).parts[0] for p in set(tree.rglob("*")) - before} == {".venv-pmuctl"}


@pytest.mark.parametrize("shell", [[], ["bash"]], ids=["sh", "bash"])
def test_the_process_is_handed_over_unchanged(ready, tmp_path, shell):
    given = {
        b"z": b"\xff\n'\"$",
        b"not-a.name": b"",
        b"python": b"a name that the script uses",
        b"PWD": b"/stale",
        b"BIG": b"x" * 120_000,
        b"PATH": os.defpath.encode(),
    }
    arguments = ["", "a b", "*", "--help"]
    (tmp_path / "link").symlink_to(ready / "scripts/pmuctl")
    with open(os.devnull) as extra:
        fds = [extra.fileno()]
        command = [*shell, "./link", *arguments]
        done = launch(*command, env=given, cwd=tmp_path, input="typed", pass_fds=fds)
    environ = b"".join(b"%s=%s\0" % pair for pair in given.items())
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.splitlines() == [
        repr((environ, arguments, str(tmp_path.resolve()), os.getpid(), "typed")),
        repr([0, 1, 2, *fds]),
    ]


def test_changed_code_is_installed_without_an_index(ready):
    source = ready / "core/src/probe.py"
    source.write_text(PROBE.replace("exit(7)", "exit(8)"))
    done = launch(ready / "scripts/pmuctl", env=environment(PIP_FIND_LINKS=""))
    source.write_text(PROBE)
    assert (done.returncode, done.stderr) == (8, "")
    assert not set_up_again(ready)


def test_a_changed_pyproject_sets_up_again(ready):
    (ready / "core/pyproject.toml").write_text(PROBE_PROJECT + 'dependencies = ["attrs"]\n')
    assert set_up_again(ready)
    assert list(ready.glob(".venv-pmuctl/lib/*/site-packages/attrs"))
    assert not set_up_again(ready)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_and_the_owner_take_turns(tmp_path):
    home = tmp_path / "home"
    tree = checkout(home)
    shutil.copytree(wheels.wheelhouse(), home / "wheels")
    wheels.run("chown", "-R", f"{NOBODY}:{NOBODY}", home)
    env = environment(HOME=str(home), PIP_FIND_LINKS=str(home / "wheels"), TMPDIR="/tmp")
    as_root = {"env": env | {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    script = tree / "scripts/pmuctl"

    first = launch(script, **as_root)
    assert first.returncode == 7 and str(tmp_path / "cache") in first.stderr, first.stderr
    owner = launch(*unprivileged([script], reach=[home]), env=env | {"PIP_CONFIG_FILE": os.devnull})
    assert owner.returncode == 7 and str(tree) in owner.stderr, owner.stderr
    shutil.rmtree(tmp_path / "cache")
    again = launch(script, **as_root)
    assert (again.returncode, again.stderr) == (7, "")
    assert {path.lstat().st_uid for path in tree.rglob("*")} == {NOBODY}


def test_without_a_recent_python_the_remedy_is_named(tmp_path):
    tree = checkout(tmp_path)
    for tool in "dirname", "readlink", "seq":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    done = launch(tree / "scripts/pmuctl", env={"PATH": str(tmp_path)})
    assert done.returncode == 125
    assert "no Python 3.10 or later is on PATH" in done.stderr


def test_a_failed_set_up_shows_the_cause(tmp_path):
    tree = checkout(tmp_path)
    nowhere = environment(PIP_FIND_LINKS="", PIP_CONFIG_FILE=os.devnull, UV_OFFLINE="1")
    done = launch(tree / "scripts/pmuctl", env=nowhere)
    assert (done.returncode, done.stdout) == (125, "")
    assert "No matching distribution" in done.stderr and "Traceback" not in done.stderr


def test_the_test_script_takes_paths_from_any_folder(tmp_path):
    tests = {
        "tests/one/test_good.py": "def test_good():\n    import probe\n",
        "tests/two/test_bad.py": "def test_bad():\n    raise SystemError\n",
    }
    tree = write_tree(checkout(tmp_path), tests)
    needed = wheels.download(wheels.pyproject(tree)["dependency-groups"]["test"])
    env = environment(PIP_FIND_LINKS=f"{wheels.wheelhouse().as_uri()} {needed.as_uri()}")
    env["PYTEST_ADDOPTS"] = ""
    script = tree / "scripts/test"
    everything = launch(script, env=env)
    assert everything.returncode == 1
    assert "1 failed, 1 passed" in everything.stdout, everything.stderr
    for arguments in ["one/test_good.py::test_good"], ["-k", "one"]:
        done = launch(script, *arguments, env=env, cwd=tree / "tests")
        assert done.returncode == 0 and "1 passed" in done.stdout
