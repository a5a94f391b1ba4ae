"""What `top` gives a row: each physical device, with all its PMUs, and the machine."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import attrs

from pmuctl._api.readings import Missing
from pmuctl._cli.top.wording import amount
from pmuctl._formats import numbers
from pmuctl._formats.words import words
from pmuctl._plugins.registry import DeviceKey
from pmuctl._results.devices import Device, Devices, Line
from pmuctl._results.physical import PhysicalDevice
from pmuctl._results.warnings import excess, raised_bits

_MACHINE = PhysicalDevice("machine", "", "", {}, redundant=False)
#: In the reason of a device that its plugin leaves unread, so as not to wake it.
_RESTING = re.compile("sleep|standby|suspend|wake|woken|left unread")


@attrs.frozen
class Entry:
    physical: PhysicalDevice
    #: Its PMUs that have rows, or have gone. Of those that give one figure, the best is first.
    parts: Sequence[Device]
    #: All its PMUs', by which it is known again under another name.
    keys: frozenset[DeviceKey]

    @property
    def name(self) -> str:
        return self.physical.name

    @property
    def is_machine(self) -> bool:
        return self.physical is _MACHINE

    @property
    def gone(self) -> bool:
        return all(part.gone for part in self.parts)

    def warnings(self) -> list[str]:
        if self.gone:
            return ["gone"]
        found = [f"{part.name} gone" for part in self.parts if part.gone]
        stopped = [part.name for part in self.parts if _has_stopped(part)]
        if stopped:
            those = f"{', '.join(stopped)} " * (len(stopped) < len(self.parts))
            found.append(f"{those}stopped answering")
        found += (_warning(line) for part in self.parts for line in part.lines if warnings_of(line))
        return list(dict.fromkeys(found))

    def failures(self) -> list[Missing]:
        """Why whole PMUs give no number. A single figure's reason is left to the details."""
        return list(dict.fromkeys(filter(None, map(common_reason, self.parts))))


def warnings_of(line: Line) -> list[str]:
    """Those of its latest number, so that a read that fails withdraws none."""
    if line.known is None:
        return []
    bits = numbers.set_bits(raised_bits(line.known), line.row.bit_names)
    return [*bits, *filter(None, [excess(line.known, amount)])]


def stale_prefix(line: Line) -> str:
    """A prefix for warnings from an earlier read. As a suffix, the screen could cut it off."""
    return "" if line.known is line.level else "last known: "


def _warning(line: Line) -> str:
    found = ", ".join(warnings_of(line))
    if line.row.bit_names:
        return f"{stale_prefix(line)}{found} ({line.caption.name})"
    return f"{stale_prefix(line)}{words(line.row)} {found}"


def _has_stopped(part: Device) -> bool:
    """Whether it gave numbers and now gives none, though it is not left to sleep."""
    why = None if part.gone or part.read_at is None else common_reason(part)
    return why is not None and not _RESTING.search(why.reason)


def common_reason(part: Device) -> Missing | None:
    """Why a PMU gives no number, if it gives none."""
    lines = [line for line in part.lines if not line.caption.passive]
    reasons = [line.missing if line.value is None else None for line in lines]
    if None in reasons:
        return None
    passing = [why for why in reasons if why and not why.unsupported]
    # A lone metric may only lack a divisor, which says nothing of its device.
    return None if part.up else next(iter(passing or reasons), None)


def entries(devices: Devices, before: Sequence[Entry]) -> list[Entry]:
    """The machine comes first. A device that has gone keeps the name and place it had `before`."""
    gone = {part.key: part for part in devices.all if part.gone}
    found = []
    for entry in _present(devices):
        earlier = (old for old in before if old.keys & entry.keys and not entry.is_machine)
        left = [gone.pop(key) for old in earlier for key in sorted(old.keys) if key in gone]
        keys = entry.keys | {part.key for part in left}
        found.append(Entry(entry.physical, [*entry.parts, *left], keys))
    for place, old in enumerate(before):
        if not old.is_machine and (left := [gone[key] for key in sorted(old.keys) if key in gone]):
            found.insert(place, Entry(old.physical, left, old.keys))
    return found


def _present(devices: Devices) -> Iterator[Entry]:
    machine, joined = [], dict[str, list[Device]]()
    for part in (part for part in devices.all if not part.gone):
        if part.physical and part.physical.name != _MACHINE.name:
            joined.setdefault(part.physical.name, []).append(part)
        else:
            machine.append(part)
    if machine:
        machine.sort(key=lambda part: not (part.pmu and part.pmu.subject == "cpu"))
        yield Entry(_MACHINE, machine, frozenset(part.key for part in machine))
    for physical in devices.physical:
        if parts := joined.get(physical.name):
            parts.sort(key=lambda part: _rank(part, physical))
            yield Entry(physical, parts, parts[0].related)


def _rank(part: Device, physical: PhysicalDevice) -> tuple[bool, ...]:
    """What the kernel counts is finer and fresher than what the device must be asked for."""
    pmu = part.pmu
    assert pmu is not None
    is_foreign = pmu.subject != physical.subject
    return pmu.redundant, pmu.may_block, is_foreign, not pmu.known_as, pmu.scope.value != "device"
