"""Runs commands as a user without root or any capability."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.data import REPOSITORY

NOBODY = 65534
DROP = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]


def unprivileged(command, reach=()):
    """The argument list that runs `command` as nobody, or as the caller when that isn't root.

    Python and the repository stay within reach even when they are under a private folder such as
    /root, and so do the folders in `reach`, with their own modes. Keeping CAP_DAC_READ_SEARCH
    would be simpler, but would also open tracefs and the devices that tests expect to be refused.
    Skips the test where this can't be done.
    """
    command = list(map(str, command))
    if os.geteuid() != 0:
        return command
    roots = [Path(path).resolve() for path in [sys.base_prefix, sys.prefix, REPOSITORY, *reach]]
    imported = (Path(path).resolve() for path in sys.path if os.path.isdir(path))
    needed = {*roots, *(path for path in imported if not any(map(path.is_relative_to, roots)))}
    hidden = [path for path in sorted(needed) if _private_parents(path)]
    prefix = DROP
    if hidden:
        prefix = ["unshare", "--mount", "bash", "-ec", _reveal(hidden), "-", *DROP]
    trial = subprocess.run(["env", *prefix, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"cannot become an unprivileged user: {trial.stderr.strip()}")
    return [*prefix, *command]


def run_unprivileged(command, reach=(), env=None, timeout=60, **popen):
    """Runs `unprivileged(command, reach)` to its end. `env` is added to the environment."""
    return subprocess.run(
        unprivileged(command, reach),
        env={**os.environ, "LC_ALL": "C.UTF-8", **{k: str(v) for k, v in (env or {}).items()}},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **popen,
    )


def _private_parents(path):
    return [parent for parent in path.parents if not parent.stat().st_mode & 0o001]


def _reveal(paths):
    """A script that, in its own mount namespace, covers private folders with only `paths`."""
    covered = sorted({str(_private_parents(path)[-1]) for path in paths})
    opened = [(fd, shlex.quote(str(path))) for fd, path in enumerate(paths, 200)]
    return "\n".join(
        [
            *(f"exec {fd}<{path}" for fd, path in opened),
            *(f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(folder)}" for folder in covered),
            *(f"(umask 022; mkdir -p {path})" for _, path in opened),
            *(f"mount -c --bind /proc/self/fd/{fd} {path}; exec {fd}<&-" for fd, path in opened),
            'exec "$@"',
        ]
    )
