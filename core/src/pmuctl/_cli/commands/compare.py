"""Run commands in turn, and say which costs less and whether the difference is real.

pmuctl compare 'gzip -c big' 'zstd -c big'
pmuctl compare -r 20 --warmup 3 -L level 1,6,9 'gzip -{level} -c big'
pmuctl compare -e instructions --max-increase instructions=2% --markdown ./old ./new
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from pmuctl._api.errors import CommandError, PmuctlError, UsageError
from pmuctl._cli.arguments import GATE_FAILED
from pmuctl._cli.compare.commands import Variant, variants
from pmuctl._cli.compare.options import BUDGET, add_arguments, request_of
from pmuctl._cli.compare.results import check_result_arguments, present
from pmuctl._cli.compare.streams import redirected
from pmuctl._cli.messages import Messages
from pmuctl._cli.options import settings
from pmuctl._cli.output import STDERR
from pmuctl._cli.progress import RoundCounter
from pmuctl._cli.stat.refusal import Refusal
from pmuctl._cli.stat.request import Request
from pmuctl._formats.comparison.records import compare_records
from pmuctl._resolve.catalog import Catalog
from pmuctl._results.phases import no_phase, of_excerpt
from pmuctl._results.sides import Side
from pmuctl._results.stream import Item, RunEnd, RunStart, feed, summary_of
from pmuctl._results.view import View
from pmuctl._sources.rounds import Plan, Rounds
from pmuctl._sources.runner import Runner

if TYPE_CHECKING:
    from pmuctl._cli.compare.recordings import RoundRecorder

__all__ = ["add_arguments", "run", "settings"]


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    check_result_arguments(options, "compare")
    commands = variants(options)
    if options.limits and len(commands) < 2:
        raise UsageError("a limit is on the change from the first command", "give a second one")
    request = request_of(options, catalog, messages)
    if options.phase and not any(pmu.pushed for pmu in request.query.pmus):
        raise UsageError("--phase needs phases to be marked", "add --app or --from-output")
    for syntax in dict.fromkeys(each.shell_syntax for each in commands if each.shell_syntax):
        messages.say(f"there is no shell to act on '{syntax}'; if it is meant for one, add --shell")
    comparison = _Comparison(options, commands, request, messages)
    stop = comparison.measure()
    sides, status = comparison.sides, 0
    if sides[0].summaries:
        runs, planned = len(sides[0].last.runs), sides[0].last.planned
        notices = (
            [f"it was stopped after {runs} of {planned} rounds: {stop.reason}"] if stop else []
        )
        status = present(options, sides, notices, lambda r: compare_records(r, sides), messages)
    for remark in request.unmatched():
        messages.say(remark)
    if stop is not None:
        raise stop
    return status or int(any(each.has_failed for each in comparison.recorders))


class _Comparison:
    def __init__(
        self,
        options: argparse.Namespace,
        commands: Sequence[Variant],
        request: Request,
        messages: Messages,
    ) -> None:
        self._options, self._request, self._messages = options, request, messages
        limited = [limit.name for limit in options.limits]
        self.sides = [
            Side(c.name, f"'{c.name}'", limited, c.parameters, c.family) for c in commands
        ]
        self._ends: list[list[RunEnd]] = [[] for _ in commands]
        specs = [request.spec._replace(command=c.argv, pre=c.pre, post=c.post) for c in commands]
        budget = options.budget or BUDGET * len(specs)
        self._plan = Plan(specs, options.warmup, options.repeat, budget)
        self.recorders = [] if options.record is None else self._recorders()
        self._has_begun = False

    def _recorders(self) -> list[RoundRecorder]:
        from pmuctl._cli.compare.recordings import RoundRecorder, paths_in

        options, request = self._options, self._request
        paths = paths_in(options.record, [side.name for side in self.sides], force=options.force)
        header = request.header()._replace(repeat=options.repeat or 0)
        return [
            RoundRecorder(
                path,
                header._replace(command=spec.command, title=side.subject),
                request.query,
                self._messages,
            )
            for path, spec, side in zip(paths, self._plan.specs, self.sides, strict=True)
        ]

    def measure(self) -> PmuctlError | None:
        """Returns what stopped it early, if anything did. The finished rounds are kept."""
        options, messages, stop = self._options, self._messages, None
        shows_progress = os.isatty(STDERR) and not options.show_output
        with (
            redirected(messages, show_output=options.show_output),
            Runner(options.run_as, (), messages.note, messages.say) as runner,
        ):
            rounds = Rounds(runner, self._plan, self._check)
            self._counter = RoundCounter(rounds, messages, wanted=shows_progress)
            try:
                with closing(self._counter):
                    for runs in rounds:
                        self._keep(runs)
            except PmuctlError as error:
                stop = error
            if runner.signal and rounds.wanted > rounds.done:
                when = "" if rounds.done else " before a round was finished"
                stop = CommandError(f"interrupted{when}", status=128 + runner.signal)
        for number, ends in enumerate(self._ends if rounds.done else ()):
            summary = summary_of(ends, rounds.wanted)
            feed([summary], [self.sides[number], *self.recorders[number : number + 1]])
        return stop

    def _keep(self, runs: Sequence[Sequence[Item]]) -> None:
        for recorder, items in zip(self.recorders, runs, strict=False):
            feed(items, [recorder])
            recorder.flush()
        phase = self._options.phase
        for side, ends, (*items, end) in zip(self.sides, self._ends, runs, strict=True):
            assert isinstance(end, RunEnd)
            if phase:
                items = [i for i in items if not isinstance(i, View) or i.phase == phase]
                end = of_excerpt(end, phase)
            feed([*items, end], [side])
            ends.append(end)

    def _check(self, number: int, item: Item) -> None:
        options, subject = self._options, self.sides[number].subject
        if isinstance(item, RunStart) and not self._has_begun:
            self._check_rows(item)
        if not isinstance(item, RunEnd):
            return
        if (status := item.ended.status) and not options.ignore_failure:
            to_see = "see why with --show-output, or " * (not options.show_output)
            remedy = f"{to_see}go on with --ignore-failure"
            raise CommandError(f"{subject} exited with {status}", remedy, status=status)
        if options.phase and options.phase not in item.phases:
            raise UsageError(f"in a run of {subject}, {no_phase(options.phase, item.phases)}")
        self._counter.show()

    def _check_rows(self, start: RunStart) -> None:
        """Before the first command runs."""
        options, query = self._options, self._request.query
        self._has_begun = True
        if options.selectors or options.metrics:
            Refusal(query, self._messages).start(start.table)
        for limit in () if query.growing else options.limits:
            if lack := limit.lack_in([start.table]):
                raise CommandError(f"{limit} failed: {lack}", status=GATE_FAILED)
        self._counter.show()
