"""Compares a student with its teacher on held-out text, in retrieval accuracy and in speed."""

import time
from typing import Any

import numpy as np

from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.recipes.distil.text import StudentText

_WARM_UP_SENTENCES = 64


def compare_with_teacher(
    text: StudentText, student: TextEmbedder, teacher: TextEmbedder
) -> dict[str, Any]:
    """Returns a row of results: both models' held-out P@1 in percent, and sentences a second.

    Among pairs, the right answer is a sentence's translation. In monolingual text, it is the other
    sentence that the teacher puts nearest.
    """
    sentences = [sentence for row in text.held_out for sentence in row]
    student_embeddings, student_speed = _encode_timed(student, sentences)
    teacher_embeddings, teacher_speed = _encode_timed(teacher, sentences)
    is_parallel = text.group.is_parallel
    student_nearest = _nearest_neighbours(student_embeddings, is_parallel)
    teacher_nearest = _nearest_neighbours(teacher_embeddings, is_parallel)
    correct = np.arange(len(text.held_out)) if is_parallel else teacher_nearest
    return {
        "text": text.group.name,
        "held_out": len(text.held_out),
        "student": 100 * float(np.mean(student_nearest == correct)),
        "teacher": 100 * float(np.mean(teacher_nearest == correct)),
        "student_per_second": student_speed,
        "teacher_per_second": teacher_speed,
    }


def _encode_timed(embedder: TextEmbedder, sentences: list[str]) -> tuple[np.ndarray, int]:
    """Returns unit-length embeddings, and the sentences a second after a warm-up that compiles."""
    embedder.embed(sentences[:_WARM_UP_SENTENCES])
    start = time.perf_counter()
    embeddings = unit_rows(embedder.embed(sentences)[0])
    return embeddings, round(len(sentences) / (time.perf_counter() - start))


def _nearest_neighbours(embeddings: np.ndarray, is_parallel: bool) -> np.ndarray:
    """Finds by cosine each source's nearest target, or each sentence's nearest other sentence.

    In parallel text, the sources and targets alternate in `embeddings`.
    """
    if is_parallel:
        cosines = embeddings[0::2] @ embeddings[1::2].T
    else:
        cosines = embeddings @ embeddings.T
        np.fill_diagonal(cosines, -np.inf)
    return np.asarray(cosines.argmax(axis=1))
