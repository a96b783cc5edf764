"""Decides from the names of a table's columns, or of JSON keys, which one holds which side."""

import re
from collections.abc import Callable, Sequence

from labse_jax.formats.column_labels import SOURCE, TARGET, Label, parse_label
from labse_jax.formats.rows import Wanted
from labse_jax.languages import UNKNOWN, is_same_language, region_of

# By column index.
_Labels = dict[int, Label]

# The columns of sentence-transformers' parallel data sets, with names that mean the same.
_PARALLEL_DATASET_NAMES = {"english": "english source", "non_english": "target"}


class LanguageMismatch(ValueError):
    """A row is a header, but it names other languages than those that were asked for."""


def find_columns(names: Sequence[str], wanted: Wanted) -> tuple[int, ...] | None:
    """Finds the column of each wanted side, by the user's choice or by what the names say.

    Args:
        names: The cells of a row that may be a header, or the keys of a record.
        wanted: One or two languages, and any columns that the user has chosen by name.

    Returns:
        A column index for each language, or None if the names do not tell.

    Raises:
        LanguageMismatch: If the names contradict the wanted languages.
    """
    chosen = [column for column in wanted.columns if isinstance(column, str)]
    if chosen:
        return _find_chosen_names(names, chosen)
    if "non_english" in names:
        names = [_PARALLEL_DATASET_NAMES.get(name, name) for name in names]
    labels = dict(enumerate(map(parse_label, names)))
    clear_labels = {column: label for column, label in labels.items() if not label.is_ambiguous}
    columns = _match_labels(clear_labels, wanted) or _match_labels(labels, wanted)
    if UNKNOWN not in wanted.languages:
        if columns:
            _require_same_languages([labels[column] for column in columns], wanted.languages)
        else:
            _refuse_other_languages(list(clear_labels.values()), wanted.languages)
    return columns


def languages_of_columns(names: Sequence[str], columns: Sequence[int]) -> tuple[str, ...]:
    """Returns the language tag that each of these columns is named for, or none unless all are."""
    tags = []
    for column in columns:
        label = parse_label(names[column]) if column < len(names) else Label()
        if not label.language:
            return ()
        tags.append(f"{label.language}_{label.region}" if label.region else label.language)
    return tuple(tags)


def look_like_identifiers(cells: Sequence[str]) -> bool:
    """Tells whether cells are column names by their form alone, as `raw_q` and `clean_a` are."""
    are_words = all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", cell) for cell in cells)
    return are_words and len(set(cells)) > 1 and any("_" in cell for cell in cells)


def _find_chosen_names(names: Sequence[str], chosen: list[str]) -> tuple[int, ...] | None:
    """Looks up each chosen name: exactly, or else in any letter case. All must be there."""
    folded = [name.strip().casefold() for name in names]
    columns = []
    for name in chosen:
        if name in names:
            columns.append(names.index(name))
        elif name.casefold() in folded:
            columns.append(folded.index(name.casefold()))
        else:
            return None
    return tuple(columns)


def _match_labels(labels: _Labels, wanted: Wanted) -> tuple[int, ...] | None:
    """Tries each way of assigning columns to sides, and takes the first that gives each its own."""
    tags = wanted.tags or wanted.languages
    by_language = [
        _column_of_language(labels, language, tag)
        for language, tag in zip(wanted.languages, tags, strict=False)
    ]
    attempts = [by_language]
    if len(by_language) == 1:
        attempts.append([_only_column(labels, lambda label: label.is_text)])
    else:
        # Only one side's language is named, as in `English,Translation`.
        other = _only_column(labels, _is_text_without_language)
        attempts.append([other if column is None else column for column in by_language])
        # The sides are named, as in `source,target`.
        source = _only_column(labels, lambda label: label.side == SOURCE)
        target = _only_column(labels, lambda label: label.side == TARGET)
        attempts.append([source, target])
        # The user has named no languages, and the header names exactly two.
        named = {column: label.language for column, label in labels.items() if label.language}
        is_open = UNKNOWN in wanted.languages and len(named) == 2
        if is_open and _are_plausible_languages(list(named.values()), expected=("en",)):
            attempts.append(list(named))
    for attempt in attempts:
        columns = tuple(column for column in attempt if column is not None)
        if len(set(columns)) == len(wanted.languages):
            return columns
    return None


def _is_text_without_language(label: Label) -> bool:
    """Tells whether a name says `text`, `source` or the like, and names no language."""
    return not label.language and (label.is_text or label.side is not None)


def _column_of_language(labels: _Labels, language: str, tag: str) -> int | None:
    """Finds the one column of a language: with the tag's region, else any, else a near synonym."""
    tests: list[Callable[[Label], object]] = [
        lambda label: label.language == language and label.region == region_of(tag),
        lambda label: label.language == language,
        lambda label: label.language and is_same_language(label.language, language),
    ]
    for test in tests:
        column = _only_column(labels, test)
        if column is not None:
            return column
    return None


def _only_column(labels: _Labels, test: Callable[[Label], object]) -> int | None:
    """Returns the column whose label passes a test, if exactly one does."""
    columns = [column for column, label in labels.items() if test(label)]
    return columns[0] if len(columns) == 1 else None


def _are_plausible_languages(named: Sequence[str], expected: Sequence[str]) -> bool:
    """Tells whether cells name languages on purpose: many a short word is a rare language's code.

    There must be several. Two of them, or one that is `expected`, must have a two-letter code.
    """
    common = {language for language in named if len(language.partition("_")[0]) == 2}
    return len(set(named)) > 1 and (len(common) > 1 or not common.isdisjoint(expected))


def _require_same_languages(labels: list[Label], languages: tuple[str, ...]) -> None:
    """Refuses the columns that were found, if one is named for another language than its side's."""
    for label, language in zip(labels, languages, strict=True):
        if label.language and not is_same_language(label.language, language):
            raise _mismatch(labels, languages)


def _refuse_other_languages(labels: list[Label], languages: tuple[str, ...]) -> None:
    """Refuses a row that gave no columns, if it is plainly a header for other languages."""
    if _are_plausible_languages([label.language for label in labels if label.language], languages):
        raise _mismatch(labels, languages)


def _mismatch(labels: list[Label], languages: tuple[str, ...]) -> LanguageMismatch:
    """Builds the error for a header whose languages are not the user's."""
    named = ", ".join(label.language for label in labels if label.language)
    return LanguageMismatch(
        f"the header names the language(s) {named}, but "
        f"{'-'.join(languages)} was given; if this row is text, put a header above it"
    )
