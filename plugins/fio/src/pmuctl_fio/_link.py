"""pmuctl's end of the link to one run's relay."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic, time
from typing import NamedTuple

from pmuctl import PmuctlError, Run
from pmuctl_fio._command import Command, parse_command
from pmuctl_fio._folder import HOOK_VARIABLE, Folder
from pmuctl_fio._job_files import find_traits, movable_text
from pmuctl_fio._jobs import LATE
from pmuctl_fio._readings import Reader
from pmuctl_fio._relay import Relay, output_pair
from pmuctl_fio._report import Totals, add_up

#: The seconds to wait for the totals of a phase or of the run.
_TIMEOUT = 4.0
#: By how much fio's figures may miss a reading: a part of the interval, or else seconds.
_LAG, _LAG_OF_TOTALS = 0.1, 0.1
_GONE = "the process that reads fio's output has ended", None


class _Mark(NamedTuple):
    is_end: bool
    due_ns: int
    flaws: dict[str, int]


class Link:
    def __init__(self, run: Run) -> None:
        self._run = run
        #: For the next reading, and as of the last phase's end.
        self._totals = self._at_last_end = add_up(())
        self._received = bytearray()
        #: Those that the core has yet to read.
        self._marks: deque[_Mark] = deque()
        #: The totals of those that end a phase. `_overdue` of them came too late, or will.
        self._ended: deque[Totals] = deque()
        self._overdue = 0
        self._asked = self._answered = 0
        #: Once fio has gone: its totals.
        self._final: Totals | None = None
        self._is_gone = False
        self._socket, theirs = socket.socketpair()
        run.cleanup.enter_context(self._socket)
        with theirs:
            self._start(parse_command(run.argv), theirs)
        run.watch(self._socket.fileno(), self._listen)

    def _start(self, command: Command, control: socket.socket) -> None:
        run, traits = self._run, find_traits(command)
        self._folder = folder = Folder()
        with contextlib.ExitStack() as given, contextlib.ExitStack() as undo:
            undo.callback(folder.remove)
            run.argv[:] = _argv(command, folder)
            if command.job_files[1:]:
                run.environment[HOOK_VARIABLE] = folder.hook
            if run.user is not None:
                folder.give_to(run.user)
            source, sink = output_pair()
            given.enter_context(source)
            run.descriptors[1], errors = sink.detach(), -1
            if command.output is not None:
                errors, run.descriptors[2] = os.pipe()
                given.callback(os.close, errors)
                os.set_blocking(errors, False)
            relay = Relay(control, source, errors, folder)
            kept = 1, 2, control.fileno(), source.fileno(), errors
            pid = run.fork(lambda: relay.run(command, traits), kept)
            undo.pop_all()
        control.close()
        run.cleanup.callback(self._close, pid)
        if (failure := self._socket.recv(1000)) != b"\n":
            self._is_gone = True
            raise PmuctlError(f"fio --output: cannot open '{command.output}': {failure.decode()}")
        self._socket.setblocking(False)

    def reader(self, keys: Sequence[str]) -> Reader:
        return Reader(keys, lambda: self._totals)

    def update(self) -> None:
        """Brings the totals up to now, or to the next mark."""
        self._listen()
        if not (self._marks or self._is_gone or self._final) and not self._ask():
            return
        if not self._marks:
            self._totals = self._final or {"why": _GONE}
        elif not self._marks[0].is_end:
            self._totals = self._at_last_end | {"flaws": self._marks[0].flaws}
        elif self._wait(_TIMEOUT, lambda: bool(self._ended)):
            self._totals = self._at_last_end = self._ended[0]
        else:
            self._totals = self._at_last_end = {"why": LATE}

    def _ask(self) -> bool:
        """Returns whether a mark or fio's end has come instead, which can stand for the answer."""
        interval = None if self._run.has_ended else self._run.interval
        lag = interval * _LAG if interval else _LAG_OF_TOTALS
        # The first is for the baseline, and the relay may be slow to start.
        wait = min(interval / 2, _TIMEOUT) if interval and self._asked else _TIMEOUT
        self._asked, latest = self._asked + 1, monotonic() + lag
        self._send(f"ask {self._asked} {time()} {lag}")
        self._totals = {"why": LATE}
        self._wait(wait, lambda: self._answered == self._asked or bool(self._marks or self._final))
        if self._answered == self._asked:
            return False
        if self._marks:
            mark = self._marks[0]
            return self._run.has_ended or not mark.is_end or mark.due_ns <= latest * 1e9
        return self._is_gone or self._final is not None

    def _send(self, request: str) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(request.encode() + b"\n", socket.MSG_NOSIGNAL)

    def _wait(self, seconds: float, is_done: Callable[[], bool]) -> bool:
        deadline, waiter = monotonic() + seconds, select.poll()
        waiter.register(self._socket, select.POLLIN)
        while self._listen() and not is_done() and (left := deadline - monotonic()) > 0:
            waiter.poll(left * 1000)
        return is_done()

    def _listen(self) -> bool:
        """Takes what has come. False once nothing more can."""
        while not self._is_gone:
            try:
                data = self._socket.recv(1 << 16)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            *lines, self._received = (self._received + data).split(b"\n")
            for line in lines:
                self._take(line)
            self._is_gone = not data
            if self._is_gone and self._final is None:
                self._folder.open_gate()
                self._folder.remove()
                self._folder.close_gate()
        return not self._is_gone

    def _take(self, line: bytearray) -> None:
        message = json.loads(line)
        if "say" in message:
            self._run.say(message["say"])
        elif "mark" in message:
            self._marks.append(_Mark(message["is_end"], message["due_ns"], message["flaws"]))
            self._run.mark(message["mark"], self._go_on, due_ns=message["due_ns"])
        elif "final" in message:
            self._final = message["final"]
        elif "ended" in message:
            if message.get("is_lost") or self._overdue:
                self._run.mark(None)
            if self._overdue:
                self._overdue -= 1
            else:
                self._ended.append(message["ended"])
        elif message["answer"] == self._asked and not self._marks:  # else it is from after one
            self._answered, self._totals = self._asked, message["totals"]

    def _go_on(self) -> None:
        if self._marks.popleft().is_end:
            if self._ended:
                self._ended.popleft()
            else:
                self._overdue += 1
        self._send("read")

    def _close(self, relay: int) -> None:
        """A fio that is still running keeps its relay."""
        if self._final is not None:
            self._wait(1, lambda: False)
            self._folder.remove()  # under --run-as, the relay may lack the right
        with contextlib.suppress(ChildProcessError):
            os.waitpid(relay, 0 if self._is_gone else os.WNOHANG)


def _argv(command: Command, folder: Folder) -> list[str]:
    formats = ",".join(sorted(command.formats | {"json+"}))
    ours = ["--debug=process", f"--output-format={formats}", f"--exec_prerun={folder.hook}"]
    if os.isatty(1) and command.given.get("eta") not in ("always", "never"):
        ours.append("--eta=always")
    arguments = [*command.arguments]
    for place in command.job_files[1:]:
        if (text := movable_text(arguments[place])) is not None:
            arguments[place] = folder.hooked_copy(text)
    return [*command.start, *ours, *arguments]
