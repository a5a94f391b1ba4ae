"""The same arguments through perf and pmuctl.

Each line is run in all three formats. The outputs must have the same shape: the same lines, fields
and keys in the same order, and numbers of the same form. System calls are counted, so that the
values must be equal too.
"""

import json
import os
import re
import shlex
import subprocess

import pytest

from pmuctl._cli.main import main
from support.cli import PMUCTL, pmuctl
from support.data import write_tree

WRITES = "syscalls:sys_enter_write"
# Nothing else makes writes of this size, so they can be counted on whole CPUs too.
SIZE = 100_003 + 2 * (os.getpid() % 10_000)
OURS = f"-e {WRITES} --filter 'count == {SIZE}'"
DD = f"dd if=/dev/zero of=/dev/null bs={SIZE} count=7 status=none"
WORDS = {
    "W": WRITES,
    "OURS": OURS,
    "DD": DD,
    "PINNED": f"taskset -c 0 {DD}",
    "CHILD": f"sh -c '{DD}; exit'",
}

EVERY_FORMAT = [
    "-e $W,task-clock,faults $DD",
    "-e msr/tsc/u,cs $DD",
    "-a $OURS $PINNED",
    "-a -A $OURS -e cpu-clock $PINNED",
    "-a --per-core $OURS -e cs $PINNED",
    "-a --per-die $OURS -e cs $PINNED",
    "-a --per-socket $OURS -e 99:1 $PINNED",
    "-a --per-node $OURS -e cs $PINNED",
    "-a --per-cache=L1 $OURS -e cs $PINNED",
    "-C 0 $OURS $PINNED",
    "-p $IDLE -e cs,task-clock --timeout 20",
    "-t $IDLE -e cs --timeout 20",
    "-p $IDLE --per-thread -e cs,faults --timeout 20",
    "-r 3 -e $W $DD",
    "-C 0 -I 20 --interval-count 2 $OURS",
    "-a -A -I 20 --interval-count 2 --summary $OURS",
    "-a --per-socket -I 20 --interval-count 1 -e cs",
    "-a -r 2 --per-core $OURS $PINNED",
]
ONE_FORMAT = [
    "-x, --event=$W --event faults:u,cs:k -- $DD",
    "-x, -e '{cs,$W}:u,all{faults,cs:D}:W' $DD",
    "-x, -e 'syscalls:sys_enter_writ*' $DD",
    "-x, -e software/config=2,name=mine/,1:2,software/r3/k $DD",
    "-x, -e mem:0x1000:w,mem:0x1000/8:w:u $DD",
    "-x, -e $W --filter 'fd == 1' --filter 'count < 10' $DD",
    "-x, -e $W $CHILD",
    "-x, -i -e $W $CHILD",
    "-x, --all-user -e $W,faults $DD",
    "-x, --all-kernel -e cs,faults $DD",
    "-x, --no-scale -e $W $DD",
    "-x, -a --no-merge $OURS $PINNED",
    "-x, -C 0 -e 99:1,cs -G /, $DD",
    "-x, --hybrid-merge -r 2 --table -e $W $DD",
    "-r 2 --table -e $W $DD",
    "-a --per-cache -I 20 --interval-count 1 -e cs",
    "-x, $OURS --timeout 20",
    "-x, -e faults --timeout 200 sleep 20",
    "-x, -D 1 -e $W sh -c 'sleep 0.5; $DD'",
    "-x, -D -1 -e $W $DD",
    "-x, -D -1 --control fifo:ctl,ack -e $W sh -c '$DD; echo enable >ctl; read a <ack; $DD'",
    "-x, -r 2 --pre 'echo pre; $DD' --post 'echo post' -e $W $DD",
    "-x, -S -e $W $DD",
    "-x, --summary -e $W $DD",
    "-x, --summary --no-csv-summary -e $W $DD",
    "-x, -I 60000 -e $W sh -c 'sleep 0.5; $DD'",  # perf prints nothing if it ends at once
    "-x, -e faults sh -c 'sleep 0.5; exit 7'",  # perf may miss the status of a quicker one
    "-x, -e faults sh -c 'kill -USR1 $$'",
    "-x, -o out -e $W $DD",
    "-x, -o out --append -e $W $DD",
    "-j -o out -e $W $DD",
    "-x, --log-fd 1 -e $W $DD",
    "-x '\\t' -e $W,task-clock $DD",
    "--field-separator ';' -e $W $DD",
    "--quiet -e $W $DD",
    "-v -x, -o out -e $W $DD",
    "-B -e $W $DD",
    "--no-big-num -e $W,task-clock $DD",
    "-n $DD",
]
LINES = [f"{form}{line}" for line in EVERY_FORMAT for form in ("", "-x, ", "-j ")] + ONE_FORMAT

