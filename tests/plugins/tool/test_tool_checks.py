"""The checks of `doctor --verify`: never against this machine, and against each fault."""

from types import SimpleNamespace

import pytest

import pmuctl_tool as tool
from pmuctl import Catalog, Missing, NotCountedError
from support.cli import PMUCTL
from support.unprivileged import run_unprivileged


def agrees(words):
    """Of the check with these words in its name. None if it never can tell."""
    for _ in range(4):
        with Catalog(plugins={"tool": tool}) as catalog:
            checks = tool.list_checks(SimpleNamespace(catalog=catalog))
            [check] = (check for check in checks if words in check.name)
            try:
                found = check.run()
            except NotCountedError:
                continue
        if not isinstance(found, Missing):
            low, high = found.allowed or (found.expected, found.expected)
            return low <= found.measured <= high
    return None


def test_none_disagrees_here_without_root():
    done = run_unprivileged(["env", "PMUCTL_PLUGINS=tool", *PMUCTL, "doctor", "--verify"])
    assert (done.returncode, " 0 disagree" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("duration_time", lambda row: [row[0] * 2]),
        ("duration_time", lambda row: [row[0] * 9 // 10]),
        ("thread's user", lambda row: [row[0] // 2, row[1] // 2]),
        ("thread's user", lambda row: [row[0] * 2, row[1] * 2]),
        ("getrusage", lambda row: [0, sum(row)]),
        ("CPU's", lambda row: [row[0] // 10, row[1] // 10]),
        ("CPU's", lambda row: [row[0] * 10, row[1] * 10]),
        ("num_cpus_online", lambda row: [0]),
    ],
)
def test_each_can_disagree(monkeypatch, words, fault):
    read = tool._Handle.read
    monkeypatch.setattr(tool._Handle, "read", lambda handle: fault(read(handle)))
    verdict = agrees(words)
    if verdict is None:
        pytest.skip("this machine is too busy to tell, or hides its CPUs")
    assert verdict is False
