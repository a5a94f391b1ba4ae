"""`--control`: another program switches counting on and off, by perf's protocol."""

from __future__ import annotations

import contextlib
import os
import re
import stat

from pmuctl._api.errors import UsageError
from pmuctl._api.readings import Missing
from pmuctl._cli.messages import Messages
from pmuctl._measure.meter import Meter
from pmuctl._measure.timeline import Timeline

_LONGEST_ORDER = 4096
_NOT_SWITCHED = Missing(
    "--control was told to switch one event, which it cannot do",
    "send enable and disable without a name",
)


class Control:
    def __init__(self, spec: str, messages: Messages) -> None:
        self._messages = messages
        kind, _, ends = spec.partition(":")
        names = ends.split(",")
        if kind not in ("fd", "fifo") or not all(names) or len(names) > 2:
            raise UsageError(
                f"--control: bad value '{spec}'", "write fd:CTL[,ACK] or fifo:CTL[,ACK]"
            )
        self._descriptors: list[int] = []
        self._unread = b""
        try:
            for name in names:
                self._descriptors.append(_open(kind, name))
            if names[1:] and _echoes(*self._descriptors):
                raise UsageError(
                    "--control would read its own acks as orders", "give CTL and ACK a FIFO each"
                )
        except UsageError:
            self.close()
            raise

    def attach(self, timeline: Timeline, meter: Meter) -> None:
        orders = self._descriptors[0]

        def obey() -> None:
            try:
                data = os.read(orders, _LONGEST_ORDER)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                timeline.unwatch(orders)
            *lines, self._unread = re.split(rb"[\n\0]", self._unread[-_LONGEST_ORDER:] + data)
            if self._unread in (b"enable", b"disable", b"stop", b"ping"):  # sent without an end
                lines, self._unread = [*lines, self._unread], b""
            for line in filter(None, map(bytes.strip, lines)):
                self._carry_out(line.decode(errors="replace"), timeline, meter)

        timeline.watch(orders, obey)

    def _carry_out(self, order: str, timeline: Timeline, meter: Meter) -> None:
        actions = {"disable": meter.disable, "stop": timeline.stop}
        if order == "enable":
            is_awaited = bool(self._descriptors[1:])
            meter.enable(None if is_awaited else timeline.cannot_wait)
        elif order in actions:
            actions[order]()
        elif order.startswith(("enable", "disable")):
            meter.doubt(_NOT_SWITCHED)
        elif order != "ping":
            self._messages.note(
                f"--control: ignored '{order:.40}'; use enable, disable, stop or ping"
            )
        if order in ("enable", "disable"):
            self._messages.announce(order == "enable")
        for answers in self._descriptors[1:]:
            with contextlib.suppress(OSError):  # nobody need be listening
                os.write(answers, b"ack\n\0")

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _echoes(orders: int, answers: int) -> bool:
    """A socket or a terminal has two directions, and so can serve for both."""
    status = os.fstat(orders)
    has_two_ways = stat.S_ISSOCK(status.st_mode) or stat.S_ISCHR(status.st_mode)
    return os.path.samestat(status, os.fstat(answers)) and not has_two_ways


def _open(kind: str, name: str) -> int:
    try:
        if kind == "fd":
            return os.dup(int(name))
        if not stat.S_ISFIFO(os.stat(name).st_mode):
            raise UsageError(f"--control: '{name}' is not a FIFO", "make it with mkfifo")
        # Holding both ends means that a writer's leaving is no end of file.
        return os.open(name, os.O_RDWR | os.O_NONBLOCK)
    except (OSError, ValueError, OverflowError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a descriptor"
        raise UsageError(f"--control: cannot use '{name}': {cause}") from None
