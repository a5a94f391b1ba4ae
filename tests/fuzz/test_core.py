"""The core's parsers: events, expressions, metrics files and recordings."""

import contextlib
import math
import os
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st

import pmuctl
from fuzz.damage import assert_sound, damaged, fuzz, machine, with_a_wrong_value
from pmuctl._cli.main import main
from pmuctl._metrics.file import load_metrics
from pmuctl.testing import FakePmu
from support.data import CASES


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


RECORDINGS = [(CASES / f"recording-v1{end}.jsonl").read_text() for end in ("", "-phases")]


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
