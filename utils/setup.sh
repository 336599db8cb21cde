#!/usr/bin/env bash
# Install what is missing of the recipe's environment: .venv from uv.lock, and .kaldi.
set -euo pipefail
usage="usage: utils/setup.sh [OPTION...] [EXTRA...]
  EXTRA            an extra of pyproject.toml: hf, test, lint or benchmark
  --cuda           install torch's CUDA build, even if this machine has no GPU
  --conda-python   install Python in the recipe directory, even if this machine has that version
  --require-kaldi  fail on a platform for which Kaldi cannot be installed
Extras, --cuda and --conda-python stay in effect until .venv is removed."
root=$(dirname "$(dirname "$(readlink -f "$0")")")
venv=$root/.venv
tools=$root/.tools
log=$tools/setup.log

requests=(recipe)
require_kaldi=false
for argument; do
  case $argument in
  -h | --help) echo "$usage" && exit ;;
  --require-kaldi) require_kaldi=true ;;
  --cuda | --conda-python | [a-z]*) requests+=("$argument") ;;
  *) printf "Error: unknown argument '%s'.\n%s\n" "$argument" "$usage" >&2 && exit 2 ;;
  esac
done
exec >&2

exit_with_error() { echo "Error: $*" && exit 1; }
is_requested() { [[ " ${requests[*]} " == *" $1 "* ]]; }
has_line() { grep -qsxF -- "$1" "$2"; }
has_conda_kaldi_build() { [[ $(uname -sm) == "Linux x86_64" ]]; }

# .venv/.ready holds the directory and the checksum of the last complete installation.
checksum=$(cat "$root"/{pyproject.toml,uv.lock,.python-version} | cksum)
is_venv_ready() {
  local request
  [[ -x $venv/bin/python && -e $venv/.ready && $(<"$venv/.ready") == "$root"$'\n'"$checksum" ]] || return
  for request in "${requests[@]}"; do has_line "$request" "$venv/.requests" || return; done
}

# Check every program that the steps call, since a partial build of Kaldi is common.
has_kaldi() (
  . "$root/path.sh"
  mapfile -t programs <"$root/utils/programs.txt"
  [[ ! -e $root/.kaldi/.incomplete ]] && hash "${programs[@]}" 2>/dev/null
)

# run_logged COMMAND...: run it with its output in $log, and exit if it fails.
run_logged() {
  local status=0
  "$@" >>"$log" 2>&1 || status=$?
  ((status)) || return 0
  # uv downloads everything before it changes .venv, so unless killed it leaves .venv usable.
  if ((status < 128)) && [[ -e $venv/.updating ]]; then mv "$venv/.updating" "$venv/.ready"; fi
  tail -n 12 "$log"
  exit_with_error "set-up failed with status $status. Its log is $log."
}

