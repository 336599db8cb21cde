"""Keeping dev and test apart from the training data: by speaker, by audio and by sentence."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from pyhardmine.common.errors import UserError, raise_errors
from pyhardmine.common.messages import format_names
from pyhardmine.data.holdout import MAX_REPEATED_FRACTION, hold_out_sets
from pyhardmine.data.measurement import MeasuredDataset
from pyhardmine.data.overlap import HeldOutAudio, find_repeated_sentences
from pyhardmine.data.tables import Transcripts
from pyhardmine.data.tags import remove_tags
from pyhardmine.data.text import Normalizer
from pyhardmine.data.utterances import Utterance, group_by_speaker
from pyhardmine.speakers.estimation import estimate_speakers, find_unknown_speakers

HELD_OUT_NAMES = ("dev", "test")

type Datasets = dict[str, MeasuredDataset]


def find_placeholder_speakers(
    datasets: Datasets, imported_names: Collection[str]
) -> dict[str, list[Utterance]]:
    """Return the utterances without a speaker, for each set that has any.

    A user's own utt2spk may name speakers after their recordings, and is then believed.
    """
    placeholders = {}
    for name, dataset in datasets.items():
        utterances = find_unknown_speakers(dataset.utterances)
        if name not in imported_names:
            utterances = [
                utterance for utterance in utterances if utterance.speaker == utterance.id
            ]
        if utterances:
            placeholders[name] = utterances
    return placeholders


def replace_placeholder_speakers(
    datasets: Datasets, placeholders: Mapping[str, Sequence[Utterance]], *, cluster: bool
) -> list[str]:
    """With `cluster`, estimate the speakers of these utterances. Return notes."""
    if not placeholders:
        return []
    note = f"The speakers of {format_names(placeholders)} are unknown"
    advice = (
        "Dev and test may share real speakers with training. To name them, add a speaker column, "
        "or give --speaker-pattern."
    )
    if not cluster:
        return [f"{note}. {advice}"]
    datasets["pool"].utterances |= estimate_speakers(
        placeholders.get("pool", []), by_recording=True, prefix="pool-"
    )
    # The transcribed sets are clustered together, so that one person has one name in all.
    transcribed = [
        replace(utterance, id=f"{name}/{utterance.id}", recording=f"{name}/{utterance.recording}")
        for name, utterances in placeholders.items()
        if name != "pool"
        for utterance in utterances
    ]
    for key, estimated in estimate_speakers(transcribed, by_recording=False).items():
        name, _, utterance_id = key.partition("/")
        utterances = datasets[name].utterances
        utterances[utterance_id] = replace(utterances[utterance_id], speaker=estimated.speaker)
    return [f"{note}, so they were estimated by clustering voices. {advice}"]


def _normalize_transcripts(dataset: MeasuredDataset, normalizer: Normalizer) -> Transcripts:
    return {
        utterance_id: remove_tags(normalizer(utterance.text or ""))
        for utterance_id, utterance in dataset.utterances.items()
    }


def hold_out_missing_datasets(
    datasets: Datasets, normalizer: Normalizer | None, speaker_noun: str
) -> list[str]:
    """Add dev and test where they are missing, from the labeled set, and return notes.

    With a normalizer, sentences that training has too are avoided.
    """
    labeled = datasets["labeled"]
    missing_names = [name for name in HELD_OUT_NAMES if name not in datasets]
    if not missing_names:
        return []
    transcripts = None if normalizer is None else _normalize_transcripts(labeled, normalizer)
    split = hold_out_sets(labeled.utterances, missing_names, transcripts, speaker_noun)
    for name, utterances in split.sets.items():
        dataset = datasets.setdefault(name, MeasuredDataset(sample_rates=labeled.sample_rates))
        dataset.utterances = utterances
        for utterance_id in split.repeated_ids.get(name, ()):
            dataset.skip_utterance(utterance_id, "its sentence is also in the labeled set")
    return split.notes


def separate_datasets(datasets: Datasets, supplied_names: Collection[str]) -> list[str]:
    """Remove from each set the audio that test or dev has, and return notes.

    Raises:
        UserError: The user supplied both of two sets that share audio, or one would be left empty.
    """
    held_out_audio = HeldOutAudio()
    held_out_audio.add_set("test", datasets["test"].utterances)
    errors = []
    notes = []
    for name in ("dev", "labeled", "pool"):
        dataset = datasets[name]
        for held_out_name, shared_ids in held_out_audio.find_shared_ids(dataset.utterances).items():
            message = (
                f"The {name} and {held_out_name} sets share audio ({format_names(shared_ids)})"
            )
            if name in supplied_names and held_out_name in supplied_names:
                errors.append(
                    f"{message}, which would bias the WER downward. Remove it from one of them, or "
                    f"give --set inputs.drop_overlap=true to leave it out of {name}."
                )
                continue
            if shared_ids >= dataset.utterances.keys():
                raise UserError(
                    f"{message}, and {name} has no other. Give it different recordings."
                )
            for utterance_id in shared_ids & dataset.utterances.keys():
                dataset.skip_utterance(utterance_id, f"a duplicate of audio in {held_out_name}")
            notes.append(f"{message}, so it was left out of {name}.")
        if name == "dev":
            held_out_audio.add_set(name, dataset.utterances)
    raise_errors(errors)
    return notes


def list_overlap_notes(datasets: Datasets, normalizer: Normalizer) -> list[str]:
    """Note the speakers that test shares with training, and the sentences that dev and test do."""
    speakers = {
        name: set(group_by_speaker(datasets[name].utterances.values())) for name in datasets
    }
    notes = []
    if shared_speakers := (speakers["labeled"] | speakers["pool"]) & speakers["test"]:
        notes.append(
            f"The test set shares speakers with the training data "
            f"({format_names(shared_speakers)}), so expect a higher WER on new speakers."
        )
    training = _normalize_transcripts(datasets["labeled"], normalizer)
    for name in HELD_OUT_NAMES:
        transcripts = _normalize_transcripts(datasets[name], normalizer)
        repeated_count = len(find_repeated_sentences(transcripts, training))
        if repeated_count > MAX_REPEATED_FRACTION * len(transcripts):
            notes.append(
                f"{repeated_count:,} of the {name} set's {len(transcripts):,} sentences "
                "are also labeled transcripts, so expect a higher WER on new sentences."
            )
    return notes
