"""Plugins' settings and secrets; their own timeouts and cadences; terms as they were typed."""

import pytest

import pmuctl
from pmuctl.testing import check_plugin
from support.cli import counts, json_lines
from support.cli import pmuctl as run

SOURCE = """
import time, attrs
from pmuctl import *

SETTINGS = [
    Setting("level", "What it reads", parse=int, default=1),
    Setting("url"),
    Setting("token", secret=True),
    Setting("pause", parse=float, default=0),
    Setting("timeout", parse=float),
    Setting("every", parse=float),
]

@hookimpl
def discover(settings):
    text = f"{settings['url']} {settings['token']}"
    own = {key: settings[key] for key in ("timeout", "every")}
    names = {"identity": text, "device": text, "known_as": text}
    return [Pmu("knob", labels={"url": text}, state=settings, **names, **own)]

@hookimpl
def list_events(pmu):
    yield Event("knob_level", kind="gauge", caveat=pmu.state["token"])
    yield from (Event(f"knob_{name}", kind="gauge") for name in ("refused", "fault"))

@hookimpl
def config_terms(event, terms):
    return attrs.evolve(event, description=" ".join(term.text for term in terms), settings={
        term.name: term.text for term in terms})

@hookimpl
def read(pmu, events):
    time.sleep(pmu.state["pause"])
    if any(event.name == "knob_fault" for event in events):
        print("using", pmu.state["token"])
        raise RuntimeError(repr(pmu.state))
    refused = Missing(f"{pmu.state['url']} refused {pmu.state['token']}", run_as_root())
    return [pmu.state["level"] if event.name == "knob_level" else refused for event in events]
"""


@pytest.fixture
def knob(tmp_path):
    (path := tmp_path / "knob.py").write_text(SOURCE)

    def command(name, *arguments, **env):
        return run(name, "--plugin-file", path, *arguments, env={"PMUCTL_PLUGINS": "none", **env})

    command.path = path
    return command


def test_the_option_wins_over_the_environment(knob, monkeypatch):
    def level(*options, **env):
        return json_lines(knob("read", "-j", "knob_level", *options, **env).stdout)[0]["value"]

    assert (level(), level(PMUCTL_KNOB_LEVEL=2)) == (1, 2)
    assert level("--set", "knob.level=3", PMUCTL_KNOB_LEVEL=2) == 3
    with pmuctl.Catalog(
        plugins={}, plugin_files=[knob.path], settings={"knob.level": 4}
    ) as catalog:
        assert pmuctl.read("knob_level", catalog=catalog)["knob_level"].value == 4
    assert "PMUCTL_KNOB_LEVEL" in knob("plugins").stdout


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("knob.level=x", "knob.level: invalid"),
        ("knob.levle=1", "no setting 'levle'; it has level"),
        ("knb.level=1", "no plugin named 'knb'"),
        ("level=1", "names no plugin"),
        ("hunter2", "PLUGIN.KEY=VALUE"),
    ],
)
def test_mistakes(knob, setting, said):
    done = knob("read", "--set", setting)
    assert done.returncode == 2 and said in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("events", ["knob_level,knob_refused", "knob_fault"])
def test_secrets_reach_no_output(knob, tmp_path, events):
    settings = "--set", "knob.url=http://me:pass%21word@host/", "--set", "knob.token=hun'ter\\2"
    command = "--", "true", "hun'ter\\2"
    runs = [
        knob("stat", *settings, "-v", "-e", events, "--record", tmp_path / "r", *command),
        knob("stat", *settings, "-j", "-e", events, *command),
        knob("read", *settings, events),
        knob("export", *settings, "-e", events, "--textfile", "-"),
        knob("list", *settings, "--pmus"),
    ]
    for text in *(done.stdout + done.stderr for done in runs), (tmp_path / "r").read_text():
        assert "***" in text and "word" not in text and "hun" not in text


def test_a_pmus_own_timeout(knob):
    options = "-j", "-e", "knob_level", "--read-timeout", 0.05, "--set", "knob.pause=0.3"
    assert counts(knob("stat", *options, "--set", "knob.timeout=20", "true").stderr) == {
        "knob/knob_level/": 1
    }
    assert "within 0.1 s" in knob("stat", *options, "--set", "knob.timeout=0.1", "true").stderr


def test_a_pmus_own_cadence(knob):
    options = "-j", "-I", 20, "--interval-count", 6, "--set", "knob.every=600", "-e"
    assert len(json_lines(knob("stat", *options, "knob_level").stderr)) == 2  # the first and last
    assert len(json_lines(knob("stat", *options, "knob_level/every=0/").stderr)) == 6


def test_terms_stay_as_they_were_typed(knob):
    event = "knob_level/code=500,id=007,mask=0x1F,le=0.50/"
    shown = knob("export", "-e", event, "--textfile", "-").stdout
    assert f'event="{event}"' in shown and " 500 007 0x1F 0.50\n" in shown
    with pmuctl.Catalog(plugins={}, plugin_files=[knob.path]) as catalog:
        terms = catalog.resolve(event)[0].origin[1]
    assert [value for _, value, _, _ in terms] == [500, 7, 31, "0.50"]


def test_the_check_finds_unsound_settings():
    class Plugin(pmuctl.testing.FakePmu):
        SETTINGS = (pmuctl.Setting("Bad key"), pmuctl.Setting("api_token"))

    problems = [breach.problem for breach in check_plugin(Plugin("n"))]
    assert len(problems) == 3 and "api_token" in problems[2]


def test_a_plugins_own_idea_of_settings_is_left_alone():
    class Plugin(pmuctl.testing.FakePmu):
        SETTINGS = {"colour": "red"}  # noqa: RUF012

    assert not check_plugin(Plugin("n"))
