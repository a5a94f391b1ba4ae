"""Whole processes, beside one that only imports our three libraries."""

import statistics
import sys
from collections.abc import Iterator

from tools import PMUCTL, Row, cost, perf


def run(quick: bool) -> Iterator[Row]:
    counted = ["stat", "-e", "task-clock", "--", "true"]
    peers = {
        "imports": [sys.executable, "-c", "import attrs, importlib_metadata, pluggy"],
        "perf": [perf(), *counted],
    }
    targets = {
        " ".join(counted): 1.3,
        "stat -- true": 2,
        "stat -M overview -- true": None,
        "list --plugin nvme": 1.25,
        "--version": None,
    }
    commands = peers | {line: [PMUCTL, *line.split()] for line in targets}
    rounds = [
        [cost(each).seconds for each in commands.values()] for _ in range(15 if quick else 60)
    ]
    medians = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for line, target in targets.items():
        beside = f"imports {medians['imports'] * 1e3:.0f} ms"
        if line.split() == counted:
            beside += f"; perf {medians['perf'] * 1e3:.0f} ms"
        ratio = medians[line] / medians["imports"]
        yield f"`{line}`", f"{medians[line] * 1e3:.0f} ms", beside, ratio, target
