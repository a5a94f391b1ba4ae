"""The options that split rows by CPU, cache and the like, for `stat` and `stat report`."""

from __future__ import annotations

import argparse
from typing import Any

from pmuctl._cli.arguments import Parser
from pmuctl._measure.rows import CACHE_LEVELS


class _PerCache(argparse.Action):
    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        level = (flag or "").partition("=")[2]
        options.aggregation, options.cache_level = "cache", int(level[1:] or 0)


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    apart = parser.add_argument_group("rows").add_mutually_exclusive_group().add_argument
    each: dict[str, Any] = {"dest": "aggregation", "action": "store_const", "default": "global"}
    apart("-A", "--no-aggr", const="cpu", help="a row for each CPU", **each)
    for place in ("socket", "die", "cluster", "core", "node", "thread"):
        apart(f"--per-{place}", const=place, help=f"a row for each {place}", **each)
    # An optional value would swallow the command, so each level is a spelling of its own.
    cache: dict[str, Any] = {"dest": "cache_level", "action": _PerCache, "nargs": 0, "default": 0}
    apart("--per-cache", help="a row for each last-level cache; --per-cache=L2: each L2", **cache)
    levels = [f"--per-cache={letter}{level}" for letter in "Ll" for level in CACHE_LEVELS]
    apart(*levels, help=argparse.SUPPRESS, **cache)
    if isinstance(parser, Parser):
        parser.attached_values = {"--per-cache": "L1, L2, L3 or L4"}
