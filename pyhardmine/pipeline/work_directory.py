"""The layout of a work directory."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyhardmine.common.json_files import read_json
from pyhardmine.data.data_directory import DataDirectory
from pyhardmine.pipeline.cycle_record import FIRST_CYCLE, CycleRecord

DATASET_NAMES = ("labeled", "pool", "dev", "test")
TRANSCRIBED_NAMES = ("labeled", "dev", "test")
DICTIONARY_SIZES = ("small", "large")


@dataclass(frozen=True, init=False)
class Corpus:
    """The datasets that training may use. The test set is not among them.

    Attributes:
        labeled: Transcribed speech to train on.
        pool: Untranscribed speech.
        dev: Transcribed speech that sets every weight, threshold and stopping point.
    """

    labeled: DataDirectory
    pool: DataDirectory
    dev: DataDirectory

    def __init__(
        self,
        labeled: DataDirectory | str | Path,
        pool: DataDirectory | str | Path,
        dev: DataDirectory | str | Path,
    ) -> None:
        for name, source in (("labeled", labeled), ("pool", pool), ("dev", dev)):
            dataset = source if isinstance(source, DataDirectory) else DataDirectory(source)
            object.__setattr__(self, name, dataset)

    @property
    def paths(self) -> list[Path]:
        """The directories of the labeled set, the pool and dev, in that order."""
        return [self.labeled.path, self.pool.path, self.dev.path]


@dataclass(frozen=True)
class AddedPool:
    """The directory of the audio that one cycle added to the pool. Its name is a number."""

    path: Path

    @property
    def imported(self) -> Path:
        """The conversion of a manifest, or of a directory of audio."""
        return self.path / "imported"

    @property
    def source(self) -> DataDirectory:
        """The measured utterances that were new, with any transcripts."""
        return DataDirectory(self.path / "source")

    @property
    def prepared(self) -> Path:
        """Holds `dataset`, and any references."""
        return self.path / "prepared"

    @property
    def dataset(self) -> DataDirectory:
        """This part of the pool, with its features."""
        return DataDirectory(self.prepared / "data")

    @property
    def id_prefix(self) -> str:
        """What keeps its ids apart from those of other parts."""
        return f"added{self.path.name}-"


@dataclass(frozen=True)
class DataRoot:
    """The directory that stages 0 to 2 write: `data/` in a work directory."""

    path: Path

    @property
    def pool_references(self) -> Path:
        """The pool's transcripts, which only simulation, stage 9 and the report may read."""
        return self.path / "pool_references/text"

    @property
    def notes(self) -> Path:
        """Warnings about the data, for the report."""
        return self.path / "prepared/notes.txt"

    @property
    def imported(self) -> Path:
        """Data directories converted from manifests and from directories of audio."""
        return self.path / "imported"

    @property
    def validation(self) -> Path:
        """The cache records of input validation."""
        return self.path / "checked"

    @property
    def added_pools(self) -> Path:
        """One subdirectory for each `AddedPool`."""
        return self.path / "added_pools"

    @property
    def merged_pool(self) -> Path:
        """The first pool together with all added ones."""
        return self.path / "merged_pool"

    @property
    def evaluation_sample(self) -> Path:
        """The measured pool, from which a run without transcripts buys dev and test."""
        return self.path / "evaluation_sample"

    def get_dataset_directory(self, name: str) -> Path:
        """Return the prepared copy of one of `DATASET_NAMES`."""
        return self.path / name

    def get_dict_directory(self, size: str) -> Path:
        """Return the dict directory of one of `DICTIONARY_SIZES`."""
        return self.path / f"dict_{size}"

    def get_lang_directory(self, size: str) -> Path:
        """Return the lang directory of one of `DICTIONARY_SIZES`."""
        return self.path / f"lang_{size}"


