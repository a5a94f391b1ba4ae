"""The zones as events, and the metrics made of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pmuctl import Event, Metric, Missing
from pmuctl_powercap._zones import KINDS, Zone

# Two wraps between reads look like one. No zone draws this much, so none wraps sooner.
_MOST_WATTS = 2000
_GAP_LIMITS = (1.0, 60.0)  # seconds
_REFRESH = 0.001  # the processor updates its energy registers about so often
_METRICS = {
    "package": ("package", "all processor packages"),
    "dram": ("dram", "all memory"),
    "psys": ("platform", "the whole platform, packages included"),
}


def zone_event(zone: Zone, missing: Missing | None = None) -> Event:
    least, most = _GAP_LIMITS
    return Event(
        zone.name,
        aliases=() if zone.package is None else (f"rapl_{zone.kind}",),
        config=zone.config,
        unit="J",
        scale=1e-6,
        description=KINDS[zone.kind],
        wraps_at=zone.range,
        max_gap=min(max(zone.range / 1e6 / _MOST_WATTS, least), most) if zone.range else most,
        refresh=_REFRESH,
        caveat="one core only" if zone.one_core else None,
        headline=zone.kind in _METRICS,
        missing=missing,
        state=zone,
    )


def energy_metrics(zones: Sequence[Zone], unreadable: Mapping[Zone, Missing]) -> Iterator[Metric]:
    """The zones in the groups never overlap, so their metrics can be added up."""
    kinds = {zone.kind for zone in zones}
    disjoint = ("psys",) if "psys" in kinds and "package" not in kinds else ("package", "dram")
    for kind, (name, what) in _METRICS.items():
        if not (parts := [zone for zone in zones if zone.kind == kind]):
            continue
        joules = " + ".join(zone.name for zone in parts)
        groups = ("energy", "overview") if kind in disjoint else ()
        missing = next((unreadable[zone] for zone in parts if zone in unreadable), None)
        yield Metric(
            f"{name}_energy",
            joules,
            unit="J",
            groups=groups,
            description=f"Energy used by {what}",
            missing=missing,
        )
        yield Metric(
            f"{name}_power",
            f"({joules}) / duration_time",
            unit="W",
            groups=groups,
            description=f"Mean power of {what}",
            missing=missing,
        )
