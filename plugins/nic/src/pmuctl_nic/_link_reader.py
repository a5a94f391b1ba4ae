"""Reads links, and follows them when they are renamed, removed or made anew."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from pmuctl import Incomplete, Missing, Reset, ResolvedEvent, printable
from pmuctl_nic._namespace import Namespace
from pmuctl_nic._shared import share
from pmuctl_nic._table import Table
from pmuctl_nic._topology import Topology

if TYPE_CHECKING:
    from pmuctl_nic._source import Reader, Value, Values

    #: A link's numbers, and why their change since the last ones is false, if it is.
    Row = tuple[list[int], Missing | None]

_COLUMNS = 16
#: The bytes and packets each way. If one falls, the driver has begun all of its counts again.
_TRAFFIC = (0, 1, 8, 9)
_REMOVED = Missing("the link was removed, or moved to another network namespace")
_REPLACED = Missing("the link was made anew, or another took its name")
_RESTARTED = Missing("the link's counters were reset")
_ADDED = Missing("the link was added after the start, and is not counted", "make it beforehand")
_GARBLED = Missing("the link's statistics are not a row of numbers")


def open_table(namespace: Namespace, sysfs: str | None, cleanup: ExitStack) -> Table:
    key = Table, namespace.host, namespace.identity, sysfs
    table = share(key, lambda: Table(namespace, sysfs), cleanup)
    with table.lock:
        table.end_round()
    return table


class _Follower:
    """Reads the link that has a name or, while none has, the one that had it last."""

    def __init__(self, table: Table, name: str) -> None:
        self._table, self._asked = table, name
        #: Its present name.
        self.name = name
        self._ifindex = table.ifindex(name)
        self._last: list[int] = []
        self._last_names: Container[str] = ()
        self._is_gone = self._is_new = False

    def row(self) -> Row | Missing:
        """From the table as it was last read. Hold its lock."""
        if not self._is_in_place():
            self._find_again()
        if self._is_gone:
            return _REMOVED
        words = self._table.rows[self.name].split()
        if len(words) < _COLUMNS or not b"".join(words).isdigit():
            return _GARBLED
        numbers, last, why_false = list(map(int, words)), self._last, None
        if last and self._is_new:
            why_false = _REPLACED
        elif last and any(numbers[at] < last[at] for at in _TRAFFIC):
            why_false = _RESTARTED
        self._last, self._last_names, self._is_new = numbers, self._table.rows, False
        return numbers, why_false

    def _is_in_place(self) -> bool:
        rows = self._table.rows
        if self._is_gone:
            return self._asked not in rows
        if self.name != self._asked and self._asked in rows:
            return False
        return self.name in rows and self._table.ifindex(self.name) == self._ifindex

    def _find_again(self) -> None:
        table, known = self._table, self._ifindex
        table.update()  # a table that changes while it is read may skip a link
        if self._asked in table.rows:
            self.name, self._ifindex = self._asked, table.ifindex(self._asked) or known
            self._is_new |= self._is_gone or known not in (None, self._ifindex)
            self._is_gone = False
            return
        new = (name for name in table.rows if name == self.name or name not in self._last_names)
        same = (name for name in new if known and table.ifindex(name) == known)
        self.name = next(same, self._asked)
        self._is_gone = self.name == self._asked


def link_reader(table: Table, name: str, events: Sequence[ResolvedEvent]) -> Reader:
    """Events with a `state` are the driver's. The others' configs are columns, from 1."""
    link, driver = _Follower(table, name), None
    if any(event.state for event in events):
        from pmuctl_nic._ethtool import DriverReader

        with table.lock:
            driver = DriverReader(table.socket)

    def read() -> Values | Missing:
        with table.lock:
            table.update_for(name)
            row = link.row()
        if isinstance(row, Missing):
            return row
        (numbers, why_false), own = row, driver and driver.read(link.name)
        values: list[Value] = [
            own(event) if own and event.state else numbers[event.config - 1] for event in events
        ]
        if why_false is None:
            return values
        return [
            Reset(value, why_false) if isinstance(value, int) and event.kind == "counter" else value
            for event, value in zip(events, values, strict=True)
        ]

    return read


def _about(name: str, why: Missing) -> Missing:
    return Missing(f"{printable(name)}: {why.reason}", why.remedy)


class _Newcomers:
    """Notices a link that was added since `topology` was found, and belongs to the totals."""

    def __init__(self, namespace: Namespace, topology: Topology) -> None:
        self._namespace, self._known = namespace, set(topology.roles)
        self._why: Missing | None = None

    def among(self, names: Iterable[str], counted: Iterable[str]) -> Missing | None:
        known, self._known = self._known, set(names)
        if not self._why and (new := self._known.difference(known, counted)):
            with suppress(OSError):  # once the target has ended, any of them may belong
                new.intersection_update(Topology(self._namespace).outer)
            self._why = _about(min(new), _ADDED) if new else None
        return self._why


def sum_reader(
    table: Table, namespace: Namespace, topology: Topology, columns: Sequence[int]
) -> Reader:
    """Adds the outer links up as they were at one moment. `columns` count from 1."""
    links = {name: _Follower(table, name) for name in topology.outer}
    newcomers = _Newcomers(namespace, topology)
    why_false: Missing | None = None

    def read() -> Values | Missing:
        nonlocal why_false
        with table.lock:
            table.update()
            rows = {name: link.row() for name, link in links.items()}
            names = table.rows
        added = newcomers.among(names, (link.name for link in links.values()))
        sums, missing = [0] * len(columns), None
        for name, row in rows.items():
            if isinstance(row, Missing):
                missing = _about(name, row)
                continue
            sums = [total + row[0][at - 1] for total, at in zip(sums, columns, strict=True)]
            why_false = why_false or (row[1] and _about(name, row[1]))
        if missing:  # a reset of another link waits for the next sum
            return missing
        why, why_false = why_false, None
        if why:
            return [Reset(total, why) for total in sums]
        return [Incomplete(total, added) for total in sums] if added else sums

    return read
