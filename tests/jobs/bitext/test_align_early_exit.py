"""Even a model with random weights matches a text with itself, at any layer."""

import numpy as np
import pytest

from labse_jax.inference.text_embedder import TextEmbedder


def random_lines(seed, count=200):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice([*"abcdefghijklmnopqrstuvwxyz"], 2)) for _ in range(6 * count)]
    return [" ".join(words[6 * at : 6 * at + random.integers(4, 7)]) for at in range(count)]


@pytest.fixture
def embedded(monkeypatch):
    """The texts that go through every layer."""
    texts, embed_windows = [], TextEmbedder.embed_windows

    def recording(self, windows, advance):
        windows = list(windows)
        texts.extend(text for window in windows for text in window)
        return embed_windows(self, windows, advance)

    monkeypatch.setattr(TextEmbedder, "embed_windows", recording)
    return texts


def test_long_translations_stop_early_with_the_groups_of_the_full_depth(rows, write, embedded):
    lines = random_lines(0)
    arguments = "align", write("a", lines), write("b", lines[:50] + lines[51:]), "--copies=keep"
    early = rows(*arguments)
    assert [row[1:] for row in early] == [(x, "" if x == lines[50] else x) for x in lines]
    assert 0 < len(embedded) <= 64

    full = rows(*arguments, "--full_depth")
    assert [row[1:] for row in full] == [row[1:] for row in early]
    assert [row[0] for row in early] == pytest.approx([row[0] for row in full], abs=0.01)
    assert set(embedded) == set(lines)


def test_a_threshold_applies_to_exact_cosines(command, write, embedded):
    lines = random_lines(0)
    assert "estimated" in command("align", write("a", lines), write("b", lines))[1]
    assert "estimated" not in command("align", "a", "b", "--threshold=0.5")[1]
    assert set(embedded) == set(lines)


@pytest.mark.parametrize("other", [random_lines(1), ["ab cd"] * 100])
def test_text_that_low_layers_cannot_match_gets_the_full_depths_result(rows, write, other):
    arguments = "align", write("a", random_lines(0)), write("b", other)
    assert rows(*arguments) == rows(*arguments, "--full_depth")
