"""`python -m pmuctl`."""

import os
import sys

from pmuctl._cli.main import run

# Python has put the current folder first on the path, and no plugin is to be loaded from there.
if sys.path and not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
    try:
        here = os.getcwd()
    except OSError:
        here = ""
    if sys.path[0] in ("", here):
        del sys.path[0]

run()
