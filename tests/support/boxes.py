"""Runs pmuctl on a made-up machine whose only plugin is box.py."""

import os
import subprocess
from pathlib import Path

from pmuctl.testing import Tree
from support.cli import PMUCTL, pmuctl

PLUGIN = Path(__file__).with_name("box.py")
NO_PLUGINS = {"PMUCTL_PLUGINS": "none", "LC_ALL": "C.UTF-8"}


class Boxes(Tree):
    """Has the boxes a and b."""

    def __init__(self, root):
        super().__init__(root)
        self.add("a", "SER-A", written=100, stored=100, heat=40_500, alarms=0)
        self.add("b", "SER-B", written=7, stored=7, heat=-5_000, alarms=2)
        self.options = ["--root", str(self.root), "--plugin-file", str(PLUGIN)]

    def add(self, name, serial, **values):
        # Whole or not at all, as a device appears in sysfs.
        self.update({f"new/{key}": value for key, value in {"serial": serial, **values}.items()})
        self.file("").mkdir(parents=True, exist_ok=True)
        (self.root / "new").rename(self.file(name))

    def file(self, name):
        return self.root / "sys/class/box" / name

    def set(self, name, value):
        self[f"sys/class/box/{name}"] = value

    def setting(self, **values):
        """A command that sets files: a_written=5 is box a's `written`."""
        steps = (
            f"echo {value} >{self.file(key.replace('_', '/'))}" for key, value in values.items()
        )
        return ["--", "sh", "-c", "; ".join(steps)]

    def run(self, command, *arguments, env=None, **popen):
        return pmuctl(command, *self.options, *arguments, env=NO_PLUGINS | (env or {}), **popen)

    def start(self, command, *arguments, **popen):
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **popen}
        argv = [*PMUCTL, command, *self.options, *map(str, arguments)]
        return subprocess.Popen(argv, env=os.environ | NO_PLUGINS, **popen)


def distribution(folder, name, source, *, plugin=None, more=""):
    """Installs a plugin in `folder`, for PYTHONPATH. `more` adds to its entry points."""
    module = name.replace("-", "_")
    points = f"[pmuctl.plugins]\n{plugin or name.removeprefix('pmuctl-')} = {module}\n{more}"
    Tree(
        folder,
        {
            f"{module}.py": source,
            f"{module}-1.2.dist-info/METADATA": f"Name: {name}\nVersion: 1.2\n",
            f"{module}-1.2.dist-info/entry_points.txt": points,
        },
    )
    return {"PYTHONPATH": str(folder)}
