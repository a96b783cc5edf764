"""Fits the aligner's conditional random fields, and writes their weights into the package.

python benchmarks/fit_aligner.py DATA
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize
from aligned_documents import WEAK, Alignment, CachingEncoder, Case, human_cases, synthetic_cases

from labse_jax.bitext import weights as package
from labse_jax.bitext.alignment import EmbeddedDocument
from labse_jax.bitext.alignment.crf import RESCORINGS, prepare_pass, score_groups
from labse_jax.bitext.alignment.first_pass import align_first_pass
from labse_jax.bitext.alignment.groups import source_spans, span_sizes, target_spans
from labse_jax.bitext.alignment.lattice import Lattice
from labse_jax.bitext.alignment.sections import Section, candidate_sections
from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.model_folders.hub import DEFAULT_MODEL

CREDIT = (
    "Fitted with LaBSE by benchmarks/fit_aligner.py, on the alignments that people made for "
    "Text+Berg (Sennrich and Volk), MAC (Liu and Zhu) and ParIce (Barkarson and Steingrímsson), "
    "and on edited WMT news, TICO-19 and OLDI Seed."
)
# No weight was fitted to this collection, and no feature or constant was chosen on it.
HELD_OUT = "non-literary"
# The logit for each sentence in a wrong group. It is finite because some gold groups are not among
# the candidates, so a path without them must be possible. Set by judgement.
_WRONG_SENTENCE = -12.0
_MAX_ITERATIONS = 80


class _Objective(NamedTuple):
    """The L2 penalty of one field, and the margin by which each wrong group should lose."""

    penalty: float
    margin: float


# Chosen by cross-validation.
_OBJECTIVES = {
    "sentences": _Objective(1, 0),
    "context": _Objective(3, 0),
    "low_tokens": _Objective(10, 1),
    "middle_tokens": _Objective(20, 1.5),
}


class _Example(NamedTuple):
    """A section, with the documents that it is from and their gold alignment."""

    section: Section
    documents: Sequence[EmbeddedDocument]
    gold: Alignment


def fit(
    cases: Sequence[Case], encoder: CachingEncoder, exits_early: bool
) -> dict[str, dict[str, float]]:
    """Fits the first field on all candidates, and each other on those that the one before keeps."""
    examples = []
    for case in cases:
        # Weak languages do not pass the test for an early exit.
        if case.collection == HELD_OUT or (exits_early and case.collection == WEAK):
            continue
        documents = encoder.documents(case, exits_early)
        for section in candidate_sections(*documents, align_first_pass(*documents), LONGEST_GROUP):
            if section.features:
                examples.append(_Example(section, documents, case.gold))
    latest = _fit_crf(examples, _OBJECTIVES["sentences"])
    weights = {"sentences": latest}
    for rescoring in RESCORINGS:
        for index, (section, documents, gold) in enumerate(examples):
            scores = score_groups(section, latest)
            pruned = prepare_pass(rescoring, section, scores, documents, encoder)
            examples[index] = _Example(pruned, documents, gold)
        latest = weights[rescoring.name] = _fit_crf(examples, _OBJECTIVES[rescoring.name])
    return weights


def _fit_crf(examples: Sequence[_Example], objective: _Objective) -> dict[str, float]:
    """Minimises the softmax-margin loss (Gimpel and Smith, 2010) by L-BFGS.

        loss = log Z(scores + margins) - log Z(scores + gold_penalties) + penalty * |weights|^2 / 2

    Its gradient is the difference between the features' expectations under the two distributions.
    A margin makes the probabilities too sharp, so temperature scaling follows.
    """
    sections = [example.section for example in examples]
    names = list(max((section.features for section in sections), key=len))
    groups = _chain_sections(sections)
    is_gold = np.concatenate([_is_gold(section, gold) for section, _, gold in examples])
    features = np.vstack([_feature_matrix(section, names) for section in sections])
    # Each feature is scaled by its root mean square, in which gold groups count for a half.
    mean_square = (np.mean(features[is_gold] ** 2, 0) + np.mean(features**2, 0)) / 2
    scale = np.sqrt(mean_square) + 1e-3
    features /= scale
    # The search runs over whitened features, where it needs far fewer steps to the same optimum.
    covariance = features.T @ features / len(features) + 0.01 * np.eye(len(names))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

    lattice = Lattice(groups)
    sentences = span_sizes(source_spans(groups)) + span_sizes(target_spans(groups))
    gold_penalties = np.where(is_gold, 0, _WRONG_SENTENCE * sentences)

    def loss_and_gradient(scores: np.ndarray, margin: float) -> tuple[float, np.ndarray]:
        marginals, log_partition = lattice.marginals(scores + margin * ~is_gold)
        gold_marginals, gold_log_partition = lattice.marginals(scores + gold_penalties)
        return log_partition - gold_log_partition, np.float32(marginals - gold_marginals)

    def penalised(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        weights = whitening @ whitened
        loss, by_score = loss_and_gradient(features @ np.float32(weights), objective.margin)
        gradient = by_score @ features + objective.penalty * weights
        return loss + objective.penalty * weights @ weights / 2, whitening.T @ gradient

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-4}
    start = np.zeros(len(names))
    result = scipy.optimize.minimize(penalised, start, jac=True, method="L-BFGS-B", options=options)
    weights = whitening @ result.x
    if objective.margin:
        scores = features @ weights
        weights *= scipy.optimize.minimize_scalar(
            lambda factor: loss_and_gradient(factor * scores, 0)[0],
            bounds=(0.3, 1.5),
            options={"xatol": 0.01},
        ).x
    return dict(zip(names, np.round(weights / scale, 4).tolist(), strict=True))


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


def write_weights(cases: Sequence[Case], encoder: CachingEncoder) -> None:
    """Fits the fields for full-depth embeddings and for an early exit, and writes both files."""
    for name, exits_early in (("aligner", False), ("early_aligner", True)):
        content = {"credit": CREDIT, **fit(cases, encoder, exits_early)}
        text = json.dumps(content, indent=1, ensure_ascii=False)
        Path(package.__file__).with_name(f"{name}.json").write_text(text + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", default="int8")
    args = parser.parse_args()
    cases = [*human_cases(args.data), *synthetic_cases(args.data)]
    write_weights(cases, CachingEncoder(DEFAULT_MODEL, args.precision))


if __name__ == "__main__":
    main()
