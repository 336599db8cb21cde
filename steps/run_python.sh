#!/usr/bin/env bash
help_message="usage: steps/run_python.sh [--shard-count N] DIR
Runs the Python calls that the executor wrote to DIR, as one job array with a task per shard."
argument_count=1
shard_count=1
. steps/common.sh
output_directory=$1

run_python_shard() {
  local shard=$1
  python3 -m pyhardmine.execution.worker "$output_directory" "$shard"
}

main() {
  require_files "$output_directory"
  run_sharded python run_python_shard
}

run_step main
