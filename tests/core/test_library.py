"""Regions, sessions and results, on PMUs that the test drives."""

import contextlib
import gc
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import pytest

import pmuctl
from pmuctl import Event, Metric, Missing, hookimpl
from pmuctl.testing import FakePmu
from support import box


@pytest.fixture
def fake():
    return FakePmu(Event("n", unit="B", scale=10), "other", Metric("twice", "2 * n", groups="g"))


@pytest.fixture
def catalog(fake):
    with fake.catalog() as catalog:
        yield catalog


@pytest.fixture
def on_boxes(boxes):
    with pmuctl.Catalog(pmuctl.Host.under(boxes.root), plugins={"box": box}) as catalog:
        yield {"catalog": catalog}


class Watched(FakePmu):
    """Notes each open and close."""

    def __init__(self, *offers, **fields):
        super().__init__(*offers, **fields)
        self.targets, self.open_now = [], []

    @hookimpl
    def open(self, target, cleanup):
        self.targets.append(target)
        self.open_now.append(target)
        cleanup.callback(self.open_now.remove, target)


def test_every_public_name_exists():
    assert [name for name in pmuctl.__all__ if not hasattr(pmuctl, name)] == []
    assert sorted(" ".join(pmuctl._MODULES.values()).split()) == sorted(pmuctl.__all__)


def test_a_region_nests_in_itself_and_is_entered_again_without_reopening():
    fake = Watched("n")
    region = pmuctl.measure("n", catalog=fake.catalog())
    with region as outer:
        fake["n"] += 1
        with region as inner:
            fake["n"] += 10
        fake["n"] += 100
    fake["n"] += 1000
    with region as again:
        fake["n"] += 5
    assert [result["n"].value for result in (outer, inner, again)] == [111, 10, 5]
    assert len(fake.targets) == 1


@pytest.mark.parametrize("way", [{"metrics": ["twice"]}, {"metrics": "g"}, "twice", "twice=n + n"])
def test_a_region_computes_metrics(fake, catalog, way):
    names, options = ([way], {}) if isinstance(way, str) else ([], way)
    with pmuctl.measure(*names, **options, catalog=catalog) as result:
        fake["n"] = 3
    assert (result["twice"].value, result["twice"].kind) == (60, "metric")


def test_an_exception_passes_through_and_leaves_the_result(fake, catalog):
    with pytest.raises(KeyError), pmuctl.measure("n", catalog=catalog) as result:
        fake["n"] = 1
        raise KeyError
    assert result["n"].value == 10


def test_a_result_is_not_there_before_its_end(catalog):
    with pmuctl.measure("n", catalog=catalog) as result:
        with pytest.raises(pmuctl.NotCountedError, match="has not ended"):
            result["n"]
        assert repr(result) == "Result(not ended)"
    assert repr(result) == "Result({'fake/n/': 0})"


def test_results_print_and_convert(fake, catalog):
    with pmuctl.measure("n", "other", catalog=catalog) as result:
        fake["n"], fake["other"] = 12345, Missing("not here", "get it", unsupported=True)
        fake.clock.advance(2)
    assert [" ".join(line.split()) for line in str(result).splitlines()] == [
        "123,450 B fake/n/",
        "<not supported> fake/other/ # not here; get it",
    ]
    first, second = json.loads(json.dumps(result.records()))
    assert (first["value"], first["raw"], first["unit"], result.seconds) == (123450, 12345, "B", 2)
    assert (second["value"], second["reason"]) == (None, "not here; get it")
    with pytest.raises(pmuctl.NotCountedError, match="not here"):
        result["other"].require()


def test_a_name_that_means_several_devices_is_never_one_of_them(boxes, on_boxes):
    with pmuctl.measure("written", **on_boxes) as result:
        boxes.set("b/written", 8)
    assert [count.value for count in result.all("written")] == [0, 1000]
    assert result["box_b/written/"].labels == {"serial": "SER-B"}
    with pytest.raises(pmuctl.UnknownRowError, match="box_a/written/, box_b/written/"):
        result["written"]
    assert ("nope" in result, result.get("nope"), len(result)) == (False, None, 2)


