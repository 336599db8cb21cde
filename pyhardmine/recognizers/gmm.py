"""The GMM's trainer, whose seed can be a model that Kaldi's own recipes trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, override

from pyhardmine.common.files import validate_output_path
from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.decoding.model_files import PHONES_FILE, validate_lang_directory
from pyhardmine.execution.cache import compute_format_1_key
from pyhardmine.execution.step import NOT_IN_KEY, KeyedBy, Step, run_step
from pyhardmine.features.store import FeatureCache
from pyhardmine.recognizers.hybrid_trainer import HybridTrainer
from pyhardmine.recognizers.protocols import Recognizer

if TYPE_CHECKING:
    from pyhardmine.acoustic.gmm import kaldi_import
else:
    kaldi_import = import_lazily("pyhardmine.acoustic.gmm.kaldi_import")


@dataclass(frozen=True, kw_only=True)
class GmmTrainer(HybridTrainer):
    """A `HybridTrainer` that can import its seed.

    Attributes:
        kaldi_model_directory: The model to import, from `inputs.seed_model`.
    """

    kaldi_model_directory: Path | None = None

    @override
    def train_seed(self, labeled: DataDirectory, output_directory: Path) -> Recognizer:
        if self.kaldi_model_directory is None:
            return super().train_seed(labeled, output_directory)
        validate_output_path(output_directory, [self.kaldi_model_directory])
        run_step(
            ImportKaldiGmm(
                output_directory=output_directory,
                trainer=self,
                source_directory=self.kaldi_model_directory,
                lang_directory=validate_lang_directory(self.lang_directory),
                features=FeatureCache(labeled, self.front_end),
            )
        )
        return self.open_recognizer(output_directory)


@dataclass(frozen=True, kw_only=True)
class ImportKaldiGmm(Step):
    """Writes a model directory for a Kaldi GMM.

    Attributes:
        features: The labeled data's, which give the sample rate and the normalizer.
    """

    trainer: Annotated[HybridTrainer, NOT_IN_KEY]
    source_directory: Path
    lang_directory: Annotated[Path, KeyedBy(lambda directory: directory / PHONES_FILE)]
    features: FeatureCache

    @property
    @override
    def title(self) -> str:
        return f"Importing {self.source_directory}"

    @override
    def run(self) -> None:
        kaldi_import.import_kaldi_gmm(
            self.source_directory,
            self.lang_directory,
            self.output_directory,
            self.trainer.job_settings,
        )
        self.trainer.write_model_metadata(
            self.output_directory,
            self.features.dataset,
            sample_rate=self.features.read_index().sample_rate,
            training_seconds=0.0,
        )

    @override
    def get_format_1_key(self) -> str:
        phones_path = self.lang_directory / PHONES_FILE
        return compute_format_1_key(
            [self.source_directory, phones_path, self.features.get_cache_key()]
        )
