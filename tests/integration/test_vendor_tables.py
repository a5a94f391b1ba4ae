"""Vendor events, metrics and top-down against the lab's perf, with the same made-up counts."""

import ctypes
import functools
import json
import re
import shutil

import pytest

from support.cli import pmuctl
from support.cpus import MODELS, Cpu
from support.oracle import Oracle

#: The metrics that do not give perf's value, and why. docs/vendor-events.md lists them too.
MIXES_KINDS = (
    r"lpm_(fpu_(assists|total_flopc)|ilp_inst_ret_\d|ldst_(prcnt_\w+|ret_\w+_[23])"
    r"|swpf_totals_insn_per_pf)"
)
PERF_PRINTS_ONE_KIND = "lpm_cs_instr|smi_cycles"
NO_TSC_RATE = "cpu_operating_frequency"
THE_REST = {
    "skylake": "",
    "sapphirerapids": NO_TSC_RATE,
    "alderlake": f"{MIXES_KINDS}|{PERF_PRINTS_ONE_KIND}",
    "zen4": "",
    "sierraforest": NO_TSC_RATE,
    "zen5": "",
}


@pytest.fixture(scope="module")
def oracle(perf, tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    @functools.cache
    def of(model):
        folder = tmp_path_factory.mktemp(model)
        return Oracle(perf, Cpu(folder, model), folder)

    return of


@pytest.mark.parametrize("model", THE_REST)
def test_every_core_event_is_encoded_as_by_perf(oracle, model):
    names = oracle(model).event_names("cpu")
    theirs = oracle(model).counts(names)
    assert len(theirs) == len(names) > 100
    assert oracle(model).our_counts(names) == theirs


@pytest.mark.parametrize("model", ["sapphirerapids", "zen4"])
def test_so_is_every_uncore_event(oracle, model):
    names = oracle(model).event_names(("uncore", "amd_"))
    theirs = oracle(model).counts(names)
    assert len(theirs) == len(names) > 100
    assert oracle(model).our_counts(names) == pytest.approx(theirs)


@pytest.mark.parametrize("model", THE_REST)
def test_perfs_metrics_give_perfs_values(oracle, model):
    names = oracle(model).metric_names()
    agreed, rest = oracle(model).compare(names)
    unexplained = {
        name: why
        for name, why in rest.items()
        if not re.fullmatch(THE_REST[model], name) and "perf refuses" not in why
    }
    assert not unexplained
    assert len(agreed) >= 0.95 * len(names) > 100


AMDS_NAMES = {
    "light_operations": "retiring_(from_)?fastpath",
    "heavy_operations": "retiring_(from_)?microcode",
    "branch_mispredicts": "bad_speculation_(from_)?mispredicts",
    "machine_clears": "bad_speculation_(from_)?pipeline_restarts",
    "fetch_latency": "frontend_bound_(by_)?latency",
    "fetch_bandwidth": "frontend_bound_(by_)?bandwidth",
    "memory_bound": "backend_bound_(by_)?memory",
    "core_bound": "backend_bound_(by_)?cpu",
}


def plausible(attr):
    """Counts that leave every share between 0 and 100%, where neither side has to cut one off."""
    sizes = {0x400: 400, 0x3C: 60, 0x76: 60, 0x7AA: 40, 0x2D6: 40, 0x10E: 40, 0x479: 40}
    sizes |= dict.fromkeys([0x8000, 0x8100, 0x8200, 0x8300, 0x1_0000_01A0, 0x40004A3], 90)
    sizes |= dict.fromkeys([0xC1, 0x8500, 0x8600, 0x74, 0x2A4, 0x156], 20)
    # Skymont has fixed counters for three events, and we take the ordinary ones.
    config = {0x500: 0x73, 0x600: 0x19C, 0x700: 0x2C2}.get(attr.config, attr.config)
    return (sizes.get(config, 3) * 1000 + config % 997) * 1000


@pytest.mark.parametrize("model", sorted(MODELS.keys() - {"skylake", "cascadelake", "zen3"}))
def test_our_top_down_shares_equal_those_from_perfs_formulas(oracle, model):
    ours = oracle(model).ours(["Topdown2"], 1, count=plausible)
    known = oracle(model).metric_names()
    assert len(ours) >= 10
    for share, counts in ours.items():
        name = share.removeprefix("topdown_")
        pattern = AMDS_NAMES.get(name, name) if "zen" in model else f"tma_i?{name}"
        theirs = oracle(model).ours([n for n in known if re.fullmatch(pattern, n)], 1, plausible)
        expected = {c.pmu: c.value for each in theirs.values() for c in each if c.value is not None}
        assert all(0 < count.value < 100 for count in counts), share
        assert {count.pmu: count.value for count in counts} == pytest.approx(expected), share


@pytest.fixture
def libpfm():
    try:
        ctypes.CDLL("libpfm.so.4")
    except OSError:
        pytest.skip("needs libpfm4")


@pytest.mark.parametrize(
    ("table", "cpuid"),
    [
        ("spr", "6-8F-8"),
        ("icx", "6-6A-6"),
        ("icl", "6-7E-5"),
        ("skl", "6-5E-3"),
        ("clx", "6-55-7"),
        ("bdw_ep", "6-4F-1"),
        ("ivb_ep", "6-3E-4"),
        ("glm", "6-5C-9"),
        ("skx", "6-55-4"),
        ("hsw", "6-3C-3"),
    ],
)
def test_libpfm4_gives_no_name_another_encoding_than_perf(libpfm, perf, tmp_path, table, cpuid):
    cpu = Cpu(tmp_path, "skylake")
    environment = cpu.environment | {"XDG_CACHE_HOME": tmp_path, "LIBPFM_FORCE_PMU": table}
    environment["PERF_CPUID"] = f"GenuineIntel-{cpuid}"

    def listed(program):
        done = pmuctl("list", "-j", "--all", "--unit", "cpu", "--set", program, env=environment)
        return {
            name: record["Encoding"]
            for record in json.loads(done.stdout)
            for name in (record["EventName"], *record.get("EventAlias", "").split(" OR "))
            if name and "DefinedBy" in record
        }

    theirs, ours = listed(f"kernel_pe.perf={perf}"), listed("kernel_pe.perf=no")
    common = ours.keys() & theirs.keys()
    assert len(common) > 70
    assert {name: ours[name] for name in common} == {name: theirs[name] for name in common}


@pytest.mark.parametrize("name", ["topdown.bad_spec_slots", "spr::UOPS_RETIRED:MS"])
def test_such_a_name_is_refused_with_a_remedy(libpfm, tmp_path, name):
    environment = Cpu(tmp_path, "sapphirerapids").environment | {"LIBPFM_FORCE_PMU": "spr"}
    done = pmuctl("explain", "--set", "kernel_pe.perf=no", name, env=environment)
    assert done.returncode == 2 and "wrongly" in done.stderr and "--events-file" in done.stderr
