import json

import jax
import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.inference.folder_reader import load_model
from labse_jax.inference.folder_writer import save_model
from labse_jax.inference.model import Model
from labse_jax.inference.vocabulary_edits import Pieces
from labse_jax.models.encoder import init_params
from labse_jax.recipes.new_pieces import choose_new_pieces
from labse_jax.recipes.word_alignment import translation_table
from labse_jax.text.tokenizer import RESERVED, Tokenizer
from tests.processes import run_command
from tests.samples import cipher_pairs, letter_tokenizer, tiny_config, write_pairs

PAIRS = cipher_pairs(600)
KNOWN = [text for text, _ in cipher_pairs(50, seed=3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the pairs, and a model that has the words of their first side only."""
    folder = tmp_path_factory.mktemp("finetune")
    words = sorted({word for text, _ in PAIRS for word in text.split()})
    tokenizer = Tokenizer.from_pieces([*RESERVED, *words])
    config = tiny_config(vocab_size=tokenizer.size, pooling="mean")
    params = jax.tree.map(np.asarray, init_params(config, jax.random.key(0), tokenizer.size))
    params["table"] = 20 * params["table"]
    save_model(Model(config, params, tokenizer, 64), str(folder / "start"))
    write_pairs(folder / "pairs.tsv", PAIRS)
    return folder


def finetune(folder, name, *flags):
    run_command(
        *("train", "--gin_file=finetune.gin", "--init", folder / "start"),
        *(f"--pairs=en-kab={folder}/pairs.tsv", "--workdir", folder / name, *flags),
        *("--gin_bindings=Finetuning.batch_size = 32", "--gin_bindings=Run.precision = 'float32'"),
    )
    (result,) = json.loads((folder / name / "results.json").read_text())["held_out"]
    old, new = (SentenceEncoder.load(folder / n, "float32").encode(KNOWN) for n in ("start", name))
    return result, np.abs(old - new).max()


def test_a_new_language_is_learnt_and_the_old_vectors_do_not_move(folder):
    flags = ("Finetuning.aligned_start = 0", "Finetuning.table_learning_rate = 0.05")
    result, drift = finetune(folder, "rows", *(f"--gin_bindings={flag}" for flag in flags))
    assert result["before"] < 30 < 90 < result["after"]
    assert drift == 0


def test_with_replay_the_layers_train_too(folder):
    (folder / "old.txt").write_text("\n".join(KNOWN))
    flags = (f"--replay=de={folder}/old.txt", "--gin_bindings=Finetuning.train_layers = True")
    result, drift = finetune(folder, "layers", *flags)
    assert result["after"] > 90
    assert 0 < drift < 0.05
    old, new = (load_model(str(folder / name)).params["table"] for name in ("start", "layers"))
    np.testing.assert_array_equal(new[: len(old)], old)


def test_word_alignment_finds_a_cipher():
    random = np.random.default_rng(0)
    sentences = [random.integers(0, 20, 5) for _ in range(300)]
    table = translation_table(((ids, random.permutation(ids) + 20) for ids in sentences), 40)
    assert table.toarray()[20:].argmax(axis=1).tolist() == list(range(20))


def test_no_new_piece_changes_how_a_protected_word_is_cut():
    tokenizer, protected = letter_tokenizer(), ["tamarind", "azure"]
    pieces = Pieces(tokenizer)
    added = choose_new_pieces(tokenizer, pieces, {"tam": 50, "azul": 50}, 100, protected)
    extended = pieces.tokenizer_with(range(tokenizer.size), added)
    assert "azul" in added
    assert extended.ids(protected) == tokenizer.ids(protected)
