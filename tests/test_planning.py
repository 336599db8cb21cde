"""Spending a budget: the plan, phrases, simulated people, and laying answers over the pool."""

import random
from itertools import pairwise, product

import numpy as np
import pytest
from helpers import noise, run, settings, spans_of, utterance, words, write
from hypothesis import given
from hypothesis import strategies as st

from pyhardmine.confidence.heard import Heard
from pyhardmine.corpus.datadir import write_data
from pyhardmine.corpus.hypotheses import Word, texts, write_hypotheses
from pyhardmine.corpus.supervision import Origin
from pyhardmine.corpus.tables import read_rows
from pyhardmine.corpus.text import Normaliser
from pyhardmine.errors import UserError
from pyhardmine.labeling.batches import export_batch
from pyhardmine.labeling.excerpts import Excerpt, read_plan
from pyhardmine.labeling.ledger import Answer, Clip, Label, Ledger, Task, Verdict
from pyhardmine.labeling.merging import Answered
from pyhardmine.labeling.simulated import Simulated
from pyhardmine.rounds.people import People
from pyhardmine.selection.doubts import UTTERANCE, WORD, Doubts
from pyhardmine.selection.hard import hardest, judging_sample
from pyhardmine.selection.judging import plan_judging
from pyhardmine.selection.phrases import Phrases
from pyhardmine.selection.plan import make_plan

MINING = settings().mining


def sentence(seed, doubtful=range(0), length=30, score=0.05):
    spell = random.Random(seed).choices
    return [
        Word("".join(spell("abcdefgh", k=4)), 0.3 * n, 0.3, score if n in doubtful else 0.99)
        for n in range(length)
    ]


def planned(home, heard, budget, *assignments, speakers=None):
    pool = {k: utterance(k, 9.0, (speakers or {}).get(k, "s")) for k in heard}
    write_hypotheses(home / "hyp", heard)
    mining, ledger = settings(*assignments).mining, Ledger(home / "labels")
    return pool, make_plan(pool, Heard(home / "hyp"), None, None, ledger, budget, mining, home)


def test_the_plan_buys_the_doubtful_phrase_and_gives_every_reason(tmp_path):
    heard = {"hard": sentence(0, range(10, 18)), "easy": sentence(1), "silent": []}
    heard["loop"] = words("thank you " * 15, 0.01)
    pool, chosen = planned(tmp_path, heard, 3.5)
    assert chosen == [Excerpt(pool["hard"], 3.0, 5.4)]
    assert read_plan(tmp_path / "plan.txt", pool) == (Task.TRANSCRIBE, chosen)
    rows = [(key, *text.split(maxsplit=4)) for _, key, text in read_rows(tmp_path / "plan.txt")]
    assert [(row[0], row[1], row[5].split()[-1]) for row in rows[1:]] == [
        ("hard", "pseudo-label", "words"),
        ("easy", "pseudo-label", "words"),
        ("silent", "skip", "heard"),
        ("loop", "skip", "noise"),
    ]


def test_the_plan_covers_speakers_and_avoids_duplicates(tmp_path):
    heard = {f"a{n}": sentence(n, range(10, 18), score=0.01) for n in range(4)}
    heard |= {"copy": heard["a0"], "b": sentence(9, range(10, 18), score=0.15)}
    _, chosen = planned(tmp_path, heard, 18, speakers={"b": "other"})
    keys = {excerpt.utterance.id for excerpt in chosen}
    assert len(keys) == 5
    assert not {"a0", "copy"} <= keys
    assert "b" in {excerpt.utterance.id for excerpt in chosen[:4]}


@pytest.mark.parametrize("strategy", ["default", "random", "least_confident", "hard", "easy"])
def test_rounds_stay_within_the_budget_and_buy_nothing_twice(tmp_path, strategy):
    heard = {f"u{n}": sentence(n, range(n % 20, n % 20 + n % 9)) for n in range(40)}
    ledger, bought = Ledger(tmp_path / "labels"), []
    for budget in (30, 90, 200):
        _, chosen = planned(tmp_path, heard, budget, f"mining.strategy={strategy}")
        batch = export_batch(ledger, Task.TRANSCRIBE, chosen, heard, MINING, folder=False)
        bought += [(clip.utterance, word) for clip in batch.clips for word in clip.hypothesis]
        assert 0.8 * budget < ledger.committed() <= budget + 1e-6
    assert len(set(bought)) == len(bought)


