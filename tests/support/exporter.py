"""Runs `pmuctl export` on loopback, and reads its pages."""

import contextlib
import re
import time
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, **headers):
    with _DIRECT.open(urllib.request.Request(url, headers=headers), timeout=60) as answer:
        return answer.read()


def samples(page):
    text = page if isinstance(page, str) else page.decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def by_device(page, name):
    return {
        sample.labels["device"]: sample.value for sample in samples(page) if sample.name == name
    }


@contextlib.contextmanager
def listening(boxes, *arguments):
    """Yields the exporter's process, whose `url` is that of its page."""
    with boxes.start("export", "--listen", "0", *arguments) as process:
        try:
            process.url = re.search(r"http://\S+", process.stderr.readline())[0]
            yield process
        finally:
            process.kill()


def eventually(attempt, patience=60):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + patience
    while not (result := attempt()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result
