"""Splits fio's output into what the user would have had, and what the plugin asked for."""

from __future__ import annotations

import contextlib
import os
import re
import select
from collections.abc import Collection

from pmuctl_fio._folder import HOOK_VARIABLE
from pmuctl_fio._jobs import Jobs
from pmuctl_fio._report import Report, as_asked

_LINE = re.compile(rb"[^\r\n]*[\r\n]")
_GREETING = b"fio: set debug option process\n"
_DEBUG = re.compile(rb"process +(\d{1,10}) +(?:pid=(\d{1,10}): runstate (\w+) -> (\w+)\n)?")
_EXEC = re.compile(rb"(.*) : Saving output of (prerun|postrun) in \1\.\2\.txt\n")
_HOOK = re.compile(rb".*# %s > (.*)\.prerun\.txt 2>&1\n" % HOOK_VARIABLE.encode())
_TERSE = re.compile(rb"[2-5]?;")
#: The lines of a report in the normal format, which has no mark at its end.
_NORMAL = re.compile(rb"\s|.*: \(groupid=\d|Run status group|Disk stats|CPU idleness")
_SIGNALLED = b"fio: terminating on signal"
_LONGEST_LINE = 1 << 20


class Output:
    """A report is its terse lines, its JSON and its normal text, in that order.

    One that the plugin asked for is held back. It is the final report if no other follows.
    """

    def __init__(
        self, jobs: Jobs, formats: Collection[str], sink: int, *, has_eta_lines: bool
    ) -> None:
        self._jobs, self._formats, self._sink = jobs, formats, sink
        self._has_eta_lines = has_eta_lines
        #: By sender. Only what one process writes is in order, line by line.
        self._unfinished: dict[int, bytes] = {}
        self._json: bytearray | None = None
        #: The part of a report that fio is in.
        self._part = ""
        self._held: list[bytes] | None = None
        self._may_be_final = self._has_debugged = False
        #: By job name: fio's notices of an `exec_prerun` that may prove to be the hook.
        self._notices: list[tuple[bytes, bytes]] = []

    @property
    def is_in_json(self) -> bool:
        return self._json is not None

    def feed(self, sender: int, data: bytes) -> None:
        data = self._unfinished.pop(sender, b"") + data
        if data == b"\n" and self._has_eta_lines and self._json is None:
            write(1, data)
            return
        start = 0
        while start < len(data):
            if self._json is not None and sender == self._jobs.pid:
                start = self._take_json(data, start)
            elif line := _LINE.match(data, start):
                self._take_line(sender, line[0])
                start = line.end()
            elif len(data) - start > _LONGEST_LINE:
                write(self._sink, data[start:])
                return
            else:
                self._unfinished[sender] = data[start:]
                return

    def _take_json(self, data: bytes, start: int) -> int:
        """Returns how far it took `data`."""
        assert self._json is not None
        known = len(self._json)
        self._json += data[start:]
        if (end := self._json.find(b"\n}\n", max(known - 2, 0)) + 3) < 3:
            return len(data)
        text, self._json, self._part = bytes(self._json[:end]), None, "normal"
        self._jobs.take_report(Report(text), is_answer=self._held is not None)
        self._show_report(as_asked(text, self._formats))
        return start + end - known

    def _take_line(self, sender: int, line: bytes) -> None:
        is_main = sender == self._jobs.pid
        if line == _GREETING and not self._jobs.pid:
            self._jobs.pid = sender
        elif found := _DEBUG.match(line):
            if not self._has_debugged:
                self._has_debugged = True
                self._jobs.take_pid(sender, is_fio=sender == int(found[1]))
            if found[2]:
                self._jobs.take_state(int(found[2]), found[3].decode(), found[4].decode())
                if not self._jobs.any_left:
                    self._show_notices()
        elif found := _HOOK.fullmatch(line):
            self._take_hook(found[1])
        elif found := _EXEC.fullmatch(line):
            if found[2] == b"prerun":
                self._notices.append((found[1], line))
                self._jobs.take_name(os.fsdecode(found[1]))
            else:
                self._show_notices(found[1])
                write(self._sink, line)
        elif line.endswith(b"\r"):
            write(1, line)  # the progress line never goes to --output
        elif is_main and line == b"{\n":
            self._begin_report("json")
            self._json = bytearray(line)
        elif is_main and "terse" in self._formats and _TERSE.match(line):
            self._begin_report("terse")
            self._show_report(line)
        elif is_main and self._part == "normal" and _NORMAL.match(line):
            self._show_report(line)
        else:
            lost_its_break = line.startswith(_SIGNALLED) and self._part and self._held is not None
            write(self._sink, b"\n" + line if lost_its_break else line)

    def _take_hook(self, name: bytes) -> None:
        for notice in self._notices:
            if notice[0] == name:
                self._notices.remove(notice)
                self._jobs.take_waiter()
                return

    def _show_notices(self, name: bytes | None = None) -> None:
        write(self._sink, b"".join(line for job, line in self._notices if name in (None, job)))
        self._notices = [notice for notice in self._notices if name not in (None, notice[0])]

    def _begin_report(self, part: str) -> None:
        if self._part != "terse":
            self._held = [] if self._jobs.asked else None
            self._may_be_final = not self._jobs.any_left
        self._part = part

    def _show_report(self, text: bytes) -> None:
        if self._held is None:
            write(self._sink, text)
        else:
            self._held.append(text)

    def finish(self) -> bool:
        """Returns whether fio's last report came after its last job."""
        self._show_notices()
        if self._held and self._may_be_final:
            write(self._sink, b"".join(self._held))
        write(self._sink, b"".join(self._unfinished.values()))
        self._held, self._unfinished = None, {}
        return self._may_be_final and self._json is None and not self._jobs.any_left


def write(descriptor: int, data: bytes) -> None:
    """Waits for a slow reader and passes over an error, as fio does."""
    with contextlib.suppress(OSError):
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                waiter = select.poll()
                waiter.register(descriptor, select.POLLOUT)
                waiter.poll()
