"""Vendors' tables: files in each format, an installed perf, and its cache. All are made up."""

import json
import os

import pytest

from support.cli import json_lines
from support.data import write_tree


def event(name, code, umask="0x00", **more):
    return {"EventName": name, "EventCode": code, "UMask": umask, **more}


def intel(*events):
    return json.dumps({"Header": {}, "Events": events})


def explained(cpu, *arguments):
    return json_lines(cpu.run("explain", "-j", *arguments))


def encodings(cpu, *arguments):
    return [(r["pmu"], r["config"], r["config1"]) for r in explained(cpu, *arguments)]


@pytest.fixture
def files(tmp_path):
    return lambda contents: write_tree(tmp_path / "tables", contents)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (event("A.B", "0x24", "0x3F"), ("cpu", 0x3F24, 0)),
        ({"EventName": "A.B", "eventcode": "0x24", "Umask ": "0x3F"}, ("cpu", 0x3F24, 0)),
        (event("A.B", "0x0E", "0x01", CounterMask="16", Invert="1"), ("cpu", 0x1080010E, 0)),
        (event("A.B", 14, 1, EdgeDetect=True, CounterMask=None), ("cpu", 0x4010E, 0)),
        (event("A.B", "0x24", "0x01", UMaskExt="0x02"), ("cpu", 0x200_0000_0124, 0)),
        (
            event("A.B", "0x2A,0x2B", "0x01", MSRIndex="0x1a6,0x1a7", MSRValue="0x10001"),
            ("cpu", 0x12A, 0x10001),
        ),
        (event("A.B", "0xCD", "0x01", MSRIndex="0x3F6", MSRValue="0x20"), ("cpu", 0x1CD, 0x20)),
        (event("INST_RETIRED.ANY", "0x00", "0x01"), ("cpu", 0xC0, 0)),
        (event("CPU_CLK_UNHALTED.THREAD", "0x00", "0x02"), ("cpu", 0x3C, 0)),
        (event("A.B", "0x01", "0x02", Unit="UPI LL", ExtSel="1"), ("uncore_upi_0", 0x200201, 0)),
        (
            event("A.B", "0x35", "0x01", Unit="PCU", UMaskExt="0xc8"),
            ("uncore_pcu", 0xC8 << 32 | 0x135, 0),
        ),
        (
            event("A.B", "0x35", Unit="PCU", Filter="Filter1", FILTER_VALUE="0x40233"),
            ("uncore_pcu", 0x35, 0x40233 << 32),
        ),
    ],
)
def test_intels_records(on_cpu, files, record, expected):
    path = files({"a.json": intel(record)}) / "a.json"
    cpu = on_cpu("sapphirerapids")
    assert encodings(cpu, "--events-file", path, record["EventName"]) == [expected]


@pytest.mark.parametrize(
    "more", [{"MSRIndex": "0x999"}, {"Unit": "iMC", "CounterType": "FREERUN"}, {"Compat": "x"}]
)
def test_an_event_whose_encoding_is_in_doubt_is_unknown(on_cpu, files, more):
    path = files({"a.json": intel(event("A.B", "0x01", **more), event("C", "0x02"))})
    said = on_cpu("sapphirerapids").run("explain", "--events-file", path, "a.b", status=2)
    assert "unknown event 'a.b'" in said


def test_a_field_that_the_pmu_lacks_is_never_dropped(on_cpu, files):
    path = files({"a.json": intel(event("A.B", "0x01", AnyThread="1"))})
    said = on_cpu("zen4").run("stat", "--events-file", path, "-e", "a.b", "true", status=1)
    assert "has no term 'any'" in said


INTELS = {
    "mapfile.csv": "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Role\n"
    "GenuineIntel-6-55-[01234],V1,/SKX/events/core.json,core,,,\n"
    "GenuineIntel-6-55-[56789ABCDEF],V1,/CLX/events/core.json,core,,,\n"
    "GenuineIntel-6-55-[56789ABCDEF],V1,/CLX/events/absent.json,uncore,,,\n"
    "GenuineIntel-6-97,V1,/ADL/events/small.json,hybridcore,0x20,0x1,Atom\n"
    "GenuineIntel-6-97,V1,/ADL/events/large.json,hybridcore,0x40,0x1,Core\n",
    "SKX/events/core.json": intel(event("A.B", "0x01")),
    "CLX/events/core.json": intel(event("A.B", "0x02")),
    "ADL/events/small.json": intel(event("A.B", "0x03"), event("TOPDOWN_BE_BOUND.ALL", "0x74")),
    "ADL/events/large.json": intel(event("A.B", "0x04"), event("TOPDOWN.SLOTS", "0x00", "0x04")),
}


