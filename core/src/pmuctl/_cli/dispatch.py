"""Runs one command line."""

from __future__ import annotations

import argparse
import importlib
import os
import threading
from typing import Any

from pmuctl._api.errors import (
    CommandError,
    NotCountedError,
    OutputError,
    PluginError,
    PmuctlError,
    UsageError,
)
from pmuctl._api.host import Host
from pmuctl._api.root import rerun_with
from pmuctl._cli.arguments import Parser, command_parser
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import keep_stdout_for_results, say, show
from pmuctl._plugins import watchdog
from pmuctl._plugins.entries import COMMANDS
from pmuctl._plugins.installed import entry_points
from pmuctl._plugins.plugin import describe, hook_timeout
from pmuctl._plugins.registry import disabled_by
from pmuctl._resolve.catalog import Catalog
from pmuctl._sources.descriptor_limit import raise_descriptor_limit

BUILT_IN = {
    "stat": "count events over a command, a process or the system",
    "compare": "run commands in turn, and say which costs less",
    "mark": "begin a phase, in a script that 'stat --app' measures",
    "list": "list events, metrics and PMUs",
    "read": "show present values and lifetime totals of device events",
    "explain": "show what event strings resolve to, without opening them",
    "report": "print a recording, or draw it as charts",
    "diff": "compare recordings",
    "top": "watch devices live",
    "export": "serve device counters to Prometheus",
    "plugins": "show the installed plugins, check one, or start a new one",
    "doctor": "say what you can measure here, and how to measure more",
    "completion": "print a completion script for bash or zsh",
}
_WITH_VALUE = ("--root", "--device", "--plugin-file", "--set", "--events-file", "--read-timeout")
#: These load plugins, and pass standard output on to no command or terminal.
_PRINT_RESULTS = ("list", "read", "explain", "export", "plugins", "doctor")
#: The seconds that clean-up waits for a hung call, once the results are out.
_HUNG_PATIENCE = 10
_THREAD_PATIENCE = 1


def dispatch(arguments: list[str], *, owns_process: bool) -> int:
    messages, name = Messages(), None
    try:
        name, rest = _split(arguments)
        if name is None:
            show(_overview())
            return 0 if arguments else 2
        command = load_command(name)
        try:
            options = _parser_of(name, command).parse_in_any_order(rest)
        except SystemExit as ended:  # after --help
            return int(ended.code or 0)
        _note_rerun(name, rest, options)
        if name in ("report", "diff") and options.device:
            raise UsageError(
                "--device cannot change what was recorded",
                "give it to stat, or name one drive's row, as in nvme0@smart_temperature@",
            )
        messages.verbose = bool(options.verbose)
        if owns_process and name in _PRINT_RESULTS:
            keep_stdout_for_results()
        with (
            watchdog.watching(hook_timeout(options.read_timeout)),
            messages.taking_prints(only_of_hooks=name not in BUILT_IN),
        ):
            status = _run(command, options, messages)
    except PmuctlError as error:
        messages.error(error)
        status = 1 if isinstance(error, (NotCountedError, OutputError)) else 2
        status = error.status if isinstance(error, CommandError) else status
    if owns_process and name in BUILT_IN:
        _exit_despite_threads(status)
    return status


def _exit_despite_threads(status: int) -> None:
    """Python waits for ever for a thread that a plugin has left running."""
    if not all(each.daemon or each is threading.main_thread() for each in threading.enumerate()):
        timer = threading.Timer(_THREAD_PATIENCE, os._exit, [status])
        timer.daemon = True
        timer.start()


def _note_rerun(name: str, arguments: list[str], options: argparse.Namespace) -> None:
    # By then, this run will have made its recording.
    force = ["--force"] * bool(name in ("stat", "compare") and options.record and not options.force)
    rerun_with([name, *force, *arguments], runs_commands=bool(getattr(options, "command", None)))


def _parser_of(name: str, command: Any) -> Parser:
    parser = command_parser(name, command.__doc__)
    command.add_arguments(parser)
    return parser


def command_parsers() -> dict[str, argparse.ArgumentParser]:
    """Every command's parser, less what `--help` hides, for completion and man pages."""
    parsers: dict[str, argparse.ArgumentParser] = {}
    for name in (*BUILT_IN, *plugin_commands()):
        try:
            parser = parsers[name] = _parser_of(name, load_command(name))
        except PluginError as error:
            say(str(error))
            continue
        for actions in parser._actions, *(g._group_actions for g in parser._action_groups):
            actions[:] = [action for action in actions if action.help != argparse.SUPPRESS]
    return parsers


