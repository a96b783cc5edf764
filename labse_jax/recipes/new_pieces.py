"""Chooses the pieces to add to a vocabulary for a new language."""

from collections.abc import Iterable, Mapping

from labse_jax.inference.vocabulary_edits import Pieces
from labse_jax.text.tokenizer import JOINER, Tokenizer


def choose_new_pieces(
    tokenizer: Tokenizer,
    pieces: Pieces,
    counts: Mapping[str, float],
    limit: int,
    protected: Iterable[str] = (),
) -> list[str]:
    """Up to `limit` pieces that the counted words really use, and the `protected` words do not."""
    from labse_jax.data.vocabulary import learn_pieces

    added = learn_pieces(counts, limit, known=pieces)
    # A character that the vocabulary lacks made any word unknown, so adding it harms none.
    characters = {piece for piece in added if len(piece.removeprefix(JOINER)) == 1}
    protected = list(protected)

    def used_by(words: list[str]) -> list[set[str]]:
        trial = pieces.tokenizer_with(range(tokenizer.size), added)
        old = tokenizer.size
        return [{added[i - old] for i in ids if i >= old} for ids in trial.ids(words)]

    while True:
        found = used_by([*protected, *counts])
        clashing = set().union(*found[: len(protected)]) - characters
        if not clashing:
            useful = characters.union(*found[len(protected) :])
            return [piece for piece in added if piece in useful]
        # Without them, a shorter new piece may take their place in the same words.
        added = [piece for piece in added if piece not in clashing]
