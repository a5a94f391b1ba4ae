"""The exporter under 50 scrapers at once, each scrape reading 100 sensors anew."""

import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import PMUCTL, Row, resident_mb, sensor_tree


def run(quick: bool) -> Iterator[Row]:
    count = 1000 if quick else 10_000
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [PMUCTL, "export", "--listen", "0", "--min-interval", "0", "--plugin", "hwmon"]

    def scrape(url: str) -> None:
        with opener.open(url) as answer:
            if answer.read().count(b"_celsius{") != 100:
                raise RuntimeError("a page lacks sensors")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(50) as pool:
        env = os.environ | sensor_tree(Path(folder), 100)
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as exporter:
            try:
                url = re.search(r"http://\S+", exporter.stderr.readline())[0]
                held = []
                for scrapes in count // 10, count:
                    list(pool.map(scrape, [url] * scrapes))
                    time.sleep(0.5)
                    descriptors = len(os.listdir(f"/proc/{exporter.pid}/fd"))
                    held.append((resident_mb(exporter.pid), descriptors))
            finally:
                exporter.terminate()
    (size, open_before), (size_after, open_after) = held
    work = f"`export` after {count:,} scrapes by 50 at once, over before"
    yield f"{work}: memory", f"{size:.1f} to {size_after:.1f} MB", "", size_after / size, 1.05
    yield f"{work}: descriptors", f"{open_before} to {open_after}", "", open_after / open_before, 1
