"""The argument parser that every command starts from, and the types of its values."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from pmuctl._api.errors import UsageError
from pmuctl._resolve.catalog import DEFAULT_READ_TIMEOUT

#: Exit statuses.
GATE_FAILED, PIPE_CLOSED = 3, 141
#: No real argument holds it, and one that begins with it is not taken for an option.
_NO_OPTION = "\0"


class Parser(argparse.ArgumentParser):
    #: Options of two values, whose second may begin with `-`. Their type must be `listed`.
    takes_dashed_list: Sequence[str] = ()
    #: By an option that has a further spelling for each `=VALUE` that it takes: those values.
    attached_values: Mapping[str, str] = {}

    @staticmethod
    def listed(text: str) -> str:
        return text.removeprefix(_NO_OPTION)

    def error(self, message: str) -> NoReturn:
        for flag, values in self.attached_values.items():
            message = message.replace(
                f"argument {flag}: ignored explicit argument", f"{flag} takes {values}, not"
            )
        raise UsageError(message, f"see '{self.prog} --help'")

    def parse_in_any_order(self, arguments: list[str]) -> argparse.Namespace:
        """Plain `parse_args` refuses an option between two names, as in `read a -j b`."""
        arguments = [
            _NO_OPTION * (at > 1 and arguments[at - 2] in self.takes_dashed_list) + word
            for at, word in enumerate(arguments)
        ]
        if any(a.nargs in (argparse.REMAINDER, argparse.PARSER) for a in self._actions):
            return self.parse_args(arguments)
        options, left_over = self.parse_known_args(arguments)
        return self.parse_intermixed_args(arguments) if left_over else options


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse its import of shutil, which it pays even without --help.
    return argparse.RawDescriptionHelpFormatter(prog, width=96, max_help_position=32)


def command_parser(name: str, description: str | None) -> Parser:
    # A plugin's command may have had an option of its own before all commands got that name.
    parser = Parser(
        f"pmuctl {name}",
        description=description,
        formatter_class=_formatter,
        conflict_handler="resolve",
    )
    shared = parser.add_argument_group("options of every command")
    shared.add_argument(
        "-v", "--verbose", action="count", default=0, help="say more; show plugins' tracebacks"
    )
    shared.add_argument(
        "--root", metavar="DIR", type=folder, help="find sys, proc and dev under DIR"
    )
    shared.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="DRIVE",
        help="leave out drives other than this: a serial, a block device or a file on it",
    )
    shared.add_argument(
        "--plugin-file",
        action="append",
        default=[],
        metavar="FILE",
        help="also load this Python file as a plugin",
    )
    shared.add_argument(
        "--set",
        action="append",
        default=[],
        dest="plugin_settings",
        type=_setting,
        metavar="PLUGIN.KEY=VALUE",
        help="configure a plugin; 'pmuctl plugins' shows the keys",
    )
    shared.add_argument(
        "--events-file",
        action="append",
        default=[],
        dest="events_files",
        metavar="PATH",
        help="take the CPU's events and metrics from a vendor's JSON file, or a folder of them",
    )
    shared.add_argument(
        "--read-timeout",
        type=duration("s"),
        default=DEFAULT_READ_TIMEOUT,
        metavar="SECONDS",
        help=f"how long a device may take to answer ({DEFAULT_READ_TIMEOUT:g})",
    )
    return parser


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and re.fullmatch(r"[\w.-]+", name)):  # the text may be a secret
        raise argparse.ArgumentTypeError("write PLUGIN.KEY=VALUE")
    return name, value


def folder(text: str) -> str:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    return os.path.abspath(text)


def duration(bare_unit: str, *, zero: bool = False) -> Callable[[str], float]:
    """A type for times, in seconds. A plain number is in `bare_unit`."""

    def convert(text: str) -> float:
        from pmuctl._parse.durations import parse_duration

        try:
            seconds = parse_duration(text, bare_unit)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        if seconds < 0.001 and not (zero and seconds == 0):
            raise argparse.ArgumentTypeError("it must be at least 1 ms")
        return seconds

    return convert


def whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        digits = text.strip()
        if not (digits.isdecimal() and len(digits) < 11 and least <= int(digits) < 1 << 31):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} up")
        return int(digits)

    return convert


def refuse(conflicts: Sequence[tuple[object, str]]) -> None:
    """Raises the message of the first conflict that holds."""
    for holds, message in conflicts:
        if holds:
            raise UsageError(message)
