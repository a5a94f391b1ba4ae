"""The vendors' own event names, such as `l2_rqsts.miss`, given to the kernel's PMUs."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING

from pmuctl import Event, EventError
from pmuctl_kernel_pe import _attr, _libpfm
from pmuctl_kernel_pe._generic import RAW
from pmuctl_kernel_pe._libpfm import Encoding, Libpfm, Model

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Machine, Source

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:=-]{0,255}")

# perf calls the events of AMD's Zen cores by their mnemonics, libpfm4 by their titles.
_ZEN_MNEMONICS = {
    "ex_ret_instr": "retired_instructions",
    "ex_ret_ops": "retired_ops",
    "ex_ret_brn": "retired_branch_instructions",
    "ex_ret_brn_misp": "retired_branch_instructions_mispredicted",
    "ex_ret_brn_tkn": "retired_taken_branch_instructions",
    "ex_ret_brn_tkn_misp": "retired_taken_branch_instructions_mispredicted",
    "ex_ret_brn_far": "retired_far_control_transfers",
    "ex_ret_brn_ind_misp": "retired_indirect_branch_instructions_mispredicted",
    "ex_ret_near_ret": "retired_near_returns",
    "ex_ret_near_ret_mispred": "retired_near_returns_mispredicted",
    "ex_ret_cond": "retired_conditional_branch_instructions",
    "ex_div_busy": "div_cycles_busy_count",
    "ex_div_count": "div_op_count",
    "ls_not_halted_cyc": "cycles_not_in_halt",
}


def _mnemonics(model: Model) -> dict[str, str]:
    return _ZEN_MNEMONICS if model.is_core and "_zen" in model.name else {}


class VendorEvents:
    """Loads libpfm4 when it is made."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._library = _libpfm.load()
        self._found: dict[str, dict[str, Event]] = {}

    def _owner(self, model: Model, encoding: Encoding) -> Source | None:
        """libpfm4 leaves the type at RAW for an uncore table whose PMU it did not find."""
        owner = self._machine.by_type.get(encoding.type)
        return owner if owner and owner.is_core == model.is_core else None

    def find(self, source: Source, name: str) -> list[Event]:
        if self._library is None or not _NAME.fullmatch(name):
            return []
        if name not in self._found:
            self._found[name] = self._look_up(self._library, name)
        event = self._found[name].get(source.name)
        return [event] if event else []

    def _look_up(self, library: Libpfm, name: str) -> dict[str, Event]:
        """What `name` means on each PMU that has it."""
        table, _, wanted = name.lower().rpartition("::")
        found: dict[str, Event] = {}
        incomplete = None
        for model in library.models:
            if table and table != model.name.lower():
                continue
            encoding = library.encode(model, _mnemonics(model).get(wanted, wanted))
            if encoding == _libpfm.NEEDS_UNIT_MASK:
                incomplete = incomplete or model
            elif isinstance(encoding, Encoding) and (owner := self._owner(model, encoding)):
                _refuse_modifiers(encoding)
                found.setdefault(owner.name, _event(name, model, encoding, owner))
        if incomplete and not found:
            masks = [n for n, _ in library.names(incomplete) if n.startswith(f"{wanted}.")]
            remedy = f"add one, as in {', '.join(masks[:4])}" if masks else None
            raise EventError(f"{name} needs a unit mask", remedy, position=len(name))
        return found

    def catalogue(self, source: Source) -> list[Event]:
        return list(self._catalogue.get(source.name, {}).values())

    @cached_property
    def _catalogue(self) -> dict[str, dict[str, Event]]:
        listed: dict[str, dict[str, Event]] = {}
        library = self._library
        if library is None:
            return listed
        for model in library.models:
            mnemonics = {title: short for short, title in _mnemonics(model).items()}
            for name, description in library.names(model):
                encoding = library.encode(model, name)
                if isinstance(encoding, int) or not (owner := self._owner(model, encoding)):
                    continue
                if name not in owner.event_files:
                    event = _event(name, model, encoding, owner, description, mnemonics.get(name))
                    listed.setdefault(owner.name, {}).setdefault(name, event)
        return listed


def _refuse_modifiers(encoding: Encoding) -> None:
    """libpfm4 has modifiers of its own, which an `Event` could not carry."""
    if encoding.flags & (_attr.EXCLUDE_USER | _attr.EXCLUDE_KERNEL):
        raise EventError(
            "a privilege level is written inside the event's name",
            "put it last, after a colon, as in NAME:u",
            position=0,
        )


def _event(
    name: str,
    model: Model,
    encoding: Encoding,
    owner: Source,
    description: str = "",
    alias: str | None = None,
) -> Event:
    return Event(
        name,
        aliases=(alias,) if alias else (),
        type=owner.type if encoding.type == RAW and owner.is_hybrid else encoding.type,
        config=encoding.config,
        config1=encoding.config1,
        config2=encoding.config2,
        description=description,
        topic=f"{model.name} (libpfm4)" if model.is_core else "uncore (libpfm4)",
    )
