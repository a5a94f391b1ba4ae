"""Marks, and the totals of phases in each format and in recordings."""

import csv
import shlex

import pytest

from support.cli import PMUCTL, json_lines, pmuctl

MARK = shlex.join([*PMUCTL, "mark"])
#: Box a's `written` gains 1, 20, 300 and 4,000 kB, and its heat peaks in the warm-up.
WORK = """
import os, pathlib, time, pmuctl
box, written = pathlib.Path(os.environ["BOX"]), 100
def put(name, value):
    (box / "new").write_text(str(value))
    (box / "new").rename(box / name)
for phase, gain, heat in (None, 1, 40), ("warm", 20, 90), ("steady", 300, 50), ("warm", 4000, 40):
    phase and pmuctl.mark(phase)
    put("written", written := written + gain), put("heat", heat * 1000)
    pmuctl.count("rows", gain * 2)
    time.sleep(PAUSE)
"""
ROW = "box_a/written/"
OPTIONS = "-e", ROW, "-M", "each=box_a@written@/app_rows"


def work(pause=0):
    return WORK.replace("PAUSE", str(pause))


def test_phases_of_one_name_add_up(stat):
    done = stat(*OPTIONS, py=work())
    wanted = {"warm": 4020, "steady": 300, None: 4321}
    assert {phase: done.values[phase, ROW] / 1000 for phase in wanted} == wanted
    assert {phase: done.values[phase, "app_rows"] / 2 for phase in wanted} == wanted
    assert {done.values[phase, "each"] for phase in wanted} == {500}
    assert not any("state" in row for row in done.lines)
    assert [row.get("phase") for row in done.lines[::3]] == list(wanted)


@pytest.mark.parametrize("interval", [(), ("-I", 10, "--summary")])
@pytest.mark.parametrize("form", [(), ("-x,",), ("--metric-only", "-j"), ("--metric-only", "-x,")])
def test_a_recording_prints_as_its_run_did(stat, tmp_path, interval, form):
    options = "--app", *OPTIONS, *interval, *form, "--record", tmp_path / "r", "-o", tmp_path / "o"
    stat.boxes.run("stat", *options, "--", PMUCTL[0], "-c", work(0.02), env=stat.env)
    shown = pmuctl("report", *form, tmp_path / "r").stdout
    assert (tmp_path / "o").read_text().endswith(shown) and "steady" in shown
    if "-x," in form:
        rows = list(csv.reader(shown.splitlines()))
        assert len({len(row) for row in rows}) == 1
        assert [row[-1 - ("--metric-only" in form)] for row in rows].count("steady") >= 1


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("steady: box_a@written@ == 300e3", None),
        ("steady: box_a@heat@ < 80", None),
        ("warm: box_a@heat@ < 80", "= 90"),
        ("box_a@heat@ < 80", "= 90"),
        ("warm: box_a@written@ == 300e3", "4020000"),
        ("stady: app_rows > 0", "no phase 'stady'; there are warm, steady"),
    ],
)
def test_a_gate_on_one_phase(stat, tmp_path, rule, said):
    live = stat("--assert", rule, "-e", f"{ROW},box_a/heat/", "--record", tmp_path / "r", py=work())
    for done in live, pmuctl("report", tmp_path / "r", "--assert", rule):
        assert done.returncode == (3 if said else 0)
        assert (said or "") in done.stderr


def test_report_of_one_phase(stat, tmp_path):
    stat(*OPTIONS, "--assert", "app_rows > 8000", "--record", tmp_path / "r", py=work())
    done = pmuctl(
        "report", tmp_path / "r", "-j", "--phase", "steady", "--assert", "app_rows == 600"
    )
    note = "recorded assertions are not judged on a part of the run: 'app_rows > 8000'"
    assert (done.returncode, done.stderr) == (0, f"pmuctl: {note}; give --assert\n")
    assert stat.totals(json_lines(done.stdout))[1] == {
        ("steady", ROW): 300e3,
        ("steady", "app_rows"): 600,
        ("steady", "box_a/each/"): 500,
        ("steady", "each"): 500,
    }
    done = pmuctl("report", tmp_path / "r", "--phase", "idle")
    assert done.returncode == 2 and "warm, steady" in done.stderr
    assert pmuctl("report", tmp_path / "r", "--html", tmp_path / "page").returncode == 0
    assert "<th>steady<small>" in (tmp_path / "page").read_text()


def test_a_shells_marks_and_odd_names(stat):
    name = '<b>=1: a,"b\x1b'
    script = f"{MARK} a; echo 101 >$BOX/written; {MARK} {shlex.quote(name)}; echo 103 >$BOX/written"
    done = stat("-e", ROW, "--assert", f"{name}: box_a@written@ == 2000", sh=script)
    assert (done.returncode, done.values["a", ROW], done.values[name, ROW]) == (0, 1000, 2000)
    for form in (), ("-x,",):
        shown = stat.boxes.run("stat", "--app", "-e", ROW, *form, "sh", "-c", script, env=stat.env)
        assert "\x1b" not in shown.stderr and "b\\x1b" in shown.stderr
    assert pmuctl("mark", "unheard").returncode == 0