@dataclass(frozen=True)
class WorkDirectory:
    """Every path that more than one stage uses.

    Attributes:
        root: The directory that holds `data/`, `exp/` and `labels/`.
        trial_directory: If set, stages 6 to 8 write here whatever depends on the strategy and
            the budget, so that an experiment leaves the run's own purchases unchanged.
        cycle: The cycle whose pool, and whose outputs of stages 6 to 8, the paths refer to.
    """

    root: Path
    trial_directory: Path | None = None
    cycle: CycleRecord = FIRST_CYCLE

    @property
    def first_cycle(self) -> WorkDirectory:
        """The same directory with its first pool, as stages 0 to 5 and 9 use it."""
        return WorkDirectory(self.root)

    def open_current_cycle(self) -> WorkDirectory:
        """Return the same directory at the last cycle that was started."""
        cycle = FIRST_CYCLE
        while (path := self.get_cycle_file(cycle.number + 1)).exists():
            cycle = read_json(path, CycleRecord)
        return WorkDirectory(self.root, cycle=cycle)

    def get_cycle_file(self, number: int) -> Path:
        """Return the record of a cycle after the first. It survives the removal of `exp/`."""
        return self.data.path / f"cycles/{number}.json"

    def get_cycle_directory(self, number: int) -> Path:
        """Return the directory that holds a cycle's `mining/` and `final/`."""
        return self.root / ("exp" if number == 1 else f"exp/cycles/{number}")

    def get_result_directory(self, number: int) -> Path:
        """Return where a cycle's spending and hypotheses are kept. Cycle 0 has nothing paid."""
        return self.root / f"exp/cycles/{number}/result"

    @property
    def cycle_directory(self) -> Path:
        """The directory of `cycle`."""
        return self.get_cycle_directory(self.cycle.number)

    @property
    def earlier_cycle_directories(self) -> list[Path]:
        """The directories of the cycles before it, oldest first."""
        return [
            Path(os.path.normpath(self.cycle_directory / path))
            for path in self.cycle.earlier_directories
        ]

    @property
    def earlier_cycle_outputs(self) -> list[Path]:
        """What those cycles wrote. It is never brought up to date."""
        names = ("start", "mining", "final")
        return [directory / name for directory in self.earlier_cycle_directories for name in names]

    @property
    def added_pools(self) -> list[AddedPool]:
        """What has been added to the pool up to `cycle`, oldest first."""
        numbers = range(1, self.cycle.added_pool_count + 1)
        return [AddedPool(self.data.added_pools / str(number)) for number in numbers]

    @property
    def pool_parts(self) -> list[DataDirectory]:
        """The first pool, and each prepared addition that has any audio."""
        added_datasets = [pool.dataset for pool in self.added_pools if not pool.dataset.is_empty]
        return [DataDirectory(self.data.get_dataset_directory("pool")), *added_datasets]

    @property
    def settings_file(self) -> Path:
        """The saved settings, which the user may edit."""
        return self.root / "settings.yaml"

    @property
    def applied_settings_file(self) -> Path:
        """The settings of the last run, against which edits are detected."""
        return self.root / "exp/.settings.yaml"

    @property
    def lock_file(self) -> Path:
        """The lock that run.sh, or an experiment, holds while it uses this directory."""
        return self.root / "exp/.lock"

    @property
    def data(self) -> DataRoot:
        """The prepared datasets and the dictionaries."""
        return DataRoot(self.root / "data")

    @cached_property
    def corpus(self) -> Corpus:
        """The labeled set, the pool and dev."""
        first_pool = self.data.get_dataset_directory("pool")
        return Corpus(
            labeled=self.data.get_dataset_directory("labeled"),
            pool=self.data.merged_pool if self.added_pools else first_pool,
            dev=self.data.get_dataset_directory("dev"),
        )

    @cached_property
    def test(self) -> DataDirectory:
        """The test set."""
        return DataDirectory(self.data.get_dataset_directory("test"))

    @property
    def pool_references(self) -> Path:
        """The pool's transcripts, if it came with any."""
        if self.added_pools:
            return self.data.added_pools / "references"
        return self.data.pool_references

    @property
    def notes(self) -> Path:
        """Warnings about the data, for the report."""
        return self.data.notes

    @property
    def seed(self) -> Path:
        """The model trained on the labeled set alone."""
        return self.root / "exp/seed"

    @property
    def teacher_model(self) -> Path:
        """The model of `inputs.teacher_model`, with its hypotheses."""
        return self.root / "exp/teacher"

    @property
    def teaching(self) -> Path:
        """The output of the round in which that model labels the pool too."""
        return self.root / "exp/self_train_teacher"

    def get_loop_directory(self, size: str) -> Path:
        """Return the output of self-training with one of `DICTIONARY_SIZES`."""
        return self.root / f"exp/self_train_{size}"

    @property
    def initial_state(self) -> Path:
        """The training state that a cycle after the first starts from."""
        return self.cycle_directory / "start"

    @property
    def earlier_hypotheses(self) -> list[Path]:
        """The `hypotheses` of each earlier cycle that has them."""
        paths = [path / "mining/hypotheses" for path in self.earlier_cycle_directories]
        return [path for path in paths if (path / "ctm").exists()]

    @property
    def hypotheses(self) -> Path:
        """The pool's hypotheses, from which samples are mined."""
        return self.cycle_directory / "mining/hypotheses"

    @property
    def dev_hypotheses(self) -> Path:
        """The same systems' hypotheses for dev."""
        return self.hypotheses / "dev"

    @property
    def teacher_cache(self) -> Path:
        """The output of external teachers, which stages 6 to 8 share."""
        return self.cycle_directory / "mining/teachers"

    @property
    def pseudo_labels(self) -> Path:
        """The pool's automatic supervision from the last round's teachers."""
        return self.cycle_directory / "mining/labels"

    @property
    def aligned_references(self) -> Path:
        """The pool's references with word times, for the simulated transcriber."""
        return self.cycle_directory / "mining/timed_references"

    @property
    def labels(self) -> Path:
        """The batches and the ledger of human transcribers."""
        return self._get_trial_path(self.root / "labels")

    @property
    def simulated_labels(self) -> Path:
        """The batches and the ledger of the simulated transcriber."""
        return self._get_trial_path(self.root / "exp/simulated_labels")

    @property
    def sample(self) -> Path:
        """The plan of the sample to judge."""
        return self._get_trial_path(self.cycle_directory / "mining/sample")

    @property
    def detector(self) -> Path:
        """The error detector."""
        return self._get_trial_path(self.cycle_directory / "mining/detector")

    @property
    def plan(self) -> Path:
        """The plan of what to transcribe, pseudo-label and skip."""
        return self._get_trial_path(self.cycle_directory / "mining/plan")

    @property
    def transcript_checks(self) -> Path:
        """How well each paid transcript fits its audio."""
        return self._get_trial_path(self.cycle_directory / "mining/checks")

    @property
    def final(self) -> Path:
        """The output of retraining with the paid transcripts."""
        return self._get_trial_path(self.cycle_directory / "final")

    @property
    def supervised(self) -> Path:
        """The model trained on the pool's references."""
        return self.root / "exp/supervised"

    @property
    def systems(self) -> Path:
        """One subdirectory for each evaluated system."""
        return self.root / "exp/systems"

    @property
    def report(self) -> Path:
        """The report and `results.json`."""
        return self.root / "exp/report"

    @property
    def sweep(self) -> Path:
        """The sweep over amounts of data."""
        return self.root / "exp/sweep"

    @property
    def strategies(self) -> Path:
        """The trials that compare mining strategies."""
        return self.root / "exp/strategies"

    @property
    def detectors(self) -> Path:
        """The trials that compare detectors."""
        return self.root / "exp/detectors"

    def _get_trial_path(self, path: Path) -> Path:
        return path if self.trial_directory is None else self.trial_directory / path.name
