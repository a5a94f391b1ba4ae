"""Vendors' events and metrics, from files and from perf."""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st

from fuzz.damage import damaged, fuzz, with_a_wrong_value
from pmuctl._cli.main import main
from pmuctl_kernel_pe._vendor import perf_list
from support.cpus import Cpu

LIST = ["list", "--plugin", "kernel_pe", "pmu", "metric"]


def assert_no_fault(options, *commands):
    said = []
    with mock.patch("pmuctl._cli.output.os.write", lambda _, b: said.append(b) or len(b)):
        for command in commands:
            assert main([*command, *options]) in (0, 2)
    assert not any(b"plugin kernel_pe" in text for text in said), said[-1]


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
        options = ["--root", root, "--events-file", str(folder), "--set", "kernel_pe.perf=no"]
        assert_no_fault(options, LIST, ["explain", "g"])


LISTED = {"Unit": "cpu_core", "Topic": "t", "EventName": "a.b", "ScaleUnit": "64Bytes"}
LISTED["Encoding"] = "cpu_core/event=0x5,period=9,umask=1/"
PERFS_LIST = json.dumps(
    [LISTED, METRIC | {"Unit": "cpu_core", "MetricExpr": "a.b / cpu_core@c.d@"}]
)
#: What perf prints, by an argument that tells the commands apart.
PERF_SAYS = {
    "--version": "perf version 6.9.1\n",
    "-j": PERFS_LIST,
    "--details": "core:\n  c.d\n       cpu_core/event=0x6,period=0x186a3,umask=0x2/\n",
    "stat": "Using CPUID GenuineIntel-6-97-2\nmetric expr cycles / cpu_atom@event\\=1@ for m\n",
}


@fuzz(
    st.one_of(st.tuples(st.just(word), damaged(text)) for word, text in PERF_SAYS.items())
    | st.tuples(st.just("-j"), with_a_wrong_value([PERFS_LIST])),
    cases=15,
)
def test_what_perf_prints(damage):
    answers = PERF_SAYS | dict([damage])

    def run(machine, *command, **_):
        (text,) = (answers[word] for word in command if word in answers)
        return os.fsencode(text).decode(errors="replace")

    with tempfile.TemporaryDirectory() as root:
        variables = {"PERF_CPUID": Cpu(Path(root), "alderlake").cpuid, "XDG_CACHE_HOME": root}
        options = ["--root", root, "--set", f"kernel_pe.perf={sys.executable}"]
        with mock.patch.dict(os.environ, variables), mock.patch.object(perf_list, "_run", run):
            # The second reads what the first has cached.
            assert_no_fault(options, LIST, ["explain", "g", "c.d"])