def test_each_thread_has_its_own_counters_which_close_with_it():
    fake = Watched("n")
    region = pmuctl.measure("n", catalog=fake.catalog())
    results, inside = {}, threading.Barrier(4)

    def work():
        with region as results[threading.get_native_id()]:
            inside.wait(30)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {target.threads[0] for target in fake.targets[1:]} == results.keys()
    assert [result["n"].value for result in results.values()] == [0] * 4
    assert fake.open_now == fake.targets[:1]


def test_a_region_closes_when_dropped_or_told_to():
    fake = Watched("n")
    gc.disable()
    try:
        with pmuctl.measure("n", catalog=fake.catalog()) as result:
            fake["n"] = 2
        assert fake.open_now == []
    finally:
        gc.enable()
    assert result["n"].value == 2
    region = pmuctl.measure("n", catalog=fake.catalog())
    region.close()
    assert fake.open_now == []
    with pytest.raises(pmuctl.NotCountedError, match="closed"), region:
        pass


def test_a_long_region_polls_a_counter_that_wraps():
    class Spinning(FakePmu):
        @hookimpl
        def read(self):
            self.reads += 1
            return [self.reads * 60 % 100]

    fake = Spinning(Event("n", wraps_at=100, max_gap=0.002))
    threads = threading.active_count()
    with pmuctl.measure("n", catalog=fake.catalog()) as result:
        while fake.reads < 200:
            time.sleep(0.01)
    assert result["n"].value == 60 * (fake.reads - 1)
    assert threading.active_count() == threads


def test_a_hung_device_costs_a_region_only_its_own_rows(boxes):
    host = pmuctl.Host.under(boxes.root)
    with pmuctl.Catalog(host, plugins={"box": box}, read_timeout=0.5) as catalog:
        region = pmuctl.measure("written", catalog=catalog)
        with region as first:
            boxes.set("a/written", "hang")
            boxes.set("b/written", 8)
        boxes.set("a/written", 150)
        while catalog._registry.hung():
            time.sleep(0.01)
        boxes.set("a/written", 200)
        with region as second:
            boxes.set("a/written", 201)
    assert [count.value for count in first.all()] == [None, 1000]
    assert [count.value for count in second.all()] == [1000, 0]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_counters(boxes, on_boxes):
    region = pmuctl.measure("box_a/written/", **on_boxes)
    with region as inherited:
        child = os.fork()
    if child == 0:
        status = 1
        try:
            with region as own:
                boxes.set("a/written", 103)
            with pytest.raises(pmuctl.NotCountedError, match="parent"):
                inherited["written"]
            status = int(own["written"].value != 3000)
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("events", "options", "error"),
    [
        (["nope"], {}, pmuctl.EventError),
        (["n,,"], {}, pmuctl.EventError),
        ([["n"]], {}, pmuctl.EventError),
        ([], {}, pmuctl.EventError),
        (["x=1 +"], {}, pmuctl.ExpressionError),
        (["n"], {"scope": "galaxy"}, pmuctl.TargetError),
    ],
)
def test_mistakes_raise_at_once(catalog, events, options, error):
    with pytest.raises(error):
        pmuctl.measure(*events, **options, catalog=catalog)


def test_intervals_run_a_command_to_its_end(boxes, on_boxes):
    command = ["sh", "-c", f"sleep .1; echo 105 >{boxes.file('a/written')}"]
    results = list(pmuctl.intervals("box_a/written/", seconds=0.02, command=command, **on_boxes))
    assert len(results) > 1
    assert sum(result["written"].value or 0 for result in results) == 5000
    assert results[-1]["written"].lifetime == 105_000
    assert sum(result.seconds for result in results) == pytest.approx(results[-1].time)


