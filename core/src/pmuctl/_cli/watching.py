"""The options that choose what to watch."""

from __future__ import annotations

import argparse

from pmuctl._resolve.catalog import Catalog
from pmuctl._sources.selection import Named, Selection
from pmuctl._sources.watch import Watch


def add_selection(parser: argparse.ArgumentParser) -> None:
    for flags, metavar, text in (
        (("-e", "--event"), "EVENTS", "only these events; see 'pmuctl list'"),
        (("-M", "--metrics"), "METRIC", "a metric, a group, or name=expression"),
        (("--plugin",), "NAME", "only this plugin's"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=metavar, help=text)


def open_watch(options: argparse.Namespace, catalog: Catalog, unasked: type[Selection]) -> Watch:
    """`unasked` is what to watch without `-e` and `-M`."""
    catalog._use_only(options.plugin)
    named = options.event or options.metrics
    return Watch(
        catalog, Named(options.event, options.metrics) if named else unasked(options.plugin)
    )
