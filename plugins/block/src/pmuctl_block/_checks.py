"""Checks of the bytes of one write, for `pmuctl doctor --verify --device DIR`.

File systems, volumes and other writers add and hold back bytes. So a number that is not the
write's disagrees only if nothing of that kind can explain it.
"""

from __future__ import annotations

import functools
import resource
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pmuctl import (
    Check,
    Comparison,
    Count,
    Host,
    Missing,
    Pmu,
    Scope,
    Session,
    Target,
    Trial,
    read_text,
)
from pmuctl_block._disks import Disk
from pmuctl_block._fields import SECTOR, WRITE_SECTORS

_PROCESS = "block_process/process_write_bytes/"
#: What a file system may write of its own: a share of the data, and a sum of bytes.
_OVERHEAD, _METADATA = 0.1, 2 << 20
#: A journal and a second copy on one disk stay below so many times the data.
_MOST_COPIES = 5
_LISTEN = 0.2  # seconds


class _Write(NamedTuple):
    size: int
    #: By the name of the PMU.
    counts: dict[str, Count]
    #: The bytes that getrusage says that it wrote.
    charged: int
    #: The bytes of each disk by its own file, which is read just before and after pmuctl's reads.
    stated: dict[str, int]
    #: By how much the machine's cache of unwritten bytes grew.
    held: int


def checks(trial: Trial) -> Iterator[Check]:
    if not trial.can_write:
        why = Missing("it needs a folder to write in", "add --device DIR")
        yield Check("process and disk bytes against a write", lambda: why)
        return
    write = functools.cache(lambda: _write(trial))
    if any(pmu.scope is Scope.TARGET for pmu in trial.pmus):
        yield Check("process_write_bytes against a write", lambda: _process(write()))
    if disks := _lowest(_disks(trial)):
        name = "disk_write_bytes against a write"
        yield Check(name, lambda: _on_disks(trial, write()), pmu=None if disks[1:] else disks[0])


def _disks(trial: Trial) -> list[Pmu]:
    return [pmu for pmu in trial.pmus if pmu.scope is Scope.DEVICE]


def _lowest(disks: Sequence[Pmu]) -> list[Pmu]:
    """The physical disks or, if there is none, the volumes that rest on no other."""
    physical = [pmu for pmu in disks if pmu.state.is_hardware]
    return physical or [pmu for pmu in disks if not any(pmu.state.folder.glob("slaves/*"))]


def _stated(disks: Sequence[Pmu]) -> list[int]:
    def sectors(disk: Disk) -> str:
        return "".join(disk.attribute("stat").split()[WRITE_SECTORS : WRITE_SECTORS + 1])

    return [int(text) * SECTOR if (text := sectors(p.state)).isdecimal() else 0 for p in disks]


def _charged() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_oublock * SECTOR


def _unwritten(host: Host) -> int:
    rows = map(str.split, (read_text(host.proc / "meminfo") or "").splitlines())
    return sum(int(row[1]) << 10 for row in rows if row[:1] in (["Dirty:"], ["Writeback:"]))


def _write(trial: Trial) -> _Write:
    disks, host = _disks(trial), trial.catalog.host
    names = {
        pmu.name: f"{pmu.name}/disk_write_bytes/" if pmu in disks else _PROCESS
        for pmu in trial.pmus
    }
    target = Target(threads=[threading.get_native_id()])
    with Session(*names.values(), target=target, catalog=trial.catalog) as session:
        before, charged, unwritten = _stated(disks), _charged(), _unwritten(host)
        session.read()
        size = trial.write()
        result = session.read()
        after, charged, held = _stated(disks), _charged() - charged, _unwritten(host) - unwritten
    stated = {pmu.name: b - a for pmu, a, b in zip(disks, before, after, strict=True)}
    return _Write(size, {pmu: result[name] for pmu, name in names.items()}, charged, stated, held)


def _most(size: int) -> float:
    return size * (1 + _OVERHEAD) + _METADATA


def _process(write: _Write) -> Comparison | Missing:
    measured, most = write.counts["block_process"].require(), _most(write.size)
    if not write.size <= measured <= most and not write.size <= write.charged <= most:
        return Missing(
            f"the file system charged {write.charged:,} B to the writer of {write.size:,} B",
            "name a folder on ext4 or XFS",
        )
    return Comparison(measured, write.size, "B", allowed=(write.size, most))


def _on_disks(trial: Trial, write: _Write) -> Comparison | Missing:
    disks, size = _lowest(_disks(trial)), write.size
    each = [write.counts[pmu.name].require() for pmu in disks]
    measured, stated = sum(each), sum(write.stated[pmu.name] for pmu in disks)
    # In a mirror, each disk gets all of it.
    note = f"on {len(disks)} disks together" if disks[1:] else None
    found = Comparison(measured, size, "B", allowed=(size, _most(size) * len(disks)), note=note)
    if measured > stated >= size:
        return Comparison(measured, stated, "B", allowed=(size, stated), note="by the disks' files")
    if measured < size and stated < size and _may_be_held(trial, write, size - stated):
        return Missing(f"{measured:,} B of {size:,} B reached the disks; a cache may hold the rest")
    if measured > _most(size) * len(disks) and not _repeats(trial, write, disks):
        return Missing(
            f"the disks took {measured:,} B for {size:,} B, as with other writers or second copies",
            "try again when they are idle",
        )
    return found


def _may_be_held(trial: Trial, write: _Write, short: int) -> bool:
    """Whether the missing bytes may be in the page cache, an upper volume or DAX memory."""
    disks = _disks(trial)
    lowest = _lowest(disks)
    above = sum(write.stated[pmu.name] for pmu in disks if pmu not in lowest)
    is_direct = any(pmu.state.attribute("queue/dax") == "1" for pmu in disks)
    return write.held > short / 2 or above >= short or is_direct


def _repeats(trial: Trial, first: _Write, disks: Sequence[Pmu]) -> bool:
    """Whether the disks are otherwise idle, and a second write shows the same large excess."""

    def times(write: _Write) -> float:
        return max(write.counts[pmu.name].require() for pmu in disks) / write.size

    if times(first) <= _MOST_COPIES or len(disks) < len(_disks(trial)):
        return False
    before = sum(_stated(disks))
    time.sleep(_LISTEN)
    is_quiet = sum(_stated(disks)) == before
    return is_quiet and abs(times(_write(trial)) / times(first) - 1) < 0.02