def test_intervals_stop_at_a_count_and_leave_no_child_or_thread(on_boxes):
    def children():
        with open(f"/proc/self/task/{threading.get_native_id()}/children") as listed:
            return listed.read()

    before = threading.active_count(), children(), os.listdir("/proc/self/fd")
    ticks = pmuctl.intervals("heat", seconds=0.01, count=3, command=["sleep", "60"], **on_boxes)
    assert len(list(ticks)) == 3
    on_boxes["catalog"].close(10)
    assert (threading.active_count(), children(), os.listdir("/proc/self/fd")) == before


def test_a_session_waits_for_its_target(on_boxes):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        target = pmuctl.Target(processes=[process.pid])
        with pmuctl.Session("heat", target=target, **on_boxes) as session:
            assert not session.wait(0.01)
            process.stdin.close()
            assert session.wait()
    with pytest.raises(pmuctl.NotCountedError, match="closed"):
        session.read()
    with pytest.raises(pmuctl.TargetError):
        pmuctl.Session("heat", target=target, **on_boxes)


def test_list_events_and_read(on_boxes):
    listed = pmuctl.list_events("heat", "wear", **on_boxes)
    assert [(each.selector, each.kind) for each in listed[:2]] == [
        ("box_a/heat/", "gauge"),
        ("waste", "metric"),
    ]
    present = pmuctl.read(**on_boxes)
    assert (present["box_a/written/"].value, present["box_b/alarms/"].flags) == (100_000, ("worn",))


def test_a_counter_on_any_plugin(fake, catalog):
    fake["n"] = 100
    with pmuctl.Counter("n", catalog=catalog) as counter:
        fake["n"] = 107
        assert (counter.read(), counter.path, counter.scale) == (7, "read", 10)
        fake["n"] = Missing("it is busy")
        with pytest.raises(pmuctl.NotCountedError, match="busy"):
            counter.read()
    with pytest.raises(pmuctl.NotCountedError, match="closed"):
        counter.read()
    with pytest.raises(pmuctl.EventError, match="means 2"):
        pmuctl.Counter("n,other", catalog=catalog)


def test_the_library_prints_nothing_and_installs_no_handler(boxes, on_boxes, capfd):
    handlers = list(map(signal.getsignal, signal.valid_signals()))
    boxes.set("a/written", "fail")
    with pmuctl.measure("written", **on_boxes):
        list(pmuctl.intervals("written", command=["true"], **on_boxes))
        assert list(map(signal.getsignal, signal.valid_signals())) == handlers
    assert capfd.readouterr() == ("", "")


FIXTURE_USERS = """
from pmuctl import Event, Missing
from pmuctl.testing import FakePmu

def test_passes(pmuctl_measure):
    fake = FakePmu("n")
    with pmuctl_measure("n", catalog=fake.catalog()) as result:
        fake["n"] = 4
    assert result["n"].value == 4

def test_skips(pmuctl_measure):
    fake = FakePmu("n", absent=Missing("no such hardware"))
    with pmuctl_measure("n", catalog=fake.catalog()):
        raise AssertionError("it should not run")

def test_fails(pmuctl_measure):
    fake = FakePmu("n")
    with pmuctl_measure("n", catalog=fake.catalog()):
        fake["n"] = Missing("it broke")
"""


def test_the_fixture_is_opt_in_skips_and_never_passes_on_no_data(tmp_path):
    (tmp_path / "test_it.py").write_text(FIXTURE_USERS)

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "fixture 'pmuctl_measure' not found" in run()
    shown = run("-p", "pmuctl.testing.fixtures")
    assert "1 failed, 1 passed, 1 skipped" in shown
    assert "fake/n/: it broke" in shown
    assert "n: no such hardware" in shown


def test_blocks_that_overlap_on_one_thread_keep_their_own_ends():
    def block(region):
        with region as result:
            yield result

    fake = FakePmu("n")
    with fake.catalog() as catalog:
        region = pmuctl.measure("n", catalog=catalog)
        first, second = block(region), block(region)
        early = next(first)
        fake["n"] = 1
        late = next(second)
        fake["n"] = 10
        first.close()
        fake["n"] = 100
        second.close()
    assert (early["n"].value, late["n"].value) == (10, 99)


def enter_by_stack(region):
    stack = contextlib.ExitStack()
    return stack.enter_context(region), stack.close


