"""Hardware counters, on the arm64 guest's emulated PMU."""

import json
import re

import pytest

from support.cli import counts, json_lines
from support.recipes import recipe

LOOPS = 100_000_000
INSTRUCTIONS = 2 * LOOPS
PROGRAM = f"""
    .global _start
_start:
    ldr x0, ={LOOPS}
1:  subs x0, x0, 1
    b.ne 1b
    mov x8, 93
    svc 0
"""


@pytest.fixture(scope="module")
def guest_with_loop(arm64_guest):
    (arm64_guest.out / "loop.s").write_text(PROGRAM)
    arm64_guest.run("cd /tmp && as /out/loop.s -o loop.o && ld -static loop.o -o loop")
    return arm64_guest


def test_instructions_are_within_a_thousandth_of_perfs(guest_with_loop):
    theirs = counts(guest_with_loop.run("perf stat -j -e instructions:u /tmp/loop").stderr)
    names = ["instructions:u", "inst_retired:u", "r8:u", "arm_n1::INST_RETIRED:u"]
    ours = counts(guest_with_loop.run(f"pmuctl stat -j -e {','.join(names)} /tmp/loop").stderr)
    assert theirs["instructions:u"] == pytest.approx(INSTRUCTIONS, rel=0.001)
    assert ours == pytest.approx(dict.fromkeys(names, theirs["instructions:u"]), rel=0.001)


def test_more_events_than_counters_are_scaled(guest_with_loop):
    events = ",".join(["instructions:u"] * 10)
    done = guest_with_loop.run(f"pmuctl stat -j -e '{events},{{{events}}}:W' /tmp/loop")
    rows = json_lines(done.stderr)
    assert len(rows) == 20
    for row in rows:
        assert row["pcnt-running"] < 50
        assert float(row["counter-value"]) == pytest.approx(INSTRUCTIONS, rel=0.1)


def test_a_group_too_big_and_an_event_that_is_lacking_are_explained(guest_with_loop):
    events = ",".join(["instructions:u"] * 9)
    done = guest_with_loop.run(f"pmuctl stat -j -e '{{{events}}},node-loads' /tmp/loop")
    first, *_, last, lacking = json_lines(done.stderr)
    assert float(first["counter-value"]) == pytest.approx(INSTRUCTIONS, rel=0.001)
    assert "split the group" in last["reason"]
    assert lacking["reason"] == "this CPU has no counter for it"


def test_the_default_figures_and_the_overview(guest_with_loop):
    done = guest_with_loop.run("pmuctl stat -j -M Default,overview /tmp/loop")
    shown = counts(done.stderr)
    figures = {row.get("metric-unit"): row.get("metric-value") for row in json_lines(done.stderr)}
    # The emulator takes 2 ns for an instruction, and has a 1 GHz clock.
    assert float(figures["instructions  insn_per_cycle"]) == pytest.approx(0.5, rel=0.01)
    assert float(figures["GHz  cycles_frequency"]) == pytest.approx(1, rel=0.05)
    assert INSTRUCTIONS < shown["instruction_count"] < 1.1 * INSTRUCTIONS


def test_the_list_has_vendor_names_and_the_pmus_flags(arm64_guest):
    for option, topic in ("", "exception"), ("--set kernel_pe.perf=no", "arm_n1 (libpfm4)"):
        listed = json.loads(arm64_guest.run(f"pmuctl list -j --unit 'armv8*' {option}").stdout)
        topics = {event["EventName"]: event.get("Topic") for event in listed}
        assert topics["exc_taken"] == topic  # perf's table comes before libpfm4
        assert "node-loads" not in topics and topics["instructions"] == "hardware"
    (pmu,) = json_lines(arm64_guest.run("pmuctl list --pmus -j armv8").stdout)
    flags = [pmu["capabilities"][f] for f in ("NO_INTERRUPT", "NO_EXCLUDE", "EXTENDED_HW_TYPE")]
    assert flags == ["no", "no", "yes"]


def test_the_pmus_own_event_stands_in_where_there_is_no_extended_type(guest_with_loop):
    # This kernel has it, but not for a PMU that does not exist.
    (guest_with_loop.out / "old.py").write_text(
        "from pmuctl._cli.main import main\n"
        "from pmuctl_kernel_pe._pmus import Source\n"
        "Source.is_hybrid = property(lambda source: source.is_core)\n"
        "Source.extension = 999 << 32\n"
        "main(['stat', '-j', '-e', 'instructions:u', '/tmp/loop'])\n"
    )
    (row,) = json_lines(guest_with_loop.run("python /out/old.py").stderr)
    assert float(row["counter-value"]) == pytest.approx(INSTRUCTIONS, rel=0.001)


def test_the_recipe_that_gates_on_instructions(arm64_guest):
    for name, loops in ("old", 1_000_000), ("new", 1_030_000):
        (arm64_guest.out / f"{name}.s").write_text(PROGRAM.replace(str(LOOPS), str(loops)))
        arm64_guest.run(f"cd /tmp && as /out/{name}.s -o o.o && ld -static o.o -o {name}")
    gate = recipe("compare.md", "Gate a pull request on instructions")
    done = arm64_guest.run(f"cd /tmp; {gate}echo $?; cat comment.md")
    assert done.stdout.startswith("3\n") and re.search(r"`branch` \|.* \+3\.0%", done.stdout)
    assert "holds" in arm64_guest.run(f"cd /tmp; cp old new; {gate}cat comment.md").stdout
