"""An RDMA port's events, and the files that each can come from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl import Event, Missing, list_folder, printable, read_text
from pmuctl_nic._names import counter_name, distinct, is_gauge


class File(NamedTuple):
    #: Under the port's folder.
    path: str
    #: Its width, if it stops at its maximum instead of wrapping.
    bits: int = 0
    factor: int = 1


def _traffic(standard: str, factor: int, *of_drivers: str) -> tuple[File, ...]:
    """Cards with no standard counters, such as EFA's and Broadcom's, may have their own."""
    own = (File(f"hw_counters/{name}") for name in of_drivers)
    return File(f"counters/{standard}", 32, factor), *own


# The InfiniBand specification's PortCounters. Data is in words of 4 bytes, whatever the lanes.
_TRAFFIC = (
    ("rx_bytes", "Data received", _traffic("port_rcv_data", 4, "rx_bytes")),
    ("tx_bytes", "Data sent", _traffic("port_xmit_data", 4, "tx_bytes")),
    ("rx_packets", "Packets received", _traffic("port_rcv_packets", 1, "rx_pkts", "rcvd_pkts")),
    ("tx_packets", "Packets sent", _traffic("port_xmit_packets", 1, "tx_pkts", "sent_pkts")),
)
# With their widths, as in the kernel's drivers/infiniband/core/sysfs.c.
_OTHERS = (
    ("port_rcv_errors", 16, "Packets received with an error"),
    ("port_xmit_discards", 16, "Packets not sent, as the port was down or congested"),
    ("port_xmit_wait", 32, "Ticks in which the port had data but could not send"),
    ("symbol_error", 16, "Minor errors on the physical lanes"),
    ("link_error_recovery", 8, "Times that the link recovered from an error"),
    ("link_downed", 8, "Times that the link failed to recover, and went down"),
    ("port_rcv_remote_physical_errors", 16, "Packets that came marked as bad"),
    ("port_rcv_switch_relay_errors", 16, "Packets that could not be forwarded"),
    ("port_rcv_constraint_errors", 8, "Packets refused by a partition or filter"),
    ("port_xmit_constraint_errors", 8, "Packets held back by a partition or filter"),
    ("local_link_integrity_errors", 4, "Times that physical errors passed their threshold"),
    ("excessive_buffer_overrun_errors", 4, "Times that overruns passed their threshold"),
    ("VL15_dropped", 16, "Management packets dropped for lack of buffers"),
)
_FIRST_OF_DRIVER = 0x100
_NOT_KEPT = Missing("the RDMA port does not keep this counter", unsupported=True)
_NO_BYTES = Missing(
    "the RDMA port does not count bytes",
    "for soft-RoCE, count those of the link beneath it",
    unsupported=True,
)


def port_events(folder: str, exists: bool) -> Iterator[Event]:
    # The kernel answers from a cache of the driver's counters for so many milliseconds.
    lifespan = read_text(f"{folder}/hw_counters/lifespan") or ""
    refresh = int(lifespan) / 1000 if lifespan.isdecimal() and int(lifespan) else None
    others = ((name, about, (File(f"counters/{name}", bits),)) for name, bits, about in _OTHERS)
    for config, (name, description, files) in enumerate((*_TRAFFIC, *others)):
        files = tuple(file for file in files if os.path.exists(f"{folder}/{file.path}"))
        is_bytes = name.endswith("_bytes")
        missing = _NO_BYTES if is_bytes else _NOT_KEPT
        yield Event(
            f"rdma_{name.lower()}",
            config=config,
            unit="B" if is_bytes else "",
            description=description,
            refresh=refresh if any(not file.bits for file in files) else None,
            headline=is_bytes and ("receive" if name.startswith("rx") else "send"),
            missing=missing if exists and not files else None,
            state=files,
        )
    own = [name for name in list_folder(f"{folder}/hw_counters") if name != "lifespan"]
    plain = list(map(counter_name, own))
    for at, name in enumerate(distinct(plain)):
        yield Event(
            f"rdma_hw_{name}",
            config=_FIRST_OF_DRIVER + at,
            kind="gauge" if is_gauge(plain[at]) else "counter",
            description=f"The driver's '{printable(own[at])}'",
            refresh=refresh,
            on_request=True,
            state=(File(f"hw_counters/{own[at]}"),),
        )
