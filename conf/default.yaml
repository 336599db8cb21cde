# Every setting, with its default. Other presets, --config FILE and --set NAME=VALUE
# override this file; the result is saved as settings.yaml in the work directory.

preset: default          # a record of --preset; changing it here does nothing

inputs:                  # run.sh has an option for each of the first twelve, and for tiers to replace_path
  labeled: null
  pool: null
  dev: null              # null: held out of the labeled data
  test: null             # null: held out of the labeled data
  lexicon: null          # null: CMUdict for English, letters otherwise
  lm_text: null          # added to the labeled transcripts
  rank_text: null        # orders the words that lm_text lacks; null: the wordfreq package
  arpa: null             # a language model to use, in place of one estimated from text
  keywords: null         # words that the large dictionary must have, and the report scores
  seed_model: null       # a Kaldi GMM's directory, to use as the seed
  teacher: null          # another recogniser's output for the pool and dev, as an extra teacher
  teacher_model: auto    # a Whisper or CTC model that labels the pool too: a hub name or a directory;
                         # auto: the run's own pretrained model, if it helps on dev; null: none
  audio_root: null       # where relative wav.scp paths start; null: where run.sh was started
  note: ""               # printed in the report
  tiers: null            # the ELAN or TextGrid tiers with transcripts, such as "tx@*"; null: detected
  transcript_suffix: null  # of the transcript beside each audio file; null: any known one
  speaker_pattern: null  # a regular expression that finds the speaker in an audio file's path
  replace_path: null     # OLD=NEW: the audio whose paths start with OLD is now under NEW
  allow_commands: false  # run the shell commands in a Lhotse manifest
  drop_overlap: false    # leave out audio that dev or test also has, instead of refusing it
  unseen_sentences: true # hold out sentences that training lacks, where possible
  cluster_speakers: true # estimate speakers by voice, where the inputs name none

jobs:
  nj: null               # jobs at once; null: as many as the launcher allows
  cmd: null              # null: $train_cmd, which cmd.sh sets, or else run.pl
  retries: 2             # for a task that was killed, or lost by the scheduler
  gpu: null              # for neural training; null: use a local GPU if any, request none on a cluster.
                         # The detector is small, and uses one only if this is true
  threads: null          # for neural training; null: nj or else every core, and 1 on a cluster

backend: encoder         # encoder: a CTC head on a pretrained encoder; nnet or gmm: students of a
                         # GMM seed; hf: a fine-tuned pretrained recogniser

text:
  language: null         # a code such as en or es; null: English if CMUdict covers the transcripts
  normalise: null        # lower case, no punctuation, numerals spelled; null: unless transliterated
  version: 2             # of the normaliser's rules; a model keeps the one that it was trained with
  letters: null          # punctuation that is part of the spelling, such as ":'"; null: as the lexicon has it
  remove_marks: false    # drop the optional vowel points of Arabic and Hebrew, and Cyrillic stress
  split_characters: null # make each character a word, in scripts without spaces; null: unless a
                         # lexicon or an ARPA model defines the words

dictionary:              # sizes in words; both always include those of the labeled transcripts
  small: 5000
  large: 75000
  g2p: true              # predict pronunciations for transcribed words and keywords that have none
  subword_units: 100     # where letters are the phones, these spell other words; 0: a closed vocabulary

lm:
  order: 3
  rescoring_order: 4     # rescore lattices with an unpruned model of this order; null: no rescoring
  max_ngrams: 500000     # larger models are pruned to this many n-grams
  added_words: ranked    # back-off mass of words absent from the text: ranked or uniform

features:
  sample_rate: null      # null: 16000, or 8000 if a tenth of the audio has a lower sample rate

gmm:
  size: 1.0              # scales the state and Gaussian counts, which grow with the data
  iterations: 16         # for each of monophones, triphones, LDA+MLLT and SAT
  vtln: true             # vocal tract length normalisation

nnet:
  width: 256             # at most 128 for under half an hour of speech
  blocks: 12             # at most 4 for under half an hour
  epochs: 3              # passes over the speech, each time that a network is trained
  min_steps: 300         # minimum optimiser steps, whatever the amount of speech
  augment: 0.5           # strength of tempo, warps and masks, from 0 to 1; doubled in later rounds
  seed: 0                # for the initialisation, batches and augmentation

hf:
  model: openai/whisper-small  # a Whisper or a CTC model: a hub name or a directory
  epochs: 1              # passes over the speech, each time that it is fine-tuned
  min_steps: 100         # minimum optimiser steps, whatever the amount of speech
  learning_rate: 0.00005 # the peak of the schedule
  batch_seconds: 80      # of padded audio in each step; memory grows with it
  adapter_rank: 0        # train only low-rank adapters, at 10 times the learning rate; 0: all weights
  short_windows: false   # omit Whisper's padding: faster, but other programs decode the result worse
  seed: 0                # for the batches, masks and dropout

