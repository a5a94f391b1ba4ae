"""Show what event strings and metrics resolve to, without opening them."""

from __future__ import annotations

import argparse

from pmuctl._api.errors import EventError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.target import Target
from pmuctl._api.text import printable
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import show
from pmuctl._formats.text import to_json
from pmuctl._perf import BREAKPOINT_TYPE
from pmuctl._resolve.catalog import Catalog

_FLAGS = ("exclude_user", "exclude_kernel", "exclude_hv", "pinned", "precise_ip")
_RARER_FLAGS = ("exclude_idle", "exclude_host", "exclude_guest", "exclusive")
_ALWAYS_SHOWN = ("pmu", "type", "config", "kind")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("events", nargs="+", metavar="EVENT", help="an event string, or a metric")
    parser.add_argument("-j", "--json", action="store_true", help="one JSON object per event")
    parser.add_argument(
        "--no-merge", action="store_true", help="name each of the PMUs that add up to one row"
    )


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    records: list[dict[str, object]] = []
    status = 0
    for text in options.events:
        try:
            events = catalog.resolve(text, merge=not options.no_merge)
        except EventError:
            if not (metrics := _metric_records(catalog, text)):
                raise
            records += metrics
            continue
        # An event of a plugin that failed has no type, and so nothing to explain.
        records += [_record(event) for event in events if event.pmu.type >= 0]
        status |= any(event.pmu.type < 0 for event in events)
    show("".join(to_json(record) + "\n" if options.json else _text(record) for record in records))
    return status


def _metric_records(catalog: Catalog, name: str) -> list[dict[str, object]]:
    """Those of a metric or of a group, as they are for a command."""
    from pmuctl._metrics.host_names import HostMetricNames
    from pmuctl._metrics.program import Program

    names = HostMetricNames(catalog, Target())
    formulas = names.metrics(name) or names.group(name)
    return [
        {
            "name": formula.name,
            "pmu": formula.pmu or None,
            "kind": "metric",
            "unit": formula.unit,
            "scale": formula.scale,
            "description": formula.description,
            "groups": formula.groups,
            "expression": formula.expression,
            "events": [each.name for each in Program(vetted, names).inputs],
            "defined_by": names.defined_by(formula) or None,
            "reason": vetted.missing and str(vetted.missing),
        }
        for formula, vetted in zip(formulas, map(names.vetted, formulas), strict=True)
    ]


def _record(event: ResolvedEvent) -> dict[str, object]:
    record: dict[str, object] = {
        "name": event.label,
        "pmu": event.pmu.name,
        "type": event.type,
        "config": event.config,
        "config1": event.config1,
        "config2": event.config2,
        BREAKPOINT_TYPE: event.settings.get(BREAKPOINT_TYPE, 0),
        **{flag: int(getattr(event.modifiers, flag)) for flag in _FLAGS},
        "unit": event.unit,
        "scale": event.scale,
        "kind": event.kind,
        "offset": event.offset,
        "config3": event.config3,
        **{flag: int(getattr(event.modifiers, flag)) for flag in _RARER_FLAGS},
        "every": event.every,
        "reason": event.missing and str(event.missing),
        "defined_by": event.defined_by or None,
    }
    return record | {key: value for key, value in event.settings.items() if key not in record}


def _text(record: dict[str, object]) -> str:
    lines = [str(record.pop("name"))]
    for key, value in record.items():
        value = ", ".join(value) if isinstance(value, (list, tuple)) else value
        if (key in _ALWAYS_SHOWN and value is not None) or (value and (key, value) != ("scale", 1)):
            in_hex = isinstance(value, int) and (key.startswith("config") or value > 0xFFFFFF)
            lines.append(
                f"  {key:<15}{value:#x}" if in_hex and key != "scale" else f"  {key:<15}{value}"
            )
    return "".join(printable(line) + "\n" for line in lines)
