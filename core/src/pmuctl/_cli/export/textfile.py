"""Replaces a file so that a reader sees the old page or the new, and never a part of one."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile

from pmuctl._cli.arguments import UsageError
from pmuctl._cli.output import OutputError


def check_textfile(path: str) -> None:
    """Refuses a place that cannot work, before any device is woken."""
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write '{path}': its folder does not exist", "create it first")
    try:
        replaceable = stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        replaceable = bool(path)
    if not replaceable:
        raise UsageError(
            f"'{path}' is not a plain file, and would be replaced by one",
            "name a file, or - for standard output",
        )


def replace_textfile(path: str, page: bytes) -> None:
    partial = None
    try:
        # node_exporter reads only names that end in .prom.
        descriptor, partial = tempfile.mkstemp(".tmp", ".pmuctl-", os.path.dirname(path) or ".")
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o644)
            file.write(page)
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, path)
    except OSError as error:
        if partial is not None:
            with contextlib.suppress(OSError):
                os.unlink(partial)
        raise OutputError(f"cannot write '{path}': {error.strerror}") from None