# What either says beside its counts.
NOTE = re.compile(
    r"(# )?pmuctl: |Warning:|WARNING:|timeout < |workload '|(# )?Events (dis|en)abled"
    r"|\w+: (Terminated|User defined)|Using CPUID|Control descriptor|\S+: \d+ \d+ \d+$"
)
SPREAD = re.compile(r"\( *\+- *[\d.]+% *\)")
NUMBER = re.compile(r"(?<![\w:=/.-])\d+(\.\d+)?(?![\w:/])")


@pytest.fixture(scope="module")
def idle(perf, tracefs):
    """A process that never runs."""
    needed = ["-a", "-e", f"{WRITES},msr/tsc/,mem:0x1000:w", "-G", "/", "true"]
    trial = subprocess.run([perf, "stat", "-x,", *needed], capture_output=True, text=True)
    if trial.returncode or "<not supported>" in trial.stderr or 0 not in os.sched_getaffinity(0):
        pytest.skip("needs root, CPU 0, cgroups, breakpoints, tracepoints and the msr PMU")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process.pid


def expand(line, idle):
    words = WORDS | {"IDLE": str(idle)}
    return shlex.split(re.sub(r"\$([A-Z]+)", lambda match: words[match[1]], line))


def outcome(program, arguments, folder):
    """The exit status, and the lines of standard output, standard error and the file `out`."""
    folder.mkdir()
    (folder / "out").write_text("earlier\n")
    for fifo in "ctl", "ack":
        os.mkfifo(folder / fifo)
    done = subprocess.run(
        [*program, *arguments],
        cwd=folder,
        env={**os.environ, "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    texts = done.stdout, done.stderr, (folder / "out").read_text()
    return done.returncode, *([line for line in t.splitlines() if line.strip()] for t in texts)


def blur(text):
    """Keeps only how many decimals each number has."""
    return NUMBER.sub(lambda match: "N" + re.sub(r"\d", "0", match[1] or ""), text)


def shape(line):
    if line.startswith("# started on "):
        return "# started on"
    if line.startswith("{"):
        row = json.loads(line)
        exact = ["event", "unit", "cpu", "core", "die", "socket", "node", "thread", "counters"]
        exact += ["cache", "cluster", "cgroup"]
        exact += ["counter-value"] * (row["event"] == WRITES)
        return [
            (key, value if key in exact else blur(value) if type(value) is str else type(value))
            for key, value in row.items()
            if key not in ("pmu", "labels", "reason")
        ]
    counted = re.search(rf"(\d+)[ ,;\t]+{WRITES}\b", line)
    line = re.sub(r"\([+-]([\d.]+)\) #+$", r"(\1) #", line)  # a run of --table
    # perf leaves out a spread of zero, and so do we.
    return re.sub(" +", " ", blur(SPREAD.sub("", line))).strip(), counted and counted[1]


@pytest.mark.parametrize("line", LINES)
def test_stat(perf, idle, tmp_path, line):
    arguments = ["stat", *expand(line, idle)]
    shapes = []
    for name, program in ("theirs", [perf]), ("ours", PMUCTL):
        status, *streams = outcome(program, arguments, tmp_path / name)
        shapes.append([status, *([shape(x) for x in s if not NOTE.match(x)] for s in streams)])
    theirs, ours = shapes
    assert ours == theirs
    assert "--quiet" in line or theirs[1:] != [[], [], [shape("earlier")]]


@pytest.mark.parametrize("flags", ["", "-d", "-ddd"])
def test_default_figures_have_perfs_names(perf, idle, tmp_path, flags):
    def figures(program, folder):
        _, _, lines, _ = outcome(program, ["stat", "-j", *flags.split(), "true"], folder)
        return {json.loads(line).get("metric-unit") for line in lines if line[0] == "{"}

    theirs, ours = figures([perf], tmp_path / "theirs"), figures(PMUCTL, tmp_path / "ours")
    common = {"CPUs  CPUs_utilized", "cs/sec  cs_per_second", "faults/sec  page_faults_per_second"}
    assert common | {"migrations/sec  migrations_per_second"} <= ours & theirs
    assert ("%  l1d_miss_rate" in ours) == bool(flags)
    assert ("%  l1_prefetch_miss_rate" in ours) == (flags == "-ddd")


@pytest.mark.parametrize("form", ["-x,", "-j"])
def test_metric_only(perf, idle, tmp_path, form):
    arguments = ["stat", form, "--metric-only", "-C", "0", "-A", "-M", "cs_per_second", "true"]
    theirs, ours = (
        [re.sub(r"\d+\.\d+", "N", line) for line in outcome(program, arguments, tmp_path / name)[2]]
        for name, program in [("theirs", [perf]), ("ours", PMUCTL)]
    )
    assert ours == theirs != []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-e nosuch", "unknown event"),
        ("-e cs -A", "-A needs CPUs"),
        ("-e cs --per-thread", "--per-thread needs"),
        ("-e cs -G /", "-G needs CPUs"),
        ("-a -G / -e cs", "-G must follow"),
        ("-a -e cs -G nosuch", "cgroup"),
        ("--filter x -e cs", "--filter must follow"),
        ("-e cs -I 100 --timeout 100", "conflict"),
        ("-e cs --interval-count 2", "needs -I"),
        ("-e cs -B -x,", "conflict"),
        ("-e cs --all-user --all-kernel", "conflict"),
        ("-e cs -o out --log-fd 2", "conflict"),
        ("-e cs --log-fd 77", "not open"),
        ("-e cs --control nosuch", "bad value"),
        ("-e cs -p 4194305", "no running process"),
        ("-e cs -C 9999", "not online"),
        ("-e 99:1", "no PMU of type 99"),
        ("-M nosuch", "unknown metric"),
        ("-e cs --table", "needs -r"),
        ("-e cs -I 100 --interval-clear", "needs a terminal"),
        ("-e cs -a --per-cache=L5", "takes L1"),
        ("-e cs -a -G / --for-each-cgroup /", "conflict"),
        ("-e cs -a --for-each-cgroup ^nosuch$", "no cgroup"),
        ("--cputype nosuch -e cs", "--cputype"),
    ],
)
def test_both_refuse_before_the_command_runs(perf, idle, tmp_path, line, words):
    arguments = ["stat", *line.split(), "echo", "ran"]
    status, stdout, _, _ = outcome([perf], arguments, tmp_path / "theirs")
    assert status and not stdout
    status, stdout, (message,), _ = outcome(PMUCTL, arguments, tmp_path / "ours")
    assert status in (1, 2) and not stdout and words in message


