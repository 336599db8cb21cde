"""Training batches, read from disk. Each depends only on its step's index, so training resumes."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyhardmine.acoustic.nnet.adaptation import (
    AdaptationData,
    AdaptationTarget,
    compute_delta_features,
)
from pyhardmine.acoustic.nnet.augmentation import SOURCE_CHUNK_FRAMES, augment_chunk
from pyhardmine.acoustic.nnet.examples import FRAME_DTYPE, FrameArray
from pyhardmine.acoustic.nnet.plan import CHUNK_FRAMES, TrainingPlan
from pyhardmine.common.errors import UserError
from pyhardmine.data.supervision import Origin
from pyhardmine.data.tables import read_table
from pyhardmine.formats.archives import FloatArray

MIN_HUMAN_FRACTION = 0.15
"""The smallest fraction of a batch that has human labels, if there are any."""
MAX_ADAPTATION_FRAMES = 4000
"""The output frames of each speaker from which a transform is estimated."""
READ_BLOCK_FRAMES = 100_000


class ChunkBatch(NamedTuple):
    """The inputs and targets of one step.

    Attributes:
        cepstra: Shape (chunks, input frames, `CEPSTRUM_COUNT`).
        pdf_ids: Shape (chunks, output frames).
        weights: Shape (chunks, output frames).
    """

    cepstra: FloatArray
    pdf_ids: NDArray[np.int64]
    weights: FloatArray


class FrameStream:
    """Files of frame records, as one circular sequence whose chunks are shuffled in each epoch."""

    def __init__(self, paths: list[Path], seed: int = 0) -> None:
        self._seed = seed
        self._paths = [path for path in paths if path.stat().st_size > 0]
        frame_counts = [path.stat().st_size // FRAME_DTYPE.itemsize for path in self._paths]
        self._file_offsets = np.cumsum([0, *frame_counts])
        self.frame_count = int(self._file_offsets[-1])
        self._shuffled_epoch = -1
        self._chunk_starts = np.zeros(0, int)

    def read_chunk(self, chunk_index: int) -> FrameArray:
        """Read `SOURCE_CHUNK_FRAMES` frames. `chunk_index` keeps counting across epochs."""
        chunks_per_epoch = math.ceil(self.frame_count / CHUNK_FRAMES)
        epoch, index_in_epoch = divmod(chunk_index, chunks_per_epoch)
        if epoch != self._shuffled_epoch:
            generator = np.random.default_rng([self.frame_count, epoch, self._seed])
            starts = generator.permutation(chunks_per_epoch) * CHUNK_FRAMES
            self._chunk_starts = starts + generator.integers(CHUNK_FRAMES)
            self._shuffled_epoch = epoch
        return self._read_frames(int(self._chunk_starts[index_in_epoch]), SOURCE_CHUNK_FRAMES)

    def iterate_blocks(self) -> Iterator[FrameArray]:
        """Yield every frame in order, at most `READ_BLOCK_FRAMES` at a time."""
        for start in range(0, self.frame_count, READ_BLOCK_FRAMES):
            yield self._read_frames(start, min(READ_BLOCK_FRAMES, self.frame_count - start))

    def _read_frames(self, start: int, count: int) -> FrameArray:
        parts = []
        while count > 0:
            start %= self.frame_count
            file_index = int(np.searchsorted(self._file_offsets, start, "right")) - 1
            byte_offset = (start - int(self._file_offsets[file_index])) * FRAME_DTYPE.itemsize
            part = np.fromfile(self._paths[file_index], FRAME_DTYPE, count, offset=byte_offset)
            parts.append(part)
            start += len(part)
            count -= len(part)
        return np.concatenate(parts)


class FrameDataset:
    """The examples that steps/nnet/make_examples.sh wrote.

    Attributes:
        pdf_count: The number of outputs that the network needs.
    """

    def __init__(self, examples_directory: Path, seed: int = 0) -> None:
        self._human_paths = sorted(examples_directory.glob(f"*.{Origin.HUMAN}"))
        automatic_paths = sorted(examples_directory.glob(f"*.{Origin.AUTOMATIC}"))
        self._human_stream = FrameStream(self._human_paths, seed)
        self._automatic_stream = FrameStream(automatic_paths, seed)
        if self._human_stream.frame_count + self._automatic_stream.frame_count == 0:
            raise UserError(
                "None of the speech could be aligned with its transcript. "
                "Check that the transcripts match the audio."
            )
        pdf_ids = np.array(read_table(examples_directory / "outputs")["all"].split(), int)
        self._pdf_id_by_transition = np.concatenate([[0], pdf_ids])  # transition ids start at 1
        self.pdf_count = int(pdf_ids.max()) + 1

    def estimate_pdf_statistics(self) -> tuple[FloatArray, FloatArray]:
        """Estimate unigram and bigram probabilities of the pdfs, from the weighted alignments.

        Returns:
            The log priors, of shape (pdfs,), and P(next | previous), of shape (previous, next).
        """
        pdf_count = self.pdf_count
        pair_counts = np.zeros(pdf_count * pdf_count)
        blocks = chain(self._human_stream.iterate_blocks(), self._automatic_stream.iterate_blocks())
        for frames in blocks:
            pdf_ids = self._pdf_id_by_transition[frames["transition_id"]]
            pair_indices = pdf_ids[:-1] * pdf_count + pdf_ids[1:]
            weights = frames["weight"][1:].astype(float)
            pair_counts += np.bincount(pair_indices, weights, len(pair_counts))
        bigram_counts = pair_counts.reshape(pdf_count, pdf_count)
        unigram_counts = bigram_counts.sum(1) + 1
        log_priors = np.log(unigram_counts / unigram_counts.sum())
        bigram_probabilities = bigram_counts / unigram_counts[:, None]
        return log_priors.astype(np.float32), bigram_probabilities.astype(np.float32)

    def iterate_speakers(self) -> Iterator[tuple[int, AdaptationData]]:
        """Yield each speaker's index and a sample of their frames, reading one shard at a time."""
        for human_path in self._human_paths:
            shard_frames = np.concatenate(
                [
                    np.fromfile(human_path.with_suffix(f".{origin}"), FRAME_DTYPE)
                    for origin in Origin
                ]
            )
            for speaker_index in np.unique(shard_frames["speaker_index"]).tolist():
                frames = shard_frames[shard_frames["speaker_index"] == speaker_index]
                stride = math.ceil(len(frames) / MAX_ADAPTATION_FRAMES)
                data = AdaptationData(
                    # The copy releases the features of the frames that are not sampled.
                    features=compute_delta_features(frames["cepstra"])[::stride].copy(),
                    pdf_ids=self._pdf_id_by_transition[frames["transition_id"][::stride]],
                    weights=frames["weight"][::stride].astype(np.float32),
                )
                yield speaker_index, data

    def estimate_speaker_transforms(self, target: AdaptationTarget) -> dict[int, FloatArray]:
        """Return the fMLLR transform of every speaker, by speaker index."""
        return {
            speaker_index: target.estimate_transform(data)
            for speaker_index, data in self.iterate_speakers()
        }

    def make_batch(
        self, step: int, plan: TrainingPlan, speaker_transforms: Mapping[int, FloatArray]
    ) -> ChunkBatch:
        """Read and augment the chunks of one step. Calls must not overlap."""
        generator = np.random.default_rng([step, plan.seed])
        chunks = [
            augment_chunk(frames, speaker_transforms, plan, generator)
            for frames in self._read_chunks(step, plan.batch_size)
        ]
        transition_ids = np.stack([chunk.transition_ids for chunk in chunks])
        return ChunkBatch(
            cepstra=np.stack([chunk.cepstra for chunk in chunks]),
            pdf_ids=self._pdf_id_by_transition[transition_ids],
            weights=np.stack([chunk.weights for chunk in chunks]),
        )

    @property
    def _human_fraction(self) -> float:
        human_frame_count = self._human_stream.frame_count
        if human_frame_count == 0:
            return 0
        total_frame_count = human_frame_count + self._automatic_stream.frame_count
        return max(human_frame_count / total_frame_count, MIN_HUMAN_FRACTION)

    def _read_chunks(self, step: int, batch_size: int) -> Iterator[FrameArray]:
        human_chunk_count = round(self._human_fraction * batch_size)
        for stream, chunk_count in (
            (self._human_stream, human_chunk_count),
            (self._automatic_stream, batch_size - human_chunk_count),
        ):
            for chunk_index in range(step * chunk_count, (step + 1) * chunk_count):
                yield stream.read_chunk(chunk_index)
