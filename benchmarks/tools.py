"""What the benchmarks share: the two tools, and the cost of running one."""

import functools
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
PMUCTL = str(Path(sys.executable).with_name("pmuctl"))
SOFTWARE = ("cs", "faults", "migrations", "minor-faults", "major-faults")

#: The work, our figure, the peer's figure, their ratio, and the highest that is good enough.
Row = tuple[str, str, str, float, float | None]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


@functools.cache
def perf() -> str:
    return (
        subprocess.check_output([REPOSITORY / "tests/lab/fetch"], text=True).strip() + "/bin/perf"
    )


def software_events(count: int) -> str:
    return ",".join(SOFTWARE[number % len(SOFTWARE)] for number in range(count))


def cost(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    output: IO[str] | int = subprocess.DEVNULL,
) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), env={**os.environ, **(env or {})}, stdout=output, stderr=output
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(seconds, usage.ru_utime + usage.ru_stime)


def resident_mb(pid: int, field: str = "VmRSS") -> float:
    """0 once the process has ended. rusage would include its parent's size at the fork."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def watch(command: Sequence[object], pause: float = 0.1) -> tuple[float, list[float]]:
    """Runs a command, and returns its seconds and its peak megabytes so far at each look."""
    sizes, started = [], time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            sizes.append(resident_mb(process.pid, "VmHWM"))
            time.sleep(pause)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - started, [size for size in sizes if size]


def sensor_tree(folder: Path, sensors: int) -> dict[str, str]:
    """Makes a sysfs with ten sensors to a chip. Returns the environment that selects it."""
    (folder / "class/hwmon").mkdir(parents=True)
    for real in "bus", "devices", "kernel":
        (folder / real).symlink_to(f"/sys/{real}")
    for chip in range(sensors // 10):
        (files := folder / f"chips/hwmon{chip}").mkdir(parents=True)
        (folder / f"class/hwmon/hwmon{chip}").symlink_to(files)
        (files / "name").write_text(f"chip{chip}\n")
        for sensor in range(1, 11):
            (files / f"temp{sensor}_input").write_text(f"{40_000 + 125 * sensor}\n")
    return {"SYSFS_PATH": str(folder)}


def sensor_events(sensors: int) -> str:
    return ",".join(f"hwmon_chip{number // 10}/temp{number % 10 + 1}/" for number in range(sensors))
