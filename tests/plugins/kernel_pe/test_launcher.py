"""Nothing of pmuctl is charged to the command."""

import mmap
import subprocess
import sys

import pytest

import pmuctl
from support.cli import counts
from support.cli import pmuctl as run

FREED = "kmem:mm_page_free"


@pytest.fixture
def large_caller():
    with mmap.mmap(-1, 200 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[:: mmap.PAGESIZE] = b"x" * (len(memory) // mmap.PAGESIZE)
        yield


def test_the_command_frees_no_more_pages_than_under_perf(
    perf, tracefs, may_count_everything, large_caller
):
    def under_perf():
        done = subprocess.run([perf, "stat", "-x,", "-e", FREED, "true"], capture_output=True)
        return int(done.stderr.split(b",")[0])

    def under_stat():
        return counts(run("stat", "-j", "-e", FREED, "true").stderr)[FREED]

    def under_the_library():
        return list(pmuctl.intervals(FREED, seconds=60, command=["true"]))[-1][FREED].value

    peer = max(under_perf() for _ in range(5))
    for way in under_stat, under_the_library:
        assert min(way() for _ in range(5)) <= 1.1 * peer


def test_the_commands_peak_memory_is_its_own(large_caller):
    with pmuctl.Command(["true"]) as command:
        command.start()
        command.wait()
    assert command.usage.ru_maxrss < 4096  # kB; any Python has more


def test_without_a_launcher_the_bias_is_stated():
    script = """if True:
        import runpy, pmuctl._measure.launcher as launcher
        launcher._launcher = lambda: None
        runpy.run_module("pmuctl", run_name="__main__")
    """
    for words in ["stat", "-e", "task-clock", "sh", "-c", "exit 7"], ["doctor"]:
        done = subprocess.run(
            [sys.executable, "-c", script, *words], capture_output=True, text=True
        )
        assert "there is no launcher" in done.stdout + done.stderr
        assert done.returncode == (7 if words[1:] else 0)
        usual = run(*words)
        assert "no launcher" not in usual.stdout + usual.stderr
