"""Sockets in a namespace, and what the kernel tells through them about its links."""

from __future__ import annotations

import ctypes
import fcntl
import os
import socket
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl_nic._namespace import Namespace

_CLONE_NEWNET = 0x40000000
# linux/sockios.h, and the size of `struct ifreq`.
_SIOCGIFINDEX, _SIOCETHTOOL, _IFREQ = 0x8933, 0x8946, 40
# linux/netlink.h, linux/rtnetlink.h and linux/if_link.h.
_HEADER, _LINK, _ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("xxHiII"), struct.Struct("HH")
_ERROR, _DONE, _GET_LINK, _REQUEST_DUMP, _TYPE_BITS = 2, 3, 18, 0x301, 0x3FFF
_NAME, _LOWER, _MASTER, _INFO, _LOWER_NAMESPACE = 3, 5, 10, 18, 37
_INFO_KIND, _INFO_MASTER_KIND = 1, 4


class Described(NamedTuple):
    name: str
    ifindex: int
    #: An ARPHRD number.
    type: int
    #: As in `ip link add type KIND`. Hardware has none.
    kind: str
    master: int
    master_kind: str
    #: Whether it sends through, or is the peer of, another link of this namespace.
    has_lower: bool


def socket_in(namespace: Namespace) -> socket.socket:
    """It stays in that namespace, and serves both netlink and ioctls. Raises OSError."""
    if namespace.is_own:
        return _new_socket()
    made: list[socket.socket | OSError] = []

    def enter() -> None:
        try:
            if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
                raise OSError(code := ctypes.get_errno(), os.strerror(code))
            made.append(_new_socket())
        except OSError as error:
            made.append(error)

    descriptor = namespace.open("ns/net")
    try:
        # A temporary thread enters, so that no other thread can be left in that namespace.
        thread = threading.Thread(target=enter)
        thread.start()
        thread.join()
    finally:
        os.close(descriptor)
    if isinstance(made[0], OSError):
        raise made[0]
    return made[0]


def _new_socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)


def ifindex(channel: socket.socket, name: str) -> int:
    request = os.fsencode(name).ljust(_IFREQ, b"\0")
    return int(struct.unpack_from("16xi", fcntl.ioctl(channel, _SIOCGIFINDEX, request))[0])


def ethtool(channel: socket.socket, name: str, address: int) -> None:
    request = struct.pack("16sP", os.fsencode(name), address).ljust(_IFREQ, b"\0")
    fcntl.ioctl(channel, _SIOCETHTOOL, request)


def describe_links(namespace: Namespace) -> list[Described]:
    """Raises OSError."""
    with socket_in(namespace) as channel:
        header = _HEADER.pack(_HEADER.size + _LINK.size, _GET_LINK, _REQUEST_DUMP, 1, 0)
        channel.send(header + bytes(_LINK.size))
        return [_described(message) for message in _answers(channel)]


def _answers(channel: socket.socket) -> Iterator[bytes]:
    while True:
        data, at = channel.recv(1 << 16), 0
        while at + _HEADER.size <= len(data):
            size, kind, *_ = _HEADER.unpack_from(data, at)
            if kind == _DONE:
                return
            if kind == _ERROR:
                code = -struct.unpack_from("i", data, at + _HEADER.size)[0]
                raise OSError(code, os.strerror(code))
            yield data[at + _HEADER.size : at + size]
            at += _aligned(max(size, _HEADER.size))


def _aligned(size: int) -> int:
    return (size + 3) & ~3


def _attributes(data: bytes, at: int = 0) -> dict[int, bytes]:
    found = {}
    while at + _ATTRIBUTE.size <= len(data):
        size, kind = _ATTRIBUTE.unpack_from(data, at)
        found[kind & _TYPE_BITS] = data[at + _ATTRIBUTE.size : at + size]
        at += _aligned(max(size, _ATTRIBUTE.size))
    return found


def _described(message: bytes) -> Described:
    def text(data: bytes) -> str:
        return os.fsdecode(data.rstrip(b"\0"))

    def number(key: int) -> int:
        return int(struct.unpack("I", facts.get(key, bytes(4)))[0])

    link_type, index, *_ = _LINK.unpack_from(message)
    facts = _attributes(message, _LINK.size)
    info = _attributes(facts.get(_INFO, b""))
    return Described(
        text(facts.get(_NAME, b"")),
        index,
        link_type,
        text(info.get(_INFO_KIND, b"")),
        number(_MASTER),
        text(info.get(_INFO_MASTER_KIND, b"")),
        has_lower=number(_LOWER) not in (0, index) and _LOWER_NAMESPACE not in facts,
    )
