"""The manual's code runs, its generated pages are current, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sys

import pytest

from support import wheels
from support.data import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page):
    """Each fenced block's language and text, and the file name that is given above it."""
    pattern = r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```"
    return re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def author(tmp_path):
    """Runs shell commands in a folder, with a `pip` that installs only beside this environment."""
    (folder := tmp_path / "work").mkdir()
    site = tmp_path / "site"
    programs = f"""
        pmuctl() {{ "$PYTHON" -I -c 'import runpy, site; site.addsitedir("{site}")
runpy.run_module("pmuctl", run_name="__main__")' "$@"; }}
        pip() {{ "$PYTHON" -m pip "$@" -q --no-deps --no-build-isolation --target {site}; }}
        pytest() {{ "$PYTHON" -m pytest -q "$@"; }}
    """

    def run(script):
        done = wheels.run(
            "bash", "-ec", programs + script, cwd=folder, env={"PYTHON": sys.executable}
        )
        return done.stdout + done.stderr

    run.folder = folder
    return run


@pytest.mark.skipif(not os.path.isdir("/sys/class/net/lo"), reason="needs a loopback interface")
def test_the_tutorial(author):
    shown = []
    for name, language, text in blocks(DOCS / "writing-a-plugin.md"):
        if language == "sh":
            shown.append(author(text))
        else:
            with (author.folder / (name or "net.py")).open("a") as file:
                file.write(text)
    wanted = [
        r"\d B +net_lo/tx_bytes/",
        r"(?s)[1-9][\d,]* B +net_lo/mtu/.*net_traffic",
        r"net_stat_rx_packets +\d",
        r"rx_bytes.* +[\d,]+ +bit",
        r"passed",
        r"(?s) 3 +delays/delays_wait/ .*mean 2\.50 ms.* 4\.00 ms +delays/delays_longest/",
        r"(?s)passed.*\nnet_\w+ \d+\n",
        r"1 passed",
    ]
    for pattern, text in zip(wanted, shown, strict=True):
        assert re.search(pattern, text), text


@pytest.mark.skipif(not os.path.isdir("/sys/class/net/lo"), reason="needs a loopback interface")
def test_the_example_of_a_check(author):
    pages = DOCS / "writing-a-plugin.md", DOCS / "verifying.md"
    parts = (next(text for _, kind, text in blocks(page) if kind == "python") for page in pages)
    (author.folder / "net.py").write_text("".join(parts))
    shown = author("PMUCTL_PLUGINS=none pmuctl doctor --verify -j --plugin-file net.py || true")
    assert int(re.search(r'"measured": (\d+), "expected": 50000', shown)[1]) >= 50_000


def test_a_new_plugin_installs_counts_and_passes_its_tests(author):
    shown = author("""
        pmuctl plugins new mine; cd pmuctl-mine; pip install .; pytest; pmuctl plugins check mine
        pmuctl stat -x, -e mine_forks -- sh -c '/bin/true; /bin/true; :'
    """)
    assert "4 passed" in shown
    assert int(re.search(r"(\d+),,mine/mine_forks/", shown)[1]) >= 2


@pytest.mark.parametrize("page", ["README.md", "docs/library.md", "docs/sample.md"])
def test_python_examples(page):
    examples = [text for _, language, text in blocks(REPOSITORY / page) if "import " in text]
    assert examples
    for text in examples:
        done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
        if "perf_event_paranoid" in done.stderr:
            pytest.skip("may not use perf events")
        assert (done.returncode, done.stderr) == (0, "")
        assert re.search(r"\d", done.stdout)


def test_generated_pages_are_current():
    for name, text in runpy.run_path(REPOSITORY / "scripts/reference.py")["pages"]().items():
        assert (DOCS / name).read_text() == text, "run scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_has_an_empty_cell(page):
    """In hooks.md, an empty cell means that a field lacks its `#:` comment."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    rows = re.findall(r"^ *\|.*", prose, re.MULTILINE)
    assert [row for row in rows if re.search(r"(?<!\\)\|\s*\|", row)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.name == "README.md" or f"({page.relative_to(REPOSITORY)})" in PAGES[0].read_text()
