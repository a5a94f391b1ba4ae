"""Keeps every plugin from repeating an NVMe command that resets its controller."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pmuctl._api.host import Host, read_text
from pmuctl._api.readings import Missing

_Answer = TypeVar("_Answer")

_DEFAULT_TIMEOUT = 60.0
#: The kernel's timer and our clock do not start at quite the same moment.
_SLACK = 0.9
#: Another program's reset seldom catches a command in flight, and hardly so often in a row.
_MOST_CANCELLED = 3


class _History:
    __slots__ = ("cancelled", "refusal")

    def __init__(self) -> None:
        self.cancelled = 0
        self.refusal: Missing | None = None


# By drive and command. It outlives PMUs, which are made anew whenever a drive returns.
_histories: dict[tuple[object, ...], _History] = {}


class NvmeGuard:
    """Sends one kind of admin command to a drive, until that times out.

    The kernel resets a controller whose admin command times out, which stalls all of its I/O.
    `controller` is its sysfs folder. Guards with the same drive and `command`, such as
    `log page 02h`, share what they learn for the life of the process.
    """

    def __init__(self, host: Host, controller: Path, command: str) -> None:
        self._host, self._controller, self._command = host, controller, command
        drive = read_text(controller / "serial"), read_text(controller / "subsysnqn")
        key = host.sys, drive if any(drive) else controller.resolve(), command
        self._history = _histories.setdefault(key, _History())

    @property
    def refusal(self) -> Missing | None:
        """Why the command will never be sent again, if it won't."""
        return self._history.refusal

    def send(self, call: Callable[[], _Answer]) -> _Answer | Missing:
        """What `call` returns or raises, or else why it must not be made.

        `call` must not retry on EINTR, as Python's `os.read` and, from 3.14, `fcntl.ioctl` do.
        """
        history = self._history
        if history.refusal:
            return history.refusal
        if history.cancelled:
            state = read_text(self._controller / "state")
            if state in ("resetting", "connecting"):
                return Missing(f"the drive's controller is {state}")
        started = self._host.clock()
        try:
            answer = call()
        except Exception as error:
            # A timeout and anyone else's reset give the same error. Only the wait tells them apart.
            timeout = self._timeout()
            history.cancelled += isinstance(error, InterruptedError)
            if self._host.clock() - started >= _SLACK * timeout * 1e9:
                return self._refuse(f"timed out after {timeout:g} s, which resets the controller")
            if history.cancelled >= _MOST_CANCELLED:
                return self._refuse(f"ended in a controller reset {_MOST_CANCELLED} times in a row")
            raise
        history.cancelled = 0
        return answer

    def _refuse(self, what_happened: str) -> Missing:
        self._history.refusal = Missing(
            f"the command for {self._command} {what_happened}, so it is not sent again",
            "check the drive and its firmware, then start pmuctl anew",
        )
        return self._history.refusal

    def _timeout(self) -> float:
        """In seconds. Recent kernels keep one for each controller."""
        for path, unit in (
            (self._controller / "admin_timeout", 0.001),
            (self._host.sys / "module/nvme_core/parameters/admin_timeout", 1),
        ):
            text = read_text(path) or ""
            if text.isdecimal() and int(text):
                return int(text) * unit
        return _DEFAULT_TIMEOUT
