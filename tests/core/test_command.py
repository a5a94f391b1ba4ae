"""The measured command runs as it would without us, and nothing outlives a run."""

import os
import pwd
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from support.cli import PMUCTL, counts, json_lines

STAT = ["-j", "-e", "box_a/written/"]


def both_ways(boxes, *command, **popen):
    """What the command prints alone, and under stat."""
    popen = {"capture_output": True, "env": {"PATH": os.environ["PATH"]}, **popen}
    stat = [*PMUCTL, "stat", *boxes.options, *STAT, "--"]
    return [subprocess.run([*way, *command], **popen).stdout for way in ([], stat)]


def test_the_environment_is_the_same(boxes):
    given = {b"PATH": os.environb[b"PATH"], b"LANG": b"C", b"ODD": b"\xff\n="}
    alone, measured = both_ways(boxes, "env", env=given)
    assert alone == measured
    assert b"ODD" in alone


def test_the_descriptors_are_the_same(boxes, tmp_path):
    with open(tmp_path / "passed", "w") as passed:
        alone, measured = both_ways(boxes, "ls", "/proc/self/fd", pass_fds=[passed.fileno()])
        assert alone == measured
        assert str(passed.fileno()).encode() in alone.split()


@pytest.mark.parametrize("ignored", [None, signal.SIGHUP, signal.SIGINT, signal.SIGCHLD])
def test_the_signals_are_the_same(boxes, ignored):
    def prepare():  # always, or only one of the two would be started by posix_spawn
        if ignored:
            signal.signal(ignored, signal.SIG_IGN)

    command = "grep", "^Sig[BI]", "/proc/self/status"
    alone, measured = both_ways(boxes, *command, preexec_fn=prepare)
    assert alone == measured
    assert b"SigIgn" in alone


def test_the_descriptor_limit_is_the_same(boxes):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))

    assert both_ways(boxes, "sh", "-c", "ulimit -n", preexec_fn=lower) == [b"100\n"] * 2


def test_arguments_and_input_arrive_unchanged(boxes):
    script = 'cat; printf "[%s]" "$@"'
    alone, measured = both_ways(
        boxes, "sh", "-c", script, "-", "--", "-e", "", b"\xff", input=b"in"
    )
    assert alone == measured == b"in[--][-e][][\xff]"


@pytest.mark.parametrize("interval", [[], ["-I", 10]])
@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", 139), (":", 0)])
def test_the_exit_status_is_the_commands(boxes, interval, script, status):
    done = boxes.run("stat", *STAT, *interval, "sh", "-c", f"ulimit -c 0; {script}")
    assert (done.returncode, counts(done.stderr)) == (status, {"box_a/written/": 0})


def test_a_command_that_cannot_run(boxes, tmp_path):
    (tmp_path / "plain").write_text("")
    for command, status in ("no-such-command", 127), (tmp_path / "plain", 126), (tmp_path, 126):
        done = boxes.run("stat", *STAT, command)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1)


def start_sleeper(boxes, *options, **popen):
    script = f"echo 105 >{boxes.file('a/written')}; echo $$; exec sleep 60"
    process = boxes.start("stat", *STAT, *options, "sh", "-c", script, **popen)
    return process, int(process.stdout.readline())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_prints_the_counts_so_far_and_leaves_no_child(boxes, number, send):
    def heed():
        signal.signal(number, signal.SIG_DFL)

    process, child = start_sleeper(boxes, start_new_session=True, preexec_fn=heed)
    with process:
        send(process.pid, number)
        assert counts(process.stderr.read()) == {"box_a/written/": 5000}
    assert process.returncode == 128 + number
    assert not os.path.exists(f"/proc/{child}")


def test_a_closed_pipe_ends_quietly_and_leaves_the_command_running(boxes):
    process, child = start_sleeper(boxes, "-I", 10, "--log-fd", 1, "-D", 200)
    with process:
        process.stdout.close()
        assert process.wait() == 141
        assert Path(f"/proc/{child}/stat").read_text().split()[2] == "S"
        os.kill(child, signal.SIGKILL)
        assert process.stderr.read() == "Events disabled\n"


@pytest.mark.parametrize("duty", ["--post", "--record"])
def test_after_a_closed_pipe_what_else_was_asked_for_is_done(boxes, tmp_path, duty):
    def complaints(text):  # on a busy machine, a read at so short an interval can be late
        return [line for line in text.splitlines() if not line.startswith("pmuctl: box_")]

    made = tmp_path / "made"
    option = {"--post": f"touch {made}", "--record": made}[duty]
    command = "sh", "-c", "echo; sleep 0.3"
    with boxes.start("stat", *STAT, "-I", 10, "--log-fd", 1, duty, option, *command) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (complaints(process.stderr.read()), process.wait()) == ([], 141)
    assert duty == "--post" or complaints(boxes.run("report", made).stderr) == []
    assert made.exists()


@pytest.mark.parametrize("command", ["list", "read", "plugins", "doctor"])
def test_other_commands_end_quietly_on_a_closed_pipe(boxes, command):
    reader, writer = os.pipe()
    os.close(reader)
    with boxes.start(command, stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == ""
    assert process.returncode == 141


def test_a_full_disk_does_not_end_the_command(boxes):
    done = boxes.run("stat", *STAT, "-I", 10, "-o", "/dev/full", "sh", "-c", "sleep .2; echo ran")
    assert (done.returncode, done.stdout) == (1, "ran\n")
    assert done.stderr.count("No space left") == 1


def test_we_end_with_the_process_that_we_watch(boxes):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as watched:
        with boxes.start("stat", *STAT, "-I", 10, "-p", watched.pid) as process:
            assert json_lines(process.stderr.readline())
            watched.stdin.close()
            process.stderr.read()
        assert process.returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_run_as_drops_every_privilege_of_the_command_alone(boxes):
    user = pwd.getpwnam("nobody")
    boxes.root.chmod(0o700)
    script = "id -u; id -G; echo $HOME; grep CapEff /proc/self/status"
    done = boxes.run("stat", *STAT, "--run-as", "nobody", "/bin/sh", "-c", script, cwd="/")
    wanted = [str(user.pw_uid), str(user.pw_gid), user.pw_dir, "CapEff:", "0" * 16]
    assert (done.stdout.split(), counts(done.stderr)) == (wanted, {"box_a/written/": 0})
    assert "no user" in boxes.run("stat", *STAT, "--run-as", "no such user", "true").stderr
