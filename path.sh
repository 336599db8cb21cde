# shellcheck shell=sh
# The recipe's environment. Source it before using the tools: . ./path.sh

# shellcheck disable=SC3028  # bash and zsh know where this file is; sh must be beside it
_self=${BASH_SOURCE:-${ZSH_VERSION:+$0}}
PYHARDMINE_ROOT=$(dirname "$(readlink -f "${_self:-path.sh}")")
export PYHARDMINE_ROOT
unset _self

# utils/setup.sh installs into .kaldi only where the machine's own Kaldi is incomplete.
if [ -d "$PYHARDMINE_ROOT/.kaldi/bin" ]; then
  PATH=$PYHARDMINE_ROOT/.kaldi/bin:$PATH
elif [ -d "${KALDI_ROOT:-}" ]; then
  PATH=$(cd "$KALDI_ROOT" && for programs in bin src/*bin tools/openfst/bin tools/*ngram*/bin; do
    [ ! -d "$programs" ] || printf '%s:' "$PWD/$programs"
  done)$PATH
fi
export PATH="$PYHARDMINE_ROOT/.venv/bin:$PYHARDMINE_ROOT/utils:$PATH"
export LC_ALL=C
export PYTHONUTF8=1
# Set-up leaves bytecode to be cached on first use, and a run starts Python hundreds of times.
unset PYTHONDONTWRITEBYTECODE
