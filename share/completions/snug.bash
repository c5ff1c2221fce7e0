# Completion of snug for bash. The compiler knows the words; where it offers none, bash offers files.

_snug() {
  local program=${COMP_WORDS[0]/#\~\//$HOME/} words=() word
  # Bash splits --emit=lib at the equals sign, and the compiler reads it as --emit lib.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || words+=("$word")
  done
  mapfile -t COMPREPLY < <("$program" --complete "${words[@]}" "${COMP_WORDS[COMP_CWORD]#=}")
  COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
}

complete -o default -F _snug snug
