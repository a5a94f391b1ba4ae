"""Top-down on Intel's cores, after "Top-down Microarchitecture Analysis" in Intel's manuals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pmuctl_kernel_pe._topdown.shares import (
    Formulas,
    event,
    lacking,
    less,
    part_of,
    second_level,
    sysfs_event,
)

if TYPE_CHECKING:
    from pmuctl_kernel_pe._pmus import Source

FIRST_LEVEL = ("topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound")
_SECOND_LEVEL = (
    "topdown-heavy-ops",
    "topdown-br-mispredict",
    "topdown-fetch-lat",
    "topdown-mem-bound",
)

# Models of family 6, by their large cores...
_SUNNY_COVE = (0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0x9D, 0xA7)
_ALDER_LAKE = (0x97, 0x9A, 0xB7, 0xBA, 0xBF)
_METEOR_LAKE = (0xAA, 0xAC, 0xB5)
_GOLDEN_COVE = (0x8F, 0xCF, 0xAD, 0xAE, 0xD7, *_ALDER_LAKE, *_METEOR_LAKE)
# ...and by their small ones.
_GRACEMONT = (0xBE, *_ALDER_LAKE)
_CRESTMONT = (0xAF, 0xB6, *_METEOR_LAKE)
_ARROW_LAKE = (0xC5, 0xC6)
_SKYMONT = (0xBD, 0xCC, 0xD5, 0xDD, *_ARROW_LAKE)

_UNKNOWN_MODEL = lacking(
    "pmuctl does not know this model's events for the second level",
    "use -M TopdownL2 with perf or --events-file",
)


def large_core(source: Source, model: int | None) -> Formulas:
    """From the metrics register, which Ice Lake brought. Intel corrects it on some models."""
    own, coded = partial(sysfs_event, source.name), partial(event, source.name)
    retired, wasted, front, back = map(own, FIRST_LEVEL)
    total, slots = f"({retired} + {wasted} + {front} + {back})", own("slots")
    shares = {
        "retiring": f"{retired} / {total}",
        "bad_speculation": f"{wasted} / {total}",
        "frontend_bound": f"{front} / {total}",
        "backend_bound": f"{back} / {total}",
    }
    dropped = "0"
    if model in (*_SUNNY_COVE, *_GOLDEN_COVE):
        # The register blames the front end for operations that a wrong path made it drop.
        code = 0x0D if model in _SUNNY_COVE else 0xAD
        dropped = f"{coded('uop_dropping', event=code, umask=0x10)} / {slots}"
        shares["frontend_bound"] = less(shares["frontend_bound"], dropped)
        if model in _SUNNY_COVE:
            clears = coded("clears", event=code, umask=0x01, cmask=1, edge=1)
            shares["backend_bound"] += f" + 5 * {clears} / {slots}"
        others = (shares[name] for name in ("retiring", "frontend_bound", "backend_bound"))
        shares["bad_speculation"] = less("1", *others)

    if all(name in source.event_files for name in _SECOND_LEVEL):
        heavy, branches, latency, memory = (f"{own(name)} / {total}" for name in _SECOND_LEVEL)
        latency = less(latency, dropped)
    elif model in _SUNNY_COVE:
        heavy, branches, latency, memory = _sunny_cove(source, slots, dropped)
    else:
        return Formulas(shares, _UNKNOWN_MODEL)
    parts = second_level(
        heavy_operations=heavy,
        branch_mispredicts=branches,
        fetch_latency=latency,
        memory_bound=memory,
    )
    return Formulas(shares | parts)


def _sunny_cove(source: Source, slots: str, dropped: str) -> tuple[str, str, str, str]:
    """Its register has only the first level, so the second is estimated from other events."""
    coded = partial(event, source.name)
    retired = coded("uops_retired", event=0xC2, umask=0x02)
    issued = coded("uops_issued", event=0x0E, umask=0x01)
    microcode = coded("microcode_uops", event=0x79, umask=0x30)
    decoded = coded("decoded_uops", event=0x79, umask=0x04)
    complex_uops = coded("first_decoder_uops", event=0x56, umask=0x01)
    complex_cycles = coded("first_decoder_cycles", event=0x56, umask=0x01, cmask=1)
    heavy = (
        f"{retired} / {issued} * {microcode} / {slots} + "
        f"topdown_retiring * d_ratio({less(complex_uops, complex_cycles)}, {decoded})"
    )
    misses = coded("branch_misses", event=0xC5)
    clears = coded("machine_clears", event=0xC3, umask=0x01, cmask=1, edge=1)
    empty = coded("cycles_without_uops", event=0x9C, umask=0x01, cmask=5)
    stores = coded("store_stalls", event=0xA6, umask=0x40, cmask=2)
    loads = coded("load_stalls", event=0xA3, umask=0x14, cmask=0x14)
    stalls = coded("stalls", event=0xA3, umask=0x04, cmask=4)
    one_port = coded("one_port_cycles", event=0xA6, umask=0x02)
    two_ports = coded("two_port_cycles", event=0xA6, umask=0x04)
    held_up = f"{stalls} + {one_port} + topdown_retiring * {two_ports} + {stores}"
    return (
        heavy,
        part_of("topdown_bad_speculation", misses, f"{misses} + {clears}"),
        less(f"5 * {empty} / {slots}", dropped),
        part_of("topdown_backend_bound", f"{loads} + {stores}", held_up),
    )


def small_core(source: Source, model: int | None) -> Formulas:
    """Ordinary events count the slots of each kind. Their codes and the width go by model."""
    coded = partial(event, source.name)
    front, back = {"event": 0x71}, {"event": 0x74}
    if model in _GRACEMONT:
        width, retiring = 5, {"event": 0xC2}
    elif model in _CRESTMONT or (model in _ARROW_LAKE and source.name == "cpu_lowpower"):
        width, retiring = 6, {"event": 0x72}
    elif model in _SKYMONT:
        width, retiring = 8, {"event": 0xC2, "umask": 0x02}
        front, back = {"event": 0x9C, "umask": 0x01}, {"event": 0xA4, "umask": 0x02}
    else:
        counts = [sysfs_event(source.name, name) for name in FIRST_LEVEL]
        names = ("retiring", "bad_speculation", "frontend_bound", "backend_bound")
        fractions = (f"{count} / ({' + '.join(counts)})" for count in counts)
        return Formulas(dict(zip(names, fractions, strict=True)), _UNKNOWN_MODEL)

    def share(name: str, **terms: int) -> str:
        return f"{coded(name, **terms)} / ({width} * {coded('cycles', event=0x3C)})"

    # Gracemont's own event misses some of the slots that are thrown away.
    rest = less("1", "topdown_retiring", "topdown_frontend_bound", "topdown_backend_bound")
    return Formulas(
        {
            "retiring": share("retiring", **retiring),
            "bad_speculation": rest if model in _GRACEMONT else share("wasted", event=0x73),
            "branch_mispredicts": share("mispredicts", event=0x73, umask=0x04),
            "machine_clears": share("machine_clears", event=0x73, umask=0x03),
            "frontend_bound": share("frontend", **front),
            "fetch_latency": share("fetch_latency", event=0x71, umask=0x72),
            "fetch_bandwidth": share("fetch_bandwidth", event=0x71, umask=0x8D),
            "backend_bound": share("backend", **back),
            "core_bound": share("allocation", event=0x74, umask=0x01),
            "resource_bound": less("topdown_backend_bound", "topdown_core_bound"),
        }
    )
