"""Backend encoder: training on a sample of the labeled audio at 8 kHz."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import make_settings
from test_encoder_features import make_noise, resolve_model, write_noise_dataset
from toy_encoders import write_encoder

from pyhardmine.acoustic.encoder.batches import CtcExample
from pyhardmine.acoustic.encoder.front_ends import make_front_end
from pyhardmine.acoustic.encoder.narrowband import add_narrowband_features, limit_bandwidth
from pyhardmine.data.supervision import Origin, Span
from pyhardmine.decoding.segments import make_supervised_segments
from pyhardmine.features.archives import read_feature_entry
from pyhardmine.features.store import FeatureCache


@pytest.mark.parametrize("sample_count", [16000, 16001])
def test_only_frequencies_above_4_khz_are_removed(sample_count):
    samples = make_noise(2)[:sample_count]
    limited_samples = limit_bandwidth(samples, 16000)
    assert len(limited_samples) == sample_count
    original, limited = (np.abs(np.fft.rfft(item)) for item in (samples, limited_samples))
    assert limited[:3400].sum() == pytest.approx(original[:3400].sum(), rel=0.01)
    assert limited[4100:].sum() < 0.02 * original[4100:].sum()


@pytest.mark.parametrize(("sample_rate", "expected_count"), [(16000, 3), (8000, 0)])
def test_half_of_a_wideband_set_gets_narrowband_frames(tmp_path, sample_rate, expected_count):
    reference = resolve_model(write_encoder(tmp_path / "whisper", "whisper"))
    dataset = write_noise_dataset(tmp_path / "data", [f"u{number}" for number in range(6)])
    job_settings = make_settings("jobs.nj=1").jobs
    front_end = make_front_end(reference)
    front_end.prepare_features(dataset, sample_rate, job_settings)
    spans = [Span(key, 0.12, dataset[key].duration, ("a",), Origin.HUMAN) for key in dataset]
    segments = make_supervised_segments(FeatureCache(dataset, front_end).read_index(), spans)
    examples = [CtcExample(segment, [1]) for segment in segments]
    other_set_example = CtcExample(replace(examples[1].segment, feature_entry="other:0[0:9]"), [1])

    examples = add_narrowband_features(
        [*examples, other_set_example], dataset, reference, job_settings
    )
    selected_examples = [example for example in examples if example.narrowband_entry]
    assert len(selected_examples) == expected_count
    generator = np.random.default_rng(0)
    for example in selected_examples:
        draw_counts = Counter(example.draw_feature_entry(generator) for _ in range(100))
        assert min(draw_counts.values()) > 30
        first, second = map(read_feature_entry, draw_counts)
        assert first.shape == second.shape
        assert not np.allclose(first, second)
