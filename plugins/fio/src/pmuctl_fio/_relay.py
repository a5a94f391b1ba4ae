"""A process that takes all of fio's output, whatever becomes of pmuctl.

pmuctl sends it lines: `read` for each mark once the counters are, and `ask NUMBER AT LAG`. It
sends JSON objects: a `mark`, the totals of a phase that has `ended`, an `answer`, the `final`
totals, or something to `say`.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import select
import socket
import struct
from time import monotonic
from typing import Any

from pmuctl import Ending, Target
from pmuctl_fio._command import Command
from pmuctl_fio._folder import Folder
from pmuctl_fio._job_files import JobTraits
from pmuctl_fio._jobs import Jobs
from pmuctl_fio._output import Output, write

_CREDENTIALS = struct.Struct("iII")
#: Between looks at whether fio is there.
_POLL_SECONDS = 0.5


def output_pair() -> tuple[socket.socket, socket.socket]:
    """The relay's end and fio's. Unlike a pipe, it says which of fio's processes wrote what."""
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    # SIGUSR1 kills a fio that is past its final report. With no room for one, fio cannot get there
    # unseen.
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 0)
    ours.setblocking(False)
    return ours, theirs


class Relay:
    """`errors` is fio's standard error, which with `--output` goes to that file too."""

    def __init__(
        self, control: socket.socket, source: socket.socket, errors: int, folder: Folder
    ) -> None:
        self._control, self._source, self._errors, self._folder = control, source, errors, folder
        self._is_connected = self._has_source = True
        self._requests, self._unsent = b"", bytearray()
        self._fio: Ending | None = None

    def run(self, command: Command, traits: JobTraits) -> None:
        try:
            self._sink = 1
            if command.output is not None:
                flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC
                try:
                    self._sink = os.open(command.output, flags, 0o666)
                except OSError as error:
                    self._control.sendall(f"{error.strerror}".encode())
                    raise
            self._control.sendall(b"\n")
            self._jobs = Jobs(traits, self._folder, self._send)
            has_eta_lines = "eta-newline" in command.given and command.output is not None
            self._output = Output(
                self._jobs, command.formats, self._sink, has_eta_lines=has_eta_lines
            )
            self._serve()
        finally:
            self._folder.open_gate()
            self._folder.remove()

    def _serve(self) -> None:
        while self._has_source or self._errors >= 0:
            self._wait(self._jobs.step())
            self._read_source()
            self._read_errors()
            self._look_for_fio()
            self._read_requests()
        self._end()
        with contextlib.suppress(OSError):
            self._control.settimeout(None)
            self._folder.remove()  # pmuctl may have stalled
            self._control.sendall(self._unsent)

    def _wait(self, until: float) -> None:
        waiter = select.poll()
        if self._has_source:
            waiter.register(self._source, select.POLLIN)
        if self._errors >= 0:
            waiter.register(self._errors, select.POLLIN)
        if self._is_connected:
            self._flush()
            waiter.register(self._control, select.POLLIN | select.POLLOUT * bool(self._unsent))
        waiter.poll(math.ceil(1000 * max(min(until - monotonic(), _POLL_SECONDS), 0)))

    def _read_source(self) -> None:
        while self._has_source:
            # Outside a report, a little at a time: see `output_pair`.
            size = 1 << 16 if self._output.is_in_json else 256
            try:
                data, extras, _, _ = self._source.recvmsg(size, socket.CMSG_SPACE(12))
            except BlockingIOError:
                return
            if data:
                self._output.feed(_CREDENTIALS.unpack(extras[0][2])[0], data)
                self._flush()
            else:
                self._has_source = False

    def _read_errors(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._errors >= 0:
                if not (data := os.read(self._errors, 1 << 16)):
                    self._errors = -1
                write(2, data)
                if self._sink != 1 and not os.path.sameopenfile(self._sink, 2):
                    write(self._sink, data)

    def _look_for_fio(self) -> None:
        """What fio started may outlive it, and keep its output open."""
        if self._fio is None and self._jobs.pid:
            self._fio = Ending(Target(processes=[self._jobs.pid]))
        if not self._has_source or (self._fio is not None and self._fio.has_come()):
            self._read_source()
            self._read_errors()
            self._end()

    def _end(self) -> None:
        self._jobs.take_end(is_final=self._output.finish())
        self._folder.open_gate()

    def _read_requests(self) -> None:
        if not self._is_connected:
            return
        try:
            data = self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        *lines, self._requests = (self._requests + data).split(b"\n")
        for request, *values in map(bytes.split, lines):
            if request == b"read":
                self._jobs.take_read()
            else:
                self._read_source()
                self._look_for_fio()
                self._jobs.take_question(int(values[0]), float(values[1]), float(values[2]))
        if not data:
            self._is_connected = False
            self._jobs.take_hangup()

    def _send(self, **fields: Any) -> None:
        if self._is_connected:
            self._unsent += json.dumps(fields).encode() + b"\n"

    def _flush(self) -> None:
        if self._unsent:
            with contextlib.suppress(OSError):
                del self._unsent[: self._control.send(self._unsent, socket.MSG_DONTWAIT)]
