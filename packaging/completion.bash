# Completion for inquest(1). Commands, flags and keywords are read from the command's own --help.
# shellcheck shell=bash disable=SC2207

_inquest_offer() {
    COMPREPLY+=($(compgen -W "$1" -- "$cur"))
}

_inquest_commands() {
    "$1" --help 2>/dev/null | sed -n '/^Commands:$/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

# Prints --KEY=VALUES for each flag. Those of the usage line come first, and so win.
_inquest_flags() {
    "$1" "$2" --help 2>/dev/null | grep -E '^(Usage:|  --)' | grep -oE -- '--[a-z-]+=[^] ]*'
}

# In VALUES, keywords are in lower case and placeholders in capitals.
_inquest_value() {
    local flag=$1 values
    values=$(grep -m 1 -e "^$flag=" <<<"$flags")
    values=${values#*=}
    [[ $values =~ PATH|DIR|FILE ]] && _filedir
    _inquest_offer "$(tr '|' '\n' <<<"$values" | grep '^[a-z]')"
}

# Succeeds if the word at the cursor belongs to the program that `inquest run` starts.
_inquest_program() {
    local i
    for ((i = 2; i <= COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --) ((i < COMP_CWORD)) && { _command_offset $((i + 1)); return 0; } ;;
        # Readline splits --KEY=A:B into five words.
        = | :) ((i++)) ;;
        -*) [[ ${COMP_WORDS[i + 1]-} == = ]] || ((i++)) ;;
        *) _command_offset "$i"; return 0 ;;
        esac
    done
    return 1
}

_inquest() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split flags
    _init_completion -s || return
    local inquest=${words[0]/#\~/$HOME} command=${words[1]}

    if ((cword == 1)) || [[ $command == help ]]; then
        _inquest_offer "$(_inquest_commands "$inquest") --help --version"
        return
    fi
    [[ $command == run ]] && _inquest_program && return

    flags=$(_inquest_flags "$inquest" "$command")
    if [[ $prev == --?* && $prev != *=* && $prev != --follow ]]; then
        _inquest_value "$prev"
    elif [[ $cur == -* ]]; then
        _inquest_offer "$(grep -o '^[^=]*=' <<<"$flags" | sort -u) --help"
        [[ $command == send ]] && _inquest_offer --follow
        [[ ${COMPREPLY-} == *= ]] && compopt -o nospace
    else
        case $("$inquest" "$command" --help 2>/dev/null | head -n 1) in
        *PID) _pids ;;
        *FILE*) _filedir ;;
        *DIR) _filedir -d ;;
        esac
    fi
}

complete -F _inquest inquest
