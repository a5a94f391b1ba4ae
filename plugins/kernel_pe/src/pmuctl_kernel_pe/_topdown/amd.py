"""Top-down on AMD's cores, after "Pipeline Utilization" in its Processor Programming References."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pmuctl_kernel_pe._topdown.shares import Formulas, event, less, part_of, second_level

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source


def zen(source: Source, family: int, model: int) -> Formulas | None:
    """None for a core that does not count its slots: Zen 3 shares family 25 with Zen 4."""
    coded = partial(event, source.name)
    if family == 25 and (0x10 <= model <= 0x1F or 0x60 <= model <= 0xAF):
        width, restarts = 6, coded("restarts", event=0x96)
    elif family == 26:
        width, restarts = 8, coded("restarts", event=0x9F, umask=0x01)
    else:
        return None
    slots = f"({width} * {coded('cycles', event=0x76)})"
    retired = coded("retired_ops", event=0xC1)
    dispatched = coded("dispatched_ops", event=0xAA, umask=0x07)
    microcode = coded("microcode_ops", event=0x1C2)
    misses = coded("branch_misses", event=0xC3)
    empty = coded("cycles_without_ops", event=0x1A0, umask=0x01, cmask=width)
    waiting = coded("incomplete_cycles", event=0xD6, umask=0x02)
    loading = coded("incomplete_load_cycles", event=0xD6, umask=0xA2)
    shares = {
        "retiring": f"{retired} / {slots}",
        "bad_speculation": f"{less(dispatched, retired)} / {slots}",
        "frontend_bound": f"{coded('frontend', event=0x1A0, umask=0x01)} / {slots}",
        "backend_bound": f"{coded('backend', event=0x1A0, umask=0x1E)} / {slots}",
        "smt_contention": f"{coded('other_thread', event=0x1A0, umask=0x60)} / {slots}",
    }
    parts = second_level(
        heavy_operations=part_of("topdown_retiring", microcode, retired),
        branch_mispredicts=part_of("topdown_bad_speculation", misses, f"{misses} + {restarts}"),
        fetch_latency=f"{width} * {empty} / {slots}",
        memory_bound=part_of("topdown_backend_bound", loading, waiting),
    )
    return Formulas(shares | parts)
