"""Runs the benchmarks, and prints a Markdown table. docs/performance.md gives the methods."""

import argparse
import importlib

NAMES = (
    "ticks",
    "timing",
    "launch",
    "repeats",
    "startup",
    "tables",
    "scale",
    "reads",
    "samples",
    "reports",
    "jobs",
    "scrapes",
    "work",
)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="shorten the long runs")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is named {unknown.pop()}")
    print("| Work | pmuctl | Peer | Ratio | At most |\n|---|---|---|---|---|")
    for name in options.names or NAMES:
        for work, ours, peer, ratio, target in importlib.import_module(name).run(options.quick):
            verdict = "" if target is None else f"{target:g}{'' if ratio <= target else ', missed'}"
            print(f"| {work} | {ours} | {peer} | {ratio:.4g} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
