"""pmuctl's end of the link to each run's collector."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
from collections.abc import Sequence
from time import monotonic, monotonic_ns
from typing import Any

from pmuctl import Missing, PmuctlError, Run
from pmuctl_app._collector import Collector
from pmuctl_app._figures import Figures
from pmuctl_app._folder import Folder
from pmuctl_app._output import Tap, tap_output
from pmuctl_app._patterns import PHASE, Pattern

#: The seconds that the collector gets to answer.
_TIMEOUT = 4.0
_SILENT = Missing("the process that reads the command's lines did not answer in time")
_GONE = Missing("the process that reads the command's lines has ended")


class Link:
    def __init__(self, has_fifo: bool, patterns: Sequence[Pattern]) -> None:
        self.figures = Figures([each.name for each in patterns if each.name != PHASE])
        self._has_fifo, self._patterns = has_fifo, patterns
        self._connection: _Connection | None = None
        self._names = 0

    def prepare(self, run: Run) -> None:
        if not run.argv:
            raise PmuctlError("the plugin app needs a command")
        ours, theirs = socket.socketpair()
        run.cleanup.enter_context(ours)
        with theirs, contextlib.ExitStack() as given:
            folder = Folder(run.user) if self._has_fifo else None
            if folder is not None:
                given.callback(folder.close)
                run.environment["PMUCTL_APP"] = folder.fifo
            taps = tap_output(run.descriptors, run.user) if self._patterns else []
            for tap in taps:
                given.callback(tap.close)
            # A mark's reading may have to wait for a tick's.
            mark_timeout = 2 * run.timeout + 1
            collector = Collector(
                theirs, folder, taps, self.figures.kinds, self._patterns, mark_timeout
            )
            pid = run.fork(collector.serve, _descriptors(theirs, folder, taps))
        self.figures.begin_run()
        self._connection = connection = _Connection(ours, pid, folder, run, self.figures)
        run.cleanup.callback(connection.close)
        run.watch(ours.fileno(), connection.listen)

    def news(self) -> bool:
        if self._connection is not None:
            self._connection.sync()
        known, self._names = self._names, len(self.figures.kinds)
        return self._names > known


def _descriptors(control: socket.socket, folder: Folder | None, taps: Sequence[Tap]) -> set[int]:
    own = (folder.reader, folder.keeper, folder.listener.fileno()) if folder else ()
    return {control.fileno(), *own, *(each for tap in taps for each in (tap.source, tap.sink))}


class _Connection:
    def __init__(
        self, link: socket.socket, pid: int, folder: Folder | None, run: Run, figures: Figures
    ) -> None:
        self._socket, self._pid, self._folder = link, pid, folder
        self._run, self._figures = run, figures
        link.setblocking(False)
        self._received = bytearray()
        self._asked = self._answered = 0
        #: While it is, the figures stay as they were at the mark.
        self._is_at_mark = False
        self._is_finishing = self._is_gone = False
        #: Once the collector has passed all output on: whether it is about to end.
        self._is_leaving: bool | None = None

    def _send(self, request: str) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(request.encode() + b"\n", socket.MSG_NOSIGNAL)

    def sync(self) -> None:
        """Brings the figures up to now, or to the next mark."""
        if self._is_at_mark or self._is_gone:
            return
        if not self._asked:
            self._send(f"pid {self._run.pid}")
        was_silent = self._figures.failure is _SILENT and not self._run.has_ended
        if not (self._is_finishing or was_silent):
            self._asked, self._is_finishing = self._asked + 1, self._run.has_ended
            self._send(f"{'finish' if self._is_finishing else 'sync'} {self._asked}")
        deadline = monotonic() + _TIMEOUT * (not was_silent)
        while self.listen() and not self._is_at_mark and self._answered != self._asked:
            if not self._wait(deadline):
                self._figures.failure = _SILENT
                self._run.say(_SILENT.reason)
                return
        self._figures.failure = _GONE if self._is_gone else None
        self._figures.has_ended = self._is_finishing and self._answered == self._asked

    def _wait(self, deadline: float) -> bool:
        waiter = select.poll()
        waiter.register(self._socket, select.POLLIN)
        return bool(waiter.poll(max(deadline - monotonic(), 0) * 1000))

    def listen(self) -> bool:
        """Takes what has come, up to a mark. False once nothing more can."""
        while not (self._is_at_mark or self._is_gone):
            if (end := self._received.find(b"\n")) >= 0:
                self._take(json.loads(self._received[:end]))
                del self._received[: end + 1]
                continue
            try:
                data = self._socket.recv(1 << 16)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            self._received += data
            if not data:
                self._lose()
        return not self._is_gone

    def _take(self, message: dict[str, Any]) -> None:
        self._figures.apply(message["changes"], message["spoilt"])
        self._answered = message.get("synced", self._answered)
        self._is_leaving = message.get("is_leaving", self._is_leaving)
        for remark in message.get("remarks", ()):
            self._run.say(remark)
        if "mark" in message:
            self._is_at_mark = True
            # A wait that has run out was idle time, beside which the delay would look small.
            due_ns = message["waits_ns" if monotonic_ns() < message["waits_ns"] else "sent_ns"]
            self._run.mark(
                message["mark"], self._go_on, due_ns=due_ns, in_order=message["in_order"]
            )

    def _go_on(self) -> None:
        self._is_at_mark = False
        self._send("read")
        self.listen()

    def _lose(self) -> None:
        self._is_gone, self._figures.failure = True, _GONE
        self._run.mark(None)
        if self._folder is not None:  # or a writer would wait for ever
            self._folder.remove()

    def close(self) -> None:
        """Lets the command's last output go before ours."""
        deadline = monotonic() + _TIMEOUT
        while self._is_finishing and self.listen() and self._is_leaving is None:
            if self._is_at_mark or not self._wait(deadline):
                break
        self._socket.close()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0 if self._is_leaving else os.WNOHANG)
