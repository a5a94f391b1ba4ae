import gzip
import json
import os
import shutil
import socket
import subprocess
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pmuctl._formats.series_names import series_name
from support.data import REPOSITORY
from support.exporter import by_device, eventually, get, listening, samples

WRITTEN, HEAT = "pmuctl_box_written_bytes_total", "pmuctl_box_heat_celsius"
HOSTILE = b'a"b\\c\n</script>\x1b[2J\xff} 1'
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus")


def page_of(boxes, *arguments):
    return boxes.run("export", "--textfile", "-", *arguments).stdout


def test_lifetime_totals_and_levels_are_labelled_by_identity(boxes):
    page = page_of(boxes)
    assert by_device(page, WRITTEN) == {"SER-A": 100_000, "SER-B": 7_000}
    assert by_device(page, HEAT) == {"SER-A": 40.5, "SER-B": -5}
    assert f"# TYPE {WRITTEN} counter" in page
    assert f"# TYPE {HEAT} gauge" in page
    for own in "up", "read_duration_seconds", "read_timestamp_seconds":
        assert by_device(page, f"pmuctl_{own}").keys() == {"SER-A", "SER-B"}
    assert not any("box_a" in s.labels.values() for s in samples(page) if "info" not in s.name)


def test_a_missing_value_is_left_out_and_explained(boxes):
    boxes.set("a/written", "fail")
    done = boxes.run("export", "--textfile", "-")
    assert by_device(done.stdout, WRITTEN) == {"SER-B": 7_000}
    assert "the box is busy; try again" in done.stderr


def test_chosen_events_and_metrics(boxes):
    page = page_of(boxes, "-e", "box_a/heat/", "-M", "twice=2 * heat")
    assert by_device(page, HEAT) == {"SER-A": 40.5}
    assert by_device(page, "pmuctl_metric_twice") == {"SER-A": 81, "SER-B": -10}
    assert WRITTEN not in page


@pytest.mark.parametrize(
    ("name", "unit", "counts", "series", "factor"),
    [
        ("power_on_hours", "h", True, "pmuctl_p_power_on_seconds_total", 3600),
        ("bytes_written", "B", True, "pmuctl_p_written_bytes_total", 1),
        ("used", "%", False, "pmuctl_p_used_ratio", 0.01),
        ("task-clock", "msec", True, "pmuctl_p_task_clock_seconds_total", 0.001),
        ("memory", "KiB", False, "pmuctl_p_memory_bytes", 1024),
        ("error_count", "", False, "pmuctl_p_error_count_value", 1),
    ],
)
def test_names_and_values_are_in_base_units(name, unit, counts, series, factor):
    given, by = series_name("p", name, unit, counts)
    assert (given, float(by)) == (series, factor)


