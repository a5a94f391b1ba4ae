"""I/O that fio leaves out, and time in which it does none."""

import pytest

from pmuctl_fio._command import parse_command
from pmuctl_fio._job_files import find_traits

IOS = "fio_write_ios"


@pytest.mark.parametrize("option", ["exec_prerun=true", "exec_prerun=sleep~0.3 numjobs=2"])
def test_a_phase_after_a_jobs_own_command_has_its_rate_or_a_flag(bench, option):
    job = bench.job(f"[a] rw=write number_ios=300 rate_iops=500 group_reporting {option}")
    # A busy machine can only slow the jobs, or make the mark late, which passes no gate.
    most = 550 * (2 if "numjobs" in option else 1)
    result = bench.stat(job, options=["--assert", f"a: fio_write_iops > {most}"])
    assert result.status == 3
    assert result.value(IOS, "a") == result.value(IOS) == most // 550 * 300


def test_a_long_command_in_a_joined_phase_makes_it_partial(bench):
    result = bench.stat(bench.job("rw=write number_ios=9 [a] exec_prerun=sleep~0.3 [b]"))
    assert result.value(IOS, "a+b") == 18
    assert "exec_prerun" in result.reason(IOS, "a+b")


def test_a_ramp_inside_a_phase_makes_only_that_one_partial(bench):
    job = bench.job("""
        rw=write time_based runtime=200ms rate_iops=500
        [before] [r] stonewall rw=read [w] ramp_time=200ms [after] stonewall
    """)
    result = bench.stat(job, options=["--assert", "r+w: fio_write_iops < 1e6"])
    assert result.status == 3
    assert [phase for phase in result.rows if "ramp" in result.reason(IOS, phase)] == ["r+w", None]


def test_a_job_that_ends_inside_its_ramp_has_no_phase(each_bench):
    job = each_bench.job("[a] rw=write number_ios=50 rate_iops=500 ramp_time=60")
    result = each_bench.stat(job, options=["--assert", "a: fio_write_iops > 1"])
    assert (result.status, list(result.rows), result.value(IOS)) == (3, [None], 50)
    assert "'a' ended inside its ramp_time" in result.stderr


def test_a_job_that_verifies_inside_its_ramp_is_partial(bench):
    job = bench.job("[a] rw=write ioengine=psync size=64k verify=crc32c ramp_time=60")
    result = bench.stat(job, options=["--assert", "a: fio_write_ios >= 0"])
    assert result.status == 3
    assert "inside its ramp_time" in result.stderr


def test_a_job_without_stats_spoils_only_its_own_phase(each_bench):
    job = each_bench.job("""
        rw=write number_ios=9 group_reporting
        [fill] stats=0 [a] stonewall [b] [c] stonewall [d] stats=0
    """)
    result = each_bench.stat(job)
    partial = [phase for phase in result.rows if "stats=0" in result.reason(IOS, phase)]
    assert partial == ["fill", "c+d", None]
    assert (result.value(IOS, "a+b"), result.reason(IOS, "a+b")) == (18, "")


def test_a_job_without_a_name_counts_in_the_whole_run(each_bench):
    result = each_bench.stat(each_bench.job("stonewall rw=write number_ios=9 [a] [b;c]"))
    assert (result.by_phase(IOS), result.value(IOS)) == ({"a": 9}, 18)


def test_which_jobs_have_stats(tmp_path):
    (tmp_path / "off.inc").write_text("stats=0\n")
    (job := tmp_path / "job.fio").write_text(
        "[a]\ninclude off.inc\n[b] ; note\n[global]\nstats=0\n[c]\n[x]\nname=d\nstats=1\n[b]\n"
    )
    traits = find_traits(parse_command(["fio", "--name", "e", "--stats", "0", str(job)]))
    found = [traits.stats_of(name) for name in "abcdef"]
    assert found == [{"0"}, {"0", "1"}, {"0"}, {"1"}, {"0"}, set()]
