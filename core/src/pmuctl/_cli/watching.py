"""The options that choose what to watch."""

from __future__ import annotations

import argparse

from pmuctl._live.inventory import Inventory
from pmuctl._live.selection import Named, Selection
from pmuctl._live.watch import Watch
from pmuctl._resolve.catalog import Catalog


def add_selection(parser: argparse.ArgumentParser) -> None:
    for flags, metavar, text in (
        (("-e", "--event"), "EVENTS", "only these events; see 'pmuctl list'"),
        (("-M", "--metrics"), "METRIC", "a metric, a group, or name=expression"),
        (("--plugin",), "NAME", "only this plugin's"),
    ):
        parser.add_argument(*flags, action="append", default=[], metavar=metavar, help=text)


def open_watch(
    options: argparse.Namespace, catalog: Catalog, unasked: type[Selection], *, linger: float
) -> Watch:
    """`unasked` is what to watch without `-e` and `-M`."""
    if options.plugin:
        catalog._registry.use_only(options.plugin)
    named = options.event or options.metrics
    selection = Named(options.event, options.metrics) if named else unasked(options.plugin)
    return Watch(Inventory(catalog, drives_chosen=bool(options.device)), selection, linger=linger)
