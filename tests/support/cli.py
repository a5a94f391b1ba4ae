"""Runs the installed command, as a user would."""

import json
import os
import subprocess
import sys

PMUCTL = [sys.executable, "-m", "pmuctl"]


def pmuctl(*arguments, env=None, timeout=60, **popen):
    """Runs pmuctl to its end. `env` is added to the environment. A traceback fails the test."""
    done = subprocess.run(
        [*PMUCTL, *map(str, arguments)],
        env={**os.environ, "LC_ALL": "C.UTF-8", **{k: str(v) for k, v in (env or {}).items()}},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **popen,
    )
    assert "Traceback" not in done.stderr or "-v" in arguments, done.stderr
    return done


def json_lines(text):
    """The objects of `-j` output; other lines, such as the command's own, are passed over."""
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def counts(text):
    """Row name to value for `stat -j` output: a number, or the text in its place."""
    shown = {row["event"]: row["counter-value"] for row in json_lines(text) if "event" in row}
    return {name: value if value[0] == "<" else float(value) for name, value in shown.items()}
