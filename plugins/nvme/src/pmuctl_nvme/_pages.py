"""The standard log pages: whether a drive has each, how to ask for it, and when to trust it.

Support is learnt from sysfs and Identify, never by trying a page.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pmuctl import Missing
from pmuctl_nvme._admin import ALL_NAMESPACES, Command, get_feature, get_log_page, identify, number
from pmuctl_nvme._drive import Connection, Unavailable
from pmuctl_nvme._sysfs import Controller

Settings = Mapping[str, int]

#: The bytes in one data unit of the SMART log, whatever the block size.
DATA_UNIT = 512_000

# Offset and size of fields of Identify Controller.
_OAES = 92, 4
CTRATT = 96, 4
LPA = 261, 1
TNVMCAP = 280, 16
_ENDGIDMAX = 340, 2

_LPA_SMART_PER_NAMESPACE = 1 << 0
_OAES_ZONE_CHANGES = 1 << 27
_CTRATT_ENDURANCE_GROUPS = 1 << 4
_CTRATT_VARIABLE_CAPACITY = 1 << 12
_CTRATT_FDP = 1 << 19


class Page:
    #: Bits 24 to 31 of its events' configs. Not the log identifier: vendors reuse those.
    index: int
    #: Starts the names of its events.
    prefix: str
    title: str
    lid: int
    #: Asked for exactly: Linux's fabrics target refuses a SMART read of any other length.
    length: int
    #: The terms that its events take, besides `config`.
    terms: tuple[str, ...]
    #: Whether RAE is set unless the user says otherwise. It is left clear where possible: with it,
    #: some drives return zeros (nvme-cli pull request 1731).
    retains = False
    #: Whether its events' offsets are bytes of the page, so that `config=` can name any other.
    has_fixed_layout = True

    def ruled_out(self, controller: Controller) -> Missing | None:
        """Why the drive lacks the page, where sysfs alone shows it."""
        return None

    def command(self, connection: Connection, settings: Settings) -> Command:
        """The command that reads the page from this drive. Raises Unavailable."""
        return self._get(settings, nsid=ALL_NAMESPACES)

    def admit(self, connection: Connection, command: Command, named: bool) -> None:
        """Raises Unavailable if `command` should not be sent. `named`: the user asked for it."""

    def contents(self, data: bytes, command: Command) -> bytes | Missing:
        """What the events' offsets refer to, or why the drive's answer is of no use."""
        return data

    def _get(self, settings: Settings, **address: int) -> Command:
        rae = settings.get("rae", self.retains)
        return get_log_page(self.lid, self.length, rae=rae, **address)

    def _unless_blank(self, data: bytes, command: Command) -> bytes | Missing:
        """As a baseline, a blank page would make a lifetime's total look like a change."""
        if data[0] not in (0x00, 0xFF) or data.count(data[0]) < len(data):
            return data
        remedy = "leave out rae=1" if command.cdw10 >> 15 & 1 else None
        return Missing(f"the drive returned a blank {self.title}", remedy)


class Smart(Page):
    index, prefix, title, lid, length = 0, "smart", "SMART log", 0x02, 512
    terms = ("nsid", "rae")

    def command(self, connection: Connection, settings: Settings) -> Command:
        nsid = settings.get("nsid", ALL_NAMESPACES)
        if nsid != ALL_NAMESPACES:
            if not connection.identified(*LPA) & _LPA_SMART_PER_NAMESPACE:
                raise lacks("the drive keeps no SMART log per namespace", "leave out nsid=")
            attached = [namespace.nsid for namespace in connection.controller.namespaces()]
            _choose(attached, nsid, "namespace", "nsid")
        return self._get(settings, nsid=nsid)

    def contents(self, data: bytes, command: Command) -> bytes | Missing:
        return self._unless_blank(data, command)


class Endurance(Page):
    index, prefix, title, lid, length = 1, "endurance", "endurance group log", 0x09, 512
    terms = ("endgid", "rae")

    def command(self, connection: Connection, settings: Settings) -> Command:
        if not connection.identified(*CTRATT) & _CTRATT_ENDURANCE_GROUPS:
            raise lacks("the drive has no endurance groups")
        groups = _endurance_groups(connection, settings)
        return self._get(settings, lsi=_choose(groups, None, "endurance group", "endgid"))

    def contents(self, data: bytes, command: Command) -> bytes | Missing:
        return self._unless_blank(data, command)


