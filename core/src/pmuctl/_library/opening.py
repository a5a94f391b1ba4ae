"""From a program's names to an open meter and its sheet."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack

from pmuctl._api.errors import EventError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.fields import names as as_tuple
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._metrics.sheet import Query, Sheet
from pmuctl._resolve.catalog import Catalog


def open_meter(
    catalog: Catalog,
    target: Target,
    events: Iterable[str | ResolvedEvent],
    metrics: Iterable[str],
    cleanup: ExitStack,
) -> tuple[Meter, Sheet]:
    """A name among `events` that is no event may be a metric."""
    resolved: list[ResolvedEvent] = []
    metrics = list(as_tuple(metrics))
    for event in events:
        if isinstance(event, ResolvedEvent):
            resolved.append(event)
        elif not isinstance(event, str):
            raise EventError(
                f"an event is a string, not {type(event).__name__}", "unpack a list with *"
            )
        else:
            try:
                resolved += catalog.resolve(event)
            except EventError:
                if not _is_metric(catalog, target, event):
                    raise
                metrics.append(event)
    if not resolved and not metrics:
        raise EventError("no event or metric is named", "pmuctl.list_events() gives their names")

    query = Query(catalog, target, resolved, metrics)
    meter = Meter(catalog, query.events, target)
    cleanup.callback(meter.close)
    # A program finds a row by the name that it asked for, and so would miss the added `:u`.
    for number, why in meter.narrowings():
        meter.rows[number] = meter.rows[number]._replace(caveat=str(why))
    return meter, query.sheet(meter)


def _is_metric(catalog: Catalog, target: Target, text: str) -> bool:
    from pmuctl._metrics.host_names import LiveBook

    if re.match(r"\s*[\w.+-]+\s*=", text):
        return True
    book = LiveBook(catalog, target, (), merge=True, adjust=lambda event: event)
    return bool(book.metrics(text) or book.group(text))
