"""Vendors' log pages. Makers reuse each other's log identifiers, so each page is verified."""

from __future__ import annotations

from pmuctl import Missing
from pmuctl_nvme._admin import ALL_NAMESPACES, Command, get_log_page, identify, number
from pmuctl_nvme._drive import Connection, Unavailable
from pmuctl_nvme._pages import CTRATT, LPA, SMART, Page, Settings, lacks
from pmuctl_nvme._sysfs import Controller

_VID = 0, 2
_LPA_LISTS_PAGES = 1 << 5
_CTRATT_UUID_LIST = 1 << 9


class VendorPage(Page):
    terms = ("rae",)
    #: Selects this meaning of the log identifier on drives that have several.
    uuid: bytes | None = None

    def command(self, connection: Connection, settings: Settings) -> Command:
        if not connection.identified(*_VID):  # as on Linux's fabrics target
            raise lacks("the drive names no maker, so it has no vendor's log")
        return self._get(
            settings, nsid=self._nsid(connection), uuid_index=_uuid_index(connection, self.uuid)
        )

    def admit(self, connection: Connection, command: Command, named: bool) -> None:
        advertised = _advertised(connection, self.lid, command.uuid_index)
        if advertised is False:
            raise lacks(f"the drive has no {self.title}")
        if named:
            return
        if advertised:
            # The list says that reading it is safe, but not whose page it is.
            contents = self.contents(connection.ask(command), command)
            if isinstance(contents, Missing):
                if not contents.unsupported:  # a page can be blank for a moment
                    del connection.drive.answers[command]
                raise Unavailable(contents)
        elif not self._is_expected(command):
            reason = f"the drive does not advertise the {self.title}"
            raise lacks(reason, f"name an event, as in {self.prefix}_*, to try it once")

    def contents(self, data: bytes, command: Command) -> bytes | Missing:
        page = self._unless_blank(data, command)
        if isinstance(page, Missing):
            return page
        reason = f"the drive's {command} is not the {self.title}"
        return self._recognised(page) or Missing(reason, unsupported=True)

    def _nsid(self, connection: Connection) -> int:
        return ALL_NAMESPACES

    def _is_expected(self, command: Command) -> bool:
        """Whether a drive that lists no pages is still known to have this one."""
        return True

    def _recognised(self, data: bytes) -> bytes | None:
        """What the events' offsets refer to, or None if this is another vendor's page."""
        raise NotImplementedError


class Ocp(VendorPage):
    """SMART / Health Information Extended, of the OCP Datacenter NVMe SSD Specification."""

    index, prefix, title, lid, length = 5, "ocp", "OCP SMART log", 0xC0, 512
    uuid = bytes.fromhex("c194d55be0944794a21d29998f56be6f")
    _GUID = bytes.fromhex("c5af1028eabff2a49c4f6f7cc914d5af")

    def is_on(self, connection: Connection) -> bool:
        """Whether the drive advertises it, or could not be asked."""
        try:
            self.admit(connection, self.command(connection, {}), named=False)
        except Unavailable as error:
            return not error.missing.unsupported
        return True

    def _is_expected(self, command: Command) -> bool:
        return command.uuid_index != 0

    def _recognised(self, data: bytes) -> bytes | None:
        return data if data[496:512] == self._GUID else None


class Intel(VendorPage):
    """Records of 12 bytes, in an order that varies. An event's offset is id << 4 | its byte."""

    index, prefix, title, lid, length = 6, "intel", "Intel SMART log", 0xCA, 512
    uuid = bytes.fromhex("9619586ec11b43adaaaa654187f6bbb2")  # Solidigm's
    has_fixed_layout = False
    _MAKERS = 0x8086, 0x025E
    _OTHER_MAKER = Missing("the drive is not Intel's or Solidigm's", unsupported=True)
    # The page has no signature, but every model keeps its failure counts or its wear in it.
    _COMMON_IDS = 0xAB, 0xAC, 0xAD

    def ruled_out(self, controller: Controller) -> Missing | None:
        maker = controller.attribute("device/vendor")
        known = (f"{vid:#06x}" for vid in self._MAKERS)
        return self._OTHER_MAKER if maker and maker not in known else None

    def command(self, connection: Connection, settings: Settings) -> Command:
        if connection.identified(*_VID) not in self._MAKERS:
            raise Unavailable(self._OTHER_MAKER)
        return super().command(connection, settings)

    def _recognised(self, data: bytes) -> bytes | None:
        by_id = bytearray(256 << 4)
        for start in range(0, len(data) - 11, 12):
            slot = data[start] << 4
            if not by_id[slot]:
                by_id[slot : slot + 12] = data[start : start + 12]
        return bytes(by_id) if any(by_id[key << 4] for key in self._COMMON_IDS) else None


class Amazon(VendorPage):
    """The statistics of an EBS volume, which EC2's instance storage shares."""

    index, prefix, title, lid, length = 7, "ebs", "Amazon statistics log", 0xD0, 4096
    VOLUME_MODEL = "Amazon Elastic Block Store"
    VOLUME_MAGIC = 0x3C23B510
    _MODELS = VOLUME_MODEL, "Amazon EC2 NVMe Instance Storage"
    _MAGICS = VOLUME_MAGIC, 0xEC2C0D7E
    _OTHER_MODEL = Missing("the drive is not Amazon's EBS or instance storage", unsupported=True)

    def ruled_out(self, controller: Controller) -> Missing | None:
        return None if controller.model.startswith(self._MODELS) else self._OTHER_MODEL

    def command(self, connection: Connection, settings: Settings) -> Command:
        if connection.identified(*_VID) != 0x1D0F:
            raise Unavailable(self._OTHER_MODEL)
        return super().command(connection, settings)

    def _nsid(self, connection: Connection) -> int:
        return next((each.nsid for each in connection.controller.namespaces()), 1)

    def _recognised(self, data: bytes) -> bytes | None:
        return data if number(data, 0, 4) in self._MAGICS else None


OCP, INTEL, AMAZON = Ocp(), Intel(), Amazon()


def _optional(connection: Connection, command: Command) -> bytes:
    """The data of a command that the drive advertises; empty if it rejects it all the same."""
    try:
        return connection.ask(command)
    except Unavailable:
        if command in connection.drive.rejected:
            return b""
        raise


def _uuid_index(connection: Connection, uuid: bytes | None) -> int:
    """Its index in the drive's UUID list, which starts at 1; or 0, the drive's default."""
    if uuid is None or not connection.identified(*CTRATT) & _CTRATT_UUID_LIST:
        return 0
    listed = _optional(connection, identify(0x17))
    return next((i for i in range(1, 127) if listed[32 * i + 16 : 32 * i + 32] == uuid), 0)


def _advertised(connection: Connection, lid: int, uuid_index: int) -> bool | None:
    """Whether the Supported Log Pages log has `lid`; None if the drive has no such list."""
    if not connection.identified(*LPA) & _LPA_LISTS_PAGES:
        return None
    command = get_log_page(0x00, 1024, nsid=ALL_NAMESPACES, uuid_index=uuid_index)
    listed = _optional(connection, command)
    if number(listed, 4 * lid, 4) & 1:
        return True
    # A list without the mandatory SMART log was never filled in.
    return False if number(listed, 4 * SMART.lid, 4) & 1 else None
