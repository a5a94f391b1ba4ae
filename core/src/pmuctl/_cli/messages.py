"""What a command says on standard error: notes, errors, and what plugins print."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pmuctl._api.errors import OutputError, PmuctlError, PositionedError
from pmuctl._api.secrets import concealed
from pmuctl._api.text import printable
from pmuctl._cli.output import STDERR, Output
from pmuctl._plugins import watchdog

if TYPE_CHECKING:
    from pmuctl._formats.notes import Notes, Trouble

_LONGEST_PRINT = 4096


class Messages:
    def __init__(self) -> None:
        self.output = Output(STDERR)
        #: How each line begins, so that it is not mistaken for a row.
        self.prefix = ""
        #: Whether to leave notes out.
        self.quiet = False
        self.verbose = False
        #: The reasons that the user has been given, here or in the results.
        self.given: set[str] = set()
        #: By a row's name: what the results call it, where that differs.
        self.titles: Mapping[str, str] = {}
        self._notes: Notes | None = None

    def write(self, text: str) -> None:
        with contextlib.suppress(OutputError):  # there is nowhere left to say so
            self.output.write(concealed(text))

    def say(self, message: str) -> None:
        self.write(f"{self.prefix}pmuctl: {printable(concealed(message))}\n")

    def note(self, message: str) -> None:
        if not self.quiet:
            self.say(message)

    def announce(self, is_counting: bool) -> None:
        """In perf's words, which scripts wait for."""
        if not self.quiet:
            self.write(f"{self.prefix}Events {'enabled' if is_counting else 'disabled'}\n")

    def news(self, troubles: Iterable[Trouble]) -> list[str]:
        """A line for each reason that has not been given for those rows before."""
        if not (troubles := list(troubles)):
            return []
        if self._notes is None:
            from pmuctl._formats.notes import Notes

            self._notes = Notes()
        self.given.update(note.why.reason for _, note in troubles if note.why)
        return self._notes.news(troubles, self.titles)

    def explain(self, troubles: Iterable[Trouble], where: str = "") -> None:
        for line in self.news(troubles):
            self.note(where + line)

    def forget_reasons(self) -> None:
        self._notes = None

    def forget_amounts(self) -> None:
        if self._notes is not None:
            self._notes.forget_amounts()

    def problems(self, problems: Iterable[PmuctlError]) -> None:
        """Says each plugin's fault once."""
        for problem in problems:
            if problem.reason not in self.given:
                self.given.add(problem.reason)
                self.say(str(problem))

    def error(self, error: PmuctlError) -> None:
        self.prefix = ""
        self.say(str(error))
        if isinstance(error, PositionedError) and error.text and os.isatty(STDERR):
            excerpt, position = error.excerpt()
            indent = " " * len(printable(excerpt[:position]))
            self.write(f"    {printable(excerpt)}\n    {indent}^\n")
        self.tracebacks([error])

    def tracebacks(self, errors: Iterable[PmuctlError | None]) -> None:
        """With -v."""
        for error in errors if self.verbose else ():
            if error is not None and error.__cause__ is not None:
                import traceback

                lines = "".join(traceback.format_exception(error.__cause__)).splitlines()
                self.write("".join(printable(line) + "\n" for line in lines))

    @contextlib.contextmanager
    def taking_prints(self, *, only_of_hooks: bool) -> Iterator[None]:
        """Turns what plugins print into notes."""
        applies = watchdog.is_in_hook if only_of_hooks else lambda: True
        streams = [_Prints(each, self._note_print, applies) for each in (sys.stdout, sys.stderr)]
        try:
            with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
                yield
        finally:
            for stream in streams:
                stream.end_line()

    def _note_print(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # it would pass for the plugin's fault
            self.note(f"a plugin printed: {line}")


class _Prints:
    """Stands in for `sys.stdout` or `sys.stderr`."""

    def __init__(
        self, stream: Any, note: Callable[[str], None], applies: Callable[[], bool]
    ) -> None:
        self._stream = stream or io.StringIO()
        self._note, self._applies = note, applies
        self._line = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if not self._applies():
            return int(self._stream.write(text))
        *lines, self._line = (self._line + text).split("\n")
        for line in filter(None, lines):
            self._note(line)
        if len(self._line) > _LONGEST_PRINT:
            self.end_line()
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def end_line(self) -> None:
        line, self._line = self._line, ""
        if line:
            self._note(line)
