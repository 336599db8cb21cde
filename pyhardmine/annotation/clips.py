"""Conversion of planned excerpts into the clips of a batch."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pyhardmine.annotation.costs import compute_cost
from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.records import AnnotationTask, AudioSignature, Clip
from pyhardmine.annotation.signatures import compute_signatures
from pyhardmine.config.settings import MiningSettings
from pyhardmine.data.hypotheses import Hypotheses, Word, get_word_texts
from pyhardmine.data.tables import Seconds
from pyhardmine.data.utterances import Utterance

_DIGEST_LENGTH = 4


class ClipRequest(NamedTuple):
    """A clip that is not yet part of a batch. See `Clip` for the fields."""

    excerpt: Excerpt
    hypothesis: list[Word]
    signature: AudioSignature | None = None
    reference: str | None = None
    reviewed_id: str | None = None

    @property
    def audio(self) -> Utterance:
        """The clip's audio, timed from the start of its recording."""
        return self.excerpt.audio

    def make_clip(self, clip_id: str = "", cost: Seconds = 0.0) -> Clip:
        """Return the record of this clip."""
        audio = self.audio
        return Clip(
            id=clip_id,
            utterance_id=audio.id,
            recording_id=audio.recording,
            start=audio.start,
            duration=audio.duration,
            hypothesis=self.hypothesis,
            cost=cost,
            signature=self.signature,
            reference=self.reference,
            reviewed_id=self.reviewed_id,
        )


def make_requests(excerpts: Sequence[Excerpt], hypotheses: Hypotheses) -> list[ClipRequest]:
    """Pair each excerpt with its part of the utterance's hypothesis."""
    return [
        ClipRequest(excerpt, excerpt.select_words(hypotheses.get(excerpt.utterance.id, [])))
        for excerpt in excerpts
    ]


def add_signatures(requests: Sequence[ClipRequest]) -> list[ClipRequest]:
    """Read the audio of the requests that lack a signature, and give them one."""
    signatures = compute_signatures(
        replace(request.audio, id=str(index))
        for index, request in enumerate(requests)
        if request.signature is None
    )
    return [
        request._replace(signature=signatures.get(str(index), request.signature))
        for index, request in enumerate(requests)
    ]


def compute_batch_digest(requests: Sequence[ClipRequest]) -> str:
    """Return the part of a clip id that keeps another ledger's sheet from matching this one's.

    Clip ids are stored, so this is independent of the cache's fingerprints, which may change.
    """
    content = [(request.audio.id, get_word_texts(request.hypothesis)) for request in requests]
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:_DIGEST_LENGTH]


def make_clips(
    batch_name: str,
    task: AnnotationTask,
    requests: Sequence[ClipRequest],
    mining_settings: MiningSettings,
) -> list[Clip]:
    """Return one clip for each request, in order, with its id and cost."""
    digest = compute_batch_digest(requests)
    return [
        request.make_clip(
            f"{batch_name}-{digest}-{number:04d}",
            compute_cost(task, request.audio.duration, mining_settings),
        )
        for number, request in enumerate(requests, 1)
    ]
