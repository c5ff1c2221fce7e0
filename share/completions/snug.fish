# Completion of snug for fish. The compiler knows the words; where it offers none, fish offers files.

function __snug_offers
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~/' "$HOME/" -- $words[1])
    set --erase words[1]
    if string match --quiet -- '--*=*' "$typed"
        set -l parts (string split --max 1 = -- $typed)
        $program --complete $words $parts | string replace --regex '^(.)' -- "$parts[1]=\$1"
    else
        $program --complete $words "$typed"
    end
end

complete --command snug --no-files --condition 'count (__snug_offers) >/dev/null' \
    --arguments '(__snug_offers)'
