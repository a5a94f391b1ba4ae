"""Counters, gauges and histograms from the command."""

import json
import math
import os
import random

import pytest

from support.cli import json_lines, pmuctl


def send(*lines):
    return "".join(f"printf '%s\\n' '{line}' >$PMUCTL_APP; " for line in lines)


def test_statsd_lines(stat):
    done = stat(
        sh=send("n:2|c", "n:3|c|#a:b", "n:1|c|#a|@0.1", "half:0.5|c", "Q:7|g", "Q:-2|g", "t:1.9|ms")
        + f"printf 'big:{2**62 + 1}|c\\r\\n\\nbig:2|c' >$PMUCTL_APP"
    )
    shown = {name: value for (_, name), value in done.values.items() if name != "app_big"}
    assert shown == {"app_n": 15, "app_half": 0.5, "app_Q": 5, "app_t": 1}
    assert done.rows[None, "app_big"]["counter-value"] == f"{2**62 + 3}.000000"
    assert [done.rows[None, "app_Q"][key] for key in ("min", "max")] == [5, 7]
    assert done.rows[None, "app_t"]["histogram"]["mean"] == 1.9
    assert (done.returncode, done.stderr) == (0, "")


def test_only_the_named_figures_and_the_environment(stat):
    done = stat("-e", "app_a", sh=send("a:1|c", "b:1|c") + "stat -c '%F %a' $PMUCTL_APP; env")
    assert done.values == {(None, "app_a"): 1}
    assert done.stdout.startswith("fifo 600\n")
    fifo = done.stdout.partition("PMUCTL_APP=")[2].split()[0]
    assert not os.path.exists(os.path.dirname(fifo))
    assert "PMUCTL_APP" not in stat("--from-output", "a=(1)", sh="env", app=False).stdout


def test_quantiles_are_within_a_percent(stat, tmp_path):
    generator = random.Random(1)
    values = sorted(round(generator.lognormvariate(0, 2), 6) for _ in range(20_000))
    (tmp_path / "lines").write_text("".join(f"t:{value}|ms\n" for value in values))
    metrics = "a=p50(app_t),b=p99(app_t),c=quantile(app_t, 0.999),d=mean(app_t),e=count(app_t)"
    done = stat("-I", 10, "--summary", "-M", metrics, sh=f"cat {tmp_path}/lines >$PMUCTL_APP")
    for name, share in ("a", 0.5), ("b", 0.99), ("c", 0.999):
        exact = values[math.ceil(share * len(values)) - 1]
        assert done.values[None, name] == pytest.approx(exact, rel=0.008)
    assert done.values[None, "d"] == pytest.approx(sum(values) / len(values))
    assert done.values[None, "e"] == 20_000


@pytest.mark.parametrize(
    "line",
    [
        "n:x|c",
        "n:-1|c",
        "n:nan|c",
        "n:1|g",
        "n:1|s",
        "n=1",
        "n:1e999|c",
        "n:1|c|@0",
        "n:1" + "0" * 5000,
    ],
    ids=lambda line: line[:10],
)
def test_a_malformed_line_is_reported_once_and_fails_its_gate(stat, line):
    lines = send("n:1|c", line, "\x1b[2J", "a b:1|c", "x" * 101 + ":1|c", "ok:1|c")
    done = stat("--assert", "app_n == 1", "--assert", "app_ok == 1", sh=lines)
    assert done.stderr.count("malformed") == 1 and "left out 4 malformed lines" in done.stderr
    assert done.values == {(None, "app_n"): 1, (None, "app_ok"): 1}
    assert (done.returncode, done.stderr.count("failed")) == (3, 1)
    assert done.rows[None, "app_n"]["state"] == "partial"


def test_names_are_limited(stat):
    done = stat("--assert", "app_n1500 > 0", sh="seq -f n%g:1\\|c 1500 >$PMUCTL_APP")
    assert sum(value is not None for value in done.values.values()) == 1000
    assert "left out 500 values" in done.stderr and done.returncode == 3


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ("app_q < 50", 3),  # between two readings
        ("app_q <= 50 & app_q >= 1", 0),
        ("app_q > 1", 3),
        ("app_q != 7", 3),
        ("app_q != 51", 0),
        ("app_q * app_n <= 100", 0),
        ("app_q * app_n < 100", 3),
        ("app_typo == 0", 3),
        ("app_zero == 0", 0),
        ("app_t < 100", 3),  # which would be its count
        ("p99(app_t) <= 5", 0),
        ("p99(app_t) < 5", 3),
        ("p99(app_n) < 5", 3),
        ("max_over_time(app_q) == 50 & min_over_time(app_q) == 1", 0),
    ],
)
def test_gates(stat, rule, status):
    lines = "sleep .05; " + send("q:1|g", "q:7|g", "q:50|g", "q:2|g", "n:2|c", "zero:0|c", "t:5|ms")
    assert stat("-I", 20, "--assert", rule, sh=lines).returncode == status


