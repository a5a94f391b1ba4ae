"""What measured programs and servers give."""

import contextlib
import json
import os
import re
from unittest import mock

import pytest
from hypothesis import strategies as st

import pmuctl
import pmuctl_prom
from fuzz.damage import NUMBERS, assert_sound, damaged, fuzz, with_a_wrong_value
from pmuctl.testing import FakePmu
from pmuctl_app._figures import Figures
from pmuctl_app._patterns import parse_patterns
from pmuctl_app._tally import LONGEST_PRINTED, Lines, Tally
from pmuctl_fio import _events as fio_events
from pmuctl_fio._job_files import JobTraits
from pmuctl_fio._jobs import Jobs
from pmuctl_fio._output import Output
from pmuctl_fio._readings import Reader


def assert_sound_readings(events, *rounds):
    """As the core takes them."""
    fake = FakePmu(*events, "other")
    with fake.catalog() as catalog:
        for readings in rounds:
            for event, reading in zip(events, readings, strict=True):
                fake[event.name] = reading
            assert_sound(pmuctl.read("*", catalog=catalog))
        assert not catalog.problems


def assert_sound_tally(tally, printed):
    figures = Figures(printed)
    figures.begin_run()
    figures.apply(**json.loads(json.dumps(tally.take(), allow_nan=False)))
    tally.remarks()
    with contextlib.ExitStack() as cleanup:
        readings = figures.reader(list(figures.kinds), cleanup)()
    assert_sound_readings(list(map(figures.event, figures.kinds)), readings)


@fuzz(damaged("a:1|c\nb:-2.5|g|#x:y\nc:1.9e1|ms|@0.1\nphase p\nb:+1|g\nd:0|h\ngot 12\r\n"))
def test_a_programs_lines(text):
    tally = Tally({}, parse_patterns("n=got (.*)\nphase=phase(.*)"), str)
    for line in Lines(4096).feed(os.fsencode(text) + b"\n"):
        tally.sent(line), tally.printed(line)
    assert_sound_tally(tally, ["n"])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:bad character in group name")
@fuzz(
    damaged(
        "n=got (\\S+)\nphase=== (\\w+)?",
        "a.b=(?i)(?P<n>[-+\\d.e]{1,40}) ?(?:ms|s)\\b\nn=(?a)(?u)^(x)|(?<=t )(\\d*)(?(1)\\1)",
        r"n=([0-9]+|[^\w-]|\N{DIGIT ONE}|\U00000031)",
    ),
    damaged("== a\ngot 1\rgot 2.5e3 ms\r\n== \ngot -4\ngot 1,234\n7 s"),
)
def test_patterns_and_the_output_that_they_match(written, text):
    try:
        patterns = parse_patterns(written)
    except ValueError:
        return
    tally = Tally({}, patterns, str)
    for line in Lines(LONGEST_PRINTED, rb"\r\n|[\r\n]").feed(os.fsencode(text)[:200] + b"\n"):
        tally.printed(line)
    assert_sound_tally(tally, [pattern.name for pattern in patterns])


PAGE = """\
# HELP n_total Some \\n text
# TYPE n_total counter
n_total{s="a",t="\\"x\\\\"} 5 1700000000
n_total{s="b"} 1.5e3 # {id="1"} 1
n_created{s="b"} 17
# TYPE g gauge
g -2.5
# TYPE h histogram
h_bucket{le="0.1"} 1
h_bucket{le="1"} 3
h_bucket{le="+Inf"} 4
h_sum 2.5
h_count 4
# TYPE q summary
q{quantile="0.5"} NaN
process_start_time_seconds 9
"""


