# shellcheck shell=bash disable=SC2154
# Stage control for run.sh, which sets $stage and $stop_stage.

declare -A _producer_stages=() # by output path

# begin_stage NUMBER TITLE [--needs PATH...] [--makes PATH...]
# Succeeds if this stage should run. Exits if it should, but an input is missing.
begin_stage() {
  local number=$1 title=$2 option='' argument path input_paths=()
  shift 2
  for argument; do
    case $argument:$option in
      --*) option=$argument ;;
      *:--needs) input_paths+=("$argument") ;;
      *:--makes) _producer_stages[$argument]=$number ;;
    esac
  done
  ((number >= stage && number <= stop_stage)) || return 1
  for path in "${input_paths[@]}"; do
    if [[ ! -e $path ]]; then
      echo "Error: stage $number needs $path, which stage ${_producer_stages[$path]} makes." \
        "Run again with --stage ${_producer_stages[$path]}." >&2
      exit 1
    fi
  done
  printf '\n== %(%H:%M:%S)T Stage %d: %s\n' -1 "$number" "$title" >&2
  export PYHARDMINE_STAGE=$number
}

# run_annotation_stage COMMAND...
# Status 3 means that a batch awaits its answers. The run then ends with the command that resumes it.
run_annotation_stage() {
  local status=0
  "$@" || status=$?
  if ((status == 3)); then
    printf 'Then resume with:\n\n  %q --stage %d --work-dir %q\n' \
      "$PYHARDMINE_ROOT/run.sh" "$PYHARDMINE_STAGE" "$PWD"
    exit 0
  fi
  return $status
}
