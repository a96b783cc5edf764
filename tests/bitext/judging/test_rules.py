import random

import numpy as np
import pytest

from labse_jax.bitext.judging import text_rows
from labse_jax.bitext.judging.duplicates import HashSet
from labse_jax.bitext.judging.language_evidence import ForeignShares, rival_number
from labse_jax.bitext.judging.mismatches import locate
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.rules import first_broken_rule
from labse_jax.bitext.judging.text_features import text_features
from labse_jax.formats.lines import read_lines
from tests.dictionary import sentences


def broken(language, english, other):
    pair = JudgedPair((english, other), ("en", language))
    rule, mismatch = first_broken_rule(pair)
    spans = zip((english, other), locate(mismatch, (english, other)), strict=True)
    return rule, *([text[a:b] for a, b in own if a < b] for text, own in spans)


@pytest.mark.parametrize(
    ("language", "english", "other", "expected"),
    [
        ("fr", "Sent %d of %d", "%d envoyés", ("placeholders", ["%d"], [])),
        ("es", "Hi ${user}!", "¡Hola, ${usuario}!", ("placeholders", ["${user}"], ["${usuario}"])),
        ("it", "Press <b>OK</b> now", "Premi <b>OK ora", ("markup", ["</b>"], [])),
        ("nl", "Mail a@b.org now", "Mail nu c@d.org", ("addresses", ["a@b.org"], ["c@d.org"])),
        (
            "pl",
            "I would like tea.",
            "Chcia³bym herbatê.",
            ("mojibake", [], ["Chcia³bym", "herbatê"]),
        ),
        ("ru", "Good morning", "Äîáðîå óòðî", ("mojibake", [], ["Äîáðîå", "óòðî"])),
    ],
)
def test_a_rule_names_what_does_not_match(language, english, other, expected):
    assert broken(language, english, other) == expected


@pytest.mark.parametrize(
    ("language", "english", "other"),
    [
        ("de", "Move %s to %s", "%2$s erhält %1$s"),
        ("de", "See www.shop.com/en/help for more.", "Mehr dazu auf www.shop.de/de/help."),
        ("fr", '<img alt="A dog"> Our dog', '<img alt="Un chien"> Notre chien'),
        ("tr", "Prices rose 5% last year.", "Fiyatlar geçen yıl %5 arttı."),
        ("zh", "_Save as", "另存为(_S)"),
        ("is", "Thank you for the food.", "Þakka þér fyrir matinn."),
        ("ur_Aran", "This is my house.", "یہ میرا گھر ہے۔"),
        ("sat", "This is my house.", "ᱱᱚᱣᱟ ᱫᱚ ᱤᱧᱟᱜ ᱚᱲᱟᱜ ᱠᱟᱱᱟ ᱾"),
        ("ku", "I do not know where he lives now.", "Ez nizanim ew niha li ku dijî."),
    ],
)
def test_what_a_translation_may_do_breaks_no_rule(language, english, other):
    assert broken(language, english, other) == ("", [], [])


def test_any_text_has_finite_features_and_spans_within_it():
    chance = random.Random(0)
    pieces = [
        *"%{}<>&$_~-−.,:/@ ١½²万億İßǅ\u200f\ud800é",
        "%d",
        "www.",
        "1",
        "000",
        "kg",
        "May",
        "ab",
    ]
    for _ in range(1500):
        texts = ["".join(chance.choices(pieces, k=chance.randint(0, 14))) for _ in range(2)]
        pair = JudgedPair(texts, chance.sample(["en", "de", "ja", "ar", "und", "kab", "tr"], 2))
        spans = locate(first_broken_rule(pair)[1], texts)
        assert all(own.max() <= len(text) for own, text in zip(spans, texts, strict=True))
        assert np.isfinite([*text_features(pair).values()]).all(), texts


def test_a_hash_set_agrees_with_pythons():
    random_numbers, hashes, seen = np.random.default_rng(0), HashSet(), set()
    for size in random_numbers.integers(0, 400, 60):
        batch, expected = random_numbers.integers(0, 5000, size, np.uint64), []
        for value in batch.tolist():
            expected.append(value in seen)
            seen.add(value)
        assert hashes.add(batch).tolist() == expected
    assert hashes.sorted().tolist() == sorted(seen)


@pytest.mark.parametrize(
    ("language", "own", "relative"),
    [("cs", "ces", "slk"), ("da", "dan", "nob"), ("bg", "bul", "mkd"), ("es", "spa", "glg")],
)
def test_a_close_relative_is_told_from_the_named_language(public_data, language, own, relative):
    english, right, wrong = (
        [*read_lines(str(min(public_data.glob(f"ntrex/*/*.{code}.txt*"))))][1000:1300]
        for code in ("eng", own, relative)
    )
    pairs = zip(english, right[:200] + wrong[200:], strict=True)
    evidence = [JudgedPair(pair, ("en", language)).languages[1] for pair in pairs]
    columns = np.array([*map(rival_number, evidence)]), np.array([x.foreign for x in evidence])
    shares = ForeignShares()
    shares.add(*columns)
    is_foreign = shares.are_foreign(*columns)
    assert is_foreign[:200].mean() < 0.05 and is_foreign[200:].mean() > 0.85


def test_a_language_may_be_written_in_latin_letters_too():
    assert broken("sr", "What else do you want?", "Šta još želiš?")[0] == ""
    assert broken("sr", "Good morning, friend", "Äîáðî ¼óòðî ïðè¼àòåšó")[0] == "mojibake"


def test_worker_processes_give_the_rows_of_one_process(monkeypatch):
    pairs = [(row["en"], row["de" if at % 3 else "fr"]) for at, row in enumerate(sentences(300))]
    here = text_rows.text_table([*pairs, "duplicate"], ("en", "de"))
    monkeypatch.setattr(text_rows, "_MIN_PARALLEL_ROWS", 10)
    monkeypatch.setattr(text_rows, "_CHUNK_ROWS", 100)
    spread = text_rows.text_table([*pairs, "duplicate"], ("en", "de"))
    np.testing.assert_equal(spread, here)
