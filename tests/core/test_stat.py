"""`stat`, `read`, `list` and `explain` on device PMUs."""

import csv
import json
import time

import pytest

from support.cli import counts, json_lines


def rows_until(process, wanted):
    """The rows of a running `stat -j -I`, up to the first that is wanted."""
    rows = []
    for line in process.stderr:
        rows += json_lines(line)
        if rows and wanted(rows[-1]):
            return rows
        assert len(rows) < 4000, rows[-4:]
    pytest.fail(f"it ended after {rows[-4:]}")


def test_a_bare_name_gives_a_row_for_each_device(boxes):
    done = boxes.run("stat", "-j", "-e", "written,heat", *boxes.setting(a_written=103))
    assert counts(done.stderr) == {
        "box_a/written/": 3000,
        "box_b/written/": 0,
        "box_a/heat/": 40.5,
        "box_b/heat/": -5,
    }
    assert json_lines(done.stderr)[0]["labels"] == {"serial": "SER-A"}
    assert (done.returncode, done.stdout) == (0, "")


def test_people_see_units_words_and_scope(boxes):
    events = "box_a/written/,box_b/heat/,box_b/alarms/"
    lines = boxes.run("stat", "-e", events, *boxes.setting(a_written=51300)).stderr.splitlines()
    assert [" ".join(line.split()) for line in lines[3:6]] == [
        "51,200,000 B box_a/written/ # 51.2 MB; device-wide",
        "-5.00 °C box_b/heat/ # device-wide",
        "2 box_b/alarms/ # worn; device-wide",
    ]


def test_an_event_that_fails_leaves_the_others_and_says_why_once(boxes):
    del boxes["sys/class/box/b/stored"]
    done = boxes.run("stat", "-x,", "-I", 20, "--interval-count", 3, "-e", "stored")
    rows = [line.split(",") for line in done.stderr.splitlines() if not line.startswith("#")]
    assert [row[1] for row in rows] == ["0", "<not supported>"] * 3
    assert done.stderr.count("this box has no such file") == 1


def test_the_summary_of_a_gauge_has_its_range(boxes):
    with boxes.start("stat", "-j", "-I", 20, "--summary", "-e", "box_a/heat/") as process:
        for level in 40.5, 70, 50:
            boxes.set("a/heat", int(level * 1000))
            rows_until(process, lambda row, level=level: row["counter-value"] == f"{level:.6f}")
        process.terminate()
        summary = json_lines(process.stderr.read())[-1]
    assert (summary["min"], summary["max"], float(summary["counter-value"])) == (40.5, 70, 50)
    assert 40.5 < summary["mean"] < 70


def test_every_reads_an_event_less_often(boxes):
    events = "box_a/written/,box_a/heat,every=1h/"
    done = boxes.run("stat", "-j", "-I", 20, "--interval-count", 5, "-e", events)
    names = [row["event"] for row in json_lines(done.stderr)]
    assert (names.count("box_a/written/"), names.count("box_a/heat,every=1h/")) == (
        5,
        2,
    )  # first and last


def test_the_total_of_a_seldom_read_counter_is_whole(boxes):
    options = "-j", "--summary", "-I", 300, "--interval-count", 2, "-e", "box_a/written,every=1h/"
    script = f"echo 101 >{boxes.file('a/written')}; exec sleep 60"
    done = boxes.run("stat", *options, "sh", "-c", script)
    assert [row["counter-value"] for row in json_lines(done.stderr)] == ["1000.000000"] * 2


def test_a_hung_device_holds_no_other_row_and_counts_late(boxes):
    with boxes.start("stat", "-j", "-I", 50, "-e", "written") as process:
        rows_until(process, lambda row: row["pmu"] == "box_b")
        boxes.set("a/written", "hang")
        rows_until(process, lambda row: "had not answered" in (row["reason"] or ""))
        boxes.set("b/written", 9)
        rows_until(process, lambda row: row["counter-value"] == "2000.000000")
        boxes.set("a/written", 104)
        late = rows_until(process, lambda row: row["counter-value"] == "4000.000000")[-1]
        process.terminate()
    assert late["pmu"] == "box_a"


def test_results_do_not_wait_for_a_hung_device(boxes):
    arguments = "-j", "--read-timeout", 0.5, "-e", "written", *boxes.setting(a_written="hang")
    with boxes.start("stat", *arguments) as process:
        rows = rows_until(process, lambda row: row["pmu"] == "box_b")
        assert process.poll() is None  # clean-up waits
        boxes.set("a/written", 100)
    assert [row["counter-value"] for row in rows] == ["<not counted>", "0.000000"]
    assert process.returncode == 0


