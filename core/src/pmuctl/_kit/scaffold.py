"""Writes the folder of a new plugin."""

from __future__ import annotations

import os
import re
import shutil
from importlib.resources import files
from pathlib import Path
from string import Template

from pmuctl import __version__
from pmuctl._api.errors import PluginError

_TEMPLATES = files(__package__) / "template"
_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "README.md.in",
    "src/pmuctl_$name/__init__.py": "plugin.py.in",
    "tests/test_$name.py": "test_plugin.py.in",
}


def write_plugin(given: str, parent: Path) -> Path:
    """Makes `pmuctl-NAME` in `parent`, whole or not at all."""
    if given == "core":
        raise PluginError("pmuctl-core is pmuctl's own distribution", "choose another name")
    if not re.fullmatch(r"[a-z][a-z0-9]{0,30}([-_][a-z0-9]{1,20}){0,4}", given):
        raise PluginError(
            f"'{given:.60}' cannot be a plugin's name",
            "use lower-case letters and digits, joined by _ or -",
        )
    words = {"name": given.replace("-", "_"), "distribution": f"pmuctl-{given}"}
    words["core_version"] = __version__
    folder = parent / words["distribution"]
    try:
        os.mkdir(folder)
    except FileExistsError:
        raise PluginError(f"{folder} exists already", "choose another name, or move it") from None
    except OSError as error:
        raise PluginError(f"cannot make {folder}: {error.strerror}") from None
    try:
        for name, template in _FILES.items():
            path = folder / Template(name).substitute(words)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template((_TEMPLATES / template).read_text()).substitute(words))
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise PluginError(f"cannot write {folder}: {error.strerror}") from None
    return folder