def test_the_order_of_a_ctm_and_its_chunks_change_nothing(tmp_path, monkeypatch):
    heard = {f"u{n}": sentence(n, range(n, 2 * n)) for n in range(9)} | {"u00": []}
    pool, expected = planned(tmp_path, heard, 12)
    monkeypatch.setattr("pyhardmine.corpus.word_table.CHUNK", 2)
    assert planned(tmp_path, heard, 12)[1] == expected != []
    lines = (tmp_path / "hyp/ctm").read_text().splitlines()
    write(tmp_path / "hyp/ctm", " / ".join(random.Random(0).sample(lines, len(lines))))
    rest = (None, None, Ledger(tmp_path), 12, MINING, tmp_path)
    assert make_plan(pool, Heard(tmp_path / "hyp"), *rest) == expected


@given(
    st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=5), min_size=1, max_size=2),
    st.floats(0.1, 1),
)
def test_no_other_phrases_gain_more(rows, price):
    table = np.array([(0, n, n + 0.95, p) for row in rows for n, p in enumerate(row)], WORD)
    doubts = Doubts([], np.array([(len(row), 0, 0, 0) for row in rows], UTTERANCE), table, [])
    phrases = Phrases(doubts, np.full(len(rows), 6, "f"), np.zeros(len(table), bool), 0)
    price /= 2

    def gain(first, last):
        return phrases.errors(first, last) - price * (
            phrases.closes[last] - phrases.opens[first] + 1
        )

    def best(first, end):
        options = (gain(first, last) + best(last + 1, end) for last in range(first, end))
        return max(best(first + 1, end), *options) if first < end else 0

    found = sum(map(gain, *phrases.at_price(price, np.arange(len(rows))), strict=False))
    expected = sum(best(own.start, own.stop) for own in map(doubts.of, range(len(rows))))
    assert found == pytest.approx(expected, abs=1e-4)


def test_simulated_people_hear_only_the_clip(tmp_path):
    pool = {key: utterance(key, 1.5) for key in "abc"}
    write_data(tmp_path / "pool", pool)
    write(tmp_path / "references", " / ".join(f"{key} pay my gas bill now" for key in pool))
    write_hypotheses(tmp_path / "timed", dict.fromkeys("ab", words("pay my gas bill now")))
    write_hypotheses(tmp_path / "hyp", dict.fromkeys(pool, words("pay my guess bill now")))
    simulated = Simulated(tmp_path / "pool", tmp_path / "references", tmp_path / "timed")
    people = People(Ledger(tmp_path / "labels"), simulated)
    cuts = [("a", 0, 0.6), ("a", 0.6, 1.5), ("b", 0.5, 1.1), ("c", 0, 1)]
    clips = [Excerpt(pool[key], start, end) for key, start, end in cuts]
    for task, own in ((Task.JUDGE, clips[:2]), (Task.TRANSCRIBE, clips[2:])):
        people.send(task, own, tmp_path / "hyp", MINING, 9)
        people.collect(task)
    assert [(label.answer.verdict, label.text) for label in people.ledger.labels()] == [
        ("right", "pay my"),
        ("wrong", None),
        ("corrected", "gas bill"),
        ("unintelligible", None),
    ]


@given(
    st.lists(st.floats(0, 1), min_size=30, max_size=30),
    st.lists(st.integers(0, 90), max_size=7, unique=True),
    st.randoms(),
)
def test_paid_phrases_replace_just_their_words(sure, cuts, generator):
    u, heard = utterance("u", 9.0), [Word(f"w{n}", 0.3 * n + 0.02, 0.2) for n in range(30)]
    answers = [Answer(Verdict.CORRECTED, "typed"), Answer(Verdict.NO_SPEECH), Answer(Verdict.WRONG)]
    labels = [
        Label(Clip(str(a), "u", "u", a / 10, (b - a) / 10, [], 1), generator.choice(answers))
        for a, b in pairwise(sorted(cuts))
    ]
    expected = [(word.middle, word.text) for word in heard]
    for label in (label for label in labels if label.answer is not answers[2]):
        start, end = label.clip.start, label.clip.start + label.clip.duration
        expected = [row for row in expected if not start < row[0] < end]
        expected += [((start + end) / 2, "typed")] * bool(label.text)
    automatic = spans_of(u, heard, sure)
    spans = Answered(labels, {"u": u}, Normaliser()).over(automatic, 3)
    assert [word for span in spans for word in span.words] == [text for _, text in sorted(expected)]
    assert all((s.weight == 3) == (s.origin is Origin.HUMAN) == ("typed" in s.words) for s in spans)