def test_a_device_is_found_again_by_identity_not_by_name(boxes):
    with boxes.start("stat", "-j", "-I", 20, "-e", "box_a/written/") as process:
        rows_until(process, lambda row: True)
        boxes.file("a").rename(boxes.root / "unplugged")
        boxes.add("a", "SER-OTHER", written=10**6)
        rows_until(process, lambda row: row["counter-value"] == "<not counted>")
        boxes.add("z", "SER-A", written=500)
        gap = rows_until(process, lambda row: row["counter-value"] != "<not counted>")
        boxes.set("z/written", 502)
        rest = rows_until(process, lambda row: row["counter-value"] != "0.000000")
        process.terminate()
    assert gap[-1]["counter-value"] == "0.000000"
    assert rest[-1]["counter-value"] == "2000.000000"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-e", "writen"], 2, "did you mean 'written'"),
        (["-e", "written,,heat"], 2, "column 9"),
        (["-e", "box_c/written/"], 2, "box_a, box_b"),
        (["-e", "box_a/nope=1/"], 2, "no term 'nope'"),
        (["-e", "written:u"], 2, "cannot exclude"),
        (["-e", "written:p"], 2, "cannot sample"),
        (["-e", "written", "-p", "2147483000"], 2, "no running process"),
        (["-e", "written", "-o", "/no/such/folder/x"], 2, "cannot write"),
        (["-e", "written", "-I", "soon"], 2, "not a time"),
        (["-e", "written", "--nope"], 2, "--nope"),
        (["-M", "waist"], 2, "did you mean 'waste'"),
        (["-e", "heat", "-d"], 2, "name events with -e"),
    ],
)
def test_bad_input_gets_one_line_before_the_command_starts(boxes, arguments, status, words):
    done = boxes.run("stat", *arguments, "--", "echo", "ran")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_absent_hardware_is_no_unknown_event(boxes):
    del boxes["sys/class/box"]
    done = boxes.run("stat", "-e", "written", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no box was found; plug one in" in done.stderr
    assert "written" not in boxes.run("list").stdout
    assert "written" in boxes.run("list", "--all").stdout
    assert boxes.run("read").stderr == "pmuctl: no box was found; plug one in\n"


def test_a_mistake_leaves_an_old_output_file_whole(boxes, tmp_path):
    (tmp_path / "old").write_text("kept")
    for arguments in ["-e", "nope", "true"], ["-e", "written", "no-such-command"]:
        assert boxes.run("stat", "-o", tmp_path / "old", *arguments).returncode
    assert (tmp_path / "old").read_text() == "kept"


def test_read_gives_lifetime_totals(boxes):
    boxes.set("b/written", "fail")
    done = boxes.run("read", "-j", "written", "box_b/heat/")
    shared = {"event": "written", "unit": "B", "kind": "counter"}
    a, b = ({"pmu": f"box_{n}", "labels": {"serial": f"SER-{n.upper()}"}} for n in "ab")
    assert json_lines(done.stdout) == [
        {**a, **shared, "value": 100_000, "raw": 100, "reason": None},
        {**b, **shared, "value": None, "raw": None, "reason": "the box is busy; try again"},
        {**b, "event": "heat", "unit": "'C", "kind": "gauge", "value": -5, "raw": -5000}
        | {"reason": None},
    ]


def test_read_shows_what_is_unsupported_only_when_it_is_named(boxes):
    del boxes["sys/class/box/b/stored"]
    assert boxes.run("read").stdout.count("stored") == 1
    assert "<not supported>" in boxes.run("read", "stored").stdout


def test_each_listed_encoding_resolves_to_its_event(boxes):
    listed = [each for each in json.loads(boxes.run("list", "-j").stdout) if "Encoding" in each]
    explained = json_lines(boxes.run("explain", "-j", *(e["Encoding"] for e in listed)).stdout)
    assert [(e["pmu"], e["config"]) for e in explained] == [
        (pmu, config) for pmu in ("box_a", "box_b") for config in range(4)
    ]
    by_number = f"{explained[6]['type']}:2"
    assert json_lines(boxes.run("read", "-j", by_number).stdout)[0]["value"] == -5


HOSTILE = b'a,"b"\n</script>\x1b[2J\xff'


def test_text_from_devices_and_users_stays_text(boxes):
    boxes.set("a/serial", HOSTILE)
    for command in ["read"], ["list", "--pmus"], ["stat", "-e", "heat", "true", "\x1b[2J\n"]:
        done = boxes.run(*command)
        assert "\x1b" not in done.stdout + done.stderr
        assert "\\x1b[2J" in done.stdout + done.stderr
    shown = json_lines(boxes.run("stat", "-j", "-e", "box_a/heat/", "true").stderr)
    assert shown[0]["labels"]["serial"] == 'a,"b"\n</script>\x1b[2J?'
    done = boxes.run("stat", "-x,", "-e", "box_a/heat,name='x,\"y\"\n'/", "true")
    (row,) = csv.reader(done.stderr.splitlines())
    assert (row[:3], len(row)) == (["40.50", "'C", 'x,"y"\\x0a'], 7)


def test_ticks_keep_to_a_grid(boxes):
    started = time.monotonic()
    done = boxes.run("stat", "-j", "-I", 30, "--interval-count", 10, "-e", "box_a/heat/")
    times = [row["interval"] for row in json_lines(done.stderr)]
    assert len(times) == 10
    assert all(0.03 * number <= time for number, time in enumerate(times, 1))
    assert times[-1] < time.monotonic() - started


def test_options_may_stand_between_names(boxes):
    done = boxes.run("read", "box_a/heat/", "-j", "box_b/heat/")
    assert [row["value"] for row in json_lines(done.stdout)] == [40.5, -5]


def test_without_default_events_it_counts_the_overview(boxes):
    done = boxes.run("stat", "-j", *boxes.setting(a_written=103))
    assert counts(done.stderr) == {"box_a/box_written/": 3000, "box_b/box_written/": 0}
