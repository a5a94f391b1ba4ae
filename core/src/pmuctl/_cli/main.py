"""Finds the command, runs it, and turns errors into one line and an exit status.

A command is a module with `add_arguments(parser)` and `run(options, catalog)`, which returns the
exit status; its docstring is its help. Plugins add theirs in the group `pmuctl.commands`.
"""

from __future__ import annotations

import os
import sys

from pmuctl import __version__

TYPE_CHECKING = False  # `--version` imports nothing, not even typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        if arguments[:1] in (["--version"], ["-V"], ["version"]):
            os.write(1, f"pmuctl {__version__}\n".encode())
            return 0
        from pmuctl._cli.dispatch import dispatch

        status = dispatch(arguments)
        if sys.stdout is not None:
            sys.stdout.flush()  # a plugin's command may have used print
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would complain
        return 141  # as if by SIGPIPE


def run() -> NoReturn:
    """The `pmuctl` script."""
    import gc

    # A file opened later must not be taken for a standard stream that was closed.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    # Start-up makes little garbage, and looking for it costs several milliseconds.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()  # spares the collection at exit
    sys.exit(status)
