"""Each documented way to install gives a working pmuctl outside the checkout."""

import shutil
import subprocess
import zipfile

import pytest

from support import wheels
from support.cli import counts, json_lines
from support.data import REPOSITORY, write_tree

pytestmark = pytest.mark.packaging

PLUGINS = {member.name for member in wheels.members()[1:]}
CHIP = "sys/class/hwmon/hwmon0"


def pmuctl(programs, *arguments):
    return wheels.run(programs / "pmuctl", *arguments, cwd="/", env={"PYTHONPATH": ""})


def plugin_errors(programs):
    rows = json_lines(pmuctl(programs, "plugins", "-j").stdout)
    return {row["name"]: row["error"] or None for row in rows}


def assert_all_works(programs, tmp_path):
    files = {f"{CHIP}/name": "lm75\n", f"{CHIP}/temp1_input": "-25000\n"}
    root = ["--root", write_tree(tmp_path / "root", files)]
    assert plugin_errors(programs) == dict.fromkeys(PLUGINS)
    assert "smart_temperature" in pmuctl(programs, "list", "--plugin", "nvme", "--all").stdout
    read = pmuctl(programs, "read", *root, "-j", "hwmon_lm75/temp1/")
    assert [row["value"] for row in json_lines(read.stdout)] == [-25]
    events = "duration_time,hwmon_lm75/temp1/"
    shown = counts(pmuctl(programs, "stat", *root, "-j", "-e", events, "--", "true").stderr)
    assert shown["hwmon_lm75/temp1/"] == -25
    assert shown["duration_time"] > 0


@pytest.fixture
def tree(tmp_path):
    return wheels.copy_sources(tmp_path / "checkout")


@pytest.fixture(scope="session")
def core_and_nvme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subset")
    tree = wheels.copy_sources(folder / "checkout")
    programs = wheels.install(folder / "venv", "./core", "./plugins/nvme", cwd=tree)
    shutil.rmtree(tree)
    return programs


def test_from_the_root_folder(tree, tmp_path):
    programs = wheels.install(tmp_path / "venv", ".", cwd=tree)
    shutil.rmtree(tree)
    assert_all_works(programs, tmp_path)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_from_a_git_url(tree, tmp_path):
    shutil.copy(REPOSITORY / ".gitignore", tree)  # it must hide nothing that a build needs
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in ["init"], ["add", "."], ["commit", "-m", "All"]:
        wheels.run(*git, *step, cwd=tree, env={"GIT_CONFIG_GLOBAL": "/dev/null"})
    programs = wheels.install(tmp_path / "venv", f"git+{tree.as_uri()}")
    shutil.rmtree(tree)
    assert_all_works(programs, tmp_path)


def test_from_wheels(installed_wheels, tmp_path):
    assert_all_works(installed_wheels / "bin", tmp_path)


def test_with_the_oldest_dependencies_allowed(built_wheels, tmp_path):
    dependencies = wheels.pyproject(REPOSITORY / "core")["project"]["dependencies"]
    floors = [requirement.replace(">=", "==") for requirement in dependencies]
    found = ["--find-links", wheels.download(floors)]
    programs = wheels.install(tmp_path / "venv", *found, *floors, *built_wheels.values())
    assert_all_works(programs, tmp_path)


def test_the_core_with_one_plugin(core_and_nvme, tmp_path):
    assert plugin_errors(core_and_nvme) == {"nvme": None}
    assert "smart_temperature" in pmuctl(core_and_nvme, "list", "--all").stdout
    stat = [core_and_nvme / "pmuctl", "stat", "--root", tmp_path, "-e", "smart_temperature", "true"]
    done = subprocess.run(stat, capture_output=True, text=True, cwd="/")
    assert "no nvme controller" in done.stderr.lower()


def test_the_core_with_one_plugin_counts_on_a_drive(core_and_nvme, guest):
    done = guest.run(f"""
        set -e; cd /; PATH={core_and_nvme}:$PATH
        pmuctl read -j nvme0/smart_temperature/
        pmuctl stat -j -e nvme0/smart_host_write_commands/ -- \\
            dd if=/dev/zero of=/dev/nvme0n1 bs=4096 count=7 oflag=direct status=none
    """)
    assert [row["value"] for row in json_lines(done.stdout)] == [pytest.approx(49.85)]
    assert counts(done.stderr) == {"nvme0/smart_host_write_commands/": 7}


def test_wheels_hold_every_source_file_and_the_licence(built_wheels):
    for member, wheel in built_wheels.items():
        with zipfile.ZipFile(wheel) as archive:
            packed = set(archive.namelist())
        files = [path for path in (member / "src").rglob("*") if path.is_file()]
        wanted = {str(p.relative_to(member / "src")) for p in files if p.suffix not in (".c", ".h")}
        assert wanted - packed == set()
        assert any(name.endswith("/LICENSE") for name in packed), wheel.name
