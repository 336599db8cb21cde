"""The types and ranges of all settings. Their defaults and meanings are in conf/default.yaml.

Field names and their order are stored formats: they are YAML keys, and they feed cache keys.
A field that is added to a released section needs a default here, with the value that gives the
earlier behavior. Settings that were saved without the field get that value, and keys omit it.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

type NonNegativeInt = Annotated[int, Meta(ge=0)]
type PositiveInt = Annotated[int, Meta(ge=1)]
type NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e9)]
type PositiveFloat = Annotated[float, Meta(gt=0, le=1e9)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]
type FractionList = Annotated[list[Annotated[float, Meta(gt=0, le=1)]], Meta(min_length=1)]
type NonBlankString = Annotated[str, Meta(pattern=r"\S")]
type Seed = Annotated[int, Meta(ge=0, le=2**32 - 1)]
type Pooling = Literal["noisy_or", "max", "attention", "sparse", "gated_sparse"]
type Strategy = Literal["default", "random", "least_confident", "hard", "easy"]

AUTOMATIC_TEACHER = "auto"
"""The `inputs.teacher_model` that stands for the pretrained model that the run already has."""


class SettingsSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An immutable group of settings, whose field names are YAML keys."""

    def to_layer(self) -> dict[str, Any]:
        """Return every setting, nested by section."""
        return {
            name: value.to_layer() if isinstance(value, SettingsSection) else value
            for name, value in msgspec.structs.asdict(self).items()
        }


class InputSettings(SettingsSection, frozen=True):
    """Paths of the user's data, text and models."""

    labeled: str | None
    pool: str | None
    dev: str | None
    test: str | None
    lexicon: str | None
    lm_text: str | None
    rank_text: str | None
    arpa: str | None
    keywords: str | None
    seed_model: str | None
    teacher: str | None
    audio_root: str | None
    note: str
    teacher_model: NonBlankString | None = None
    tiers: NonBlankString | None = None
    transcript_suffix: NonBlankString | None = None
    speaker_pattern: NonBlankString | None = None
    replace_path: NonBlankString | None = None
    allow_commands: bool = True
    drop_overlap: bool = False
    unseen_sentences: bool = False
    cluster_speakers: bool = False


class JobSettings(SettingsSection, frozen=True):
    """Where jobs run, and with what resources. These are never part of a cache key."""

    nj: PositiveInt | None
    cmd: NonBlankString | None
    retries: NonNegativeInt
    gpu: bool | None
    threads: PositiveInt | None


class TextSettings(SettingsSection, frozen=True):
    """The language, and text normalization."""

    language: str | None
    normalise: bool | None
    version: Literal[1, 2] = 1
    letters: Annotated[str, Meta(pattern=r"^[^\s\[\]<>]*$")] | None = None
    remove_marks: bool = False
    split_characters: bool | None = None


class DictionarySettings(SettingsSection, frozen=True):
    """Sizes of the two pronunciation dictionaries, in words."""

    small: NonNegativeInt
    large: NonNegativeInt
    g2p: bool
    subword_units: Annotated[int, Meta(ge=0, le=100_000)] = 0


class LanguageModelSettings(SettingsSection, frozen=True):
    """N-gram language model estimation."""

    order: Annotated[int, Meta(ge=2, le=5)]
    rescoring_order: Annotated[int, Meta(ge=2, le=5)] | None
    max_ngrams: PositiveInt
    added_words: Literal["ranked", "uniform"]


class FeatureSettings(SettingsSection, frozen=True):
    """Feature extraction."""

    sample_rate: Annotated[int, Meta(ge=8000, le=48000)] | None


class GmmSettings(SettingsSection, frozen=True):
    """Training of backend `gmm`."""

    size: PositiveFloat
    iterations: Annotated[int, Meta(ge=4)]
    vtln: bool


class NnetSettings(SettingsSection, frozen=True):
    """Training of backend `nnet`."""

    width: Annotated[int, Meta(ge=8, le=4096)]
    blocks: Annotated[int, Meta(ge=1, le=100)]
    epochs: PositiveFloat
    min_steps: PositiveInt
    augment: Fraction
    seed: Seed = 0


class HfSettings(SettingsSection, frozen=True):
    """The pretrained model of backend `hf`, and its fine-tuning."""

    model: NonBlankString
    epochs: PositiveInt
    min_steps: PositiveInt
    learning_rate: PositiveFloat
    batch_seconds: PositiveInt = 80
    adapter_rank: NonNegativeInt = 0
    short_windows: bool = True
    seed: Seed = 0


