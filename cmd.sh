# shellcheck shell=sh
# Where jobs run: run.pl locally, "queue.pl --mem 4G" on Grid Engine, "slurm.pl --mem 4G" on Slurm,
# or any launcher with Kaldi's arguments. `./run.sh --cmd` overrides this for a work directory.
export train_cmd=run.pl
