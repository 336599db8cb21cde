"""Every parser returns a result or a clear error for mutated input.

The environment variable PYHARDMINE_FUZZ sets the number of mutations for each case.
"""

import contextlib
import os
import random
import re
from pathlib import Path

import pytest
from helpers import make_settings, make_utterance, make_words, write_noise_audio
from test_formats import LONG_TEXTGRID, SHORT_TEXTGRID

from pyhardmine.annotation.excerpts import Excerpt
from pyhardmine.annotation.ledger import Ledger
from pyhardmine.annotation.plans import read_plan
from pyhardmine.annotation.records import AnnotationTask
from pyhardmine.common.errors import UserError
from pyhardmine.config.loading import read_layer, resolve_settings
from pyhardmine.data.data_directory import load_dataset
from pyhardmine.data.hypotheses import read_ctm
from pyhardmine.data.supervision import group_contiguous_spans, read_supervision
from pyhardmine.data.text import make_normalizer, make_text_settings
from pyhardmine.data.validation import find_violations
from pyhardmine.execution.launch_request import LaunchRequest
from pyhardmine.execution.queue_config import build_submit_command
from pyhardmine.formats.audio_directory import import_audio_directory
from pyhardmine.formats.hypothesis_assignment import assign_to_utterances
from pyhardmine.formats.lexicons import read_lexicon
from pyhardmine.formats.manifests import read_manifest
from pyhardmine.formats.transcript_files import read_transcript_turns
from pyhardmine.language.dictionary import read_model_phones
from pyhardmine.language.ngrams import NgramModel
from pyhardmine.language.vocabulary import read_keywords

MUTATION_COUNT = int(os.environ.get("PYHARDMINE_FUZZ", "150"))
MIN_MESSAGE_LENGTH = 16
EDGE_CASE_TOKENS = [
    *"\n\r\t \"',;|\\#=-[]{}:<>$~&*!/\0\ufeff\u2028²٣",
    *("", "nan", "-inf", "1e999", "1e300", "-1", "0", "9" * 5000, "null", "[" * 2000, "\udcff"),
]
UTTERANCES = {"u": make_utterance("u", 5.0)}
NORMALIZER = make_normalizer(make_text_settings("en"))

LHOTSE_CUT = (
    '{"id": "c", "start": 1, "duration": 2, "channel": [0], "supervisions": [{"id": "u", '
    '"recording_id": "r", "start": 0, "duration": 1, "channel": 1, "text": "a"}], "recording": '
    '{"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}]}}'
)
NEMO_ENTRY = '{"audio_filepath": "a.wav", "offset": 1, "duration": 2, "text": "a"}'
WHISPER_OUTPUT = (
    '{"id": "u", "segments": [{"start": 0, "end": 3, "words": [{"word": "$20", "start": 1, '
    '"end": 2, "probability": 0.5}, {"word": "1,000"}]}]}'
)
ELAN = (
    '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="a.wav" TIME_ORIGIN="5"/></HEADER>'
    '<TIME_SLOT TIME_SLOT_ID="s" TIME_VALUE="1"/><TIER TIER_ID="tx"><ANNOTATION>'
    '<A ANNOTATION_ID="a" TIME_SLOT_REF1="s" TIME_SLOT_REF2="s"><ANNOTATION_VALUE>b'
    "</ANNOTATION_VALUE></A></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"
)
ARPA = "\\data\\\n\\1-grams:\n-1 </s>\n-99 <s> -0.3\n-1 a -0.2\n\\2-grams:\n-0.3 <s> a\n\\end\\\n"
RTTM = "SPEAKER a 1 0.1 0.5 <NA> <NA> s\nSPEAKER a 2 0.2 0.5 <NA> <NA> t\n"
SUPERVISION = '{"utterance": "u", "start": 0, "end": 1, "words": ["a"], "origin": "human"}'
LABEL_STUDIO_EXPORT = (
    '[{"data": {"clip": "CLIP_ID"}, "annotations": [{"updated_at": "1", "result": '
    '[{"from_name": "transcript", "value": {"text": ["a"]}}]}]}]'
)


def parse_data_table(path):
    find_violations(path.parent, require_features=False, require_text=False, require_audio=False)
    load_dataset(path.parent)


def parse_arpa(path):
    NgramModel(path).score_words(["<s>", "a", "b"])


def parse_phones(path):
    read_model_phones(path.parent)


def parse_keywords(path):
    read_keywords(path, NORMALIZER)


def parse_plan(path):
    read_plan(path, UTTERANCES)


def parse_recognizer_output(path):
    assign_to_utterances([path], UTTERANCES, NORMALIZER)


def parse_supervision(path):
    list(group_contiguous_spans(read_supervision(path), UTTERANCES))


def parse_manifest(path):
    read_manifest(path, Path())


def parse_segmentation(path):
    import_audio_directory(
        path.parent / "audio", path.parent / "out", max_segment_seconds=None, segments_path=path
    )


def parse_transcript(path):
    read_transcript_turns(path, Path("a.wav"), None)


def parse_answers(path):
    Ledger(path.parent / "labels").import_answers(path)


def parse_settings(path):
    resolve_settings([read_layer(path)])


def parse_launcher_input(path):
    # The launchers report a ValueError as a usage error.
    with contextlib.suppress(ValueError):
        build_submit_command(path, {"mem": "1G"})
    with contextlib.suppress(ValueError):
        LaunchRequest(path.read_text("utf-8", "replace").split(" "))


