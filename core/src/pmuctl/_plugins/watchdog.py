"""Interrupts the main thread when it is stuck in a hook, or in a write while we are told to stop.

It needs a signal handler, so only commands start it; the library leaves signals to its program.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from threading import get_ident
from types import FrameType
from typing import TypeVar

_Result = TypeVar("_Result")

#: The seconds between checks. Deadlines count checks, so time suspended by Ctrl-Z is left out.
_PERIOD = 0.5
_PATIENT_LOOKS = 2
#: The seconds for which a call may ignore being overdue.
_LAST_RESORT = 30
FOR_EVER = float("inf")
_SIGNAL = signal.SIGRTMAX


class Overdue(BaseException):
    """A call passed its deadline. No `except Exception` in a plugin is to swallow it."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"it did not return within {seconds:g} s")


class _State:
    thread: int | None = None
    #: A new object for each call in progress: it holds the call's patience.
    call: list[float] | None = None
    overdue: tuple[object, float] | None = None
    #: While the ending signals are caught: tells whether one has come.
    is_stopping: Callable[[], object] | None = None


_state = _State()


def call(function: Callable[..., _Result], *arguments: object, patience: float = 1) -> _Result:
    """Calls it here. On the watched thread, it raises `Overdue` after `patience` hook timeouts.

    With more patience than 1, it does so also soon after a signal that tells us to end.
    """
    state = _state
    if get_ident() != state.thread:
        return function(*arguments)
    outer, state.call = state.call, [patience]
    try:
        return function(*arguments)
    finally:
        state.call = outer


def note_progress() -> None:
    """Restarts the deadline of the call in progress."""
    if get_ident() == _state.thread and _state.call is not None:
        _state.call = list(_state.call)


def is_watching() -> bool:
    return get_ident() == _state.thread


def is_in_hook() -> bool:
    """Whether this thread is in a hook: the watched one in `call`, or else any of our workers."""
    if is_watching():
        return _state.call is not None and _state.call[0] != FOR_EVER
    return threading.current_thread().name == "pmuctl"


def catch_signals(is_stopping: Callable[[], object] | None) -> None:
    _state.is_stopping = is_stopping


def could_be_ctrl_c(cause: BaseException) -> bool:
    on_main = threading.current_thread() is threading.main_thread()
    return isinstance(cause, KeyboardInterrupt) and on_main and _state.is_stopping is None


@contextlib.contextmanager
def watching(hook_timeout: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(get_ident(), hook_timeout, done), daemon=True)
    earlier = signal.signal(_SIGNAL, _interrupt)
    _state.thread = get_ident()
    with contextlib.suppress(RuntimeError):  # at the limit on threads, we go without
        watcher.start()
    try:
        yield
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
        _state.thread = None
        signal.signal(_SIGNAL, earlier)


def _watch(thread: int, hook_timeout: float, done: threading.Event) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    seen, looks = None, 0
    while not done.wait(_PERIOD):
        current, is_stopping = _state.call, _state.is_stopping
        seen, looks = current, looks + 1 if current is seen else 1
        if current is None:
            continue
        allowed, waited = hook_timeout * current[0], (looks - 1) * _PERIOD
        if waited > allowed + _LAST_RESORT:
            _give_up()
        told_to_end = current[0] > 1 and looks >= _PATIENT_LOOKS and is_stopping and is_stopping()
        if told_to_end or waited >= allowed:
            _state.overdue = current, min(allowed, waited)
            signal.pthread_kill(thread, _SIGNAL)


def _give_up() -> None:
    with contextlib.suppress(OSError):
        os.write(2, b"pmuctl: a plugin hangs, and cannot be interrupted\n")
    os._exit(1)


def _interrupt(number: int, frame: FrameType | None) -> None:
    overdue = _state.overdue
    while frame is not None and frame.f_code is not call.__code__:
        frame = frame.f_back
    if frame is not None and overdue is not None and overdue[0] is _state.call:
        raise Overdue(overdue[1])
