"""Sense data in both formats (SPC-4), and the ATA registers in them (SAT-3)."""

from __future__ import annotations

from typing import NamedTuple

NO_SENSE, RECOVERED, NOT_READY, ILLEGAL_REQUEST, UNIT_ATTENTION = 0, 1, 2, 5, 6

#: An additional sense code.
FAILURE_PREDICTION = 0x5D

_FIXED, _DESCRIPTOR = 0x70, 0x72
_ATA_STATUS_RETURN = 0x09
_HAS_REGISTERS = 0x00, 0x1D
# Bits of the ATA status: busy, ready, device fault and error.
_STATUS_MASK, _READY = 0xE1, 0x40


class Registers(NamedTuple):
    status: int
    sector_count: int
    lba_mid: int
    lba_high: int

    @property
    def is_success(self) -> bool:
        return self.status & _STATUS_MASK == _READY


class Sense(NamedTuple):
    key: int
    asc: int
    ascq: int
    registers: Registers | None = None

    def __str__(self) -> str:
        return f"sense {self.key:X}h, {self.asc:02X}h/{self.ascq:02X}h"


def parse_sense(data: bytes) -> Sense | None:
    """None unless it is whole, and of the present command."""
    if len(data) < 8:
        return None
    form, data = data[0] & 0x7F, data[: 8 + data[7]]
    if form == _DESCRIPTOR:
        return Sense(data[1] & 0x0F, data[2], data[3], _in_descriptors(data[8:]))
    if form != _FIXED or len(data) < 14:
        return None
    # Older kernels put the registers elsewhere. The status is then 0, and so is not trusted.
    has_registers = (data[12], data[13]) == _HAS_REGISTERS and data[4]
    registers = Registers(data[4], data[6], data[10], data[11]) if has_registers else None
    return Sense(data[2] & 0x0F, data[12], data[13], registers)


def _in_descriptors(rest: bytes) -> Registers | None:
    while len(rest) >= 14:
        if rest[0] == _ATA_STATUS_RETURN and rest[1] >= 12:
            return Registers(rest[13], rest[5], rest[9], rest[11])
        rest = rest[2 + rest[1] :]
    return None
