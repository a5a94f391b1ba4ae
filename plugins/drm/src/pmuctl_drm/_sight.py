"""Whose descriptors procfs hides from us."""

from __future__ import annotations

import os

from pmuctl import Host, Missing, ProcessStat, read_text, run_as_root

_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH, _CAP_SYS_PTRACE = 1 << 1, 1 << 2, 1 << 19
#: The kernel fixes the numbers of the first namespaces.
_FIRST_PID_NAMESPACE, _FIRST_USER_NAMESPACE = "pid:[4026531836]", "user:[4026531837]"


def others_left_out() -> Missing:
    needs = "grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, as in a unit's CapabilityBoundingSet="
    return Missing(
        "other users' GPU clients are left out", run_as_root() if os.geteuid() else needs
    )


def why_not_all(host: Host) -> Missing | None:
    """Why some of the machine's processes, now or later, cannot be inspected."""
    own = host.proc / "self"
    if not os.path.lexists(own):
        return None
    status = dict(
        line.partition(":")[::2] for line in (read_text(own / "status") or "").split("\n")
    )
    is_nested = _link(f"{own}/ns/pid") not in (None, _FIRST_PID_NAMESPACE)
    is_nested = is_nested or len(status.get("NSpid", "").split()) > 1 or not own.exists()
    # A container may be given the host's procfs, where process 2 starts the kernel's threads.
    if is_nested and read_text(host.proc / "2/comm") != "kthreadd":
        return Missing(
            "GPU clients outside this container are left out",
            "share the host's processes, as with docker run --pid=host",
        )
    is_confined = _link(f"{own}/ns/user") not in (None, _FIRST_USER_NAMESPACE)
    if is_confined or not _may_inspect(status.get("CapEff")) or not (host.proc / "1").exists():
        return others_left_out()
    return None


def _may_inspect(capabilities: str | None) -> bool:
    try:
        held = int(capabilities or "", 16)
    except ValueError:
        return False
    return bool(held & _CAP_SYS_PTRACE and held & (_CAP_DAC_OVERRIDE | _CAP_DAC_READ_SEARCH))


def _link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def is_at_work(host: Host, pid: int) -> bool:
    """Whether a process that seemed private still runs. Any that is exiting seems private."""
    process = ProcessStat.read(host, pid)
    return not process.exiting if process else is_hidden(host, pid)


def is_hidden(host: Host, pid: int) -> bool:
    """Whether it lives though procfs does not show it, as under hidepid."""
    if _link(f"{host.proc}/self") != str(os.getpid()):
        return False  # its numbers are not ours
    try:
        os.close(os.open(f"{host.proc}/{pid}/stat", os.O_RDONLY))
    except (FileNotFoundError, PermissionError):
        try:
            os.getpgid(pid)
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
        return True
    except ProcessLookupError:
        pass
    return False
