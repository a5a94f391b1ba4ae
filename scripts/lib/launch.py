"""Brings a job's virtual environment up to date, then becomes the job.

Runs before every `scripts/pmuctl`, so it imports little until there is something to install.
"""

import binascii
import os
import signal
import sys

HERE = os.path.dirname(os.path.realpath(__file__))
ROOT = os.path.dirname(os.path.dirname(HERE))
BUILD_PRODUCTS = ("build", "dist", "__pycache__", "_launcher")

Environ = dict[bytes, bytes]


def members() -> list[str]:
    plugins = [f"plugins/{name}" for name in sorted(os.listdir(f"{ROOT}/plugins"))]
    return [name for name in ["core", *plugins] if os.path.exists(f"{ROOT}/{name}/pyproject.toml")]


def source_files(folder: str) -> list[str]:
    """Paths from the root. What earlier builds left is no source, and would spoil a new build."""
    found = []
    for name in sorted(os.listdir(f"{ROOT}/{folder}")):
        path = f"{folder}/{name}"
        if name.startswith(".") or name.endswith((".egg-info", ".so")) or name in BUILD_PRODUCTS:
            continue
        if os.path.isdir(f"{ROOT}/{path}"):
            found += source_files(path)
        elif os.path.isfile(f"{ROOT}/{path}"):
            found.append(path)
    return found


def checksum(paths: list[str]) -> int:
    total = 0
    for path in paths:
        with open(f"{ROOT}/{path}", "rb") as file:
            total = binascii.crc32(os.fsencode(path) + file.read(), total)
    return total


def is_ours(path: str) -> bool:
    """Whether we may create path. Root's files would be stuck in another user's folder."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.stat(path).st_uid == os.geteuid() and os.access(path, os.W_OK)


def private_folder(job: str) -> str:
    """Where the environment goes when the checkout is someone else's, or read-only."""
    import contextlib
    import pwd

    caches = [os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")]
    with contextlib.suppress(KeyError):  # sudo may have kept the caller's HOME
        caches.append(f"{pwd.getpwuid(os.geteuid()).pw_dir}/.cache")
    for cache in caches:
        folder = f"{cache}/pmuctl/{job}-{binascii.crc32(os.fsencode(ROOT)):08x}"
        if os.path.isabs(cache) and is_ours(folder):
            return folder
    raise OSError(f"{ROOT} is not yours to write to; set XDG_CACHE_HOME to a folder that is")


def recorded(venv: str) -> list[str]:
    """The state of the checkout when the last installation ended; empty if none is usable."""
    try:
        with open(f"{venv}/installed", encoding="ascii") as file:
            return file.read().splitlines() if os.access(f"{venv}/bin/python", os.X_OK) else []
    except OSError:
        return []


def prepare(job: str) -> str:
    """Returns the folder of a virtual environment that holds the checkout as it is now."""
    sources = {member: source_files(member) for member in members() if job != "release"}
    settings = checksum(["pyproject.toml", *(f"{member}/pyproject.toml" for member in sources)])
    # A change in the first line calls for a new environment; in another, for that member again.
    state = [ascii((ROOT, sys.version_info[:2], settings))]
    state += [ascii((member, checksum(files))) for member, files in sources.items()]

    venv = f"{ROOT}/.venv-{job}"
    if recorded(venv) != state and not is_ours(venv):
        venv = private_folder(job)
    if recorded(venv) == state:
        return venv

    sys.path.insert(0, HERE)
    import install

    with install.locked(venv):
        before = recorded(venv)
        if before == state:  # another run did it while we waited
            return venv
        install.forget(f"{venv}/installed")
        if before[:1] == state[:1]:
            lines = zip(sources, state[1:], strict=True)
            changed = {member: sources[member] for member, line in lines if line not in before}
            install.update(venv, ROOT, changed)
        else:
            print(f"scripts/{job}: setting up {venv}", file=sys.stderr, flush=True)
            install.create(venv, ROOT, sources, [] if job == "pmuctl" else [job])
        with open(f"{venv}/installed", "w", encoding="ascii") as file:
            file.write("\n".join(state))
    return venv


def take_callers_environ(pieces: int) -> Environ:
    text = "".join(os.environ.pop(f"PMUCTL_CALLER_ENVIRON_{n}") for n in range(pieces))
    entries = (entry.partition(b"=") for entry in binascii.a2b_base64(text).split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def pytest_arguments(arguments: list[str]) -> list[str]:
    """pytest runs in the root, so test paths given from another folder are made absolute."""
    adjusted = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        path, separator, test = argument.partition("::")
        full = os.path.realpath(path)
        is_test = os.path.exists(path) and f"{full}/".startswith(f"{ROOT}/tests/")
        is_expression = previous in ("-k", "-m")
        adjusted.append(full + separator + test if is_test and not is_expression else argument)
    return adjusted


def command(job: str, venv: str, arguments: list[str], environ: Environ) -> list[str]:
    python = f"{venv}/bin/python"
    if job == "pmuctl":  # not `-m`, which would import from the current folder
        return [python, f"{venv}/bin/pmuctl", *arguments]
    if job == "release":
        return [python, "-B", "-E", f"{HERE}/release.py", *arguments]
    arguments = pytest_arguments(arguments)
    os.chdir(ROOT)
    if not is_ours(ROOT):
        caches = os.fsencode(private_folder(f"{job}-caches"))
        environ[b"PYTHONDONTWRITEBYTECODE"] = b"1"
        for name in b"HYPOTHESIS_STORAGE_DIRECTORY", b"MYPY_CACHE_DIR", b"RUFF_CACHE_DIR":
            environ[name] = caches + b"/" + name.lower()
        if job == "test":
            arguments = ["-o", f"cache_dir={os.fsdecode(caches)}/pytest", *arguments]
    if job == "bench":
        return [python, "benchmarks/run.py", *arguments]
    if job == "test":
        workers = ["-n", "auto", "--maxprocesses", "4", "--dist", "loadgroup"]
        return [python, "-m", "pytest", *workers, *arguments]
    checks = (
        'failed=0; "$0" -m ruff check || failed=1; "$0" -m ruff format --check || failed=1; '
        '"$0" -m mypy --strict "$@" || failed=1; "${0%/*}/lint-imports" || failed=1; exit $failed'
    )
    return ["/bin/sh", "-c", checks, python, "scripts/lib", *(f"{m}/src" for m in members())]


def main() -> None:
    job, pieces, *arguments = sys.argv[1:]
    environ = take_callers_environ(int(pieces))
    try:
        argv = command(job, prepare(job), arguments, environ)
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(argv[0], argv, environ)
    except OSError as error:
        print(f"scripts/{job}: {error}", file=sys.stderr)
        sys.exit(125)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
