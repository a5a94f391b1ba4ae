"""The processor's identity as perf's `strcmp_cpuid_str` sees it."""

from __future__ import annotations

import re

from pmuctl._api.host import Host, read_text

_MIDR_REVISION = 0x00F0000F  # the variant and revision fields


def is_this_cpu(host: Host, wanted: str) -> bool:
    """On arm64, `wanted` is a MIDR that later revisions also match. On x86, it is a pattern over
    `vendor-family-model`, with or without `-stepping`."""
    midr = read_text(host.sys / "devices/system/cpu/cpu0/regs/identification/midr_el1")
    try:
        if midr:
            ours, theirs = int(midr, 16), int(wanted, 16)
            same_part = ours & ~_MIDR_REVISION == theirs & ~_MIDR_REVISION
            return same_part and ours & _MIDR_REVISION >= theirs & _MIDR_REVISION
        first_cpu = (read_text(host.proc / "cpuinfo") or "").partition("\n\n")[0]
        facts = dict(re.findall(r"^(.+?)\s*: (.*)$", first_cpu, re.MULTILINE))
        model = f"{facts['vendor_id']}-{facts['cpu family']}-{int(facts['model']):X}"
        stepping = f"{model}-{int(facts['stepping']):X}"
        return any(re.fullmatch(wanted, cpuid) for cpuid in (model, stepping))
    except (KeyError, ValueError, re.error):
        return False
