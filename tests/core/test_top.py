import contextlib
import re
import shutil
import signal

import pytest

from support.terminal import Terminal


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    with contextlib.closing(Terminal()) as opened:
        yield opened


@pytest.fixture
def top(boxes, terminal):
    started = []

    def start(*arguments):
        started.append(boxes.start("top", "-I", "200", *arguments, **terminal.popen()))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_headlines_with_totals_and_warnings(boxes, terminal, top):
    top()
    screen = terminal.until(lambda text: text.count("0 B/s") == 2)
    assert re.search(r"box_a +SER-A\n +written +0 B/s +100(\.0+)? kB.*\n +heat +40\.50? °C", screen)
    assert "! box_b alarms: worn" in screen
    assert "stored" not in screen
    boxes.set("a/heat", 80_000)
    terminal.until("! box_a heat: above 70")


def test_a_change_shows_in_the_sparkline(boxes, terminal, top):
    top("-e", "box_a/written/", "-M", "twice=2 * box_a@heat@")
    terminal.until("0 B/s")
    boxes.set("a/written", 5000)
    screen = terminal.until(lambda text: re.search("written.*▁+█▁", text))
    assert re.search(r"twice +81", screen)
    assert "box_b" not in screen


def test_devices_come_and_go(boxes, terminal, top):
    top()
    terminal.until("SER-B")
    boxes.add("c", "SER-C", written=1, heat=12_340, alarms=0)
    assert "SER-C" in terminal.until("12.3")
    shutil.rmtree(boxes.file("a"))
    assert "40.5" not in terminal.until(lambda text: "box_a  gone" in text and "40.5" not in text)


def test_a_hung_device_stops_no_other(boxes, terminal, top):
    top()
    terminal.until("40.5")
    boxes.set("a/written", "hang")
    terminal.until("<not counted>")
    boxes.set("b/heat", 33_000)
    assert "40.5" not in terminal.until("33")


def test_it_follows_resizes_and_scrolls(terminal, top):
    top()
    terminal.until("SER-B")
    terminal.resize(70, 6)
    assert "SER-B" not in terminal.until("arrows scroll")
    terminal.type(b"G")
    terminal.until("-5")
    terminal.resize(120, 30)
    terminal.until(lambda text: len(text.split("\n")[0]) == 120 and "SER-A" in text)


@pytest.mark.parametrize(
    ("ending", "status"), [(b"q", 0), (b"\x03", 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_the_terminal_is_left_as_it_was(terminal, top, ending, status):
    before = terminal.modes()
    process = top()
    terminal.until("SER-B")
    assert terminal.modes() != before
    terminal.type(ending) if isinstance(ending, bytes) else process.send_signal(ending)
    terminal.until(lambda _: process.poll() is not None)
    terminal.text()
    assert process.returncode == status
    assert terminal.modes() == before
    assert terminal.output.endswith(b"\x1b[?25h\x1b[?1049l")  # the cursor, the first screen


@pytest.mark.parametrize("colours", [True, False])
def test_no_color(terminal, top, monkeypatch, colours):
    if not colours:
        monkeypatch.setenv("NO_COLOR", "1")
    top()
    terminal.until("worn")
    assert bool(re.search(rb"\x1b\[([0-9]+;)*3[0-8][;m]", terminal.output)) == colours


def test_text_from_devices_stays_text(boxes, terminal, top):
    boxes.file("a/serial").write_bytes(b"[red]x\x1b]0;owned\x07\n\xff")
    top()
    assert "[red]x" in terminal.until("SER-B")
    assert terminal.screen.title == ""


def test_a_mistake_is_named_before_the_screen_is_taken(terminal, top):
    assert top("-e", "writen").wait() == 2
    assert "written" in terminal.text()
    assert b"\x1b[?1049h" not in terminal.output


def test_without_a_terminal(boxes):
    done = boxes.run("top")
    assert done.returncode == 2
    assert "pmuctl stat -I" in done.stderr
