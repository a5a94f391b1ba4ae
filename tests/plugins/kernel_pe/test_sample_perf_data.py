"""`pmuctl sample --perf-data`, read back by the lab's perf."""

import errno
import os
import re
import signal
import stat
import subprocess
import time
from collections import Counter

import pytest

from pmuctl import Host
from pmuctl._cli.main import main
from pmuctl_kernel_pe import _attr
from pmuctl_kernel_pe._sample import opening
from pmuctl_kernel_pe._syscalls import Kernel
from support.cli import PMUCTL, json_lines, pmuctl
from support.unprivileged import run_unprivileged

pytestmark = pytest.mark.usefixtures("may_count")

GROUP = "{cpu-clock,page-faults}:Su"
FAULTS = "{page-faults,minor-faults,task-clock}:Su"

# Work is measured in CPU time and in pages, so that a busy machine changes no share.
LIBRARY = """
#include <sys/mman.h>
#include <time.h>
void SPIN(long ms) {
    struct timespec t;
    for (long end = 0, now = 0; !end || now < end; end = end ? end : now + ms * 1000000) {
        for (volatile int i = 0; i < 200000; i++);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
        now = t.tv_sec * 1000000000L + t.tv_nsec;
    }
}
void TOUCH(long pages) {
    char *memory = mmap(0, pages << 16, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(memory, pages << 16, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) {
        memory[page << 16] = 1;
        for (volatile int i = 0; i < 30000; i++);
    }
}
"""
PROGRAM = """
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
void linked_touch(long);
void outer(long ms) { spin(ms); }
void *wander(void *name) {
    cpu_set_t allowed, one;
    pthread_setname_np(pthread_self(), name);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0, visits = 0; visits < 4; cpu = (cpu + 1) % CPU_SETSIZE) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one), sched_setaffinity(0, sizeof one, &one);
        touch(250), visits++;
    }
    return 0;
}
void *serve(void *unused) {
    pthread_setname_np(pthread_self(), "server");
    printf("%d\\n", gettid()), fflush(stdout);
    outer(60000);
    return 0;
}
int main(int count, char **words) {
    pthread_t first, second;
    if (!strcmp(words[1], "spin")) outer(300), touch(2000);
    if (!strcmp(words[1], "touch")) touch(500);
    if (!strcmp(words[1], "serve")) pthread_create(&first, 0, serve, 0), pause();
    if (!strcmp(words[1], "leave")) pthread_create(&first, 0, serve, 0), pthread_exit(0);
    if (!strcmp(words[1], "family")) {
        if (!fork()) wander("forked"), _exit(0);
        if (!fork()) execl(words[0], words[0], "touch", NULL);
        pthread_create(&first, 0, wander, "first"), pthread_create(&second, 0, wander, "second");
        linked_touch(2000);
        ((void (*)(long))dlsym(dlopen("libloaded.so", RTLD_NOW), "loaded_touch"))(3000);
        pthread_join(first, 0), pthread_join(second, 0), wait(0), wait(0);
    }
}
"""


def compile_to(path, source, prefix, *flags):
    names = [f"-DSPIN={prefix}spin", f"-DTOUCH={prefix}touch", "-D_GNU_SOURCE"]
    common = ["-O0", "-fno-omit-frame-pointer", "-fPIC", "-Wl,--build-id", "-xc", "-", "-o", path]
    try:
        subprocess.run(["cc", *names, *common, *flags], input=source, text=True, check=True)
    except FileNotFoundError:
        pytest.skip("needs a C compiler")


