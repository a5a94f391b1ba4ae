"""Fixtures for the lab and for what this machine may lack. docs/development.md shows their use."""

import os
import signal
from pathlib import Path

import pytest

from support import lab, wheels

# In running order, so that each guest boots once.
GUEST_FIXTURES = ["guest", "fresh_guest", "arm64_guest"]
#: The seconds for a test that may have to build the project, or unpack the lab.
SLOW_TIMEOUT = 900


def pytest_configure():
    # Under nohup or in a script's background these are ignored, which commands would inherit.
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--require-guests", action="store_true", help="fail, not skip, where the lab can't run"
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:  # before -m selects
        if _turn(item):
            item.add_marker("guest")
        if "arm64_guest" in item.fixturenames:
            item.add_marker("arm64")
        if _turn(item) or "perf" in item.fixturenames or item.get_closest_marker("packaging"):
            item.add_marker(pytest.mark.timeout(SLOW_TIMEOUT))
        if _turn(item):  # one guest runs at a time, so one worker has them all
            item.add_marker(pytest.mark.xdist_group("guest"))
    yield
    items.sort(key=_turn)  # after pytest's own reordering


def _turn(item):
    used = [turn for turn, name in enumerate(GUEST_FIXTURES, 1) if name in item.fixturenames]
    return max(used, default=0)


def _lab_folder(request, arch):
    fetched = lab.fetch(arch)
    if fetched.returncode:
        reason = f"the lab can't run here: {fetched.stderr.strip()}"
        if request.config.getoption("--require-guests"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return Path(fetched.stdout.strip())


@pytest.fixture(scope="session")
def built_wheels(tmp_path_factory):
    """{source folder: wheel} for the core and each plugin, built from the checkout as it is now."""
    built = wheels.build_wheels(
        wheels.copy_sources(tmp_path_factory.mktemp("build")), tmp_path_factory.mktemp("wheels")
    )
    clean = wheels.members(wheels.copy_sources(tmp_path_factory.mktemp("sources")))
    return dict(zip(clean, built.values(), strict=True))


@pytest.fixture(scope="session")
def installed_wheels(built_wheels, tmp_path_factory):
    """A virtual environment that holds those wheels and their dependencies alone."""
    return wheels.install(tmp_path_factory.mktemp("venv"), *built_wheels.values()).parent


@pytest.fixture(scope="session")
def guest(request):
    """The x86 guest that tests share: leave its devices as you found them."""
    _lab_folder(request, "amd64")
    shared = lab.amd64(request.getfixturevalue("installed_wheels"))
    yield shared
    shared.stop()


@pytest.fixture
def fresh_guest(request):
    """An x86 guest of the test's own, for resetting or removing devices."""
    _lab_folder(request, "amd64")
    own = lab.amd64(request.getfixturevalue("installed_wheels"))
    yield own
    own.stop()


@pytest.fixture(scope="session")
def arm64_guest(request):
    """The arm64 guest, which has a CPU PMU."""
    _lab_folder(request, "arm64")
    shared = lab.arm64(request.getfixturevalue("built_wheels"))
    yield shared
    shared.stop()


@pytest.fixture(scope="session")
def perf(request):
    """The path of the lab's perf, to run on this machine."""
    return _lab_folder(request, "amd64") / "bin/perf"


@pytest.fixture(scope="session")
def tracefs():
    """Where tracefs is mounted."""
    for folder in "/sys/kernel/tracing", "/sys/kernel/debug/tracing":
        if os.access(f"{folder}/events", os.R_OK | os.X_OK):
            return Path(folder)
    pytest.skip("needs tracefs, mounted and readable: mount -t tracefs none /sys/kernel/tracing")
