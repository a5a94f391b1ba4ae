"""A connection to one drive: opening the right node, and what to do when a command fails."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import ExitStack
from pathlib import Path

from pmuctl import DeviceLost, Missing, NvmeGuard, run_as_root
from pmuctl_nvme._admin import Channel, Command, StatusError, identify, number
from pmuctl_nvme._sysfs import Controller, lacks_privilege

# Status codes of the NVMe base specification, with the code type in bits 8 to 10.
_UNSUPPORTED = {
    0x001: "invalid opcode",
    0x002: "invalid field",
    0x00B: "invalid namespace",
    0x029: "FDP disabled",
    0x109: "invalid log page",
}
_BUSY = {
    0x007: "abort requested",
    0x008: "queue deleted",
    0x01D: "sanitize in progress",
    0x021: "command interrupted",
    0x022: "transport error",
    0x024: "media not ready",
    0x082: "namespace not ready",
    0x084: "format in progress",
}
_FAULTS = {0x004: "data transfer error", 0x006: "internal error"}
_PATH_RELATED = 3
_LONGEST_BACKOFF = 63  # ticks
_IDENTIFY_CONTROLLER = identify(0x01)

# A failed command can raise the drive's error count for good. So rejections outlive the PMU, which
# is made anew when a lost drive returns and for each measurement that a program makes.
_rejections: dict[tuple[Path, str, str], dict[Command, Missing]] = {}


def _needs_root() -> Missing:
    return Missing("reading NVMe logs needs root (CAP_SYS_ADMIN)", run_as_root())


class Unavailable(Exception):
    """Carries the reason why an event, a page or a drive cannot be read."""

    def __init__(self, missing: Missing) -> None:
        super().__init__(missing)
        self.missing = missing


class Drive:
    """A PMU's state: its controller, and what has been learnt from it."""

    def __init__(self, controller: Controller, firmware: str) -> None:
        self.controller = controller
        self.answers: dict[Command, bytes] = {}
        key = (controller.host.sys, controller.identity, firmware)
        self.rejected = _rejections.setdefault(key, {})
        self._guards: dict[Command, NvmeGuard] = {}

    def guard(self, command: Command) -> NvmeGuard:
        """Commands for one page share a history, whatever their other terms."""
        if command not in self._guards:
            controller = self.controller
            self._guards[command] = NvmeGuard(controller.host, controller.folder, str(command))
        return self._guards[command]

    def refusal(self, command: Command) -> Missing | None:
        """Why the command is never to be sent again, if it isn't."""
        return self.rejected.get(command) or self.guard(command).refusal

    @property
    def identity(self) -> bytes:
        """Its Identify Controller data; empty until a connection has asked for that."""
        return self.answers.get(_IDENTIFY_CONTROLLER, b"")


