"""20,000 samples a second for a minute, beside `perf record`: none lost, in constant memory.

Both tools sample the same busy loop and write every sample to a file: perf its records as they
are, pmuctl a JSON line with the changes. Then both write perf.data with call chains, of a C loop
that is so deep in calls that each chain has the greatest length that the kernel allows.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import tools

RATE = 20_000
OPTIONS = ["-e", "{cpu-clock,page-faults,context-switches}:S", "-c", str(10**9 // RATE)]
# By CPU time, so that a busy machine gives as many samples.
LOOP = "import sys, time\nwhile time.process_time() < float(sys.argv[1]): sum(range(10_000))"
DEEP_LOOP = """
#include <stdlib.h>
#include <time.h>
void descend(int levels, double seconds) {
    if (levels) return descend(levels - 1, seconds);
    while (clock() < seconds * CLOCKS_PER_SEC) for (volatile int i = 0; i < 1000000; i++);
}
int main(int count, char **words) { descend(150, atof(words[1])); }
"""


class Run(NamedTuple):
    samples: int
    lost: int
    #: Resident KiB: the most in the run's first half, and in all of it.
    early: int
    peak: int


def _watch(tool: list[str], loop: list[str]) -> tuple[int, int]:
    """Runs a tool on the loop, and returns its early and its peak memory."""
    sizes: list[int] = []
    with subprocess.Popen([*tool, "--", *loop]) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes += map(int, re.findall(r"VmRSS:\s*(\d+)", status))
            time.sleep(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, tool)
    return max(sizes[: len(sizes) // 2 + 1]), max(sizes)


def _pmuctl(file: Path, loop: list[str], *more: str) -> tuple[int, int]:
    tool = [sys.executable, "-m", "pmuctl", "sample", "-j", "-o", str(file), *OPTIONS, *more]
    return _watch(tool, loop)


def _as_json(file: Path, loop: list[str]) -> Run:
    memory = _pmuctl(file, loop)
    samples = 0
    with file.open() as lines:
        for line in lines:
            samples += line.startswith('{"time_ns"')
    summary = json.loads(line)
    if summary["samples"] != samples:
        raise RuntimeError(f"{samples} samples were printed, and {summary['samples']} summed")
    return Run(samples, summary["lost"], *memory)


def _as_perf_data(file: Path, loop: list[str]) -> Run:
    printed = file.with_name("summary.json")
    memory = _pmuctl(printed, loop, "-g", "--perf-data", str(file))
    summary = json.loads(printed.read_text().splitlines()[-1])
    found = _read_by_perf(file)
    if found != (summary["samples"], summary["lost"]):
        raise RuntimeError(f"perf finds {found} samples and losses, against {summary}")
    return Run(*found, *memory)


def _perf(file: Path, loop: list[str], *more: str) -> Run:
    tool = [tools.perf(), "record", "-q", "-N", "-B", "-o", str(file), *OPTIONS, *more]
    memory = _watch(tool, loop)
    return Run(*_read_by_perf(file), *memory)


def _read_by_perf(file: Path) -> tuple[int, int]:
    """A file's samples and lost records. It is then removed, as it may take a gigabyte."""
    perf = tools.perf()
    stats = subprocess.check_output([perf, "report", "--stats", "-i", file], text=True)
    samples = re.findall(r"\bSAMPLE events:\s*(\d+)", stats)[0]
    lost = subprocess.check_output(
        [perf, "script", "-i", file, "-G", "--show-lost-events", "-F", "tid"], text=True
    )
    file.unlink()
    return int(samples), sum(map(int, re.findall(r"_LOST lost (\d+)", lost)))


def run(quick: bool) -> list[tools.Row]:
    seconds = 5 if quick else 60
    with tempfile.TemporaryDirectory() as folder:
        data, program = Path(folder, "perf.data"), f"{folder}/deep"
        build = ["cc", "-O0", "-fno-omit-frame-pointer", "-xc", "-", "-o", program]
        subprocess.run(build, input=DEEP_LOOP, text=True, check=True)
        loop, deep = [sys.executable, "-c", LOOP, str(seconds)], [program, str(seconds)]
        plain = _as_json(Path(folder, "samples.json"), loop), _perf(data, loop)
        chained = _as_perf_data(data, deep), _perf(data, deep, "-g")
    work = f"{RATE:,} samples a second for {seconds:g} s"
    # With chains, one late drain of a 4 MiB ring shows in the peak.
    return _rows(work, *plain, 1.05) + _rows(f"{work}, with -g and --perf-data", *chained, 1.15)


def _rows(work: str, ours: Run, peer: Run, most_growth: float) -> list[tools.Row]:
    return [
        (
            f"{work}: perf record's samples over ours",
            f"{ours.samples:,}",
            f"{peer.samples:,}",
            peer.samples / ours.samples,
            1.05,
        ),
        (
            f"{work}: our records, written over read",
            f"{ours.lost:,} lost",
            f"{peer.lost:,} lost",
            (ours.samples + ours.lost) / ours.samples,
            1.0,
        ),
        (
            f"{work}: our peak memory over that of the first half",
            f"{ours.early / 1024:.1f} to {ours.peak / 1024:.1f} MiB",
            f"{peer.early / 1024:.1f} to {peer.peak / 1024:.1f} MiB",
            ours.peak / ours.early,
            most_growth,
        ),
    ]
