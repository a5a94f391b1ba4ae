"""`sum()` over devices, the functions over time, and excerpts of recordings."""

import pytest

import pmuctl
from pmuctl import Event, Metric, Missing, Pmu, hookimpl
from support.cli import json_lines
from support.cli import pmuctl as run
from support.data import CASES
from support.recordings import row, write


class Devices:
    """Each PMU's readings are its state; a counter gains that much at each read."""

    def __init__(self, *pmus):
        self.pmus, self.reads = pmus, {}

    @hookimpl
    def discover(self):
        return self.pmus

    @hookimpl
    def list_events(self, pmu):
        for name in pmu.state:
            yield Event(name, aliases=name.rstrip("01"), unique=name == "resets")
        if "out" in pmu.state:
            yield Metric("doubled", "2 * out")

    @hookimpl
    def read(self, pmu, events):
        reads = self.reads[pmu.name] = self.reads.get(pmu.name, 0) + 1
        gains = (pmu.state[event.name] for event in events)
        return [gain if isinstance(gain, Missing) else gain * reads for gain in gains]


def computed(expression, *events):
    disks = Devices(
        Pmu("disk_a", device="pci:a", state={"out": 10, "resets": 0, "odd": 1}),
        Pmu("disk_b", device="pci:b", state={"out": 30, "resets": 0, "odd": Missing("busy")}),
        Pmu("disk_port", redundant=True, state={"out": 30, "resets": 1, "own": 4}),
    )
    sensors = Devices(
        Pmu("heat_b", device="pci:b", state={"joules": 3}),
        Pmu("heat_a", device="pci:a", state={"joules": 5}),
        Pmu("heat_cpu", state={"zone0": 100, "zone1": 300}),
    )
    with (
        pmuctl.Catalog(plugins={"disk": disks, "heat": sensors}) as catalog,
        pmuctl.Session(*events, metrics=[f"x={expression}"], catalog=catalog) as session,
    ):
        return {count.name: count.value for count in session.read().all("x")}


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("sum(out)", 40),
        ("sum(doubled)", 80),
        ("sum(resets)", 1),
        ("sum(own)", 4),
        ("sum(zone)", 400),
        ("sum(out * joules)", 140),
        ("sum(zone) / sum(out)", 10),
        ("sum(out / heat_cpu@zone0@)", 0.4),
        ("sum(odd)", None),
        ("sum(3)", 3),
    ],
)
def test_a_sum_is_one_row(expression, wanted):
    assert computed(expression) == {"x": pytest.approx(wanted)}


def test_a_sum_beside_a_devices_own_figure():
    wanted = {"disk_a/x/": 0.25, "disk_b/x/": 0.75, "disk_port/x/": 0.75}
    assert computed("out / sum(out)") == computed("doubled / sum(doubled)") == wanted
    assert computed("sum(mine)", "disk_*/out,name=mine/") == {"x": 40}


def test_pmus_of_one_physical_device_are_joined():
    found = computed("out / joules")
    assert (found["disk_a/x/"], found["disk_b/x/"], found["disk_port/x/"]) == (2, 10, None)


@pytest.mark.parametrize(
    "expression",
    ["quantile(out, 2)", "quantile(out, out)", "p99(1)", "p99(doubled)", "sum(nothing)", "sum()",
     "avg_over_time(out)"],
)  # fmt: skip
def test_mistakes(expression):
    with pytest.raises(pmuctl.ExpressionError):
        computed(expression)


ROWS = [row("n"), row("level", kind="gauge")]
TICKS = [[10, 5], [30, 9], [20, 1], [60, 5]]


def report(tmp_path, *options, runs=(TICKS,)):
    done = run("report", write(tmp_path / "r", ROWS, runs, interval=1), "-j", *options)
    totals = [each for each in json_lines(done.stdout) if "interval" not in each]
    done.rows = {each["event"].removeprefix("dev/").rstrip("/"): each for each in totals}
    done.values = {name: each["counter-value"] for name, each in done.rows.items()}
    return done


def over_time(operand):
    return ",".join(f"{f}={f}_over_time({operand})" for f in ("min", "max", "avg", "slope"))


@pytest.mark.parametrize(
    ("operand", "wanted"),
    [
        ("n / duration_time", [10, 60, 30, 14]),
        ("level", [1, 9, 5, -0.8]),
        ("n * level", [20, 300, 160, 50]),
    ],
)
def test_functions_over_time(tmp_path, operand, wanted):
    values = report(tmp_path, "-M", over_time(operand)).values
    assert [float(values[name]) for name in ("min", "max", "avg", "slope")] == pytest.approx(wanted)


def test_over_repeated_runs_they_are_means(tmp_path):
    done = report(tmp_path, "-M", "x=max_over_time(n)", runs=[TICKS, [[20, 1], [5, 1]]])
    assert float(done.values["x"]) == 40 and done.rows["x"]["variance"] == 50


def test_a_gap_leaves_them_without_a_value_and_fails_their_gate(tmp_path):
    options = "-M", "x=max_over_time(level)", "--assert", "max_over_time(level) < 99"
    done = report(tmp_path, *options, runs=[[[1, 5], [1, None], [1, 5]]])
    assert done.returncode == 3 and "in an interval, it was busy" in done.rows["x"]["reason"]


def test_a_gauge_outside_the_function_holds_at_every_reading(tmp_path):
    assert report(tmp_path, "--assert", "level >= avg_over_time(level) - 4").returncode == 0
    assert report(tmp_path, "--assert", "level >= avg_over_time(level) - 3").returncode == 3


def test_coarse_steps_leave_a_gate_over_time_undecided(tmp_path):
    path = write(tmp_path / "r", [row("n", step=5)], [[[10], [10], [10]]], interval=1)
    for rule, status in (
        ("max_over_time(n / duration_time) < 16", 0),
        ("max_over_time(n / duration_time) < 12", 3),
    ):
        assert run("report", path, "--assert", rule).returncode == status


def test_a_stretch_of_time(tmp_path):
    done = report(
        tmp_path, "--from", 1, "--to", "3s", "-M", "x=min_over_time(n)", "--assert", "n == 50"
    )
    assert {name: float(text) for name, text in done.values.items()} == {
        "n": 50,
        "level": 1,
        "x": 20,
    }
    assert done.returncode == 0 and "from 1.000 s to 3.000 s" in done.stderr
    for options in ("--from", 9), ("--from", 2, "--to", 1), ("--phase", "x"):
        assert report(tmp_path, *options).returncode == 2
    assert run("report", write(tmp_path / "s", ROWS, [TICKS[:1]]), "--to", 1).returncode == 2


def test_a_part_of_a_run_says_which_recorded_assertions_it_leaves_out(tmp_path):
    path = write(tmp_path / "r", ROWS, [TICKS], interval=1)
    rule = '"rules":[{"name":"assert n < 0","expression":"n < 0","typed":true}],'
    path.write_text(path.read_text().replace('"type":"run",', f'"type":"run",{rule}'))
    assert "not judged" not in run("report", path).stderr
    for options in ("--from", 1), ("--to", 2, "-j"), ("--to", 2, "--assert", "n > 0"):
        done = run("report", path, *options)
        assert done.returncode == 0
        assert "are not judged on a part of the run: 'n < 0'; give --assert" in done.stderr
    again = run("report", path, "--from", 1, "--assert", "n < 0")
    assert again.returncode == 3 and "not judged" not in again.stderr


def test_a_stored_recording_with_phases_floats_and_histograms():
    done = run("report", CASES / "recording-v1-phases.jsonl", "-x,")
    assert done.stdout == (CASES / "recording-v1-phases.csv").read_text()
