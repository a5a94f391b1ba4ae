"""Installs the checkout in a virtual environment, with whatever the machine offers.

Members are built from a copy: an editable install would leave one user's files in the checkout,
where they stop the next user's build.
"""

import contextlib
import fcntl
import glob
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

BASE_PYTHON = os.path.realpath(sys.executable)  # we may be running from the old environment
PIP = "pip>=25.1"  # the first that reads dependency groups
EXTRAS = {"core": "[completion,export,html,top]"}
# Settings that would send packages elsewhere, or make pip take another copy for ours.
UNWANTED = {"PYTHONPATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "PIP_TARGET", "PIP_PREFIX"}
WANTED = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

Sources = dict[str, list[str]]  # member folder: its files, both from the root


class StepFailed(OSError):
    """A step of the set-up failed; the message holds what it printed."""


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def forget(record: str) -> None:
    """Marks the environment unfinished, so that an interrupted run is made again from nothing."""
    with contextlib.suppress(FileNotFoundError):
        os.remove(record)


def create(venv: str, root: str, sources: Sources, groups: list[str]) -> None:
    run(BASE_PYTHON, "-m", "venv", "--clear", "--without-pip", venv)
    add_pip(venv)
    pip_install(venv, *(f"--group={name}" for name in ["build", *groups]), cwd=root)
    if sources:
        install_members(venv, root, sources)


def update(venv: str, root: str, sources: Sources) -> None:
    """Reinstalls members whose code changed, without the network."""
    if sources:
        install_members(venv, root, sources, "--no-index", "--no-deps", "--force-reinstall")


def install_members(venv: str, root: str, sources: Sources, *options: str) -> None:
    with tempfile.TemporaryDirectory() as copy:
        for files in sources.values():
            copy_files(root, files, copy)
        members = [f"{copy}/{member}{EXTRAS.get(member, '')}" for member in sources]
        pip_install(venv, "--no-build-isolation", *options, *members)


def copy_files(root: str, files: list[str], copy: str) -> None:
    for path in files:
        os.makedirs(os.path.dirname(f"{copy}/{path}"), exist_ok=True)
        shutil.copyfile(f"{root}/{path}", f"{copy}/{path}")


def pip_install(venv: str, *arguments: str, cwd: str = "/") -> None:
    run(f"{venv}/bin/python", "-I", "-m", "pip", "install", *arguments, cwd=cwd)


def add_pip(venv: str) -> None:
    """Debian and Ubuntu ship Python without ensurepip, so other ways follow."""
    python = f"{venv}/bin/python"
    if succeeds(python, "-m", "ensurepip"):
        pip_install(venv, PIP)
        return
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    failures = []
    for installer in [BASE_PYTHON, "-m", "pip"], ["pip3"], ["pip"]:
        if succeeds(*installer, "--version"):
            try:
                run(*installer, "install", "--target", packages, PIP)
                return
            except StepFailed as failure:
                failures.append(failure)
    for tool, add in ("uv", add_pip_with_uv), ("apt-get", add_pip_with_apt):
        if shutil.which(tool):
            try:
                add(python)
                return
            except StepFailed as failure:
                failures.append(failure)
    raise StepFailed(
        "".join(f"{failure}\n" for failure in failures[:1])
        + f"{BASE_PYTHON} has no ensurepip, and no pip or uv here could stand in. Install your "
        "system's python3-venv or python3-pip package, or uv, and run this again."
    )


def add_pip_with_uv(python: str) -> None:
    run("uv", "pip", "install", "--python", python, PIP)


def add_pip_with_apt(python: str) -> None:
    """Borrows the distribution's pip wheel, which needs no root and installs nothing."""
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "python3-pip-whl"]
        if not succeeds("apt-get", *download, cwd=folder):  # the package lists are absent or old
            os.makedirs(f"{folder}/lists/partial")
            apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
            run(*apt, "update")
            run(*apt, *download, cwd=folder)
        run("dpkg-deb", "--extract", *glob.glob("*.deb", root_dir=folder), ".", cwd=folder)
        wheel = run("find", folder, "-name", "pip-*.whl").strip()
        run(python, f"{wheel}/pip", "install", "--ignore-installed", PIP)


def succeeds(*command: str, cwd: str = "/") -> bool:
    try:
        run(*command, cwd=cwd)
    except StepFailed:
        return False
    return True


def run(*command: str, cwd: str = "/") -> str:
    """Keeps away from the caller's standard input and output, which are the job's."""
    kept = {name: value for name, value in os.environ.items() if name not in UNWANTED}
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=kept | WANTED,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise StepFailed(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        output = (done.stderr or done.stdout).rstrip()
        raise StepFailed(f"`{' '.join(command)}` failed:\n{output}")
    return done.stdout
