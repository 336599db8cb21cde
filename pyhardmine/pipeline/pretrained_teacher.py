"""The pretrained recognizer of `inputs.teacher_model`: which one it is, and its hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyhardmine.confidence.respelling import Respelling, fit_respelling
from pyhardmine.config.settings import AUTOMATIC_TEACHER, Settings
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.data.hypotheses import HypothesisSet, read_hypotheses
from pyhardmine.decoding.metadata import read_metadata
from pyhardmine.pipeline.tuning import get_decode_directory
from pyhardmine.pipeline.work_directory import Corpus, WorkDirectory
from pyhardmine.recognizers.pretrained import (
    fetch_pretrained_recognizer,
    has_encoder_recognizer,
    write_encoder_recognizer,
)
from pyhardmine.recognizers.protocols import Recognizer, Teacher
from pyhardmine.recognizers.registry import get_backend
from pyhardmine.recognizers.speech_filter import decode_spoken_words
from pyhardmine.scoring.categories import collect_vocabulary


@dataclass(frozen=True, kw_only=True)
class PretrainedTeacher:
    """A `Teacher` that decodes the pool once, for all of its subsets, all stages and all cycles.

    Attributes:
        pool_parts: The data directories that make up the pool, each of which is decoded apart.
    """

    name = "pretrained"
    recognizer: Recognizer
    corpus: Corpus
    pool_parts: Sequence[DataDirectory]
    settings: Settings

    def get_cache_key(self) -> object:
        """Return the model's key, and the transcripts whose spelling it follows."""
        datasets = (self.corpus.labeled, self.corpus.dev)
        return [self.recognizer, *(dataset.path / "text" for dataset in datasets)]

    def transcribe(self, dataset: DataDirectory) -> HypothesisSet:
        """Return the respelled words of each utterance of a prepared data directory."""
        pool = self.corpus.pool
        is_pool_subset = all(pool.get(key) == utterance for key, utterance in dataset.items())
        parts = self.pool_parts if is_pool_subset else [dataset]
        hypotheses = HypothesisSet.from_items(
            item
            for part in parts
            for item in read_hypotheses(self.write_hypotheses(part), dataset).items()
        )
        return self.fit_respelling().respell_hypotheses(hypotheses)

    def fit_respelling(self) -> Respelling:
        """Learn on dev how the user's transcripts spell this model's words."""
        labeled, dev = self.corpus.labeled, self.corpus.dev
        vocabulary = collect_vocabulary({} if labeled.is_empty else labeled.transcripts)
        hypotheses = read_hypotheses(self.write_hypotheses(dev))
        return fit_respelling(dev.transcripts, hypotheses, vocabulary)

    def write_hypotheses(self, dataset: DataDirectory) -> Path:
        """Decode a dataset, and return a directory with the words that lie on speech."""
        return decode_spoken_words(
            self.recognizer,
            dataset,
            get_decode_directory(self.recognizer, dataset),
            self.settings.decoding.pool,
            self.settings.jobs,
        )


def get_named_teacher(settings: Settings) -> str | None:
    """Return the model that the user chose as a teacher, which is used even if it does not help."""
    model_name = settings.inputs.teacher_model
    return None if model_name == AUTOMATIC_TEACHER else model_name


def has_pretrained_teacher(corpus: Corpus, settings: Settings) -> bool:
    """Return whether a teacher is named, or the run's own pretrained model can be one."""
    if settings.inputs.teacher_model != AUTOMATIC_TEACHER:
        return settings.inputs.teacher_model is not None
    if get_backend(settings.backend).is_pretrained:
        return not corpus.labeled.is_empty  # otherwise the seed is that model as it comes
    return has_encoder_recognizer(settings, corpus.dev.normalizer.language)


def load_pretrained_teacher(work_directory: WorkDirectory, settings: Settings) -> PretrainedTeacher:
    """Return the teacher of a run for which `has_pretrained_teacher` holds."""
    directory = work_directory.teacher_model
    normalizer = work_directory.corpus.pool.normalizer
    model_name = get_named_teacher(settings)
    if model_name or get_backend(settings.backend).is_pretrained:
        model_name = model_name or settings.hf.model
        recognizer = fetch_pretrained_recognizer(model_name, directory, settings, normalizer)
    else:
        sample_rate = read_metadata(work_directory.seed).sample_rate
        recognizer = write_encoder_recognizer(directory, settings, normalizer, sample_rate)
    return PretrainedTeacher(
        recognizer=recognizer,
        corpus=work_directory.corpus,
        pool_parts=work_directory.pool_parts,
        settings=settings,
    )


def includes_pretrained_teacher(teachers: Sequence[Teacher]) -> bool:
    """Return whether any of some teachers is a pretrained one."""
    return any(isinstance(teacher, PretrainedTeacher) for teacher in teachers)


def uses_pool_text(teachers: Sequence[Teacher], settings: Settings) -> bool:
    """Return whether the pseudo-labels' text joins the dictionary and the language model."""
    has_new_words = includes_pretrained_teacher(teachers) and not settings.inputs.arpa
    return settings.self_training.language_model or has_new_words
