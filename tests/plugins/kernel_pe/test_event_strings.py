"""What perf's event strings resolve to."""

import itertools
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pmuctl import EventError
from pmuctl_kernel_pe._syscalls import IS_X86, POINTER_SIZE
from support.cli import json_lines, pmuctl
from support.data import CASES

STRINGS = json.loads((CASES / "event-strings.json").read_text())


@pytest.mark.parametrize("case", STRINGS, ids=lambda case: case["event"])
def test_strings_resolve_as_in_perf(run, case):
    if case.get("error"):
        message = run("explain", case["event"], status=2)
        assert message.count("\n") == 1 and "(column " in message
    else:
        records = run("explain", case["event"])
        keys = case["expect"][0]
        assert [{key: record[key] for key in keys} for record in records] == case["expect"]


def test_explain_opens_nothing(run, kernel):
    kernel.refuse = lambda event: pytest.fail("an event was opened")
    assert len(run("explain", "cycles,{cs,faults}:u,mem:0x1000")) == 4


def test_every_cache_spelling(tree):
    caches = [
        "L1-dcache l1-d l1d L1-data",
        "L1-icache l1-i l1i L1-instruction",
        "LLC L2",
        "dTLB d-tlb Data-TLB",
        "iTLB i-tlb Instruction-TLB",
        "branch branches bpu btb bpc",
        "node",
    ]
    operations = [
        "load loads read",
        "store stores write",
        "prefetch prefetches speculative-read speculative-load",
    ]
    results = ["refs Reference ops access", "misses miss"]

    def numbered(table):
        return [(n, word) for n, words in enumerate(table) for word in words.split()]

    spellings = itertools.product(*map(numbered, (caches, operations, results)))
    with tree.catalog() as catalog:
        for (cache, a), (operation, b), (result, c) in spellings:
            if (cache, operation) == (1, 1) or (cache in (4, 5) and operation):
                with pytest.raises(EventError, match="has no"):
                    catalog.resolve(f"{a}-{b}-{c}")
            else:
                (event,) = catalog.resolve(f"{a}-{b}-{c}")
                assert (event.type, event.config) == (3, cache | operation << 8 | result << 16)


@pytest.mark.parametrize(
    ("text", "type", "config"),
    [
        ("branch-misses", 0, 5),  # the hardware name wins
        ("branch-miss", 3, 0x10005),
        ("LLC-misses", 3, 0x10002),
        ("CYCLES", 0, 0),
        ("idle-cycles-backend", 0, 8),
        ("rFFFFFFFFFFFFFFFF", 4, 2**64 - 1),
        ("0x4:010", 4, 10),
        ("software/cs/", 1, 3),
        ("cpu/legacy-hardware-config=1/", 0, 1),
        ("cpu/legacy-cache-config=0x10000/", 3, 0x10000),
    ],
)
def test_generic_names(tree, text, type, config):
    assert tree.encodings(text) == [(text, type, config)]


def test_only_the_clocks_are_in_msec(tree):
    units = [
        (e.unit, e.scale) for e in tree.resolve("cpu-clock,1:1,software/config=1/,software/r2/")
    ]
    assert units == [("msec", 1e-6)] * 3 + [("", 1)]


def test_breakpoints(tree):
    events = tree.resolve("mem:0x10:x,mem:16/2:w/name=low/u,mem:0x10:u")
    assert [
        (e.label, e.config1, e.config2, e.settings["bp_type"], e.modifiers) for e in events
    ] == [
        ("mem:0x10:x", 16, POINTER_SIZE if IS_X86 else 4, 4, ""),
        ("low", 16, 2, 2, "u"),
        ("mem:0x10:u", 16, 4, 3, "u"),
    ]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("cs,instuctions", "instuctions", "did you mean 'instructions'"),
        ("cs,faults:uz", "z", "unknown modifier 'z'"),
        ("cs,mem:zz", "zz", "64-bit number"),
        ("mem:0x10:wq", "q", "not a kind of access"),
        ("cs,software/confg=1/", "confg=1/", "did you mean 'config'"),
        ("software/config=x/", "config=x/", "takes a 64-bit number"),
        ("cs/freq=10/", "freq=10/", "no term 'freq'"),
        ("cs/config=2/", "config=2/", "another event"),
        ("cs/cpu=9/", "cpu=9/", "numbered from 0 to 3"),
        ("sched:sched_switch", "sched:sched_switch", "mount -t tracefs"),
        ("cs,r11111111111111111", "r11111111111111111", "unknown event"),
    ],
)
def test_errors_point_at_the_place(tree, text, place, words):
    error = tree.error(text)
    assert text[error.position :] == place
    assert words in str(error)


