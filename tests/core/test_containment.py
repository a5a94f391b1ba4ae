"""Nothing that a plugin or a reader does hangs us, or costs another source its numbers."""

import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import scripted
from support.cli import PMUCTL, counts, json_lines
from support.exporter import eventually

UNRULY = """
import asyncio, ctypes, os, sys, time
from pmuctl import Event, Pmu, hookimpl

def act(hook):
    how = os.environ["HOW"]
    if hook != os.environ["HOOK"] or not os.path.exists(os.environ["WHILE"]):
        return
    if how == "hang":
        time.sleep(1000)
    elif how == "print":
        print("NOISE")
        print("NOISE", file=sys.stderr)
    elif how == "printf":
        ctypes.CDLL(None).puts(b"NOISE")
    else:
        raise {"cancel": asyncio.CancelledError, "exit": SystemExit, "stop": KeyboardInterrupt}[how]

act("import")

@hookimpl
def discover():
    act("discover")
    return [Pmu("bad", may_block=bool(os.environ["BLOCKS"]))]

@hookimpl
def list_events():
    act("list_events")
    return [Event("bad_n")]

@hookimpl(specname="open")
def open_batch(cleanup):
    act("open")
    cleanup.callback(act, "cleanup")

@hookimpl
def read(events):
    act("read")
    return [1] * len(events)

@hookimpl(specname="exit")
def release():
    act("exit")
"""
HOOKS = ["discover", "list_events", "open", "read", "cleanup", "exit"]


@pytest.fixture
def unruly(boxes, monkeypatch):
    boxes["bad.py"] = UNRULY
    boxes.options += ["--plugin-file", str(boxes.root / "bad.py"), "--read-timeout", "0.3"]

    def set_up(hook, how, blocks=True, condition=boxes.root):
        settings = {"HOOK": hook, "HOW": how, "BLOCKS": "1" * blocks, "WHILE": str(condition)}
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        return boxes

    return set_up


def assert_contained(boxes):
    done = boxes.run("stat", "-j", "-e", "box_a/written/,bad/bad_n/", *boxes.setting(a_written=105))
    assert (done.returncode, counts(done.stderr)["box_a/written/"]) == (0, 5000)
    assert "plugin bad" in done.stderr or "bad did not answer" in done.stderr


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize(("how", "blocks"), [("cancel", True), ("exit", False)])
def test_an_odd_exception_stays_the_plugins_own(unruly, hook, how, blocks):
    assert_contained(unruly(hook, how, blocks))


def test_a_plugin_cannot_pass_for_ctrl_c(unruly):
    assert_contained(unruly("read", "stop", blocks=False))


@pytest.mark.parametrize("hook", HOOKS)
def test_every_hook_has_a_deadline(unruly, hook):
    assert_contained(unruly(hook, "hang", blocks=False))


def test_so_has_an_import(unruly):
    done = unruly("import", "hang").run("stat", "-j", "-e", "box_a/written/,bad/bad_n/", "true")
    assert "failed to load: it did not return" in done.stderr


def test_a_thread_that_a_plugin_leaves_does_not_keep_us(boxes):
    thread = (
        "import threading\nthreading.Thread(target=time.sleep, args=[999], daemon=False).start()"
    )
    boxes["busy.py"] = f"{Path(scripted.__file__).read_text()}\n{thread}"
    boxes["sys/script.json"] = json.dumps({"n": {"rate": 1}})
    options = "--plugin-file", boxes.root / "busy.py", "-e", "n"
    assert boxes.run("stat", *options, "sh", "-c", "exit 7").returncode == 7


def test_export_goes_on_while_discover_hangs(unruly, tmp_path):
    page, stall = tmp_path / "page.prom", tmp_path / "stall"
    boxes = unruly("discover", "hang", condition=stall)
    with boxes.start("export", "--textfile", page, "--interval", 0.1) as process:
        try:
            eventually(page.exists)
            stall.touch()
            assert "plugin bad" in process.stderr.readline()
            boxes.set("a/written", 777)
            eventually(lambda: "777000" in page.read_text())
        finally:
            process.kill()


@pytest.mark.parametrize("hook", ["import", "discover", "read", "exit"])
def test_what_a_plugin_prints_stays_out_of_the_results(unruly, hook):
    boxes = unruly(hook, "print")
    done = boxes.run("read", "-j", "bad_n")
    assert json.loads(done.stdout)["value"] == 1
    assert done.stderr == "pmuctl: a plugin printed: NOISE\n" * 2
    done = boxes.run("stat", "-x,", "-e", "bad_n", "echo", "mine")
    assert done.stdout == "mine\n"
    assert len([line for line in done.stderr.splitlines() if "pmuctl: " not in line]) == 1


def test_so_does_what_its_c_code_prints(unruly):
    done = unruly("read", "printf").run("read", "-j", "bad_n")
    assert (json.loads(done.stdout)["value"], done.stderr) == (1, "NOISE\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    "words",
    [
        "stat -I 1 -e written,heat -- sleep 60",
        "stat -o fifo -e written -- sleep 60",
        "stat --record fifo -e written -- sleep 60",
        "export --textfile - --interval 0.01",
    ],
)
def test_a_signal_works_while_output_is_blocked(boxes, tmp_path, words, number):
    os.mkfifo(tmp_path / "fifo")
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)

    def is_blocked():
        with open(f"/proc/{process.pid}/wchan") as file:
            return re.search("pipe_w|wait_for_partner|fifo_open", file.read())

    popen = {"stdout": writer, "stderr": writer, "cwd": tmp_path}
    popen["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with boxes.start(*words.split(), **popen) as process:
        try:
            eventually(is_blocked)
            process.send_signal(number)
            assert process.wait(30) == 128 + number
        finally:
            process.kill()
            os.close(reader)
            os.close(writer)


def test_the_commands_end_is_seen_while_a_device_is_slow(boxes, tmp_path):
    boxes["sys/script.json"] = json.dumps({"n": {"rate": 1000, "late": {1: 4}}})
    options = "--plugin-file", scripted.__file__, "--read-timeout", 5, "-I", 3000, "-e", "n"
    boxes.run("stat", *options, "--record", tmp_path / "r", "sleep", "3.1")
    end = json_lines((tmp_path / "r").read_text())[-1]
    assert end["elapsed_ns"] < 6e9, "it waited for the next interval"


@pytest.mark.parametrize("descriptors", [5, 6, 8, 10])
def test_too_few_descriptors_give_one_line(boxes, descriptors):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))

    done = boxes.run("stat", "-e", "written", "true", preexec_fn=limit)
    assert "Too many open files" in done.stderr or done.returncode == 0


def test_without_threads_it_still_counts(boxes):
    script = """if True:
        import runpy, threading
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        runpy.run_module("pmuctl", run_name="__main__")
    """
    argv = ["stat", *boxes.options, "-j", "-e", "box_a/written/", *boxes.setting(a_written=105)]
    done = subprocess.run([sys.executable, "-c", script, *argv], capture_output=True, text=True)
    assert counts(done.stderr) == {"box_a/written/": 5000}


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_a_full_standard_output_gives_one_line(option):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PMUCTL, option], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "No space" in done.stderr
