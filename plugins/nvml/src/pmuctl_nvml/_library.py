"""Calls NVML through the binding, and keeps it initialised while it is needed.

Return codes are those of `nvmlReturn_t` in nvml.h.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pmuctl import Missing, run_as_root

UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION = 1, 2, 3, 4
DRIVER_NOT_LOADED, FUNCTION_NOT_FOUND = 9, 13

_RESET = "see 'dmesg' for an Xid error, and reset the GPU or reboot"
#: After these, a handle is of no further use.
_LOST = {
    UNINITIALIZED: Missing("NVML was shut down by other code in this process"),
    DRIVER_NOT_LOADED: Missing("NVIDIA's driver is not loaded", "if there is such a GPU, load it"),
    15: Missing("the GPU has fallen off the bus", _RESET),
    16: Missing("the GPU needs a reset", _RESET),
    18: Missing(
        "NVIDIA's library and kernel module are of different versions",
        "reboot, or reload the module, as after any update of the driver",
    ),
    28: Missing("the driver no longer finds the GPU", _RESET),
}
_UNSUPPORTED = Missing("the GPU or its driver does not report it", unsupported=True)
_REASONS = _LOST | {
    INVALID_ARGUMENT: _UNSUPPORTED,  # as for a field that is newer than the driver
    NOT_SUPPORTED: _UNSUPPORTED,
    10: Missing("the driver timed out"),
    FUNCTION_NOT_FOUND: Missing("NVIDIA's library has no function for it", unsupported=True),
    17: Missing("the system blocks access to the GPU", "allow this job or container /dev/nvidia*"),
    22: _UNSUPPORTED,  # ECC on a virtual GPU
    25: _UNSUPPORTED,  # a structure's version
    26: _UNSUPPORTED,  # deprecated
}
_OLD_BINDING = Missing("the module pynvml is too old", "upgrade nvidia-ml-py", unsupported=True)
_NO_TEXT = Missing("the driver gave text that is not UTF-8")


class Refusal(Exception):
    """NVML gave no answer. `code` is its own, where it had one."""

    def __init__(self, why: Missing, code: int | None = None) -> None:
        self.why, self.code = why, code

    @property
    def means_lost(self) -> bool:
        return self.code in _LOST


def refusal(code: int) -> Refusal:
    if code == NO_PERMISSION:
        return Refusal(Missing("the driver gives this user no permission", run_as_root()), code)
    return Refusal(_REASONS.get(code) or Missing(f"NVML failed with error {code}"), code)


def binding() -> Any:
    try:
        import pynvml
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "pynvml":
            problem = "is not installed"
        else:
            problem = f"cannot be imported ({error})"
        remedy = f"install nvidia-ml-py, or the package python3-pynvml, for {sys.executable}"
        raise Refusal(Missing(f"NVIDIA's library is here, but pynvml {problem}", remedy)) from None
    return pynvml


def member(name: str) -> Any:
    """A function, structure or constant of the binding."""
    try:
        return getattr(binding(), name)
    except AttributeError:
        raise Refusal(_OLD_BINDING) from None


def call(name: str, *arguments: object) -> Any:
    function, failure = member(name), member("NVMLError")
    try:
        return function(*arguments)
    except failure as error:
        raise refusal(error.value) from None
    except UnicodeDecodeError:
        raise Refusal(_NO_TEXT) from None


def text(name: str, *arguments: object) -> str:
    """What a function says, or nothing if it cannot."""
    try:
        said = call(name, *arguments)
    except Refusal as failure:
        if failure.means_lost:
            raise
        return ""
    return str(said.decode(errors="replace") if isinstance(said, bytes) else said).strip()


class _Initialisation:
    """Our one reference to NVML, which counts them, so other users in the process keep theirs.

    Shutting down during a call crashes the process, so every call is made inside `in_use`.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Also for a forked child, which must initialise anew and leave its parent's alone."""
        self._lock = threading.Lock()
        self._keepers: set[object] = set()
        self._users: set[object] = set()
        self._is_up = False
        #: Set when a card is lost. NVML finds one that is back only when it starts afresh.
        self.is_stale = False

    def keep(self) -> Callable[[], None]:
        """Keeps NVML initialised, since starting can take seconds. Returns a release function."""
        token = object()
        with self._lock:
            self._keepers.add(token)
        return lambda: self._release(token)

    @contextmanager
    def in_use(self, *, to_discover: bool = False) -> Iterator[None]:
        token = object()
        with self._lock:
            if self._is_up and _was_shut_down():
                self._is_up = False
            if to_discover and self.is_stale and not self._users:
                self._shut_down()
            if not self._is_up:
                call("nvmlInit")
                self._is_up, self.is_stale = True, False
            self._users.add(token)
        try:
            yield
        finally:
            self._release(token)

    def _release(self, token: object) -> None:
        with self._lock:
            self._users.discard(token)
            self._keepers.discard(token)
            if not (self._users or self._keepers):
                self._shut_down()

    def _shut_down(self) -> None:
        if self._is_up:
            self._is_up = False
            with suppress(Refusal):
                call("nvmlShutdown")


def _was_shut_down() -> bool:
    """As by a program that calls nvmlShutdown more often than nvmlInit."""
    try:
        call("nvmlDeviceGetCount")
    except Refusal as failure:
        return failure.code == UNINITIALIZED
    return False


NVML = _Initialisation()
os.register_at_fork(after_in_child=NVML.forget)