def _split(arguments: list[str]) -> tuple[str | None, list[str]]:
    """The command's name, and its arguments with the shared options that came before it."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        if arguments[at] in ("-h", "--help"):
            return None, []
        at += 2 if arguments[at] in _WITH_VALUE else 1
    if arguments and at >= len(arguments):
        raise UsageError("no command is named", "see 'pmuctl --help'")
    if not arguments or arguments[at:] == ["help"]:
        return None, []
    if arguments[at] == "help":
        return arguments[at + 1], ["--help"]
    return arguments[at], arguments[:at] + arguments[at + 1 :]


def plugin_commands() -> dict[str, Any]:
    """The entry points of the commands that plugins add, less those of disabled plugins."""
    points = entry_points(COMMANDS, "pmuctl.plugins")
    off = {id(p.dist) for p in points if p.group != COMMANDS and disabled_by(p.name)}
    return {
        point.name: point
        for point in points
        if point.group == COMMANDS and id(point.dist) not in off and point.name not in BUILT_IN
    }


def load_command(name: str) -> Any:
    if name in BUILT_IN:
        return importlib.import_module(f"pmuctl._cli.commands.{name}")
    added = plugin_commands()
    if name not in added:
        from pmuctl._resolve.suggestions import did_you_mean

        hint = did_you_mean(name, [*BUILT_IN, *added])
        raise UsageError(f"unknown command '{name}'", hint or "see 'pmuctl --help'")
    return _Guarded(name, added[name])


class _Guarded:
    """A plugin's command, whose faults become errors that name its distribution."""

    def __init__(self, name: str, point: Any) -> None:
        self._name, self._point = name, point
        self._command = self._guard(point.load)
        self.__doc__ = self._command.__doc__

    def _guard(self, action: Any) -> Any:
        try:
            return action()
        except (PmuctlError, BrokenPipeError):
            raise
        except BaseException as cause:
            about = f"the command {self._name} of {self._point.dist.field('Name')}"
            raise PluginError(f"{about} failed: {describe(cause)}") from cause

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        self._guard(lambda: self._command.add_arguments(parser))

    def run(self, options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
        return int(self._guard(lambda: int(self._command.run(options, catalog) or 0)))


def _run(command: Any, options: argparse.Namespace, messages: Messages) -> int:
    raise_descriptor_limit()
    host = Host.under(options.root) if options.root else Host.from_environment()
    catalog = Catalog(
        command.aimed_host(options, host) if hasattr(command, "aimed_host") else host,
        plugin_files=options.plugin_file,
        devices=options.device,
        read_timeout=options.read_timeout,
        settings=_settings(command, options),
    )
    try:
        return int(command.run(options, catalog, messages))
    finally:
        catalog.close()
        if hung := catalog._registry.hung():
            messages.note(f"waiting up to {_HUNG_PATIENCE} s for {', '.join(hung)} to answer")
            catalog.close(_HUNG_PATIENCE)
        messages.problems(catalog.problems)
        messages.tracebacks(catalog.problems)


def _settings(command: Any, options: argparse.Namespace) -> dict[str, str]:
    """Those of `--set`, and any that a command's own options stand for."""
    settings = dict(getattr(options, "plugin_settings", ()))
    if files := getattr(options, "events_files", ()):
        if not all(files):
            raise UsageError("--events-file: the path is empty")
        settings["kernel_pe.events_file"] = "\n".join(files)
    return settings | command.settings(options) if hasattr(command, "settings") else settings


def _overview() -> str:
    commands = dict(BUILT_IN)
    for name, point in plugin_commands().items():
        try:
            commands[name] = (_Guarded(name, point).__doc__ or "").strip().partition("\n")[0]
        except PmuctlError as error:
            commands[name] = str(error)
    from pmuctl._formats.text import table

    rows = [
        [f"  {name}", text[:1].lower() + text[1:].rstrip(".")] for name, text in commands.items()
    ]
    return (
        "usage: pmuctl COMMAND [OPTIONS]\n\nperf stat for everything that has a counter.\n\n"
        f"{table(rows)}\n'pmuctl COMMAND --help' shows a command's options; "
        "'pmuctl --version' shows the version.\n"
    )
