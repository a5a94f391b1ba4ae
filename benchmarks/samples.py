"""20,000 samples a second for a minute, beside `perf record`: none lost, in constant memory.

Both tools sample the same busy loop and write every sample to a file: perf its records as they
are, pmuctl a JSON line with the changes.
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


class Run(NamedTuple):
    samples: int
    lost: int
    #: Resident KiB: the most in the run's first half, and in all of it.
    early: int
    peak: int


def _watch(tool: list[str], seconds: float) -> tuple[int, int]:
    """Runs a tool on the loop, and returns its early and its peak memory."""
    sizes: list[int] = []
    with subprocess.Popen([*tool, "--", sys.executable, "-c", LOOP, str(seconds)]) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes += map(int, re.findall(r"VmRSS:\s*(\d+)", status))
            time.sleep(0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, tool)
    return max(sizes[: len(sizes) // 2 + 1]), max(sizes)


def _pmuctl(file: Path, seconds: float) -> Run:
    tool = [sys.executable, "-m", "pmuctl", "sample", "-j", "-o", str(file), *OPTIONS]
    memory = _watch(tool, seconds)
    samples = 0
    with file.open() as lines:
        for line in lines:
            samples += line.startswith('{"time_ns"')
    summary = json.loads(line)
    if summary["samples"] != samples:
        raise RuntimeError(f"{samples} samples were printed, and {summary['samples']} summed")
    return Run(samples, summary["lost"], *memory)


def _perf(file: Path, seconds: float) -> Run:
    perf = tools.perf()
    memory = _watch([perf, "record", "-q", "-N", "-B", "-o", str(file), *OPTIONS], seconds)
    stats = subprocess.check_output([perf, "report", "--stats", "-i", file], text=True)
    samples = re.findall(r"\bSAMPLE events:\s*(\d+)", stats)[0]
    lost = subprocess.check_output(
        [perf, "script", "-i", file, "--show-lost-events", "-F", "tid"], text=True
    )
    return Run(int(samples), sum(map(int, re.findall(r"_LOST lost (\d+)", lost))), *memory)


def run(quick: bool) -> list[tools.Row]:
    seconds = 5 if quick else 60
    with tempfile.TemporaryDirectory() as folder:
        ours = _pmuctl(Path(folder, "samples.json"), seconds)
        peer = _perf(Path(folder, "perf.data"), seconds)
    work = f"{RATE:,} samples a second for {seconds:g} s"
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
            1.05,
        ),
    ]
