import json

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.data.shards import PreparedGroup, read_shard
from labse_jax.data.splitting import hash_fraction
from labse_jax.model_folders.reader import load_model
from labse_jax.recipes.encoder.hard_negatives import TranslationFamilies, nearest_non_translations
from tests.processes import Command, run_command
from tests.samples import TINY_GIN, cipher_pairs, write_pairs

HARD = f"--gin_file={TINY_GIN}", "--gin_file=ablations/hard_negatives.gin"


def plain_families(pairs):
    family_of = {}
    for pair in pairs:
        joined = set(pair).union(*(family_of.get(text, ()) for text in pair))
        family_of |= dict.fromkeys(joined, joined)
    return family_of


@pytest.mark.parametrize("seed", range(3))
def test_families_are_what_chains_of_pairs_connect(seed):
    pairs = np.random.default_rng(seed).integers(0, 150, (60, 2)).astype(str).tolist()
    expected = plain_families(pairs)
    texts = list(expected)
    labels = TranslationFamilies(np.vectorize(hash_fraction)(pairs)).labels_of(texts)
    for text, label in zip(texts, labels, strict=True):
        assert {texts[at] for at in np.flatnonzero(labels == label)} == expected[text]


def test_a_pool_with_too_few_non_translations_leaves_places_empty():
    pool, families = np.array([[1, 0], [0.8, 0.6], [0, 1.0]]), np.array([7, 7, 2])
    found = nearest_non_translations(pool[[0, 2]], pool, families[[0, 2]], families, 3)
    assert found.tolist() == [[2, -1, -1], [1, 0, -1]]


@pytest.mark.long
def test_an_averaging_network_learns_and_mines_the_nearest_non_translations(tmp_path):
    pairs = cipher_pairs(600)
    # A second translation, which is as near as the first.
    pairs += [(source, " ".join(target.split()[::-1])) for source, target in pairs[:200]]
    text = f"--pairs=en-de={write_pairs(tmp_path / 'pairs.tsv', pairs)}"
    bindings = "Ranking.steps = 60", "Ranking.batch_size = 64", "Corpus.held_out_fraction = 0.1"
    run_command(
        *("train", "--gin_file=dan.gin", text, f"--workdir={tmp_path}/dan"),
        *(f"--gin_bindings={binding}" for binding in bindings),
    )
    result = json.loads((tmp_path / "dan/results.json").read_text())["held_out"][0]
    assert result["before"] < 20 and result["after"] > 90

    command = *("train", *HARD, text, f"--workdir={tmp_path}/hard"), f"--miner={tmp_path}/dan"
    bindings = "--gin_bindings=Pretraining.steps = [1, 1]", "--gin_bindings=Ranking.steps = 60"
    Command(*command, *bindings, devices=2).finish()
    result = json.loads((tmp_path / "hard/results.json").read_text())["held_out"][0]
    assert result["after"] > result["before"] + 20

    family_of = plain_families(pairs)
    targets = sorted({target for source, target in pairs if hash_fraction(source) >= 0.1})
    tokenizer = load_model(f"{tmp_path}/hard").tokenizer
    texts = list(family_of)
    text_of = dict(zip(map(tuple, tokenizer.first_ids(texts, 62)), texts, strict=True))
    cosines = SentenceEncoder.load(tmp_path / "dan", "float32").similarity(texts, targets)
    for path, size in PreparedGroup.read(f"{tmp_path}/hard/data/en-de").shards("train"):
        shard = read_shard(path)
        for row in range(size):
            source = text_of[tuple(shard["source"][row])]
            mined = [text_of[tuple(shard[f"negative_{at}"][row])] for at in range(3)]
            own = dict(zip(targets, cosines[texts.index(source)], strict=True))
            non_translations = sorted(
                own[text] for text in targets if text not in family_of[source]
            )
            assert len({*mined} - family_of[source]) == 3
            np.testing.assert_allclose(
                [own[text] for text in mined], non_translations[:-4:-1], atol=1e-5
            )

    other = Command(*command[:-1], f"--miner={tmp_path}/hard", *bindings)
    assert "its miner differs" in other.finish(None)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (HARD, "give --miner MODEL"),
        ((HARD[0], "--miner=model"), "--miner is for ranking with hard negatives"),
        ((*HARD, "--miner=/no/such/model"), "/no/such/model"),
        ((HARD[0], "--gin_bindings=Encoder.layers = 0"), "for ranking alone"),
        (("--gin_file=dan.gin", "--gin_bindings=Encoder.pooling = 'cls'"), "must be mean"),
    ],
)
def test_a_mistake_is_explained_before_any_work(tmp_path, flags, message):
    text = f"--pairs={write_pairs(tmp_path / 'pairs.tsv', cipher_pairs(9))}"
    errors = Command("train", *flags, text, f"--workdir={tmp_path}/run").finish(None)[1]
    assert message in errors and "Traceback" not in errors and not (tmp_path / "run").exists()
