import gzip
import itertools
import json

import jax
import numpy as np
import pytest

from labse_jax.data.shards import PreparedGroup, read_shard
from labse_jax.model_folders.reader import load_model
from labse_jax.objectives.masked_words import MaskedWords
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import MaskedShape, RowPacker, stack
from tests.processes import run_command

pytestmark = pytest.mark.long

BINDINGS = {
    "Run.stages": ["pretrain"],
    "Run.evaluate_every": 10_000,
    "Run.checkpoint_every": 10_000,
    "Corpus.held_out_fraction": 0.03,
    "Vocabulary.size": 1000,
    "Encoder.width": 64,
    "Encoder.layers": 2,
    "Encoder.feed_forward": 256,
    "Pretraining.steps": [1500, 1500],
    "Pretraining.learning_rates": [5e-3, 3e-3],
    "Pretraining.batch_size": 32,
    "Pretraining.tlm_share": 0.7,
}


@pytest.fixture(scope="module")
def trained(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretraining")
    with gzip.open(public_data / "manythings-train" / "eng-fra.tsv.gz") as file:
        (folder / "pairs.tsv").write_bytes(b"".join(itertools.islice(file, 40_000)))
    run_command(
        *("train", "--gin_file=cpu_small.gin", f"--pairs=en-fr={folder}/pairs.tsv"),
        *(f"--workdir={folder}/run", *(f"--gin_bindings={k} = {v}" for k, v in BINDINGS.items())),
    )
    return folder / "run"


def losses_on_one_masked_word(model, sentences, contexts):
    """Masks each sentence's middle token. Gives each loss, and the tokens that were masked."""
    tokenizer, layout = model.tokenizer, Layout.create(devices=jax.devices()[:1])
    loss = jax.jit(MaskedWords(model.config, layout, MaskedShape(1, 64, 1)).loss)
    losses, labels = [], []
    for ids, context in zip(sentences, contexts, strict=True):
        at, packer = len(ids[:30]) // 2, RowPacker(1, 64)
        masked = [*ids[:at], tokenizer.mask_id, *ids[at + 1 : 30], tokenizer.end_id]
        after = [*context[:30], tokenizer.end_id] if context else []
        assert packer.add([tokenizer.start_id, *masked, *after])
        rows = stack([packer.packed(1, tokenizer.pad_id)])
        batch = {
            "rows": rows._replace(starts=rows.starts + at + 1),
            "labels": np.array([[ids[at]]]),
        }
        losses.append(float(loss(model.params, batch, None)[0]))
        labels.append(ids[at])
    return np.array(losses), np.array(labels)


def assert_clearly_lower(name, losses, others):
    """By five standard errors of the paired difference, which chance does not reach."""
    gains = others - losses
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    print(f"{name}: {losses.mean():.2f} against {others.mean():.2f}, standard error {error:.2f}")
    assert gains.mean() > 5 * error


def test_mlm_beats_a_unigram_model_and_tlm_reads_the_translation(trained):
    model, data = load_model(str(trained)), PreparedGroup.read(f"{trained}/data/en-fr")
    english, french = map(model.tokenizer.ids, zip(*data.held_out, strict=True))
    assert len(english) > 500

    alone, labels = losses_on_one_masked_word(model, english, [None] * len(english))
    seen = np.concatenate([read_shard(path)["source"].values for path, _ in data.shards("train")])
    counts = np.bincount(seen, minlength=model.tokenizer.size) + 0.1
    unigram = -np.log(counts[labels] / counts.sum())
    assert_clearly_lower("MLM and unigram", alone, unigram)
    assert alone.mean() < unigram.mean() - 0.5
    beside_true, _ = losses_on_one_masked_word(model, english, french)
    beside_shuffled, _ = losses_on_one_masked_word(model, english, french[1:] + french[:1])
    assert_clearly_lower("True and shuffled translation", beside_true, beside_shuffled)
    results = json.loads((trained / "results.json").read_text())["held_out"]
    assert [row["objective"] for row in results] == ["mlm", "tlm"]
