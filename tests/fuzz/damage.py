"""Damaged input. A parser must give a result or one of our errors for it, and no plugin may fault.

The usual run tries a few seeded cases of each. scripts/fuzz goes on with new ones for minutes.
"""

import contextlib
import json
import math
import os
import tempfile
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pmuctl.testing import Tree

SECONDS = float(os.environ.get("PMUCTL_FUZZ_SECONDS", 0))
NUMBERS = ["0", "-1", "64", "1e999", "1e-400", "nan", "0x", "²", "٣", str(2**64), "9" * 5000]
SCRAPS = [*"{}[]()/,:=*?@#\\-.%\"' \n\r\t\0", "\udcff", *NUMBERS]
VALUES = st.sampled_from(
    [None, True, 0, -1, 3, 1e-320, 1e99, 0.5, 2**399, 10**500, "", "gauge", "(", "\ud800", [], {}]
)


PMU = "sys/bus/event_source/devices/cpu"
MACHINE = {
    f"{PMU}/type": "4",
    f"{PMU}/cpumask": "0-1,3",
    f"{PMU}/format/event": "config:0-7,32-35",
    f"{PMU}/format/ldlat": "config1:0-15",
    f"{PMU}/events/loads": "event=0xcd,ldlat=3",
    f"{PMU}/events/loads.scale": "6.1e-5",
    f"{PMU}/events/loads.unit": "MiB",
    "sys/class/hwmon/hwmon0/name": "chip",
    "sys/class/hwmon/hwmon0/temp1_input": "42000",
    "sys/class/hwmon/hwmon0/temp1_label": "Core 0",
    "sys/class/powercap/intel-rapl:0/name": "package-0",
    "sys/class/powercap/intel-rapl:0/energy_uj": "5",
    "sys/class/powercap/intel-rapl:0/max_energy_range_uj": "262143328850",
    "sys/block/sda/stat": "1 2 3 4 5 6 7 8 0 10 11 12 13 14 15 16 17",
    "sys/block/sda/size": "2048",
    "sys/block/sda/device/model": "Disk",
    "sys/class/nvme/nvme0/serial": "SERIAL",
    "sys/class/nvme/nvme0/cntlid": "1",
    "sys/class/nvme/nvme0/nvme0n1/nsid": "1",
    "sys/devices/system/cpu/online": "0-3",
    "dev/nvme0": "",
}


def fuzz(*strategies, cases=40):
    """`cases` is for the usual run."""

    def decorate(test):
        quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
        options = settings(
            derandomize=not SECONDS, max_examples=10 * cases if SECONDS else cases, **quiet
        )
        one_round = options(given(*strategies)(test))

        def rounds():
            end = time.monotonic() + SECONDS
            one_round()
            while time.monotonic() < end:
                one_round()

        return rounds

    return decorate


@st.composite
def damaged(draw, *samples):
    """A sample in which a few stretches are replaced by scraps, or by parts of any sample."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 4))):
        at, other = draw(st.integers(0, len(text))), draw(st.sampled_from(samples))
        start = draw(st.integers(0, len(other)))
        new = draw(st.sampled_from(["", other[start : start + 12], *SCRAPS]) | st.text(max_size=3))
        text = text[:at] + new + text[at + draw(st.integers(0, 6)) :]
    return text


@st.composite
def with_a_wrong_value(draw, texts):
    records = [json.loads(line) for line in draw(st.sampled_from(texts)).splitlines()]
    for _ in range(draw(st.integers(1, 3))):
        inner = records
        while records:
            holder = inner
            key = draw(
                st.sampled_from(list(holder if type(holder) is dict else range(len(holder))))
            )
            inner = holder[key]
            if not (inner and isinstance(inner, (list, dict)) and draw(st.integers(0, 9))):
                break
        if not records:
            break
        if draw(st.integers(0, 4)):
            holder[key] = draw(VALUES)
        else:
            del holder[key]
    return "".join(json.dumps(record) + "\n" for record in records)


@contextlib.contextmanager
def machine(files=(), plugins=None):
    with (
        tempfile.TemporaryDirectory() as root,
        Tree(root, MACHINE | dict(files)).catalog(plugins) as found,
    ):
        yield found
        assert not [str(problem) for problem in found.problems]


def assert_sound(result):
    for count in result.all():
        assert count.reason if count.value is None else math.isfinite(count.value)
