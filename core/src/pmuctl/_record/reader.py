"""Reads a recording as a stream, so that its length costs no memory."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import zlib
from collections.abc import Container, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pmuctl._api.errors import PmuctlError
from pmuctl._api.readings import Missing
from pmuctl._measure.tick import Tick
from pmuctl._record import schema
from pmuctl._record.clocks import Clocks
from pmuctl._record.merging import MergedRecord, merging
from pmuctl._record.schema import Header, Joined, Setup, decode, decode_reason
from pmuctl._record.ticks import decode_numbers, decode_tick
from pmuctl._results.stream import Ended, Mark

if TYPE_CHECKING:
    from typing_extensions import Self

LONGEST_HEADER = 16 << 20
LONGEST_LINE = 256 << 20
#: What parsing one line may take. A line of brackets takes 25 times its length.
MOST_MEMORY = 512 << 20
_UNKNOWN_TYPE = re.compile(r'\s*{\s*"type"\s*:\s*"(?!(?:run|reason|tick|mark|join|end)")\w+"')
_PADDING = " \t\r\n\0\x1a"  # a crash can leave zeros at a file's end


class RecordingError(PmuctlError):
    pass


class Hole(NamedTuple):
    """Records are missing before this line."""

    line: int


Record: TypeAlias = Setup | Tick | Mark | Joined | Hole | Ended


class Recording:
    """An open recording. Iterate once: each run is a `Setup`, its ticks and, if whole, `Ended`.

    With `merged`, ticks that are alike come as one `MergedTick`, which is good for totals alone.
    """

    def __init__(self, path: str, *, merged: bool = False) -> None:
        self.path = path
        #: Whether the last line was cut off.
        self.cut = False
        #: Those of the run that is being read, from its first tick on, if they were recorded.
        self.clocks: Clocks | None = None
        #: By row: its device's own total at the end of the latest run, if that was recorded.
        self.lifetimes: dict[int, float] = {}
        #: By row: the most seconds between two such totals in which no wrap goes unseen.
        self.safe_gaps: dict[int, float] = {}
        self._line, self._is_merged = 0, merged
        self._reasons: dict[int, Missing] = {}
        try:
            self._file = open(path, "rb")  # noqa: SIM115 - closed by `close`
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not a path"
            raise RecordingError(f"cannot read {path}: {cause}") from None
        try:
            self._size = os.fstat(self._file.fileno()).st_size
            self._text = _as_text(self._file)
            self.header = self._read_header()
        except (OSError, EOFError, zlib.error) as error:
            self.close()
            raise RecordingError(f"cannot read {path}: {error}") from None
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def progress(self) -> float:
        """The share that has been read; 0 for a pipe."""
        return min(self._file.tell() / self._size, 1) if self._size else 0

    def _next_line(self, longest: int) -> str:
        """The next line that is not blank, or "" at the end."""
        while True:
            try:
                line = self._text.readline(longest)
            except EOFError:  # of a compressed stream
                self.cut, line = True, ""
            except (OSError, zlib.error) as error:
                raise RecordingError(f"cannot read {self.path}: {error}") from None
            self._line += 1
            if len(line) == longest:
                raise self._damaged(f"it is over {longest >> 20} MiB long")
            if len(line) > MOST_MEMORY >> 7 and _parsing_cost(line) > MOST_MEMORY:
                if _UNKNOWN_TYPE.match(line):
                    continue
                raise self._damaged(f"it would take over {MOST_MEMORY >> 20} MiB to read")
            if not line or line.strip(_PADDING):
                return line

    def _read_header(self) -> Header:
        try:
            record = json.loads(self._next_line(LONGEST_HEADER))
        except (ValueError, RecursionError, RecordingError):
            record = None
        if not isinstance(record, dict) or record.get("format") != schema.FORMAT:
            remedy = "make one with 'pmuctl stat --record'"
            if is_perf_data(self.path):
                remedy = "it is perf's own recording, so open it with perf"
            raise RecordingError(f"{self.path} is not a pmuctl recording", remedy)
        version = record.get("version")
        if type(version) is int and version > schema.VERSION:
            raise RecordingError(
                f"{self.path} is a recording of a newer version, {version}, and this pmuctl "
                f"reads up to version {schema.VERSION}",
                "upgrade pmuctl",
            )
        try:
            if version != schema.VERSION:
                raise ValueError("its version is not valid")
            return decode(Header, record)
        except ValueError as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, cause: str, line: int | None = None) -> RecordingError:
        return RecordingError(f"{self.path}, line {line or self._line}, is damaged: {cause}")

    def first_clocks(self) -> Clocks | None:
        """In place of iterating: those of the first run, without checking what comes before."""
        with contextlib.suppress(RecordingError, ValueError, KeyError, TypeError):
            for _, record in self._records():
                if record["type"] == "tick":
                    return decode(Clocks, record["clocks"])
        return None

    def digest(self) -> int:
        """In place of iterating: the same for the same records, however they were saved."""
        digest = 0
        with contextlib.suppress(RecordingError):
            while line := self._next_line(LONGEST_LINE):
                digest = hash((digest, line.strip(_PADDING)))
        return digest

    def _records(self) -> Iterator[tuple[int, Any]]:
        """Each with the number of its line."""
        while line := self._next_line(LONGEST_LINE):
            try:
                record = json.loads(line.rstrip(_PADDING))
            except (ValueError, RecursionError):
                number = self._line
                if self._next_line(LONGEST_LINE):
                    raise self._damaged("it is not JSON", number) from None
                self.cut = True
                return
            yield self._line, record

    def __iter__(self) -> Iterator[Record]:
        setup: Setup | None = None
        in_run, rows, changes = False, 0, 0
        self._number = self._time_ns = 0
        records = self._records()
        for line, record in merging(records, self._reasons) if self._is_merged else records:
            try:
                kind = record["type"] if "format" not in record else None
                if kind is None or (kind in ("tick", "mark", "join", "end") and not in_run):
                    raise ValueError("it is out of place")
                changes = 0 if kind == "run" else changes + (kind in ("mark", "join"))
                if kind == "tick":
                    assert setup is not None
                    tick = decode_tick(record, len(setup.rows), rows, self._reasons)
                    if "clocks" in record:
                        self.clocks = decode(Clocks, record["clocks"])
                    if not self._follows(tick, record.get("number")):
                        yield Hole(line)
                    if type(record) is MergedRecord:
                        self._number += record.ticks - 1
                        tick = record.with_readings(tick)
                    yield tick
                elif kind == "mark":
                    yield decode(Mark, record)
                elif kind == "join":
                    joined = _joined(record, rows)
                    rows = max(rows - 1, *joined.numbers) + 1
                    yield joined
                elif kind == "reason":
                    self._reasons[record["id"]] = decode_reason(record)
                elif kind == "run":
                    setup = setup if setup and len(record) == 1 else _setup(record)
                    in_run, rows, self._number, self._time_ns = True, len(setup.rows), 0, 0
                    yield setup
                    self.clocks = None  # not before, as the last run may only now be ending
                elif kind == "end":
                    in_run, ended = False, decode(Ended, record)
                    skipped = self._is_whole_interval(ended.elapsed_ns - self._time_ns)
                    skipped = record["ticks"] != self._number if "ticks" in record else skipped
                    if skipped or record.get("changes", changes) != changes:
                        yield Hole(line)
                    self.lifetimes = decode_numbers(record.get("lifetimes", {}), rows)
                    self.safe_gaps = decode_numbers(record.get("safe_gaps", {}), rows)
                    yield ended
            except ValueError as error:
                raise self._damaged(str(error), line) from None
            except (KeyError, IndexError, TypeError, AttributeError):
                cause = "it lacks a field, or has one of the wrong type"
                raise self._damaged(cause, line) from None

    def _follows(self, tick: Tick, number: int | None) -> bool:
        """Whether no tick is missing before this one. Raises ValueError if it came already."""
        last_number, last_ns = self._number, self._time_ns
        self._number, self._time_ns = last_number + 1 if number is None else number, tick.time_ns
        if last_number and (
            self._number <= last_number or tick.time_ns < last_ns + (number is None)
        ):
            raise ValueError("its tick is repeated, or out of order")
        if number is not None:
            return number == last_number + 1
        # Without numbers only the times tell, and counting may have been off for an interval.
        passed, interval = tick.time_ns - last_ns, (self.header.interval or 0) * 1e9
        return not (passed > 1.5 * interval and self._is_whole_interval(passed - tick.duration_ns))

    def _is_whole_interval(self, time_ns: int) -> bool:
        return bool(self.header.interval and time_ns > self.header.interval * 0.5e9)


def is_recording(path: str) -> bool:
    """Also one that is damaged, or of a newer version."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file, _as_text(file) as text:
            start = text.readline(1 << 16).lstrip()
    except (OSError, EOFError, zlib.error):
        return False
    return start.startswith("{") and f'"{schema.FORMAT}"' in start


