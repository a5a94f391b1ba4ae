"""From a program's names to an open meter and its table."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack

from pmuctl._api.errors import EventError
from pmuctl._api.events import ResolvedEvent
from pmuctl._api.fields import names as as_tuple
from pmuctl._api.target import Target
from pmuctl._measure.meter import Meter
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.table import Table
from pmuctl._sources.query import Query


def open_meter(
    catalog: Catalog,
    target: Target,
    events: Iterable[str | ResolvedEvent],
    metrics: Iterable[str],
    cleanup: ExitStack,
    caveat: str | None = None,
) -> tuple[Meter, Table]:
    """A name among `events` that is no event may be a metric. `caveat` is for what counts tasks."""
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
    rows = query.rows(meter.layout)
    if caveat is not None:
        rows = [row.with_caveat(caveat) if row.counts_tasks else row for row in rows]
    return meter, Table(rows, query.metrics)


def _is_metric(catalog: Catalog, target: Target, text: str) -> bool:
    from pmuctl._metrics.host_names import HostMetricNames

    if re.match(r"\s*[\w.+-]+\s*=", text):
        return True
    names = HostMetricNames(catalog, target)
    return bool(names.metrics(text) or names.group(text))
