"""Where `stat` writes its counts and its recording."""

from __future__ import annotations

import argparse
import os
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from pmuctl._api.errors import OutputError, UsageError
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import STDERR, Output
from pmuctl._results.stream import Consumer
from pmuctl._results.table import Table

if TYPE_CHECKING:
    from pmuctl._record.launchers import Process


class Files(Consumer):
    """Opens them at the first start. Old ones stay whole until there is a count to write."""

    def __init__(self, options: argparse.Namespace, messages: Messages, cleanup: ExitStack) -> None:
        self.process: Process | None = None
        self.recording_path: str | None = "./-" if options.record == "-" else options.record
        if options.record_dir is not None:
            from pmuctl._record.file_names import new_path
            from pmuctl._record.launchers import launched_as

            if options.repeat != 1:
                raise UsageError("--record-dir and -r conflict", "launch the job again instead")
            self.process = launched_as(os.environ)
            self.recording_path = new_path(options.record_dir, self.process.rank)
        # The counts of many ranks would flood the terminal that they share.
        is_silent = bool(self.process and self.process.is_one_of_many) and not (
            options.output or options.json_output or options.field_separator
        )
        #: None with `--quiet`, unless a file was asked for.
        self.counts = counts_output(options, quiet=options.quiet or is_silent)
        if options.interval_clear and self.counts and not shows_on_terminal(options):
            raise UsageError("--interval-clear needs a terminal to write to", "leave it out")
        path = self.recording_path
        self.recording = None if path is None else _recording(options, path)
        self._folder = options.record_dir
        self._is_dated = options.output not in (None, "-") and not options.json_output
        self._messages, self._cleanup = messages, cleanup
        self._is_open = self._has_failed = False

    def start(self, table: Table) -> None:
        if not self._is_open:
            self._is_open = True
            if self._folder is not None:
                _make_folder(self._folder)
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


def _make_folder(path: str) -> None:
    try:
        # Ranks race to make it, and a shared file system may not show the winner's at once.
        with suppress(FileExistsError):
            os.makedirs(path)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a path"
        raise UsageError(f"cannot make the folder {path}: {cause}") from None


def shows_on_terminal(options: argparse.Namespace) -> bool:
    if options.log_fd is not None:
        return os.isatty(options.log_fd)
    return options.output in (None, "-") and os.isatty(STDERR)


def counts_output(options: argparse.Namespace, *, quiet: bool) -> Output | None:
    if options.output and options.log_fd is not None:
        raise UsageError("-o and --log-fd conflict")
    if options.log_fd is not None:
        import fcntl

        try:
            if fcntl.fcntl(options.log_fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                return Output(options.log_fd)
        except OSError:
            pass
        raise UsageError(f"--log-fd: {options.log_fd} is not open for writing")
    if options.output in (None, "-"):
        return None if quiet else Output(STDERR)
    return Output(options.output, append=options.append)


def _recording(options: argparse.Namespace, path: str) -> Output:
    output = Output(path)
    if options.output and os.path.realpath(options.output) == os.path.realpath(path):
        raise UsageError("-o and --record name the same file")
    if options.record_dir is not None:
        output._refuse_old("run it again")
    elif options.subcommand == "record":
        _protect_other_files(output, path, force=options.force)
    elif not options.force:
        output._refuse_old("choose another name, or add --force to replace it")
    return output


def _protect_other_files(output: Output, path: str, *, force: bool) -> None:
    """As in perf, an earlier recording gives way. One that perf made never does."""
    from pmuctl._record.reader import is_perf_data, is_recording

    if is_perf_data(path):
        raise UsageError(f"{path} is perf's own recording", "name another file, with record -o")
    if not (force or is_recording(path) or (os.path.isfile(path) and not os.path.getsize(path))):
        output._refuse_old("it is no recording; choose another name, or add --force to replace it")
