"""The value of `--listen`."""

from __future__ import annotations

import argparse
from typing import NamedTuple


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 9763

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def address(text: str) -> Address:
    """A port alone means loopback. Host names are refused: they may come to mean any address."""
    import ipaddress

    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 1 << 16):
        raise argparse.ArgumentTypeError(f"'{text}' does not end in a port, as {Address()} does")
    if host in ("", "localhost"):
        return Address(port=int(port))
    try:
        if host[0] + host[-1] == "[]":
            return Address(str(ipaddress.IPv6Address(host[1:-1])), int(port))
        return Address(str(ipaddress.IPv4Address(host)), int(port))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"'{host}' is not an address such as 127.0.0.1, 0.0.0.0 or [::1]"
        ) from None
