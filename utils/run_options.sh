# shellcheck shell=bash disable=SC2034
# The options of run.sh, which every egs/*/run.sh takes too. Source this with $root set; it
# parses "$@", sets up the environment and leaves the original arguments in $all_options.

help_message="${help_message:-}
Data, as Kaldi data directories, audio directories, sheets, or NeMo or Lhotse manifests:
  --labeled DIR       transcribed speech
  --pool DIR          untranscribed speech; with a text file, transcribers are simulated
  --dev DIR           for tuning; by default held out of the labeled data
  --test DIR          for the report; by default held out of the labeled data
  --lexicon FILE      by default CMUdict for English, and letters otherwise
  --lm-text FILE      more text for the language model, a sentence a line
  --rank-text FILE    text that only decides which words the large dictionary gets
  --arpa FILE         your own language model, in place of one estimated from text
  --keywords FILE     words to add to the large dictionary, or for --hf-model to favour; the
                      report gives their accuracy
  --language CODE     such as en or es; by default English is detected
  --tiers NAMES       the ELAN or TextGrid tiers that hold transcripts, such as 'tx@*'
  --transcript-suffix SUFFIX
                      of the transcript beside each audio file, such as .mb.cleaned
  --speaker-pattern REGEX
                      finds the speaker in each audio file's name, such as '^[^_]+'
  --replace-path OLD=NEW
                      the audio that the inputs place under OLD is now under NEW
Other recognisers:
  --hf-model NAME     fine-tune this Whisper or CTC model, from the hub or a directory
  --encoder NAME      the Whisper, w2v-BERT or wav2vec2 encoder to build on, from the hub or a
                      directory; by default openai/whisper-small
  --seed-model DIR    a Kaldi GMM to start from; it selects preset scratch
  --teacher-model NAME
                      a Whisper or CTC model that knows the language, to label the pool too; by
                      default the encoder's own. Without --labeled, it is fine-tuned instead
  --teacher PATH      Whisper's or another recogniser's output for the pool and dev
Settings, which are saved in the work directory:
  --budget-hours H    paid time for each cycle; by default a fifth of the pool, at most 1 hour
  --budget-money X    or a sum of money, with --price-per-hour X
  --preset NAME       a file in conf/: default, best, scratch, fast, paper, hf or tiny
  --config FILE       YAML that overrides the preset
  --set NAME=VALUE    one setting, named as in conf/default.yaml; may be repeated
Running:
  --next-cycle        buy again: plan with the latest model, retrain, and report
  --add-pool PATH     with --next-cycle, more untranscribed speech
  --stage N           start here, with the saved settings (0 to 10)
  --stop-stage N      stop after this stage
  --work-dir DIR      where data/, exp/ and labels/ go; by default the current directory
  --nj N              jobs at once; by default one for each core
  --cmd LAUNCHER      by default the one in cmd.sh"

labeled='' pool='' dev='' test='' lexicon='' lm_text='' rank_text='' arpa='' keywords='' language=''
hf_model='' encoder='' seed_model='' teacher='' teacher_model='' budget_money='' price_per_hour=''
tiers='' transcript_suffix='' speaker_pattern='' replace_path=''
budget_hours='' preset='' config='' set='' stage='' stop_stage=10 work_dir=. nj='' cmd=cmd.sh
next_cycle=false add_pool=''

# --next-cycle is the only option without a value. Give it one, so that all come in pairs.
all_options=()
while (($#)); do
  if [[ $1 == --next-cycle && ${2:-} != true ]]; then
    all_options+=("$1" true)
    shift
  else
    all_options+=("${@:1:2}")
    shift $(($# > 1 ? 2 : 1))
  fi
done
set -- "${all_options[@]}"
# shellcheck disable=SC2154
. "$root/utils/parse_options.sh"

(($# == 0)) || exit_with_usage "unexpected argument '$1'; try --help"
if $next_cycle; then
  [[ -z $stage ]] || exit_with_usage "--next-cycle starts at stage 6, so it takes no --stage"
  stage=6
elif [[ -n $add_pool ]]; then
  exit_with_usage "--add-pool starts a cycle: add --next-cycle"
fi
stage=${stage:-0}
for _stage_number in "$stage" "$stop_stage"; do
  [[ $_stage_number =~ ^([0-9]|10)$ ]] || exit_with_usage "stages run from 0 to 10, not '$_stage_number'"
done
((stage <= stop_stage)) || exit_with_usage "--stop-stage $stop_stage comes before --stage $stage"

"$root/utils/setup.sh"
. "$root/path.sh"

# remove_options NAME...: set $forwarded_options to the arguments, less a corpus's own options.
remove_options() {
  local index
  forwarded_options=()
  for ((index = 0; index < ${#all_options[@]}; index += 2)); do
    if [[ " $* " != *" ${all_options[index]} "* ]]; then
      forwarded_options+=("${all_options[@]:index:2}")
    fi
  done
}

# Hold the work directory's lock on descriptor 8, until this run's last process ends.
lock_work_directory() {
  local busy_status=75 status=0
  mkdir -p -- "$work_dir/exp"
  exec 8>"$work_dir/exp/.lock"
  flock --nonblock --conflict-exit-code $busy_status 8 || status=$?
  if ((status == busy_status)); then # any other failure is a file system without locks
    echo "Error: another run is using $work_dir. Wait for it, or choose another --work-dir." >&2
    exit 1
  fi
}

# Save the options as the work directory's settings, and print what `pyhardmine configure` prints.
save_settings() {
  local index launcher=$cmd repeated_options=()
  [[ $cmd != cmd.sh ]] || launcher=
  for ((index = 0; index < ${#all_options[@]}; index += 2)); do
    case ${all_options[index]} in
      --config | --set) repeated_options+=("${all_options[@]:index:2}") ;;
    esac
  done
  pyhardmine configure --stage "$stage" --preset "$preset" --hf-model "$hf_model" \
    --next-cycle "$next_cycle" --add-pool "$add_pool" \
    ${PYHARDMINE_CORPUS_CONFIG:+--config "$PYHARDMINE_CORPUS_CONFIG"} "${repeated_options[@]}" \
    --path labeled "$labeled" --path pool "$pool" --path dev "$dev" --path test "$test" \
    --path lexicon "$lexicon" --path lm_text "$lm_text" --path rank_text "$rank_text" \
    --path arpa "$arpa" --path keywords "$keywords" \
    --path seed_model "$seed_model" --path teacher "$teacher" \
    --value text.language "$language" --value mining.budget_hours "$budget_hours" \
    --value mining.budget_money "$budget_money" --value mining.price_per_hour "$price_per_hour" \
    --value encoder.model "$encoder" --value inputs.teacher_model "$teacher_model" \
    --value inputs.tiers "$tiers" --value inputs.transcript_suffix "$transcript_suffix" \
    --value inputs.speaker_pattern "$speaker_pattern" --value inputs.replace_path "$replace_path" \
    --value jobs.nj "$nj" --value jobs.cmd "$launcher" -- "$work_dir"
}

# Save the settings, install what they need, and change to the work directory, where the tools
# find them. Sets $has_lexicon to true or false, and $cycle to the current cycle's directory.
enter_work_directory() {
  local configure_output fields
  lock_work_directory
  configure_output=$(save_settings)
  read -ra fields <<<"$configure_output"
  has_lexicon=${fields[0]}
  cycle=${fields[1]}
  "$root/utils/setup.sh" "${fields[@]:2}"
  CDPATH='' cd -- "$work_dir" || exit 1
  . "$root/cmd.sh"
  export PYHARDMINE_SETTINGS=$PWD/settings.yaml
}