def build_program(path, libraries, prefix=""):
    linking = ["-pie", "-pthread", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-llinked", "-ldl"]
    renamed = re.sub(r"\b(spin|touch)\(", rf"{prefix}\1(", PROGRAM)
    compile_to(path, LIBRARY + renamed, prefix, *linking)
    return path


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    for name in "linked", "loaded":
        compile_to(folder / f"lib{name}.so", LIBRARY, f"{name}_", "-shared")
    return build_program(folder / "hot", folder)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/perf.data"


class Reader:
    """perf on one file. A complaint from it fails the test."""

    def __init__(self, perf, data):
        self.perf, self.data = perf, data

    def __call__(self, tool, *arguments, quiet=True):
        command = [self.perf, tool, "-f", "-i", self.data, *arguments]
        away = {"HOME": str(self.data.parents[1]), "DEBUGINFOD_URLS": ""}
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | away)
        assert done.returncode == 0 and not (quiet and done.stderr), done.stderr
        return done.stdout

    def report(self, keys="dso,sym", **options):
        """For each value of the sort keys, each member's sum. By `sym` alone, perf can hang."""
        layout = ["--stdio", "--no-children", "-g", "none", "-t", ";", "--show-total-period"]
        text = self("report", "--group", *layout, "--sort", keys, **options)
        rows = [line.split(";") for line in text.splitlines() if line and line[0] != "#"]
        found = {}
        for row in rows:
            cut = -len(keys.split(","))
            sums = [int(word) for word in " ".join(row[:cut]).split() if "%" not in word]
            found[" ".join(" ".join(row[cut:]).split())] = sums
        return found

    def sums(self, **options):
        """By thread and event, the sum of the periods that `perf script` shows."""
        sums = Counter()
        for line in self("script", "-G", "-F", "tid,period,event", **options).splitlines():
            tid, period, event = line.split()
            sums[int(tid), event[:-1]] += int(period)
        return sums


@pytest.fixture
def read(perf, data):
    return Reader(perf, data)


def record(data, *arguments):
    done = pmuctl("sample", "-j", "--perf-data", data, *arguments)
    assert done.returncode == 0, done.stderr
    return json_lines(done.stdout)


def our_sums(lines):
    sums = Counter()
    for thread in lines[:-1]:
        sums.update({(thread["tid"], name): n or 0 for name, n in thread["totals"].items()})
    return +sums


def hottest(rows, member=0):
    return max(rows, key=lambda key: rows[key][member])


def test_perf_names_the_hot_function_and_agrees_with_its_own_record(perf, program, data, read):
    *_, summary = record(data, "-e", GROUP, "-g", program, "spin")
    ours = read.report()
    assert [sum(each) for each in zip(*ours.values(), strict=True)] == [*summary["totals"].values()]
    assert (hottest(ours), hottest(ours, 1)) == ("hot [.] spin", "hot [.] touch")
    assert re.search(r" spin\n\s+\w+ outer\n\s+\w+ main\n", read("script", "-F", "ip,sym"))
    assert re.search(r"^ +[1-9]\d\.\d\d .*: +\w+: +\w", read("annotate", "--stdio", "spin"), re.M)

    own = [perf, "record", "-qN", "-o", data, "-e", GROUP, "-F", "1000", "-g", program, "spin"]
    subprocess.run(own, check=True, capture_output=True)
    theirs = read.report()
    assert ours["hot [.] spin"][0] == pytest.approx(theirs["hot [.] spin"][0], rel=0.25)
    assert ours["hot [.] touch"][1] == pytest.approx(theirs["hot [.] touch"][1], rel=0.25)


def test_the_header_describes_the_run(data, read):
    began = time.time()
    *_, summary = record(data, "-e", "{faults/name=mine/,cs}:Su", "-c", 1, "true")
    header = read("report", "--header-only")
    assert read("evlist", "-g").split() == ["{mine,cs}"]
    assert f"# os release : {os.uname().release}\n" in header
    assert f"# nrcpus online : {os.sysconf('SC_NPROCESSORS_ONLN')}\n" in header
    host, places = Host(), read("report", "--header-only", "-I")
    for cpu in host.online_cpus():
        socket, die, core = host.cpu_topology(cpu)
        assert f"# CPU {cpu}: Core ID {core}, Die ID {die}, Socket ID {socket}\n" in places
    assert f"# cmdline : pmuctl sample -j --perf-data {data} -e" in header
    assert began < float(re.search(r"= ([\d.]+) \(TOD\)", header)[1]) < time.time()
    times = read("script", "-F", "time").replace(":", "").split()
    assert len(times) == summary["samples"] and times == sorted(times, key=float)
    assert re.findall(r"time of \w+ sample : (\S+)", header) == [times[0], times[-1]]


