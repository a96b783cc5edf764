"""Chooses the subwords to add to a vocabulary for a new language.

Subwords are spelt WordPiece's way, with `##` before one that continues a word, whichever kind of
tokenizer the model has.
"""

import collections
import heapq
import io
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import regex
import sentencepiece

from labse_jax.model_folders.vocabulary_edits import Pieces
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer

# All of these were set by judgement.
# The most characters in a whole word, and in a substring of one.
_MAX_WORD_LENGTH = 24
_MAX_SUBSTRING_LENGTH = 12
# A bound on memory.
_MAX_SUBSTRINGS = 5_000_000
# A shorter substring of common letters would occur in the words of other languages too.
_DISTINCTIVE_LENGTH = 5
# A letter is rare if at most this share of the vocabulary's subwords hold it.
_RARE_LETTER_SHARE = 0.001
# A word in the case that was not seen counts as this share of the word's occurrences.
_OTHER_CASE_SHARE = 0.2
# Text without spaces gets one unigram-model subword for this many of its characters.
_CHARACTERS_PER_UNIGRAM_SUBWORD = 120

# Thai, Lao, Khmer, Myanmar and the like, in which a "word" between spaces is a whole phrase.
_UNSPACED_SCRIPT = regex.compile(r"[\p{Line_Break=SA}\p{Javanese}\p{Balinese}\p{Yi}]")


def learn_additional_subwords(
    tokenizer: Tokenizer, vocabulary: Pieces, counts: Mapping[str, float], limit: int
) -> list[str]:
    """Learns up to `limit` subwords that the vocabulary lacks, with WordPiece's learner.

    Subwords of several characters are dropped if the extended tokenizer would use them in none of
    the counted words.
    """
    # Imported here, since it loads TensorFlow.
    from labse_jax.data.vocabulary import learn_subwords

    learnt = learn_subwords(counts, limit, known=vocabulary)
    by_word = _added_subwords_by_word(list(counts), vocabulary, range(tokenizer.size), learnt)
    used = set().union(*by_word)
    return [x for x in learnt if x in used or len(x.removeprefix(JOINER)) == 1]