def test_a_mark_that_does_not_wait_is_exact_only_for_its_own_figures(stat):
    lines = "".join(f"phase {'ab'[n % 2]}\\nn:{n}|c\\n" for n in range(400))
    done = stat("-e", f"{ROW},app_n", "--assert", "a: box_a@written@ == 0", "--assert",
                "a: app_n == 39800", sh=f"printf '{lines}' >$PMUCTL_APP")  # fmt: skip
    assert (done.values["a", "app_n"], done.values["b", "app_n"]) == (39_800, 40_000)
    assert done.returncode == 3 and done.stderr.count("failed") == 1
    assert "went on before" in done.rows["a", ROW]["reason"]


def test_a_malformed_mark_leaves_the_phases_partial(stat):
    done = stat(py="import pmuctl; pmuctl.mark('a'); pmuctl.mark('b' * 101); pmuctl.count('n')")
    assert done.rows["a", "app_n"]["state"] == "partial" and "state" not in done.rows[None, "app_n"]


def test_a_reading_missed_at_a_mark_spoils_both_phases_but_not_the_run(stat):
    steps = (
        "a",
        "echo fail >$BOX/written",
        "b",
        "echo 107 >$BOX/written",
        "c",
        "echo 109 >$BOX/written",
    )
    script = "; ".join(step if step[1:] else f"{MARK} {step}" for step in steps)
    done = stat("-e", ROW, sh=script)
    assert done.values["a", ROW] is None and done.rows["b", ROW]["state"] == "partial"
    assert (done.values["c", ROW], done.values[None, ROW]) == (2000, 9000)
    assert not {"state"} & {*done.rows["c", ROW], *done.rows[None, ROW]}


def test_a_phase_that_some_runs_lack(stat, tmp_path):
    script = (
        f"[ -e {tmp_path}/once ] || {MARK} first; touch {tmp_path}/once; echo 'n:4|c' >$PMUCTL_APP"
    )
    done = stat("-r", 2, "--assert", "first: app_n == 4", sh=script)
    assert done.returncode == 3 and "1 of 2 runs" in done.rows["first", "app_n"]["reason"]


def test_phases_are_limited(stat):
    done = stat(sh="seq -f 'phase %g\nn:1|c' 1010 >$PMUCTL_APP")
    assert len(done.values) == 1001 and done.values[None, "app_n"] == 1010
    assert done.stderr.count("first 1000 phases") == 1


def test_a_mark_that_gave_up_waiting_leaves_its_phases_partial(stat):
    script = """
    import os, signal, pmuctl
    pmuctl.mark("a"), os.kill(os.getppid(), signal.SIGSTOP), pmuctl.mark("b")
    os.kill(os.getppid(), signal.SIGCONT)
    """
    done = stat("-e", ROW, "--read-timeout", 0.3, "--assert", "a: box_a@written@ == 0", py=script)
    assert done.returncode == 3 and "went on before" in done.stderr


def test_a_mark_while_the_command_shuts_down(stat):
    script = """
    import os, signal, time, pmuctl
    def leave(*_):
        pmuctl.mark("shutdown"), pmuctl.count("errors", 3), os._exit(0)
    signal.signal(signal.SIGTERM, leave)
    pmuctl.count("errors", 0), pmuctl.mark("run"), os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(60)
    """
    done = stat(py=script)
    assert [done.values[phase, "app_errors"] for phase in ("run", "shutdown", None)] == [0, 3, 3]


def test_a_gauge_that_is_held_into_a_phase(stat):
    script = f"echo 'q:100|g' >$PMUCTL_APP; {MARK} a; sleep .3; echo 'q:1|g' >$PMUCTL_APP"
    assert stat("--assert", "a: app_q < 20", sh=script).returncode == 3
    script = r"printf 'q:100|g\nphase a\nq:1|g\n' >$PMUCTL_APP"
    assert stat("--assert", "a: app_q < 20", sh=script).returncode == 0


def test_a_tick_missed_within_a_phase_is_made_up_for(stat):
    script = f"{MARK} a; echo fail >$BOX/written; sleep 1.5; echo 107 >$BOX/written"
    done = stat("-I", 1000, "--summary", "--assert", "a: box_a@written@ == 7000", sh=script)
    assert done.returncode == 0 and any("busy" in (row["reason"] or "") for row in done.lines)


def test_a_recording_that_has_lost_a_mark_passes_no_gate(stat, tmp_path):
    stat(*OPTIONS, "--record", tmp_path / "r", py=work())
    lines = (tmp_path / "r").read_text().splitlines(keepends=True)
    (tmp_path / "r").write_text("".join(line for line in lines if '"phase":"steady"' not in line))
    done = pmuctl("report", tmp_path / "r", "--assert", "warm: app_rows > 0")
    assert done.returncode == 3 and "incomplete" in done.stderr
