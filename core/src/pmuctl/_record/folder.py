"""The recordings in a job's folder, by machine. Only their first lines are read."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pmuctl._api.errors import UsageError
from pmuctl._api.text import some_of
from pmuctl._record import schema
from pmuctl._record.clocks import Clocks
from pmuctl._record.file_names import is_ours
from pmuctl._record.reader import Recording, RecordingError, is_recording
from pmuctl._record.schema import Header
from pmuctl._results.physical import natural_order

_OPENING = f'{{"format":"{schema.FORMAT}"'.encode()
_OWN_FOLDER = "give each job a folder of its own"


class Member(NamedTuple):
    """One process's recording."""

    path: str
    header: Header
    clocks: Clocks | None

    @property
    def name(self) -> str:
        rank = self.header.rank
        return os.path.basename(self.path) if rank is None else f"rank {rank}"

    @property
    def boot_id(self) -> str:
        return self.clocks.boot_id if self.clocks else ""


class Machine(NamedTuple):
    #: Its host name. If another machine has that too, the start of its boot id follows.
    name: str
    members: Sequence[Member]


class Job(NamedTuple):
    folder: str
    machines: Sequence[Machine]
    #: Why it is not the whole job, as far as the folder shows that.
    flaws: Sequence[str]
    #: What else the user should know.
    notes: Sequence[str]

    @property
    def members(self) -> list[Member]:
        return [member for machine in self.machines for member in machine.members]


def open_job(folder: str, job_id: str | None = None) -> Job:
    """Raises `PmuctlError` if the folder has no recordings, or those of several jobs."""
    members, flaws, others = _list(folder)
    if not members:
        remedy = "make them with 'pmuctl stat --record-dir'"
        cause = f": {some_of(flaws, 1, '; ')}" if flaws else ""
        raise RecordingError(f"{folder} has no recordings that can be read{cause}", remedy)
    notes = [f"passed over what is no recording: {some_of(others)}"] if others else []
    members, copies = _without_copies(members)
    notes += [f"passed over copies of other recordings: {some_of(copies)}"] if copies else []
    members = _of_one_job(folder, members, job_id)
    machines = _machines(members)
    flaws = [*_missing_ranks(members), *flaws]
    return Job(folder, machines, flaws, [*notes, *_shared_kernels(machines)])


