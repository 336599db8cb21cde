# shellcheck shell=bash
# Source this after setting defaults: `--foo-bar VALUE` then sets foo_bar, and the
# remaining arguments stay in "$@". `--config FILE` sources a file of assignments first,
# unless the script has its own `config` variable. `--help` prints $help_message.

exit_with_usage() {
  echo "${0##*/}: $1" >&2
  exit 2
}

if [[ ! -v config ]]; then
  for ((_option_index = 1; _option_index < $#; _option_index += 2)); do
    [[ ${!_option_index} == --* ]] || break
    if [[ ${!_option_index} == --config ]]; then
      _value_index=$((_option_index + 1))
      [[ -r ${!_value_index} ]] || exit_with_usage "cannot read the config file ${!_value_index}"
      # shellcheck source=/dev/null
      . "${!_value_index}"
    fi
  done
fi

while [[ ${1:-} == --* || ${1:-} == -h ]]; do
  if [[ $1 == --help || $1 == -h ]]; then
    printf '%s\n' "${help_message:-No help found.}"
    exit 0
  fi
  [[ $1 != *=* ]] || exit_with_usage "write ${1%%=*} and its value as two words, not $1"
  _variable=${1#--}
  _variable=${_variable//-/_}
  if [[ $_variable == config && ! -v config && $# -ge 2 ]]; then
    shift 2
    continue
  fi
  if [[ ! $_variable =~ ^[a-z][a-zA-Z0-9_]*$ || ! -v $_variable ]]; then
    exit_with_usage "invalid option $1; try --help"
  fi
  (($# >= 2)) || exit_with_usage "$1 needs a value"
  if [[ ${!_variable} =~ ^(true|false)$ && ! $2 =~ ^(true|false)$ ]]; then
    exit_with_usage "$1 takes true or false, not '$2'"
  fi
  [[ $_variable != cmd || -n $2 ]] || exit_with_usage "--cmd is empty; name a launcher such as run.pl"
  printf -v "$_variable" %s "$2"
  shift 2
done
unset _option_index _value_index _variable
