"""Every parser, on damaged input: it gives a result or one of our errors, and no plugin faults.

The usual run tries a few seeded cases of each. scripts/fuzz goes on with new ones for minutes.
"""

import contextlib
import json
import math
import os
import struct
import tempfile
import time
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pmuctl
from pmuctl._cli.main import main
from pmuctl._metrics.file import load_metrics
from pmuctl.testing import FakePmu, Tree
from pmuctl_app._figures import Figures
from pmuctl_app._patterns import parse_patterns
from pmuctl_app._tally import Lines, Tally
from pmuctl_drm._fdinfo import parse_client
from pmuctl_kernel_pe._sample import parse
from pmuctl_nvme import _admin
from pmuctl_nvme._events import EVENTS
from support.cpus import Cpu
from support.data import CASES

SECONDS = float(os.environ.get("PMUCTL_FUZZ_SECONDS", 0))
NUMBERS = ["0", "-1", "64", "1e999", "1e-400", "nan", "0x", "²", "٣", str(2**64), "9" * 5000]
SCRAPS = [*"{}[]()/,:=*?@#\\-.%\"' \n\r\t\0", "\udcff", *NUMBERS]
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


def fuzz(*strategies):
    def decorate(test):
        quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
        options = settings(derandomize=not SECONDS, max_examples=500 if SECONDS else 40, **quiet)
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


@contextlib.contextmanager
def machine(files=()):
    with (
        tempfile.TemporaryDirectory() as root,
        Tree(root, MACHINE | dict(files)).catalog() as found,
    ):
        yield found
        assert not [str(problem) for problem in found.problems]


def assert_sound(result):
    for count in result.all():
        assert count.reason if count.value is None else math.isfinite(count.value)


@fuzz(
    damaged(
        "{cycles:u,cpu/event=0x24,ldlat=3,name='a b'/pp}:W,L1-dcache-load-misses",
        "mem:0x1000/8:rw,r1a,4:0x10,cpu/loads,cpu=0-1/,sched:sched_*",
        "nvme0/smart_temperature,nsid=1,every=2s/,nvme0/config=0x2040020,rae=1/,smart_*",
        "hwmon_chip/temp1/,hwmon_*/config=0x70001/,drm-engine-render,duration_time",
    )
)
def test_events(text):
    with machine() as catalog:
        try:
            assert all(event.label for event in catalog.resolve(text))
        except pmuctl.EventError as error:
            assert 0 <= error.position <= len(text)


@fuzz(
    damaged(
        "(a + b) * 1e3 / min(a, 0x10) % 7 if a > b & b != 0 | a ^ 1 else -d_ratio(a, b)",
        r"has_event(a) + source_count(b) * #a / duration_time - fake@a@ + strcmp_cpuid_str(x\-y)",
    ),
    st.integers(0, 2**128),
)
def test_expressions(text, change):
    fake = FakePmu("a", "b")
    with (
        fake.catalog() as catalog,
        contextlib.suppress(pmuctl.ExpressionError),
        pmuctl.Session(metrics=[f"x={text}"], catalog=catalog) as session,
    ):
        fake["a"] = change
        assert_sound(session.read())


@fuzz(damaged('[{"MetricName": "m", "MetricExpr": "a / b", "ScaleUnit": "1e2%"},\n {"x": [1]}]'))
def test_metrics_files(text):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(pmuctl.PmuctlError):
        Path(folder, "file").write_bytes(os.fsencode(text))
        assert all(math.isfinite(each.scale) for each in load_metrics(Path(folder, "file")))


@fuzz(st.one_of(st.tuples(st.just(name), damaged(text)) for name, text in MACHINE.items()))
def test_sysfs(file):
    with machine([file]) as catalog:
        pmuctl.list_events(all=True, catalog=catalog)
        assert_sound(pmuctl.read(catalog=catalog))
        for text in "cpu/loads/", "cpu/event=0x123,ldlat=1/":
            with contextlib.suppress(pmuctl.EventError):
                assert all(math.isfinite(event.scale) for event in catalog.resolve(text))


FILLS = st.sampled_from([b"\0", b"\xff", b"\1"]) | st.binary(min_size=1, max_size=48)


@fuzz(st.lists(FILLS, min_size=1, max_size=8))
def test_log_pages(fills):
    def send(_, command):
        fill = fills[(command.opcode + command.cdw10) % len(fills)]
        data = bytearray((fill * 4096)[: command.length or 4])
        if (command.opcode, command.cdw10) == (_admin.IDENTIFY, 1):
            data[4:24], data[340:342] = b"SERIAL".ljust(20), bytes([data[340] % 4, 0])
        elif command.cdw10 & 0xFF == 0xC0 and len(data) == 512:  # OCP's signature
            data[496:] = 0xAFD514C97C6F4F9CA4F2BFEA2810AFC5.to_bytes(16, "little")
        return bytes(data)

    with mock.patch.object(_admin.Channel, "send", send), machine() as catalog:
        pmuctl.list_events(plugin="nvme", catalog=catalog)
        assert_sound(pmuctl.read(*(event.name for event in EVENTS), catalog=catalog))


@fuzz(
    damaged(
        "pos:\t0\ndrm-driver:\ti915\ndrm-pdev:\t0000:00:02.0\ndrm-client-id:\t7\n"
        "drm-engine-render:\t92 ns\ndrm-engine-capacity-video:\t2\ndrm-total-vram0:\t12 MiB\n"
        "drm-maxfreq-gpu:\t800 MHz\ndrm-memory-gtt: 8 KiB\ndrm-total-cycles-rcs:\t5\n"
    )
)
def test_fdinfo(text):
    client = parse_client(text)
    assert client is None or all(type(n) is int and n >= 0 for n in client.values.values())


