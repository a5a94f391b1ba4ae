"""CPU time for each tick of `stat -I`, beside perf."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from pmuctl import Catalog, Host, Target
from pmuctl._measure.meter import Meter
from tools import PMUCTL, Row, cost, perf, sensor_events, sensor_tree, software_events


def per_tick(
    tool: str, events: str, env: Mapping[str, str], ticks: int, interval: int = 10
) -> float:
    """In microseconds: the difference between a long run and a short one, so without start-up."""

    def cpu_seconds(count: int) -> float:
        options = ["-a", "-x,", "-I", interval, "--interval-count", count, "-e", events]
        with tempfile.TemporaryFile("w+") as output:
            spent = cost([tool, "stat", *options], env, output).cpu_seconds
            output.seek(0)
            text = output.read()
            if text.count("<not") >= 0.2 * text.count("\n"):  # a stall can make a tick late
                raise RuntimeError(f"{tool} did not count: {text[:200]}")
        return spent

    return (cpu_seconds(ticks + 10) - cpu_seconds(10)) / ticks * 1e6


def floor(events: str, env: Mapping[str, str], ticks: int) -> float:
    """A loop that only sleeps, has the plugin read and writes as much, in microseconds."""
    host = Host(env.get("SYSFS_PATH", "/sys"))
    with Catalog(host) as catalog, tempfile.TemporaryFile(buffering=0) as output:
        target = Target(cpus=catalog.host.online_cpus())
        with closing(Meter(catalog, catalog.resolve(events), target)) as meter:
            reads, started = [batch._read for batch in meter.layout.batch_rows], time.process_time()
            for _ in range(ticks):
                time.sleep(0.01)
                for read in reads:
                    read()
                output.write(bytes(4500))
            return (time.process_time() - started) / ticks * 1e6


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for what, events, env, target in (
            ("100 software events", software_events(100), {}, 0.28),
            ("100 sensors", sensor_events(100), sensor_tree(Path(folder), 100), 0.5),
        ):
            rounds = [
                [per_tick(tool, events, env, 500) for tool in (PMUCTL, perf())]
                + [floor(events, env, 500)]
                for _ in range(1 if quick else 5)
            ]
            ours, peer, bare = map(statistics.median, zip(*rounds, strict=True))
            yield (
                f"CPU per tick, {what}",
                f"{ours:.0f} µs",
                f"perf {peer:.0f} µs",
                ours / peer,
                target,
            )
            work = "The same on one thread, with no arithmetic and no formatting"
            yield work, f"{bare:.0f} µs", f"perf {peer:.0f} µs", bare / peer, None
