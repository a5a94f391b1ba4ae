"""Runs the commands of docs/recipes.md as they stand there, with nvme3 under /mnt/data."""

import csv
import re

import pytest

from support.data import REPOSITORY

PAGE = (REPOSITORY / "docs/recipes.md").read_text()
RECIPES = {
    section.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for section in PAGE.split("\n## ")[1:]
}
JOB_BYTES = 64 << 20
# It needs steady timing, so tests/plugins/fio runs it on the host.
del RECIPES["SNIA's steady-state test"]


@pytest.fixture(scope="module")
def run(guest):
    (guest.out / "job.fio").write_text(re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1])
    guest.run("""
        set -e; [[ $(xargs </sys/block/nvme3n1/device/serial) == DATACENTER3 ]]
        modprobe ext4; mkfs.ext4 -qF -E nodiscard,lazy_itable_init=0 /dev/nvme3n1
        mkdir -p /mnt/data /tmp/recipes; mount /dev/nvme3n1 /mnt/data; chmod 777 /mnt/data
        install -m 644 /out/job.fio /tmp/recipes; sync
    """)

    def run_script(script, check=True):
        prelude = 'sudo() { "$@"; }; rm -f /mnt/data/*.tmp; cd /tmp/recipes'
        return guest.run(f"{prelude}\n{script}", check=check)

    yield run_script
    guest.run("umount /mnt/data")


def value(text, name):
    """The number that begins the row of that name, or follows the name in `read`'s table."""
    found = re.search(rf"^ *([\d,.]+) .*\b{name}\b|^ *{name} +([\d,.]+)", text, re.MULTILINE)
    assert found, text
    return float((found[1] or found[2]).replace(",", ""))


def write_amplification(run, command):
    shown = run(command).stderr
    ratio = value(shown, "fdp_mbmw") / value(shown, "fdp_hbmw")
    assert value(shown, "nvme_waf") == pytest.approx(ratio, abs=0.006)
    assert "from the FDP statistics log" in shown


def heat(run, command):
    table = run(f"{command.strip()} >/dev/null && cat thermal.csv").stdout
    rows = list(csv.DictReader(line for line in table.splitlines() if line and line[0] != "#"))

    def column(name):
        return [float(text) for row in rows for key, text in row.items() if name in key and text]

    assert set(column("nvme_temperature")) == {49.85}
    assert max(column("nvme_write_throughput")) > 0


def written(run, command):
    assert 20 << 20 <= value(run(command).stderr, "smart_data_units_written") < 24 << 20


def wear(run, command, so_far):
    shown = run(command).stderr
    volume, seconds = value(shown, "smart_data_units_written"), value(shown, "time elapsed")
    assert volume >= JOB_BYTES - 512_000
    assert value(shown, "percent_of_rating") == pytest.approx(volume / 6e12, rel=0.01)
    assert value(shown, "days_to_rating") == pytest.approx(600e12 / volume * seconds / 86400, 0.1)
    assert value(shown, "nvme_dwpd") == pytest.approx(volume / (512 << 20) * 86400 / seconds, 0.1)
    assert value(run(so_far).stdout, "smart_data_units_written") >= volume


def gate(run, command):
    assert "failed" not in run(command).stderr
    warned = run(command.replace("/mnt/data", "WARNED2").replace("fio job.fio", "true"), False)
    assert warned.returncode == 3
    [failure] = [line for line in warned.stderr.splitlines() if "failed" in line]
    assert "WARNED2" in failure and "smart_critical_warning = 4" in failure


def choice(run, command):
    shown = run(command).stdout
    assert value(shown, "smart_temperature") == 49.85
    assert shown.count("49.85") == 2
    assert set(re.findall(r"serial (\w+)", shown)) == {"DATACENTER3"}


def unprivileged(run, command):
    done = run(f"{command.strip()} >/dev/null && stat -c %U /mnt/data/fio.tmp")
    assert done.stdout == "nobody\n"
    (drive,) = (line for line in done.stderr.splitlines() if "nvme3n1" in line)
    *_, by_the_kernel, by_the_drive = map(float, re.findall(r"([\d.]+) MB", drive))
    assert 66 < by_the_kernel < 72 and 66 < by_the_drive < 72


def steady_state(run, command):
    job = re.search(r"```ini\n(\[global\].*?)```", PAGE, re.DOTALL)[1]
    for pattern, small in (
        ("900G", "16M"),
        ("runtime=600", "runtime=6"),
        ("runtime=60", "runtime=2"),
    ):
        job = job.replace(pattern, small)
    # No emulated write takes a minute, or only a nanosecond. No drive's WAF is below 1.
    doomed = ["steady: nvme_waf < 0.5", "steady: p99(fio_write_latency) < 1e-6"]
    rules = " ".join(f"--assert '{rule}'" for rule in doomed)
    command = command.replace("< 5", "< 60000").replace("-- fio", f"{rules} -- fio")
    done = run(f"cat >qualify.fio <<'END'\n{job}END\n{command}", False)
    assert done.returncode == 3
    assert re.findall(r"assertion '(.*)' failed", done.stderr) == doomed, done.stderr
    assert "no data" not in done.stderr

    phases = dict(re.findall(r"Phase (\w+),(.*?)(?=Phase|Whole run)", done.stderr, re.DOTALL))
    assert list(phases) == ["precondition", "steady", "idle"]
    writes = [int(count) for count in re.findall(r"rwts: total=\d+,(\d+)", done.stdout)]
    assert [value(text, "fio_write_ios") for text in phases.values()] == writes
    assert value(phases["steady"], "fio_write_latency") == writes[1]
    # The file system's journal is all that the drive gets beyond fio's own writes. A job that
    # follows another at once is not held, so the readings may be up to 5% of a phase late.
    for text, size in zip(phases.values(), (2 * 16 << 20, writes[1] * 4096, 0), strict=True):
        assert value(text, "fio_write_bytes") == size
        assert 0.95 * size <= value(text, "fdp_hbmw") < 1.05 * size + (1 << 20)


CHECKS = {
    "Write amplification of a run": write_amplification,
    "Heat against throughput": heat,
    "What a job wrote": written,
    "Wear against a warranty": wear,
    "Pass or fail": gate,
    "Choose a drive": choice,
    "Keep the workload out of root": unprivileged,
    "Gate the steady state alone": steady_state,
}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(run, title):
    CHECKS[title](run, *RECIPES[title])


def test_fio_figures_as_another_user(run):
    done = run("""
        pmuctl stat --run-as nobody -M fio -- fio job.fio job.fio --output=/mnt/data/out.tmp
        stat -c %U /mnt/data/out.tmp; grep -c 'total=0,64,' /mnt/data/out.tmp; ls -A /dev/shm
    """)
    assert done.stdout == "nobody\n2\n"
    assert value(done.stderr, "fio_write_bytes") == 2 * JOB_BYTES
