# shellcheck shell=bash
_netplace() {
    mapfile -t COMPREPLY < <("$1" complete --format text -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _netplace netplace
