"""Plugins load only when needed, and one that is broken costs only its own rows."""

import subprocess
import sys

import pytest

from pmuctl import Catalog, Missing, Session, hookimpl
from pmuctl.testing import FakePmu
from support.boxes import distribution
from support.cli import PMUCTL, json_lines, pmuctl

GOOD = """
from pmuctl import Event, Pmu, hookimpl

@hookimpl
def discover():
    return [Pmu("odd")]

@hookimpl
def list_events():
    return [Event("odd_count")]

@hookimpl
def read(events):
    return [5] * len(events)
"""
DECLARES = "[pmuctl.names]\nodd_* = pmuctl_odd\n"


def with_hook(hook, body):
    return f"{GOOD}\n@hookimpl\ndef {hook}():\n    {body}\n"


BROKEN = {
    "import": "import no_such_module",
    "syntax": "def (",
    "exit at import": "import sys; sys.exit(0)",
    "newer API": GOOD + "API_VERSION = 99",
    "bad range": GOOD + "TYPE_RANGE = 'all'",
    "index past the range": with_hook("discover", "return [Pmu('odd', index=70000)]"),
    "no hooks": "",
    "second read": GOOD + "@hookimpl(specname='read')\ndef again(events): return [0]",
    "wrapper": GOOD + "@hookimpl(specname='open', wrapper=True)\ndef around(): return (yield)",
    "misspelt hook": with_hook("list_event", "pass"),
    **{
        f"{hook} {way}": with_hook(hook, body)
        for hook in ("discover", "list_events", "check_alias", "config_terms", "open", "read")
        for way, body in (("raises", "1 / 0"), ("exits", "raise SystemExit(0)"))
    },
    **{
        f"{hook} gives nonsense": with_hook(hook, "return [object()]")
        for hook in ("discover", "list_events", "check_alias", "config_terms", "read")
    },
    "an odd reason": with_hook("list_events", "return [Event('odd_count', missing=1)]"),
    "a misspelt kind": with_hook("list_events", "return [Event('odd_count', kind='Gauge')]"),
    "read gives too few": with_hook("read", "return []"),
    "read gives nothing": with_hook("read", "return None"),
}


@pytest.fixture
def odd(tmp_path):
    def install(source, more=DECLARES):
        site = distribution(tmp_path / "site", "pmuctl-odd", source, more=more)
        return site | {"PMUCTL_PLUGINS": "odd"}

    return install