@fuzz(st.lists(st.tuples(st.integers(0, 14), st.integers(-9, 9), st.binary(max_size=96))))
def test_ring_buffers(records):
    data = b"".join(
        struct.pack("=IHH", kind, 0, max(8 + len(body) // 8 * 8 + (off if off % 4 == 1 else 0), 0))
        + body[: len(body) // 8 * 8]
        for kind, off, body in records
    )
    with contextlib.suppress(parse.MalformedRecord):
        assert len(parse.parse(data, 0)) <= len(data) // 8


@fuzz(damaged("a:1|c\nb:-2.5|g|#x:y\nc:1.9e1|ms|@0.1\nphase p\nb:+1|g\nd:0|h\ngot 12\r\n"))
def test_a_programs_lines(text):
    tally, figures = Tally({}, parse_patterns("n=got (.*)\nphase=phase(.*)"), str), Figures(["n"])
    for line in Lines(4096).feed(os.fsencode(text) + b"\n"):
        tally.sent(line), tally.printed(line)
    figures.begin_run()
    figures.apply(**json.loads(json.dumps(tally.take(), allow_nan=False)))
    fake = FakePmu(*map(figures.event, figures.kinds), "other")
    with contextlib.ExitStack() as cleanup, fake.catalog() as catalog:
        readings = figures.reader(list(figures.kinds), cleanup)()
        for name, reading in zip(figures.kinds, readings, strict=True):
            fake[f"app_{name}"] = reading
        assert_sound(pmuctl.read("*", catalog=catalog))
        assert not catalog.problems


RECORDINGS = [(CASES / f"recording-v1{end}.jsonl").read_text() for end in ("", "-phases")]
VALUES = st.sampled_from(
    [None, True, 0, -1, 3, 1e-320, 1e99, 0.5, 2**399, 10**500, "", "gauge", "(", "\ud800", [], {}]
)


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


@fuzz(
    damaged(*RECORDINGS) | with_a_wrong_value(RECORDINGS),
    st.sampled_from(
        [
            "",
            "-j",
            "-x,",
            "--metric-only",
            "-M x=written/heat",
            "--html PAGE",
            "diff",
            "--phase a",
            "--from 0.01",
        ]
    ),
)
def test_recordings(text, options):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).write_bytes(os.fsencode(text))
        arguments = ["report", str(file), *options.replace("PAGE", f"{folder}/page").split()]
        if options == "diff":
            arguments = ["diff", str(CASES / "recording-v1.jsonl"), str(file)]
        with mock.patch("pmuctl._cli.output.os.write", lambda _, data: len(data)):
            assert main(arguments) in (0, 2)


EVENT = {"EventName": "A.B", "EventCode": "0xB7,0xBB", "UMask": "0x01", "CounterMask": "2"}
EVENT |= {"MSRIndex": "0x1a6", "MSRValue": "0x10", "ScaleUnit": "64Bytes", "Filter": "inv=1"}
METRIC = {"MetricName": "m", "MetricGroup": "g;h", "ScaleUnit": "100%"}
INTELS_METRIC = METRIC | {"Category": "TMA", "Formula": "a / b if c else #NA", "Level": 1}
INTELS_METRIC["Events"] = [{"Name": "A.B:c1:SUP", "Alias": "a"}, {"Name": "TSC", "Alias": "b"}]
INTELS_METRIC["Constants"] = [{"Name": "HYPERTHREADING_ON", "Alias": "c"}]
TABLES = [
    json.dumps(table)
    for table in (
        {"Events": [EVENT, EVENT | {"EventName": "U", "Unit": "iMC"}], "Metrics": [INTELS_METRIC]},
        [EVENT, METRIC | {"MetricExpr": "a.b / cpu@a.b@"}, {"ArchStdEvent": "A.B"}],
        {
            "product_configuration": {"implementer": "0x41", "part_num": "0xd49"},
            "events": {"A.B": {"code": "0x11", "title": "t"}},
            "metrics": {"m": {"formula": "A.B * 100", "units": "percent"}},
            "groups": {"metrics": {"g": {"metrics": ["m"]}}},
        },
    )
]
MAP = "Family-model,Version\nGenuineIntel-6-(8F|[[:xdigit:]]+),V1,/a.json,core,,,Atom\n"


@fuzz(
    damaged(*TABLES) | with_a_wrong_value(TABLES),
    st.none() | damaged(MAP),
    st.sampled_from(["GenuineIntel-6-8F-8", "0x410fd490"]),
)
def test_vendor_tables(table, map_file, cpuid):
    with tempfile.TemporaryDirectory() as root, mock.patch.dict(os.environ, PERF_CPUID=cpuid):
        Cpu(Path(root), "sapphirerapids")
        (folder := Path(root, "tables")).mkdir()
        (folder / "a.json").write_bytes(os.fsencode(table))
        if map_file is not None:
            (folder / "mapfile.csv").write_bytes(os.fsencode(map_file))
        said = []
        options = ["--root", root, "--events-file", str(folder), "--set", "kernel_pe.perf=no"]
        with mock.patch("pmuctl._cli.output.os.write", lambda _, b: said.append(b) or len(b)):
            for command in ["list", "--plugin", "kernel_pe", "pmu", "metric"], ["explain", "g"]:
                assert main([*command, *options]) in (0, 2)
        assert not any(b"plugin kernel_pe" in text for text in said), said[-1]
