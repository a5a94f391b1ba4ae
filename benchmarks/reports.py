"""`report` on a day's recording of 100 events, beside only parsing its JSON."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools import PMUCTL, Row, cost, watch

PARSE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def record(file: Path, ticks: int) -> None:
    """Half counters and half gauges, with random values."""
    kinds = [
        {"kind": "counter", "unit": "B", "scale": 512},
        {"kind": "gauge", "unit": "'C", "scale": 0.001},
    ]
    rows = [
        {"name": f"d{n}/e/", "event": "e", "pmu": f"d{n}", "plugin": "d", **kinds[n % 2]}
        for n in range(100)
    ]
    chance = random.Random(1)
    with file.open("w") as lines:

        def write(**record: object) -> None:
            print(json.dumps(record, separators=(",", ":")), file=lines)

        write(format="pmuctl-recording", version=1, interval=1)
        write(type="run", rows=rows)
        for second in range(1, ticks + 1):
            raw = [chance.randrange(30_000, 90_000) for _ in rows]
            times = {"time_ns": second * 10**9, "duration_ns": 10**9}
            write(type="tick", **times, raw=raw, enabled=[[10**9, len(rows)]])
        write(type="end", elapsed_ns=ticks * 10**9)


def run(quick: bool) -> Iterator[Row]:
    ticks = 8640 if quick else 86_400
    with tempfile.TemporaryDirectory() as folder:
        record(file := Path(folder, "day.jsonl"), ticks)
        parsing = cost([sys.executable, "-c", PARSE, file]).seconds
        for options in [], ["-x,"], ["-j"], ["--html", f"{folder}/day.html"]:
            seconds, sizes = watch([PMUCTL, "report", file, *options])
            ours = f"{seconds:.1f} s, {sizes[-1]:.0f} MB"
            if "--html" in options:
                ours += f", a page of {Path(options[1]).stat().st_size / 1e6:.1f} MB"
            work = f"`{' '.join(['report', *options[:1]])}` of {ticks:,} ticks of 100 events"
            yield work, ours, f"parsing its JSON {parsing:.1f} s", seconds / parsing, None
