"""The start of pmuctl.pyz. An old Python must be able to parse it, so as to be told that it is."""

import sys

if sys.hexversion < 0x030A0000:
    sys.exit("pmuctl: Python 3.10 or later is needed, and this is " + sys.version.split()[0])

from pmuctl._cli.main import run

run()
