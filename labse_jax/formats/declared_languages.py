"""Matches the languages that a bilingual file declares with those that the user named."""

import functools

from labse_jax.errors import UserError
from labse_jax.languages import UNKNOWN, is_same_language, language_or_none


@functools.lru_cache(maxsize=256)
def declared_sides(source: str, target: str, languages: tuple[str, ...]) -> tuple[int, ...] | None:
    """For each of `languages`, 0 if it is the file's source and 1 if it is its target.

    `source` and `target` are the file's own tags, and may be empty. Returns None if they contradict
    the languages. One unnamed language stands for the target.
    """
    if UNKNOWN in languages:
        return (0, 1)[-len(languages) :]
    declared = language_or_none(source), language_or_none(target)

    def agreement(order: tuple[int, ...]) -> float:
        total = 0.0
        for side, language in zip(order, languages, strict=True):
            own = declared[side]
            if own and not is_same_language(own, language):
                return -1
            if own == language:
                total += 1
            # What does not name its source language is taken to translate English.
            elif side == 0 and not own and language == "en":
                total += 0.5
        return total

    best = max([(0, 1), (1, 0)] if len(languages) == 2 else [(1,), (0,)], key=agreement)
    return best if agreement(best) >= 0 else None


def other_languages(path: str, source: str, target: str, languages: tuple[str, ...]) -> UserError:
    return UserError(
        f"{path}: it declares a translation of {source or 'its source'} into "
        f"{target or 'another language'}, but the languages given are {'-'.join(languages)}"
    )
