"""Machines from public bug reports of other tools, rebuilt as trees. Each case names its report."""

import json
import shlex

import pytest

from support.cli import json_lines, pmuctl
from support.data import REPOSITORY, write_tree

CASES = json.loads((REPOSITORY / "tests/cases/reported-machines.json").read_text())


def number(text):
    try:
        return float(text)
    except (TypeError, ValueError):
        return None


def figures(text):
    found = {}
    for row in json_lines(text):
        name = (
            f"{row['pmu']}/{row['event']}/" if "raw" in row else row.get("event", row.get("name"))
        )
        found[name] = number(row.get("counter-value", row.get("value", row.get("config"))))
        if row.get("metric-unit"):
            found.setdefault(row["metric-unit"].split()[-1], number(row["metric-value"]))
    return found


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_true_figure_or_none(case, tmp_path):
    write_tree(tmp_path, case["files"])
    for path, target in case.get("links", {}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).symlink_to(target)
    command, *options = case["args"]
    if command == "stat":
        after = case.get("after", {}).items()
        writes = (f"printf %s {shlex.quote(text)} >{shlex.quote(path)}" for path, text in after)
        options += ["--", "sh", "-c", "; ".join(["sleep 0.55", *writes, "sleep 0.6"])]
    done = pmuctl(command, "--root", tmp_path, *options, cwd=tmp_path)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr
    found = figures(done.stdout + done.stderr)
    for name, expected in case["expect"].items():
        choices = expected if isinstance(expected, list) else [expected]
        assert found[name] in [each and pytest.approx(each) for each in choices], case["story"]