@pytest.mark.parametrize("part", ["", "mapfile.csv", "CLX", "CLX/events/core.json"])
def test_intels_map_chooses_by_stepping(on_cpu, files, part):
    path = files(INTELS) / part
    assert encodings(on_cpu("cascadelake"), "--events-file", path, "a.b") == [("cpu", 2, 0)]


@pytest.mark.parametrize("part", ["SKX", "SKX/events/core.json"])
def test_another_cpus_files_are_refused(on_cpu, files, part):
    said = on_cpu("cascadelake").run("list", "--events-file", files(INTELS) / part, status=2)
    assert "GenuineIntel-6-55-7" in said and "PERF_CPUID" in said


@pytest.mark.parametrize("has_map", [True, False])
def test_each_kind_of_core_gets_its_own_file(on_cpu, files, has_map):
    path = files({name: text for name, text in INTELS.items() if has_map or "ADL" in name})
    cpu = on_cpu("alderlake")
    assert encodings(cpu, "--events-file", path, "a.b") == [("cpu_atom", 3, 0), ("cpu_core", 4, 0)]
    only_small = path / "ADL/events/small.json"
    assert encodings(cpu, "--events-file", only_small, "a.b") == [("cpu_atom", 3, 0)]


def test_several_models_without_a_map_are_refused(on_cpu, files):
    path = files({name: text for name, text in INTELS.items() if "X/" in name})
    said = on_cpu("skylake").run("explain", "--events-file", path, "a.b", status=2)
    assert "several encodings of a.b" in said


@pytest.mark.parametrize(("model", "config"), [("zen3", 3), ("zen4", 0x1_0000_0004)])
@pytest.mark.parametrize("part", ["", "arch", "arch/x86"])
def test_perfs_map_takes_the_first_pattern_that_fits(on_cpu, files, model, config, part):
    path = files(
        {
            "arch/x86/mapfile.csv": "AuthenticAMD-25-([245][[:xdigit:]]|[[:xdigit:]]),v1,z3,core\n"
            "AuthenticAMD-25-[[:xdigit:]]+,v1,z4,core\n",
            "arch/x86/z3/core.json": json.dumps([event("a.b", "0x03")]),
            "arch/x86/z4/core.json": json.dumps([event("a.b", "0x104")]),
            "arch/x86/z4/metricgroups.json": json.dumps({"Group": "Its description"}),
        }
    )
    assert encodings(on_cpu(model), "--events-file", path / part, "a.b") == [("cpu", config, 0)]


def test_perfs_arm_files_refer_to_the_architectures(on_cpu, files):
    path = files(
        {
            "mapfile.csv": "# a comment\n0x00000000410fd050,v1,arm/small,core\n"
            "0x00000000410fd0b0,v1,arm/large,core\n",
            "common.json": json.dumps([{"EventName": "WALKS", "EventCode": "0x34"}]),
            "arm/small/tlb.json": json.dumps([{"ArchStdEvent": "WALKS"}, event("OWN", "0xc1")]),
            "arm/large/tlb.json": json.dumps([event("OWN", "0xc2")]),
        }
    )
    cpu = on_cpu()
    cpu.add_arm("armv8_a", 0x412FD050, 0, cpus=[0, 1])
    cpu.add_arm("armv8_b", 0x414FD0B1, 0, cpus=[2, 3])
    assert encodings(cpu, "--events-file", path, "walks", "own") == [
        ("armv8_a", 0x34, 0),
        ("armv8_a", 0xC1, 0),
        ("armv8_b", 0xC2, 0),
    ]


def arms(part, minor, factor):
    product = {"implementer": "0x41", "part_num": part, "major_revision": "0"}
    return json.dumps(
        {
            "product_configuration": product | {"minor_revision": minor, "product_name": "Core"},
            "events": {"WALKS": {"code": "0x0034", "title": "Table walks"}},
            "metrics": {
                "walking": {
                    "formula": f"{factor} * WALKS / CPU_CYCLES * 100",
                    "units": "percent of cycles",
                }
            },
            "groups": {"metrics": {"Tlb": {"metrics": ["walking"]}}},
        }
    )