def test_an_earlier_reading_counts_against_a_gauge_that_joins_later(stat):
    script = "echo 90000 >$BOX/heat; sleep .5; echo 1 >$BOX/heat; sleep .2; " + send("q:1|g")
    done = stat("-I", 20, "--assert", "box_a@heat@ < 80 & app_q < 5", sh=script)
    assert done.returncode == 3 and "= 90" in done.stderr


def test_a_figure_that_some_runs_did_not_send_is_partial(stat, tmp_path):
    script = f"echo >>{tmp_path}/runs; [ $(wc -l <{tmp_path}/runs) = 2 ] || exit 0; "
    script += send("e:6|c", "g:4|g")
    done = stat("-r", 3, "--record", tmp_path / "r", sh=script)
    assert done.values == {(None, "app_e"): 2, (None, "app_g"): 4}
    assert done.rows[None, "app_e"]["state"] == "partial"
    assert "1 of 3 runs" in done.rows[None, "app_g"]["reason"]
    assert json_lines(pmuctl("report", "-j", tmp_path / "r").stdout) == done.lines


def test_what_is_sent_while_counting_is_off_is_left_out(stat, tmp_path):
    for name in "control", "ack":
        os.mkfifo(tmp_path / name)
    order = f"echo %s >{tmp_path}/control; read x <{tmp_path}/ack; "
    script = send("n:100|c") + order % "enable" + send("n:1|c", "m:2|c") + order % "disable"
    control = f"fifo:{tmp_path}/control,{tmp_path}/ack"
    done = stat("-D", -1, "--control", control, sh=script + send("n:100|c"))
    assert done.values == {(None, "app_n"): 1, (None, "app_m"): 2}


def test_diff_limits_a_peak_and_refuses_a_histograms_count(stat, tmp_path):
    for name, peak in ("a", 5), ("b", 50):
        stat("--record", tmp_path / name, sh=send(f"q:{peak}|g", "q:1|g", f"t:{peak}|ms"))
    for limit, said in ("app_q", "peak"), ("app_t", "histogram"), ("tail", "rose"):
        limits = "-M", "tail=p99(app_t)", "--max-increase", f"{limit}=10%"
        done = pmuctl("diff", tmp_path / "a", tmp_path / "b", *limits)
        assert done.returncode == 3 and said in done.stderr


def test_the_recording_hides_from_older_readers_what_they_would_misread(stat, tmp_path):
    stat("-e", "written,app_*", "-M", "x=p99(app_t),y=app_q", "--record", tmp_path / "r",
         sh=send("q:1|g", "t:0.5|ms", "f:0.5|c"))  # fmt: skip
    header, run, *rest = map(json.loads, (tmp_path / "r").read_text().splitlines())
    (tick,) = (record for record in rest if record["type"] == "tick")
    assert header["version"] == 1
    assert len(run["rows"]) == 4 and tick["raw"] == [0, 0, None, None]
    assert [metric.get("missing", {}).get("code") for metric in run["metrics"]] == ["newer", None]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["-e", "app_x", "--", "true"], "add --app"),
        (["--app"], "needs a command"),
        (["--app", "-e", "app_" + "x" * 101, "--", "true"], "up to 100"),
        (["--from-output", "x", "--", "true"], "NAME=REGEX"),
        (["--from-output", "x=(", "--", "true"], "no regular expression"),
        (["--from-output", r"x=\d", "--", "true"], "no group"),
        (["--from-output", "x=([[:digit:]]+)", "--", "true"], "has [:digit:], which"),
        (["--app", "-M", "x=avg_over_time(app_x)", "--", "true"], "-I"),
    ],
)
def test_mistakes(options, said):
    done = pmuctl("stat", *options)
    assert done.returncode == 2 and said in done.stderr