class Connection:
    """An open drive. Raises Unavailable, or DeviceLost where a later try could succeed."""

    def __init__(self, drive: Drive, cleanup: ExitStack) -> None:
        self.drive = drive
        self.controller = drive.controller
        # For each command that keeps failing: its failures in a row, ticks left to wait, and why.
        self._backoffs: dict[Command, tuple[int, int, Missing]] = {}
        descriptor = self._open_node()
        cleanup.callback(os.close, descriptor)
        self._check_node(descriptor)
        self._channel = Channel(descriptor)
        self._identity = self._identify()

    def _open_node(self) -> int:
        controller = self.controller
        if lacks_privilege(controller.host):
            raise Unavailable(_needs_root())
        try:
            return os.open(controller.node, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.EACCES:
                raise Unavailable(_needs_root()) from None
            if controller.is_gone():
                raise self._lost() from None
            if error.errno == errno.EAGAIN:
                state = controller.attribute("state") or "not ready"
                raise DeviceLost(f"{controller.name} is {state}") from None
            raise DeviceLost(
                f"cannot open {controller.node}: {error.strerror}",
                "in a container, pass the device in",
            ) from None

    def _check_node(self, descriptor: int) -> None:
        """An open node keeps its number from being reused, so one check holds for good."""
        if self.controller.is_gone():
            raise self._lost()
        node, expected = os.fstat(descriptor), self.controller.attribute("dev")
        actual = f"{os.major(node.st_rdev)}:{os.minor(node.st_rdev)}"
        # Another driver could take our ioctl's number to mean anything.
        if expected and not stat.S_ISREG(node.st_mode) and actual != expected:
            raise self._wrong_device()

    def _identify(self) -> bytes:
        command = _IDENTIFY_CONTROLLER
        try:
            data = self.ask(command)
        except Unavailable as error:
            if error.missing == _needs_root() or self.drive.refusal(command):
                raise
            raise DeviceLost(error.missing.reason, error.missing.remedy) from None
        # sysfs has the subsystem's serial, which a second controller in it need not share.
        serial, nqn = _text(data[4:24]), _text(data[768:1024])
        if serial != self.controller.serial and not (nqn and nqn == self.controller.nqn):
            del self.drive.answers[command]
            raise self._wrong_device()
        if data[111] == 2:  # sysfs shows the controller type only since Linux 5.18
            reason = f"{self.controller.name} is a discovery controller"
            raise Unavailable(Missing(reason, unsupported=True))
        return data

    def _lost(self) -> DeviceLost:
        return DeviceLost(f"{self.controller.name} was removed or has failed")

    def _wrong_device(self) -> DeviceLost:
        controller = self.controller
        return DeviceLost(
            f"{controller.node} is not the drive that {controller.folder} describes",
            "take the device nodes and sysfs from the same machine, under the same names",
        )

    def identified(self, offset: int, size: int) -> int:
        """A field of Identify Controller."""
        return number(self._identity, offset, size)

    def ask(self, command: Command) -> bytes:
        """Sends a command whose data never changes, such as Identify, once, and caches it."""
        if command not in self.drive.answers:
            answer = self.fetch(command)
            if isinstance(answer, Missing):
                raise Unavailable(answer)
            self.drive.answers[command] = answer
        return self.drive.answers[command]

    def fetch(self, command: Command) -> bytes | Missing:
        """Sends the command, unless it was rejected before or is backing off after failures."""
        if rejection := self.drive.rejected.get(command):
            return rejection
        failures = 0
        if self._backoffs and command in self._backoffs:
            failures, wait, why = self._backoffs.pop(command)
            if wait:
                self._backoffs[command] = failures, wait - 1, why
                return why
        try:
            return self.drive.guard(command).send(lambda: self._channel.send(command))
        except StatusError as error:
            return self._failed(command, error, failures)
        except OSError as error:
            return self._not_sent(error)

    def _failed(self, command: Command, error: StatusError, earlier_failures: int) -> Missing:
        name, code = self.controller.name, error.code
        if code >> 8 == _PATH_RELATED:
            if self.controller.is_gone():
                raise self._lost()
            return Missing(f"{name} cannot be reached (status {code:#x})")
        meaning = _UNSUPPORTED.get(code) or _BUSY.get(code) or _FAULTS.get(code)
        status = f"status {code:#x}, {meaning}" if meaning else f"status {code:#x}"
        if code in _BUSY or (code in _FAULTS and not error.do_not_retry):
            why = Missing(f"{name} failed to return {command} ({status})")
            wait = min(2**earlier_failures - 1, _LONGEST_BACKOFF)
            self._backoffs[command] = earlier_failures + 1, wait, why
            return why
        why = Missing(f"{name} rejected {command} ({status})", unsupported=code in _UNSUPPORTED)
        self.drive.rejected[command] = why
        return why

    def _not_sent(self, error: OSError) -> Missing:
        controller = self.controller
        if error.errno in (errno.EACCES, errno.EPERM):
            return _needs_root()
        if error.errno in (errno.ENODEV, errno.ENXIO, errno.ENOENT) or controller.is_gone():
            raise self._lost()
        if error.errno == errno.ENOTTY:
            return Missing(f"{controller.node} is not an NVMe controller's node")
        if error.errno in (errno.EINTR, errno.EAGAIN):
            return Missing(f"{controller.name} did not answer: it is being reset")
        return Missing(f"cannot read {controller.node}: {error.strerror}")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace").strip()