@pytest.mark.parametrize(("midr", "value"), [(0x410FD490, 10), (0x410FD492, 10), (0x411FD490, 20)])
def test_arms_files_are_chosen_by_part_and_revision(on_cpu, files, midr, value):
    contents = {"a/old.json": arms("0xd49", "2", 1), "a/new.json": arms("0xd49", "3", 2)}
    path = files(contents | {"b/other.json": arms("0xd40", "0", 3)})
    cpu = on_cpu(count=lambda attr: {0x34: 100, 0x11: 1000}[attr.config] if attr.type > 1 else 1)
    cpu.add_arm("armv8_pmuv3_0", midr, 5)
    assert cpu.metrics("--events-file", path, "-M", "tlb") == {"walking": value}
    said = cpu.run("list", "--events-file", path / "b/other.json", status=2)
    assert "is for Core, and this CPU is" in said


def intel_metric(name, formula, events, constants=(), **more):
    return {
        "MetricName": name,
        "Formula": formula,
        "Events": [{"Name": n, "Alias": alias} for n, alias in zip(events, "abe", strict=False)],
        "Constants": [{"Name": constant, "Alias": "c"} for constant in constants],
    } | more


def test_intels_own_metrics(on_cpu, files):
    percent = {"Category": "TMA", "Level": 1, "UnitOfMeasure": "percent"}
    metrics = [
        intel_metric("Bound", "100 * a / b", ["PERF_METRICS.RETIRING", "A.B"], **percent),
        intel_metric("varied", "a / b", ["A.B:c2:u0x4", "A.B"]),
        intel_metric("literal", "1e3 * c if a > = 1 else #NA", ["A.B:USER"], ["20"]),
        intel_metric("odd", "a", ["A.B:one_unit"]),
    ]
    path = files(
        {
            "events.json": intel(event("A.B", "0x00", "0x03", CounterMask="1")),
            "metrics.json": json.dumps({"Metrics": metrics}),
        }
    )
    counts = {0x8000: 250, 0x1000300: 1000, 0x2000400: 3000}
    cpu = on_cpu("sapphirerapids", count=lambda attr: counts.get(attr.config, 7))
    assert cpu.metrics("--events-file", path, "-M", "TopdownL1,tma_bound,varied,literal") == {
        "Bound": 25,
        "tma_bound": 25,
        "varied": 3,
        "literal": 20_000,
    }
    assert ":one_unit" in cpu.run("stat", "--events-file", path, "-M", "odd", "true", status=1)


