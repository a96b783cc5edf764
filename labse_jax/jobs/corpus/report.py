"""What each rule removed in each language, as a table and as a page."""

import base64
from collections.abc import Sequence
from typing import Any

from labse_jax.corpus.cleaner import KEPT, OUTCOMES, UNSURE
from labse_jax.corpus.tally import Tally
from labse_jax.evaluation.figures import corpus_sizes_png
from labse_jax.jobs.pages import write_page
from labse_jax.languages import UNKNOWN, name_of


def _languages(tally: Tally) -> list[dict[str, Any]]:
    """Those with the most sentences first."""
    languages: list[dict[str, Any]] = []
    for code, outcomes in sorted(tally.outcomes.items()):
        total = sum(characters for _, characters, _ in outcomes.values())
        rows = [
            dict(zip(("texts", "characters", "examples"), outcomes[name], strict=True), name=name)
            for name in OUTCOMES
            if name in outcomes
        ]
        sentences, characters, _ = outcomes.get(KEPT, (0, 0, ()))
        languages.append(
            {
                "code": code,
                "name": "unsure" if code == UNKNOWN and not sentences else name_of(code),
                "sentences": sentences,
                "characters": max(total, 1),
                "share": characters / max(total, 1),
                "outcomes": rows,
            }
        )
    return sorted(languages, key=lambda language: -language["sentences"])


def summary(tally: Tally) -> list[dict[str, Any]]:
    return [
        {
            "language": language["code"],
            "sentences": language["sentences"],
            "percent_of_characters_kept": 100 * language["share"],
        }
        for language in _languages(tally)
        if language["sentences"]
    ]


def count(tally: Tally, outcome: str) -> int:
    return sum(outcomes[outcome][0] for outcomes in tally.outcomes.values() if outcome in outcomes)


def write_report(
    path: str, name: str, inputs: int, tally: Tally, judged: Sequence[str] | None
) -> None:
    """`judged` are the languages that the quality classifier knows, if there was one."""
    languages = _languages(tally)
    sizes = [{"language": x["language"], "monolingual": x["sentences"]} for x in summary(tally)]
    write_page(
        path,
        "corpus.html",
        title=f"The corpus {name}",
        facts={
            "Inputs": inputs,
            "Documents": tally.documents,
            "Damaged records": tally.damaged,
            **{f"Left out: {kind}": number for kind, number in tally.left_out.items()},
            "Sentences kept": count(tally, KEPT),
            "Set apart, as their language is unsure": count(tally, UNSURE),
        },
        tally=tally,
        languages=languages,
        judged=judged,
        figure=base64.b64encode(corpus_sizes_png(sizes)).decode() if sizes else None,
    )
