"""Loads metrics from a file in perf's JSON format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence

from pmuctl._api.errors import ExpressionError, PmuctlError
from pmuctl._metrics.formula import Formula
from pmuctl._parse.expressions import parse_expression

MOST_BYTES = 16 << 20
_SCALE_UNIT = re.compile(r"\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)?\s*(.*)", re.S)
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_KEYS = ("MetricName", "MetricExpr", "MetricGroup", "ScaleUnit", "BriefDescription")


def load_metrics_files(paths: Sequence[str]) -> list[Formula]:
    # Where two files have one name, the later file's metric is used.
    return [formula for path in reversed(paths) for formula in load_metrics(path)]


def load_metrics(path: str | os.PathLike[str]) -> list[Formula]:
    """The file's metrics. Records of events, which perf's files mix in, are passed over."""
    text = _read(path)
    try:
        records = json.loads(text)
    except json.JSONDecodeError as error:
        at, cause = _mistake(text, error)
        line = text.count("\n", 0, at) + 1
        raise PmuctlError(f"{path}, line {line}: not JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise PmuctlError(f"{path}, line 1: not a metrics file") from None
    if isinstance(records, dict) and any(key.lower() == "metricname" for key in records):
        located = [(0, records)]
    elif isinstance(records, list):
        located = list(zip(_record_starts(text, len(records)), records, strict=True))
    else:
        raise PmuctlError(f"{path}, line 1: expected a list of metrics", "see perf's JSON format")

    formulas = []
    for start, record in located:
        try:
            if formula := _formula(record):
                formulas.append(formula)
        except PmuctlError as error:
            if isinstance(error, ExpressionError):
                start = max(text.find('"MetricExpr"', start), start)
            raise PmuctlError(
                f"{path}, line {text.count(chr(10), 0, start) + 1}: {error}"
            ) from None
    if not formulas:
        raise PmuctlError(f"{path} defines no metric", "give each a MetricName and a MetricExpr")
    return formulas


def _mistake(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    """Where the mistake is, and what it is, for those that people often make by hand."""
    before, rest = text[: error.pos].rstrip(), text[error.pos :].lstrip()
    if rest.startswith(("//", "/*", "#")):
        return error.pos, "it has a comment; remove it, or put its words in BriefDescription"
    # Python 3.13 points at the comma, and earlier ones at the bracket after it.
    if (before.endswith(",") and rest.startswith(("]", "}"))) or re.match(r",\s*[\]}]", rest):
        at = error.pos if rest.startswith(",") else len(before) - 1
        return at, "a trailing comma stands before the closing bracket; remove it"
    if rest.startswith(("'", "\u201c", "\u2018")):
        return error.pos, 'text must be in plain double quotes, as in "name"'
    if error.msg.startswith("Invalid \\"):
        return error.pos, r"a backslash must be doubled, as in task\\-clock"
    return error.pos, error.msg


def _read(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise PmuctlError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise PmuctlError(f"{path} is over {MOST_BYTES >> 20} MiB, too large for a metrics file")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # as Windows editors save it
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _record_starts(text: str, count: int) -> list[int]:
    """Where each item of a JSON list begins, for errors that name the line."""
    decoder, at, starts = json.JSONDecoder(), text.index("[") + 1, []
    for _ in range(count):
        gap = _BETWEEN_RECORDS.match(text, at)
        starts.append(gap.end() if gap else at)
        at = decoder.raw_decode(text, starts[-1])[1]
    return starts


def _formula(record: object) -> Formula | None:
    if not isinstance(record, dict):
        raise PmuctlError("expected an object with MetricName and MetricExpr")
    folded = {key.strip().lower(): value for key, value in record.items() if value is not None}
    fields = [folded.get(key.lower(), "") for key in _KEYS]
    for key, value in zip(_KEYS, fields, strict=True):
        if not isinstance(value, str):
            raise PmuctlError(f"{key} must be a string")
    name, expression, groups, scale_unit, description = (value.strip() for value in fields)
    if not name and not expression:
        return None
    if not name or not expression:
        raise PmuctlError(f"this metric has no {'MetricExpr' if name else 'MetricName'}")
    parse_expression(expression)
    parts = _SCALE_UNIT.fullmatch(scale_unit)
    assert parts is not None
    scale = float(parts.group(1) or 1)
    if scale >= 1e100:
        raise PmuctlError("the number in ScaleUnit is too large")
    return Formula(
        name,
        expression,
        unit=parts.group(2),
        scale=scale,
        groups=tuple(filter(None, map(str.strip, groups.split(";")))),
        description=description,
    )
