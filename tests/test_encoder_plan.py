"""Backend encoder: the length and the phases of training."""

import pytest
from helpers import make_settings

from pyhardmine.acoustic.encoder.batches import CtcExample
from pyhardmine.acoustic.encoder.plan import plan_training
from pyhardmine.decoding.segments import FeatureSegment

EXAMPLE_FRAMES = 250
EXAMPLES_PER_HOUR = 360
STEPS_PER_HOUR = 72


def make_examples(hours, human_ranges=()):
    segment = FeatureSegment(
        utterance_id="u",
        cmvn_entry="",
        feature_entry="",
        frame_count=EXAMPLE_FRAMES,
        human_ranges=human_ranges,
    )
    return [CtcExample(segment, [1])] * round(hours * EXAMPLES_PER_HOUR)


def make_plan(examples, *assignments, is_warm_start=True):
    settings = make_settings(
        "encoder={epochs: 16, student_epochs: 10, final_epochs: 3, min_steps: 1}", *assignments
    )
    return plan_training(examples, settings.encoder, is_warm_start=is_warm_start)


@pytest.mark.parametrize(
    ("hours", "is_warm_start", "expected_epochs"),
    [(4, False, 8), (4, True, 5), (0.25, False, 32), (0.25, True, 10)],
)
def test_epochs_depend_on_the_hours(hours, is_warm_start, expected_epochs):
    (phase,) = make_plan(make_examples(hours), is_warm_start=is_warm_start)
    assert phase.step_count == expected_epochs * hours * STEPS_PER_HOUR


def test_a_supervised_model_trains_as_long_as_a_seed_even_from_a_warm_start():
    transcribed = make_examples(4, ((0, EXAMPLE_FRAMES),))
    assert make_plan(transcribed) == make_plan(transcribed, is_warm_start=False)


def test_a_student_ends_on_the_transcripts_and_the_paid_phrases():
    transcribed = make_examples(0.75, ((0, EXAMPLE_FRAMES),))
    with_paid_phrases = make_examples(0.25, ((10, 40),))
    phases = make_plan(transcribed + with_paid_phrases + make_examples(3))
    main_steps, final_steps = (list(phase.iterate_steps(seed=0)) for phase in phases)

    def collect_human_ranges(steps):
        return {example.segment.human_ranges for step in steps for example in step.examples}

    assert collect_human_ranges(final_steps) == {((0, EXAMPLE_FRAMES),), ((10, 40),)}
    assert collect_human_ranges(main_steps) == collect_human_ranges(final_steps) | {()}
    assert len(final_steps) == 3 * STEPS_PER_HOUR
    main_peak, final_peak = (
        max(step.learning_rate_scale for step in steps) for steps in (main_steps, final_steps)
    )
    assert 0 < final_peak < main_peak


def test_the_final_phase_needs_both_kinds_of_label_and_can_be_disabled():
    transcribed = make_examples(1, ((0, EXAMPLE_FRAMES),))
    assert len(make_plan(transcribed)) == 1
    assert len(make_plan(transcribed + make_examples(1), "encoder.final_epochs=0")) == 1
