"""Scores translations with sacreBLEU's BLEU and chrF."""

from collections.abc import Sequence
from typing import Any

import sacrebleu

# BLEU's usual tokeniser, 13a, needs spaces between words. These languages have none.
_TOKENISERS = {"zh": "zh", **dict.fromkeys(("ja", "th", "lo", "km", "my", "bo"), "char")}


def translation_scores(
    translations: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> list[dict[str, Any]]:
    """Computes corpus-level BLEU and chrF.

    Args:
        translations: The system's output.
        references: One or more sets of references, each with a text for every translation.
        language: The translations' language, which selects BLEU's tokeniser.

    Returns:
        A row for each metric, with its name, its score and sacreBLEU's signature.
    """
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
