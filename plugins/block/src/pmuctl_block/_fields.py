"""The fields of a disk's `stat` file, and how they can change. See
https://docs.kernel.org/block/stat.html."""

from __future__ import annotations

from collections.abc import Sequence

from pmuctl import Missing

# Their places in the row, from 0.
READS, READ_SECTORS, READ_TIME = 0, 2, 3
WRITES, WRITE_SECTORS, WRITE_TIME = 4, 6, 7
IN_FLIGHT, BUSY_TIME = 8, 9
DISCARDS, DISCARD_SECTORS, FLUSHES = 11, 13, 15
FEWEST = 11

SECTOR = 512  # in the statistics, whatever the disk's own sectors are
#: Where times wrap on any kernel, and the other fields on a 32-bit one.
WRAP = 1 << 32
#: The most that a machine with a 32-bit kernel can add in a second. A discard can be of any size.
MOST_ON_32_BITS = {
    **dict.fromkeys((READS, WRITES, DISCARDS, FLUSHES), 2_000_000),
    **dict.fromkeys((READ_SECTORS, WRITE_SECTORS), 10**10 // SECTOR),
}
#: The most requests that are taken to be in flight for long, and so the fastest that times grow.
DEEPEST_QUEUE = 4096

_COUNTS = (*MOST_ON_32_BITS, DISCARD_SECTORS)
_REQUESTS_OF = {READ_TIME: READS, WRITE_TIME: WRITES}
#: A request's time is added when it ends, so some may be from long before the last reading.
_SLOWEST_REQUEST = 300  # seconds
#: So many requests cannot all be done within a millisecond.
_MANY = 1000

_RESET = Missing("one of the disk's counts went down, so its statistics were reset")
_TOO_SLOW = Missing(f"it rose by more than the {_SLOWEST_REQUEST} s that a request can have waited")
_TOO_MUCH = Missing("it rose by more than the 1 TB a second that is possible")
_TOO_MUCH_ZEROED = Missing("it rose by more than the 100 TB a second that even zeroing can reach")
_TOO_MANY = Missing("it rose by more than the 1e9 a second that is possible")
_FASTEST = {
    READ_SECTORS: (10**12 // SECTOR, _TOO_MUCH),
    **dict.fromkeys((READS, WRITES), (10**9, _TOO_MANY)),
    # Zeroing counts as writing, and takes a disk next to no time.
    WRITE_SECTORS: (10**14 // SECTOR, _TOO_MUCH_ZEROED),
}
_TOO_OLD = Missing("this kernel's disk statistics lack the field", unsupported=True)
_NO_TIMES = Missing("the disk's driver has counted requests, but no time for them")
_NO_FLUSHES = Missing("the kernel counts flushes only on disks with a queue", unsupported=True)


def false_changes(
    old: Sequence[int], new: Sequence[int], seconds: float, is_32_bit: bool
) -> dict[int, Missing]:
    """By field, why its change between two rows cannot be true."""
    if len(old) != len(new):
        return dict.fromkeys(range(len(new)), _RESET)
    for field in _COUNTS:
        if field < len(new) and new[field] < old[field]:
            most = MOST_ON_32_BITS.get(field, 0) * seconds if is_32_bit else 0
            if not 0 < new[field] + WRAP - old[field] <= most:
                # A discard's wrap cannot be told from a reset, and says nothing of the others.
                if is_32_bit and field == DISCARD_SECTORS:
                    continue
                return dict.fromkeys(range(len(new)), _RESET)
    if new[BUSY_TIME] < old[BUSY_TIME] and gain(old, new, BUSY_TIME) > (seconds + 1) * 1000:
        return dict.fromkeys(range(len(new)), _RESET)
    why_false = {
        field: why
        for field, (most, why) in _FASTEST.items()
        if new[field] - old[field] > most * (seconds + 1)
    }
    for field, requests in _REQUESTS_OF.items():
        if 0 <= new[field] - old[field] <= _SLOWEST_REQUEST * 1000:
            continue
        taken, ended = gain(old, new, field) / 1000, gain(old, new, requests) + 1
        is_possible = taken <= ended * (seconds + _SLOWEST_REQUEST)
        if new[field] < old[field] and not (is_possible and taken <= DEEPEST_QUEUE * (seconds + 1)):
            return dict.fromkeys(range(len(new)), _RESET)
        if not is_possible:
            why_false[field] = _TOO_SLOW
    return why_false


def gain(old: Sequence[int], new: Sequence[int], field: int) -> int:
    """The field's change, taking a fall as a wrap."""
    change = new[field] - old[field]
    return change if change >= 0 else change % WRAP


def not_kept(row: Sequence[int], *, has_queue: bool, is_hardware: bool) -> dict[int, Missing]:
    """By field, why it has no value. The kernel prints 0 for what a driver does not count."""
    if len(row) > FLUSHES and has_queue and row[READ_TIME] and row[WRITE_TIME] and row[BUSY_TIME]:
        return {}
    lacking = dict.fromkeys(range(len(row), FLUSHES + 1), _TOO_OLD)
    requests = row[READS] + row[WRITES]
    if not has_queue and len(row) > FLUSHES and not row[FLUSHES] and (requests or not is_hardware):
        lacking[FLUSHES] = _NO_FLUSHES
    times = {READ_TIME: row[READS], WRITE_TIME: row[WRITES], BUSY_TIME: requests}
    if requests >= (_MANY if has_queue else 1) and not any(row[field] for field in times):
        return lacking | dict.fromkeys(times if row[IN_FLIGHT] else (*times, IN_FLIGHT), _NO_TIMES)
    return lacking | {
        field: _NO_TIMES for field, n in times.items() if n >= _MANY and not row[field]
    }