CASES = [
    ("wav.scp", "r a.wav\nq cat 'b c.wav' |\n", parse_data_table),
    ("segments", "u r 0.5 1.5\nv r 2 -1\n", parse_data_table),
    ("utt2spk", "r s\n", parse_data_table),
    ("utt2dur", "r 1.5\n", parse_data_table),
    ("lexicon", ";;; c\nread(2) 0.5 R EH1 D # past\nb12 B IY1\n", read_lexicon),
    ("lm.arpa", ARPA, parse_arpa),
    ("phones.txt", "<eps> 0\nSIL 1\nSIL_B 2\nA1_B 3\n#0 4\n", parse_phones),
    ("keywords", "Pay $20, 1,000% İ; [noise]", parse_keywords),
    ("ctm", "u 1 0.5 0.2 a 0.9\n;; c\n", read_ctm),
    ("plan.txt", "u transcribe 0.1 0.5 1.4 why\nu skip 0 1 0 b\n", parse_plan),
    ("a.json", WHISPER_OUTPUT, parse_recognizer_output),
    ("a.jsonl", WHISPER_OUTPUT, parse_recognizer_output),
    ("supervision.jsonl", SUPERVISION, parse_supervision),
    ("a.csv", 'title\npath,text,start,end,speaker\na.wav,"b, c",0,1.5,s\n', parse_manifest),
    ("nemo.json", NEMO_ENTRY, parse_manifest),
    ("cuts.jsonl", LHOTSE_CUT, parse_manifest),
    ("a.rttm", RTTM, parse_segmentation),
    ("user_segments", "u a 0 0.5\nv a-A 0.2 -1\n", parse_segmentation),
    ("long.TextGrid", LONG_TEXTGRID, parse_transcript),
    ("short.TextGrid", SHORT_TEXTGRID, parse_transcript),
    ("a.eaf", ELAN, parse_transcript),
    ("a.vtt", "WEBVTT\n\n1\n00:01.000 --> 00:02.500\n<v A>b &amp; c\n", parse_transcript),
    ("a.stm", "a A s 0.1 0.5 <o,f0> b { c / d }\n", parse_manifest),
    (
        "u.json",
        '{"text": "a b", "chunks": [{"text": "a", "timestamp": [0, null]}]}',
        parse_recognizer_output,
    ),
    ("b.ctm", "u A 0.5 0.2 a NA lex NA\nu B 1 1 b\n", parse_recognizer_output),
    ("answers.csv", 'id;hypothesis;judgement;transcript\nCLIP_ID;a;wrong;"b; c"\n', parse_answers),
    ("export.json", LABEL_STUDIO_EXPORT, parse_answers),
    ("settings.yaml", "lm: {order: 2}\ndecoding:\n  pool:\n    beam: 9\n", parse_settings),
    (
        "queue.conf",
        "command qsub -V\noption mem=* -l '$0' # c\ndefault mem=1\n",
        parse_launcher_input,
    ),
    ("arguments", "--mem 1G -pe smp 2 -tc 3 JOB=1:2 a.JOB.log echo", parse_launcher_input),
]


def mutate_text(text, generator):
    """Replace a few runs of tokens, each with an edge case or another of the text's tokens."""
    tokens = re.findall(r"[\w.]+|.|\n", text)
    for _ in range(generator.choice((1, 1, 2, 4))):
        start = generator.randrange(len(tokens) + 1)
        length = generator.choice((0, 1, 1, 1, 3, 999))
        replacements = generator.choice((EDGE_CASE_TOKENS, tokens or EDGE_CASE_TOKENS))
        tokens[start : start + length] = [generator.choice(replacements)]
    return "".join(tokens)


def create_clip(labels_directory, audio_path):
    """Record a judging batch of one clip, and return the clip."""
    excerpts = [Excerpt.from_utterance(make_utterance("u", 1.0, source=audio_path))]
    batch = Ledger(labels_directory).create_batch(
        AnnotationTask.JUDGE,
        excerpts,
        {"u": make_words("a")},
        make_settings().mining,
        write_files=False,
    )
    return batch.clips[0]


@pytest.mark.parametrize(("file_name", "text", "parse"), CASES, ids=[case[0] for case in CASES])
def test_mutated_input_gives_a_result_or_a_user_error(tmp_path, file_name, text, parse):
    audio_path = write_noise_audio(tmp_path / "audio/a.wav", 1, sample_rate=8000, channel_count=2)
    if parse is parse_answers:
        text = text.replace("CLIP_ID", create_clip(tmp_path / "labels", audio_path).id)
    for required_name in ("wav.scp", "final.mdl", "tree"):
        (tmp_path / required_name).write_text("r a.wav\n")
    path = tmp_path / file_name
    path.write_text(text, "utf-8")
    parse(path)

    generator = random.Random(0)
    messages = []
    for _ in range(MUTATION_COUNT):
        path.write_text(mutate_text(text, generator), "utf-8", "surrogateescape")
        try:
            parse(path)
        except UserError as error:
            messages.append(str(error))
    assert all(len(message) >= MIN_MESSAGE_LENGTH for message in messages)


def test_overlong_line_is_rejected(tmp_path):
    (tmp_path / "lexicon").write_text("a " * 5_000_001)
    with pytest.raises(UserError, match="lexicon:1: over 10,000,000 characters"):
        read_lexicon(tmp_path / "lexicon")
