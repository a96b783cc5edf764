"""Reports what each cleaning rule removed in each language, as a table and as an HTML page."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

from labse_jax.corpus.tally import Outcome, OutcomeCounts, Tally
from labse_jax.evaluation.figures import corpus_sizes_png
from labse_jax.jobs.pages import write_page
from labse_jax.languages import UNKNOWN, name_of


class _LanguageReport(NamedTuple):
    """What cleaning did to the text of one language.

    Attributes:
        code: The language's code.
        name: Its name in English.
        kept: The counts of the sentences that were kept.
        characters: The characters of all its text, kept or not, and at least 1.
        outcomes: The counts of each outcome that occurred, in the order of the stages.
    """

    code: str
    name: str
    kept: OutcomeCounts
    characters: int
    outcomes: dict[Outcome, OutcomeCounts]


def _language_reports(tally: Tally) -> list[_LanguageReport]:
    """Totals a tally for each language, and sorts the languages by sentences kept, most first."""
    reports = []
    for code, outcomes in sorted(tally.outcomes.items()):
        kept = outcomes.get(Outcome.KEPT, OutcomeCounts())
        name = "unsure" if code == UNKNOWN and not kept.texts else name_of(code)
        characters = sum(counts.characters for counts in outcomes.values())
        in_order = {outcome: outcomes[outcome] for outcome in Outcome if outcome in outcomes}
        reports.append(_LanguageReport(code, name, kept, max(characters, 1), in_order))
    return sorted(reports, key=lambda report: -report.kept.texts)


def summary_rows(tally: Tally) -> list[dict[str, Any]]:
    """Makes a table row for each language, with its kept sentences and share of characters kept."""
    return [
        {
            "language": language.code,
            "sentences": language.kept.texts,
            "percent_of_characters_kept": 100 * (language.kept.characters / language.characters),
        }
        for language in _language_reports(tally)
        if language.kept.texts
    ]


def write_report(
    path: str,
    corpus_name: str,
    input_count: int,
    tally: Tally,
    classifier_languages: Sequence[str] | None,
) -> None:
    """Writes an HTML page with the corpus's size, and each rule's counts and examples by language.

    Args:
        path: The page's file.
        corpus_name: The output folder, as the user named it.
        input_count: How many files were cleaned.
        tally: What became of their text.
        classifier_languages: The languages that the quality classifier knows, if one was used.
    """
    sizes = [
        {"language": row["language"], "monolingual": row["sentences"]}
        for row in summary_rows(tally)
    ]
    write_page(
        path,
        "corpus.html",
        title=f"The corpus {corpus_name}",
        facts={
            "Inputs": input_count,
            "Documents": tally.documents,
            "Damaged records": tally.damaged,
            **{f"Left out: {kind}": count for kind, count in tally.left_out.items()},
            "Sentences kept": tally.total(Outcome.KEPT),
            "Set apart, as their language is unsure": tally.total(Outcome.LANGUAGE_UNSURE),
        },
        tally=tally,
        languages=_language_reports(tally),
        classifier_languages=classifier_languages,
        figure=base64.b64encode(corpus_sizes_png(sizes)).decode() if sizes else None,
    )