def _list(folder: str) -> tuple[list[Member], list[str], list[str]]:
    """The recordings, why others cannot be read, and the names of what is none."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise RecordingError(f"cannot read {folder}: {error.strerror}") from None
    members, flaws, others = [], [], []
    for name in names:
        path = os.path.join(folder, name)
        if not (is_recording(path) or _is_remnant(path)):
            others.append(name)
            continue
        try:
            if not os.path.isfile(path):
                raise RecordingError(f"cannot read {path}: it is no file")
            with Recording(path) as recording:
                members.append(Member(path, recording.header, recording.first_clocks()))
        except RecordingError as error:
            is_empty = os.path.isfile(path) and not os.path.getsize(path)
            flaws.append(f"{path} is empty" if is_empty else error.reason)
    return members, flaws, others


def _is_remnant(path: str) -> bool:
    """Whether it may have been a recording, though it does not begin as one."""
    if is_ours(os.path.basename(path)):
        return True
    if not (path.endswith((".jsonl", ".jsonl.gz")) and os.path.isfile(path)):
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(len(_OPENING))
    except OSError:
        return True
    return _OPENING.startswith(start.rstrip(b"\0\n")) or start.startswith(b"\x1f\x8b")


def _without_copies(members: list[Member]) -> tuple[list[Member], list[str]]:
    """As `gzip -k` leaves them. No two runs begin in the same nanosecond on one host."""
    alike: dict[object, list[Member]] = {}
    for member in members:
        start = member.clocks or member.path.removesuffix(".gz")
        alike.setdefault((repr(member.header), start), []).append(member)
    kept, copies = list[Member](), []
    for each in alike.values():
        firsts: dict[int, Member] = {}
        for member in each:
            if firsts.setdefault(_digest(member) if each[1:] else 0, member) is not member:
                copies.append(os.path.basename(member.path))
        kept += firsts.values()
    return kept, copies


def _digest(member: Member) -> int:
    with Recording(member.path) as recording:
        return recording.digest()


def _of_one_job(folder: str, members: list[Member], job_id: str | None) -> list[Member]:
    chosen = [member for member in members if job_id in (None, member.header.job_id)]
    jobs: dict[object, list[Member]] = {}
    for member in sorted(chosen or members, key=lambda each: each.header.started):
        header = member.header
        jobs.setdefault((header.launcher, header.job_id, header.job_size), []).append(member)
    known = some_of([_described(each) for each in reversed(jobs.values())], 8)
    if not chosen:
        raise UsageError(f"{folder} has no job '{job_id}', but {known}")
    if len(jobs) > 1:
        is_choosable = len({member.header.job_id for member in chosen}) == len(jobs)
        remedy = f"choose one with --job ID, or {_OWN_FOLDER}" if is_choosable else _OWN_FOLDER
        raise UsageError(f"{folder} has the recordings of {len(jobs)} jobs: {known}", remedy)
    ranks = Counter(member.header.rank for member in chosen if member.header.rank is not None)
    for rank, count in ranks.most_common(1):
        if count > 1:
            files = [os.path.basename(each.path) for each in chosen if each.header.rank == rank]
            raise UsageError(
                f"{folder} has the recordings of several jobs, as rank {rank} has {count}: "
                f"{some_of(files)}",
                _OWN_FOLDER,
            )
    return chosen


def _described(members: list[Member]) -> str:
    header, count = members[0].header, len(members)
    return f"'{header.job_id}' ({count} file{'s' * (count > 1)}, {header.started or 'undated'})"


def _machines(members: list[Member]) -> list[Machine]:
    by_name: dict[str, list[Member]] = {}
    for member in sorted(members, key=lambda each: (each.header.rank or 0, each.path)):
        by_name.setdefault(member.header.host.get("name") or "(unnamed)", []).append(member)
    machines = []
    for name in sorted(by_name, key=natural_order):
        own = by_name[name]
        if len({member.boot_id for member in own} - {""}) < 2:
            machines.append(Machine(name, own))
            continue
        boots = dict.fromkeys(member.boot_id for member in own)
        length = 8 if len({boot[:8] for boot in boots}) == len(boots) else None
        for boot in boots:
            alike = [member for member in own if member.boot_id == boot]
            machines.append(Machine(f"{name} ({boot[:length] or 'no boot id'})", alike))
    return machines


def _missing_ranks(members: list[Member]) -> list[str]:
    """Without the job's size, only those below the highest are known of."""
    ranks = sorted(member.header.rank for member in members if member.header.rank is not None)
    if not ranks:
        return []
    size = max(members[0].header.job_size or 0, ranks[-1] + 1)
    gaps = [(a + 1, b - 1) for a, b in pairwise([-1, *ranks, size]) if b > a + 1]
    spans = some_of([f"{first}-{last}" if last > first else str(first) for first, last in gaps], 8)
    if size - len(ranks) == 1:
        return [f"rank {spans} of {size} is missing"]
    return [f"ranks {spans} of {size} are missing"] if gaps else []


def _shared_kernels(machines: list[Machine]) -> list[str]:
    names: dict[str, list[str]] = {}
    for machine in machines:
        for boot in {member.boot_id for member in machine.members} - {""}:
            names.setdefault(boot, []).append(machine.name)
    sharing = [name for alike in names.values() if alike[1:] for name in alike]
    why = "their devices may be the same ones, and are counted for each"
    return [f"{some_of(sharing)} share a kernel's boot id, so {why}"] if sharing else []
