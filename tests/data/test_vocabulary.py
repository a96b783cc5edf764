import numpy as np
import pytest
import tensorflow_text

from labse_jax import UserError
from labse_jax.data.vocabulary import learn_tokenizer
from labse_jax.data.word_counts import WordCounts


def counted(**texts):
    counts = WordCounts()
    for language, sentences in texts.items():
        counts.add(((sentence,) for sentence in sentences), (language,))
    return counts


def sentences(letters, count):
    random = np.random.default_rng(len(letters))
    words = ["".join(random.choice(list(letters), 6)) for _ in range(150)]
    weights = 1 / np.arange(3, 153)
    return [" ".join(random.choice(words, 8, p=weights / weights.sum())) for _ in range(count)]


def test_smoothing_follows_the_formula():
    smoothed = counted(en=["a"] * 90, de=["b"] * 10).smoothed_counts(0.3)
    total = 0.9**0.3 + 0.1**0.3
    assert smoothed == pytest.approx({"a": 100 * 0.9**0.3 / total, "b": 100 * 0.1**0.3 / total})


def test_smoothing_shortens_a_small_languages_sentences():
    small = sentences("абвгдежзик", 100)
    counts = counted(en=sentences("abcdefghi", 5000), ru=small)
    lengths = {}
    for exponent in (1.0, 0.3):
        tokenizer = learn_tokenizer(counts.smoothed_counts(exponent), 200, 1000)
        assert tokenizer.size == 200
        lengths[exponent] = np.mean([len(ids) for ids in tokenizer.ids(small)])
    assert lengths[0.3] < 0.8 * lengths[1.0]


def test_case_accents_and_vowel_signs_survive():
    texts = ["Tiếng Việt", "má mà mả mã mạ ma Ma", "किताब की कीमत कुछ कम है"]
    tokenizer = learn_tokenizer(counted(xx=texts * 3).smoothed_counts(0.3), 100, 1000)
    for text, ids in zip(texts, tokenizer.ids(texts), strict=True):
        assert " ".join(map(tokenizer.piece, ids)).replace(" ##", "") == text


def test_the_alphabet_is_not_capped_at_a_thousand():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 1500)))
    counts = counted(zh=[text]).smoothed_counts(0.3)
    tokenizer = learn_tokenizer(counts, 1600, 50_000)
    assert tokenizer.unknown_id not in tokenizer.ids([text])[0]
    with pytest.raises(UserError, match="characters alone need 1,500"):
        learn_tokenizer(counts, 1000, 50_000)


def test_the_learner_sees_the_words_that_the_tokenizer_will():
    texts = ["می\u200cخواهم بروم", "a\u00a0b\u202f! c\u200bd", "tab\there, 語語 x\x85y", "ก" * 60]
    counts = counted(xx=texts * 2)
    tokenizer = learn_tokenizer(counts.smoothed_counts(1), 200, 1000)
    assert set(counts.by_language["xx"]) == {
        word for text in texts for word in tokenizer.words(text)
    }


def test_ids_equal_those_of_tensorflow_texts_wordpiece():
    texts = sentences("abcdefghi", 300)
    tokenizer = learn_tokenizer(counted(en=texts).smoothed_counts(1), 120, 1000)
    peer = tensorflow_text.FastWordpieceTokenizer(
        [tokenizer.piece(i) for i in range(tokenizer.size)]
    )
    assert peer.tokenize(texts).to_list() == tokenizer.ids(texts)
