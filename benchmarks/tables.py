"""What a vendor's name adds to start-up, on a made-up Sapphire Rapids with the lab's perf."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools import PMUCTL, REPOSITORY, Row, cost, perf

sys.path.append(str(REPOSITORY / "tests"))

from support.cpus import Cpu

PLAIN = "cycles"
NAMES = ("l2_rqsts.miss", "unc_m_cas_count.rd")


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        env = Cpu(Path(folder), "sapphirerapids").environment
        env |= {"XDG_CACHE_HOME": folder, "PMUCTL_KERNEL_PE_PERF": perf()}
        first = cost([PMUCTL, "explain", NAMES[0]], env).seconds
        rounds = [
            [cost([PMUCTL, "explain", name], env).seconds for name in (PLAIN, *NAMES)]
            for _ in range(15 if quick else 60)
        ]
    plain, *cached = map(statistics.median, zip(*rounds, strict=True))
    beside = f"`explain {PLAIN}` {plain * 1e3:.0f} ms"
    yield "A vendor's name, the first time", f"{first * 1e3:.0f} ms", beside, first / plain, None
    for name, seconds in zip(NAMES, cached, strict=True):
        ours = f"{(seconds - plain) * 1e3:+.0f} ms"
        yield f"`explain {name}`, cached", ours, beside, seconds / plain, 1 + 0.03 / plain