def test_threads_children_and_libraries_each_get_their_own_counts(program, data, read):
    done = pmuctl("sample", "-j", "--perf-data", data, "-e", FAULTS, "-c", 10, program, "family")
    if "before Linux 6.12" in done.stderr:
        pytest.skip(done.stderr)
    lines = json_lines(done.stdout)
    assert done.stderr == "" and {line["type"] for line in lines} == {"thread", "summary"}
    assert read.sums() == our_sums(lines)
    faults = {key: sums[0] for key, sums in read.report("comm,dso,sym").items()}
    wanted = {f"{comm} hot [.] touch": 1000 for comm in ("first", "second", "forked")}
    wanted["hot hot [.] touch"] = 500
    wanted["hot liblinked.so [.] linked_touch"] = 2000
    wanted["hot libloaded.so [.] loaded_touch"] = 3000
    assert {key: faults[key] for key in wanted} == pytest.approx(wanted, abs=50)


def run_here(capfd, data, *arguments):
    assert main(["sample", "-j", "--perf-data", *map(str, [data, *arguments])]) == 0
    return json_lines(capfd.readouterr().out)


def test_an_old_kernel_gives_a_file_too(program, data, read, monkeypatch, capfd):
    real = Kernel.open

    def before_5_12(self, attr, *where):
        if attr.flags & opening._BUILD_ID or (attr.flags & _attr.INHERIT and attr.sample_type & 16):
            raise OSError(errno.EINVAL, "")
        return real(self, attr, *where)

    monkeypatch.setattr(Kernel, "open", before_5_12)
    lines = run_here(capfd, data, "-e", GROUP, "sh", "-c", f"{program} spin; exit")
    assert read.sums() == our_sums(lines) and hottest(read.report()) == "hot [.] spin"


def test_each_kind_of_core_is_a_group(program, data, read, tree, hybrid_cpus, monkeypatch, capfd):
    monkeypatch.setenv("SYSFS_PATH", str(tree.host.sys))
    lines = run_here(capfd, data, "-e", "{cycles,minor-faults}:Su", "-c", 5, program, "family")
    monkeypatch.delenv("SYSFS_PATH")
    assert read.sums() == our_sums(lines)
    groups = {f"{{cpu_{kind}/cycles/,minor-faults}}" for kind in ("core", "atom")}
    assert set(read("evlist", "-g").split()) == groups


@pytest.fixture
def serve(program):
    """Starts a process that spins in its second thread. Returns both ids."""
    started = []

    def start(mode="serve", program=program):
        started.append(subprocess.Popen([program, mode], stdout=subprocess.PIPE))
        return started[-1].pid, int(started[-1].stdout.readline())

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("mode", "target"), [("serve", "-p {0}"), ("serve", "-t {1}"), ("leave", "-a")]
)
def test_what_runs_already_has_its_names(mode, target, serve, data, read, request):
    if target == "-a":
        request.getfixturevalue("may_count_everything")
    pid, tid = serve(mode)
    lines = record(data, "-e", GROUP, *target.format(pid, tid).split(), "sleep", 0.3)
    assert read.sums(quiet=False) == our_sums(lines)
    own = read("script", "--tid", str(tid), "-F", "comm,ip,sym", quiet=False).splitlines()
    assert Counter(tuple(line.split()[::2]) for line in own).most_common()[0][0] == (
        "server",
        "spin",
    )


@pytest.mark.parametrize("is_running", [False, True])
def test_a_rebuilt_program_gives_no_wrong_name(is_running, program, serve, data, read, tmp_path):
    copy = tmp_path / "hot"
    copy.write_bytes(program.read_bytes())
    copy.chmod(0o755)
    target = ["-p", serve(program=copy)[0], "sleep", 0.2] if is_running else [copy, "spin"]
    record(data, "-e", GROUP, *target)
    assert hottest(read.report()) == "hot [.] spin"
    if str(copy) not in read("buildid-list"):
        assert not is_running
        pytest.skip("needs Linux 5.12, for build IDs")
    copy.unlink()
    build_program(copy, program.parent, prefix="other_")
    assert hottest(read.report(quiet=False)).startswith("hot [.] 0x")


