"""Show the installed plugins: their state, type range and load time."""

from __future__ import annotations

import argparse

from pmuctl._cli.output import say_traceback, show
from pmuctl._plugins import ranges
from pmuctl._plugins.plugin import Plugin
from pmuctl._render.text import printable, table, to_json
from pmuctl._resolve.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--json", action="store_true", help="one JSON object per plugin")


def run(options: argparse.Namespace, catalog: Catalog) -> int:
    registry = catalog._registry
    for plugin in registry.plugins.values():
        registry.pmus(plugin)
    states: list[tuple[Plugin, str, str | None]] = [*registry.unused]
    for plugin in registry.plugins.values():
        error = plugin.error or registry.conflicts.get(plugin.name)
        state = "failed" if plugin.error else "conflict" if error else "loaded"
        states.append((plugin, state, str(error) if error else None))
    states.sort(key=lambda item: item[0].name)
    options.reasons_given.update(problem.reason for problem in catalog.problems)

    if options.json:
        show("".join(to_json(_record(*item)) + "\n" for item in states))
    elif states:
        heading = ["NAME", "DISTRIBUTION", "VERSION", "STATE", "TYPES", "LOAD"]
        show(table([heading, *(_cells(plugin, state) for plugin, state, _ in states)], [5]))
        causes = dict.fromkeys(cause for _, state, cause in states if cause and state != "disabled")
        show("".join(f"\n{printable(cause)}\n" for cause in causes))
    else:
        show("No plugin is installed.\n")
    for plugin, _, _ in states:
        if options.verbose and plugin.error:
            say_traceback(plugin.error)
    return 0


def _record(plugin: Plugin, state: str, cause: str | None) -> dict[str, object]:
    return {
        "name": plugin.name,
        "distribution": plugin.entry.distribution,
        "version": plugin.entry.version,
        "state": state,
        "error": cause,
        "type_range": plugin.types and [plugin.types[0], plugin.types[-1]],
        "load_ms": plugin.load_seconds and round(plugin.load_seconds * 1000, 1),
    }


def _cells(plugin: Plugin, state: str) -> list[str]:
    return [
        plugin.name,
        plugin.entry.distribution,
        plugin.entry.version,
        state,
        ranges.describe(plugin.types) if plugin.types else "",
        f"{plugin.load_seconds * 1000:.1f} ms" if plugin.load_seconds else "",
    ]
