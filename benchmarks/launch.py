"""What `true` is charged for its start, beside perf."""

import mmap
import statistics
import subprocess
from collections.abc import Iterator

import pmuctl
from tools import PMUCTL, Row, perf

EVENTS = "task-clock", "kmem:mm_page_free"


def by_command(tool: str, event: str) -> float:
    done = subprocess.run(
        [tool, "stat", "-x,", "-e", event, "true"], capture_output=True, check=True
    )
    return float(done.stderr.split(b",")[0])


def by_library(event: str) -> float:
    *_, last = pmuctl.intervals(event, seconds=60, command=["true"])
    return last[event].require()


def run(quick: bool) -> Iterator[Row]:
    with mmap.mmap(-1, 500 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[:: mmap.PAGESIZE] = b"x" * (len(memory) // mmap.PAGESIZE)
        for event in EVENTS:
            rounds = [
                (by_command(PMUCTL, event), by_library(event), by_command(perf(), event))
                for _ in range(10 if quick else 100)
            ]
            *ours, peer = map(statistics.median, zip(*rounds, strict=True))
            for way, value in zip(("stat", "a 500 MB caller"), ours, strict=True):
                yield (
                    f"{event} of true, under {way}",
                    f"{value:g}",
                    f"perf {peer:g}",
                    value / peer,
                    1.1,
                )
