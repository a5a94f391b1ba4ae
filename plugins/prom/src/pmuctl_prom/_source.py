"""The server: when to ask it, who may share an answer, and what is new in one."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import attrs

from pmuctl import Missing, PmuctlError
from pmuctl_prom._families import fold
from pmuctl_prom._labels import Labels
from pmuctl_prom._settings import Address

if TYPE_CHECKING:
    from pmuctl import Run
    from pmuctl_prom._page import Page


@attrs.define(eq=False)
class Client:
    """An open batch."""

    #: Whether the core reads it at the start of a run.
    has_baseline: bool
    #: Whether it has no `every=`, and so is read in each round.
    is_always_read: bool
    #: The number of the last scrape that it was given.
    given: int = 0
    #: Whether it was opened amid a run, which makes its first read the tail of a round.
    has_joined: bool = False


class _Scrape(NamedTuple):
    answer: Page | Missing
    number: int
    round: int
    maker: Client | None
    #: Until when it answers questions about names: for as long again as it took.
    fresh_until: float


class Source:
    """A round is all the reads between two calls of `news`.

    Names are resolved on the main thread, perhaps while a late read is still under way.
    """

    def __init__(self, address: Address, token: str | None, timeout: float) -> None:
        self._address, self._token, self._timeout = address, token, timeout
        self._lock = threading.Lock()
        self._clients: list[Client] = []
        self._latest: _Scrape | None = None
        self._good: Page | None = None
        self._begun = self._ended = self._round = self._outages = 0
        self._in_run = self._has_begun = self._has_news = False
        #: The page of the round that has just ended, and that of the one before it.
        self._settled: Page | None = None
        self._previous: Page | None = None
        #: The names and labels that were asked for in vain, and what was said of them.
        self.awaited: dict[tuple[str, Labels], Missing] = {}

    def prepare(self, run: Run) -> None:
        self._in_run, self._has_begun = True, False
        self._settled = self._previous = None
        self._round += 1  # what was scraped so far is from before the run, and --pre
        run.cleanup.callback(setattr, self, "_in_run", False)
        # Said now, so that a mistyped name does not cost a whole run.
        for (name, _), why in self.awaited.items():
            run.say(f"waiting for {name}: {why}")

    def connect(self, client: Client, cleanup: ExitStack) -> None:
        client.has_joined = self._has_begun
        self._clients.append(client)
        cleanup.callback(self._clients.remove, client)

    def for_reading(self, client: Client) -> Page | Missing:
        scrape = self._latest
        if scrape is None or not self._may_share(scrape, client):
            scrape = self._scrape(client)
        client.given = scrape.number
        return scrape.answer

    def _may_share(self, scrape: _Scrape, client: Client) -> bool:
        """Only a run of `stat` shows where rounds end. It reads batches in the order of opening."""
        maker = scrape.maker
        return (
            self._in_run
            and scrape.round == self._round
            and scrape.number != client.given
            and maker is not None
            and maker.is_always_read
            and maker in self._clients[: self._clients.index(client)]
        )

    def for_names(self, *, anew: bool = False) -> Page | Missing:
        """The last good page, or why there is none. `anew` says that an older one will not do."""
        latest = self._latest
        is_wanted = not self._in_run and (anew or self._good is None)
        if latest is None or (is_wanted and monotonic() > latest.fresh_until):
            latest = self._scrape(None)
        return self._good or latest.answer

    def page_before(self, page: Page) -> Page | None:
        """That of the round before, if what it lacked can only have been counted since."""
        previous = self._previous
        if self._in_run and page is self._settled and previous is not None:
            return None if page.life.restart_since(previous.life) else previous
        return None

    def news(self) -> bool:
        with self._lock:
            latest, is_busy = self._latest, self._begun != self._ended
            was_read = latest and latest.round == self._round and latest.maker is not None
            self._round += 1
            has_news, self._has_news = self._has_news, False
        counting = [each for each in self._clients if each.has_baseline]
        self._previous, self._has_begun = self._settled, True
        if latest and was_read:
            self._settled = None if isinstance(latest.answer, Missing) else latest.answer
        elif is_busy or not any(each.is_always_read for each in counting):
            self._settled = None
        # Otherwise the round was only a poll of another PMU, and ended no interval.
        return has_news

    def _scrape(self, maker: Client | None) -> _Scrape:
        from pmuctl_prom._fetch import Refused, fetch
        from pmuctl_prom._page import Page

        with self._lock:
            self._begun += 1
            number, in_round, began = self._begun, self._round, monotonic()
        if maker is not None and maker.has_joined and not maker.given:
            in_round -= 1
        try:
            answer: Page | Missing
            try:
                text = fetch(self._address, self._token, self._timeout)
                answer = Page(text, self._address, self._outages)
            except PmuctlError as error:
                self._outages += isinstance(error, Refused)
                answer = Missing(error.reason, error.remedy)
            scrape = _Scrape(answer, number, in_round, maker, 2 * monotonic() - began)
            is_news = not isinstance(answer, Missing) and self._shows_more(answer)
            with self._lock:
                self._latest = scrape
                self._has_news |= is_news
                if not isinstance(answer, Missing):
                    self._good = answer
            return scrape
        finally:
            with self._lock:
                self._ended += 1

    def _shows_more(self, page: Page) -> bool:
        """Whether it has a new name, or a new series of a name that is awaited."""
        if (old := self._good) is None:
            return self._latest is not None
        if page.lines.keys() - old.lines.keys():
            return True
        return any(
            dict(page.lines[name]).keys() - dict(old.lines[name]).keys()
            for awaited, _ in list(self.awaited)
            for family in page.spellings.get(fold(awaited), ())
            if (name := family.sample_name)
        )