def test_tracepoints_and_their_globs(tree):
    ids = {"sched/sched_switch": 7, "sched/sched_waking": 8, "9p/9p_client_req": 9}
    tree.write({f"sys/kernel/tracing/events/{name}/id": id for name, id in ids.items()})
    tree.write({"sys/kernel/tracing/events/sched/enable": 0, "sys/kernel/tracing/x/id": 1})
    assert tree.encodings("9p:9p_client_req") == [("9p:9p_client_req", 2, 9)]
    assert sorted(tree.encodings("s?hed:*:k")) == [
        ("sched:sched_switch:k", 2, 7),
        ("sched:sched_waking:k", 2, 8),
    ]
    assert len(tree.resolve("*:*")) == 3
    assert "did you mean 'sched:sched_switch'" in str(tree.error("sched:sched_swich"))
    assert "unknown event" in str(tree.error("..:x"))


def test_metrics_are_found_without_listing_events(tree):
    script = """if True:
        import sys
        from pmuctl._cli.main import main
        main(["stat", "--root", sys.argv[1], "-M", "nosuch_metric", "true"])
        print(*sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script, tree.root], capture_output=True, text=True)
    assert "unknown metric" in done.stderr
    assert "pmuctl_kernel_pe._metrics" in done.stdout
    assert "_tracefs" not in done.stdout and "_libpfm" not in done.stdout


PIECES = (
    "cs cycles cpu software imc imc_0 cas mem L1-dcache -loads r1a 0x10 1 99999999999999999999999 "
    "event umask config name every cpu = = , , / / / : : { } u pp D * ? [ ] ' . \\ \0 é ²"
)


@pytest.fixture(scope="module")
def catalog(tree_type, tmp_path_factory):
    tree = tree_type(tmp_path_factory.mktemp("tree"))
    tree.add("cpu", 4, {"events/cpu-cycles": "event=0x3c"})
    tree.add("uncore_imc_0", 20, {"events/cas": "event=4,umask=?"}, cpumask=0)
    tree.write({"sys/kernel/tracing/events/cs/cas/id": 7})
    with tree.catalog() as catalog:
        yield catalog


@settings(derandomize=True, database=None, max_examples=1500, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split(" ")), max_size=9).map("".join))
def test_any_string_gives_events_or_a_positioned_error(catalog, text):
    try:
        events = catalog.resolve(text)
    except EventError as error:
        assert error.text == text and 0 <= error.position <= len(text)
    else:
        assert events and all(0 <= event.config < 2**64 for event in events)
    assert not catalog.problems


def calls_made(action):
    """Counts calls of Python and C functions, which does not vary with the machine's load."""
    calls = itertools.count()
    sys.setprofile(lambda *event: next(calls))
    try:
        action()
    finally:
        sys.setprofile(None)
    return next(calls)


def test_ten_thousand_events_resolve_in_linear_time(catalog):
    def text(count):
        forms = ["cs", "r{:x}", "cpu/config={},name=n/", "mem:{}:w"]
        half = ",".join(forms[n % 4].format(n) for n in range(count // 2))
        return f"{half},{{{half}}}:u"

    catalog.resolve(text(8))
    few, many = (calls_made(lambda n=n: catalog.resolve(text(n))) for n in (1000, 10_000))
    assert many < 10.5 * few


def test_ten_thousand_events_on_a_command_line(tree):
    events = ",".join(f"r{number:x}" for number in range(10_000))
    done = pmuctl("explain", "--root", tree.root, "-j", events)
    assert [record["config"] for record in json_lines(done.stdout)] == list(range(10_000))


def test_a_string_over_a_mebibyte_is_refused_unread(catalog):
    text = "cs," * (2**20 // 3) + "cs"

    def refused():
        with pytest.raises(EventError, match="over 1 MiB"):
            catalog.resolve(text)

    assert calls_made(refused) < 2000
