"""The mistakes that the simulated transcriber can make."""

import random
from collections.abc import Sequence

from pyhardmine.annotation.records import AnnotationBatch, AnnotationTask, Answer, Clip, Verdict
from pyhardmine.config.settings import SimulationSettings

SHIFTED_RUN_LENGTH = 10


def add_mistakes(
    batch: AnnotationBatch, answers: Sequence[Answer], simulation_settings: SimulationSettings
) -> list[Answer]:
    """Return the correct answers for a batch's clips, as a careless transcriber would give them."""
    generator = random.Random(batch.clips[0].id)
    words = [word.text for clip in batch.clips for word in clip.hypothesis] or ["a"]

    def corrupt_answer(clip: Clip, answer: Answer) -> Answer:
        draw = generator.random()
        if draw < simulation_settings.accepted:
            return Answer(Verdict.RIGHT)
        if batch.task is AnnotationTask.JUDGE:
            return answer
        if draw < simulation_settings.accepted + simulation_settings.nonsense:
            word_count = max(1, len(clip.hypothesis))
            return Answer(Verdict.CORRECTED, _make_nonsense(words, word_count, generator))
        if not answer.transcript:
            return answer
        text = _add_typing_errors(answer.transcript, simulation_settings, generator)
        return Answer(Verdict.CORRECTED, text)

    careless_answers = list(map(corrupt_answer, batch.clips, answers, strict=True))
    run_starts = range(0, len(answers) - 1, SHIFTED_RUN_LENGTH)
    run_count = round(simulation_settings.shifted * len(run_starts))
    for start in sorted(generator.sample(run_starts, run_count)):
        end = min(start + SHIFTED_RUN_LENGTH, len(answers) - 1)
        careless_answers[start:end] = careless_answers[start + 1 : end + 1]
    return careless_answers


def _make_nonsense(words: Sequence[str], word_count: int, generator: random.Random) -> str:
    """Return unrelated words, or random letters, of about the expected length."""
    chosen_words = generator.choices(words, k=word_count)
    if generator.random() < 0.5:
        letters = sorted(set("".join(words)))
        chosen_words = ["".join(generator.choices(letters, k=len(word))) for word in chosen_words]
    return " ".join(chosen_words)


def _add_typing_errors(
    text: str, simulation_settings: SimulationSettings, generator: random.Random
) -> str:
    words = text.split()
    kept_words = [word for word in words if generator.random() >= simulation_settings.dropped_words]
    return " ".join(
        _add_typo(word, text, generator) if generator.random() < simulation_settings.typos else word
        for word in kept_words or words[:1]
    )


def _add_typo(word: str, text: str, generator: random.Random) -> str:
    """Replace, omit or swap one letter."""
    index = generator.randrange(len(word))
    before, letter, after = word[:index], word[index], word[index + 1 :]
    variants = [
        before + generator.choice(text.replace(" ", "")) + after,
        before + after,
        before + after[:1] + letter + after[1:],
    ]
    return generator.choice([item for item in variants if item not in ("", word)] or [word * 2])