def test_each_of_perfs_flags_is_known_or_refused_by_name(perf, capfd):
    usage = subprocess.run([perf, "stat", "-h"], capture_output=True, text=True).stderr
    flags = {
        flag for pair in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", usage, re.M) for flag in pair
    }
    assert len(flags) > 60
    main(["stat", "--help"])
    offered = set(re.findall(r"(?<![\w-])--?[\w-]+", capfd.readouterr().out))
    for flag in flags - offered - {"", "--scale"}:
        assert main(["stat", flag]) == 2
        assert f"perf's option {flag} is not supported" in capfd.readouterr().err


@pytest.mark.parametrize("flag", ["--per-cluster", "--per-cache", "--per-cache=L2"])
def test_made_up_places_have_perfs_names(perf, idle, tmp_path, monkeypatch, flag):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")
    files = {"online": "0-1", "possible": "0-1", "present": "0-1"}
    for cpu in 0, 1:
        place = {"physical_package_id": 0, "die_id": 0, "core_id": cpu, "cluster_id": 8 - 8 * cpu}
        files |= {f"cpu{cpu}/topology/{name}": text for name, text in place.items()}
        for index, shared in enumerate([cpu, cpu, "0-1"]):
            cache = {"level": index + 1, "shared_cpu_list": shared, "id": 5 + cpu * (index < 2)}
            cache |= {"type": "Unified", "size": "32K", "coherency_line_size": 64}
            cache |= {"number_of_sets": 64, "ways_of_associativity": 8}
            files |= {f"cpu{cpu}/cache/index{index}/{name}": text for name, text in cache.items()}
    write_tree(tmp_path / "sys/devices/system/cpu", {name: f"{t}\n" for name, t in files.items()})
    (tmp_path / "sys/bus").symlink_to("/sys/bus")
    monkeypatch.setenv("SYSFS_PATH", str(tmp_path / "sys"))
    theirs, ours = (
        list(
            map(shape, outcome(program, ["stat", "-j", "-a", flag, "-e", "cs", "true"], folder)[2])
        )
        for folder, program in [(tmp_path / "theirs", [perf]), (tmp_path / "ours", PMUCTL)]
    )
    assert ours == theirs != []


