"""Chooses the pieces to add to a vocabulary for a language, and the old ones to train for it."""

import collections
import heapq
import io
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import regex
import sentencepiece

from labse_jax.model_folders.vocabulary_edits import Pieces
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer

_LONGEST_WORD = 24
_LONGEST_FRAGMENT = 12
_MAX_FRAGMENTS = 5_000_000
# A shorter fragment of common letters would be found in the words of other languages too.
_DISTINCTIVE_LENGTH = 5
_RARE_SHARE = 0.001
_OTHER_CASE_SHARE = 0.2
_is_unspaced = regex.compile(r"[\p{Line_Break=SA}\p{Javanese}\p{Balinese}\p{Yi}]").search
_LETTERS_FOR_EACH_UNIT = 120
# By Zipf's law, the piece of rank r is about this share of all tokens, divided by r.
_ZIPF = 0.08
_COMMONEST_SHARE = 0.002


def learnt_pieces(
    tokenizer: Tokenizer, pieces: Pieces, counts: Mapping[str, float], limit: int
) -> list[str]:
    """Up to `limit` pieces from WordPiece's learner, less those that the words do not use."""
    from labse_jax.data.vocabulary import learn_pieces

    added = learn_pieces(counts, limit, known=pieces)
    used = set().union(*_used_by(list(counts), pieces, range(tokenizer.size), added))
    return [piece for piece in added if piece in used or len(piece.removeprefix(JOINER)) == 1]


