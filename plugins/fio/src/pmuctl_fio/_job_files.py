"""The little that the plugin must know of the jobs beforehand. Only fio parses them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pmuctl import PmuctlError
from pmuctl_fio._command import Command

_INCLUDE = re.compile(r"^([ \t]*include[ \t])([^;#\n]*[^;#\s])", re.MULTILINE)
_OPTION = re.compile(r"^[ \t-]*(\w+)[ \t]*=?[ \t]*([^;#\n]*)", re.MULTILINE)
_SECTION = re.compile(r"^[ \t]*\[([^;#\n]*)[^\n]*", re.MULTILINE)
_NAME_WORD = re.compile(r"^--?name=(.*)", re.MULTILINE)
_AFTER_THE_IO = re.compile(r"exec_postrun|write_\w+_log|unlink|fsync_on_close")
#: Microseconds or milliseconds that come to less than a second.
_SHORT = re.compile(r"\d{1,6}(us|usec)?|\d{1,3}(ms|msec)", re.IGNORECASE)
_LONGEST, _DEEPEST = 1 << 22, 8


class Section(NamedTuple):
    name: str
    #: The value of `stats`, as written.
    stats: str
    has_prerun: bool


class JobTraits(NamedTuple):
    """What some job may do. Where a job file cannot be read twice, the worst is assumed."""

    #: Read its files between its `exec_prerun` and its I/O.
    reads_first: bool = True
    #: Sleep for a second or more.
    sleeps: bool = True
    #: Take long to exit after its I/O.
    exits_slowly: bool = True
    #: Stay out of fio's reports.
    may_omit_stats: bool = True
    sections: tuple[Section, ...] = ()

    def stats_of(self, name: str) -> set[str]:
        """The values of `stats` in the jobs of that name. Empty if they are not known."""
        return (
            {each.stats for each in self.sections if each.name == name}
            if self.may_omit_stats
            else {"1"}
        )

    def may_have_prerun(self, name: str) -> bool:
        own = [each for each in self.sections if each.name == name]
        return any(each.has_prerun for each in own or self.sections)


def find_traits(command: Command) -> JobTraits:
    words = command.arguments
    texts = [_with_includes(words[place]) for place in command.job_files]
    # An option's value may be the next word.
    line = re.sub(r"^(-[^=\n]+)\n(?!-\w|--)", r"\1=", "\n".join(words), flags=re.MULTILINE)
    found = _OPTION.findall("\n".join([line, *filter(None, texts)]))
    options = {(name, value.strip()) for name, value in found}
    if ("filename", "-") in options:
        raise PmuctlError("the plugin cannot follow a fio job with filename=-", "name a file")
    if None in texts:
        return JobTraits()
    shared: dict[str, str] = {}
    sections = [*_sections(_NAME_WORD.split(line), shared)]
    for text in filter(None, texts):
        parts = _SECTION.split(text)
        parts[1::2] = [name.rstrip().removesuffix("]") for name in parts[1::2]]
        # The command line's global options may not reach a later file.
        unsure = {"stats": "?"} if shared.get("stats", "1") != "1" else {}
        sections += _sections(parts, shared | unsure)
    return JobTraits(
        reads_first=any(name == "pre_read" for name, _ in options),
        sleeps=any(name == "thinktime" and not _SHORT.fullmatch(value) for name, value in options),
        exits_slowly=any(_AFTER_THE_IO.fullmatch(name) for name, _ in options),
        may_omit_stats=any(name == "stats" and value != "1" for name, value in options),
        sections=tuple(sections),
    )


def _sections(parts: list[str], shared: dict[str, str]) -> Iterator[Section]:
    """`parts` are texts with the names between them. Global options are added to `shared`."""
    for name, text in zip(["global", *parts[1::2]], parts[::2], strict=True):
        own = {key: value.strip() for key, value in _OPTION.findall(text)}
        if name == "global":
            shared.update(own)
        else:
            own = shared | own
            yield Section(own.get("name", name), own.get("stats", "1"), "exec_prerun" in own)


def movable_text(path: str) -> str | None:
    """A job file's text, to be read from another folder. None if it is not a plain file."""
    if path == "-" or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(_LONGEST)
    except OSError:
        return None

    def anchored(found: re.Match[str]) -> str:
        # fio looks in its working folder, and then beside the job file.
        beside = "" if os.path.exists(found[2]) else os.path.dirname(path)
        return found[1] + os.path.join(beside, found[2])

    return _INCLUDE.sub(anchored, os.fsdecode(data)) if len(data) < _LONGEST else None


def _with_includes(path: str, depth: int = 0) -> str | None:
    if depth > _DEEPEST or (text := movable_text(path)) is None:
        return None
    for found in reversed([*_INCLUDE.finditer(text)]):
        if (included := _with_includes(found[2], depth + 1)) is None:
            return None
        text = f"{text[: found.start()]}{included}\n{text[found.end() :]}"
    return text
