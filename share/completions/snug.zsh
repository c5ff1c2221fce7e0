#compdef snug
# Completion of snug for zsh. The compiler knows the words; where it offers none, zsh offers files.

local -a before=("${(@)words[2,CURRENT-1]}") offers
# What follows the equals sign of --emit=lib or x=x.npy is completed alone.
if compset -P 1 '*='; then
  before+=("${IPREFIX%=}")
fi
offers=(${(f)"$(${~words[1]} --complete "${(@)before}" "$PREFIX")"})
if (( $#offers )); then
  offers=("${(@)offers/$'\t'/:}")
  _describe snug offers
else
  _files
fi
