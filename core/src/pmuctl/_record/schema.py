"""The records of a recording, as docs/recordings.md describes them, and their checks.

Every later release must open what this writes: add keys and record types, but change none.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, get_args

from pmuctl._api.readings import Missing
from pmuctl._measure import tick
from pmuctl._measure.rows import Aggregation, Row, default_step
from pmuctl._metrics.formula import Formula
from pmuctl._parse.expressions import OF_A_HISTOGRAM, OVER_TIME
from pmuctl._record.clocks import Clocks
from pmuctl._results.stream import Ended, Mark

FORMAT = "pmuctl-recording"
VERSION = 1
#: That of a header's `started`.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%z"
#: The reasons that the core acts on. Their codes are stored, so their words may change.
CODES = {
    "idle": tick.IDLE,
    "disabled": tick.DISABLED,
    "caught_up": tick.CAUGHT_UP,
    "late": tick.LATE,
}
#: What an older release reads in place of floats, joining rows, phases and new functions.
NEWER = Missing("it was recorded by a newer pmuctl", "upgrade pmuctl")
LARGEST = 1 << 400
_NEWER_FUNCTION = re.compile(rf"\b(?:sum|{'|'.join((*OF_A_HISTOGRAM, *OVER_TIME))})\s*\(")
_TEXT = frozenset([str])
_Kept = TypeVar("_Kept", bound=tuple[Any, ...])


class Header(NamedTuple):
    #: The version of pmuctl that wrote it.
    pmuctl: str = ""
    started: str = ""
    command: Sequence[str] = ()
    #: What was measured, in `stat`'s words.
    title: str = ""
    host: Mapping[str, str] = {}
    #: The seconds of `-I`.
    interval: float | None = None
    repeat: int = 1
    aggregation: str = "global"
    cgroups: bool = False
    summary: bool = False
    hide_zero: bool = False
    #: Whether phases could be marked.
    phases: bool = False
    #: Of a process that a launcher started, with `--record-dir`.
    launcher: str = ""
    rank: int | None = None
    job_size: int | None = None
    job_id: str = ""
    #: Whether `--for-each-cgroup` and `--table` were given.
    each_cgroup: bool = False
    table: bool = False
    #: If rows are split by CPUs. By `cpu`, `socket`, `L2` and so on: each CPU's place, as `S0 S1`.
    topology: Mapping[str, str] = {}


class Device(NamedTuple):
    pmu: str
    plugin: str = ""
    identity: str = ""
    labels: Mapping[str, str] = {}
    pushed: bool = False


class Drive(NamedTuple):
    """One that the user named."""

    name: str
    pmus: Sequence[str] = ()


class Constant(NamedTuple):
    kind: str
    name: str
    pmu: str = ""
    value: float | None = None
    missing: Missing | None = None


class Remark(NamedTuple):
    """What was known of a row before the run: `hopeless`, or `narrowed`."""

    row: int
    state: str
    missing: Missing | None = None


class Setup(NamedTuple):
    """What a run counts. It holds for later runs too, until the next."""

    rows: Sequence[Row] = ()
    devices: Sequence[Device] = ()
    drives: Sequence[Drive] = ()
    remarks: Sequence[Remark] = ()
    #: The metrics that were shown, and the assertions.
    metrics: Sequence[Formula] = ()
    rules: Sequence[Formula] = ()
    #: What names in expressions mean.
    definitions: Sequence[Formula] = ()
    constants: Sequence[Constant] = ()


class Joined(NamedTuple):
    """Rows that join a run: each in the place of a pending one, or after the last."""

    numbers: Sequence[int]
    rows: Sequence[Row]
    #: With the rows' numbers in the run.
    remarks: Sequence[Remark] = ()


#: The stored keys and their types. `?` allows null, `[]` makes a list, and `{}` is text by name.
_KEYS: dict[type, str] = {
    Header: "pmuctl:str started:str command:str[] title:str host:{} interval:float? repeat:int "
    "aggregation:str cgroups:bool summary:bool hide_zero:bool phases:bool launcher:str "
    "rank:int? job_size:int? job_id:str each_cgroup:bool table:bool topology:{}",
    Device: "pmu:str plugin:str identity:str labels:{} pushed:bool",
    Clocks: "realtime_ns:int monotonic_ns:int monotonic_raw_ns:int boottime_ns:int boot_id:str",
    Drive: "name:str pmus:str[]",
    Constant: "kind:str name:str pmu:str value:float? missing:Missing?",
    Remark: "row:int state:str missing:Missing?",
    Setup: "rows:Row[] devices:Device[] drives:Drive[] remarks:Remark[] metrics:Formula[] "
    "rules:Formula[] definitions:Formula[] constants:Constant[]",
    Row: "name:str event:str pmu:str plugin:str labels:{} unit:str scale:float offset:float "
    "kind:str scope:str place:str counters:int cgroup:str filter:str? every:float? "
    "expression_scale:float? bit_names:str[] caveat:str? sources:int keys:str[] aliases:str[] "
    "hidden:bool step:int refresh:float? summary:str device:str redundant:bool value_unit:str? "
    "value_scale:float from_zero:bool min_window:float? subject:str known_as:str "
    "asked:bool warn_above:float? core_pmus:str[]",
    Joined: "numbers:int[] rows:Row[] remarks:Remark[]",
    Mark: "phase:str late_ns:int exact_pmu:str lost:bool",
    Formula: "name:str expression:str unit:str scale:float groups:str[] description:str "
    "source:str? tolerance:float? missing:Missing? pmu:str labels:{} scope:str typed:bool "
    "overview:bool at_most:float? device:str redundant:bool phase:str narrowed:Missing? "
    "subject:str",
    Ended: "elapsed_ns:int user_seconds:float? system_seconds:float? status:int? timed_out:bool "
    "interrupted:bool stopped:bool",
}
_TYPES = {kind: dict(key.split(":") for key in keys.split()) for kind, keys in _KEYS.items()}
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in _KEYS}
_CHOICES = {
    (Row, "kind"): ("counter", "gauge"),
    (Row, "summary"): ("last", "greatest", "least"),
    (Header, "aggregation"): get_args(Aggregation),
}
#: Older readers refuse these as an `aggregation`. They are stored as `core`, and under `per`.
_NEWER_AGGREGATIONS = ("cache", "cluster")


def _usual_step(row: Row) -> int:
    return default_step(row.unit, row.scale, per_cpu=row.per_cpu) if row.kind == "counter" else 0


def _is_newer(formula: Formula) -> bool:
    return bool(formula.phase or _NEWER_FUNCTION.search(formula.expression))


def encode(value: Any) -> Any:
    """Plain JSON values. A field that has its default is left out."""
    if isinstance(value, Missing):
        code = next((code for code, known in CODES.items() if known == value), None)
        fields = {"reason": value.reason, "remedy": value.remedy, "unsupported": value.unsupported}
        fields |= {"pending": value.pending, "code": "newer" if value is NEWER else code}
        return {key: item for key, item in fields.items() if item}
    if isinstance(value, Formula) and not value.missing and _is_newer(value):
        return encode(value._replace(missing=NEWER))
    if isinstance(value, Header) and value.aggregation in _NEWER_AGGREGATIONS:
        return encode(value._replace(aggregation="core")) | {"per": value.aggregation}
    if type(value) in _TYPES:
        defaults = value._field_defaults
        if isinstance(value, Row):
            defaults = defaults | {"step": _usual_step(value)}
        items = ((key, getattr(value, key)) for key in _TYPES[type(value)])
        return {
            key: encode(item)
            for key, item in items
            if key not in defaults or item != defaults[key] or key in ("kind", "unit")
        }
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def decode(kind: type[_Kept], record: Any) -> _Kept:
    """The tuple that `record` stands for. Raises ValueError. Unknown keys are passed over."""
    if not isinstance(record, dict):
        raise ValueError(f"a {kind.__name__.lower()} must be an object")
    checks = _checks(kind)
    fields = {key: checks[key](value) for key, value in record.items() if key in checks}
    for key in kind._fields[: len(kind._fields) - len(kind._field_defaults)]:  # type: ignore[attr-defined]
        if key not in fields:
            raise ValueError(f"it lacks '{key}'")
    if kind is Row and "step" not in fields:
        fields["step"] = _usual_step(Row(**fields))
    if kind is Header and record.get("per") in _NEWER_AGGREGATIONS:
        fields["aggregation"] = record["per"]
    if kind is Formula and fields.get("missing") is NEWER:
        del fields["missing"]
    return kind(**fields)


def decode_reason(record: Any) -> Missing:
    if not isinstance(record, dict):
        raise ValueError("a reason must be an object")
    if (code := _checked("code", "str", record.get("code", ""))) == "newer":
        return NEWER
    return CODES.get(code) or Missing(
        _checked("reason", "str", record.get("reason", "")),
        _checked("remedy", "str?", record.get("remedy")),
        unsupported=_checked("unsupported", "bool", record.get("unsupported", False)),
        pending=_checked("pending", "bool", record.get("pending", False)),
    )


@functools.cache
def _checks(kind: type) -> dict[str, Callable[[Any], Any]]:
    """By key. A job's folder has some hundred thousand values, so each is spared what it can be."""

    def check_for(key: str, spelling: str) -> Callable[[Any], Any]:
        choices = _CHOICES.get((kind, key))
        plain = None if choices else {"str": str, "str?": str, "bool": bool}.get(spelling)

        def check(value: Any) -> Any:
            if type(value) is plain:
                return value
            value = _checked(key, spelling, value)
            if choices and value not in choices:
                raise ValueError(f"its {key} is unknown")
            return value

        return check

    return {key: check_for(key, spelling) for key, spelling in _TYPES[kind].items()}


def _checked(key: str, spelling: str, value: Any) -> Any:
    if spelling == "str[]" and type(value) is list and _TEXT.issuperset(map(type, value)):
        return tuple(value)
    if spelling == "{}" and type(value) is dict and _TEXT.issuperset(map(type, value.values())):
        return value
    if spelling.endswith("?") and value is None:
        return None
    kind = spelling.removesuffix("?")
    if kind.endswith("[]") and isinstance(value, list):
        return tuple(_checked(key, kind[:-2], item) for item in value)
    if kind in _CLASSES:
        return decode(_CLASSES[kind], value)
    if kind == "Missing":
        return decode_reason(value)
    if kind == type(value).__name__ in ("str", "bool"):
        return value
    if kind == "int" and type(value) is int and 0 <= value < LARGEST:
        return value
    if (
        kind == "float"
        and type(value) in (int, float)
        and abs(value) < 1e100
        and math.isfinite(value)
    ):
        return value
    raise ValueError(f"its {key} is not valid")