def enter_by_generator(region):
    def block():
        with region as result:
            yield result

    return next(running := block()), running.close


@pytest.mark.parametrize("enter", [enter_by_stack, enter_by_generator])
def test_blocks_that_end_first_in_first_out_keep_their_own_ends(fake, catalog, enter):
    region = pmuctl.measure("other", catalog=catalog)
    (first, end_first), (second, end_second) = enter(region), enter(region)
    fake["other"] = 1
    end_first()
    fake["other"] = 5
    end_second()
    assert (first["other"].value, second["other"].value) == (1, 5)


def test_blocks_that_cannot_be_told_apart_have_no_numbers(catalog):
    region = pmuctl.measure("other", catalog=catalog)

    def enter():
        return region.__enter__()

    def leave():
        region.__exit__()

    with region as outer:
        alone = enter()
        leave()
        results = enter(), enter()
        leave()
        leave()
    assert outer["other"].value == alone["other"].value == 0
    assert all("cannot tell" in each["other"].reason for each in results)
    assert {each["other"].state for each in results} == {"missing"}


def test_a_process_region_says_that_it_leaves_out_older_children():
    fake = FakePmu("n", scope=pmuctl.Scope.TARGET)
    with subprocess.Popen(["sleep", "60"]) as older, fake.catalog() as catalog:
        with pmuctl.measure("n", scope="process", catalog=catalog) as result:
            older.kill()
        with pmuctl.measure("n", catalog=catalog) as of_thread:
            pass
    assert "leaves out the child processes" in result["n"].reason
    assert of_thread["n"].reason is None


def test_a_result_can_be_pickled(fake, catalog):
    with pmuctl.measure("n", metrics=["twice"], catalog=catalog) as result:
        fake["n"] = 3
        fake.clock.advance(2)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.all(), copy.seconds, copy["twice"].value) == (result.all(), 2, 60)


def test_read_heeds_the_plugin_also_for_named_events():
    plugins = {name: FakePmu("n", name=name) for name in ("one", "two")}
    plugins["two"].TYPE_RANGE = None
    with pmuctl.Catalog(plugins=plugins) as catalog:
        assert list(pmuctl.read("n", plugin="two", catalog=catalog)) == ["two/n/"]


def test_tasks_win_over_cpus_and_count_once():
    fake = Watched("n", scope=pmuctl.Scope.TARGET)
    target = pmuctl.Target(
        cpus=[0], processes=[os.getpid()] * 2, threads=[threading.get_native_id()]
    )
    with fake.catalog() as catalog, pmuctl.Session("n", target=target, catalog=catalog):
        (opened,) = fake.targets
    assert (opened.cpus, opened.processes, opened.threads) == ((), (os.getpid(),), ())


def test_a_seldom_read_count_has_its_own_seconds():
    fake = FakePmu("n", scope=pmuctl.Scope.EACH)
    with fake.catalog() as catalog, pmuctl.Session("n/every=3s/", catalog=catalog) as session:
        due = []
        for _ in range(6):
            fake.clock.advance(1)
            due += session.read(timeout=1).all()
    assert [count.seconds for count in due] == [3, 3]


def test_an_impossible_rate_is_withheld_and_an_impossible_wrap_is_a_reset():
    fake = FakePmu(Event("n", wraps_at=1000, max_rate=100))
    with fake.catalog() as catalog, pmuctl.Session("n", catalog=catalog) as session:
        counts = []
        for raw in 90, 950, 20, 10, 60:
            fake["n"] = raw
            fake.clock.advance(1)
            counts.append(session.read()["n"])
        assert session.total()["n"].state == "partial"
    assert [count.value for count in counts] == [90, None, 70, None, 50]
    assert "that is possible" in counts[1].reason and "reset" in counts[3].reason


def test_with_sigchld_ignored_a_command_is_refused(catalog):
    earlier = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(pmuctl.CommandError, match="SIGCHLD"):
            next(pmuctl.intervals("n", command=["true"], catalog=catalog))
    finally:
        signal.signal(signal.SIGCHLD, earlier)