def test_a_text_file_is_replaced_and_never_rewritten(boxes, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (file := folder / "boxes.prom").write_text("old")
    with file.open() as reader:
        assert boxes.run("export", "--textfile", file).returncode == 0
        assert reader.read() == "old"
    assert by_device(file.read_text(), WRITTEN)["SER-A"] == 100_000
    assert list(folder.iterdir()) == [file]
    assert file.stat().st_mode & 0o777 == 0o644


def test_a_text_file_is_kept_current(boxes, tmp_path):
    file = tmp_path / "boxes.prom"
    with boxes.start("export", "--textfile", file, "--interval", "50ms") as process:
        try:
            eventually(file.exists)
            boxes.set("a/written", 101)
            assert eventually(lambda: by_device(file.read_text(), WRITTEN).get("SER-A") == 101_000)
        finally:
            process.terminate()
    assert process.returncode == 143


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--listen", "example"], "does not end in a port"),
        (["--listen", "host:80"], "is not an address"),
        (["--textfile", "/no/such/x.prom"], "folder does not exist"),
        (["--textfile", "/dev/null"], "not a plain file"),
        (["--interval", "1"], "needs --textfile"),
        (["--textfile", "-", "-e", "writen"], "written"),
    ],
)
def test_bad_options(boxes, arguments, words):
    done = boxes.run("export", *arguments)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_port_in_use(boxes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = boxes.run("export", "--listen", taken.getsockname()[1])
    assert done.returncode == 2
    assert "choose another port" in done.stderr


def test_it_listens_on_loopback_and_serves_one_path(boxes):
    with listening(boxes) as exporter:
        assert exporter.url.startswith("http://127.0.0.1:")
        packed = get(exporter.url, **{"Accept-Encoding": "gzip"})
        assert by_device(gzip.decompress(packed), HEAT)["SER-A"] == 40.5
        with pytest.raises(urllib.error.HTTPError, match="404"):
            get(exporter.url + "/more")


def test_fifty_scrapers_share_one_read(boxes):
    with listening(boxes, "--min-interval", "1000") as exporter, ThreadPoolExecutor(50) as pool:
        boxes.set("a/written", 101)  # nothing was read before the first scrape
        pages = set(pool.map(get, [exporter.url] * 50))
        boxes.set("a/written", 102)
        pages |= set(pool.map(get, [exporter.url] * 50))
    (page,) = pages  # it holds the time of its read
    assert by_device(page, WRITTEN)["SER-A"] == 101_000


def test_a_hung_device_is_down_until_it_answers(boxes):
    with listening(boxes, "--min-interval", "0", "--read-timeout", "0.5") as exporter:
        eventually(lambda: by_device(get(exporter.url), "pmuctl_up") == {"SER-A": 1, "SER-B": 1})
        boxes.set("a/written", "hang")
        boxes.set("b/written", 8)
        for _ in range(3):
            page = get(exporter.url)
            assert by_device(page, "pmuctl_up") == {"SER-A": 0, "SER-B": 1}
            assert by_device(page, WRITTEN) == {"SER-B": 8_000}
        boxes.set("a/written", 105)
        eventually(lambda: by_device(get(exporter.url), WRITTEN).get("SER-A") == 105_000)


def test_devices_come_go_and_return_under_another_name(boxes):
    with listening(boxes, "--min-interval", "0") as exporter:
        get(exporter.url)
        boxes.add("c", "SER-C", written=1)
        shutil.rmtree(boxes.file("a"))
        page = get(exporter.url)
        assert by_device(page, WRITTEN) == {"SER-B": 7_000, "SER-C": 1_000}
        assert by_device(page, "pmuctl_up")["SER-A"] == 0
        boxes.add("z", "SER-A", written=200)
        assert by_device(get(exporter.url), WRITTEN)["SER-A"] == 200_000


def test_scrapes_and_changing_devices_leak_nothing(boxes):
    def held():
        return [len(os.listdir(f"/proc/{exporter.pid}/{kind}")) for kind in ("fd", "task")]

    with listening(boxes, "--min-interval", "0") as exporter:
        get(exporter.url)
        before = held()
        for number in range(100):
            boxes.add("c", f"SER-{number}", written=1)
            get(exporter.url)
            shutil.rmtree(boxes.file("c"))
            get(exporter.url)
        descriptors, threads = held()
    assert descriptors <= before[0] + 2
    assert threads <= before[1] + 6


def test_text_from_devices_stays_text(boxes):
    boxes.file("a/serial").write_bytes(HOSTILE)
    values = by_device(page := page_of(boxes), WRITTEN)
    assert sorted(values.values()) == [7_000, 100_000]
    assert any('a"b\\c' in device and "</script>" in device for device in values)
    assert "\x1b" not in page


@needs_prometheus
def test_promtool_accepts_the_page(boxes):
    boxes.file("a/serial").write_bytes(HOSTILE)
    page = page_of(boxes, "-e", "written,heat,alarms", "-M", "sum_ms=heat")
    done = subprocess.run(
        ["promtool", "check", "metrics"], input=page.encode(), capture_output=True
    )
    assert WRITTEN in page
    assert done.returncode == 0, done.stderr


@needs_prometheus
def test_the_alert_rules_pass_their_tests():
    test = ["promtool", "test", "rules", "pmuctl.rules.test.yml"]
    done = subprocess.run(test, cwd=REPOSITORY / "packaging/prometheus", capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_prometheus
def test_prometheus_scrapes_it(boxes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def query():
        try:
            answer = json.loads(get(f"http://{address}/api/v1/query?query={WRITTEN}"))
        except OSError:
            return None
        return {row["metric"]["serial"]: row["value"][1] for row in answer["data"]["result"]}

    with listening(boxes) as exporter:
        targets = [{"targets": [exporter.url.split("/")[2]]}]
        job = {"job_name": "pmuctl", "scrape_interval": "1s", "static_configs": targets}
        Path(tmp_path, "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with subprocess.Popen(
            [*command, f"--web.listen-address={address}"], cwd=tmp_path
        ) as server:
            try:
                assert eventually(query) == {"SER-A": "100000", "SER-B": "7000"}
            finally:
                server.kill()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_service_is_hardened():
    unit = REPOSITORY / "packaging/systemd/pmuctl-export.service"
    judge = ["systemd-analyze", "security", "--offline=true", "--threshold=30", unit]
    done = subprocess.run(judge, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Unknown key" not in done.stderr


def test_an_event_that_failed_to_open_is_tried_again_while_the_rest_stay_open(boxes, tmp_path):
    (tmp_path / "pair.py").write_text(f"""
import os, time
from pmuctl import Event, Missing, Opened, Pmu, hookimpl

discover = hookimpl(lambda: [Pmu("pair")])
list_events = hookimpl(lambda: [Event("opened", kind="gauge"), Event("shy", kind="gauge")])
read = hookimpl(lambda events, handle: [handle] * len(events))

@hookimpl(specname="open")
def open_pair(events):
    with open({str(tmp_path / "opens")!r}, "a") as log:
        log.write(".")
    why = None if os.path.exists({str(tmp_path / "ready")!r}) else Missing("it is not ready")
    return Opened(time.time_ns() // 1000, [why if e.name == "shy" else None for e in events])
""")
    with listening(boxes, "--plugin-file", tmp_path / "pair.py", "--min-interval", "0") as exporter:
        first = by_device(get(exporter.url), "pmuctl_pair_opened")
        eventually(lambda: get(exporter.url) and (tmp_path / "opens").read_text() == "..")
        assert by_device(get(exporter.url), "pmuctl_pair_opened") == first
        (tmp_path / "ready").touch()
        eventually(lambda: by_device(get(exporter.url), "pmuctl_pair_shy"))
