# Completion of gojail for fish. To load it: gojail completion fish | source
function __gojail_complete
    set -l typed (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' -- $HOME $typed[1])
    set -l answer ($program completion --words -- $typed[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    switch "$answer[1]"
        case files
            printf '%s\n' "$flag"(__fish_complete_path "$value")
        case directories
            printf '%s\n' "$flag"(__fish_complete_directories "$value")
        case programs
            complete -C "$current"
        case words
            printf '%s\n' "$flag"$answer[2..]
    end
end
complete -c gojail -f -a '(__gojail_complete)'
