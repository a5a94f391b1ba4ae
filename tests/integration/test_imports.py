"""What loading the plugins costs."""

import subprocess
import sys


def test_loading_the_plugins_does_not_import_the_process_tree():
    script = "import sys, pmuctl_block, pmuctl_drm, pmuctl_tool; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "pmuctl_drm" in modules and "pmuctl._api.processes" not in modules
