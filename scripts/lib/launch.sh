# Sourced with $job and $scripts set: finds a Python and replaces this shell with launch.py.

find_python() {
    for python in python3 python $(seq -f python3.%g 20 -1 10); do
        "$python" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 10))' \
            </dev/null >/dev/null 2>&1 && return
    done
    echo "scripts/$job: no Python 3.10 or later is on PATH; install one, or add it to PATH" >&2
    exit 125
}

python=$scripts/../.venv-$job/bin/python
[ -x "$python" ] || find_python

# This shell, a version manager's shim and Python all edit the environment, so the caller's own
# travels inside it, in pieces under the kernel's limit of 128 kB for one variable.
pieces=0
for piece in $(base64 -w 100000 </proc/$$/environ); do
    export "PMUCTL_CALLER_ENVIRON_$pieces=$piece"
    pieces=$((pieces + 1))
done

exec "$python" -I -S -B "$scripts/lib/launch.py" "$job" "$pieces" "$@"