# Set $python to the machine's interpreter, and install uv and py-rattler in .tools/installers.
install_installers() {
  local name=${PYTHON:-python3} installers=$tools/installers specs=('uv>=0.14.1' 'py-rattler>=0.30.2')
  [[ $name != */* ]] || name=$(realpath -ms "$name")
  # In the recipe directory, pyenv would obey .python-version; and PATH may start with .venv.
  python=$(cd / && PATH=${PATH//"$venv/bin:"/} "$name" -c \
    'import ensurepip, sys; assert sys.version_info >= (3, 10); print(sys._base_executable)' 2>>"$log") ||
    exit_with_error "$name must be Python 3.10 or later, with venv (Debian: python3-venv)." \
      "Name another interpreter with PYTHON=."
  if ! has_line "$root $python ${specs[*]}" "$installers/.ready" || [[ ! -x $installers/bin/python ]]; then
    run_logged "$python" -m venv --clear "$installers"
    run_logged "$installers/bin/python" -m pip install --no-compile "${specs[@]}"
    echo "$root $python ${specs[*]}" >"$installers/.ready"
  fi
}

uv() { "$tools/installers/bin/uv" --directory "$root" --no-python-downloads "$@"; }

# install_conda_packages PREFIX SPEC...
install_conda_packages() {
  rm -rf "$1" && mkdir "$1" && touch "$1/.incomplete"
  run_logged "$tools/installers/bin/python" "$root/utils/install_conda_packages.py" "$@"
  rm "$1/.incomplete"
}

create_venv() {
  local version interpreter
  version=$(<"$root/.python-version")
  rm -rf "$tools/python"
  if is_requested --conda-python || ! interpreter=$(
    PATH=${python%/*}:$PATH "$tools/installers/bin/uv" --directory / python find --system "$version" 2>>"$log"
  ); then
    echo "Installing Python $version from conda-forge in $tools/python"
    install_conda_packages "$tools/python" "python $version.* *_cp${version/./}"
    interpreter=$tools/python/bin/python$version
  fi
  rm -rf "$venv"
  run_logged uv venv --python "$interpreter" "$venv"
  printf '%s\n' "${requests[@]}" >"$venv/.requests"
}

has_torch() { compgen -G "$venv/lib/*/site-packages/torch-$1.dist-info" >/dev/null; }

# Try the CPU build of the locked torch, which is not on PyPI. Set $cpu_torch to its requirement.
install_cpu_torch() {
  cpu_torch=$(grep -o '^torch==[^ ]*' "$tools/requirements.txt")+cpu
  UV_HTTP_RETRIES=0 uv pip install --python "$venv" --no-deps "$cpu_torch" \
    --index "${PYHARDMINE_TORCH_CPU_INDEX:-https://download.pytorch.org/whl/cpu}" >>"$log" 2>&1
}

install_python_packages() {
  local request export_command=(uv export --frozen --quiet) options=()
  [[ ! -e $venv/.requests ]] || mapfile -t -O "${#requests[@]}" requests <"$venv/.requests"
  if nvidia-smi -L &>/dev/null; then requests+=(--cuda); fi
  for request in "${requests[@]}"; do
    [[ $request == --* ]] || export_command+=(--extra "$request")
  done
  run_logged "${export_command[@]}" --output-file "$tools/requirements.txt"

  # Replace a .venv that is incomplete, moved, of an earlier release, or on another interpreter.
  if ! has_line "$root" "$venv/.ready" || [[ ! -x $venv/bin/python$(<"$root/.python-version") ]] ||
    { is_requested --conda-python && [[ $(readlink "$venv/bin/python") != "$tools"/* ]]; }; then
    create_venv
  else
    mv "$venv/.ready" "$venv/.updating"
  fi

  echo "Installing Python packages in $venv"
  if ! is_requested --cuda && { has_torch '*+cpu' || ! has_torch '*'; } && install_cpu_torch; then
    # Take only those of torch's locked dependencies that this build requires.
    run_logged "${export_command[@]}" --prune torch --output-file "$tools/requirements.txt"
    run_logged "${export_command[@]}" --no-emit-project --no-emit-package torch \
      --output-file "$tools/constraints.txt"
    options=(--constraints "$tools/constraints.txt" "$cpu_torch")
  elif has_torch '*+cpu'; then
    options=(--reinstall-package torch)
  fi
  run_logged uv pip install --python "$venv" --requirements "$tools/requirements.txt" "${options[@]}"
  printf '%s\n' "${requests[@]}" | sort -u >"$venv/.requests"
  printf '%s\n' "$root" "$checksum" >"$venv/.ready"
  rm -f "$venv/.updating"
}

if has_kaldi; then
  is_venv_ready && exit
elif ! has_conda_kaldi_build; then
  message="conda-forge has Kaldi and OpenGrm for Linux x86_64 only, and this is $(uname -sm). For any
backend but hf, set KALDI_ROOT to your own build, with every program in utils/programs.txt."
  if $require_kaldi; then exit_with_error "$message"; fi
  echo "Warning: $message"
  is_venv_ready && exit
fi

exec 9>"$root/.setup.lock"
flock 9
mkdir -p "$tools"
: >"$log"
install_installers
is_venv_ready || install_python_packages
if ! has_kaldi && has_conda_kaldi_build; then
  echo "Installing Kaldi and OpenGrm from conda-forge in $root/.kaldi"
  install_conda_packages "$root/.kaldi" 'kaldi ==5.5.1172 cpu*' 'ngram 1.3.*' 'baumwelch 0.3.*'
  has_kaldi || exit_with_error "$root/.kaldi lacks a program listed in utils/programs.txt."
fi
