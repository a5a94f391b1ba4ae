"""A namespace's open table of links: each one's numbers, and its ifindex."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import TYPE_CHECKING

from pmuctl import read_text
from pmuctl_nic._namespace import Namespace, contents, link_rows
from pmuctl_nic._shared import Shared

if TYPE_CHECKING:
    import socket

#: Up to so many batches each read the whole table. More would take quadratic time.
_FEW = 16
#: Reads of different links that are so close together belong to one round.
_SAME_ROUND_NS = 500_000


class Table(Shared):
    """`sysfs` is the folder of the links, if that shows this namespace."""

    def __init__(self, namespace: Namespace, sysfs: str | None) -> None:
        super().__init__()
        self._namespace, self._sysfs = namespace, sysfs
        self._clock = namespace.host.clock
        self._file = namespace.open("net/dev")
        self.cleanup.callback(os.close, self._file)
        self.rows: dict[str, bytes] = {}
        self._served: set[str] | None = None
        self._served_at = 0
        self._ipv6: int | None = None
        # Open the socket or the folder now, since the target may end.
        self._has_socket = not sysfs and namespace.is_real and self._can_enter()
        if not sysfs and not self._has_socket:
            with contextlib.suppress(OSError):
                self._ipv6 = namespace.open("net/dev_snmp6")
                self.cleanup.callback(os.close, self._ipv6)

    @functools.cached_property
    def socket(self) -> socket.socket:
        """Raises OSError."""
        from pmuctl_nic._kernel import socket_in

        return self.cleanup.enter_context(socket_in(self._namespace))

    def _can_enter(self) -> bool:
        try:
            return bool(self.socket)
        except OSError:
            return False

    def update(self) -> None:
        self.rows, self._served = link_rows(contents(self._file)), set()

    def update_for(self, name: str) -> None:
        """Has `rows` be as they are now or, among many links, at the start of this round."""
        served = self._served
        if (
            self.users <= _FEW
            or served is None
            or name in served
            or self._clock() - self._served_at > _SAME_ROUND_NS
        ):
            self.update()
        assert self._served is not None
        self._served.add(name)
        self._served_at = self._clock()

    def end_round(self) -> None:
        self._served = None

    def ifindex(self, name: str) -> int | None:
        """None if there is no such link, or no way to tell."""
        try:
            if self._sysfs:
                return int(read_text(f"{self._sysfs}/{name}/ifindex") or "")
            if self._has_socket:
                from pmuctl_nic._kernel import ifindex

                return ifindex(self.socket, name)
            return None if self._ipv6 is None else _ipv6_ifindex(self._ipv6, name)
        except (OSError, ValueError, IndexError):
            return None


def _ipv6_ifindex(folder: int, name: str) -> int:
    """The first line of a link's IPv6 statistics has it, and anyone may read those."""
    descriptor = os.open(name, os.O_RDONLY, dir_fd=folder)
    try:
        return int(os.read(descriptor, 64).split()[1])
    finally:
        os.close(descriptor)
