"""A pair under judgement: its two sides, and the comparisons that rules and features share."""

import functools
from collections import Counter
from collections.abc import Sequence

from labse_jax.bitext.judging.language_evidence import LanguageEvidence, language_evidence
from labse_jax.bitext.judging.mismatches import Mismatch
from labse_jax.bitext.judging.quantity_comparison import (
    QuantityComparison,
    compare_quantities,
    equal_in_digits,
)
from labse_jax.bitext.judging.sides import PairSide


class JudgedPair:
    """Two sides with their languages. Each comparison is made when it is first needed."""

    def __init__(self, texts: Sequence[str], languages: Sequence[str]) -> None:
        self.left, self.right = self.sides = tuple(map(PairSide, texts, languages))

    @classmethod
    def many(cls, pairs: Sequence[Sequence[str]], languages: Sequence[str]) -> list["JudgedPair"]:
        """Builds pairs whose languages are identified together, which is several times as fast."""
        judged = [cls(texts, languages) for texts in pairs]
        evidence = language_evidence([pair.sides for pair in judged])
        for pair, own in zip(judged, evidence, strict=True):
            pair.languages = own
        return judged

    @functools.cached_property
    def languages(self) -> list[LanguageEvidence]:
        """What language identification says about each side."""
        return language_evidence([self.sides])[0]

    @functools.cached_property
    def shared_words(self) -> Counter[str]:
        """The words that both sides have, whatever their case."""
        left, right = self.left.word_counts, self.right.word_counts
        return Counter({word: min(left[word], right[word]) for word in left.keys() & right.keys()})

    @functools.cached_property
    def quantities(self) -> QuantityComparison:
        """The two sides' quantities that conflict or have no partner."""
        languages = [side.language.partition("_")[0] for side in self.sides]
        return compare_quantities(self.left.quantities, self.right.quantities, languages)

    def encoder_texts(self) -> list[str]:
        """Returns the two texts to encode, with equal values in the same digits on both sides.

        The encoder would take 1985 and 昭和60, or 1.2 billion and 12亿, for different numbers.
        """
        left, right = self.sides
        text = right.text
        for one, other in reversed([*equal_in_digits(left.quantities, right.quantities)]):
            written = left.text[one.start : one.end], right.text[other.start : other.end]
            if _digits(written[0]) != _digits(written[1]):
                text = f"{text[: other.start]}{written[0]}{text[other.end :]}"
        return [left.encoder_text, right.encoder_text if text == right.text else text]

    def unmatched_quantities(self) -> Mismatch:
        """Returns the text of the quantities in conflict, or else of those without a partner."""
        conflict, unmatched = self.quantities
        own = [[quantity] for quantity in conflict] if conflict else unmatched
        left, right = (
            [side.text[x.start : x.end] for x in found]
            for side, found in zip(self.sides, own, strict=True)
        )
        return left, right


def _digits(text: str) -> list[int]:
    """Lists the values of a text's digits, in any script."""
    return [int(character) for character in text if character.isdecimal()]
