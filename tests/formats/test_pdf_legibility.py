"""The tokenizer's check for garbled text, on a made-up language and a tokenizer that knows it."""

import codecs
import random
import re
import string

import pytest

from labse_jax.corpus.legibility import why_illegible
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.formats.test_pdf import Printer
from tests.samples import ROOT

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


@pytest.mark.peers
@pytest.mark.parametrize("command", ["align", "mine"])
def test_commands_refuse_a_pdf_whose_words_are_backwards(command, cli, tmp_path):
    prose = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    words = [word[::-1] for word in re.findall("[a-z]+", prose)[:200]]
    lines = (" ".join(words[start : start + 8]) for start in range(0, len(words), 8))
    (tmp_path / "a.pdf").write_bytes(Printer().lines(*lines).content())
    (tmp_path / "b.txt").write_text("Ein Satz.\n")
    inputs = f"en={tmp_path}/a.pdf", f"de={tmp_path}/b.txt"
    status, _, errors = cli(command, *inputs, f"--output={tmp_path}/out.tsv")
    assert status and "a.pdf: its words are spelt backwards" in errors
