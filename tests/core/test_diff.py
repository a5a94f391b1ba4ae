"""`diff`."""

import pytest

from pmuctl._results.statistics import t_95
from support.boxes import NO_PLUGINS
from support.cli import json_lines, pmuctl
from support.recordings import row, write


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options, **later):
        """Each side is a value of `n` for each run."""
        for name, values, more in ("a", before, {}), ("b", after, later):
            write(tmp_path / name, more.pop("rows", [row("n")]), [[[v]] for v in values], **more)
        return pmuctl("diff", "a", "b", *options, cwd=tmp_path, env=NO_PLUGINS)

    return run


def test_single_runs_have_no_interval(diff):
    first = json_lines(diff([200], [210], "-j").stdout)[0]
    assert (first["before"], first["after"], first["change"], first["percent"]) == (200, 210, 10, 5)
    assert first["change_margin"] is first["before_margin"] is None


def test_repeated_runs_get_welchs_interval(diff):
    # Variances 2.5 and 10 over five runs: a standard error of 1.5811, at 5.88 degrees of freedom.
    runs = [98, 99, 100, 101, 102], [106, 108, 110, 112, 114]
    first = json_lines(diff(*runs, "-j").stdout)[0]
    assert first["before_margin"] == pytest.approx(2.776 * 0.70711, rel=1e-3)
    assert first["change_margin"] == pytest.approx(2.4589 * 1.5811, rel=1e-3)
    assert "+10.00% ± 3.89%" in diff(*runs).stdout
    assert "within the noise" in diff([90, 110], [91, 111]).stdout


@pytest.mark.parametrize(
    ("freedom", "t"),
    [(1, 12.706), (1.5, 6.017), (2, 4.303), (11, 2.201), (20, 2.086), (60, 2.0), (10**6, 1.96)],
)
def test_students_t(freedom, t):
    assert t_95(freedom) == pytest.approx(t, abs=0.001)


@pytest.mark.parametrize(
    ("before", "after", "flag", "limit", "words"),
    [
        (100, 105, "increase", "n=5%", None),
        (100, 106, "increase", "n=5%", "rose by 6 (6%)"),
        (100, 50, "increase", "n=0%", None),
        (100, 94, "decrease", "n=5%", "fell by 6"),
        (100, 111, "increase", "n=10", "rose by 11"),
        (0, 0, "increase", "n=5%", None),
        (0, 1, "increase", "n=500%", "from 0"),
        (2**70, 2**70 + 1, "increase", "n=0", "rose by 1"),
        (100, None, "increase", "n=5%", "no data for n: in b: it was busy"),
        (None, 100, "decrease", "n=5%", "in a: it was busy"),
        (100, 100, "increase", "other=5%", "neither recording has other"),
    ],
)
def test_limits(diff, before, after, flag, limit, words):
    done = diff([before], [after], f"--max-{flag}", limit)
    assert done.returncode == (3 if words else 0)
    assert words in done.stderr if words else not done.stderr


def test_a_limit_never_passes_on_less_than_the_whole_run(diff, tmp_path):
    limit = "--max-increase", "n=5%"
    assert diff([100, 100], [100, None], *limit).returncode == 3
    assert "exited with 1" in diff([100], [3], *limit, status=1).stderr
    assert "not in b" in diff([100], [90], *limit, rows=[row("n:u", aliases=["n"])]).stderr
    diff([100], [90])
    (tmp_path / "b").write_text((tmp_path / "b").read_text().rpartition('{"type":"end"')[0])
    assert pmuctl("diff", "a", "b", *limit, cwd=tmp_path).returncode == 3


def test_a_bad_limit_is_refused(diff):
    done = diff([1], [1], "--max-increase", "n=lots")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_devices_are_paired_by_identity_when_their_names_swap(boxes, tmp_path):
    def record(name, **values):
        options = "-e", "written,stored", "--record", tmp_path / name
        boxes.run("stat", *options, *boxes.setting(**values))

    record("first", a_written=110, a_stored=120)
    for old, new in ("a", "c"), ("b", "a"), ("c", "b"):
        boxes.file(old).rename(boxes.file(new))
    record("second", b_written=120, b_stored=150)
    done = pmuctl("diff", "first", "second", "-j", "-M", "waste", cwd=tmp_path, env=NO_PLUGINS)
    changes = {row["name"]: row["change"] for row in json_lines(done.stdout)}
    assert (changes["box_a/written/"], changes["box_b/written/"]) == (0, 0)
    assert changes["box_a/waste/"] == 1
