"""The remedy for a missing privilege: this very command line, as root."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Callable

from pmuctl._api.secrets import concealed

#: sudo drops these, and each changes what is measured or which code is loaded.
_VARIABLES = (
    "PMUCTL_PLUGINS",
    "PMUCTL_DISABLE_PLUGINS",
    "SYSFS_PATH",
    "PROCFS_PATH",
    "DEVFS_PATH",
    "PYTHONPATH",
)
#: The remedy is repeated in each row of JSON.
_LONGEST = 2000

_arguments: list[str] | None = None
_runs_commands = False


def rerun_with(arguments: list[str], *, runs_commands: bool) -> None:
    """Sets the arguments that repeat this run. One that `runs_commands` needs the user's PATH."""
    global _arguments, _runs_commands
    _arguments, _runs_commands = arguments, runs_commands


def run_as_root() -> str:
    """The remedy for what only root may do. It ends in a command to paste, so put it last."""
    if os.geteuid() == 0:
        return "lift the limits on this root user, as with docker run --cap-add"
    # sudo has a PATH of its own, and root does not see a `pip install --user`.
    settings = [f"{name}={_quoted(os.environ[name])}" for name in _VARIABLES if os.getenv(name)]
    if _is_user_install():
        settings.append(f"PYTHONUSERBASE={_quoted(site.getuserbase())}")
    if _runs_commands or _arguments is None:
        settings.append('PATH="$PATH"')
    start = " ".join(["sudo", *(["env", *settings] if settings else []), program_line()])
    arguments = sys.argv[1:] if _arguments is None else _arguments
    command = " ".join([start, *(_quoted(concealed(word)) for word in arguments)])
    if len(command) > _LONGEST:
        return f"run as root, with the same arguments after: {start:.{_LONGEST}}"
    return f"run as root: {command}"


def without_command(text: str, spelt: Callable[[str], str]) -> str:
    """Removes the command from the `run_as_root` remedy. `spelt` escapes it as `text` does."""
    return text.replace(spelt(run_as_root()), "run as root") if os.geteuid() else text


def _is_user_install() -> bool:
    """Whether pmuctl or a plugin is in the user's site folder. If not, root must not load it."""
    if site.USER_SITE not in sys.path or not os.path.isfile(__file__):
        return False
    try:
        return any(name.startswith("pmuctl") for name in os.listdir(site.USER_SITE))
    except OSError:
        return False


def program_line() -> str:
    """How to start this program from any shell, whatever its PATH."""
    return " ".join(map(_quoted, _program()))


def _program() -> list[str]:
    """The words that started this program, up to its arguments."""
    words = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if words and words[-1] == sys.argv[0] and os.path.isfile(words[-1]):
        script = words[-1] = os.path.abspath(words[-1])
        installed = os.path.dirname(os.path.realpath(script)) == os.path.dirname(sys.executable)
        if installed and len(words) == 1 and os.access(script, os.X_OK):
            return words  # its first line names this Python
    return [sys.executable, *words]


def _quoted(word: str) -> str:
    """For a shell, on one line and with no control character."""
    import shlex

    if word.isprintable():
        return shlex.quote(word)
    plain = bytes(range(0x20, 0x7F)).translate(None, b"'\\")
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(word)) + "'"