def test_switching_is_announced_when_perf_does(perf, idle, tmp_path):
    script = "for order in enable enable ping disable; do echo $order >ctl; read a <ack; done"
    arguments = ["stat", "-o", "out", "-e", "cs", "-D", "-1", "--control", "fifo:ctl,ack"]
    theirs, ours = (
        [
            line
            for line in outcome(program, [*arguments, "sh", "-c", script], folder)[2]
            if "Events" in line
        ]
        for folder, program in [(tmp_path / "theirs", [perf]), (tmp_path / "ours", PMUCTL)]
    )
    assert ours == theirs != []


def test_perfs_own_recording_is_neither_replaced_nor_misread(perf, idle, tmp_path):
    data = tmp_path / "perf.data"
    subprocess.run([perf, "stat", "record", "-o", data, "-e", "cs", "true"], capture_output=True)
    content = data.read_bytes()
    for arguments in ["record", "-e", "cs", "true"], ["report"]:
        done = pmuctl("stat", *arguments, cwd=tmp_path)
        assert done.returncode == 2 and "perf's own recording" in done.stderr
    assert data.read_bytes() == content


def test_repeats_show_progress_only_on_a_terminal(idle):
    command = [*PMUCTL, "stat", "-r", "2", "-e", "cs", "true"]
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(command, stderr=terminal, check=True)
        assert b"[run 2 of 2]" in screen.read(4096)
    assert b"[run" not in subprocess.run(command, capture_output=True).stderr


@pytest.mark.parametrize(
    "line",
    [
        "sched:sched_wak*",
        "--no-desc sched_process_e",
        "--raw-dump syscalls:sys_enter_w*",
        "--raw-dump --unit msr",
        "--unit msr pmu",
        "--details sched:sched_switch",
        "nosuch",
        "-j nosuch",
    ],
)
def test_list(perf, idle, tmp_path, line):
    theirs, ours = (
        [text.strip() for text in outcome(program, ["list", *line.split()], tmp_path / name)[1]]
        for name, program in [("theirs", [perf]), ("ours", PMUCTL)]
    )
    assert ours == theirs and (theirs or line == "nosuch")


@pytest.mark.parametrize("name", ["task-clock", "sched:sched_switch", "tsc"])
def test_list_has_perfs_json_keys(perf, idle, tmp_path, name):
    theirs, ours = (
        next(
            record
            for record in json.loads("".join(outcome(program, ["list", "-j", name], folder)[1]))
            if record.get("EventName") in (name, f"msr/{name}/")
        )
        for folder, program in [(tmp_path / "theirs", [perf]), (tmp_path / "ours", PMUCTL)]
    )
    theirs.pop("PublicDescription", None)
    assert list(ours) == [*theirs, "Plugin"] and ours["Unit"] == theirs["Unit"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("-I 60000 sh -c 'exit 7'", 7),
        ("-I 10 --interval-count 1 sleep 20", 0),
        ("--timeout 10 sleep 20", 143),
        ("--pre 'exit 5' true", 5),
        ("/dev/null", 126),
        ("no-such-command", 127),
        ("-p 4194305", 2),
        ("-A --per-core -a true", 2),
    ],
)
def test_our_own_exit_statuses(idle, tmp_path, line, status):
    assert outcome(PMUCTL, ["stat", "-e", "cs", *shlex.split(line)], tmp_path / "x")[0] == status


def test_our_own_departures_in_csv(idle, tmp_path):
    events = f"{{99:1,{WRITES}:u}},software/config=9,config1=1/"
    arguments = ["stat", "-x,", "-e", events, "-e", f"cs,{WRITES}", "--filter", "fd == 9"]
    _, _, lines, _ = outcome(PMUCTL, [*arguments, *DD.split()], tmp_path / "ours")
    note, failed, member, quoted, unfiltered, filtered = lines
    assert note.startswith("# pmuctl: 99:1: not supported")
    assert failed == "<not supported>,,99:1,0,100.00,,"
    assert member.startswith(f"7,,{WRITES}:u,")
    assert quoted.startswith('0,,"software/config=9,config1=1/",')
    assert unfiltered[0].isdigit() and filtered.startswith("0,")


def test_tasks_override_cpus(idle, tmp_path):
    arguments = ["stat", "-x,", "-e", "cs", "-a", "-p", str(idle), "true"]
    note, row = outcome(PMUCTL, arguments, tmp_path / "ours")[2]
    assert "override -a" in note and row.startswith("<not counted>,")
