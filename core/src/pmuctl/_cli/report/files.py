"""The files that `report` writes in place of printing."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pmuctl._api.errors import UsageError
from pmuctl._cli.extras import require_extra
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import refuse_disk, replacing
from pmuctl._record.reader import Recording, is_recording
from pmuctl._record.replay import Replay

if TYPE_CHECKING:
    from pmuctl._cli.report.parquet import Parquet
    from pmuctl._cli.report.trace import Trace

#: Each is an option, and an extra of the core.
_KINDS = {
    "html": "write a page that works offline instead",
    "parquet": "write a table with a row for each tick and figure instead",
    "perfetto": "write a trace for Perfetto instead",
}


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    for kind, text in _KINDS.items():
        parser.add_argument(f"--{kind}", metavar="OUT", help=text)


def checked_files(options: argparse.Namespace) -> list[str]:
    """The kinds that were asked for. It refuses now what would fail only after the work."""
    paths = {kind: path for kind in _KINDS if (path := getattr(options, kind)) is not None}
    targets: dict[str, str] = {}
    for kind, path in paths.items():
        require_extra(kind)
        if not path or os.path.isdir(path) or path.endswith("/"):
            raise UsageError(f"--{kind} needs the name of a file, and '{path}' is none")
        if is_recording(path):
            raise UsageError(f"--{kind} would replace the recording {path}", "name a new file")
        refuse_disk(path)
        if (other := targets.setdefault(os.path.realpath(path), kind)) != kind:
            raise UsageError(f"--{other} and --{kind} name the same file")
    printing = {
        "-x": options.field_separator,
        "-j": options.json_output,
        "--metric-only": options.metric_only,
        "--by-device": options.by_device,
        "--table": options.table,
        "--summary-only": options.summary_only,
    }
    given = [option for option, value in printing.items() if value]
    if given and paths and "html" not in paths:
        raise UsageError(f"{given[0]} is for printing, and --{next(iter(paths))} prints nothing")
    return list(paths)


def streamed_files(
    options: argparse.Namespace,
    recording: Recording,
    replay: Replay,
    messages: Messages,
    cleanup: contextlib.ExitStack,
) -> list[Parquet | Trace]:
    """Feed and `finish` each. They appear when `cleanup` closes, unless something was raised."""
    files: list[Parquet | Trace] = []
    if options.parquet:
        files.append(parquet := opened_parquet(options.parquet, messages, cleanup))
        parquet.begin(recording)
    if options.perfetto:
        from pmuctl._cli.report.trace import Trace

        files.append(Trace(_opened(options.perfetto, cleanup), recording, replay, messages.say))
    return files


def opened_parquet(path: str, messages: Messages, cleanup: contextlib.ExitStack) -> Parquet:
    from pmuctl._cli.report.parquet import Parquet

    return cleanup.enter_context(contextlib.closing(Parquet(_opened(path, cleanup), messages.say)))


def _opened(path: str, cleanup: contextlib.ExitStack) -> Callable[[bytes], None]:
    cleanup.enter_context(_ending_cleanly())
    return cleanup.enter_context(replacing(path))


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Makes these signals unwind the stack as Ctrl-C does, so that no unfinished file stays."""

    def end(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as cleanup:
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) == signal.SIG_DFL:
                with contextlib.suppress(ValueError):  # on another thread than the main one
                    cleanup.callback(signal.signal, number, signal.signal(number, end))
        yield
