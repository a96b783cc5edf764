"""The tokenizer's check for garbled text, on a made-up language and a tokenizer that knows it."""

import codecs
import random
import string

import pytest

from labse_jax.corpus.legibility import why_illegible
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

GENERATOR = random.Random(0)
WORDS = sorted({"".join(GENERATOR.choices(string.ascii_lowercase, k=6)) for _ in range(400)})
ENGLISH = "the and with from have people between government information something".split()
LETTERS = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
TEXT = " ".join(WORDS)


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_pieces([*RESERVED, *LETTERS, *ENGLISH, *WORDS])


def test_sound_text_passes(tokenizer):
    assert why_illegible([TEXT], tokenizer) is None


def test_reversed_and_exchanged_letters_are_named(tokenizer):
    assert "spelt backwards" in why_illegible([TEXT[::-1]], tokenizer)
    assert "form no words" in why_illegible([codecs.encode(TEXT, "rot13")], tokenizer)


def test_nothing_is_refused_without_evidence(tokenizer):
    spells_only = Tokenizer.from_pieces([*RESERVED, *LETTERS])
    unknown_script = TEXT.translate({ord("a") + n: 0x0780 + n for n in range(26)})
    assert why_illegible([TEXT], spells_only) is None
    assert why_illegible([unknown_script], tokenizer) is None
    assert why_illegible([TEXT[:70][::-1]], tokenizer) is None
