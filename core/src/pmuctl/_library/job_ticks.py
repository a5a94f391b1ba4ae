"""The ticks of all a job's recordings as one table, in which nothing is counted twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from pmuctl._api.errors import ExpressionError
from pmuctl._api.text import some_of
from pmuctl._formats.series_keys import SeriesKeys
from pmuctl._formats.tidy import Blank, TidyTable
from pmuctl._record.folder import Job
from pmuctl._record.job import JobResults, Result
from pmuctl._record.reader import Recording, RecordingError
from pmuctl._record.replay import Additions, Replay
from pmuctl._record.shares import Share, shares
from pmuctl._results.doubts import Doubts
from pmuctl._results.job_view import JobView
from pmuctl._results.stream import Item, feed
from pmuctl._results.view import View

_MOST_FLAWS = 20


class JobDoubts:
    """What a job's totals say and its ticks do not. `add` each host's result, then the total."""

    def __init__(self) -> None:
        self.blanks: dict[Blank, None] = {}
        self._doubts = Doubts()

    def add(self, result: Result) -> None:
        for view in {view.phase: view for view in result.views.values()}.values():
            if result.host is None:
                self._doubts.add(view, [result.flaw])
            if view.lacks:
                self.blanks.update(dict.fromkeys(_blanks(result.host, view)))

    def notice(self, results: JobResults) -> str | None:
        flaws = some_of(results.flaws, _MOST_FLAWS, "; ")
        return self._doubts.notice(flaws and f"the total is partial: {flaws}", *results.notes())


def _blanks(host: str | None, view: JobView) -> Iterator[Blank]:
    """Those of a host's ranks or, in the total, of hosts."""
    for key in SeriesKeys().of(view.table):
        for row in view.table.input_rows(key.number):
            lacks = {} if view.table.events[row].failure else view.lacks.get(row, {})
            for why, names in lacks.items():
                for who in names:
                    where, device = (who, "") if host is None else (host, who)
                    yield Blank(where, view.phase, key.name, device, key.unit, str(why))


def fill_from_job(
    job: Job,
    additions: Additions,
    table: TidyTable,
    blanks: Iterable[Blank],
    phase: str = "",
    on_each: Callable[[int], None] = lambda done: None,
) -> None:
    """`JobResults` must have accepted the `additions`, and has told of any flaws."""
    additions = additions._replace(rules=())
    for done, share in enumerate(shares(job, []), 1):
        process = f"process {done}" if share.rank is None else f"rank {share.rank}"
        own = _those_that_apply(share.path, additions)
        with Recording(share.path) as recording:
            table.begin(recording, share.host, process, share.of_machine)
            feed(_counted(Replay(recording, own), share, phase), [table])
        on_each(done)
    for blank in blanks:
        table.blank(blank)


def _those_that_apply(path: str, additions: Additions) -> Additions:
    """A metric may name what only other hosts have."""

    def applies(metric: str) -> bool:
        with Recording(path) as recording:
            try:
                next(iter(Replay(recording, additions._replace(metrics=[metric]))))
            except ExpressionError:
                return False
        return True

    return additions._replace(metrics=list(filter(applies, additions.metrics)))


def _counted(replay: Replay, share: Share, phase: str) -> Iterator[Item]:
    try:
        for item in replay:
            if not isinstance(item, View):
                yield item
            else:
                yield from (view for view in share.counted(item) if phase in ("", view.phase))
    except RecordingError:  # the total too has the ticks before the damage, and is partial
        return