def test_the_kernels_functions_are_named(may_count_everything, data, read):
    done = pmuctl("sample", "-g", "--perf-data", data, "-e", "cs", "-c", 1, "sleep", 0.01)
    if "addresses are hidden" in done.stderr:
        pytest.skip(done.stderr)
    chains = read("script", "-F", "ip,sym,dso")
    assert re.search(r"(?s) schedule \(\[kernel.kallsyms\]\).*nanosleep\S* \(/", chains)


def test_tracepoints_keep_their_names_and_counts(may_count_everything, tracefs, data, read):
    writes, dd = "syscalls:sys_enter_write", "dd if=/dev/zero of=/dev/null count=7 status=none"
    *_, thread, _ = record(data, "-e", f"{{syscalls:sys_exit_write,{writes}}}:S", *dd.split())
    assert read.sums()[thread["tid"], writes] == read("script").count(writes) == 7


def test_throttling_is_in_the_file(may_count_everything, tracefs, data, read):
    lines = record(data, "-e", "{sched:sched_stat_runtime,faults}:S", "-c", 1, "sleep", 0.01)
    throttles = re.search(r" THROTTLE events: +(\d+)", read("report", "--stats"))
    assert int(throttles[1]) == lines[-1]["throttled"] and read.sums() == our_sums(lines)


def test_losses_are_in_the_file_and_the_sums_still_agree(program, data, read):
    script = f"kill -STOP $PPID; {program} touch; kill -CONT $PPID; sleep 0.1; {program} touch"
    arguments = ["-j", "-g", "--perf-data", data, "-e", FAULTS, "-c", 1, "-m", 1]
    done = pmuctl("sample", *arguments, "sh", "-c", script)
    lines = json_lines(done.stdout)
    assert lines[-1]["lost"] > 100 and "the sample after a loss is charged" in done.stderr
    assert read.sums(quiet=False) == our_sums(lines)
    shown = read("script", "--show-lost-events", "-F", "tid", quiet=False)
    assert sum(map(int, re.findall(r"_LOST lost (\d+)", shown))) == lines[-1]["lost"]
    assert f"Total Lost Samples: {lines[-1]['lost']}\n" in read("report", "--stdio", quiet=False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_a_file_to_read(number, serve, data, read):
    arguments = ["sample", "-j", "--perf-data", data, "-e", GROUP, "-p", str(serve()[0])]
    with subprocess.Popen([*PMUCTL, *arguments], stdout=subprocess.PIPE, text=True) as running:
        # A drain's writes are quick, so the next are a tenth of a second away.
        while running.poll() is None and not (data.exists() and data.stat().st_size > 10_000):
            time.sleep(0.03)
        time.sleep(0.02)
        running.send_signal(number)
        lines = json_lines(running.stdout.read())
    assert hottest(read.report()) == "hot [.] spin" and os.listdir(data.parent) == [data.name]
    if number == signal.SIGINT:
        assert running.returncode == 130 and read.sums() == our_sums(lines)


def with_size_limit(blocks, *arguments):
    shell = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "-", *PMUCTL, "sample", "-j"]
    return subprocess.run([*shell, *map(str, arguments)], capture_output=True, text=True)


def test_when_no_more_fits_the_file_keeps_what_did_and_the_command_goes_on(program, data, read):
    script = f"sleep 0.3; {program} touch; sleep 0.5; echo ended"
    done = with_size_limit(100, "--perf-data", data, "-e", FAULTS, "-c", 1, "sh", "-c", script)
    kept = re.fullmatch(r".*: File too large; .* only the first (\d+) samples\n", done.stderr)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "ended")
    assert 0 < int(kept[1]) < json_lines(done.stdout)[-1]["samples"]
    assert read("script", "-F", "event").count("page-faults") == int(kept[1])


