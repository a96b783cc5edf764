import json
import random
import unicodedata

import pytest
import tokenizers

from labse_jax.tokens import fast_wordpiece
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.samples import letter_tokenizer


@pytest.mark.parametrize("seed", range(5))
def test_reading_only_the_start_of_a_long_text_gives_its_first_ids(seed):
    generator, tokenizer = random.Random(seed), letter_tokenizer()
    parts = ["the ", "sing", " " * 900, "x" * 150, "é", ". ", "\u200b" * 700]
    texts = ["".join(generator.choices(parts, k=generator.randrange(300))) for _ in range(20)]
    assert tokenizer.first_ids(texts, 30) == [ids[:30] for ids in tokenizer.ids(texts)]


def test_a_megabyte_line_is_hardly_read(monkeypatch):
    tokenizer, read = letter_tokenizer(), []
    ids = tokenizer.ids
    monkeypatch.setattr(tokenizer, "ids", lambda texts: read.extend(map(len, texts)) or ids(texts))
    sequences, truncated = tokenizer.sequences(["the end " * 125_000, "a b c", "a b c d"], 5)
    assert [len(ids) for ids in sequences] == [5, 5, 5]
    assert truncated == [True, False, True]
    assert sum(read) < 5000


VOCABULARY = [*RESERVED, *"ab.é한", "##a", "##b", "ab", "##ab", "##é", "##\u0308", "##한"]


def released_style_tokenizer():
    """Builds a tokenizer with plain BERT normalisation and pre-tokenisation, as LaBSE has."""
    definition = json.loads(Tokenizer.from_pieces(VOCABULARY).definition)
    definition["normalizer"] = definition["normalizer"]["normalizers"][0]
    return Tokenizer(json.dumps(definition | {"pre_tokenizer": {"type": "BertPreTokenizer"}}))


def subwords_of(tokenizer, text):
    """Tokenises text, and joins its subwords with spaces."""
    return " ".join(map(tokenizer.piece, tokenizer.ids([text])[0]))


@pytest.mark.parametrize(
    ("text", "subwords"),
    [
        ("ab" * 60, "ab" + " ##ab" * 59),
        ("ab🥹🥹ab [SEP] [UNK]", "ab [UNK] ab [SEP] [UNK]"),
        ("abɣab", "ab [UNK] ##ab"),
        (unicodedata.normalize("NFD", "한 bé"), "한 b ##é"),
        ("ba\u0308", "b ##a ##\u0308"),
    ],
)
def test_only_what_is_unknown_is_lost(text, subwords):
    assert subwords_of(released_style_tokenizer(), text) == subwords


def test_exact_tokens_are_the_librarys_and_text_with_no_unknown_keeps_them():
    generator, tokenizer = random.Random(0), released_style_tokenizer()
    texts = [
        "".join(generator.choices("aab é한.🥹", k=generator.randrange(20))) for _ in range(300)
    ]
    library = tokenizers.Tokenizer.from_str(tokenizer.definition)
    expected = [x.ids for x in library.encode_batch(texts, add_special_tokens=False)]
    assert tokenizer.changed(exact=True).ids(texts) == expected
    fully_known = [index for index, ids in enumerate(expected) if tokenizer.unknown_id not in ids]
    assert 30 < len(fully_known) < 270
    assert tokenizer.ids([texts[index] for index in fully_known]) == [
        expected[index] for index in fully_known
    ]


def test_a_learnt_vocabulary_needs_no_repair_in_any_library():
    learnt = Tokenizer.from_pieces(VOCABULARY)
    library = tokenizers.Tokenizer.from_str(learnt.definition)
    text = unicodedata.normalize("NFD", "한 bé. ab🥹🥹ab ") + "ab" * 60
    found = library.encode(text, add_special_tokens=False)
    assert " ".join(found.tokens[:8]) == "한 b ##é . ab [UNK] ab ab"
    assert found.tokens.count("[UNK]") == 1
    assert learnt.ids([text]) == [found.ids]
    assert learnt.words("abɣab") == ["abɣab"]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_static_models_fast_tokenizer_gives_the_same_ids(monkeypatch, seed, exact):
    monkeypatch.setattr(fast_wordpiece, "TEXTS_BEFORE_LOADING", 0)
    generator, plain = random.Random(seed), released_style_tokenizer().changed(exact=exact)
    static = Tokenizer(plain.definition, adds_special_tokens=False).changed(exact=exact)
    known = ["a", "ab", "é", "한", ".", " ", "  ", "[SEP]"]
    odd = [*"x#中🥹\t\n\0\xa0\u200b\ufffd\u0308", "e\u0301", "[UNK]", "##a", "ab" * 60]
    weights = [20] * len(known) + [1] * len(odd)
    texts = ["".join(generator.choices(known + odd, weights, k=n % 12)) for n in range(2000)]
    slow, tokenize = [], static._tokenize
    monkeypatch.setattr(static, "_tokenize", lambda rest: slow.extend(rest) or tokenize(rest))
    assert static.ids(texts) == plain.ids(texts)
    assert 0 < len(slow) < len(texts) / 2
    assert static.ids([]) == []