@st.composite
def with_wrong_numbers(draw, text):
    """Most other damage leaves nothing to read, or misses the numbers."""
    parts = re.split(r'(?<=[ "])(-?\d[\d.e]*)', text)
    for _ in range(draw(st.integers(1, 3))):
        parts[2 * draw(st.integers(0, len(parts) // 2 - 1)) + 1] = draw(
            st.sampled_from(
                [*NUMBERS, "9" * 69, "9" * 400, "-Inf", "inf", "1e308", "5e-324", "0.5"]
            )
        )
    return "".join(parts)


def whole_or_damaged(text):
    return st.just(text) | damaged(text) | with_wrong_numbers(text)


#: The buckets grow from page to page, or there would be no quantile.
PAGES = [re.sub(r"(le=.*) (\d)", rf"\1 \g<2>{'0' * later}", PAGE) for later in range(3)]


@fuzz(st.tuples(*map(whole_or_damaged, PAGES)))
def test_prometheus_text(pages):
    pages = [os.fsencode(page).decode(errors="replace") for page in pages]
    settings = {"prom.url": "http://unused.invalid/"}
    metrics = ["a=p50(prom_h)", "b=mean(prom_h)"]
    with (
        mock.patch("pmuctl_prom._fetch.fetch", return_value=pages[0]) as fetch,
        pmuctl.Catalog(plugins={"prom": pmuctl_prom}, settings=settings) as catalog,
    ):
        with contextlib.suppress(pmuctl.PmuctlError):
            pmuctl.list_events(all=True, catalog=catalog)
        for events, used in (
            (["prom_*"], []),
            (["prom_n_total/s=b/", "prom_h_bucket/le=1/"], metrics),
        ):
            fetch.return_value = pages[0]
            with (
                contextlib.suppress(pmuctl.EventError, pmuctl.ExpressionError),
                pmuctl.Session(*events, metrics=used, catalog=catalog) as session,
            ):
                for fetch.return_value in pages[1:]:
                    assert_sound(session.read())
                assert_sound(session.total())
        assert not [str(each) for each in catalog.problems if "Prometheus text" not in str(each)]


#: Past the kernel's greatest, so that no process has it.
FIO = 1 << 23
LATENCY = {"mean": 55.5, "N": 3, "bins": {"30": 2, "22144": 1}}
DIRECTION = {"io_bytes": 4096, "total_ios": 3, "runtime": 1, "clat_ns": LATENCY, "lat_ns": {}}
JOB = {"jobname": "a", "groupid": 0, "job_runtime": 1, "write": DIRECTION}
JOB |= {"read": {"io_bytes": 0}, "trim": {"io_bytes": 0}}
REPORT = {"timestamp_ms": 17, "global options": {"bs": "4k"}, "jobs": [JOB]}
JOB_START = f"""\
fio: set debug option process
process  {FIO} pid=7: runstate CREATED -> INITIALIZED
process  {FIO} pid=7: runstate INITIALIZED -> RUNNING
a : Saving output of prerun in a.prerun.txt
sh -c exit 0 # PMUCTL_FIO_HOOK > a.prerun.txt 2>&1
"""
JOB_END = f"""\
process  {FIO} pid=7: runstate RUNNING -> FINISHING
process  {FIO} pid=7: runstate FINISHING -> EXITED
3;fio-3.39;a;0
"""


def as_fio_prints(text):
    return json.dumps(json.loads(text or "{}"), indent=2, separators=(",", " : ")) + "\n"


WHOLE_REPORT = as_fio_prints(json.dumps(REPORT))
WRONG_REPORTS = with_a_wrong_value([json.dumps(REPORT)]).map(as_fio_prints)


@fuzz(
    whole_or_damaged(JOB_START),
    whole_or_damaged(JOB_END),
    whole_or_damaged(WHOLE_REPORT) | WRONG_REPORTS,
    st.booleans(),
    st.sampled_from([7, 256, 1 << 16]),
)
def test_fios_output(start, end, report, is_probed, size):
    sent = []
    traits = JobTraits(reads_first=is_probed)
    with (
        mock.patch("pmuctl_fio._output.write"),
        mock.patch("pmuctl_fio._jobs.request_report", return_value=True),
    ):
        jobs = Jobs(traits, mock.Mock(), lambda **fields: sent.append(json.dumps(fields)))
        output = Output(jobs, {"normal", "terse", "json"}, -1, has_eta_lines=False)
        for text in start, report, report, end, report, "a: (groupid=0, jobs=1): err= 0\n":
            data = os.fsencode(text)
            for at in range(0, len(data), size):
                output.feed(FIO, data[at : at + size])
            jobs.step()
        jobs.take_end(is_final=output.finish())
    events = list(fio_events.events())
    for message in map(json.loads, sent):
        if totals := message.get("ended") or message.get("final"):
            readings = Reader([event.state for event in events], totals.copy)()
            if not isinstance(readings, pmuctl.Missing):
                assert_sound_readings(events, readings)
