"""The checks of `doctor --verify`, and our layouts against the arm64 guest's headers."""

from support.cli import json_lines

VERIFY = "pmuctl doctor --verify -j"
SETTINGS = "/proc/sys/kernel/perf_user_access", "/proc/sys/kernel/perf_event_paranoid"
OWN_THREAD = {"page faults against pages touched", "task-clock against the thread's CPU clock"}
AS_ROOT = {"all CPUs' page faults against pages touched", "a tracepoint against system calls made"}
HARDWARE = {"instructions against a loop of known length", "the register against read(2)"}


def agreeing(guest, command):
    records = json_lines(guest.run(command, check=False, timeout=300).stdout)
    ours = [record for record in records if record.get("plugin") == "kernel_pe"]
    print(*ours, sep="\n")
    assert not [record for record in ours if record["verdict"] == "disagrees"]
    return {record["check"] for record in ours if record["verdict"] == "agrees"}


def test_the_checks_agree(guest):
    assert agreeing(guest, VERIFY) == OWN_THREAD | AS_ROOT


def test_the_checks_agree_on_arm64(arm64_guest):
    access, paranoid = SETTINGS
    before = arm64_guest.run(f"cat {access} {paranoid}; echo 1 >{access}; echo 2 >{paranoid}")
    try:
        assert agreeing(arm64_guest, VERIFY) == OWN_THREAD | AS_ROOT | HARDWARE
        assert agreeing(arm64_guest, f"cd /; unprivileged {VERIFY}") == OWN_THREAD | HARDWARE
    finally:
        for file, value in zip(SETTINGS, before.stdout.split(), strict=True):
            arm64_guest.run(f"echo {value} >{file}")


def test_the_layouts_are_those_of_arm64s_headers(arm64_guest):
    done = arm64_guest.run(
        "python -m pytest -q -rs --tb=short -p no:cacheprovider --noconftest -c /dev/null "
        "--import-mode importlib tests/plugins/kernel_pe/test_headers.py -k 'not libpfm'",
        timeout=600,
    )
    summary = done.stdout.splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary, done.stdout
