"""The vendors' event names, with libpfm4 forced to a CPU model that this machine need not be."""

import ctypes
import json
import subprocess
import sys

import pytest

from pmuctl_kernel_pe import _libpfm
from pmuctl_kernel_pe._syscalls import IS_X86
from support.cli import json_lines, pmuctl


@pytest.fixture
def forced(tree):
    try:
        ctypes.CDLL("libpfm.so.4")
    except OSError:
        pytest.skip("needs libpfm4")
    if not IS_X86:
        pytest.skip("libpfm4 has the x86 tables only on x86")
    tree.add("cpu", 4)
    return lambda model, command, *arguments: pmuctl(
        command, "--root", tree.root, *arguments, env={"LIBPFM_FORCE_PMU": model}
    )


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (
            "skx",
            {
                "l2_rqsts.miss": 0x3F24,
                "L2_RQSTS.MISS:u": 0x3F24,
                "cpu/l2_rqsts.miss,cmask=2/": 0x2003F24,
                "skx::l2_rqsts:miss": 0x3F24,
                "l2_rqsts:miss": 0x3F24,
                "uops_issued.stall_cycles": 0x180010E,
                "inst_retired.any": 0xC0,
                "cpu_clk_unhalted.thread": 0x3C,
                "cpu_clk_unhalted.ref_tsc": 0x300,
            },
        ),
        (
            "amd64_fam19h_zen3",
            {
                "retired_instructions": 0xC0,
                "ex_ret_instr": 0xC0,
                "ex_ret_ops": 0xC1,
                "ex_ret_brn": 0xC2,
                "ex_ret_brn_misp": 0xC3,
                "ex_ret_brn_tkn": 0xC4,
                "ex_ret_brn_tkn_misp": 0xC5,
                "ex_ret_brn_far": 0xC6,
                "ex_ret_near_ret": 0xC8,
                "ex_ret_near_ret_mispred": 0xC9,
                "ex_ret_brn_ind_misp": 0xCA,
                "ex_ret_cond": 0xD1,
                "ex_div_busy": 0xD3,
                "ex_div_count": 0xD4,
                "ls_not_halted_cyc": 0x76,
            },
        ),
    ],
)
def test_names_give_the_vendors_codes(forced, model, expected):
    done = forced(model, "explain", "-j", *expected)
    records = json_lines(done.stdout)
    assert {record["name"]: record["config"] for record in records} == expected, done.stderr
    assert {(record["pmu"], record["type"]) for record in records} == {("cpu", 4)}


def test_a_name_that_means_a_generic_event_is_not_listed(forced):
    names = forced("skx", "list", "--raw-dump", "itlb").stdout.split()
    assert "itlb.itlb_flush" in names and "itlb" not in names


def test_an_offcore_event_has_its_second_register(forced):
    done = forced("skx", "explain", "-j", "offcore_response_0.dmnd_data_rd.any_response")
    assert [(r["config"], r["config1"]) for r in json_lines(done.stdout)] == [(0x1B7, 0x10001)]


def test_they_are_listed_and_match_globs(forced):
    listed = json.loads(forced("amd64_fam19h_zen3", "list", "-j", "ex_ret_instr").stdout)
    assert [(e["EventName"], e["Encoding"]) for e in listed] == [
        ("retired_instructions", "cpu/config=0xc0/")
    ]
    names = [r["name"] for r in json_lines(forced("skx", "explain", "-j", "l2_rqsts.*hit").stdout)]
    assert "l2_rqsts.rfo_hit" in names and all(name.endswith("hit") for name in names)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "l2_rqsts.mis",
            "has no unit mask 'mis' (column 10 of 'l2_rqsts.mis'); use one such as l2",
        ),
        ("mem_load_retired", "needs a unit mask"),
        ("l2_rqsts.miss:z", "unknown modifier 'z'"),
        ("l2_rqsts:u:miss", "put it last"),
        ("ex_ret_instr", "unknown event"),
    ],
)
def test_mistakes(forced, text, words):
    done = forced("skx", "explain", text)
    assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(
    ("text", "loaded"), [("cycles,cpu/inv/,r1a", False), ("l2_rqsts.miss", True)]
)
def test_the_library_is_loaded_only_when_needed(forced, tree, text, loaded):
    script = """if True:
        import sys
        from pmuctl._cli.main import main
        main(["explain", "--root", *sys.argv[1:]])
        print(open("/proc/self/maps").read())
    """
    maps = subprocess.check_output([sys.executable, "-c", script, tree.root, text], text=True)
    assert ("libpfm.so" in maps) == loaded


def test_without_the_library_the_names_are_unknown(tree, monkeypatch):
    monkeypatch.setattr(_libpfm, "load", lambda: None)
    tree.add("cpu", 4)
    assert "unknown event 'l2_rqsts.miss'" in str(tree.error("l2_rqsts.miss"))
