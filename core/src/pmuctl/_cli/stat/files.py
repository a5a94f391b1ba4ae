"""Where `stat` writes its counts and its recording."""

from __future__ import annotations

import argparse
import os
import time
from contextlib import ExitStack

from pmuctl._api.errors import OutputError, UsageError
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import STDERR, Output
from pmuctl._results.stream import Consumer
from pmuctl._results.table import Table


class Files(Consumer):
    """Opens them at the first start. Old ones stay whole until there is a count to write."""

    def __init__(self, options: argparse.Namespace, messages: Messages, cleanup: ExitStack) -> None:
        #: None with `--quiet`, unless a file was asked for.
        self.counts = _counts(options)
        self.recording = None if options.record is None else _recording(options)
        self._is_dated = options.output not in (None, "-") and not options.json_output
        self._messages, self._cleanup = messages, cleanup
        self._is_open = self._has_failed = False

    def start(self, table: Table) -> None:
        if not self._is_open:
            self._is_open = True
            for output in filter(None, (self.counts, self.recording)):
                self._cleanup.enter_context(output)
            if self.counts is not None and self._is_dated:
                try:
                    self.counts._begin_with(f"# started on {time.ctime()}\n\n")
                except OutputError as error:
                    raise UsageError(error.reason) from None

    def record(self, line: str, has_counts: bool) -> None:
        """After a failed write it writes no more, so that the file stays sound."""
        if self.recording is None or self._has_failed:
            return
        try:
            (self.recording.write if has_counts else self.recording._begin_with)(line)
        except OutputError as error:
            self._stop_recording(error.reason)
        except BrokenPipeError:
            self._stop_recording("the reader of the recording has left")

    def _stop_recording(self, cause: str) -> None:
        self._has_failed = True
        self._messages.say(f"{cause}; recording has stopped")


def _counts(options: argparse.Namespace) -> Output | None:
    if options.log_fd is not None:
        import fcntl

        try:
            if fcntl.fcntl(options.log_fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                return Output(options.log_fd)
        except OSError:
            pass
        raise UsageError(f"--log-fd: {options.log_fd} is not open for writing")
    if options.output in (None, "-"):
        return None if options.quiet else Output(STDERR)
    return Output(options.output, append=options.append)


def _recording(options: argparse.Namespace) -> Output:
    path = "./-" if options.record == "-" else options.record
    output = Output(path)
    if options.output and os.path.realpath(options.output) == os.path.realpath(path):
        raise UsageError("-o and --record name the same file")
    if not options.force:
        output._refuse_old("choose another name, or add --force to replace it")
    return output
