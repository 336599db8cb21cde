"""Decoding with Whisper from the features of backend `encoder`, which are its own lower layers."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch

from pyhardmine.data.hypotheses import Word
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance
from pyhardmine.execution.process import release_freed_memory
from pyhardmine.features.archives import read_feature_entry
from pyhardmine.recognizers.hf.constants import MAX_CLIP_SECONDS
from pyhardmine.recognizers.hf.inference import decode_utterances, normalize_words
from pyhardmine.recognizers.hf.whisper import WhisperModel
from pyhardmine.recognizers.hf.whisper_encoder import UpperEncoder
from pyhardmine.recognizers.hf.whisper_timestamps import ENCODER_FRAMES_PER_SECOND
from pyhardmine.recognizers.hf.word_timing import has_implausible_timing
from pyhardmine.training.devices import enable_mixed_precision, map_in_threads


class SharedDecoder:
    """Runs the rest of Whisper on the cached output of its first `layer_count` layers."""

    def __init__(self, model: WhisperModel, layer_count: int) -> None:
        self._model = model
        with torch.no_grad(), enable_mixed_precision(model.device):
            self._encoder = UpperEncoder(model.network.model.encoder, layer_count)
        release_freed_memory()

    def decode_utterances(
        self, utterances: Sequence[Utterance], feature_entries: Mapping[str, str]
    ) -> dict[str, list[Word]]:
        """Return the normalized, timed and scored words of every utterance.

        Given frames from the middle of a window, Whisper sometimes skips or repeats words. Such
        an utterance is decoded again from its audio, as is one that is longer than a window.
        """
        model = self._model
        clips = [utterance for utterance in utterances if utterance.duration < MAX_CLIP_SECONDS]
        sample_counts = [round(clip.duration * model.sample_rate) for clip in clips]
        batches = [
            [clips[index] for index in indices]
            for indices in model.make_inference_batches(sample_counts)
        ]
        decode_batch = partial(self._decode_batch, feature_entries=feature_entries)
        hypotheses: dict[str, list[Word]] = {}
        for batch_hypotheses in map_in_threads(decode_batch, batches, model.device):
            hypotheses |= batch_hypotheses
        remaining = [utterance for utterance in utterances if utterance.id not in hypotheses]
        return hypotheses | decode_utterances(model, remaining)

    def _decode_batch(
        self, clips: Sequence[Utterance], feature_entries: Mapping[str, str]
    ) -> dict[str, list[Word]]:
        """Return the hypotheses whose timing is plausible."""
        states = [self._encode_entry(feature_entries[clip.id], clip.duration) for clip in clips]
        batch_words = self._model.transcribe_states(states, [clip.duration for clip in clips])
        return {
            clip.id: normalize_words(words, 0, self._model.normalizer)
            for clip, words in zip(clips, batch_words, strict=True)
            if words is not None and not has_implausible_timing(words, clip.duration)
        }

    @torch.no_grad()
    def _encode_entry(self, feature_entry: str, seconds: Seconds) -> torch.Tensor:
        sample_count = round(seconds * self._model.sample_rate)
        frame_count = self._model.get_padded_seconds(sample_count) * ENCODER_FRAMES_PER_SECOND
        stacked_frames = torch.from_numpy(read_feature_entry(feature_entry))
        frames = stacked_frames.view(-1, self._model.network.config.d_model)[:frame_count]
        with enable_mixed_precision(self._model.device):
            return self._encoder.encode_states(frames.to(self._model.device), frame_count)
