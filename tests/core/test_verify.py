"""`doctor --verify` with a stranger's checks."""

import os

import pytest

from pmuctl._kit import verify
from pmuctl._kit.scratch import ScratchFile
from support.cli import json_lines

PLUGIN = """
import os, time
from pmuctl import Check, Comparison, Event, Missing, NotCountedError, Pmu, Session, hookimpl

discover = hookimpl(lambda: [Pmu("meter_zx81abc", labels={"serial": "ZX81ABC", "model": "M"})])
list_events = hookimpl(lambda: [Event("level", kind="gauge")])
read = hookimpl(lambda: [7])

def level(trial):
    with Session("level", catalog=trial.catalog) as session:
        return session.read()["level"].require()

def refuse():
    raise NotCountedError(f"ZX81ABC on {os.uname().nodename} is shy", "ask nicely")

def spin(trial):
    while True:
        level(trial)

def list_checks(trial):
    yield Check("level against seven", lambda: Comparison(level(trial), 7), pmu=trial.pmus[0])
"""


@pytest.fixture
def doctor(boxes, tmp_path):
    def run(*checks, options=()):
        lines = (f"    yield Check('c{at}', lambda: {code})\n" for at, code in enumerate(checks))
        (tmp_path / "meter.py").write_text(PLUGIN + "".join(lines))
        return boxes.run("doctor", "--verify", "--plugin-file", tmp_path / "meter.py", *options)

    return run


def test_agreement_passes_and_a_plugin_without_checks_says_so(doctor):
    done = doctor()
    assert done.returncode == 0
    assert "agrees       meter_zx81abc: level against seven" in done.stdout
    assert "cannot tell  the plugin has no check" in done.stdout


def test_a_disagreement_shows_both_numbers_and_fails(doctor):
    done = doctor("Comparison(1234, 1000, 'B', allowed=(900, 1100))")
    assert done.returncode == 1
    assert "measured 1,234 B, expected 1,000 B (allowed: 900 to 1,100)" in done.stdout


def test_no_evidence_does_not_pass(boxes):
    assert boxes.run("doctor", "--verify").returncode == 1


def test_a_faulty_check_costs_only_its_own_verdict(doctor):
    faults = "1 / 0", "None", "Comparison(float('nan'), 1)", "Comparison('a', 1)", "exit(3)"
    done = doctor(*faults, "trial.write()", "print('hi') or Missing('no')", options=["-j"])
    rows = [row for row in json_lines(done.stdout)[1:] if row["plugin"] == "meter"]
    assert [row["verdict"] for row in rows] == ["agrees"] + ["cannot tell"] * 7
    assert "ZeroDivisionError" in rows[1]["reason"] and "needs a folder" in rows[6]["reason"]
    assert "Traceback" not in done.stderr and "hi\n" not in done.stdout


@pytest.mark.parametrize("hang", ["time.sleep(999)", "spin(trial)"])
def test_a_check_that_hangs_is_cut_short(tmp_path, monkeypatch, hang):
    import pmuctl

    monkeypatch.setattr(verify, "_LONGEST", 1)
    more = f"    yield Check('a', lambda: {hang})\n    yield Check('b', lambda: Comparison(1, 1))\n"
    (tmp_path / "meter.py").write_text(PLUGIN + more)
    with pmuctl.Catalog(plugins={}, plugin_files=[tmp_path / "meter.py"]) as catalog:
        verdicts = list(verify.verify(catalog, None))
    assert [each.result for each in verdicts] == ["agrees", "cannot tell", "agrees"]
    assert "did not return" in verdicts[1].why.reason


def test_the_report_has_no_serial_and_no_host_name(doctor):
    machine, *rows = json_lines(doctor("refuse()", options=["-j"]).stdout)
    assert machine["kernel"] == os.uname().release
    first, second = (row for row in rows if row["plugin"] == "meter")
    assert (first["measured"], first["expected"], first["labels"]) == (7, 7, {"model": "M"})
    assert first["pmu"] == "meter_SERIAL3" and second["reason"] == "SERIAL3 on HOST is shy"


def test_the_scratch_file_is_one_and_never_has_a_name(tmp_path):
    scratch, before = ScratchFile(str(tmp_path)), len(os.listdir("/proc/self/fd"))
    assert scratch.write() >= 4 << 20 and scratch.write() >= 4 << 20
    assert os.listdir(tmp_path) == [] and len(os.listdir("/proc/self/fd")) == before + 1
    scratch.close()
