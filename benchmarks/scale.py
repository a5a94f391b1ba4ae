"""Ten times the usual: the cost should be at most ten times as great."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tools import PMUCTL, Row, cost, sensor_events, sensor_tree

TICKS = ["-x,", "-I", "20", "--interval-count", "50"]
THREADS = """
import sys, threading
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""
#: The nvme plugin, on drives that answer every command at once, with their serial and a few ones.
FAKE_DRIVES = """
from pmuctl._cli.main import run
from pmuctl_nvme import _admin
_admin.Channel.send = lambda _, command: b"\\1\\1\\1\\1SERIAL".ljust(command.length, b"\\0")
run()
"""
PLUGIN = "raise SystemExit('an unused plugin was imported')"


def sensors(folder: Path, count: int) -> float:
    command = [PMUCTL, "stat", *TICKS, "-e", sensor_events(count)]
    return cost(command, sensor_tree(folder, count)).cpu_seconds


def drives(folder: Path, count: int) -> float:
    (folder / "dev").mkdir()
    for number in range(count):
        (files := folder / f"sys/class/nvme/nvme{number}").mkdir(parents=True)
        (files / "serial").write_text("SERIAL\n")
        (files / "cntlid").write_text(f"{number}\n")
        (folder / f"dev/nvme{number}").touch()
    events = "smart_data_units_written,smart_host_write_commands,smart_media_errors"
    command = [sys.executable, "-c", FAKE_DRIVES, "stat", "--root", folder, *TICKS, "-e", events]
    return cost([*command, "--assert", "smart_media_errors == 0"]).cpu_seconds


def threads(folder: Path, count: int) -> float:
    command = [sys.executable, "-c", THREADS, str(count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        return cost([PMUCTL, "stat", *TICKS, "-e", "cs,faults", "-p", target.pid]).cpu_seconds


def plugins(folder: Path, count: int) -> float:
    for name in (f"extra{number}" for number in range(count)):
        (folder / f"{name}.py").write_text(PLUGIN)
        (about := folder / f"{name}-1.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        points = f"[pmuctl.plugins]\n{name} = {name}\n[pmuctl.names]\n{name}_* = {name}\n"
        (about / "entry_points.txt").write_text(points)
    command = [PMUCTL, "stat", "-e", "task-clock", "--", "true"]
    return min(cost(command, {"PYTHONPATH": str(folder)}).cpu_seconds for _ in range(7))


def least(work: Callable[[Path, int], float], count: int, rounds: int) -> float:
    with contextlib.ExitStack() as cleanup:
        folders = [cleanup.enter_context(tempfile.TemporaryDirectory()) for _ in range(rounds)]
        return min(work(Path(folder), count) for folder in folders)


def run(quick: bool) -> Iterator[Row]:
    for work, few, many, target in (
        (sensors, 100, 1000, 10),
        (drives, 10, 100, 10),
        (threads, 100, 1000, 10),
        (plugins, 0, 50, 1.1),
    ):
        small, large = (least(work, count, 1 if quick else 3) for count in (few, many))
        what = "unused plugins" if work is plugins else f"{work.__name__}, 50 ticks"
        yield (
            f"CPU for {many:,} {what}",
            f"{large * 1e3:.0f} ms",
            f"{few}: {small * 1e3:.0f} ms",
            large / small,
            target,
        )
