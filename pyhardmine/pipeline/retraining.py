"""Stage 8: retraining with the paid transcripts, and self-training on from the result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, override

from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.overlay import AnnotationOverlay
from pyhardmine.annotation.records import AnnotationTask, AnswerKey, Label
from pyhardmine.common.errors import UserError
from pyhardmine.config.settings import Settings
from pyhardmine.data.supervision import TrainingSet, read_supervision
from pyhardmine.data.tables import read_transcripts, write_transcripts
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.keys import compute_cache_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.language.build import build_lang
from pyhardmine.language.pool_words import add_pool_words, has_pool_words
from pyhardmine.pipeline.budget import compute_cycle_budget
from pyhardmine.pipeline.human_labels import UNTRAINED_FILE, HumanLabels
from pyhardmine.pipeline.hypothesis_collection import collect_pseudo_labels
from pyhardmine.pipeline.mining import (
    choose_annotator,
    collect_answers,
    review_answers,
)
from pyhardmine.pipeline.model_choice import ScoredModel, choose_model, list_contenders, score_model
from pyhardmine.pipeline.pretrained_teacher import includes_pretrained_teacher, uses_pool_text
from pyhardmine.pipeline.self_training import is_inside_directory, run_self_training
from pyhardmine.pipeline.state import TrainingState
from pyhardmine.pipeline.state_files import (
    has_training_state,
    load_training_state,
    save_retrained_state,
)
from pyhardmine.pipeline.state_format import StoredState, encode_state
from pyhardmine.pipeline.teachers import get_teachers_key
from pyhardmine.pipeline.tuning import get_tuning_key
from pyhardmine.pipeline.work_directory import WorkDirectory
from pyhardmine.recognizers.protocols import Recognizer, Teacher, Trainer
from pyhardmine.recognizers.registry import create_trainer
from pyhardmine.selection.pseudo_labels import SUPERVISION_FILE

logger = logging.getLogger(__name__)


def _get_settings_key(settings: Settings) -> list[object]:
    mining_settings = settings.mining
    return [
        settings.selection,
        get_tuning_key(settings),
        mining_settings.weight,
        mining_settings.rounds,
    ]


def _get_input_paths(work_directory: WorkDirectory) -> list[Path]:
    return [*work_directory.corpus.paths, work_directory.plan]


@dataclass(frozen=True, kw_only=True)
class Retrain(Step):
    """Repeat the last round with the paid transcripts added, and then run further rounds.

    Attributes:
        state_locations: The relative paths of the models in `state`. They are part of the key
            because the stored result may refer to them.
        labels: Matched to the pool. They follow from it, `ledger` and `held_answers`.
    """

    state: TrainingState
    state_locations: StoredState
    work_directory: Annotated[WorkDirectory, KeyedBy(_get_input_paths)]
    ledger: Ledger
    labels: Annotated[Sequence[Label], NOT_IN_KEY]
    held_answers: tuple[AnswerKey, ...] = ()
    trainer: Trainer
    teachers: Annotated[Sequence[Teacher], KeyedBy(get_teachers_key)]
    settings: Annotated[Settings, KeyedBy(_get_settings_key)]

    @property
    @override
    def title(self) -> str:
        return "Retraining"

    @override
    def run(self) -> None:
        baseline = self.state.best
        has_new_words = has_pool_words(baseline.lang_directory) or includes_pretrained_teacher(
            self.teachers
        )
        is_first_cycle = self.work_directory.cycle.number == 1
        if self.trainer.lang_directory and is_first_cycle and not has_new_words:
            baseline = baseline.with_lang(self.trainer.lang_directory)
        human_labels = self._read_human_labels()
        (self.output_directory / UNTRAINED_FILE).unlink(missing_ok=True)
        if human_labels.overlay.transcripts or self.work_directory.added_pools:
            retrained = self._repeat_last_round(human_labels, baseline)
            new_state = self._continue_self_training(retrained, human_labels)
        else:
            logger.info("  No transcripts were bought, so the final model is the self-trained one.")
            new_state = self.state.with_retrained(baseline)
        save_retrained_state(new_state, self.output_directory)

    def _read_human_labels(self) -> HumanLabels:
        corpus = self.work_directory.corpus
        return HumanLabels(
            overlay=AnnotationOverlay(self.labels, corpus.pool, corpus.labeled.normalizer),
            pool=corpus.pool,
            weight=self.settings.mining.weight,
            sample_rate=self.state.best.metadata.sample_rate,
            directory=self.output_directory,
        )

    def _repeat_last_round(self, human_labels: HumanLabels, baseline: Recognizer) -> Recognizer:
        """Return a retrained model, unless `baseline` is significantly better on dev."""
        labels_directory = collect_pseudo_labels(
            self.state, self.work_directory, settings=self.settings, teachers=self.teachers
        )
        pool_sets = human_labels.write_training_sets(
            read_supervision(labels_directory / SUPERVISION_FILE),
            human_labels.supervision_path,
            self.trainer,
        )
        training_sets = [TrainingSet(self.work_directory.corpus.labeled), *pool_sets]
        lang_directory = self._build_lang(human_labels.overlay, labels_directory)
        models = self._train_models(training_sets, lang_directory, baseline)
        human_labels.write_untrained_clips(models[0].model_directory)

        # These are in descending order of the paid data that they use.
        candidates = [
            choose_model([self._score_model(model) for model in models]),
            self._score_model(baseline),
        ]
        if candidates[0] not in list_contenders(candidates):
            logger.info("  Significantly worse on dev, so the earlier acoustic model is kept.")
            if lang_directory is not None:
                candidates.insert(1, self._score_model(baseline.with_lang(lang_directory)))
        return list_contenders(candidates)[0].recognizer

    def _build_lang(self, overlay: AnnotationOverlay, labels_directory: Path) -> Path | None:
        """Add the paid transcripts to the dictionary and the language model, if there are any."""
        paid_text = self.output_directory / "bought.txt"
        write_transcripts(paid_text, overlay.transcripts)
        if self.trainer.lang_directory is None:
            return None
        text_paths = [paid_text]
        if uses_pool_text(self.teachers, self.settings):
            automatic_text = self.output_directory / "automatic.txt"
            unanswered_transcripts = {
                utterance_id: words
                for utterance_id, words in read_transcripts(labels_directory / "text").items()
                if not overlay.coverage.covers(overlay.pool[utterance_id])
            }
            write_transcripts(automatic_text, unanswered_transcripts)
            text_paths.append(automatic_text)
        lang_directory = self.output_directory / "lang_bought"
        build_lang(
            self.work_directory.corpus.labeled,
            self.output_directory / "dict",
            lang_directory,
            size=self.settings.dictionary.large,
            settings=self.settings,
            extra_transcript_paths=text_paths,
        )
        if has_pool_words(self.state.best.lang_directory):
            spans = read_supervision(labels_directory / SUPERVISION_FILE)
            expanded_directory = self.output_directory / "lang_bought_words"
            if add_pool_words(spans, lang_directory, expanded_directory, self.settings):
                return expanded_directory
        return lang_directory

    def _train_models(
        self, training_sets: list[TrainingSet], lang_directory: Path | None, baseline: Recognizer
    ) -> list[Recognizer]:
        """Retrain the student, and also a seed of another backend that no student has beaten."""
        trainer = self.trainer.with_lang(lang_directory) if lang_directory else self.trainer
        student = trainer.train(
            training_sets, self.output_directory / "model", initial_model=self.state.initial_model
        )
        if baseline.name == trainer.name:
            return [student]
        seed_trainer = create_trainer(self.settings, lang_directory, backend_name=baseline.name)
        seed = seed_trainer.train(
            training_sets, self.output_directory / "leader", initial_model=baseline
        )
        return [student, seed]

    def _score_model(self, recognizer: Recognizer) -> ScoredModel:
        return score_model(recognizer, self.work_directory.corpus.dev, self.settings)

    def _continue_self_training(
        self, retrained: Recognizer, human_labels: HumanLabels
    ) -> TrainingState:
        state = self.state.with_retrained(retrained)
        if not self.settings.mining.rounds:
            return state
        lang_directory = retrained.lang_directory
        state = run_self_training(
            state,
            self.work_directory.corpus,
            self.output_directory / "self_train",
            settings=self.settings,
            teachers=self.teachers,
            trainer=self.trainer.with_lang(lang_directory) if lang_directory else self.trainer,
            pool_fractions=[1.0] * self.settings.mining.rounds,
            human_labels=human_labels,
            prepare_corpus=False,
        )
        return replace(state, retrained=retrained)

    @override
    def has_outputs(self) -> bool:
        return has_training_state(self.output_directory)

    @override
    def get_format_1_key(self) -> str | None:
        if self.held_answers:
            return None
        input_paths = [
            self.state.best.model_directory,
            self.state.directory,
            self.trainer.lang_directory,
            *_get_input_paths(self.work_directory),
            self.ledger.directory,
        ]
        parameters = [
            self.settings.selection,
            *get_tuning_key(self.settings),
            self.trainer.training_settings,
            self.settings.mining.weight,
            self.settings.mining.rounds,
        ]
        return compute_format_1_key(input_paths, parameters)


def validate_inputs_outside(inputs: object, output_directory: Path) -> None:
    """Raise a `UserError` if a path in the cache key of `inputs` is under `output_directory`."""
    for path in compute_cache_key(inputs).input_digests:
        if is_inside_directory(path, output_directory):
            raise UserError(
                f"{path} is an input, and retraining in {output_directory} could overwrite it. "
                "Choose another output directory."
            )


def run_retraining(
    state: TrainingState,
    work_directory: WorkDirectory,
    output_directory: Path,
    *,
    lang_directory: Path | None,
    settings: Settings,
    teachers: Sequence[Teacher] = (),
    trainer: Trainer | None = None,
) -> TrainingState:
    """Run stage 8: import the answers, retrain with them, and self-train again.

    Args:
        state: The state from which the samples were mined.
        work_directory: Holds the corpus and the ledger.
        output_directory: Receives the models and the new state. It must hold no input.
        lang_directory: What the best model so far decodes with. Ignored without a lexicon.
        settings: The run's settings.
        teachers: The external teachers that self-training had.
        trainer: By default, that of `settings.backend`.

    Raises:
        AnnotationPending: The latest batch has no answers yet.
    """
    trainer = trainer or create_trainer(settings)
    if lang_directory is not None:
        trainer = trainer.with_lang(lang_directory)
    validate_inputs_outside([state, trainer, teachers], output_directory)
    annotator = choose_annotator(work_directory, settings)
    has_budget = compute_cycle_budget(work_directory, annotator, settings).cycle_seconds > 0
    annotator.collect_answers(AnnotationTask.JUDGE)
    collect_answers(
        work_directory, annotator, AnnotationTask.TRANSCRIBE, require_answers=has_budget
    )
    ledger_state = review_answers(state, work_directory, annotator, settings=settings)
    step = Retrain(
        output_directory=output_directory,
        state=state,
        state_locations=encode_state(state, output_directory),
        work_directory=work_directory,
        ledger=annotator.ledger,
        labels=ledger_state.list_labels(),
        held_answers=tuple(sorted(ledger_state.hold_reasons)),
        trainer=trainer,
        teachers=teachers,
        settings=settings,
    )
    run_step(step)
    return load_training_state(output_directory, settings=settings)
