"""Show present values and lifetime totals of device events.

Without an EVENT, every device's supported events are read.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import closing

from pmuctl._api.errors import NotCountedError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.readings import Missing
from pmuctl._cli.output import UNICODE, say, show
from pmuctl._formats import numbers
from pmuctl._formats.human import shown_unit
from pmuctl._formats.notes import Notes
from pmuctl._formats.text import printable, table, to_json
from pmuctl._measure.present import device_events, open_present, present_tick
from pmuctl._measure.rows import Row
from pmuctl._measure.scaling import scaler
from pmuctl._measure.tick import Raw
from pmuctl._resolve.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("events", nargs="*", metavar="EVENT", help="an event string, as for stat -e")
    add("--plugin", action="append", default=[], metavar="NAME", help="only this plugin's")
    add("-j", "--json", action="store_true", help="one JSON object per event")


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    events = _named(options, catalog) if options.events else device_events(catalog, options.plugin)
    with closing(open_present(catalog, events)) as meter:
        raws = present_tick(meter, named=bool(options.events)).raws
    events = [event for event, raw in zip(events, raws, strict=True) if raw is not None]
    readings = [(row, raw) for row, raw in zip(meter.rows, raws, strict=True) if raw is not None]
    if not readings:
        raise NotCountedError("no device supports any of its events", "name one, to learn why")
    if options.json:
        show("".join(to_json(_record(row, raw)) + "\n" for row, raw in readings))
    else:
        show(_text(readings, events))
    missing = [(row.name, "", raw) for row, raw in readings if isinstance(raw, Missing)]
    for line in Notes().news(missing):
        say(line)
    options.reasons_given.update(why.reason for _, _, why in missing)
    return 0 if len(missing) < len(readings) else 1


def _named(options: argparse.Namespace, catalog: Catalog) -> list[ResolvedEvent]:
    if options.plugin:
        catalog._registry.use_only(options.plugin)
    return catalog.resolve(*options.events, merge=False)


def _record(row: Row, raw: Raw) -> dict[str, object]:
    number = raw if isinstance(raw, int) else None
    record: dict[str, object] = {
        "pmu": row.pmu,
        "event": row.event,
        "value": None if number is None else scaler(row.scale, row.offset)(number),
        "raw": number,
        "unit": row.unit,
        "kind": row.kind,
        "labels": row.labels,
        "reason": str(raw) if number is None else row.caveat,
    }
    if row.bit_names and number is not None:
        record["flags"] = numbers.set_bits(number, row.bit_names)
    return record


def _text(readings: Sequence[tuple[Row, Raw]], events: list[ResolvedEvent]) -> str:
    by_pmu: dict[str, list[list[str]]] = {}
    for (row, raw), event in zip(readings, events, strict=True):
        remarks = list(event.aliases)
        if isinstance(raw, int):
            to_text = numbers.brief_formatter(row) or numbers.plain_formatter(row)
            value = numbers.grouped(to_text(raw), ",")
            if row.unit == "B" and raw * row.scale >= 10_000:
                remarks.append(" ".join(numbers.readable(raw * row.scale, "B")))
            remarks += [*numbers.set_bits(raw, row.bit_names), *filter(None, [row.caveat])]
        else:
            value = numbers.placeholder(raw) if isinstance(raw, Missing) else ""
        labels = ", ".join(f"{key} {text}" for key, text in row.labels.items())
        name = row.name.removeprefix(f"{row.pmu}/").removesuffix("/")
        by_pmu.setdefault(f"{row.pmu} ({labels})" if labels else row.pmu, []).append(
            [
                f"  {name if '/' not in name else row.name}",
                value,
                shown_unit(row.unit, unicode=UNICODE),
                f"# {'; '.join(remarks)}" if remarks else "",
            ]
        )
    return "\n".join(f"{printable(title)}\n{table(rows, [1])}" for title, rows in by_pmu.items())
