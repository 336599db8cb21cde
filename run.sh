#!/usr/bin/env bash
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")
help_message="usage: ./run.sh                           run the demo
       ./run.sh --labeled DIR --pool DIR  run on your own data
       ./run.sh --stage N                 resume, with the saved settings
       ./run.sh --next-cycle              buy again, with the latest model
"
. "$root/utils/run_options.sh"
. "$root/utils/stages.sh"

# With no data of the user's, given now or saved earlier, this is the demo.
saved_settings=$work_dir/settings.yaml
if [[ $stage == 0 && -z $labeled$pool$dev$test ]] &&
  { [[ ! -e $saved_settings ]] || grep -q data/local/demo/pool "$saved_settings"; }; then
  exec "$root/egs/demo/run.sh" "${all_options[@]}"
fi
enter_work_directory

# A backend without a lexicon reads audio, so it skips stages 1 and 2, and stage 5 only tests it.
grammars=()
features=()
if $has_lexicon; then
  grammars=(data/lang_{small,large}/G.fst)
  features=(data/{labeled,pool,dev,test}/feats.scp)
fi

# Each of these holds a training state: the best model so far, and how it was trained.
small_loop=exp/self_train_small
large_loop=exp/self_train_large
final=$cycle/final

if begin_stage 0 "Prepare and check the data" --makes data/prepared; then
  run_annotation_stage pyhardmine prepare-data --fetch-model data
  [[ ! -d labels/ledger ]] || pyhardmine match-labels
fi

if $has_lexicon &&
  begin_stage 1 "Dictionaries and language models" --needs data/prepared --makes "${grammars[@]}"; then
  ((stage == 0)) || pyhardmine check-inputs data
  pyhardmine make-lang --size small data/labeled data/dict_small data/lang_small
  pyhardmine make-lang --size large data/labeled data/dict_large data/lang_large
fi

if $has_lexicon && begin_stage 2 "Features" --needs data/prepared --makes "${features[@]}"; then
  pyhardmine make-features data/{labeled,pool,dev,test}
fi

if begin_stage 3 "Train the seed on the labeled data" \
  --needs data/prepared "${grammars[@]}" "${features[@]}" \
  --makes exp/seed/model.json exp/systems/seed; then
  pyhardmine train data/labeled data/lang_small exp/seed
  pyhardmine evaluate --small data/lang_small exp/seed data/lang_large data/{dev,test} \
    exp/systems/seed
fi

if begin_stage 4 "Self-train on the pool" \
  --needs "${grammars[@]}" "${features[@]}" exp/seed/model.json \
  --makes "$small_loop/rounds.json"; then
  pyhardmine self-train --small-dictionary \
    data/{labeled,pool,dev} data/lang_small exp/seed "$small_loop"
fi

if begin_stage 5 "Expand the dictionary: when decoding, then by self-training again" \
  --needs "${grammars[@]}" "$small_loop/rounds.json" \
  --makes "$large_loop/rounds.json" exp/systems/self_trained; then
  pyhardmine evaluate-systems --state "$small_loop" expanded
  pyhardmine self-train --expansion --from-loop "$small_loop" \
    data/{labeled,pool,dev} data/lang_large exp/seed "$large_loop"
  pyhardmine evaluate-systems --state "$large_loop" self_trained self_trained_lm
  pyhardmine teach
fi

if begin_stage 6 "Judge a sample, and train the error detector" \
  --needs "$large_loop/rounds.json" --makes "$cycle/mining/sample"; then
  run_annotation_stage pyhardmine judge
fi

if begin_stage 7 "Mine hard samples, and have them transcribed" \
  --needs "$large_loop/rounds.json" "$cycle/mining/sample" --makes "$cycle/mining/plan"; then
  run_annotation_stage pyhardmine buy
fi

if begin_stage 8 "Import the transcripts, retrain, and self-train again" \
  --needs "$large_loop/rounds.json" "$cycle/mining/plan" --makes exp/systems/final; then
  run_annotation_stage pyhardmine retrain data/lang_large "$final"
  pyhardmine evaluate-systems --state "$final" retrained student final
  pyhardmine record-cycle
fi

if begin_stage 9 "Fully supervised model, if the pool has references" \
  --needs "$large_loop/rounds.json"; then
  if [[ -e data/pool_references/text ]]; then
    pyhardmine train-supervised --state "$large_loop"
  else
    echo "The pool has no references: skipped." >&2
  fi
fi

if begin_stage 10 "Report" --needs exp/systems/{seed,self_trained,final}; then
  pyhardmine report
fi