def test_intels_formula_for_whole_cores_is_not_used_for_a_thread(on_cpu, files):
    pytest.importorskip("pmuctl_tool", reason="#core_wide comes from the tool plugin")
    names = ["A.B", "CPU_CLK_UNHALTED.THREAD_ANY"]
    metric = intel_metric("share", "a / (b / 2)", names, ParentCategory="Whole")
    events = intel(event("A.B", "0x01"), event(names[1], "0x00", "0x02"))
    path = files({"events.json": events, "metrics.json": json.dumps({"Metrics": [metric]})})
    cpu = on_cpu("skylake", count=lambda attr: 1000)
    assert cpu.metrics("--events-file", path, "-a", "-M", "tma_whole_group") == {"share": 2}
    said = cpu.run("stat", "--events-file", path, "-M", "share", "true")
    assert "only for whole cores" in said and "<not supported>" in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(on_cpu, files, encoding):
    texts = INTELS | {"CLX/events/core.json": intel(event("A.B", "0x02", BriefDescription="?"))}
    saved = {
        n: t.replace("\n", "\r\n").replace("?", "µ").encode(encoding) for n, t in texts.items()
    }
    said = on_cpu("cascadelake").run("list", "--events-file", files(saved), "a.b")
    assert "[µ. Unit: cpu. From" in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1: not JSON"),
        ('[\n{"EventName": "A",}\n]', "not JSON"),
        ("[" * 100_000, "not a table"),
        ("{}", "defines no event"),
        ("[1]", "expected an object"),
        (intel(event("A.B", "zero")), "A.B: its EventCode is 'zero'"),
        (intel({"EventName": "A.B"}), "A.B: it has no EventCode"),
        (intel(event("A.B", "1", ScaleUnit="0B")), "its ScaleUnit"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize(
    "use", [("list",), ("explain", "a.b"), ("stat", "--assert", "1 - has_event(a.b)", "true")]
)
def test_a_bad_file_is_an_error(on_cpu, files, text, words, use):
    path = files({"a.json": text}) / "a.json"
    said = on_cpu("skylake").run(use[0], "--events-file", path, *use[1:], status=2)
    assert words in said and str(path) in said


def test_what_is_no_file_is_refused_at_once(on_cpu, tmp_path):
    cpu = on_cpu("skylake")
    assert "does not exist" in cpu.run("stat", "--events-file", tmp_path / "no", "true", status=2)
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in cpu.run("list", "--events-file", tmp_path / "pipe", status=2)


LISTED = [
    {"Unit": "cpu", "Topic": "t", "EventName": "a.b", "Encoding": "cpu/event=5,period=9,umask=1/"},
    {"Unit": "cpu", "Topic": "t", "EventName": "c.d", "Encoding": "cpu/(null)=0x9,event=6/"},
    {"Unit": "cpu", "Topic": "t", "EventName": "e.f", "Encoding": "cpu/event=7,umask=None/"},
    {
        "Unit": "uncore_imc",
        "Topic": "t",
        "EventName": "uncore_imc/reads/",
        "Encoding": "uncore_imc/event=2/",
        "ScaleUnit": "64Bytes",
    },
    {"MetricName": "part", "MetricExpr": "a.b / c.d", "MetricGroup": "One", "ScaleUnit": "100%"},
    {"MetricName": "part", "MetricExpr": "a.b / c.d", "MetricGroup": "Two", "ScaleUnit": "100%"},
    {"MetricName": "twice", "MetricExpr": "2 * part", "MetricGroup": "Two"},
    {"MetricName": "absent", "MetricExpr": "no.such", "MetricGroup": "Two"},
    {"MetricName": "insn_per_cycle", "MetricExpr": "a.b", "MetricGroup": "Default"},
]


@pytest.fixture
def perf(tmp_path, monkeypatch):
    """A perf on the PATH that notes each time that it is run."""

    class Perf:
        path, log, cache = tmp_path / "bin/perf", tmp_path / "log", tmp_path / "cache/pmuctl"

        def install(self, version="6.9", listed=json.dumps(LISTED)):  # noqa: B008
            script = f"""#!/bin/sh
                echo "$PERF_CPUID $*" >>{self.log}
                case "$*" in --version) echo perf version {version};; *-j*) echo '{listed}';;
                    list*) echo plain;; esac
            """
            write_tree(tmp_path, {"bin/perf": script})
            self.path.chmod(0o755)

        @property
        def lists(self):
            return self.log.read_text().count("list -j") if self.log.exists() else 0

    monkeypatch.delenv("PMUCTL_KERNEL_PE_PERF")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (made := Perf()).install()
    return made


def test_perfs_events_and_metrics(on_cpu, perf):
    cpu = on_cpu("sapphirerapids", count=lambda attr: attr.config)
    assert encodings(cpu, "A.B:u", "cpu/c.d,cmask=1/") == [("cpu", 0x105, 0), ("cpu", 0x1000006, 0)]
    assert [(r["scale"], r["unit"]) for r in explained(cpu, "reads")] == [(64, "Bytes")] * 2
    assert "unknown event 'e.f'" in cpu.run("explain", "e.f", status=2)
    assert "did you mean 'a.b'" in cpu.run("explain", "a.c", status=2)
    assert cpu.metrics("-M", "two") == {"part": 4350, "twice": 87}
    assert "unknown event 'no.such'" in cpu.run("stat", "-M", "absent", "true", status=1)
    assert "did you mean 'twice'" in cpu.run("stat", "-M", "twise", "true", status=2)
    cpu.run("stat", "--assert", "twice == 87", "true")
    assert explained(cpu, "insn_per_cycle")[0]["expression"] == "instructions / cycles"


def test_list_and_explain_say_where_each_came_from(on_cpu, perf, files):
    path = files({"a.json": intel(event("A.B", "0x09"))})
    cpu, origins = on_cpu("skylake"), {"a.b": str(path), "c.d": "perf 6.9", "twice": "perf 6.9"}
    records = explained(cpu, "--events-file", path, *origins)
    assert {record["name"]: record["defined_by"] for record in records} == origins
    assert records[0]["config"] == 9
    listed = json.loads(cpu.run("list", "-j", "--events-file", path, *origins))
    assert {r.get("EventName") or r["MetricName"]: r["DefinedBy"] for r in listed} == origins


def test_a_files_metric_does_not_change_those_of_perf_that_refer_to_its_name(on_cpu, perf, files):
    path = files({"a.json": json.dumps([{"MetricName": "part", "MetricExpr": "1000 * a.b"}])})
    cpu = on_cpu("skylake", count=lambda attr: attr.config)
    assert cpu.metrics("--events-file", path, "-M", "part,twice") == {"part": 261_000, "twice": 87}


@pytest.mark.parametrize(
    "asked",
    [
        (),
        ("-ddd",),
        ("-M", "overview"),
        ("--td-level", 2),
        ("-e", "slots,r1", "-M", "a=cycles/instructions"),
    ],
)
@pytest.mark.parametrize("model", ["sapphirerapids", "alderlake"])
def test_names_that_need_no_table_load_none(on_cpu, perf, model, asked):
    on_cpu(model).run("stat", *asked, "true")
    assert not perf.log.exists()


def test_a_hybrids_table_is_kept_only_with_each_kinds_formulas(on_cpu, perf):
    metric = {"MetricName": "m", "MetricExpr": "cycles", "Unit": "cpu_core"}
    perf.install(listed=json.dumps([metric]))
    said = on_cpu("alderlake").run("stat", "--assert", "m > 0", "true", status=3)
    assert "not defined for the cores of cpu_atom" in said and not perf.cache.exists()


def test_the_cache_is_for_one_cpu_and_one_perf(on_cpu, perf):
    cpu = on_cpu("skylake")
    for _ in range(2):
        cpu.run("explain", "a.b", "twice")
    assert perf.lists == 1
    cpu.cpuid = "GenuineIntel-6-4E-3"
    cpu.run("explain", "a.b")
    assert perf.lists == 2 and "GenuineIntel-6-4E-3 list -j" in perf.log.read_text()
    perf.install("6.10")
    assert explained(cpu, "a.b")[0]["defined_by"] == "perf 6.10"
    cpu.add("uncore_new")
    cpu.run("explain", "a.b")
    assert perf.lists == 4


@pytest.mark.parametrize("harm", ["owner", "mode", "link", "edit", "cut", "pipe"])
def test_a_cache_that_cannot_be_trusted_is_not_read(on_cpu, perf, harm):
    if harm == "owner" and os.geteuid():
        pytest.skip("needs root")
    cpu = on_cpu("skylake")
    cpu.run("explain", "a.b")
    (file,) = perf.cache.iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    {
        "owner": lambda: os.chown(file, 65534, 65534),
        "mode": lambda: file.chmod(0o666),
        "link": lambda: file.symlink_to(file.rename(file.with_name("elsewhere"))),
        "edit": lambda: file.write_text(file.read_text().replace("event=5", "event=4")),
        "cut": lambda: file.write_text(file.read_text()[:-9]),
        "pipe": lambda: (file.unlink(), os.mkfifo(file)),
    }[harm]()
    assert encodings(cpu, "a.b") == [("cpu", 0x105, 0)] and perf.lists == 2


def test_root_leaves_nothing_in_a_users_home(on_cpu, perf):
    if os.geteuid():
        pytest.skip("needs root")
    perf.cache.parent.mkdir()
    os.chown(perf.cache.parent, 65534, 65534)
    on_cpu("skylake").run("explain", "a.b")
    assert not perf.cache.exists()


@pytest.mark.parametrize(
    ("version", "listed", "words"),
    [("6.1.9", "", "perf 6.1.9 has no 'list -j'"), ("6.9", "[{", "gave no JSON list")],
)
def test_a_perf_that_gives_no_table_is_named(on_cpu, perf, version, listed, words):
    perf.install(version, listed)
    said = on_cpu("skylake").run("explain", "a.b", status=2)
    assert words in said and "--events-file" in said
