"""The self-training algorithm: pseudo-label the pool, train a student, keep the best on dev."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyhardmine.config.settings import Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.shards import sample_evenly
from pyhardmine.data.supervision import Span, TrainingSet, read_supervision, write_supervision
from pyhardmine.data.tables import read_transcripts, write_transcripts
from pyhardmine.data.utterances import sum_durations
from pyhardmine.features.store import write_subset
from pyhardmine.language.build import build_lang
from pyhardmine.language.lang import count_words
from pyhardmine.language.pool_words import add_pool_words, has_pool_words
from pyhardmine.pipeline.human_labels import HumanLabels
from pyhardmine.pipeline.model_choice import ScoredModel, choose_model, score_model
from pyhardmine.pipeline.pretrained_teacher import uses_pool_text
from pyhardmine.pipeline.pseudo_labels import label_pool
from pyhardmine.pipeline.rounds import LoopSummary, RoundPaths, RoundSummary
from pyhardmine.pipeline.state import RoundInputs, TrainingState
from pyhardmine.pipeline.work_directory import Corpus
from pyhardmine.recognizers.protocols import Recognizer, Teacher, Trainer
from pyhardmine.selection.pseudo_labels import SUPERVISION_FILE

logger = logging.getLogger(__name__)

MIN_SUBSET_SECONDS = 3600


@dataclass(kw_only=True)
class SelfTrainingLoop:
    """One run of the loop. `run_self_training` adds caching, and stores the result.

    The best model of each backend teaches, and a student starts from the best of its own backend.
    """

    corpus: Corpus
    output_directory: Path
    settings: Settings
    trainer: Trainer
    teachers: Sequence[Teacher]
    human_labels: HumanLabels | None

    _models: list[ScoredModel] = field(default_factory=list, init=False)
    _spans: list[Span] = field(default_factory=list, init=False)
    _transcripts: dict[str, list[str]] = field(default_factory=dict, init=False)

    def run_rounds(
        self, state: TrainingState, pool_fractions: Sequence[float], first_round_number: int
    ) -> tuple[TrainingState, LoopSummary]:
        """Run a round for each fraction, until a student of the whole pool is clearly worse."""
        self._models = [self._score_model(model, round_number=0) for model in state.candidates]
        summaries = [self._summarize_round(self._rank_models()[0])]
        initial_wer = summaries[0].dev_wer if state.initial_wer is None else state.initial_wer
        last_round = state.last_round or self._choose_round_inputs()

        for index, pool_fraction in enumerate(pool_fractions):
            logger.info("Round %d of %d", index + 1, len(pool_fractions))
            paths = RoundPaths(self.output_directory, first_round_number + index)
            last_round = self._choose_round_inputs()
            subset = self._choose_pool_subset(pool_fraction, paths)
            self._update_labels(subset, last_round.teachers, initial_wer, paths)
            if not self._transcripts:
                logger.info("  Nothing is confident enough to train on.")
                break
            student = self._train_student(last_round.initial_model, paths)
            summaries.append(self._summarize_round(student))
            self._models.append(student)
            best_student = self._choose_best_models()[self.trainer.name]
            if best_student is not student:
                kept_directory = best_student.recognizer.model_directory
                logger.info("  Significantly worse on dev, so %s is kept.", kept_directory)
                if subset == self.corpus.pool:
                    break

        best_model = self._rank_models()[0]
        last_student = self._choose_best_models().get(self.trainer.name)
        new_state = TrainingState(
            best=best_model.recognizer,
            student=last_student.recognizer if last_student else None,
            last_round=last_round,
            initial_wer=initial_wer,
        )
        return new_state, LoopSummary(initial_wer, best_model.round_number, summaries)

    def _score_model(self, recognizer: Recognizer, round_number: int) -> ScoredModel:
        return score_model(recognizer, self.corpus.dev, self.settings, round_number)

    def _choose_best_models(self) -> dict[str, ScoredModel]:
        """Choose a model of each backend from all so far, so that small losses cannot add up."""
        models_by_backend = defaultdict(list)
        for model in self._models:
            models_by_backend[model.recognizer.name].append(model)
        return {name: choose_model(models) for name, models in models_by_backend.items()}

    def _rank_models(self) -> list[ScoredModel]:
        """Return the best model of each backend, starting with the one that dev chooses."""
        models = sorted(self._choose_best_models().values(), key=lambda model: model.dev_wer)
        best_model = choose_model(models)
        return [best_model, *(model for model in models if model is not best_model)]

    def _choose_round_inputs(self) -> RoundInputs:
        ranked_models = self._rank_models()
        teacher_count = 2 if self.settings.self_training.second_teacher else 1
        initial_model = self._choose_best_models().get(self.trainer.name, ranked_models[0])
        return RoundInputs(
            initial_model.recognizer,
            tuple(model.recognizer for model in ranked_models[:teacher_count]),
        )

    def _choose_pool_subset(self, fraction: float, paths: RoundPaths) -> DataDirectory:
        """Sample the pool evenly, from an offset that differs in each round."""
        pool = self.corpus.pool
        fraction = max(fraction, MIN_SUBSET_SECONDS / pool.total_seconds)
        if fraction >= 1:
            return pool
        utterance_ids = list(pool)
        offset = paths.number - 1
        rotated_ids = utterance_ids[offset:] + utterance_ids[:offset]
        utterance_count = max(1, round(len(utterance_ids) * fraction))
        return write_subset(pool, sample_evenly(rotated_ids, utterance_count), paths.pool_subset)

    def _update_labels(
        self,
        subset: DataDirectory,
        recognizers: Sequence[Recognizer],
        initial_wer: float,
        paths: RoundPaths,
    ) -> None:
        """Label a subset again. The rest of the pool keeps the labels of earlier rounds."""
        label_pool(
            recognizers,
            subset,
            self.corpus.dev,
            paths.labels,
            settings=self.settings,
            initial_wer=initial_wer,
            teachers=self.teachers,
            teacher_cache=self.output_directory / "teachers",
        )
        relabeled_ids = subset.utterances.keys()
        self._spans = [span for span in self._spans if span.utterance_id not in relabeled_ids]
        self._spans += read_supervision(paths.labels / SUPERVISION_FILE)
        self._transcripts = {
            utterance_id: words
            for utterance_id, words in self._transcripts.items()
            if utterance_id not in relabeled_ids
        }
        self._transcripts |= read_transcripts(paths.labels / "text")

    def _train_student(self, initial_model: Recognizer, paths: RoundPaths) -> ScoredModel:
        if self.human_labels is None:
            write_supervision(paths.supervision, self._spans)
            pool_sets = [TrainingSet(self.corpus.pool, paths.supervision)]
        else:
            pool_sets = self.human_labels.write_training_sets(
                self._spans, paths.supervision, self.trainer
            )
        student = self.trainer.train(
            [TrainingSet(self.corpus.labeled), *pool_sets], paths.model, initial_model=initial_model
        )
        candidates = [student]
        if lang_directory := self._extend_lang(paths):
            candidates.insert(0, student.with_lang(lang_directory))
        return choose_model([self._score_model(model, paths.number) for model in candidates])

    def _extend_lang(self, paths: RoundPaths) -> Path | None:
        """Return a lang directory with the pseudo-labels' text, or else with any new words."""
        base_lang_directory = self.trainer.lang_directory
        # After retraining, the lang directory already has them.
        if base_lang_directory is None or self.human_labels is not None:
            return None
        if not uses_pool_text(self.teachers, self.settings):
            directory = paths.pool_words_lang
            has_words = add_pool_words(self._spans, base_lang_directory, directory, self.settings)
            return directory if has_words else None
        write_transcripts(paths.transcripts, self._transcripts)
        word_count = count_words(base_lang_directory)
        dictionary_settings = self.settings.dictionary
        # A large dictionary that ran out of words must not count as small, and lose its keywords.
        size = dictionary_settings.large if word_count < dictionary_settings.small else word_count
        build_lang(
            self.corpus.labeled,
            paths.lang / "dict",
            paths.lang,
            size=size,
            settings=self.settings,
            extra_transcript_paths=[paths.transcripts],
        )
        return paths.lang

    def _summarize_round(self, model: ScoredModel) -> RoundSummary:
        lang_directory = model.recognizer.lang_directory
        utterances = self.corpus.pool.utterances
        seconds = sum_durations(utterances[utterance_id] for utterance_id in self._transcripts)
        return RoundSummary(
            number=model.round_number,
            backend=model.recognizer.name,
            dev_wer=model.dev_wer,
            pseudo_labeled_seconds=round(seconds, 2),
            has_self_trained_lm=lang_directory != self.trainer.lang_directory
            and not has_pool_words(lang_directory),
        )