def choose_distinctive_subwords(
    tokenizer: Tokenizer,
    vocabulary: Pieces,
    counts: Mapping[str, float],
    limit: int,
    protected: Mapping[str, float],
    both_cases: bool = False,
) -> dict[str, float]:
    """Chooses a language's most frequent words and substrings that other languages rarely use.

    Only new subwords can be trained without moving other languages. So the aim is not WordPiece's
    shortest segmentation, but to cover as much text as possible, unseen word forms included.

    Args:
        tokenizer: The starting model's tokenizer.
        vocabulary: Its subwords.
        counts: How often each word occurs in the new language.
        limit: The most subwords to choose.
        protected: Words of other languages, each with a weight that may be infinite. A subword is
            dropped if the weights of the words that would use it add up to more than its count.
        both_cases: Whether to add each word both capitalised and in lower case.

    Returns:
        The count of each chosen subword, the most frequent first.
    """
    is_distinctive = _distinctiveness_test(vocabulary)
    phrases = {word: count for word, count in counts.items() if _UNSPACED_SCRIPT.search(word)}
    words = heapq.nlargest(limit, sorted(counts.keys() - phrases), key=counts.__getitem__)

    candidates = _count_shared_substrings(words, is_distinctive)
    for word in words:
        if len(word) <= _MAX_WORD_LENGTH:
            candidates[word] = max(counts[word], candidates.get(word, 0))
    for subword, count in _count_unigram_subwords(phrases, limit // 2).items():
        if is_distinctive(subword):
            candidates[subword] = count
            candidates[JOINER + subword] = count
    candidates = {x: count for x, count in candidates.items() if x not in vocabulary}
    if both_cases:
        _add_other_case(candidates, words, counts, vocabulary)
    # A missing letter made its whole word unknown, so adding it harms no word.
    word_starts = [subword for subword in candidates if not subword.startswith(JOINER)]
    for letter in _missing_letters([*counts, *word_starts], tokenizer, vocabulary):
        candidates[letter] = np.inf

    most_frequent = sorted(candidates, key=lambda subword: (-candidates[subword], subword))[:limit]
    chosen = {subword: candidates[subword] for subword in most_frequent}
    return _drop_harmful_subwords(chosen, protected, tokenizer, vocabulary)


def _distinctiveness_test(vocabulary: Pieces) -> Callable[[str], bool]:
    """Returns a test of whether a string is long, or has a letter that few subwords hold."""
    subwords_with = collections.Counter(
        letter for subword in vocabulary.spellings for letter in set(subword)
    )
    threshold = _RARE_LETTER_SHARE * len(vocabulary.spellings)
    common_letters = {letter for letter, count in subwords_with.items() if count > threshold}
    return lambda text: len(text) >= _DISTINCTIVE_LENGTH or not common_letters.issuperset(text)


def _count_shared_substrings(
    words: Sequence[str], is_wanted: Callable[[str], bool]
) -> dict[str, float]:
    """Counts how many words hold each wanted substring, and keeps those that several share.

    A substring that does not begin its word is spelt with `##`.
    """
    word_counts: collections.Counter[str] = collections.Counter()
    for word in words:
        substrings = set()
        for start in range(len(word)):
            prefix = JOINER if start else ""
            for end in range(start + 1, min(start + _MAX_SUBSTRING_LENGTH, len(word)) + 1):
                if is_wanted(word[start:end]):
                    substrings.add(prefix + word[start:end])
        word_counts.update(substrings)
        if len(word_counts) > _MAX_SUBSTRINGS:
            break
    return {substring: count for substring, count in word_counts.items() if count > 1}


def _count_unigram_subwords(phrases: Iterable[str], limit: int) -> collections.Counter[str]:
    """Segments text without spaces by a unigram language model (Kudo, 2018), and counts its units.

    The model is learnt from the phrases, with at most `limit` subwords besides the characters. Its
    units resemble words, whereas most plain substrings would straddle two.
    """
    texts = sorted(phrases)
    if not texts:
        return collections.Counter()
    size = min(limit, sum(map(len, texts)) // _CHARACTERS_PER_UNIGRAM_SUBWORD)
    alphabet = set().union(*texts)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        # SentencePiece has three special tokens.
        vocab_size=size + len(alphabet) + 3,
        hard_vocab_limit=False,
        add_dummy_prefix=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    segmenter = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    segmented = segmenter.encode(texts, out_type=str)
    return collections.Counter(subword for subwords in segmented for subword in subwords)


def _add_other_case(
    candidates: dict[str, float],
    words: Sequence[str],
    counts: Mapping[str, float],
    vocabulary: Pieces,
) -> None:
    """Adds to `candidates` the capitalised or lower-case form of each word that is among them.

    That form has the same character n-grams, so it learns the word's meaning without being seen.
    """
    for word in words:
        other_case = word.capitalize() if word.islower() else word.lower()
        if word in candidates and other_case not in vocabulary:
            candidates.setdefault(other_case, _OTHER_CASE_SHARE * counts[word])


def _missing_letters(words: Sequence[str], tokenizer: Tokenizer, vocabulary: Pieces) -> list[str]:
    """Lists the one-character subwords that these words need, and that the vocabulary lacks.

    Every letter of a longer word needs its `##` form too, even one that only ever begins words.
    Without it, the tokenizer would split that letter off as a word of its own.
    """
    letters = {letter for word in words for letter in word}
    continuing = {JOINER + letter for word in words if len(word) > 1 for letter in word}
    return [x for x in letters | continuing if tokenizer.unknown_id in vocabulary.segmentation(x)]


def _drop_harmful_subwords(
    chosen: Mapping[str, float],
    protected: Mapping[str, float],
    tokenizer: Tokenizer,
    vocabulary: Pieces,
) -> dict[str, float]:
    """Removes each subword whose count is below the total weight of the protected words using it.

    A shorter new subword may then take its place in those words. So they are tokenised again,
    until nothing more is removed.
    """
    kept = dict(chosen)
    subwords_in: dict[str, set[str]] = {}
    words_to_check = list(protected)
    old_ids: Sequence[int] = range(tokenizer.size)
    while words_to_check:
        found = _added_subwords_by_word(words_to_check, vocabulary, old_ids, list(kept))
        subwords_in.update(zip(words_to_check, found, strict=True))
        subwords_in = {word: subwords for word, subwords in subwords_in.items() if subwords}
        harm: dict[str, float] = collections.defaultdict(float)
        for word, subwords in subwords_in.items():
            for subword in subwords:
                harm[subword] += protected[word]
        harmful = {subword for subword in harm if harm[subword] > chosen[subword]}
        kept = {subword: count for subword, count in kept.items() if subword not in harmful}
        words_to_check = [word for word, subwords in subwords_in.items() if subwords & harmful]
        # A tokenizer with only the old subwords that these words can use is much faster to build.
        old_ids = vocabulary.within(words_to_check)
    return kept


def _added_subwords_by_word(
    words: Sequence[str], vocabulary: Pieces, old_ids: Sequence[int], added: Sequence[str]
) -> list[set[str]]:
    """Tokenises words with the subwords `old_ids` and `added`; returns the added ones in each."""
    tokenizer = vocabulary.tokenizer_with(old_ids, added).changed(prompt="")
    first_added = len(old_ids)
    return [
        {added[token - first_added] for token in ids if token >= first_added}
        for ids in tokenizer.ids(words)
    ]
