"""The one thing that pyproject.toml cannot declare to older setuptools: an optional extension."""

import sysconfig

from setuptools import Extension, setup

SOURCES = "src/pmuctl_kernel_pe"

native = Extension(
    "pmuctl_kernel_pe._direct_native",
    [f"{SOURCES}/_direct_native.c"],
    depends=[f"{SOURCES}/_page.h", f"{SOURCES}/_page_cpu.h"],
    py_limited_api=True,
    optional=True,
)

# A free-threaded Python has no stable ABI, and no GIL to keep close() away from a read.
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    setup()
else:
    setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp310"}})