def test_when_nothing_fits_nothing_runs_and_an_old_file_stays(data):
    data.write_text("kept")
    done = with_size_limit(1, "--perf-data", data, "-e", GROUP, "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"pmuctl: cannot write {data}: File too large\n"
    assert data.read_text() == "kept" and os.listdir(data.parent) == [data.name]


def test_an_old_file_is_replaced_through_a_link_by_a_private_one(data):
    data.write_text("old")
    data.chmod(0o666)
    (link := data.with_name("link")).symlink_to(data)
    done = pmuctl("sample", "--perf-data", link, "-e", FAULTS, "-c", 1, "true", env={"SUDO_UID": 7})
    assert done.stdout.split()[:4] == ["pid", "tid", "thread", "samples"]
    assert ("run perf with sudo" in done.stderr) == (os.geteuid() == 0)
    assert data.read_bytes()[:8] in (b"PERFILE2", b"2ELIFREP") and link.is_symlink()
    assert stat.S_IMODE(data.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--perf-data - true", 2, "needs a file's name"),
        ("--perf-data . true", 2, "is a folder"),
        ("--perf-data fifo true", 2, "is a pipe"),
        ("--perf-data no/such true", 2, "cannot write no/such: No such file"),
        ("--perf-data old/under true", 2, "Not a directory"),
        ("--perf-data old -o ./old true", 2, "name the same file"),
        ("--perf-data old -o no/such true", 2, "cannot write no/such"),
        ("--perf-data old -p 999999999", 2, "no running process"),
        ("--perf-data old ./script", 127, "interpreter was not found"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_an_old_file_whole(arguments, status, words, tmp_path):
    (tmp_path / "old").write_text("kept")
    (tmp_path / "script").write_text("#!/no/such\n")
    (tmp_path / "script").chmod(0o755)
    os.mkfifo(tmp_path / "fifo")
    done = pmuctl("sample", "-e", GROUP, *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr and (tmp_path / "old").read_text() == "kept"
    assert sorted(os.listdir(tmp_path)) == ["fifo", "old", "script"]


def test_a_block_device_is_refused(data):
    try:
        os.mknod(data, stat.S_IFBLK | 0o600, os.makedev(0, 0))  # no driver has this number
    except PermissionError:
        pytest.skip("needs root")
    done = pmuctl("sample", "--perf-data", data, "-e", GROUP, "true")
    assert done.returncode == 2 and "is a block device" in done.stderr


def test_the_file_cannot_take_the_summary_too(data):
    with data.open("w") as output:
        command = [*PMUCTL, "sample", "--perf-data", data, "-e", GROUP, "true"]
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "is also standard output" in done.stderr


def test_without_root_user_space_is_named(paranoid, program, data, read):
    data.parent.chmod(0o777)
    program.parent.chmod(0o755)
    arguments = ["-j", "-g", "--perf-data", data, "-e", "{cpu-clock,faults}:S", program, "spin"]
    shell = ["sh", "-c", 'ulimit -l 64; exec "$@"', "-"]  # which leaves no room for larger rings
    done = run_unprivileged([*shell, *PMUCTL, "sample", *arguments], [data.parent, program.parent])
    assert done.returncode == 0 and "hidden" not in done.stderr, done.stderr
    assert read.sums() == our_sums(json_lines(done.stdout))
    assert read("evlist", "-g").split() == ["{cpu-clock:u,faults:u}"]
    assert hottest(read.report()) == "hot [.] spin"


def test_hidden_kernel_addresses_get_a_note(may_count_everything, tree, data):
    tree.write({"proc/kallsyms": "0000000000000000 T _text\n0000000000000000 T _etext"})
    done = pmuctl(
        "sample", "--perf-data", data, "-e", "faults", "true", env={"PROCFS_PATH": tree.host.proc}
    )
    assert done.returncode == 0 and "the kernel's addresses are hidden" in done.stderr


def test_call_chains_are_a_key_or_a_column(program):
    arguments = ["-g", "-e", FAULTS, "-c", 50, program, "touch"]
    *samples, _, _ = json_lines(pmuctl("sample", "-j", *arguments).stdout)
    assert {" ".join(each) for each in samples} == {"time_ns pid tid cpu ip values callchain"}
    assert all(each["callchain"][0] == each["ip"] for each in samples)
    heading, *lines = pmuctl("sample", *arguments).stdout.splitlines()
    *_, ip, _, _, _, chain = lines[lines.index("") - 3].split()
    inner, caller, *_ = chain.split(",")
    assert heading.endswith(" task-clock callchain") and inner == ip
    assert 0 < int(caller, 16) - int(inner, 16) < 4096  # main follows touch
