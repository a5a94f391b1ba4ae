"""Builds every distribution and pmuctl.pyz, checks them, and only then puts them in a folder."""

import os
import shutil
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tomlkit

import pyz
from install import StepFailed, copy_files, run
from launch import ROOT, members, source_files


def project_of(folder: Path) -> dict[str, Any]:
    return dict(tomlkit.parse((folder / "pyproject.toml").read_text()).unwrap()["project"])


def write_bundle(folder: Path, versions: dict[str, str]) -> Path:
    """The root project, with its members named by version instead of by path."""
    project = project_of(Path(ROOT))
    named = [requirement.partition(" @ ")[0] for requirement in project["dependencies"]]
    project["dependencies"] = [
        f"{name}=={versions[name.partition('[')[0]]}"
        for name in named
        if not any(other.startswith(f"{name}[") for other in named)
    ]
    settings = {
        "build-system": {"requires": ["setuptools>=77"], "build-backend": "setuptools.build_meta"},
        "project": project,
        "tool": {"setuptools": {"packages": []}},
    }
    copy_files(ROOT, ["README.md", "LICENSE"], str(folder))
    (folder / "pyproject.toml").write_text(tomlkit.dumps(settings))
    return folder


def build(source: Path, out: Path) -> None:
    """The wheel is built from the sdist, which proves that whole."""
    with tempfile.TemporaryDirectory() as own:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", own, str(source))
        for made in Path(own).iterdir():
            if made.suffix == ".whl" and (source / "setup.py").exists():
                make_portable(made, out)
            else:
                shutil.move(made, out)


def make_portable(wheel: Path, out: Path) -> None:
    """Gives a wheel with compiled code the oldest manylinux tag that its symbols allow."""
    with zipfile.ZipFile(wheel) as archive:
        compiled = [name for name in archive.namelist() if archive.read(name)[:4] == b"\x7fELF"]
    if len(compiled) < 2:  # the extension and the launcher, which only an install may go without
        raise StepFailed(
            f"the C code of {wheel.name} was not built; "
            "it needs a C compiler and the headers of a Python that has the GIL"
        )
    run(sys.executable, "-m", "auditwheel", "repair", "--strip", "-w", str(out), str(wheel))


def release(work: Path) -> list[Path]:
    out = work / "out"
    out.mkdir()
    sources = [work / member for member in members()]
    for member in members():
        copy_files(ROOT, source_files(member), str(work))
    versions = {project["name"]: project["version"] for project in map(project_of, sources)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        everything = [*sources, write_bundle(work / "bundle", versions)]
        list(pool.map(lambda source: build(source, out), everything))
    run(sys.executable, "-m", "twine", "check", "--strict", *map(str, out.iterdir()))
    wheels = [wheel for wheel in out.glob("*.whl") if not wheel.name.startswith("pmuctl-")]
    pyz.build(out / "pmuctl.pyz", wheels, project_of(work / "core"), work / "pyz")
    return sorted(out.iterdir())


def main(arguments: list[str]) -> int:
    if len(arguments) != 1 or arguments[0].startswith("-"):
        print("usage: scripts/release DIR", file=sys.stderr)
        return 2
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', os.defpath)}"
    # Python's own link command may name folders of this machine.
    os.environ["LDSHARED"] = f"{os.environ.get('CC', 'cc')} -shared"
    try:
        os.makedirs(arguments[0], exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            for made in release(Path(work)):
                print(shutil.copy(made, arguments[0]))
    except OSError as error:
        print(f"scripts/release: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
