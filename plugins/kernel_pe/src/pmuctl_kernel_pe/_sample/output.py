"""Records as text: columns for people, or one JSON object a line."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterable, Mapping, Sequence

from pmuctl import Count, Missing, Narrowed, ResolvedEvent, printable
from pmuctl_kernel_pe._sample.records import (
    ChainedSample,
    DeviceReading,
    Lost,
    Record,
    Sample,
    Summary,
    ThreadSummary,
    Throttled,
    Values,
)
from pmuctl_kernel_pe._sample.summary import add_values

#: The table keeps the threads with the most samples, and adds the rest up.
_MOST_THREADS = 1000
_VALUE_WIDTH = 12


def row_names(
    events: Iterable[ResolvedEvent], outcomes: Mapping[str, Missing | Narrowed]
) -> dict[str, str]:
    """Each label's name in the output. As in `stat`, it shows the modifiers that were added."""
    names: dict[str, str] = {}
    for event in events:
        name, outcome = event.label, outcomes.get(event.label)
        if isinstance(outcome, Narrowed):
            own = event.text.replace("/", ":").rpartition(":")[2]
            has_modifiers = own and not own.strip(event.modifiers) and name.endswith(own)
            name += ("" if has_modifiers or name.endswith("/") else ":") + outcome.modifiers
        names[event.label] = name
    # `{cs,cs:u}` must keep two names.
    return names if len(set(names.values())) == len(names) else {label: label for label in names}


class Json:
    """A sample's line has no `type`, and every other line has one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        # A format string, as json.dumps would take most of our time.
        values = ", ".join(f"{_dump(name).replace('%', '%%')}: %s" for name in self._names)
        self._sample = (
            '{"time_ns": %d, "pid": %d, "tid": %d, "cpu": %d, "ip": %d, "values": {'
            + values
            + "}%s}\n"
        )

    def format(self, record: Record) -> str:
        if isinstance(record, Sample):
            values = ["null" if value is None else value for value in record.values.values()]
            where = (record.time_ns, record.pid, record.tid, record.cpu, record.ip)
            more = f', "callchain": {record.addresses()}' if type(record) is ChainedSample else ""
            return self._sample % (*where, *values, more)
        return _dump(self._fields(record)) + "\n"

    def _fields(self, record: Record) -> dict[str, object]:
        if isinstance(record, DeviceReading):
            return {"type": "device", "time_ns": record.time_ns, **_device(record.count)}
        if isinstance(record, Lost):
            where = {"time_ns": record.time_ns, "cpu": record.cpu}
            return {"type": "lost", **where, "records": record.records}
        if isinstance(record, Throttled):
            return {"type": "throttled", "time_ns": record.time_ns, "cpu": record.cpu}
        assert not isinstance(record, Sample)
        totals = dict(zip(self._names, record.totals.values(), strict=True))
        sums = {"samples": record.samples, "totals": totals}
        if isinstance(record, ThreadSummary):
            who = {"pid": record.pid, "tid": record.tid, "comm": record.comm}
            return {"type": "thread", **who, **sums}
        return {
            "type": "summary",
            **sums,
            "lost": record.lost,
            "throttled": record.throttled,
            "devices": [_device(count) for count in record.devices],
        }


def _device(count: Count) -> dict[str, object]:
    return {
        "event": count.name,
        "pmu": count.pmu,
        "value": count.value,
        "raw": count.raw,
        "unit": count.unit,
        "kind": count.kind,
        "reason": count.reason,
    }


def _dump(value: object) -> str:
    # Strict readers refuse Python's stand-ins for bytes that are not UTF-8.
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return text if text.isascii() else json.dumps(json.loads(text))


class Columns:
    """Samples as they come, each other record as a comment among them, and then the summary."""

    def __init__(self, names: Iterable[str], call_chains: bool = False) -> None:
        self._names = [printable(name) for name in names]
        values = "".join(f" %{max(len(name), _VALUE_WIDTH)}s" for name in self._names)
        self._line = "%16s %7s %7s %4s %16s" + values + "%s\n"
        titles = ("time", "pid", "tid", "cpu", "ip", *self._names, " callchain" * call_chains)
        self._heading = "#" + (self._line % titles)[1:]
        self._busiest: list[tuple[int, int, ThreadSummary]] = []
        self._threads = self._other_samples = 0
        self._others: dict[str, int | None] = {}

    def format(self, record: Record) -> str:
        if isinstance(record, ThreadSummary):
            self._keep(record)
            return ""
        if isinstance(record, Summary):
            return self._summary(record)
        heading, self._heading = self._heading, ""
        time = "%d.%09d" % divmod(record.time_ns, 10**9)  # noqa: UP031 - twice as fast
        if isinstance(record, Sample):
            values = ["-" if value is None else value for value in record.values.values()]
            where = (time, record.pid, record.tid, record.cpu, f"{record.ip:x}")
            more = _chain(record) if type(record) is ChainedSample else ""
            return heading + self._line % (*where, *values, more)
        if isinstance(record, DeviceReading):
            text = _reading(record.count)
        elif isinstance(record, Lost):
            text = f"CPU {record.cpu} lost {record.records:,} records"
        else:
            text = f"CPU {record.cpu} was throttled"
        return f"{heading}#{time:>15} {text}\n"

    def _keep(self, thread: ThreadSummary) -> None:
        self._threads += 1
        heapq.heappush(self._busiest, (thread.samples, -self._threads, thread))
        if len(self._busiest) > _MOST_THREADS:
            least = heapq.heappop(self._busiest)[2]
            self._other_samples += least.samples
            self._others = self._others or dict.fromkeys(least.totals)
            add_values(self._others, least.totals)

    def _summary(self, summary: Summary) -> str:
        rows = [["pid", "tid", "thread", "samples", *self._names]]
        for _, _, thread in sorted(self._busiest, reverse=True):
            who = [str(thread.pid), str(thread.tid), printable(thread.comm)]
            rows.append(who + _sums(thread.samples, thread.totals))
        if others := self._threads - len(self._busiest):
            rows.append(["", "", f"{others:,} more", *_sums(self._other_samples, self._others)])
        rows.append(["", "", "total", *_sums(summary.samples, summary.totals)])
        lines = ["", *_aligned(rows), ""]
        lines += [f" {_reading(count)}" for count in summary.devices]
        lines.append(f" {summary.lost:,} records lost, throttled {summary.throttled:,} times")
        return "\n".join(lines) + "\n"


def _chain(sample: ChainedSample) -> str:
    return " " + (",".join([f"{address:x}" for address in sample.addresses()]) or "-")


def _sums(samples: int, totals: Values) -> list[str]:
    return ["-" if number is None else f"{number:,}" for number in (samples, *totals.values())]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [">", ">", "<", *">" * (len(widths) - 3)]
    layout = " " + "  ".join(f"{{:{a}{width}}}" for a, width in zip(aligns, widths, strict=True))
    return [layout.format(*row) for row in rows]


def _reading(count: Count) -> str:
    if count.value is None:
        value = "<not supported>" if count.unsupported else "<not counted>"
    else:
        sign = "+" if count.kind == "counter" else ""
        digits = "" if isinstance(count.value, int) else ".12g"
        value = f"{count.value:{sign},{digits}} {count.unit}".rstrip()
    return printable(f"{count.name} {value}" + (f" ({count.reason})" if count.reason else ""))
