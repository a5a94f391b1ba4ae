"""The processor's identity: for people, and in the form that vendors' tables are keyed by."""

from __future__ import annotations

import os
import re
import warnings
from typing import TYPE_CHECKING

from pmuctl._api.host import read_text

if TYPE_CHECKING:
    from pmuctl._api.host import Host

_MIDR = re.compile(r"0[xX][0-9a-fA-F]{7,16}")
_MIDR_REVISION = 0x00F0000F  # the variant and revision fields


def _midr(host: Host, cpu: int = 0) -> str | None:
    return read_text(host.sys / f"devices/system/cpu/cpu{cpu}/regs/identification/midr_el1")


def _first_cpu(host: Host) -> dict[str, str]:
    text = (read_text(host.proc / "cpuinfo") or "").partition("\n\n")[0]
    return dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))


def cpu_model(host: Host) -> str | None:
    if midr := _midr(host):
        return f"MIDR {midr}"
    facts = _first_cpu(host)
    return facts.get("model name") or facts.get("cpu")


def cpu_id(host: Host, cpu: int) -> str | None:
    if stated := os.environ.get("PERF_CPUID", "").strip() or _midr(host, cpu):
        return stated
    facts = _first_cpu(host)
    try:
        model = f"{facts['vendor_id']}-{facts['cpu family']}-{int(facts['model']):X}"
    except (KeyError, ValueError):
        return None
    stepping = facts.get("stepping", "")
    return f"{model}-{int(stepping):X}" if stepping.isdecimal() else model


def matches(identity: str, pattern: str) -> bool:
    if _MIDR.fullmatch(identity) and _MIDR.fullmatch(pattern):
        ours, theirs = int(identity, 16), int(pattern, 16)
        same_part = ours & ~_MIDR_REVISION == theirs & ~_MIDR_REVISION
        return same_part and ours & _MIDR_REVISION >= theirs & _MIDR_REVISION
    pattern = pattern.replace("[:xdigit:]", "0-9A-F").replace("[:digit:]", "0-9")
    without_stepping = "-".join(identity.split("-")[:3])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about classes that Python may come to read otherwise
            return any(re.fullmatch(pattern, each, re.I) for each in (identity, without_stepping))
    except (re.error, OverflowError, RecursionError, ValueError):
        return False
