"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence
from typing import Any

import sacrebleu

# BLEU's usual tokeniser needs spaces between words.
_TOKENISERS = {"zh": "zh", **dict.fromkeys(("ja", "th", "lo", "km", "my", "bo"), "char")}


def translation_scores(
    translations: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> list[dict[str, Any]]:
    """`references` holds one or more whole sets, each with a text for every translation."""
    tokeniser = _TOKENISERS.get(language.partition("_")[0], "13a")
    metrics = {"BLEU": sacrebleu.BLEU(tokenize=tokeniser, force=True), "chrF": sacrebleu.CHRF()}
    return [
        {
            "metric": name,
            "score": metric.corpus_score(translations, references).score,
            "signature": str(metric.get_signature()),
        }
        for name, metric in metrics.items()
    ]
