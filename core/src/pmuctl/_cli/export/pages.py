"""Hands pages from the thread that reads devices to the threads that serve scrapers."""

from __future__ import annotations

import contextlib
import functools
import gzip
import os
import threading
from time import monotonic


class Page:
    def __init__(self, body: bytes) -> None:
        self.body = body

    @functools.cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.body, compresslevel=1)


class Pages:
    """A page serves all who wait for it, and all who come within `min_interval` after.

    `descriptor` is readable while a scraper waits for a new one.
    """

    def __init__(self, min_interval: float) -> None:
        self.descriptor, self._ask = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._min_interval = min_interval
        self._changed = threading.Condition()
        self._page: Page | None = None
        self._expires = 0.0
        self._asked = self._closed = False

    def get(self) -> Page | None:
        """None once the exporter is ending."""
        with self._changed:
            stale = self._page
            if not self._closed and (stale is None or monotonic() >= self._expires):
                if not self._asked:
                    self._asked = True
                    os.write(self._ask, b"?")
                self._changed.wait_for(lambda: self._closed or self._page is not stale)
            return None if self._closed else self._page

    def publish(self, body: bytes) -> None:
        with self._changed:
            with contextlib.suppress(BlockingIOError):
                os.read(self.descriptor, 1)
            self._page, self._asked = Page(body), False
            self._expires = monotonic() + self._min_interval
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            os.close(self.descriptor)
            os.close(self._ask)