def distinctive_pieces(
    tokenizer: Tokenizer,
    pieces: Pieces,
    counts: Mapping[str, float],
    limit: int,
    protected: Mapping[str, float],
    both_cases: bool = False,
) -> dict[str, float]:
    """Up to `limit` words and fragments, with their counts, the commonest first.

    New pieces can be trained without moving other languages, so the aim is not the fewest tokens
    but to cover as much as possible, also of words that were never seen. `protected` gives words
    a weight, and a piece's count must reach the sum of those that would use it.
    """
    is_distinctive = _distinctiveness(pieces)
    phrases = {word: count for word, count in counts.items() if _is_unspaced(word)}
    words = heapq.nlargest(limit, sorted(counts.keys() - phrases), key=counts.__getitem__)
    worth = _shared_fragments(words, is_distinctive)
    worth |= {x: max(counts[x], worth.get(x, 0)) for x in words if len(x) <= _LONGEST_WORD}
    for unit, count in _units(phrases, limit // 2).items():
        worth |= dict.fromkeys((unit, JOINER + unit) if is_distinctive(unit) else (), count)
    worth = {piece: count for piece, count in worth.items() if piece not in pieces}
    for word in (x for x in words if both_cases and x in worth):
        # It has the word's n-grams, so it learns the word's meaning without being seen.
        if (other := word.capitalize() if word.islower() else word.lower()) not in pieces:
            worth.setdefault(other, _OTHER_CASE_SHARE * counts[word])
    texts = [*counts, *(piece for piece in worth if not piece.startswith(JOINER))]
    # Even a letter that only starts words needs both forms, or the splitter cuts it off.
    letters = {JOINER * (len(text) > 1) + letter for text in texts for letter in text}
    letters |= {letter.removeprefix(JOINER) for letter in letters}
    # These made any word unknown, so adding them harms none.
    worth |= {x: np.inf for x in letters if tokenizer.unknown_id in pieces.segmentation(x)}
    added = sorted(worth, key=lambda piece: (-worth[piece], piece))[:limit]

    at_risk = list(protected)
    held: dict[str, set[str]] = {}
    old: Sequence[int] = range(tokenizer.size)
    while at_risk:
        held.update(zip(at_risk, _used_by(at_risk, pieces, old, added), strict=True))
        held = {word: used for word, used in held.items() if used}
        harm: dict[str, float] = collections.defaultdict(float)
        for word, used in held.items():
            for piece in used:
                harm[piece] += protected[word]
        clashing = {piece for piece in harm if harm[piece] > worth[piece]}
        added = [piece for piece in added if piece not in clashing]
        # A shorter new piece may now take their place in the same words.
        at_risk = [word for word, used in held.items() if used & clashing]
        old = pieces.within(at_risk)
    return {piece: worth[piece] for piece in added}


def overused_pieces(
    tokenizer: Tokenizer,
    pieces: Pieces,
    languages: Sequence[Mapping[str, int]],
    ratio: float,
    counts: Mapping[str, float],
    protected: Mapping[str, float],
) -> list[int]:
    """The old pieces that a language's words use `ratio` times as often as other text would.

    Vocabularies list their pieces by frequency, which is all that is known of that other text.
    `tokenizer` may have new pieces after the old. `counts` and `protected` are weighed against
    each other as for new pieces.
    """
    old, plain = len(pieces.spellings), tokenizer.changed(prompt="")
    shares = np.zeros(old)
    usual_size = np.mean([sum(words.values()) for words in languages])
    for words in languages:
        uses = _uses(plain, words)
        # In a few sentences, any piece that occurs would seem common.
        total = uses.sum() * max(1, usual_size / sum(words.values()))
        shares = np.maximum(shares, uses[:old] / total * (uses[:old] > 1))
    harm = _uses(plain, {**protected, tokenizer.prompt: np.inf})
    harm[[*tokenizer.special_ids]] = np.inf
    shares *= (harm <= _uses(plain, counts))[:old]
    texts = [piece.removeprefix(JOINER) for piece in pieces.spellings]
    is_long = np.array([len(text) > 1 for text in texts])
    ranks = np.cumsum(is_long) * is_long
    # Letters are listed apart, and all are common, but an ideograph is more like a word.
    for index in np.flatnonzero(shares * ~is_long):
        if texts[index].isalpha() and unicodedata.east_asian_width(texts[index]) == "W":
            ranks[index] = old // 100
    chosen = (ranks > _COMMONEST_SHARE * old) & (shares * ranks > ratio * _ZIPF)
    return np.flatnonzero(chosen).tolist()


def _uses(tokenizer: Tokenizer, words: Mapping[str, float]) -> np.ndarray:
    uses = np.zeros(tokenizer.size)
    for ids, count in zip(tokenizer.ids([*words]), words.values(), strict=True):
        np.add.at(uses, ids, count)
    return uses


def _distinctiveness(pieces: Pieces) -> Callable[[str], bool]:
    """Whether a fragment is long or holds a rare letter."""
    holders = collections.Counter(letter for piece in pieces.spellings for letter in set(piece))
    common = {x for x, count in holders.items() if count > _RARE_SHARE * len(pieces.spellings)}
    return lambda text: len(text) >= _DISTINCTIVE_LENGTH or not common.issuperset(text)


def _shared_fragments(words: Sequence[str], is_wanted: Callable[[str], bool]) -> dict[str, float]:
    """Fragments with how many words have them, if several."""
    found: collections.Counter[str] = collections.Counter()
    for word in words:
        found.update(
            {
                JOINER * bool(start) + word[start:end]
                for start in range(len(word))
                for end in range(start + 1, min(start + _LONGEST_FRAGMENT, len(word)) + 1)
                if is_wanted(word[start:end])
            }
        )
        if len(found) > _MAX_FRAGMENTS:
            break
    return {fragment: count for fragment, count in found.items() if count > 1}


def _units(phrases: Mapping[str, float], limit: int) -> collections.Counter[str]:
    """Word-like units of text without spaces, where most fragments would straddle two words."""
    found: collections.Counter[str] = collections.Counter()
    if phrases:
        texts, model = sorted(phrases), io.BytesIO()
        size = min(limit, sum(map(len, texts)) // _LETTERS_FOR_EACH_UNIT)
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            vocab_size=size + len(set().union(*texts)) + 3,
            hard_vocab_limit=False,
            add_dummy_prefix=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        splitter = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        found.update(unit for units in splitter.encode(texts, out_type=str) for unit in units)
    return found


def _used_by(
    words: Sequence[str], pieces: Pieces, old: Sequence[int], added: Sequence[str]
) -> list[set[str]]:
    """The added pieces in each word."""
    trial = pieces.tokenizer_with(old, added).changed(prompt="")
    return [{added[i - len(old)] for i in ids if i >= len(old)} for ids in trial.ids(words)]
