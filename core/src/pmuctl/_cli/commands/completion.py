"""Print a script that completes commands, options and event names in a shell.

source <(pmuctl completion bash)
"""

from __future__ import annotations

import argparse

from pmuctl._cli.extras import require_extra
from pmuctl._cli.messages import Messages
from pmuctl._cli.output import show
from pmuctl._resolve.catalog import Catalog

#: Names are listed at the moment of completing, since they depend on the machine.
_PREAMBLES = {
    "bash": r"""
_pmuctl_names() {
    local last=${2##*,}
    pmuctl list --raw-dump $1 2>/dev/null | tr ' ' '\n' | sort -u |
        ALL=$2 LAST=$last awk 'index($0, ENVIRON["LAST"]) == 1 {
            print ENVIRON["ALL"] substr($0, length(ENVIRON["LAST"]) + 1) }'
}
_pmuctl_events() { _pmuctl_names 'hw sw cache tracepoint pmu' "$1"; }
_pmuctl_metrics() { _pmuctl_names metric "$1"; _pmuctl_names metricgroup "$1"; }
""",
    "zsh": r"""
_pmuctl_names() { compset -P '*,'; compadd -- $(pmuctl list --raw-dump $@ 2>/dev/null) }
_pmuctl_events() { _pmuctl_names hw sw cache tracepoint pmu }
_pmuctl_metrics() { _pmuctl_names metric; _pmuctl_names metricgroup }
""",
}
#: bash breaks words at the colon of a tracepoint's name.
_WHOLE_WORDS = r"""
_pmuctl() {
    local line=${COMP_LINE:0:COMP_POINT} COMP_WORDS COMP_CWORD
    read -ra COMP_WORDS <<<"$line"
    [[ $line == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _shtab_pmuctl
    local word=${COMP_WORDS[COMP_CWORD]}
    [[ $word == *:* && $COMP_WORDBREAKS == *:* ]] && COMPREPLY=("${COMPREPLY[@]#"${word%:*}:"}")
    return 0
}
complete -o default -F _pmuctl pmuctl
"""
_BY_METAVAR = {"EVENT": "events", "EVENTS": "events", "GROUP": "events", "METRIC": "metrics"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_PREAMBLES), help="the shell to write it for")


def run(options: argparse.Namespace, catalog: Catalog, messages: Messages) -> int:
    require_extra("completion")
    import shtab

    from pmuctl._cli.dispatch import command_parsers

    whole = argparse.ArgumentParser("pmuctl")
    commands = whole.add_subparsers()
    for name, parser in command_parsers().items():
        for action in parser._actions:
            if names := _BY_METAVAR.get(str(action.metavar)):
                vars(action)["complete"] = dict.fromkeys(_PREAMBLES, f"_pmuctl_{names}")
            elif action.metavar in ("FILE", "DIR", "DRIVE", "OUT", "A", "B"):
                vars(action)["complete"] = shtab.FILE
        about = (parser.description or name).partition("\n")[0]
        commands.add_parser(name, parents=[parser], add_help=False, help=about)
    script = shtab.complete(whole, options.shell, preamble=_PREAMBLES[options.shell])
    show(f"{script}\n{_WHOLE_WORDS if options.shell == 'bash' else ''}")
    return 0