class Fdp(Page):
    index, prefix, title, lid, length = 2, "fdp", "FDP statistics log", 0x22, 64
    terms = ("endgid", "rae")

    def command(self, connection: Connection, settings: Settings) -> Command:
        if not connection.identified(*CTRATT) & _CTRATT_FDP:
            raise lacks("the drive has no Flexible Data Placement")
        groups = _endurance_groups(connection, settings)
        enabled = [group for group in groups if connection.ask(get_feature(0x1D, group))[0] & 1]
        if not enabled:
            raise lacks("Flexible Data Placement is switched off")
        return self._get(settings, lsi=_choose(enabled, None, "endurance group", "endgid"))


class Errors(Page):
    """Only the newest entry: some drives fail longer reads (smartmontools issue 193)."""

    index, prefix, title, lid, length = 3, "error", "error log", 0x01, 64
    terms = ("rae",)


class ChangedZones(Page):
    index, prefix, title, lid, length = 4, "zns", "changed zone list", 0xBF, 4096
    terms = ("nsid", "rae")
    retains = True  # or reading would empty the list

    def ruled_out(self, controller: Controller) -> Missing | None:
        if any(namespace.zoned for namespace in controller.namespaces()):
            return None
        return Missing("the drive has no zoned namespace", unsupported=True)

    def command(self, connection: Connection, settings: Settings) -> Command:
        if not connection.identified(*_OAES) & _OAES_ZONE_CHANGES:
            raise lacks("the drive keeps no list of changed zones")
        zoned = [each.nsid for each in connection.controller.namespaces() if each.zoned]
        nsid = _choose(zoned, settings.get("nsid"), "zoned namespace", "nsid")
        return self._get(settings, nsid=nsid, csi=2)


SMART, ENDURANCE, FDP, ERRORS, ZONES = Smart(), Endurance(), Fdp(), Errors(), ChangedZones()


def lacks(reason: str, remedy: str | None = None) -> Unavailable:
    return Unavailable(Missing(reason, remedy, unsupported=True))


def _choose(present: Sequence[int], asked: int | None, what: str, term: str) -> int:
    """The one that was asked for, or the only one. One of several would look like the total."""
    if asked is None and len(present) == 1:
        return present[0]
    if asked is not None and asked in present:
        return asked
    if not present:
        raise lacks(f"the drive has no {what}")
    choices = ", ".join(map(str, present[:16])) + (", ..." if len(present) > 16 else "")
    if asked is not None:
        raise lacks(f"the drive has no {what} {asked}", f"{term}= can be {choices}")
    reason = f"the drive has several {what}s ({choices})"
    raise Unavailable(Missing(reason, f"choose one with the term {term}={present[0]}"))


def _endurance_groups(connection: Connection, settings: Settings) -> list[int]:
    """The groups that an event with these settings could mean; at least one. They start at 1."""
    highest, asked = connection.identified(*_ENDGIDMAX), settings.get("endgid")
    if highest == 1:
        groups = [1]
    elif connection.identified(*CTRATT) & _CTRATT_VARIABLE_CAPACITY:
        # Other drives need not offer this list, whatever their version.
        listed = connection.ask(identify(0x19))
        groups = [number(listed, 2 + 2 * i, 2) for i in range(min(number(listed, 0, 2), 2047))]
    elif asked is not None:
        if 0 < highest < asked:
            reason = f"the drive has no endurance group {asked}"
            raise lacks(reason, f"endgid= can be at most {highest}")
        return [asked]
    else:
        attached = connection.controller.namespaces()
        groups = [number(connection.ask(identify(0x00, each.nsid)), 102, 2) for each in attached]
    groups = sorted(set(groups) - {0})
    if asked is not None:
        return [_choose(groups, asked, "endurance group", "endgid")]
    if not groups:
        reason = "the drive names no endurance group"
        raise Unavailable(Missing(reason, "choose one with the term endgid="))
    return groups
