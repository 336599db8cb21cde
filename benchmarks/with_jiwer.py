"""The WER, or with --cer the CER, of two Kaldi text files, as a user of jiwer would compute it."""

import sys
from pathlib import Path

import jiwer


def read_transcripts(path: Path) -> dict[str, str]:
    """Return each utterance's text by id."""
    return dict(line.partition(" ")[::2] for line in path.read_text("utf-8").splitlines())


references = read_transcripts(Path(sys.argv[-2]))
hypotheses = read_transcripts(Path(sys.argv[-1]))
compute_error_rate = jiwer.cer if "--cer" in sys.argv else jiwer.wer
print(compute_error_rate(list(references.values()), [hypotheses[key] for key in references]))
