"""Corpus preparation, from stand-ins for the public releases."""

import gzip
import hashlib
import subprocess
import tarfile

import pytest
from helpers import write_noise_audio, write_text

from pyhardmine.common.errors import UserError
from pyhardmine.data.tables import read_table
from pyhardmine.data.text import Normalizer
from pyhardmine.recipes import demo, librispeech, mboshi
from pyhardmine.recipes.downloads import download_file

SENTENCE = "ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE"
TONAL_TEXT = "bána έbώ ωlεngí"


def compute_checksum(path):
    return f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"


def write_archive(path, directory):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(directory, ".")
    return path


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path):
    source = write_text(tmp_path / "corpus.tgz", "tampered")
    with pytest.raises(UserError, match="not 00"):
        download_file(source.as_uri(), "md5:00", tmp_path / "downloads")
    assert list((tmp_path / "downloads").iterdir()) == []


def test_the_demo_comes_from_the_upstream_archive_without_apt(tmp_path, monkeypatch):
    for name, seconds in {"digits/1": 1, "beep": 1, "menu": 1, "long": 25}.items():
        write_noise_audio(tmp_path / f"release/{name}.wav", seconds, 8000)
    text = "; Sounds / digits/1: 1 / beep: [a tone] / menu: Press #. / long: Press pound. Or wait."
    write_text(tmp_path / "release/core-sounds-en.txt", text)
    archive = write_archive(tmp_path / "sounds.tar.gz", tmp_path / "release")
    monkeypatch.setattr(demo, "ARCHIVE_URL", archive.as_uri())
    monkeypatch.setattr(demo, "ARCHIVE_CHECKSUM", compute_checksum(archive))
    monkeypatch.setenv("PATH", "")
    demo.prepare_corpus(tmp_path / "downloads", tmp_path / "out", use_slice=False)
    assert read_table(tmp_path / "out/labeled/text") == {
        "allison-digits-1": "one",
        "allison-menu": "press pound",
    }
    assert (tmp_path / "out/lm.txt").read_text() == "or wait\n"


def test_librispeech_comes_from_the_public_releases(tmp_path, monkeypatch):
    subsets = {}
    for name, speaker in zip(librispeech.SUBSETS, (19, 422, 116, 367), strict=True):
        chapter = tmp_path / f"{name}/LibriSpeech/{name}/{speaker}/7"
        utterance_ids = [f"{speaker}-7-{i:04d}" for i in range(3)]
        for utterance_id in utterance_ids:
            write_noise_audio(chapter / f"{utterance_id}.flac", 70 if speaker == 19 else 1, 8000)
        write_text(
            chapter / f"{speaker}-7.trans.txt",
            " / ".join(f"{utterance_id} {SENTENCE}" for utterance_id in utterance_ids),
        )
        archive = write_archive(tmp_path / f"site/12/{name}.tar.gz", tmp_path / name)
        subsets[name] = librispeech.OpenSlrFile(f"12/{name}.tar.gz", compute_checksum(archive))
    lines = [f"LINE {i} OF TEXT" for i in range(40)] + [f"SO {SENTENCE[4:]} AGAIN"] * 40
    text = tmp_path / "site/lm.txt.gz"
    text.write_bytes(gzip.compress("\n".join(lines).encode()))
    monkeypatch.setattr(librispeech, "OPENSLR_URL", (tmp_path / "site").as_uri())
    monkeypatch.setattr(librispeech, "SUBSETS", subsets)
    monkeypatch.setattr(
        librispeech, "LM_CORPUS", librispeech.OpenSlrFile(text.name, compute_checksum(text))
    )
    monkeypatch.setattr(librispeech, "WEAK_WORD_COUNT", 40)

    output_directory = tmp_path / "out"
    librispeech.prepare_corpus(tmp_path / "corpus", output_directory)
    assert list(read_table(output_directory / "labeled/text")) == ["19-7-0000", "19-7-0001"]
    speakers = {
        name: list(read_table(output_directory / name / "spk2utt"))
        for name in ("pool", "dev", "test")
    }
    assert speakers == {"pool": ["116", "19"], "dev": ["422"], "test": ["367"]}
    weak = (output_directory / "weak.txt").read_text().splitlines()
    general = (output_directory / "general.txt").read_text().splitlines()
    assert len(weak) == 10
    assert sorted(weak + general) == sorted(lines[:40])
    assert "a sample of lm.txt.gz" in (output_directory / "note.txt").read_text()


def commit_files(repository):
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Update"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.fixture
def mboshi_repository(tmp_path, monkeypatch):
    repository = tmp_path / "repository"
    for subset, indices in {"train": range(8), "dev": range(8, 10)}.items():
        for index in indices:
            stem = repository / f"{mboshi.CORPUS_NAME}/{subset}/speaker{index % 2}_take_{index}"
            write_noise_audio(stem.with_suffix(".wav"), 1, 8000)
            write_text(stem.with_suffix(".mb.cleaned"), TONAL_TEXT)
            write_text(stem.with_suffix(".fr"), "une traduction")
    monkeypatch.setattr(mboshi, "REPOSITORY_URL", repository.as_uri())
    monkeypatch.setattr(mboshi, "COMMIT", commit_files(repository))
    monkeypatch.setattr(mboshi, "SECONDS_BY_SET", {"labeled": 2.5, "dev": 2})
    return repository


def test_mboshi_is_split_from_the_pinned_commit(tmp_path, mboshi_repository):
    for path in mboshi_repository.rglob("*.mb.cleaned"):
        write_text(path, "a later revision")
    commit_files(mboshi_repository)

    mboshi.prepare_corpus(tmp_path / "corpus", tmp_path / "out")
    expected_indices = {"labeled": "567", "dev": "04", "pool": "123", "test": "89"}
    for name, indices in expected_indices.items():
        transcripts = read_table(tmp_path / "out" / name / "text")
        assert sorted(utterance_id[-1] for utterance_id in transcripts) == list(indices)
        assert set(transcripts.values()) == {TONAL_TEXT}
    assert list(read_table(tmp_path / "out/test/spk2utt")) == ["speaker0", "speaker1"]
    assert Normalizer("mdw")(TONAL_TEXT) == TONAL_TEXT.split()
    assert [path.name for path in (tmp_path / "corpus").iterdir()] == [mboshi.CORPUS_NAME]
    assert not list((tmp_path / "corpus").rglob("*.fr"))

    mboshi_repository.rename(tmp_path / "unreachable")
    mboshi.prepare_corpus(tmp_path / "corpus", tmp_path / "again")
    assert read_table(tmp_path / "again/pool/text") == read_table(tmp_path / "out/pool/text")


@pytest.mark.usefixtures("mboshi_repository")
def test_a_failed_mboshi_download_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(mboshi, "COMMIT", "1" * 40)
    with pytest.raises(UserError, match="Put full_corpus_newsplit/ from commit 1111"):
        mboshi.prepare_corpus(tmp_path / "corpus", tmp_path / "out")
    assert list((tmp_path / "corpus").iterdir()) == []


def test_a_missing_mboshi_transcript_is_named(tmp_path, mboshi_repository):
    next(mboshi_repository.rglob("*_3.mb.cleaned")).unlink()
    with pytest.raises(UserError, match=r"take_3\.mb\.cleaned is missing"):
        mboshi.prepare_corpus(mboshi_repository, tmp_path / "out")
