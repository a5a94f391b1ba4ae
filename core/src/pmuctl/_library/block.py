"""One `with` block of a region, and how to tell which block an `__exit__` ends."""

from __future__ import annotations

from types import FrameType

from pmuctl._api.errors import NotCountedError
from pmuctl._api.readings import Incomplete, Missing, Range, Reset
from pmuctl._library.adding import Period
from pmuctl._measure.accounts import Accounts
from pmuctl._measure.layout import Layout
from pmuctl._measure.reader import Sweep
from pmuctl._results.table import Table
from pmuctl._results.view import View

#: More sweeps than this are added up, so that a long block takes no more memory than a short one.
_MOST_KEPT = 64
_TOLD_ONCE = frozenset((Reset, Incomplete, Range))
_NOT_ENDED = Missing("the region has not ended", "use its result after the with block")
_FORKED = Missing("the region began in the parent process", "enter it again in the child")
_CONFUSED = Missing(
    "several blocks of this region were open, and it cannot tell which of them ended",
    "enter it with a with statement or an ExitStack, or make a region for each block",
)


class Block:
    """Keeps its sweeps, and works their counts out only when asked."""

    __slots__ = (
        "_accounts",
        "_layout",
        "_owner",
        "_table",
        "confused",
        "frame",
        "periods",
        "sweeps",
        "unfinished",
    )

    def __init__(self, layout: Layout, table: Table, owner: Period, frame: FrameType) -> None:
        self._layout, self._table = layout, table
        self._owner = owner
        #: Its own, once `view` is called.
        self.periods: list[Period] = []
        #: The frame that entered it, until it ends.
        self.frame: FrameType | None = frame
        #: The baseline, any polls, and last the sweep that ends it.
        self.sweeps: list[Sweep] = []
        self.unfinished: Missing | None = _NOT_ENDED
        self.confused = False
        self._accounts: Accounts | None = None

    def add_poll(self, sweep: Sweep) -> None:
        self.sweeps.append(sweep)
        if len(self.sweeps) > _MOST_KEPT:
            self._add_up()

    def end(self, sweep: Sweep) -> None:
        self.sweeps.append(sweep)
        self.frame = self.unfinished = None

    def abandon_in_child(self) -> None:
        self.frame, self.unfinished = None, _FORKED

    def _add_up(self) -> Accounts:
        sweeps, self.sweeps = self.sweeps, []
        if self._accounts is None:
            self._accounts = Accounts(self._layout)
            self._accounts.resume(sweeps.pop(0))
            self._accounts.start_ns = self._accounts.since_ns
        for sweep in sweeps:
            self._accounts.add(sweep)
        return self._accounts

    def view(self) -> View:
        """Call it once after the end."""
        if self.unfinished is not None:
            raise NotCountedError(self.unfinished.reason, self.unfinished.remedy)
        end_ns = self.sweeps[-1][0]
        tick = self._add_up().end_interval(end_ns)
        self.periods.append(self._owner._replace(start_ns=end_ns - tick.time_ns, end_ns=end_ns))
        return View(self._table, tick.without_numbers(_CONFUSED) if self.confused else tick)


def share_resets(sweep: Sweep, others: list[Block]) -> None:
    """A plugin tells of a reset, a gap or a range once, and the other open blocks span it too."""
    if any(type(s[4]) is list and not _TOLD_ONCE.isdisjoint(map(type, s[4])) for s in sweep[1]):
        for block in others:
            block.add_poll(sweep)


def take_ending(entered: list[Block], caller: FrameType) -> Block:
    """Removes the block that `caller` is leaving.

    Coroutines and generators share a thread, and leave their blocks in any order.
    """
    if len(entered) == 1 or entered[-1].frame is caller:
        return entered.pop()
    # A wrapper, such as an ExitStack, enters in one of its methods and leaves in another.
    wrapper = _self_of(caller)
    found = [block for block in entered if block.frame is caller] or [
        block for block in entered if wrapper is not None and _self_of(block.frame) is wrapper
    ]
    if not found:
        found = [block for block in entered if not _is_beneath(block.frame, caller)] or entered
        for block in found if found[1:] else ():
            block.confused = True
    entered.remove(block := found[-1])
    return block


def _self_of(frame: FrameType | None) -> object:
    return frame.f_locals.get("self") if frame is not None else None


def _is_beneath(frame: FrameType | None, caller: FrameType | None) -> bool:
    """Whether `frame` is still running, and so will leave its own block."""
    while caller is not None and caller is not frame:
        caller = caller.f_back
    return caller is not None
