"""Counts a controller's resets: from the kernel's count, or else by watching for them."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pmuctl import Host, Missing, Reset, read_text
from pmuctl_nvme._sysfs import Controller, is_first_user_namespace

if TYPE_CHECKING:
    import socket

#: Since Linux 7.2.
KERNEL_COUNT = "diag/reset_count"
_NETLINK_KOBJECT_UEVENT, _KERNEL_GROUP, _SO_RCVBUFFORCE = 15, 1, 33
_BUFFER = 2 << 20
_POLL_SECONDS = 0.02

_OVERFLOW = Missing("the kernel dropped device events, which may have told of a reset", "use -I")
_NO_COUNT = Missing("the kernel's count of resets could not be read")


def hears_uevents(host: Host) -> bool:
    """Whether the kernel tells us each time that a controller is back, as it does since 5.18."""
    version = re.match(r"(\d+)\.(\d+)", read_text(host.proc / "sys/kernel/osrelease") or "")
    is_recent = version is not None and (int(version[1]), int(version[2])) >= (5, 18)
    is_real = os.path.exists(host.sys / "kernel/uevent_seqnum")
    return is_recent and is_real and is_first_user_namespace(host)


def caveat(controller: Controller) -> str | None:
    """How the count can miss a reset."""
    if os.path.exists(controller.folder / KERNEL_COUNT):
        return None
    if hears_uevents(controller.host):
        return "the kernel keeps no count: resets that overlap count as one"
    return f"the kernel keeps no count: a reset of under {_POLL_SECONDS * 1000:g} ms can be missed"


def open_resets(
    controller: Controller, cleanup: ExitStack
) -> Callable[[], int | Missing | Reset] | Missing:
    def kernels() -> int | Missing:
        text = controller.attribute(KERNEL_COUNT)
        return int(text) if text.isdecimal() else _NO_COUNT

    if os.path.exists(controller.folder / KERNEL_COUNT):
        return kernels
    if not controller.attribute("state"):
        return Missing("sysfs does not have the controller's state", unsupported=True)
    watcher: _Listener | _Poller | None = None

    def ours() -> int | Missing | Reset:
        nonlocal watcher  # made at the first reading, so that a listing costs no socket
        if watcher is None:
            kind = _Listener if hears_uevents(controller.host) else _Poller
            try:
                watcher = kind(controller, cleanup)
            except (OSError, RuntimeError) as error:
                reason = f"resets cannot be watched for ({error})"
                return Missing(reason, "allow netlink and threads")
        return watcher.count()

    return ours


class _Listener:
    """A reset counts once, when it ends or when a reading finds it under way."""

    def __init__(self, controller: Controller, cleanup: ExitStack) -> None:
        self._controller = controller
        self._socket = cleanup.enter_context(uevent_socket())
        inside = os.path.relpath(*map(os.path.realpath, (controller.folder, controller.host.sys)))
        self._header = os.fsencode(f"change@/{inside}")
        self._ended = self._count = 0
        self._was_live = True

    def count(self) -> int | Reset:
        if self._was_live:  # a pause to activate firmware ends without an event
            self._ended = self._count
        # In this order, a reset that ends meanwhile is not counted twice.
        is_complete = self._receive()
        self._was_live = self._controller.attribute("state") == "live"
        self._count = max(self._count, self._ended + (not self._was_live))
        is_complete &= self._receive()
        self._count = max(self._count, self._ended)
        return self._count if is_complete else Reset(self._count, _OVERFLOW)

    def _receive(self) -> bool:
        is_complete = True
        while True:
            try:
                message, (sender, _) = self._socket.recvfrom(8192)
            except BlockingIOError:
                return is_complete
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                is_complete = False
                continue
            header, *facts = message.split(b"\0")
            is_ours = not sender and header == self._header
            self._ended += is_ours and b"NVME_EVENT=connected" in facts


def uevent_socket() -> socket.socket:
    import socket

    kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
    listener = socket.socket(socket.AF_NETLINK, kind, _NETLINK_KOBJECT_UEVENT)
    try:
        for option in socket.SO_RCVBUF, _SO_RCVBUFFORCE:
            with contextlib.suppress(OSError):
                listener.setsockopt(socket.SOL_SOCKET, option, _BUFFER)
        listener.bind((0, _KERNEL_GROUP))
    except OSError:
        listener.close()
        raise
    return listener


class _Poller:
    def __init__(self, controller: Controller, cleanup: ExitStack) -> None:
        self._controller = controller
        self._count, self._was_live = 0, True
        self._lock, stopped = threading.Lock(), threading.Event()

        def poll() -> None:
            while not stopped.wait(_POLL_SECONDS):
                self.count()

        thread = threading.Thread(target=poll, name="pmuctl", daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(stopped.set)

    def count(self) -> int:
        with self._lock:
            if state := self._controller.attribute("state"):
                self._count += self._was_live and state != "live"
                self._was_live = state == "live"
            return self._count
