"""Writes recordings by the documented format, without running anything."""

import json


def write(path, rows, runs, *, devices=(), status=0, **header):
    """Each run is its ticks' raw values, a second apart. None is a failed read."""
    with open(path, "w") as file:

        def put(**record):
            file.write(json.dumps(record, separators=(",", ":")) + "\n")

        put(format="pmuctl-recording", version=1, repeat=len(runs), **header)
        put(type="reason", id=0, reason="it was busy")
        for ticks in runs:
            put(type="run", rows=rows, devices=list(devices))
            for second, raws in enumerate(ticks, 1):
                gaps = {number: 0 for number, raw in enumerate(raws) if raw is None}
                each = [[0 if raw is None else 10**9, 1] for raw in raws] if gaps else None
                times = {"time_ns": second * 10**9, "duration_ns": 10**9}
                put(
                    type="tick",
                    **times,
                    raw=raws,
                    enabled=each or [[10**9, len(raws)]],
                    missing=gaps,
                )
            put(type="end", elapsed_ns=second * 10**9, status=status)
    return path


def row(name, pmu="dev", **fields):
    return {"name": name, "event": name, "pmu": pmu, "aliases": [name], **fields}


PEAK, DIP = 987_654_321, -40_000


def write_long(path, ticks, events):
    """Half counters and half gauges, with one peak, one dip and one gap."""
    rows = [row(f"bytes{n}", unit="B") for n in range(events // 2)]
    rows += [row(f"heat{n}", unit="'C", kind="gauge", scale=0.001) for n in range(events // 2)]

    def run():
        for tick in range(ticks):
            raws = [30_000 + (tick * 7919 + n * 104_729) % 50_021 for n in range(events)]
            if tick == ticks // 3:
                raws[0], raws[-1] = PEAK, DIP
            if tick == ticks // 2:
                raws[1] = None
            yield raws

    return write(path, rows, [run()], interval=1, title="'long'")
