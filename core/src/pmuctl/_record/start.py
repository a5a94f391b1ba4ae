"""When a recorded run began, by the wall clock."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

from pmuctl._record.clocks import Clocks
from pmuctl._record.schema import TIME_FORMAT, Header

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def stated_start(header: Header) -> datetime | None:
    try:
        return datetime.strptime(header.started, TIME_FORMAT)
    except ValueError:
        return None


def start_of(header: Header, clocks: Clocks | None) -> datetime | None:
    """In the machine's own zone. Without clocks it is the recording's start, to the second."""
    stated = stated_start(header)
    try:
        if clocks is not None:
            exact = _EPOCH + timedelta(microseconds=clocks.realtime_ns // 1000)
            return exact.astimezone(stated.tzinfo) if stated else exact
    except OverflowError:
        pass
    return stated
