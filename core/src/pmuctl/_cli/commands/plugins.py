"""Show the installed plugins: their state, type range and load time.

pmuctl plugins new NAME     write the folder pmuctl-NAME: a working plugin with tests
pmuctl plugins check NAME   check an installed plugin, or a --plugin-file, against the contract
"""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from pmuctl._api.errors import UsageError
from pmuctl._api.root import program_line
from pmuctl._api.text import printable
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import show
from pmuctl._formats.text import table, to_json
from pmuctl._library.libraries import install_command
from pmuctl._plugins import ranges
from pmuctl._plugins.plugin import Plugin
from pmuctl._plugins.settings import declared, variable
from pmuctl._resolve.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=("new", "check"), help="what to do with the plugin NAME")
    add("name", nargs="?", metavar="NAME", help="a plugin's name")
    add("-j", "--json", action="store_true", help="one JSON object per plugin, or per breach")


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    if options.action and not options.name:
        raise UsageError(f"'plugins {options.action}' needs a plugin's name")
    return {"new": _new, "check": _check, None: _show}[options.action](options, catalog, messages)


def _new(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    from pmuctl._kit.scaffold import write_plugin

    name = options.name.replace("-", "_")
    if taken := catalog._registry.plugins.get(name):
        raise UsageError(f"{taken} has that name", "choose another")
    folder = write_plugin(options.name, Path())
    show(f"Wrote {folder}. {_next_steps(folder, name)}")
    return 0


def _next_steps(folder: Path, name: str) -> str:
    file = f"--plugin-file {folder}/src/pmuctl_{name}/__init__.py"
    pmuctl = program_line()
    text = (
        "To try it:\n\n"
        f"    {pmuctl} stat {file} -e {name}_forks -- sh -c '/bin/true; /bin/true'\n"
        f"    {pmuctl} plugins check {file} {name}\n"
    )
    if pip := install_command():
        # Without --no-deps, the wrong environment would fetch a pmuctl-core from the index.
        text += (
            "\nTo install it, and run its tests:\n\n"
            f"    {pip} --no-deps -e ./{folder}\n"
            f"    {pip} pytest\n"
            f"    {shlex.quote(sys.executable)} -m pytest {folder}\n"
        )
    return text


def _check(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    import attrs

    from pmuctl._kit.checks import check

    plugins = catalog._registry.plugins
    plugin = plugins.get(options.name.replace("-", "_")) or catalog._registry.named(options.name)
    findings = check(plugin.entry, catalog.host, catalog.read_timeout)
    breaches = findings.breaches
    if options.json:
        show("".join(to_json(attrs.asdict(breach)) + "\n" for breach in breaches))
    else:
        lines = [t for b in breaches for t in (f"{b.check}: {b.problem}", f"    {b.remedy}")]
        verdict = f"{len(breaches)} to mend" if breaches else "passed"
        lines.append(
            f"{plugin}: {verdict}; {findings.listed} events listed, {findings.counted} counted"
        )
        if findings.why_uncounted:
            lines.append(f"Its values were not checked: {findings.why_uncounted}")
        show("".join(printable(line) + "\n" for line in lines))
    if not messages.verbose and any(fault.__cause__ for fault in findings.faults):
        messages.note("-v shows where the plugin raised")
    messages.tracebacks(findings.faults)
    return 1 if breaches else 0


def _show(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    registry = catalog._registry
    for plugin in registry.plugins.values():
        registry.pmus(plugin)
    states: list[tuple[Plugin, str, str | None]] = [*registry.unused]
    for plugin in registry.plugins.values():
        error = plugin.error or registry.conflicts.get(plugin.name)
        state = "failed" if plugin.error else "conflict" if error else "loaded"
        states.append((plugin, state, str(error) if error else None))
    states.sort(key=lambda item: item[0].name)
    messages.given.update(problem.reason for problem in catalog.problems)

    if options.json:
        show("".join(to_json(_record(*item)) + "\n" for item in states))
    elif states:
        heading = ["NAME", "DISTRIBUTION", "VERSION", "STATE", "TYPES", "LOAD"]
        show(table([heading, *(_cells(plugin, state) for plugin, state, _ in states)], [5]))
        if settings := [cells for plugin, *_ in states for cells in _settings(plugin)]:
            show("\n" + table([["SETTING", "VARIABLE", "MEANING"], *settings]))
        causes = dict.fromkeys(cause for _, state, cause in states if cause and state != "disabled")
        show("".join(f"\n{printable(cause)}\n" for cause in causes))
    else:
        show("No plugin is installed.\n")
    return 0


def _settings(plugin: Plugin) -> list[list[str]]:
    return [
        [f"{plugin.name}.{each.key}", variable(plugin.name, each.key), each.description]
        for each in declared(plugin.implementation)
    ]


def _record(plugin: Plugin, state: str, cause: str | None) -> dict[str, object]:
    return {
        "name": plugin.name,
        "distribution": plugin.entry.distribution,
        "version": plugin.entry.version,
        "state": state,
        "error": cause,
        "type_range": plugin.types and [plugin.types[0], plugin.types[-1]],
        "load_ms": plugin.load_seconds and round(plugin.load_seconds * 1000, 1),
        "settings": [name for name, *_ in _settings(plugin)],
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
