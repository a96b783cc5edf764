"""A reference implementation of margin-based mining, and random vectors with planted pairs."""

import numpy as np


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def margin_matrix(left, right, margin, k=4):
    """Returns the cosine and the margin score of every source with every target."""
    cosines = unit(left.astype(float)) @ unit(right.astype(float)).T
    by_row = np.sort(cosines, axis=1)[:, -k:].mean(axis=1)
    by_column = np.sort(cosines, axis=0)[-k:].mean(axis=0)
    neighbour_mean = (by_row[:, None] + by_column) / 2
    scores = {
        "absolute": cosines,
        "distance": cosines - neighbour_mean,
        "ratio": cosines / neighbour_mean,
    }
    return cosines, scores[margin]


def mined(left, right, margin, retrieval, k=4):
    """Returns the mined pairs, as {(source, target): score}."""
    cosines, scores = margin_matrix(left, right, margin, k)
    forward = {
        (i, int(max(np.argsort(-cosines[i])[:k], key=lambda j: scores[i, j])))
        for i in range(len(left))
    }
    backward = {
        (int(max(np.argsort(-cosines[:, j])[:k], key=lambda i: scores[i, j])), j)
        for j in range(len(right))
    }
    greedy = []
    for i, j in sorted(forward | backward, key=lambda pair: -scores[pair]):
        if all(i != a and j != b for a, b in greedy):
            greedy.append((i, j))
    chosen = {"fwd": forward, "bwd": backward, "intersect": forward & backward, "max": greedy}
    return {pair: scores[pair] for pair in chosen[retrieval]}


def planted(sources, targets, pairs, width=32, seed=0):
    """Source i translates target `targets - 1 - i`, for the first `pairs` of them."""
    random = np.random.default_rng(seed)
    left, right = (random.normal(0.3, size=(n, width)) for n in (sources, targets))
    right[::-1][:pairs] = left[:pairs] + random.normal(size=(pairs, width)) * 0.3
    return left.astype(np.float32), right.astype(np.float32)
