"""Writes a run's perf.data as the run goes.

Each drain's records take the place of the feature sections, which are written anew behind them. So
the file is whole after every drain, and a run that is killed or fills the disk leaves one to read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from pmuctl import NotCountedError, Target, run_as_root
from pmuctl_kernel_pe._attr import EXCLUDE_KERNEL
from pmuctl_kernel_pe._sample.opening import Opening
from pmuctl_kernel_pe._sample.output import row_names
from pmuctl_kernel_pe._sample.perf_data.file import File
from pmuctl_kernel_pe._sample.perf_data.header import Header
from pmuctl_kernel_pe._sample.perf_data.kernel_map import kernel_records
from pmuctl_kernel_pe._sample.perf_data.stream import Stream
from pmuctl_kernel_pe._sample.perf_data.tasks import Tasks
from pmuctl_kernel_pe._sample.records import Values
from pmuctl_kernel_pe._sample.request import Request

_NO_KERNEL_MAP = (
    "the kernel's addresses are hidden, so perf will name none of its functions; "
    "set the sysctl kernel.kptr_restrict to 0 and run as root, or add :u"
)


class Recorder:
    def __init__(self, file: File) -> None:
        self.file = file
        #: Why writing has stopped.
        self.failure: str | None = None
        #: Those of each sample that `write` is given next.
        self.changes: list[Values] = []
        self._size = self._samples = 0
        self._features = b""

    def prepare(self, request: Request, target: Target, opening: Opening) -> list[str]:
        """Writes all that precedes the first sample. Returns notes for the user."""
        notes = []
        if devices := ", ".join(event.label for event in request.devices):
            notes.append(
                f"{devices}: not in {self.file.name}, which holds only the kernel's events"
            )
        self._stream = stream = Stream(request.call_chains)
        names = row_names(request.recorded, opening.outcomes())
        for group, cpus in opening.groups():
            stream.add_group([(e.label, names[e.label], attr) for e, attr in group.members], cpus)
        self._header = Header(request.machine, stream.groups)
        known = []
        if not all(group[0].attr.flags & EXCLUDE_KERNEL for group in stream.groups):
            known = kernel_records(request.machine.host)
            notes += [] if known else [_NO_KERNEL_MAP]
        tasks = Tasks(request.machine.host)
        known += tasks.records(target)
        if tasks.unread:
            notes.append(_unread(tasks))
        try:
            self.file.write(0, self._header.start(0) + self._header.events)
            self._append(stream.round(known, iter(())))
        except OSError as error:
            raise NotCountedError(self.file.cannot_write(error)) from None
        return notes

    def write(self, parsed: Iterable[object]) -> None:
        """Takes one drain's records."""
        if self.failure is None and (data := self._stream.round(parsed, iter(self.changes))):
            self._append_or_fail(data)
        self.changes.clear()

    def finish(self) -> list[str]:
        """Closes the file. Returns notes for the user."""
        notes, name = [], self.file.name
        if self._stream.lost:
            notes.append(
                f"in {name}, the sample after a loss is charged with all of the gap, and a lost "
                "mapping leaves code without its name"
            )
            if self.failure is None:
                self._append_or_fail(self._stream.total_lost())
        try:
            self.file.close()
        except OSError as error:
            self.failure = self.file.cannot_write(error)
        if os.geteuid() == 0 and os.environ.get("SUDO_UID", "0") != "0":
            notes.append(f"only root may read {name}, so run perf with sudo too")
        return notes if self.failure is None else [*notes, self.failure]

    def _append(self, data: bytes) -> None:
        header, stream, size = self._header, self._stream, self._size + len(data)
        features = header.features(size, stream.first_ns, stream.last_ns)
        self.file.write(header.data_offset + self._size, data)
        self.file.write(header.data_offset + size, features)
        self.file.write(0, header.start(size))
        self._size, self._samples, self._features = size, stream.samples, features

    def _append_or_fail(self, data: bytes) -> None:
        try:
            self._append(data)
        except OSError as error:
            self.failure = f"{self.file.cannot_write(error)}; sampling stopped, and {self._undo()}"

    def _undo(self) -> str:
        """Puts the features back, where there was room for them. Says what is left."""
        end = self._header.data_offset + self._size
        try:
            self.file.truncate(end + len(self._features))
            self.file.write(end, self._features)
        except OSError:
            return "the file is damaged"
        return f"the file has only the first {self._samples} samples"


def _unread(tasks: Tasks) -> str:
    first, *more = tasks.unread
    which = f"process {first}" + (f" and {len(more)} more" if more else "")
    return (
        f"cannot read the mappings of {which}: {tasks.cause}, so perf will name none of the "
        f"functions there; {run_as_root()}"
    )
