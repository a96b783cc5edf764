"""Fits the aligner's two conditional random fields, and writes their weights into the package.

python benchmarks/fit_aligner.py DATA
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.optimize
from aligned_documents import Alignment, CachingEncoder, Case, human_cases, synthetic_cases

from labse_jax.bitext import weights as package
from labse_jax.bitext.alignment.crf import prune_and_add_token_features, score_groups
from labse_jax.bitext.alignment.groups import source_spans, span_sizes, target_spans
from labse_jax.bitext.alignment.lattice import Lattice
from labse_jax.bitext.alignment.sections import Section, candidate_sections
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.model_folders.hub import DEFAULT_MODEL

CREDIT = (
    "Fitted with LaBSE by benchmarks/fit_aligner.py, on the alignments that people made for "
    "Text+Berg (Sennrich and Volk), MAC (Liu and Zhu) and ParIce (Barkarson and Steingrímsson), "
    "and on edited WMT news and TICO-19."
)
# The constants below are set by judgement.
# The logit for each sentence in a wrong group. It is finite because some gold groups are not among
# the candidates, so a path without them must be possible.
_WRONG_SENTENCE = -12.0
# The L2 penalties of the two fields.
_SENTENCES_PENALTY = 1
_WORDS_PENALTY = 3
_ITERATIONS = 80


def fit(cases: Sequence[Case], encoder: CachingEncoder) -> dict[str, dict[str, float]]:
    """Fits the first field on all candidates, and the second on those that the first keeps."""
    examples = [
        (section, case)
        for case in cases
        for section in candidate_sections(case.source, case.target, LONGEST_GROUP)
        if section.features
    ]
    first = _fit_crf([(section, case.gold) for section, case in examples], _SENTENCES_PENALTY)
    pruned_examples = []
    for section, case in examples:
        pruned = prune_and_add_token_features(
            section, score_groups(section, first), case.source, case.target, encoder.embed_tokens
        )
        pruned_examples.append((pruned, case.gold))
    return {"sentences": first, "words": _fit_crf(pruned_examples, _WORDS_PENALTY)}


def _fit_crf(examples: Sequence[tuple[Section, Alignment]], penalty: float) -> dict[str, float]:
    """Maximises the L2-penalised likelihood of the paths that agree best with the gold, by L-BFGS.

        loss = log Z(scores) - log Z(scores + gold_penalties) + penalty * |weights|^2 / 2

    Its gradient is the difference between the features' expectations under the two distributions.
    """
    sections = [section for section, _ in examples]
    names = list(max((section.features for section in sections), key=len))
    groups = _chain_sections(sections)
    is_gold = np.concatenate([_is_gold(section, gold) for section, gold in examples])
    features = np.vstack([_feature_matrix(section, names) for section in sections])
    # Each feature is scaled by its root mean square, in which gold groups count for a half.
    mean_square = (np.mean(features[is_gold] ** 2, 0) + np.mean(features**2, 0)) / 2
    scale = np.sqrt(mean_square) + 1e-3
    features /= scale

    lattice = Lattice(groups)
    sentences = span_sizes(source_spans(groups)) + span_sizes(target_spans(groups))
    gold_penalties = np.where(is_gold, 0, _WRONG_SENTENCE * sentences)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.float64(features @ np.float32(weights))
        marginals, log_partition = lattice.marginals(scores)
        gold_marginals, gold_log_partition = lattice.marginals(scores + gold_penalties)
        loss = log_partition - gold_log_partition + penalty * weights @ weights / 2
        return loss, np.float32(marginals - gold_marginals) @ features + penalty * weights

    result = scipy.optimize.minimize(
        loss_and_gradient,
        np.zeros(len(names)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _ITERATIONS},
    )
    return dict(zip(names, np.round(result.x / scale, 4).tolist(), strict=True))


def _chain_sections(sections: Sequence[Section]) -> np.ndarray:
    """Lays the sections' groups end to end, so that they form one lattice."""
    chained = []
    offset = np.zeros(4, np.int64)
    for section in sections:
        groups = section.groups + offset
        chained.append(groups)
        offset = np.repeat([source_spans(groups).max(), target_spans(groups).max()], 2)
    return np.vstack(chained)


def _is_gold(section: Section, gold: Alignment) -> list[bool]:
    """Tells for each candidate group whether the gold alignment has it."""
    groups = (section.groups + section.offset).tolist()
    return [(tuple(range(*group[:2])), tuple(range(*group[2:]))) in gold for group in groups]


def _feature_matrix(section: Section, names: Sequence[str]) -> np.ndarray:
    """Returns [groups, features], with zeros for a feature that the section lacks."""
    zeros = np.zeros(len(section.groups))
    return np.float32([section.features.get(name, zeros) for name in names]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    encoder = CachingEncoder(DEFAULT_MODEL)
    weights = fit([*human_cases(data, encoder), *synthetic_cases(data, encoder)], encoder)
    text = json.dumps({"credit": CREDIT, **weights}, indent=1, ensure_ascii=False)
    Path(package.__file__).with_name("aligner.json").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main()
