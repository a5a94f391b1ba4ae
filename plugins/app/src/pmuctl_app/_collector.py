"""A process that takes all that the command sends and prints, whatever becomes of pmuctl.

pmuctl sends it lines: `pid N`, `sync N`, `finish N`, and `read` for each mark once the counters
are. It sends JSON objects: the changes since the last, and a `mark`, a `synced` or an `is_leaving`.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import select
import signal
import socket
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from time import monotonic_ns
from typing import Any

from pmuctl import Ending, Target
from pmuctl_app._counts import Counts
from pmuctl_app._folder import Folder
from pmuctl_app._output import Tap
from pmuctl_app._patterns import Pattern
from pmuctl_app._tally import LONGEST_SENT, Lines, Tally

#: How often waiting callers are told that we still run, and ended processes are looked for.
_PERIOD_NS = 500_000_000
#: What a line is taken to have waited before it woke us.
_WAKING_NS = 1_000_000
#: In seconds of CPU time. A search of one line gets from this to twice as much.
_LONGEST_SEARCH = 0.5
#: Marks that pmuctl has not caught up with are lost past so many, or so many bytes.
_MOST_MARKS, _MOST_UNSENT = 20_000, 1 << 24


class Collector:
    """A mark waits `mark_timeout` seconds for its counters to be read."""

    def __init__(
        self,
        control: socket.socket,
        folder: Folder | None,
        taps: Sequence[Tap],
        kinds: Mapping[str, str],
        patterns: Sequence[Pattern],
        mark_timeout: float,
    ) -> None:
        self._control: socket.socket | None = control
        self._folder, self._taps = folder, taps
        self._counts = Counts(folder.counts) if folder else None
        self._fifo = folder.reader if folder else -1
        self._tally = Tally(kinds, patterns, self._mark)
        self._sent, self._requests = Lines(LONGEST_SENT), Lines(100)
        self._timeout_ns = int(mark_timeout * 1e9)
        self._unsent = bytearray()
        self._command: Ending | None = None
        #: Whether anyone is left to tell.
        self._is_counting = True
        self._has_sent_last = False
        #: Those who have connected, and have yet to send a whole line.
        self._callers: dict[socket.socket, Lines] = {}
        #: For each mark that pmuctl has yet to read: when it is overdue. Then who waits for which.
        self._marks: deque[int] = deque()
        self._waiting: dict[int, socket.socket] = {}
        self._marks_read = 0
        self._caller: socket.socket | None = None
        #: The phase that the last of the lost marks began, if any were lost.
        self._lost: list[str | None] = []
        #: The channel being read, and those that figures have come by.
        self._channel: object = None
        self._channels: set[object] = set()
        #: When what is being read was sent, at the earliest.
        self._since_ns = self._periodic_at_ns = self._woken_ns = monotonic_ns()

    def serve(self) -> None:
        if self._taps:  # a pattern can backtrack for ever
            signal.signal(signal.SIGVTALRM, self._tally.interrupt_slow_search)
            signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_SEARCH, _LONGEST_SEARCH)
        while self._control or self._folder or self._has_streams():
            handlers = self._handlers()
            for descriptor in self._wait(handlers):
                handlers[descriptor][1]()
            if monotonic_ns() >= self._periodic_at_ns:
                self._do_periodic_work()
            if not self._is_counting:
                self._shut_down()
            self._flush()

    def _has_streams(self) -> bool:
        return self._fifo >= 0 or any(tap.source >= 0 or tap.unsent for tap in self._taps)

    def _handlers(self) -> dict[int, tuple[int, Callable[[], object]]]:
        """By descriptor: what to wait for, and what to do then."""
        found: dict[int, tuple[int, Callable[[], object]]] = {}
        if self._fifo >= 0:
            found[self._fifo] = select.POLLIN, self._read_fifo
        for tap in self._taps:
            if tap.has_room:
                found[tap.source] = select.POLLIN, functools.partial(self._read_tap, tap)
            if tap.unsent:
                found[tap.sink] = select.POLLOUT, tap.write
        if self._folder is not None:
            found[self._folder.listener.fileno()] = select.POLLIN, self._accept
        for caller in self._callers:
            found[caller.fileno()] = select.POLLIN, functools.partial(self._read_caller, caller)
        if self._control is not None:
            events = select.POLLIN | select.POLLOUT * bool(self._unsent)
            found[self._control.fileno()] = events, self._read_requests
        return found

    def _wait(self, handlers: Mapping[int, tuple[int, object]]) -> list[int]:
        waiter = select.poll()
        for descriptor, (events, _) in handlers.items():
            waiter.register(descriptor, events)
        self._since_ns, began = self._woken_ns, monotonic_ns()
        if not (ready := waiter.poll(0)):
            ready = waiter.poll(max(self._periodic_at_ns - began, 0) / 1e6)
            was_stopped = monotonic_ns() > max(self._periodic_at_ns, began) + 20 * _WAKING_NS
            self._since_ns = began if was_stopped else monotonic_ns()
        self._woken_ns = monotonic_ns()
        return [descriptor for descriptor, _ in ready]

    def _do_periodic_work(self) -> None:
        now = monotonic_ns()
        self._periodic_at_ns = now + _PERIOD_NS
        for number, caller in list(self._waiting.items()):
            if now >= self._marks[number - self._marks_read] or not _is_there(caller):
                self._waiting.pop(number).close()
        if self._is_counting:
            self._read_fifo()  # an earlier mark would get what is counted since
            self._read_counts()

    # What the command sends.

    def _read_fifo(self, *, is_last: bool = False) -> None:
        if self._fifo < 0:
            return
        data = b""
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(self._fifo, 1 << 20)):
                os.close(self._fifo)
                self._fifo = -1
        self._take("fifo", self._sent.feed(data + b"\n" * is_last), self._tally.sent)

    def _read_tap(self, tap: Tap, *, is_last: bool = False) -> None:
        self._take(tap, tap.read(is_last=is_last), self._tally.printed)

    def _take(self, channel: object, lines: list[bytes], parse: Callable[[bytes], None]) -> None:
        if self._is_counting:
            self._channel, before = channel, self._tally.values
            for line in lines:
                parse(line)
            if self._tally.values != before:
                self._channels.add(channel)

    def _read_counts(self) -> None:
        for name, gain in self._counts.gains() if self._counts else ():
            self._tally.counted(name, gain)
            self._channels.add("counts")

    def _read_streams(self, *, is_last: bool = False) -> None:
        self._read_fifo(is_last=is_last)
        for tap in self._taps:
            self._read_tap(tap, is_last=is_last)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while self._folder is not None:
                caller = self._folder.listener.accept()[0]
                caller.setblocking(False)
                self._callers[caller] = Lines(LONGEST_SENT)
                self._read_caller(caller)

    def _read_caller(self, caller: socket.socket) -> None:
        if caller not in self._callers:
            return
        try:
            lines = self._callers[caller].feed(caller.recv(1 << 16) or b"\n")
        except BlockingIOError:
            return
        except OSError:
            lines = [b""]
        if lines:
            del self._callers[caller]
            self._read_streams()
            self._caller = caller if _is_there(caller) else None
            self._take("socket", lines, self._tally.sent)
            self._caller = None
            if caller not in self._waiting.values():
                caller.close()

    def _mark(self, name: str | None) -> None:
        if len(self._marks) >= _MOST_MARKS or len(self._unsent) > _MOST_UNSENT or self._lost:
            self._lost = [None, name]
        else:
            self._send_mark(name)

    def _send_mark(self, name: str | None) -> None:
        now, caller, self._caller = monotonic_ns(), self._caller, None
        self._read_counts()
        waits_ns = 0
        if caller is not None and not (self._marks and self._marks[0] <= now):
            self._waiting[self._marks_read + len(self._marks)] = caller
            waits_ns = now + self._timeout_ns
        self._marks.append(now + self._timeout_ns)
        in_order = caller is not None or self._channels <= {self._channel}
        self._send(
            mark=name, sent_ns=self._since_ns - _WAKING_NS, waits_ns=waits_ns, in_order=in_order
        )

    def _send_lost_marks(self) -> None:
        lost, self._lost = self._lost, []
        for name in lost:
            self._send_mark(name)

    # What pmuctl asks.

    def _read_requests(self) -> None:
        assert self._control is not None
        try:
            data = self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._hang_up()
        for line in self._requests.feed(data):
            request, _, number = line.decode().partition(" ")
            if request == "pid":
                self._command = Ending(Target(processes=[int(number)]))
            elif request == "read":
                self._marks.popleft()
                if caller := self._waiting.pop(self._marks_read, None):
                    caller.close()
                    self._tally.taken_at = monotonic_ns() / 1e9
                self._marks_read += 1
                if self._lost and len(self._marks) < _MOST_MARKS // 2:
                    self._send_lost_marks()
            else:
                self._sync(int(number), is_last=request == "finish")

    def _sync(self, number: int, *, is_last: bool) -> None:
        self._read_streams(is_last=is_last)
        self._read_counts()
        remarks = []
        if is_last:
            self._send_lost_marks()
            self._is_counting = False
            errors = {tap.error for tap in self._taps if tap.error}
            remarks = [f"some of the command's output was lost: {error}" for error in errors]
            remarks += self._tally.remarks()
        self._send(synced=number, remarks=remarks)

    def _send(self, **fields: Any) -> None:
        if self._control is not None:
            self._unsent += json.dumps(self._tally.take() | fields).encode() + b"\n"

    def _flush(self) -> None:
        if self._control is not None and self._unsent:
            try:
                del self._unsent[: self._control.send(self._unsent, socket.MSG_DONTWAIT)]
            except BlockingIOError:
                return
            except OSError:
                self._hang_up()

    def _hang_up(self) -> None:
        if self._control is not None:
            self._control.close()
        self._control, self._is_counting = None, False
        while self._waiting:
            self._waiting.popitem()[1].close()

    def _shut_down(self) -> None:
        """The FIFO stays as long as the command, and each stream as long as its writers."""
        if self._folder is not None and (self._command is None or self._command.has_come()):
            folder, self._folder = self._folder, None
            folder.remove()
            folder.listener.close()
            os.close(folder.keeper)
            self._read_fifo()
        if not self._has_sent_last and not any(tap.unsent for tap in self._taps):
            self._has_sent_last = True
            self._send(is_leaving=not (self._folder or self._has_streams()))


def _is_there(caller: socket.socket) -> bool:
    """Finds out by sending a byte, which also tells the caller that we still run."""
    try:
        caller.send(b".")
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return True
