"""Follows fio's jobs: when a phase begins and ends, and when fio may be asked for a report."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from time import monotonic, time
from typing import NamedTuple

from pmuctl_fio._flaws import Flaws
from pmuctl_fio._folder import Folder
from pmuctl_fio._job_files import JobTraits
from pmuctl_fio._phase import Phase
from pmuctl_fio._report import Report, Totals, add_up
from pmuctl_fio._signals import is_pending, request_report

#: The seconds that jobs wait for pmuctl to read its counters, and for each other to be named.
_GATE_TIMEOUT, _NAME_TIMEOUT = 2.0, 1.0
#: A job whose hook has printed nothing after so long has an `exec_prerun` of its own.
_HOOK_TIMEOUT = 0.25
#: A job gives up if it ends while fio has been waiting 5 s for another's figures (its backend.c).
_SLOW_ANSWER = 2.0
#: Ramps of one length end a little apart. The phase waits so long for the last of them.
_RAMP_TIMEOUT = 0.25
_AT_WORK = {"RUNNING", "VERIFYING"}

LATE = "fio did not give its figures in time", None
_BETWEEN = "fio gives no figures while a job is starting, ramping up or ending", None
_UNSAFE = "asking fio for figures now could make it give up a job that runs beside a slow one", None
_NO_FINAL = "fio ended without its final report", None
_NO_JOB = "fio ran no job", None
_NO_OUTPUT = "nothing has come from fio", "it may be slow to start"
_DIVERTED = "fio's output came through another process", "run fio with no script around it"


class _Question(NamedTuple):
    """pmuctl wants the totals as of `at`, by `time.time`, give or take `lag` seconds."""

    number: int
    at: float
    lag: float


class Jobs:
    def __init__(self, traits: JobTraits, folder: Folder, send: Callable[..., None]) -> None:
        self._traits, self._folder, self._send = traits, folder, send
        #: fio's main process.
        self.pid = 0
        #: How many reports fio owes.
        self.asked = 0
        self._asked_at = 0.0
        self._states: dict[int, str] = {}
        self._ramping: set[int] = set()
        self._phase = Phase()
        self._totals = add_up(())
        self._last: Report | None = None
        self._is_finished = False
        #: The phases that have ended and lack their totals, and the jobs of those before them.
        self._ended: list[Phase] = []
        self._earlier: set[str] = set()
        self._must_ask = False
        #: Whether the report that fio owes may hold a ramp's I/O, which fio will forget.
        self._may_hold_ramp = False
        self._flaws = Flaws(traits)
        self._question: _Question | None = None
        #: For each mark that pmuctl has yet to read: when jobs stop waiting for it.
        self._unread: deque[float] = deque()
        folder.open_gate()  # a fio whose output goes elsewhere must not wait there for ever

    @property
    def any_left(self) -> bool:
        return bool(self._states)

    # What fio says.

    def take_pid(self, pid: int, *, is_fio: bool) -> None:
        """Of what writes fio's output. Anything but fio would die of the signal."""
        self.pid = pid
        if is_fio:
            self._folder.close_gate()
        else:
            self._is_finished = True
            self._send(final={"why": _DIVERTED})

    def take_state(self, job: int, old: str, new: str) -> None:
        if job not in self._states and new != "INITIALIZED":
            return
        self._states[job] = new
        if old == "INITIALIZED":
            self._phase.going += 1
        if new == "RAMP":
            self._ramping.add(job)
            self._may_hold_ramp = True
            self._flaws.note_ramp()
        elif new == "RUNNING":
            self._ramping.discard(job)
            self._phase.first_running = min(self._phase.first_running, monotonic())
        elif new in ("FINISHING", "EXITED", "REAPED") and job in self._ramping:
            self._ramping.remove(job)
            self._phase.has_early_io |= self._phase.title is None
        elif new == "VERIFYING" and job in self._ramping:
            # fio then calls it running, whether the ramp ended meanwhile or has yet to.
            self._phase.has_early_io |= self._phase.title is None
        if new in ("EXITED", "REAPED"):
            del self._states[job]
        elif new == "FINISHING":
            self._phase.finished = monotonic()
        self.step()

    def take_name(self, name: str) -> None:
        phase = self._phase
        if phase.title is not None and name not in phase.names:
            self._send(say=f"fio's job '{name}' began during '{phase.title}', and is counted in it")
        elif not name:
            self._send(say="a job of fio's has an empty name, so no phase is named after it")
        phase.names.append(name)
        phase.last_named = monotonic()
        phase.first_named = min(phase.first_named, phase.last_named)

    def take_waiter(self) -> None:
        self._phase.waiting += 1

    def take_report(self, report: Report, *, is_answer: bool) -> None:
        self._last = report
        self.asked -= is_answer
        if self.asked or self._must_ask or not is_answer:
            return
        if self._ended:
            self._close_ended(report)
        if self._phase.probes:
            self._take_probe(report)
        elif self._states.keys() - self._ramping and monotonic() - self._asked_at > _SLOW_ANSWER:
            self._phase.is_unsafe = True
        if (question := self._question) is not None and self._phase.title is not None:
            if report.time > question.at + question.lag:
                self._answer({"why": LATE})
            elif report.time >= question.at - question.lag and not self._may_hold_ramp:
                self._flaws.note(self._phase, report)
                self._answer(report.totals())

    def _take_probe(self, report: Report) -> None:
        """The first answer comes once the jobs are at their I/O. The second says since when."""
        phase = self._phase
        phase.probes -= 1
        if phase.probes:
            self._ask()
        elif (runtime := report.runtime(phase.names)) is None:
            self._begin(phase.first_named)
        else:
            self._begin(max(self._asked_at - runtime, phase.first_named))

    def take_end(self, *, is_final: bool) -> None:
        """fio has gone. `is_final` says whether its last report came after its last job."""
        if self._is_finished:
            return
        self._is_finished = True
        if self._phase.going:
            self._end()
        if is_final and self._last is not None:
            self._close_ended(self._last)
            self._totals = self._last.totals() | {"flaws": self._flaws_so_far()}
        else:
            self._totals = {"why": _NO_FINAL if self._earlier or self._ended else _NO_JOB}
            for _ in self._ended:
                self._send(ended=self._totals)
        self._ended = []
        self._send(final=self._totals)

    # What pmuctl says.

    def take_read(self) -> None:
        self._unread.popleft()

    def take_hangup(self) -> None:
        self._unread = deque(maxlen=0)  # no mark will be read, so no job waits for one

    def take_question(self, number: int, at: float, lag: float) -> None:
        self._question = _Question(number, at, lag)
        self.step()

    def _work_on(self, question: _Question) -> float:
        """Answers it, asks fio, or returns for how long that may be put off."""
        phase, states = self._phase, self._states
        is_ready = len(phase.names) >= phase.going and _AT_WORK.issuperset(states.values())
        is_held = not phase.is_open and phase.waiting == phase.going
        if not self.pid and question.number > 1:  # the first is for the baseline
            self._answer({"why": _NO_OUTPUT})
        elif not self._ended and phase.title is None and (is_held or self._all_ramp()):
            self._answer(self._totals)
        elif self._ended or phase.title is None or self._ramping or not is_ready:
            if (left := question.at + question.lag - time()) > 0:
                return monotonic() + left
            self._answer({"why": _BETWEEN})
        elif len(states) > 1 and (self._traits.sleeps or phase.is_unsafe):
            self._answer({"why": _UNSAFE})
        elif not self.asked:
            self._ask()
        return math.inf

    def _answer(self, totals: Totals) -> None:
        if self._question is not None:
            self._send(
                answer=self._question.number, totals=totals | {"flaws": self._flaws_so_far()}
            )
            self._question = None

    def _flaws_so_far(self) -> dict[str, int]:
        return self._flaws.so_far(is_ramping=bool(self._ramping))

    # Phases.

    def step(self) -> float:
        """Does what is due, and returns when more may be."""
        if self._is_finished:
            return math.inf
        due = self._step_phases()
        return min(due, self._work_on(self._question)) if self._question else due

    def _step_phases(self) -> float:
        phase, states = self._phase, set(self._states.values())
        if phase.going and states <= (set() if self._traits.exits_slowly else {"FINISHING"}):
            self._end()
        if self._must_ask and "FINISHING" not in states:
            self._must_ask = False
            self._ask()
        if (phase := self._phase).title is None and phase.names and not phase.probes:
            if (due := self._ready_at()) > monotonic():
                return due
            self._start()
        if phase.title is not None and not phase.is_open:
            if self._unread and self._unread[0] > monotonic():
                return self._unread[0]
            self._open()
        return math.inf

    def _all_ramp(self) -> bool:
        return bool(self._ramping) and self._ramping == self._states.keys()

    def _ready_at(self) -> float:
        phase = self._phase
        if phase.is_open:  # for a ramp
            is_named = len(phase.names) >= phase.going
            return phase.first_running + (_RAMP_TIMEOUT if self._ramping or not is_named else 0)
        if len(phase.names) < len(self._states):
            return phase.first_named + _NAME_TIMEOUT
        if phase.waiting >= len(phase.names) or any(map(self._traits.may_have_prerun, phase.names)):
            return 0
        return phase.last_named + _HOOK_TIMEOUT

    def _start(self) -> None:
        phase, now = self._phase, monotonic()
        if phase.is_open:
            self._begin(phase.first_running)  # a ramp has ended
        elif self._all_ramp():
            self._open()
        elif phase.waiting < len(phase.names) or self._traits.reads_first:
            self._open()
            if len(set(phase.names)) == 1 and not (phase.names[1:] and self._traits.sleeps):
                phase.probes = 2
                self._ask()
            else:
                phase.is_unsafe = phase.includes_setup = True
                self._begin(phase.first_named)
                self._send(say=f"the phase '{phase.title}' includes any exec_prerun and pre_read")
        elif self._ended or (self._unread and self._unread[0] <= now):
            self._open()  # fio cannot answer while a job is at the gate; or pmuctl has stalled
            self._begin(now)
        else:
            self._begin(self._unread[0] if self._unread else now + _GATE_TIMEOUT)

    def _open(self) -> None:
        self._phase.is_open = True
        self._folder.open_gate()

    def _begin(self, due: float) -> None:
        phase = self._phase
        phase.title, phase.probes = "+".join(sorted(set(phase.names) - {""})), 0
        self._mark(phase.title, due, is_end=False)

    def _end(self) -> None:
        phase, now = self._phase, monotonic()
        if phase.title is None and phase.names and phase.first_running > now:
            names = "+".join(sorted(set(phase.names)))
            self._send(say=f"fio's job '{names}' ended inside its ramp_time, so it has no phase")
        elif phase.title is None and phase.names:
            self._begin(phase.first_named)
        elif not phase.names and phase.finished <= now:
            self._send(say="fio did not name a job, so it is in no phase; give it in a plain file")
        phase.finished, phase.flaws = min(phase.finished, now), self._flaws_so_far()
        self._mark("", phase.finished, is_end=True)
        self._folder.close_gate()
        self._ended.append(phase)
        self._phase, self._must_ask = Phase(), True

    def _mark(self, name: str, due: float, *, is_end: bool) -> None:
        self._question = None  # the mark answers it
        self._unread.append(monotonic() + _GATE_TIMEOUT)
        self._send(mark=name, due_ns=int(due * 1e9), is_end=is_end, flaws=self._flaws_so_far())

    def _close_ended(self, report: Report) -> None:
        """Jobs that began before fio could answer are left out by name, if that tells them."""
        while self._ended:
            phase = self._ended.pop(0)
            self._earlier.update(phase.names)
            later = [
                names for each in (*self._ended, self._phase) if (names := self._reported(each))
            ]
            self._totals = report.totals(without=set().union(*later) - self._earlier)
            is_lost = any(names & self._earlier or not names & report.names for names in later)
            flaws = phase.flaws | self._flaws.note(phase, report)
            self._send(ended=self._totals | {"flaws": flaws}, is_lost=is_lost)

    def _reported(self, phase: Phase) -> set[str]:
        return {name for name in phase.names if self._traits.stats_of(name) != {"0"}}

    def _ask(self) -> None:
        if self.asked and is_pending(self.pid):
            return
        if request_report(self.pid):
            self.asked, self._asked_at = self.asked + 1, monotonic()
            self._may_hold_ramp = bool(self._ramping)
        else:
            self._answer({"why": LATE})
