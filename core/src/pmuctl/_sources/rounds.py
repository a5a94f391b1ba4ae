"""The runs of `compare`: rounds in which each command runs once, in a new order each time."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from time import monotonic
from typing import NamedTuple

from pmuctl._results.stream import Item
from pmuctl._sources.runner import Runner, RunSpec

#: Under a budget, the number of rounds stays within these, whatever time they take.
LEAST_ROUNDS, MOST_ROUNDS = 3, 10_000


class Plan(NamedTuple):
    specs: Sequence[RunSpec]
    #: Rounds that come first, and are not kept.
    warmup: int
    #: None for as many as fit into `budget` seconds.
    rounds: int | None
    budget: float


class Rounds:
    """Gives each whole round: for each command, the items of its run. A signal ends it.

    `check` sees every item as it comes, with its command's number, and may raise.
    """

    def __init__(self, runner: Runner, plan: Plan, check: Callable[[int, Item], None]) -> None:
        self._runner, self._plan, self._check = runner, plan, check
        self.done = 0
        self.is_warming_up = True
        self._is_complete = False
        #: The runs since `_began`, warm-ups included.
        self._runs = 0
        self._began = self._budget_began = monotonic()

    def __iter__(self) -> Iterator[list[list[Item]]]:
        for _ in range(self._plan.warmup):
            if self._round() is None:
                return
        self.is_warming_up, self._budget_began = False, monotonic()
        while self.done < self.planned:
            if (runs := self._round()) is None:
                return
            self.done += 1
            yield runs
        self._is_complete = True

    def _round(self) -> list[list[Item]] | None:
        specs = self._plan.specs
        runs: list[list[Item]] = [[] for _ in specs]
        for number in random.sample(range(len(specs)), len(specs)):
            with closing(self._runner.run(specs[number])) as stream:
                for item in stream:
                    if not self._runner.signal:
                        self._check(number, item)
                    runs[number].append(item)
            if self._runner.signal:
                return None
            self._runs += 1
        return runs

    @property
    def planned(self) -> int:
        """How many rounds there are to be. Under a budget that is an estimate, until the end."""
        plan = self._plan
        if plan.rounds is not None or self._is_complete:
            return plan.rounds or self.done
        if not self.done:
            return LEAST_ROUNDS
        spent = monotonic() - self._budget_began
        fitting = math.floor(plan.budget / (spent / self.done))
        return max(min(fitting, MOST_ROUNDS), LEAST_ROUNDS, self.done)

    @property
    def wanted(self) -> int:
        """As `planned`, and more than are done if it was stopped."""
        return self.done if self._is_complete else max(self.planned, self.done + 1)

    def progress(self) -> tuple[float, float | None]:
        """The share that is done, and the seconds that are left if there is an estimate."""
        plan, spent = self._plan, monotonic() - self._began
        if not self._runs:
            return 0, None
        left = ((plan.warmup + self.planned) * len(plan.specs) - self._runs) * spent / self._runs
        if plan.rounds is None and not self.done:
            left = max(left, plan.budget)
        return spent / (spent + max(left, 0)), max(left, 0)