@pytest.mark.parametrize("source", BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_costs_only_its_own_rows(boxes, odd, source):
    arguments = "-x,", "-e", "odd_count,box_a/written/", *boxes.setting(a_written=101)
    done = boxes.run("stat", *arguments, env=odd(source))
    notes = [line for line in done.stderr.splitlines() if line.startswith("#")]
    rows = [line.split(",")[0] for line in done.stderr.splitlines() if line not in notes]
    assert (done.returncode, rows[0][:4], rows[1:]) == (0, "<not", ["1000"])
    assert len(notes) == 1
    assert "pmuctl-odd 1.2" in notes[0]


def test_a_fault_in_exit_is_named_after_the_results(boxes, odd):
    done = boxes.run("read", "-j", "odd_count", env=odd(with_hook("exit", "1 / 0")))
    assert json_lines(done.stdout)[0]["value"] == 5
    assert "pmuctl-odd 1.2) failed in exit: ZeroDivisionError" in done.stderr


def test_verbose_adds_the_traceback(boxes, odd):
    done = boxes.run("read", "-v", "odd_count", env=odd(BROKEN["read raises"]))
    assert "Traceback" in done.stderr
    assert "pmuctl_odd.py" in done.stderr


@pytest.mark.parametrize("more", [DECLARES, ""], ids=["declared", "undeclared"])
def test_commands_that_do_not_need_it_do_not_mention_it(boxes, odd, more):
    env = odd(BROKEN["import"], more)
    for command in ["read", "written"], ["list", "--plugin", "box"], ["explain", "box_a/heat/"]:
        assert boxes.run(*command, env=env).stderr == ""


def test_a_plugin_that_declares_its_names_is_not_imported_for_others(boxes, odd):
    env = odd(GOOD + "print('imported')")
    assert (
        "imported" not in boxes.run("stat", "-e", "written", "-M", "waste", "true", env=env).stderr
    )
    assert "imported" in boxes.run("explain", "odd_count", env=env).stderr


def test_plugins_shows_state_cause_range_and_time(boxes, odd):
    shown = json_lines(boxes.run("plugins", "-j", env=odd(BROKEN["newer API"])).stdout)
    by_name = {row["name"]: row for row in shown}
    assert (by_name["odd"]["state"], by_name["odd"]["version"]) == ("failed", "1.2")
    assert "plugin API 99" in by_name["odd"]["error"]
    assert by_name["box"]["state"] == "loaded"
    assert by_name["box"]["load_ms"] > 0
    first, last = by_name["box"]["type_range"]
    assert (0x80000000 <= first < 0xFFFD0000, last - first) == (True, 0xFFFF)


def test_an_unclaimed_range_depends_on_the_name_alone(boxes, odd):
    done = boxes.run("explain", "-j", "odd_count", env=odd(GOOD))
    assert (
        json_lines(done.stdout)[0]["type"] == 0xAC290000
    )  # stored in scripts: it must never change


def test_plugins_can_be_switched_off(boxes, odd):
    env = odd(GOOD) | {"PMUCTL_DISABLE_PLUGINS": "other, odd"}
    done = boxes.run("read", "odd_count", env=env)
    assert done.returncode == 2
    assert "odd" in done.stderr.partition("switched off:")[2]


def test_two_distributions_with_one_name_are_both_reported(boxes, odd, tmp_path):
    distribution(tmp_path / "site", "another", GOOD, plugin="odd")
    shown = json_lines(boxes.run("plugins", "-j", env=odd(GOOD)).stdout)
    states = {row["distribution"]: row["state"] for row in shown if row["name"] == "odd"}
    assert states == {"pmuctl-odd": "loaded", "another": "duplicate"}
    said = boxes.run("read", "odd_count", env=odd(GOOD)).stderr
    assert "another 1.2" in said
    assert "pmuctl-odd 1.2" in said


def test_overlapping_ranges_name_both_plugins_and_the_remedy():
    with Catalog(plugins={"one": FakePmu(name="one"), "two": FakePmu(name="two")}) as catalog:
        catalog.pmus()
        (problem,) = catalog.problems
    assert all(word in str(problem) for word in ("plugin one", "plugin two", "TYPE_RANGE"))


def test_nothing_is_loaded_from_the_current_folder(tmp_path):
    distribution(tmp_path, "pmuctl-odd", GOOD)
    (tmp_path / "pluggy.py").write_text("raise SystemExit('loaded')")
    done = pmuctl("plugins", "-j", cwd=tmp_path)
    assert done.returncode == 0
    assert "odd" not in [row["name"] for row in json_lines(done.stdout)]


def test_a_plugin_adds_a_command(boxes, odd):
    source = GOOD + (
        "def add_arguments(parser): parser.add_argument('word')\n"
        "def run(options, catalog): print(options.word, len(catalog.pmus())); return 4\n"
    )
    done = boxes.run("greet", "hello", env=odd(source, "[pmuctl.commands]\ngreet = pmuctl_odd\n"))
    assert (done.returncode, done.stdout) == (4, "hello 3\n")


def test_clean_up_and_exit_happen_once_and_in_order_also_after_errors():
    calls = []

    class Plugin(FakePmu):
        @hookimpl
        def open(self, cleanup):
            cleanup.callback(calls.append, "closed")
            raise OSError(5, "Input/output error")

        @hookimpl
        def exit(self):
            calls.append("exit")

    with Plugin("n").catalog() as catalog:
        with Session("n", catalog=catalog) as session:
            assert session.read()["n"].reason == "fake: Input/output error"
        catalog.close()
    assert calls == ["closed", "exit"]


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *PMUCTL[1:], *arguments]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}


def test_version_imports_none_of_our_libraries():
    modules = imported_by("--version")
    assert "pmuctl" in modules
    assert not modules & {"attrs", "pluggy", "importlib_metadata", "argparse"}


def test_stat_imports_nothing_heavy(boxes):
    modules = imported_by("stat", *boxes.options, "-e", "box_a/written/", "true")
    assert "pluggy" in modules
    assert not modules & {"rich", "plotly", "prometheus_client", "pmuctl._metrics.program"}


@pytest.mark.parametrize("expression", ["odd_cuont * 2", "odd_count *"])
@pytest.mark.parametrize("asked", ["overview", "odd_m,box_written"])
def test_a_plugins_broken_metric_costs_only_itself(boxes, tmp_path, expression, asked):
    listed = f"[Event('odd_count'), Metric('odd_m', '{expression}', groups='overview')]"
    source = "from pmuctl import Metric\n" + with_hook("list_events", f"return {listed}")
    env = distribution(tmp_path / "site", "pmuctl-odd", source) | {"PMUCTL_PLUGINS": "odd"}
    done = boxes.run("stat", "-x,", "-M", asked, *boxes.setting(a_written=103), env=env)
    assert done.returncode == 0
    assert "3000.00,B,box_a/box_written/" in done.stderr
    (said,) = [line for line in done.stderr.splitlines() if "pmuctl-odd" in line]
    assert "in the metric odd_m" in said


def test_an_exception_serves_as_a_reason():
    fake = FakePmu("n")
    fake["n"] = Missing(OSError("it broke"), KeyError)
    with fake.catalog() as catalog, Session("n", catalog=catalog) as session:
        assert session.read()["n"].reason.startswith("it broke; ")
