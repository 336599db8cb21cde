# shellcheck shell=bash disable=SC2154
# Option parsing and job control for every step script.
#
# A step script sets its option defaults, $help_message and $argument_count, sources this file,
# names its arguments (including $output_directory), defines its functions and ends with
# `run_step main`. It runs from a recipe root, with paths that need no quoting in Kaldi specifiers.
#
# `main` submits jobs with run_job and run_sharded. For each task, the launcher starts the same
# script again as `SCRIPT --worker MARKER SHARD`. The worker restores the script's arguments from
# MARKER.arguments, and calls the function in MARKER.call instead of `main`. Code outside
# functions therefore runs in every worker, and must have no side effects.
#
# With --resume true, `main` runs again but skips each job that finished. An interrupted job must
# leave its inputs unchanged, so that it can run again.

set -euo pipefail

# With more threads, jobs would compete for cores and round differently on each machine.
export LC_ALL=C OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

_worker_marker=
if [[ ${1:-} == --worker ]]; then
  _worker_marker=$PWD/$2
  _worker_shard=$3
  mapfile -d '' -t _script_arguments <"$_worker_marker.arguments"
  set -- "${_script_arguments[@]}"
fi
_script_arguments=("$@")

cmd=run.pl
resume=false
retries=2
. utils/parse_options.sh
if (($# != argument_count)); then
  echo "$help_message" >&2
  exit 2
fi
read -ra _launcher <<<"$cmd"
_job_count=0

# require_files FILE...: exit unless every FILE exists.
require_files() {
  local file
  for file; do
    if [[ ! -e $file ]]; then
      echo "${0##*/}: the input file $file is missing." >&2
      exit 1
    fi
  done
}

# set_shard_count PATH...: set $shard_count, for run_sharded, to the number of paths.
set_shard_count() {
  shard_count=$#
}

# align_words SUBWORDS LANG MODEL_FILE: move the word labels of the lattices on stdin to their
# frames. With SUBWORDS true, the phones' word positions do not show where each label starts.
align_words() {
  local subwords=$1
  local phones_directory=$2/phones
  local model_file=$3
  if [[ $subwords == true ]]; then
    lattice-align-words-lexicon --output-if-empty=true "$phones_directory/align_lexicon.int" \
      "$model_file" ark:- ark:-
  else
    lattice-align-words "$phones_directory/word_boundary.int" "$model_file" ark:- ark:-
  fi
}

# ignore_status_1 COMMAND...: run a program for which exit status 1 is not a failure.
ignore_status_1() {
  local status=0
  "$@" || status=$?
  if ((status != 1)); then
    return "$status"
  fi
}

# run_job NAME FUNCTION [ARGUMENT...]: call the function once, through the launcher.
run_job() {
  _submit_job single "$@"
}

# run_sharded NAME FUNCTION [ARGUMENT...]: call `FUNCTION SHARD ARGUMENT...` for each SHARD from 1
# to $shard_count, as one job array.
run_sharded() {
  _submit_job array "$@"
}

# run_locally NAME COMMAND... OUTPUT: run a command that is too short to justify a launcher.
# It writes to a temporary path, so OUTPUT may also be one of its inputs.
run_locally() {
  local log_file=$output_directory/log/$1.log
  local output_file=${!#}
  _advance_marker
  if [[ ! -e $_marker.done ]]; then
    if ! "${@:2:$#-2}" "$_marker.out" 2>>"$log_file"; then
      echo "$1 failed, log is in $PWD/$log_file" >&2
      tail -n 8 "$log_file" >&2
      exit 1
    fi
    : >"$_marker.done"
  fi
  if [[ -e $_marker.out ]]; then
    mv "$_marker.out" "$output_file"
  fi
}

# run_step MAIN: call the function MAIN or, in worker mode, the function of one task.
run_step() {
  if [[ -n $_worker_marker ]]; then
    _run_task
  else
    "$1"
  fi
}

# Set $_marker to the path prefix of the files that record the next job's progress.
_advance_marker() {
  if ((_job_count == 0)); then
    if [[ $resume == false ]]; then
      rm -rf "$output_directory/.steps"
    fi
    mkdir -p "$output_directory"/{.steps,log}
  fi
  _job_count=$((_job_count + 1))
  _marker=$output_directory/.steps/$_job_count
}

# Succeed if every task that recorded a failure was killed (SIGKILL or SIGTERM). A task that a
# scheduler lost records nothing.
_are_failures_transient() {
  local failure_file
  for failure_file in "$_marker".*.failed; do
    if [[ -e $failure_file && ! $(<"$failure_file") =~ 137|143 ]]; then
      return 1
    fi
  done
}

# _submit_job single|array NAME FUNCTION [ARGUMENT...]: launch, and retry transient failures.
_submit_job() {
  local job_type=$1
  local name=$2
  local log_prefix=$output_directory/log/$name
  local attempt status
  shift 2
  _advance_marker
  if [[ -e $_marker.done ]]; then
    return
  fi
  # Arguments travel in files, since launchers pass theirs through a shell and replace "JOB".
  printf '%s\0' "${_script_arguments[@]}" >"$_marker.arguments"
  printf '%s\0' "$job_type" "$@" >"$_marker.call"
  for ((attempt = 1; ; attempt++)); do
    if [[ $resume == true ]] || ((attempt > 1)); then
      rm -f "$_marker".*.failed
    fi
    status=0
    if [[ $job_type == array ]]; then
      "${_launcher[@]}" "JOB=1:$shard_count" "$log_prefix.JOB.log" \
        bash "$0" --worker "$_marker" JOB || status=$?
    else
      "${_launcher[@]}" "$log_prefix.log" bash "$0" --worker "$_marker" 1 || status=$?
    fi
    if ((status == 0)); then
      break
    fi
    if ((status != 1 || attempt > retries)) || ! _are_failures_transient; then
      exit 1
    fi
    echo "Retrying the unfinished tasks (retry $attempt of $retries)." >&2
    log_prefix=$output_directory/log/$name.retry$attempt
  done
  : >"$_marker.done"
}

# Run one task unless it has finished. It leaves MARKER.SHARD.done, or the exit statuses of the
# pipelines that failed in MARKER.SHARD.failed.
_run_task() {
  local call
  _task_marker=$_worker_marker.$_worker_shard

  # The same task of a run that was killed may still be running on a cluster.
  exec 7>>"$_task_marker.lock"
  flock 7 || true
  if [[ -e $_task_marker.done ]]; then
    return
  fi

  # Unbuffered, Python drops the rest of a write to a pipe when the job is suspended.
  unset PYTHONUNBUFFERED

  mapfile -d '' -t call <"$_worker_marker.call"
  if [[ ${call[0]} == array ]]; then
    set -- "${call[1]}" "$_worker_shard" "${call[@]:2}"
  else
    set -- "${call[@]:1}"
  fi
  echo "$0 ${_script_arguments[*]}: $*"
  set -o errtrace
  trap 'echo "${PIPESTATUS[*]}" >>"$_task_marker.failed"' ERR
  "$@"
  : >"$_task_marker.done"
}