encoder:
  model: openai/whisper-small  # Whisper, w2v-BERT or wav2vec2 family: a hub name, or a directory
  revision: null         # a commit, tag or branch on the hub; null: main, as it was first downloaded
  layers: auto           # frozen layers to run; auto: with the tuned ones, three quarters of Whisper's
                         # and two thirds of any other's; null: the same, but all of Whisper's
  tuned_layers: 0        # further layers of Whisper, which are fine-tuned; for a GPU
  pack: true             # fill each of Whisper's windows with consecutive utterances
  width: 192             # of the head
  blocks: 3
  epochs: 16             # for one hour of speech; divided by the square root of the hours
  student_epochs: 8      # the same, to continue from another head on pseudo-labels; null: as epochs
  final_epochs: 3        # likewise, on the human transcripts alone, after training on pseudo-labels
  min_steps: 200         # however little speech there is
  narrowband: true       # also train on up to 30 minutes of the labeled set at 8 kHz
  blank_penalty: 2.3     # in nats, off the blank's log posterior when decoding, against deletions; null: 1.5
  seed: 0                # for the head's initialization, batches and augmentation

decoding:
  pool:                  # also dev, so that confidence is fitted under the pool's conditions
    beam: 9
    max_active: 700
    lattice_beam: 4
    adaptation_seconds: 60   # audio per speaker that the first pass decodes
  test:                  # also transcribe.py
    beam: 12
    max_active: 2500
    lattice_beam: 5
    adaptation_seconds: 180
  tune: true             # choose the language-model weight and insertion bonus on dev

self_training:
  rounds: null           # of stage 4, with the small dictionary, and of self_train.py; null: none in
                         # stage 4, and one elsewhere. A loop stops if dev gets significantly worse
  shares: [0.25]         # fraction of the pool that each round relabels; the last entry repeats
  expansion_rounds: 2    # rounds of stage 5, with the large dictionary
  expansion_shares: [1]
  expansion_start: best  # their initial model: best (the best model so far) or seed
  second_teacher: true   # a seed of another backend remains a teacher alongside the student
  keep_length: true      # label with an insertion bonus that compensates for deletions on dev
  language_model: false  # also add the kept hypotheses to the language model's text

selection:
  unit: null             # word: weight by P(correct). utterance: the rule below. null: word,
                         # but utterance in select_confident.py, since few other trainers take weights
  target_wer: null       # keep if P(WER < this fraction) > 0.5; null: one minus the seed's on dev
  min_share: 0.7         # relax the target until this fraction of the pool is kept; 0: never
  max_repeats: 20        # maximum utterances kept with the same words
  strict_wer: 0.2        # under this dev WER, weight doubtful words less than by P(correct); null: never
  weight: 1.0            # training weight of pseudo-labels; human transcripts have 1

detector:
  pooling: noisy_or      # or the paper's: max (its TextCNN), attention, sparse or gated_sparse
  two_stage: false       # the paper's discriminative training, for its kinds of pooling
  window: 3              # words of context: 3, 5 or 7
  features: true         # use the calibrator's features; false: text alone, as in the paper
  free_labels: true      # also learn from dev, whose errors are known
  units: 500             # sentencepiece vocabulary, at most
  width: 64
  epochs: 30             # at most, for each stage of training

mining:
  budget_hours: null     # for each cycle; null: a fifth of the pool, at most 1 hour; 0: no annotation
  budget_money: null     # an alternative to budget_hours; needs price_per_hour
  price_per_hour: null
  strategy: default      # or whole utterances: random, least_confident, or the paper's hard or easy
  draw: 0                # random seed of the strategy random
  judge: auto            # sentences, or phrases; auto: phrases if few sentences are correct
  judging_share: 0.05    # fraction of the budget spent on right/wrong judgements
  judging_cost: 0.25     # paid seconds per second of audio judged
  clip_overhead: 1.0     # paid seconds per clip transcribed, on top of its length
  weight: 3              # training weight of paid transcripts; the labeled data has 1
  rounds: 1              # self-training rounds after retraining with the paid transcripts
  simulate: true         # answer batches from the pool's references, if it has them
  control_share: 0.03    # of each batch's cost, for control clips from dev, which measure transcribers
  check_transcripts: true  # hold out the paid transcripts that do not fit their audio under the model
  allow_unmatched: false # continue although the pool lacks the audio of some paid transcripts
  conventions: ""        # your instructions for transcribers, shown on their page
  min_batch_minutes: 10  # of paid time; a smaller batch is not sent, unless it is a fifth of the budget

simulation:              # mistakes of the simulated transcriber
  typos: 0.0             # fraction of words with one wrong, missing or swapped letter
  dropped_words: 0.0     # fraction of words left out
  accepted: 0.0          # fraction of clips whose hypothesis is accepted without listening
  shifted: 0.0           # fraction of rows, in runs of ten, that get the next row's answer
  nonsense: 0.0          # fraction of clips answered with random letters or unrelated words

report:
  small_dictionary: false  # test with the small dictionary too, for all of the paper's figure 3
  min_gain: 0.2          # WER points that a further paid hour must gain; below it, the report says to stop