class EncoderSettings(SettingsSection, frozen=True):
    """The pretrained encoder of backend `encoder`, and the training of its head."""

    model: NonBlankString
    revision: NonBlankString | None
    layers: PositiveInt | Literal["auto"] | None
    width: Annotated[int, Meta(ge=8, le=4096)]
    blocks: Annotated[int, Meta(ge=1, le=100)]
    epochs: PositiveFloat
    min_steps: PositiveInt
    seed: Seed
    pack: bool = False
    tuned_layers: NonNegativeInt = 0
    student_epochs: PositiveFloat | None = None
    final_epochs: NonNegativeInt = 0
    narrowband: bool = False
    blank_penalty: Annotated[float, Meta(ge=0, le=10)] | None = None


class SearchSettings(SettingsSection, frozen=True):
    """Pruning and speaker adaptation for one decoding pass."""

    beam: PositiveFloat
    max_active: Annotated[int, Meta(ge=200)]
    lattice_beam: PositiveFloat
    adaptation_seconds: PositiveFloat


class DecodingSettings(SettingsSection, frozen=True):
    """Decoding of the pool and dev, and of test."""

    pool: SearchSettings
    test: SearchSettings
    tune: bool


class SelfTrainingSettings(SettingsSection, frozen=True):
    """The rounds of the self-training loop."""

    rounds: NonNegativeInt | None
    expansion_rounds: NonNegativeInt
    expansion_start: Literal["best", "seed"]
    shares: FractionList
    expansion_shares: FractionList
    second_teacher: bool
    keep_length: bool
    language_model: bool

    def get_round_count(self, *, small_dictionary: bool = False) -> int:
        """Return `rounds`. Null is one round, but none with the small dictionary.

        Pseudo-labels force that dictionary's many unknown words into known ones, which harms a
        seed that would have recognized them.
        """
        if self.rounds is not None:
            return self.rounds
        return 0 if small_dictionary else 1


class SelectionSettings(SettingsSection, frozen=True):
    """Pseudo-label selection."""

    unit: Literal["utterance", "word"] | None
    target_wer: PositiveFloat | None
    min_share: Fraction
    max_repeats: PositiveInt
    weight: PositiveFloat
    strict_wer: PositiveFloat | None = None


class DetectorSettings(SettingsSection, frozen=True):
    """The error detector's architecture and training."""

    pooling: Pooling
    two_stage: bool
    window: Literal[3, 5, 7]
    features: bool
    free_labels: bool
    units: Annotated[int, Meta(ge=16)]
    width: PositiveInt
    epochs: PositiveInt

    def __post_init__(self) -> None:
        if self.two_stage and self.pooling == "noisy_or":
            raise ValueError("two_stage needs a sentence embedding, which pooling=noisy_or lacks")


class MiningSettings(SettingsSection, frozen=True):
    """The annotation budget, its cost model, and the strategy for spending it."""

    budget_hours: NonNegativeFloat | None
    budget_money: NonNegativeFloat | None
    price_per_hour: PositiveFloat | None
    strategy: Strategy
    draw: NonNegativeInt
    judge: Literal["auto", "sentences", "phrases"]
    judging_share: Fraction
    judging_cost: PositiveFloat
    clip_overhead: NonNegativeFloat
    weight: PositiveFloat
    rounds: NonNegativeInt
    simulate: bool
    control_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    check_transcripts: bool = True
    allow_unmatched: bool = False
    conventions: str = ""
    min_batch_minutes: NonNegativeInt = 0

    @property
    def uses_detector(self) -> bool:
        """Whether `strategy` ranks by the error detector's output."""
        return self.strategy not in ("random", "least_confident")


class SimulationSettings(SettingsSection, frozen=True):
    """The mistakes of the simulated transcriber, as fractions of words or of clips."""

    typos: Fraction = 0.0
    dropped_words: Fraction = 0.0
    accepted: Fraction = 0.0
    shifted: Fraction = 0.0
    nonsense: Fraction = 0.0


NO_MISTAKES = SimulationSettings()


class ReportSettings(SettingsSection, frozen=True):
    """Optional measurements in the report."""

    small_dictionary: bool
    min_gain: PositiveFloat = 0.2


class Settings(SettingsSection, frozen=True):
    """All settings, as `load_settings` returns them. conf/default.yaml explains each one."""

    preset: str
    inputs: InputSettings
    jobs: JobSettings
    backend: str
    text: TextSettings
    dictionary: DictionarySettings
    lm: LanguageModelSettings
    features: FeatureSettings
    gmm: GmmSettings
    nnet: NnetSettings
    hf: HfSettings
    encoder: EncoderSettings
    decoding: DecodingSettings
    self_training: SelfTrainingSettings
    selection: SelectionSettings
    detector: DetectorSettings
    mining: MiningSettings
    simulation: SimulationSettings
    report: ReportSettings

    def __post_init__(self) -> None:
        if self.inputs.arpa and (self.inputs.lm_text or self.self_training.language_model):
            raise ValueError(
                "inputs.arpa is a finished model, so it goes with neither inputs.lm_text nor "
                "self_training.language_model"
            )
