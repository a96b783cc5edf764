import random

import pytest

from labse_jax.corpus.cleaner import Cleaner
from labse_jax.corpus.sentences import split_sentences
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Tally
from labse_jax.formats.dumps.records import Document
from tests.corpus.pages import ENGLISH, PROSE


def clean(lines, is_page=True, language="und", bad_words=(), **settings):
    """Cleans one document, and returns what is kept and the outcomes of the rest."""
    tally = Tally()
    cleaner = Cleaner(Cleaning(**settings), bad_words)
    kept = cleaner.clean(Document(lines, is_page), language, tally)
    return kept, {outcome for found in tally.outcomes.values() for outcome in found}


@pytest.mark.parametrize("language", PROSE)
def test_prose_survives_in_every_script_and_labels_do_not(language):
    labels = [line[:12] for line in PROSE[language]]
    assert clean([labels[0], *PROSE[language], *labels[1:]])[0] == {language: PROSE[language]}


@pytest.mark.parametrize("language", sorted(set(PROSE) - {"th"}))
def test_a_paragraph_is_split_at_its_scripts_own_marks(language):
    assert split_sentences(" ".join(PROSE[language]), language) == PROSE[language]


def test_a_thai_paragraph_is_cut_at_spaces_only():
    paragraph = " ".join(PROSE["th"] * 3)
    pieces = split_sentences(paragraph, "th")
    assert len(pieces) == 4 and " ".join(pieces) == paragraph


@pytest.mark.parametrize(
    ("line", "outcome", "setting"),
    [
        ("I a b c d.", "too short", {"min_characters": 11}),
        ("It goes on" + " and on" * 800 + ".", "too long", {"max_characters": None}),
        ("This line has no end to it", "no terminal punctuation", {"terminal_punctuation": False}),
        ("Read more of this story...", "no terminal punctuation", {"terminal_punctuation": False}),
        ("Only three words.", "too few words", {"min_words": 3}),
        ("Please enable JavaScript to go on.", "listed phrase", {"line_phrases": None}),
        ("It is the [[largest]] of them all.", "markup", {"drop_markup": False}),
        ("The caf\ufffd is closed on all days.", "markup", {"drop_markup": False}),
    ],
)
def test_each_line_rule_removes_its_line_alone_and_can_be_set(line, outcome, setting):
    # No line with five words is too short by default.
    removing, keeping = (setting, {}) if outcome == "too short" else ({}, setting)
    assert clean([*ENGLISH, line], **removing) == ({"en": ENGLISH}, {outcome})
    assert clean([*ENGLISH, line], **keeping) == ({"en": [*ENGLISH, line]}, set())


@pytest.mark.parametrize(
    "line",
    ["Lorem ipsum dolor sit amet.", "Write a { and then the rest.", "It is a darn long way."],
)
def test_page_rules_take_a_whole_web_page_but_only_a_line_of_other_text(line):
    assert clean([*ENGLISH, line], bad_words=["Darn"])[0] == {}
    assert clean([ENGLISH[0], line], is_page=False, bad_words=["Darn"])[0] == {"en": ENGLISH[:1]}


@pytest.mark.parametrize("language", ["de", "ar", "ja", "zh"])
def test_prose_that_was_decoded_as_latin_1_is_repaired(language):
    garbled = [line.encode().decode("latin-1") for line in PROSE[language]]
    assert garbled != PROSE[language] and clean(garbled)[0] == {language: PROSE[language]}


def test_bad_words_are_whole_words_where_a_script_has_spaces():
    assert clean(ENGLISH, bad_words=["arm", "iver"])[0] == {"en": ENGLISH}
    assert clean(PROSE["zh"], bad_words=["灌溉"])[0] == {}


def test_a_page_needs_three_sentences_on_any_number_of_lines():
    assert clean(ENGLISH[:2]) == ({}, {"page with too few sentences"})
    assert clean([f"\ufeff {ENGLISH[0]}[12]\t{ENGLISH[1]}\x07  {ENGLISH[2]}\r"])[0] == {
        "en": ENGLISH
    }


def test_each_line_of_a_mixed_page_goes_to_its_language_unless_one_is_named():
    lines = [*ENGLISH, *PROSE["de"], "Xqz vbnk wrtp zzkl qwpf ghjk."]
    assert clean(lines)[0] == {"en": ENGLISH, "de": PROSE["de"], "und": lines[-1:]}
    assert clean(lines, language="kab")[0] == {"kab": lines}


def test_any_characters_give_sentences_that_fit_on_a_line():
    generator = random.Random(0)
    codes = [*range(0x250), *range(0x2000, 0x2070), 0xFFFE, 0xFDD0, 0x1FFFF, 0xE01, 0x17D4, 0x4E00]
    codes += [32] * 150
    lines = ["".join(map(chr, generator.choices(codes, k=40))) + "." for _ in range(500)]
    kept = [text for texts in clean(lines, is_page=False)[0].values() for text in texts]
    assert len(kept) > 100
    assert all(text.splitlines() == [text.strip()] and "\t" not in text for text in kept)
