import json

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.model_folders.reader import load_model
from labse_jax.tokens.tokenizer import Tokenizer
from tests.samples import cipher_pairs, write_pairs


def test_learn_writes_a_vocabulary_that_stats_measures(cli, tmp_path):
    pairs, output = write_pairs(tmp_path / "a.tsv", cipher_pairs(200)), tmp_path / "tokenizer.json"
    assert cli("vocab", "learn", f"--pairs=en-de={pairs}", "--size=300", "--output", output)[0] == 0
    assert Tokenizer.read(str(output)).size <= 300
    rows = json.loads(
        cli("vocab", "stats", f"--pairs=en-de={pairs}", "--model", output, "--json")[1]
    )
    assert [(row["language"], row["characters_per_token"]) for row in rows] == [
        ("de", 4),
        ("en", 4),
    ]


def test_stats_counts_as_the_paper_does(cli, tmp_path, model_folder):
    (tmp_path / "text.txt").write_text("the sing\n猫\n", "utf-8")
    command = ("vocab", "stats", f"--mono=en={tmp_path}/text.txt", "--model", model_folder)
    assert json.loads(cli(*command, "--json")[1]) == [
        {
            "language": "en",
            "sentences": 2,
            "unknown_percent": 25,
            "characters_per_token": pytest.approx(7 / 3),
            "tokens_per_sentence": 2,
        }
    ]
    assert cli(*command)[1].splitlines()[1].split() == ["en", "2", "25.00", "2.33", "2.0"]


def test_trim_keeps_the_texts_vectors_and_can_still_spell_other_words(cli, tmp_path, model_folder):
    (tmp_path / "text.txt").write_text("the cat\n")
    output = tmp_path / "trimmed"
    cli(
        "vocab",
        "trim",
        "--mono",
        tmp_path / "text.txt",
        "--model",
        model_folder,
        "--output",
        output,
    )
    before, after = load_model(str(model_folder)), load_model(str(output))
    assert after.tokenizer.size == len(after.params["table"]) == before.tokenizer.size - 1
    assert list(map(after.tokenizer.piece, after.tokenizer.ids(["sing"])[0])) == [
        *("s", "##i", "##n", "##g")
    ]
    vectors = [SentenceEncoder.load(f).encode("the Dog.") for f in (model_folder, output)]
    np.testing.assert_array_equal(*vectors)
    assert "trimmed" in after.card


def test_extend_starts_new_embeddings_from_their_old_segmentation(cli, tmp_path, model_folder):
    (tmp_path / "text.txt").write_text("azul ⴰⵣⵓⵍ\n" * 20, "utf-8")
    command = ("vocab", "extend", "--mono", tmp_path / "text.txt", "--model", model_folder)
    assert cli(*command, "--output", tmp_path / "extended")[0] == 0
    before, after = load_model(str(model_folder)), load_model(str(tmp_path / "extended"))
    old, new = before.params["table"], after.params["table"]
    np.testing.assert_array_equal(new[: len(old)], old)
    ((latin, tifinagh),) = after.tokenizer.ids(["azul ⴰⵣⵓⵍ"])
    assert min(latin, tifinagh) >= len(old)
    np.testing.assert_allclose(
        new[latin], old[before.tokenizer.ids(["azul"])[0]].mean(0), atol=1e-6
    )
    assert after.tokenizer.unknown_id not in after.tokenizer.ids(["ⵍⵓⵣⴰ"])[0]
    assert "already exists" in cli(*command, "--output", tmp_path / "extended")[2]