def is_perf_data(path: str) -> bool:
    """Whether it begins as perf's files do, in either byte order."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(8) in (b"PERFILE2", b"2ELIFREP", b"PERFFILE")
    return False


def _parsing_cost(line: str) -> int:
    """Roughly, in bytes."""
    return 72 * (line.count("{") + line.count("[")) + 24 * line.count(",")


def _setup(record: dict[str, Any]) -> Setup:
    setup = decode(Setup, record)
    _check_rows(setup, range(len(setup.rows)))
    return setup


def _joined(record: dict[str, Any], known: int) -> Joined:
    joined = decode(Joined, record)
    added = [number for number in joined.numbers if number >= known]
    if len(joined.numbers) != len(joined.rows) or added != [*range(known, known + len(added))]:
        raise ValueError("its rows do not follow those before")
    _check_rows(joined, joined.numbers)
    return joined


def _check_rows(record: Setup | Joined, numbers: Container[int]) -> None:
    if not all(each.row in numbers and each.missing for each in record.remarks):
        raise ValueError("a remark is not valid")
    if not all(row.sources for row in record.rows):
        raise ValueError("a row has no source")


def _as_text(file: io.BufferedReader) -> IO[str]:
    """Reads it as it may have been saved: compressed, with a BOM, as UTF-16, with CRLF."""
    data: Any = file
    if file.peek(2).startswith(b"\x1f\x8b"):
        import gzip

        data = gzip.GzipFile(fileobj=file)
    encoding = json.detect_encoding(data.peek(4)[:4])
    return io.TextIOWrapper(data, encoding, errors="replace")