@pytest.mark.parametrize(("score", "judge"), list(product([0.8, 0.999], ["auto", "sentences"])))
def test_phrases_are_judged_when_few_sentences_are_right(tmp_path, score, judge):
    heard = {f"u{n}": sentence(n, range(30), score=score) for n in range(10)}
    write_hypotheses(tmp_path, heard)
    mining = settings(f"mining.judge={judge}", "mining.judging_share=1").mining
    pool = {key: utterance(key, 9.0) for key in heard}
    sample = plan_judging(pool, tmp_path, Ledger(tmp_path), 9, mining, tmp_path)
    shown = [texts(excerpt.words(heard[excerpt.utterance.id])) for excerpt in sample]
    assert sum(map(len, shown)) == 4 * 30
    assert set(map(len, shown)) <= ({3, 4, 5, 6, 7} if (score, judge) == (0.8, "auto") else {30})


def test_a_budget_in_money_and_a_plan_edited_by_hand(tmp_path):
    pool = {"u": utterance("u", 9.0, source=noise(tmp_path / "u.wav", 9))}
    write_data(tmp_path / "pool", pool)
    write_hypotheses(tmp_path / "hyp", {"u": sentence(0, range(10, 18))})
    command = ["local/mine_hard_samples.py", "pool", "hyp", "out", "--budget-money", 0.35]
    assert "--price-per-hour" in run(*command, status=2, cwd=tmp_path).stderr
    assert "costing 0.34" in run(*command, "--price-per-hour", 360, cwd=tmp_path).stdout
    run("local/export_batch.py", "pool", "hyp", "out/plan.txt", cwd=tmp_path)
    (clip,) = Ledger(tmp_path / "labels").batches()[0].clips
    assert (clip.start, clip.duration, len(clip.hypothesis)) == (3, 2.4, 8)
    for text, message in (
        ("u transcribe 3 19", "plan:1: expected"),
        ("u transcribe 1 3 / u Transcribe 2 4", "plan:2: this overlaps"),
        ("u skip 0 9 / u tpye 1 2", "tpye"),
    ):
        with pytest.raises(UserError, match=message):
            read_plan(write(tmp_path / "plan", text), pool)


pools = st.lists(
    st.tuples(st.floats(0.1, 30), st.sampled_from("abc"), st.floats(0, 1)), max_size=40
)


@given(pools, st.floats(0, 400))
def test_no_plan_overspends_or_leaves_room(pool, budget):
    candidates = [
        utterance(f"u{i}", seconds, speaker) for i, (seconds, speaker, _) in enumerate(pool)
    ]
    doubt = {u.id: row[2] for u, row in zip(candidates, pool, strict=True)}
    chosen = hardest(candidates, {key: key[-1] for key in doubt}, doubt, budget, MINING)
    left = budget - sum(u.duration + 1 for u in chosen)
    assert left >= -1e-9
    assert len(set(chosen)) == len(chosen)
    assert all(u.duration + 1 > left - 1e-9 for u in candidates if u not in chosen)
    assert sum(u.duration for u in judging_sample(candidates, budget, MINING)) / 4 <= budget + 1e-9


def test_the_sample_is_spread_over_lengths():
    pool = [utterance(f"u{seconds}", seconds) for seconds in range(100, 0, -1)]
    assert [u.duration for u in judging_sample(pool, 65, MINING)] == [11, 31, 51, 71, 91]


def test_the_simple_rules_take_speakers_in_turn_and_avoid_repeats():
    doubt = {"a1": 0.99, "a2": 0.98, "a3": 0.97, "b1": 0.6, "b2": 0.1}
    hypotheses = {key: key for key in doubt} | {"a2": "a1"}
    pool = [utterance(key, 1.0, key[0]) for key in doubt]
    assert [u.id for u in hardest(pool, hypotheses, doubt, 8, MINING)] == ["a1", "b1", "b2", "a3"]
