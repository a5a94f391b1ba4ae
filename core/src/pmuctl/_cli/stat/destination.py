"""Where `stat` writes its counts."""

from __future__ import annotations

import argparse
import fcntl
import os
import time
from contextlib import ExitStack

from pmuctl._cli.arguments import UsageError
from pmuctl._cli.output import STDERR, write


def open_destination(options: argparse.Namespace, cleanup: ExitStack) -> int | None:
    """The descriptor for the counts; None with `--quiet`, unless a file was asked for."""
    if options.log_fd is not None:
        try:
            if fcntl.fcntl(options.log_fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                return int(options.log_fd)
        except OSError:
            pass
        raise UsageError(f"--log-fd: {options.log_fd} is not open for writing")
    if options.output in (None, "-"):
        return None if options.quiet else STDERR
    mode = os.O_APPEND if options.append else os.O_TRUNC
    try:
        descriptor = os.open(options.output, os.O_WRONLY | os.O_CREAT | mode, 0o666)
        cleanup.callback(os.close, descriptor)
        if not options.json_output:
            write(descriptor, f"# started on {time.ctime()}\n\n")
    except OSError as error:
        raise UsageError(f"cannot write {options.output}: {error.strerror}") from None
    return descriptor
