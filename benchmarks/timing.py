"""How punctual ticks are, how much they slow a command, and memory over many of them."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise

from tools import PMUCTL, Row, perf, software_events, watch

#: Adds up the stretches for which it was kept off its CPU, and prints their share of its time.
SPINNER = """
import time
clock, lost = time.perf_counter_ns, 0
start = last = clock()
while last - start < 5e9:
    now = clock()
    if now - last > 5000:
        lost += now - last
    last = now
print(lost / (last - start))
"""


def tick_times(tool: str, ticks: int) -> list[float]:
    command = [tool, "stat", "-a", "-x,", "-I", "10", "--interval-count", str(ticks), "-e", "cs"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return [float(line.partition(",")[0]) for line in lines]


def lateness(tool: str, ticks: int) -> float:
    """The 99th percentile of how much longer than 10 ms an interval was, in microseconds."""
    times = tick_times(tool, ticks)
    extra = [(later - earlier - 0.01) * 1e6 for earlier, later in pairwise(times)]
    return statistics.quantiles(extra, n=100)[98]


def missed_ticks(tool: str, seconds: int) -> int:
    """Of those that are due at `-I 1`."""
    command = [tool, "stat", "-a", "-x,", "-I", "1", "-e", software_events(20), "--"]
    with tempfile.TemporaryFile("w+") as output:
        subprocess.run([*command, "sleep", str(seconds)], stderr=output, check=True)
        output.seek(0)
        times = {float(line.partition(",")[0]) for line in output}
    return seconds * 1000 - sum(time <= seconds + 0.0005 for time in times)


def drift(seconds: int) -> Row:
    """The least distance past the 10 ms grid, in the last second less that in the first."""
    phases = [time % 0.01 * 1e6 for time in tick_times(PMUCTL, seconds * 100)]
    first, last = min(phases[:100]), min(phases[-100:])
    work = f"Drift over {seconds} s at `-I 10`, as a share of the interval"
    return work, f"{last - first:+.0f} µs", "", abs(last - first) / 1e4, 0.02


def lost_share(prefix: list[str]) -> float:
    command = [*prefix, sys.executable, "-c", SPINNER]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def slowdown(rounds: int) -> Iterator[Row]:
    options = ["stat", "-x,", "-I", "100", "-e", software_events(20), "--"]
    for where, pin in ("with a CPU to spare", []), ("sharing one CPU", ["taskset", "-c", "0"]):
        prefixes = [pin, [*pin, PMUCTL, *options], [*pin, perf(), *options]]
        shares = [[lost_share(prefix) for prefix in prefixes] for _ in range(rounds)]
        alone, ours, peer = map(statistics.median, zip(*shares, strict=True))
        work = f"Slowdown of a busy command at `-I 100`, 20 events, {where}"
        yield (
            work,
            f"{ours - alone:.2%}",
            f"perf {peer - alone:.2%}",
            (1 - alone) / (1 - ours),
            1.005,
        )


def memory(ticks: int) -> Iterator[Row]:
    options = ["stat", "-a", "-x,", "-I", "1", "-e", software_events(20), "--interval-count"]
    ours, peer = watch([PMUCTL, *options, ticks])[1], watch([perf(), *options, 2000])[1]
    early = ours[len(ours) // 10]
    yield (
        "Memory in `stat -I`, over 22 MB",
        f"{ours[-1]:.1f} MB",
        f"perf {peer[-1]:.1f} MB",
        ours[-1] / 22,
        1,
    )
    work = f"Memory after {ticks:,} ticks, over that after a tenth of them"
    yield work, f"{early:.1f} to {ours[-1]:.1f} MB", "", ours[-1] / early, 1.02


def run(quick: bool) -> Iterator[Row]:
    rounds = [[lateness(tool, 1000) for tool in (PMUCTL, perf())] for _ in range(1 if quick else 5)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    work = "Lateness of ticks at `-I 10`, 99th percentile"
    yield work, f"{ours:.0f} µs", f"perf {peer:.0f} µs", ours / peer, 1
    rounds = [
        [missed_ticks(tool, 10) for tool in (PMUCTL, perf())] for _ in range(1 if quick else 3)
    ]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    work = "Missed ticks at `-I 1`, 20 events, of 10,000"
    yield work, f"{ours:.0f}", f"perf {peer:.0f}", ours / max(peer, 1), 1
    yield from slowdown(1 if quick else 5)
    yield drift(10 if quick else 600)
    yield from memory(10_000 if quick else 1_000_000)
